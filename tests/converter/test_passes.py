"""Every pass on generated graphs: the result gives its source's values on onnxruntime."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from onnx import helper, numpy_helper

import onnxfit
from converter.graph.editor import apply
from converter.passes.drop_invalid_branches import drop_invalid_branches
from converter.passes.fix_reshape_targets import fix_reshape_targets
from converter.passes.fold_constants import fold_constants
from converter.passes.fold_sizes import fold_sizes
from converter.passes.guard_shapes import guard_shapes
from converter.passes.inline_branches import inline_branches
from converter.passes.localise_constants import localise_constants
from converter.passes.merge_equal import merge_equal
from converter.passes.remove_dead import remove_dead
from converter.passes.store_constants import store_constants
from converter.passes.write_shapes import write_shapes
from shapeinf.graph.nodes import nested_graphs, nested_nodes
from tests.support.generated import EMPTY_SIZES, HOME, SIZES, generated, outcome

SEEDS = range(25)
PASSES = [
    drop_invalid_branches,
    fix_reshape_targets,
    fold_constants,
    fold_sizes,
    guard_shapes,
    inline_branches,
    localise_constants,
    merge_equal,
    remove_dead,
    store_constants,
    write_shapes,
]


@cache
def source(seed):
    proto = generated(seed)
    return proto, [(sizes, wanted) for sizes in SIZES if (wanted := outcome(proto, sizes)) is not None]


def assert_same(result, runs, optimise=False):
    for sizes, wanted in runs:
        got = outcome(result, sizes, optimise)
        assert got is not None and got.shape == wanted.shape, sizes
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def as_generated(proto, runs):
    yield proto, runs[:4]


def static(proto, runs):
    for sizes, wanted in runs:
        copy = deepcopy(proto)
        for dim in copy.graph.input[0].type.tensor_type.shape.dim[2:]:
            dim.dim_value = sizes[dim.dim_param]
        yield copy, [(sizes, wanted)]


def with_outer_tensors(proto, runs):
    """As exporters write constants: as tensors, and outside the subgraphs that read them."""
    copy, constants = deepcopy(proto), []
    for graph in list(nested_graphs(copy.graph)):
        for node in [node for node in graph.node if node.op_type == "Constant"]:
            value = np.array(helper.get_attribute_value(node.attribute[0]))
            tensor = numpy_helper.from_array(value.astype("f") if value.dtype.kind == "f" else value)
            constants.append(helper.make_node("Constant", [], node.output, value=tensor))
            graph.node.remove(node)
    for node in constants:
        copy.graph.node.insert(0, node)
    yield copy, runs[:4]


FORMS = {
    drop_invalid_branches: static,
    guard_shapes: static,
    localise_constants: with_outer_tensors,
    store_constants: with_outer_tensors,
}


@pytest.mark.parametrize("edit", PASSES, ids=lambda edit: edit.__name__)
def test_a_pass_changes_graphs_and_keeps_their_values(edit):
    changed = 0
    for seed in SEEDS:
        for proto, runs in FORMS.get(edit, as_generated)(*source(seed)):
            before, _ = apply(proto, [] if edit is remove_dead else [remove_dead])
            result, _ = apply(before, [edit])
            if result != before:
                changed += 1
                assert_same(result, runs)
    assert changed >= 2


@pytest.mark.parametrize("seed", SEEDS)
def test_simplify_keeps_the_values_and_reports_a_size_that_now_runs(seed):
    proto, runs = source(seed)
    simplified = onnxfit.simplify(proto)
    assert_same(simplified.model, runs)
    assert_same(simplified.model, runs[:2], optimise=True)
    refused = [sizes for sizes in SIZES if sizes not in [known for known, _ in runs]]
    if any(outcome(simplified.model, sizes) is not None for sizes in refused):
        assert any(change.after == "gone" for change in simplified.changes)
    again = onnxfit.simplify(simplified.model)
    assert again.changes == [] and again.model == simplified.model


def test_pin_and_simplify_keep_the_values_at_empty_sizes():
    compared = 0
    for proto, _ in map(source, SEEDS):
        runs = [(sizes, wanted) for sizes in EMPTY_SIZES if (wanted := outcome(proto, sizes)) is not None]
        compared += len(runs)
        assert_same(onnxfit.simplify(proto).model, runs)
        for simplify in (False, True):
            pinned = onnxfit.pin(proto, dims={"W": HOME["W"]}, simplify=simplify).model
            assert_same(pinned, [(sizes, wanted) for sizes, wanted in runs if sizes["W"] == HOME["W"]])
    assert compared >= 10


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pinned_model_runs_with_the_optimiser_on_and_off(seed):
    proto, runs = source(seed)
    for simplify in (False, True):
        pinned = onnxfit.pin(proto, dims=HOME, simplify=simplify).model
        for optimise in (False, True):
            assert_same(pinned, runs[:1], optimise)
    operators = {node.op_type for node in nested_nodes(pinned.graph.node)}
    assert "Loop" in operators or operators.isdisjoint({"Shape", "If"})


@pytest.mark.parametrize("opset", [11, 21])
def test_an_opset_move_keeps_the_values(opset):
    for seed in SEEDS:
        proto, runs = source(seed)
        assert_same(onnxfit.convert(proto, opset=opset).model, runs[:2])


def test_the_passes_for_tensorrt_keep_the_values():
    for seed in SEEDS:
        proto, runs = source(seed)
        assert_same(onnxfit.convert(proto, target="tensorrt").model, runs[:4])
