"""`convert --verify` on ONNX sources. test_export.py has it on programs."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

import onnxfit
from converter.passes import lower_calls
from converter.sampling.modes import InterpolateMode
from onnxfit.files import ModelFile
from onnxfit.verifying.conversions import verify_conversion
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model
from tests.support.networks import pyramid

IMAGE = "float[N,2,H,W] x"
UPSAMPLE = "org.pytorch.aten.upsample_nearest2d"


def aten(body=f'[up] y = {UPSAMPLE}(x, "", scales)', signature=IMAGE, constants="float[2] scales = {1.5, 2}"):
    return model(signature, body, constants=constants, org_pytorch_aten=1)


def outcomes(report):
    return [[(each["kind"], each["name"], each["outcome"]) for each in run["comparisons"]] for run in report["runs"]]


def verified(source, tmp_path, *options, status=0):
    arguments = ("convert", saved(source, tmp_path), "-o", tmp_path / "out.onnx", "--verify", *options)
    return onnxfit_command(*arguments, status=status)


def test_a_source_that_runs_is_compared_at_sizes_that_it_accepts(tmp_path):
    report = json.loads(verified(pyramid(), tmp_path, "--opset", 13, "--format", "json").stdout)["verification"]
    assert report["verdict"] == "match"
    assert outcomes(report) == [[("output", "join0", "match")]] * len(report["runs"])
    shapes = np.array([run["inputs"]["image"] for run in report["runs"]])
    assert all(len(set(shapes[:, axis])) > 1 for axis in (0, 2, 3))
    assert not (shapes[:, 2:] % 8).any()


def test_replaced_calls_are_compared_with_pytorch_and_the_outputs_are_not_claimed(tmp_path):
    text = verified(aten(), tmp_path).stdout
    assert "call up  against PyTorch  largest difference 0  ok" in text
    assert "not compared: the outputs; the source does not run" in text
    assert text.endswith("partial: 15 of 15 comparisons agree, at 10 sizes\n")
    assert (tmp_path / "out.onnx").exists()


def test_every_kind_of_argument_reaches_pytorch():
    body = f"""
        sides = Shape <start=2> (x)  twice = Mul(sides, two)
        [by_shape] a = {UPSAMPLE}(x, twice)
        wider = Add(more, two)
        [by_data] b = org.pytorch.aten.constant_pad_nd(x, wider, fill)
        [grid] grid = org.pytorch.aten.affine_grid_generator(theta, size, no)
        [sample] c = org.pytorch.aten.grid_sampler(x, grid, two, two, no)
    """
    signature = "float[1,2,H,W] x, int64[2] more, float fill, float[1,2,3] theta => float[] a, float[] b, float[] c"
    source = aten(body, signature, "int64 two = {2}, int64[4] size = {1, 2, 5, 6}, bool no = {0}")
    calls = [("call", name, "match") for name in ("by_shape", "by_data", "grid", "sample")]
    assert outcomes(onnxfit.convert(source).verify().to_dict()) == [calls] * 13


def test_a_wrong_lowering_is_a_mismatch_and_is_not_written(tmp_path, monkeypatch):
    def wrong(call, *rest, lower=lower_calls.lower):
        return lower(replace(call, mode=InterpolateMode.NEAREST_EXACT), *rest)

    monkeypatch.setattr(lower_calls, "lower", wrong)
    result = verified(aten(), tmp_path, status=1)
    assert "MISMATCH" in result.stdout
    assert "out.onnx was not written" in result.stderr
    assert not (tmp_path / "out.onnx").exists()


def wrongly_exported():
    """Resize picks other pixels than PyTorch from 224 to 256."""
    body = "[up] up = Resize <coordinate_transformation_mode='asymmetric', nearest_mode='floor'> (x, , , sizes)"
    source = model(
        "float[1,1,224,224] x => float[1,1,256,256] y, float[1,1,224,224] z",
        body.replace("'", '"') + " y = Neg(up)  z = Relu(x)",
        constants="int64[4] sizes = {1, 1, 256, 256}",
    )
    record = (
        "%up : [num_users=1] = call_function[target=torch.ops.aten.upsample_nearest2d.vec]"
        "(args = (%x, [256, 256], None), kwargs = {})"
    )
    source.graph.node[0].metadata_props.add(key="pkg.torch.onnx.fx_node", value=record)
    return source


def test_what_a_repair_changes_is_told_as_such(tmp_path):
    report = onnxfit.convert(wrongly_exported()).verify().to_dict()
    assert report["verdict"] == "match"
    assert outcomes(report)[0] == [("output", "y", "repaired"), ("output", "z", "match"), ("call", "up", "match")]
    text = verified(wrongly_exported(), tmp_path).stdout
    assert "changed by the repair" in text
    assert "13 of 18 comparisons agree, and the repair changed 5, at 1 size" in text


def test_a_repair_excuses_only_what_depends_on_it():
    source = wrongly_exported()
    converted = onnxfit.convert(source)
    converted.model.graph.node[-1].op_type = "Neg"
    report = verify_conversion(ModelFile(converted.model), ModelFile(source), converted.changes).to_dict()
    assert report["verdict"] == "mismatch"
    assert ("output", "z", "mismatch") in outcomes(report)[0]


def test_a_result_that_does_not_run_where_the_source_does_is_a_mismatch():
    source, broken = (ModelFile(model(IMAGE, f"y = {operator}(x)")) for operator in ("Relu", "nowhere.Unheard"))
    report = verify_conversion(broken, source, []).to_dict()
    assert report["verdict"] == "mismatch"
    assert report["runs"][0]["comparisons"][0]["detail"].startswith("the result does not run")


def test_a_model_that_computes_in_float16_has_its_tolerance():
    source = ModelFile(model(IMAGE, "y = Relu(x)"))
    for body, verdict in (("h = Cast <to=10> (x)", "match"), ("h = Identity(x)", "mismatch")):
        result = model(IMAGE, f"{body}  f = Cast <to=1> (h)  r = Relu(f)  y = Mul(r, k)", constants="float k = {1.005}")
        assert verify_conversion(ModelFile(result), source, []).verdict == verdict


def test_a_random_output_is_no_mismatch():
    source, result = (ModelFile(model(IMAGE, f"y = RandomUniformLike <seed={seed}.0> (x)")) for seed in (1, 2))
    report = verify_conversion(result, source, []).to_dict()
    assert report["verdict"] == "unknown"
    assert report["runs"][0]["not_compared"][0]["why"].startswith("it is random")


BRANCH = f'g () => (float[] z) {{ z = {UPSAMPLE}(x, "", scales) }}'


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (model(IMAGE, "zero = Sub(x, x)  y = Div(zero, zero)"), "no finite value"),
        (model("float[] x", "y = Relu(x)"), "does not declare its rank"),
        (model("seq(float[2]) x", "y = SequenceLength(x)"), "only tensors can be fed"),
        (aten(f'u = {UPSAMPLE}(x, "", scales)  y = com.microsoft.Unheard(u)'), "the result does not run"),
        (aten(f"y = If <then_branch = {BRANCH}, else_branch = {BRANCH}> (c)", f"{IMAGE}, bool c"), "inside a subgraph"),
    ],
)
def test_what_cannot_be_compared_is_never_called_a_match(source, why, tmp_path):
    text = verified(source, tmp_path, status=1).stdout
    assert why in text and not (tmp_path / "out.onnx").exists()
    assert text.endswith("unknown: nothing was compared\n")


def test_without_pytorch_the_calls_are_not_compared(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "the replaced calls; PyTorch is not installed" in verified(aten(), tmp_path, status=1).stdout
    assert verified(wrongly_exported(), tmp_path).stdout.splitlines()[-1].startswith("partial")


def test_without_onnxruntime_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "onnxruntime is not installed" in verified(aten(), tmp_path, status=2).stderr
    assert not (tmp_path / "out.onnx").exists()


def test_names_from_the_model_cannot_steer_the_terminal(tmp_path):
    source = model(IMAGE, "y = Relu(x)")
    source.graph.input[0].name = source.graph.node[0].input[0] = "x\x1b[2J"
    source.graph.output[0].name = source.graph.node[0].output[0] = "y\x1b[2J"
    text = verified(source, tmp_path).stdout
    assert "x\\x1b[2J" in text and "\x1b" not in text


@pytest.mark.parametrize("mode, side, outcome", [(0, 256, ["match"]), (1, 128, ["match"]), (1, 256, [])])
def test_float16_grid_sample_is_not_held_to_the_faults_of_pytorchs_kernel(mode, side, outcome):
    signature = f"float16[1,1,{side},{side}] x, float16[1,9,9,2] grid"
    source = model(signature, f"y = mmcv.grid_sampler<interpolation_mode={mode}>(x, grid)", mmcv=1)
    assert [each.outcome for each in onnxfit.convert(source).verify().runs[0].comparisons] == outcome
