"""No model is written with a node that its target takes and gets wrong."""

import numpy as np
import pytest

import onnxfit
from tests.support import tensorrt
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, operators, run
from tests.support.tensorrt import FIXED

OLD = "tensorrt-8.6"


def scatter(operator, data, indices, updates, settings='reduction="add"', dtype="float"):
    data, indices, updates = (",".join(map(str, shape)) for shape in (data, indices, updates))
    signature = f"{dtype}[{data}] x, int64[{indices}] i, {dtype}[{updates}] u => {dtype}[{data}] y"
    signature = signature.replace("[]", "")  # a scalar
    return model(signature, f"y = {operator}<{settings}>(x, i, u)")


def random_scatter(rng, reduction, dtype):
    """With repeated and negative indices, and places that get no update."""
    shape = rng.integers(1, 5, rank := rng.integers(1, 4)).tolist()
    if rng.random() < 0.5:
        axis, counts = rng.integers(-rank, rank), [rng.integers(1, length + 1) for length in shape]
        counts[axis] = rng.integers(1, 7)
        indices = rng.integers(-shape[axis], shape[axis], counts)
        source = scatter("ScatterElements", shape, counts, counts, f'axis={axis}, reduction="{reduction}"', dtype)
    else:
        lengths, batch = np.array(shape[: rng.integers(1, rank + 1)]), rng.integers(1, 4, rng.integers(0, 3)).tolist()
        indices, counts = rng.integers(-lengths, lengths, [*batch, len(lengths)]), [*batch, *shape[len(lengths) :]]
        source = scatter("ScatterND", shape, indices.shape, counts, f'reduction="{reduction}"', dtype)
    x, u = (np.array(rng.integers(-4, 5, size), dtype.replace("float", "float32")) for size in (shape, counts))
    return source, {"x": x, "i": indices, "u": u}


@pytest.mark.parametrize("dtype", ["float", "int64"])
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_a_scatter_keeps_its_reduction_for_a_parser_that_ignores_it(reduction, dtype):
    rng = np.random.default_rng(len(dtype) + ord(reduction[1]))
    for _ in range(8):
        source, feeds = random_scatter(rng, reduction, dtype)
        result = onnxfit.convert(source, target=OLD).model
        assert not any(name.startswith("Scatter") for name in operators(result))
        np.testing.assert_array_equal(run(result, **feeds)[0], run(source, **feeds)[0], strict=True)


def test_a_rewritten_scatter_builds_and_keeps_a_nan_in_its_place():
    result = onnxfit.convert(scatter("ScatterElements", [3], ["K"], ["K"]), target=OLD).model
    [y] = run(result, x=np.ones(3, np.float32), i=np.array([0, 2, 2]), u=np.array([np.nan, 2, 3], np.float32))
    np.testing.assert_array_equal(y, [np.nan, 1, 6])
    assert tensorrt.parse(FIXED, result, dict.fromkeys("iu", ((1,), (9,)))).builds


INTEGER_CUBIC = model("int32[1,1,H,W] x", 'y = Resize<mode="cubic">(x, , s)', constants="float[4] s = {1, 1, 2, 2}")
WITHOUT_FIX = {
    "square of a dynamic size": (scatter("ScatterElements", ["L"], ["K"], ["K"]), OLD, "ignores the reduction"),
    "too many pairs": (scatter("ScatterND", [10**5, 8], [10**5, 1], [10**5, 8]), OLD, "ignores the reduction"),
    "fails on the device": (INTEGER_CUBIC, "webgpu", "cubic for int32"),
}


@pytest.mark.parametrize("command", ["convert", "fit"])
@pytest.mark.parametrize("name", WITHOUT_FIX)
def test_without_a_fix_nothing_is_written(name, command, tmp_path):
    source, target, reason = WITHOUT_FIX[name]
    written = tmp_path / "out.onnx"
    stopped = onnxfit_command(command, saved(source, tmp_path), "--target", target, "-o", written, status=1)
    assert reason in stopped.stderr and len(stopped.stderr.splitlines()) == 1 and not written.exists()
    with pytest.raises(onnxfit.ConversionError, match=reason):
        getattr(onnxfit, command)(source, target=target)


def test_make_stops_too():
    with pytest.raises(onnxfit.ConversionError, match="CUDA has no Pad for rank 9"):
        onnxfit.make("pad", {"input": [2] * 9}, pad=(1, 1), target="cuda")


def test_fit_rewrites_the_nodes_that_would_go_wrong_and_no_others():
    body = 'w = GridSample<mode="linear">(x, grid)  y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(w)'
    source = model("float[1,2,H,W] x, float[1,3,3,2] grid", body, 20)
    result = onnxfit.fit(source, target="tensorrt")
    assert operators(result.model) == operators(source)
    assert [left["reason"] for left in result.to_dict()["unresolved"]] == ["TensorRT refuses MaxPool with dilations"]


def test_an_old_resize_moves_to_an_opset_at_which_it_has_a_fix():
    source = model("float[1,1,4,4] x", "y = Resize(x, s)", 10, constants="float[4] s = {2, 1, 2, 2}")
    result, x = onnxfit.convert(source, target="openvino"), np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    assert result.to_dict()["unresolved"] == []
    np.testing.assert_array_equal(run(result.model, x=x), run(source, x=x), strict=True)
