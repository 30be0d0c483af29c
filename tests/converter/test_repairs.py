"""Faults that other tools leave in a model, which `convert` and `lint --fix` mend."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, operators, run, session

IMAGE = "float[N,2,H,W] x"
RANDOM = np.random.default_rng(0)
X, W = (RANDOM.normal(size=shape).astype(np.float32) for shape in ((2, 2, 9, 8), (3, 2, 3, 3)))


def by_convert(source):
    result = onnxfit.convert(source)
    assert result.changes
    assert not onnxfit.convert(result.model).changes
    return result.model


def by_lint(source, folder):
    assert all(finding.fix for finding in onnxfit.lint(source).findings if finding.severity == "error")
    onnxfit_command("lint", path := saved(source, folder), "--fix")
    return onnx.load(path)


@pytest.fixture(params=["convert", "lint"])
def mended(request, tmp_path):
    def mend(source):
        result = by_convert(source) if request.param == "convert" else by_lint(source, tmp_path)
        onnx.checker.check_model(result, full_check=True)
        return result

    return mend


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("pads", [[-1, -1, -1, -1], [-2, 1, 0, -1], [1, 0, -3, 2]])
def test_negative_pads_become_a_crop(mended, opset, pads):
    signature = f"{IMAGE}, float[3,2,3,3] w => float[N,3,?,?] y"
    result = mended(model(signature, f"y = Conv <pads={pads}, strides=[2,1]> (x, w)", opset))
    padded = F.pad(torch.tensor(X), [pads[1], pads[3], pads[0], pads[2]])
    np.testing.assert_allclose(run(result, x=X, w=W)[0], F.conv2d(padded, torch.tensor(W), stride=(2, 1)), atol=1e-5)


def test_nodes_are_sorted_in_subgraphs_and_functions(mended):
    function = '<domain: "local", opset_import: ["": 19]> twice (p) => (r) { r = Add(q, q) q = Neg(p) }'
    body = """y = If(c) <then_branch = t () => (float[N] a) { a = Abs(b) b = local.twice(late) },
        else_branch = e () => (float[N] d) { d = Neg(late) }> late = Relu(x)"""
    result = mended(model("float[N] x, bool c => float[N] y", body, functions=function, local=1))
    assert run(result, x=np.float32([-1, 3]), c=np.array(True))[0].tolist() == [0, 6]


@pytest.mark.parametrize(
    ("node", "operator"),
    [
        ("mmcv.MMCVRoiAlign <output_height=3, output_width=3> (x, boxes)", "RoiAlign"),
        ("mmdeploy.MMCVDeformConv2d <padding=1> (x, offset, w)", "DeformConv"),
    ],
)
def test_detection_plugins_become_standard_nodes(mended, node, operator):
    inputs = "float[1,2,3,3] x, float[1,5] boxes, float[1,18,3,3] offset, float[2,2,3,3] w"
    assert (
        operators(mended(model(f"{inputs} => float[1,2,3,3] y", f"y = {node}", 11, mmcv=1, mmdeploy=1)))[-1] == operator
    )


def test_a_call_is_verified_after_repairs_have_moved_it():
    body = """y = mmcv.grid_sampler(b, grid) b = Conv <pads=[-1,0,0,0]> (a, w) a = Relu(x)"""
    source = model(f"{IMAGE}, float[3,2,3,3] w, float[N,4,4,2] grid => float[N,3,4,4] y", body, 16, mmcv=1)
    runs = onnxfit.convert(source).verify().runs
    assert {(found.kind, found.outcome) for one in runs for found in one.comparisons} == {("call", "match")}


HALVES = np.float16([[1, 2, 300, -4], [0.5, 6, -7, 400]])
STALE = {
    "a Cast": ("c = Cast <to=1> (x) y = Add(c, x)", "float16[N,4] c", HALVES * 2),
    "a Cast further up": ("c = Cast <to=1> (x) r = Relu(c) y = Add(r, x)", "float16[N,4] r", HALVES.clip(0) + HALVES),
    "a Cast of a mask": ("m = Less(x, one) c = Cast <to=1> (m) y = Mul(x, c)", "float16[N,4] c", HALVES * (HALVES < 1)),
    "a fill": ("s = Shape(x) c = ConstantOfShape <value=float[1] {2}> (s) y = Mul(c, x)", "float16[N,4] c", HALVES * 2),
    "a dtype": ("c = EyeLike <dtype=1> (x) y = Add(x, c)", "float16[N,4] c", HALVES + np.eye(2, 4)),
    "a constant too large": (
        "c = Constant <value=float {1e5}> () y = Div(x, c)",
        "float16 c",
        np.float32(HALVES) / 1e5,
    ),
    "squares too large": (
        "c = Cast <to=1> (x) q = Mul(c, c) e = Add(q, one) r = Sqrt(e) y = Div(x, r)",
        "float16[N,4] e",
        HALVES / np.sqrt(np.float32(HALVES) ** 2 + 1),
    ),
    "in a branch": (
        """c = Cast <to=1> (x) yes = Constant <value=bool {1}> ()
        y = If(yes) <then_branch = t () => (float16[N,4] a) { a = Add(c, x) },
        else_branch = e () => (float16[N,4] b) { b = Neg(x) }>""",
        "float16[N,4] c",
        HALVES * 2,
    ),
    "only a declaration": ("c = Cast <to=1> (x) y = Cast <to=10> (c)", "float16[N,4] c", HALVES),
    "before a float32 tail": ("c = Cast <to=1> (x) a = Add(c, one) y = Neg(a)", "float16[N,4] c", -HALVES - 1),
}


@pytest.mark.parametrize("case", STALE)
def test_a_half_converted_model_loads_and_keeps_its_values(mended, case):
    body, declared, wanted = STALE[case]
    result = mended(model("float16[N,4] x => float16[N,4] y", body, constants=f"float16 one = {{15360}}, {declared}"))
    np.testing.assert_allclose(run(result, x=HALVES)[0], wanted.astype(np.float16), rtol=2e-3, strict=True)


def test_empty_scales_behind_a_cast_are_left_out(mended):
    body = 'none = Cast <to=1> (empty) y = Resize <mode="nearest"> (x, , none, sizes)'
    constants = "float16[0] empty = {}, int64[2] sizes = {2, 8}"
    result = mended(model("float16[2,4] x => float16[2,8] y", body, constants=constants))
    np.testing.assert_array_equal(run(result, x=HALVES)[0], HALVES.repeat(2, 1))


def test_lengths_are_not_rounded_to_float16(mended):
    body = "s = Shape(x) c = Cast <to=1> (s) m = Mul(c, one) y = Cast <to=7> (m)"
    result = mended(model("float16[N] x => int64[1] y", body, constants="float16 one = {15360}, float16[1] c"))
    assert run(result, x=np.zeros(2049, np.float16))[0] == 2049


@pytest.mark.parametrize(
    ("opset", "node"),
    [(15, "y, m, v = BatchNormalization <training_mode=1>"), (12, "y, m, v, a, b = BatchNormalization")],
)
@pytest.mark.parametrize("shape", [(5, 2), (3, 2, 4), (2, 2, 9, 8)])
def test_training_mode_normalises_by_the_batch(opset, node, shape):
    dims = ",".join(["N", *map(str, shape[1:])])
    constants = "float[2] s = {2, -1}, float[2] t = {0.5, 3}, float[2] mean = {7, 7}, float[2] var = {9, 9}"
    source = model(f"float[{dims}] x => float[{dims}] y", f"{node} (x, s, t, mean, var)", opset, constants=constants)
    result, x = by_convert(source), RANDOM.normal(3, 2, shape).astype(np.float32)
    wanted = F.batch_norm(torch.tensor(x), None, None, torch.tensor([2.0, -1]), torch.tensor([0.5, 3]), training=True)
    for got in (run(result, x=x), session(source).run(None, {"x": x})):
        np.testing.assert_allclose(got[0], wanted, atol=1e-5)
    assert "BatchNormalization" not in operators(result)
    assert [tensor.name for tensor in result.graph.initializer] == ["s", "t"]
    assert onnxfit.convert(source).verify().verdict == "match"
