"""Function calls that never end, or that come to too much, reach neither onnxruntime nor onnx's inliner."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxfit
from shapeinf import MalformedModelError
from shapeinf.graph.calls import checked_functions
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model

SIGNATURE = "float[1,2] x => float[1,2] y"
HEADER = '<domain: "local", opset_import: ["": 19, "local": 1]>'
COMMANDS = [
    "check {bad}",
    "check {bad} -o {out}",
    "run {bad}",
    "verify {bad} {good}",
    "verify {good} {bad}",
    "convert {bad} --opset 21 -o {out}",
    "fit {bad} -o {out}",
    "pin {bad} --shape 1,2 -o {out}",
    "simplify {bad} -o {out}",
    "unpin {bad} --batch -o {out}",
    "lint {bad} --fix",
]


def chain(levels, body, main="y = local.f0(x)"):
    bodies = [*(body.replace("next", f"local.f{level + 1}") for level in range(levels - 1)), "b = Relu(a)"]
    functions = " ".join(f"{HEADER} f{level} (a) => (b) {{ {text} }}" for level, text in enumerate(bodies))
    return model(SIGNATURE, main, functions=functions, local=1)


def passing_graphs(levels):
    """The function uses its graph twice, and that graph calls the function again."""
    body = "y = Relu(x)"
    for _ in range(levels):
        body = f"y = local.twice <g = inner () => (float[1,2] y) {{ {body} }}> (x)"
    choice = "c = Constant <value = bool {1}> ()  b = If <then_branch: graph = @g, else_branch: graph = @g> (c)"
    return model(SIGNATURE, body, functions=f"{HEADER} twice <g> (a) => (b) {{ {choice} }}", local=1)


@pytest.mark.parametrize(
    "proto, cause",
    [
        (chain(40, "b = next(a)"), "nested more than 32 deep"),
        (chain(2, "b = local.f0(a)"), "calls itself"),
        (chain(12, "c = next(a)  b = next(c)"), "more than 500 nodes"),
    ],
    ids=["deep", "endless", "wide"],
)
@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_refuses(command, proto, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("shapeinf.graph.calls.MAX_CALLED_NODES", 500)
    good = saved(model(SIGNATURE, "y = Relu(x)"), tmp_path, "good.onnx")
    files = {"bad": saved(proto, tmp_path), "good": good, "out": tmp_path / "out.onnx"}
    assert cause in onnxfit_command(*(word.format(**files) for word in command.split()), status=1).output
    assert not files["out"].exists()


def test_a_reference_in_memory_is_refused():
    with pytest.raises(MalformedModelError, match="nested more than"):
        onnxfit.verify(model(SIGNATURE, "y = Relu(x)"), chain(40, "b = next(a)"))


def test_depth_counts_when_the_innermost_function_is_called_first():
    calls = " ".join(f"y{level} = local.f{level}(x)" for level in range(39, 0, -1))
    with pytest.raises(MalformedModelError, match="nested more than"):
        checked_functions(chain(40, "b = next(a)", f"{calls} y = local.f0(x)"))


def test_a_graph_that_is_passed_counts_for_each_use(monkeypatch):
    monkeypatch.setattr("shapeinf.graph.calls.MAX_CALLED_NODES", 500)
    assert checked_functions(passing_graphs(3))
    with pytest.raises(MalformedModelError, match="more than 500 nodes"):
        checked_functions(passing_graphs(10))


def test_a_default_graph_can_call_its_own_function():
    proto = passing_graphs(1)
    del proto.graph.node[0].attribute[:]
    again = onnx.parser.parse_graph("again () => (float[1,2] b) { b = local.twice(a) }")
    proto.functions[0].attribute_proto.append(helper.make_attribute("g", again))
    with pytest.raises(MalformedModelError, match="calls itself"):
        checked_functions(proto)


def test_a_constant_counts_for_each_call():
    proto = chain(13, "c = next(a)  b = next(c)")
    table = numpy_helper.from_array(np.zeros(2**20, np.uint8))
    proto.functions[-1].node.append(helper.make_node("Constant", [], ["table"], value=table))
    with pytest.raises(MalformedModelError, match="more than 2 GB"):
        checked_functions(proto)
