"""Lists that a Loop fills, which TensorRT takes only as scan outputs."""

import numpy as np
import onnx
import pytest

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, run
from tests.support.tensorrt import FIXED, builds_with, in_release


def filling(join, append="more = SequenceInsert(list, next)"):
    """Two lists start from one SequenceEmpty, on either side of a state."""
    body = f"""empty = SequenceEmpty<dtype=1>()  s = Shape(x)  count = Gather(s, zero)
        all, last, rows = Loop(count, yes, empty, first, empty) <body = trip
          (int64 i, bool on, seq(float[]) list, float[N,3] state, seq(float[]) seen)
          => (bool still, seq(float[]) more, float[] next, seq(float[]) seen_more) {{
            still = Identity(on)  row = Gather(x, i)  next = Add(state, row)
            {append}  seen_more = SequenceInsert(seen, row) }}>
        y = ConcatFromSequence<{join}>(all)  z = ConcatFromSequence<axis=0, new_axis=1>(rows)"""
    outputs = f"float[?,?{',?' * ('new_axis' in join)}] y, float[N,3] last, float[T,N,3] z"
    return model(f"float[T,N,3] x, float[N,3] first => {outputs}", body, constants="int64 zero = {0}, bool yes = {1}")


@pytest.mark.parametrize("join", [*(f"axis={axis}, new_axis=1" for axis in (0, 1, -1)), "axis=0", "axis=-1"])
def test_a_list_becomes_a_scan_output(join):
    source, rng = filling(join), np.random.default_rng(0)
    result = onnxfit.convert(source, target="tensorrt")
    assert result.to_dict()["unresolved"] == []
    onnx.checker.check_model(result.model)
    feeds = {"x": rng.random((4, 2, 3), np.float32), "first": rng.random((2, 3), np.float32)}
    for found, wanted in zip(run(result.model, **feeds), run(source, **feeds), strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("join", ["axis=1, new_axis=1", "axis=1"])
def test_the_result_builds_with_the_printed_profile(join, tmp_path):
    path = saved(filling(join), tmp_path)
    assert "convert --target tensorrt" in onnxfit_command("check", path, "--print-profile", status=1).stderr
    onnxfit_command("lint", path, "--target", "tensorrt", "--fix")
    flags = onnxfit_command("check", path, "--print-profile").stdout.split()
    assert in_release(FIXED, builds_with, path.read_bytes(), flags)


@pytest.mark.parametrize(
    "append",
    [
        "more = SequenceInsert(list, next, zero)",
        "r = Range(zero, i, count)  g = Gather(next, r)  more = SequenceInsert(list, g)",
    ],
    ids=["at the front", "of unequal lengths"],
)
def test_another_list_stays(append):
    left = onnxfit.convert(filling("axis=0", append), target="tensorrt").to_dict()["unresolved"]
    assert "TensorRT has no SequenceInsert" in [one["reason"] for one in left]
