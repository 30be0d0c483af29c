"""A model that does not load: what `check` and `lint` say of it, and what `--fix` makes of it."""

import numpy as np
import onnx
import pytest

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, operators, session
from tests.support.lint import NEAREST, findings, rules_of

HALF_IMAGE = "float16[1,1,H,W] x => float16[1,1,?,?] y"
DOUBLING = "float16[4] s = {15360, 15360, 16384, 16384}"  # the bits of 1, 1, 2, 2
COUNTING = """
    length = Size(x) n = Cast <to=10> (length) steps = Range(zero, n, one) y = Shape(steps)
"""
BOUNDS = "float16 zero = {0}, float16 one = {15360}"


def fixed(proto, folder):
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        session(proto)
    assert "invalid-model" in rules_of(findings(proto, folder))
    assert findings(proto, folder, "--fix") == []
    return onnx.load(folder / "model.onnx")


def test_check_says_once_why_it_does_not_load(tmp_path):
    proto = model(HALF_IMAGE, f"a = Resize <{NEAREST}> (x, , s) y = Resize <{NEAREST}> (a, , s)", constants=DOUBLING)
    (finding,) = onnxfit.check(proto).to_dict()["findings"]
    assert (finding["rule"], finding["node"], finding["details"]) == (
        "invalid-model",
        "Resize#0",
        ["and 1 more like it"],
    )
    assert "lint --fix" in finding["help"]
    assert "error: onnxruntime does not load it" in onnxfit_command("check", saved(proto, tmp_path), status=1).stdout


@pytest.mark.parametrize(
    ("proto", "verdict", "rules"),
    [
        (model("float[2] x, int64[2] n", "y = Add(x, n)"), "error", ["invalid-model"]),
        (model("float[2] x => float[2] y", "y = IsNaN(x)"), "error", ["invalid-model"]),
        (model("int32[2] x", "y = Not(x)"), "error", ["invalid-model"]),
        (model("bfloat16[2] x", "y = Add(x, x)"), "unknown", ["no-cpu-kernel"]),
        (model("float[2] x", "y = Plugin(x)"), "unknown", ["unchecked-operator"]),
        (model("float[2] x", "y = Relu(x)", 29), "unknown", ["unknown-opset"]),
    ],
)
def test_verdicts(proto, verdict, rules):
    report = onnxfit.check(proto).to_dict()
    assert (report["verdict"], rules_of(report["findings"])) == (verdict, rules)


def test_the_headline_does_not_hide_a_missing_kernel(tmp_path):
    printed = onnxfit_command("check", saved(model("bfloat16[2] x", "y = Add(x, x)"), tmp_path)).stdout
    assert (
        "unknown: onnxruntime does not load it on the CPU; on a device that has the missing kernels, it runs" in printed
    )


def test_float16_scales_are_fixed(tmp_path):
    result = fixed(model(HALF_IMAGE, f"y = Resize <{NEAREST}> (x, , s)", constants=DOUBLING), tmp_path)
    x = np.arange(6, dtype=np.float16).reshape(1, 1, 2, 3)
    np.testing.assert_array_equal(session(result).run(None, {"x": x})[0], x.repeat(2, 2).repeat(2, 3), strict=True)
    assert operators(result) == ["Resize"] and not result.graph.initializer


def test_a_float16_range_is_fixed_and_keeps_a_length_that_float16_would_round(tmp_path):
    result = fixed(model("float[N] x => int64[1] y", COUNTING, constants=BOUNDS), tmp_path)
    assert session(result).run(None, {"x": np.ones(2049, np.float32)})[0] == [2049]


def test_a_function_is_fixed_only_for_the_call_that_needs_it(tmp_path):
    function = '<domain: "my", opset_import: ["": 19]> Count (a, b, c) => (m) { m = Range(a, b, c) }'
    signature = "float16 n, float k => float16[?] y, float[?] z"
    constants = f"{BOUNDS}, float a = {{0}}, float b = {{1}}"
    proto = model(
        signature, "y = my.Count(zero, n, one) z = my.Count(a, k, b)", constants=constants, functions=function, my=1
    )
    feeds = {"n": np.array(3, np.float16), "k": np.array(2, np.float32)}
    y, z = session(fixed(proto, tmp_path)).run(None, feeds)
    np.testing.assert_array_equal(y, np.arange(3, dtype=np.float16), strict=True)
    np.testing.assert_array_equal(z, np.arange(2, dtype=np.float32), strict=True)


def choosing(then):
    branches = f"then_branch = t () => (float[?,?,?,?] a) {{ {then} }}, else_branch = e () => (float[?,?,?,?] b) {{ b = Neg(x) }}"
    constants = f"bool no = {{0}}, float[4] t = {{1, 1, 2, 2}}, {DOUBLING}"
    return model("float[1,1,H,W] x, bool c => float[?,?,?,?] y", f"y = If(no) <{branches}>", constants=constants)


def test_a_branch_that_is_not_taken_counts_only_where_it_stops_loading(tmp_path):
    unlike_pytorch = choosing('a = Resize <mode="linear", coordinate_transformation_mode="asymmetric"> (x, , t)')
    assert findings(unlike_pytorch, tmp_path) == []
    unlike_pytorch.graph.node[0].input[0] = "c"
    assert rules_of(findings(unlike_pytorch, tmp_path)) == ["differs-from-pytorch"]
    session(fixed(choosing(f"a = Resize <{NEAREST}> (x, , s)"), tmp_path))


def test_false_declared_types_are_fixed(tmp_path):
    proto = model("float16[2] x => float[2] y", "a = Cast <to=1> (x) y = Neg(a)", constants="float16[2] a")
    assert session(fixed(proto, tmp_path)).run(None, {"x": np.ones(2, np.float16)})[0].tolist() == [-1, -1]
