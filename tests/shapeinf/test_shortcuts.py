"""Carrying shapes over an edit, and deciding once for nodes that are alike, give what the long way gives."""

from functools import partial

import pytest

from converter.graph.editor import Editor
from converter.passes.fold_constants import fold_constants
from converter.passes.output_identities import add_output_identities
from shapeinf import infer
from shapeinf.carry_over import carry_over
from shapeinf.dims.expr import Symbol
from shapeinf.likeness import Likeness
from tests.support.generated import HOME, generated
from tests.support.graphs import model


def shown(inference):
    return {name: str(shape) for name, shape in inference.shapes.items()}


@pytest.mark.parametrize("seed", range(12))
def test_shapes_that_are_carried_over_are_the_inferred_ones(seed):
    editor = Editor(generated(seed))
    for dim in editor.model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = HOME[dim.dim_param]
    before = editor.inference
    editor.run(fold_constants, add_output_identities)
    editor.infer_with(partial(carry_over, before, {}))
    assert shown(editor.inference) == shown(infer(editor.model))


def test_new_shapes_reach_the_nodes_that_read_sizes():
    editor = Editor(model("float[3,8] x => float[?,?] y", "a = Relu(x) s = Shape(a) y = ConstantOfShape(s)"))
    before, freed = editor.inference, (3, Symbol("other", 9).expr)
    editor.declare_dim("x", 1, "width")
    after = carry_over(before, {"x": freed, "a": freed}, editor.model, None)
    assert after.graph.producer("y").output_shape() == (3, after.inputs.symbols["width"].expr)


def test_a_length_that_depends_on_data_is_not_carried_over():
    source = model("float[8] x => int64[?,?] y", "a = NonZero(x) b = Abs(a) c = NonZero(b) y = Abs(c)")
    after = carry_over(infer(source), {}, source, None)
    first, second = (after.graph.producer(name).output_shape()[1] for name in "by")
    assert first == after.graph.producer("a").output_shape()[1] != second


CONSTANTS = """
    f = Constant<value_float = 1.5>() g = Constant<value_float = 2.5>() t = Transpose<perm = [0, 1, 3, 2]>(x)
    i = Constant<value_ints = [2]>() j = Constant<value_ints = [3]>() k = Constant<value_ints = [2]>()
    u = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>() v = Constant<value_floats = [1.0, 1.0, 2.0, 2.1]>()
"""


@pytest.mark.parametrize(
    ("first", "second", "is_alike"),
    [
        ("Relu(x)", "Relu(t)", True),
        ("Mul(x, f)", "Mul(x, g)", True),
        ("Unsqueeze(x, i)", "Unsqueeze(x, k)", True),
        ("Relu(x)", "Sigmoid(x)", False),
        ("Mul(x, f)", "Mul(f, x)", False),
        ("Softmax<axis = 2>(x)", "Softmax<axis = 3>(x)", False),
        ("ReduceMax<keepdims = 0>(x, i)", "ReduceMax<keepdims = 0>(x, j)", False),
        ('Resize(x, "", u)', 'Resize(x, "", v)', False),
    ],
)
def test_nodes_are_alike_if_nothing_that_decides_a_shape_differs(first, second, is_alike):
    graph = infer(model("float[1,2,4,4] x => float[?] y", f"{CONSTANTS} y = {first} z = {second}", 18)).graph
    likeness = Likeness()
    assert (likeness.key(graph.producer("y")) == likeness.key(graph.producer("z"))) is is_alike
