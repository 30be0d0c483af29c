import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import onnxfit
from converter.graph.names import Names
from converter.sampling.lowering.bands import Band, apply_bands
from converter.sampling.lowering.builder import SamplingBuilder
from converter.targets import target_named
from tests.support import tensorrt
from tests.support.graphs import run, session
from tests.support.pytorch import assert_same, matches_pytorch, noise, pytorch

FILTERS = [("bilinear", False), ("bicubic", False), ("bilinear", True), ("bicubic", True), ("lanczos", True)]


def banded(shape, axis, first, step, weights, precision, rounding, opset, target, dynamic):
    builder = SamplingBuilder(opset, target_named(target), Names().new)
    x = builder.named("x", TensorProto.UINT8)
    lengths = [
        x.length(place) if dynamic and length != 3 else builder.array(length, np.int64)
        for place, length in enumerate(shape)
    ]
    unit, rounding = (builder.array(number, np.int32) for number in (2**precision, rounding))
    first, step = builder.array(first, np.int64), builder.array(step, np.float64)
    band = Band(first, step, builder.array(weights, np.int32), precision + 2, unit, rounding)
    nodes = builder.finish(apply_bands(x, lengths, {axis: band}), "y")
    x, y = ([helper.make_tensor_value_info(name, TensorProto.UINT8, [None] * len(shape))] for name in "xy")
    graph = helper.make_graph(nodes, "band", x, y)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(0, 2), *[st.sampled_from([1, 3, 7, 40])] * 3),
    axis=st.integers(1, 3),
    outputs=st.integers(1, 20),
    taps=st.integers(1, 5),
    start=st.integers(-2, 9),
    step=st.floats(0, 5),
    precision=st.sampled_from([6, 11, 14, 22]),
    opset=st.sampled_from([11, 13, 19]),
    target=st.sampled_from(["onnxruntime", "tensorrt"]),
    dynamic=st.booleans(),
)
def test_any_band_is_its_formula(shape, axis, outputs, taps, start, step, precision, opset, target, dynamic):
    x, rounding = noise(shape, "uint8"), 2**precision // 3
    first = start + np.floor(np.arange(outputs) * step).astype(int)
    weights = (np.random.default_rng(0).uniform(-0.6, 1.9, (outputs, taps)) / taps * 2**precision).astype(int)
    read = np.moveaxis(x, axis, -1).take(first[:, None] + np.arange(taps), -1, mode="clip")
    wanted = np.moveaxis(((read * weights).sum(-1) + rounding >> precision).clip(0, 255), -1, axis)
    model = banded(shape, axis, first, step, weights, precision, rounding, opset, target, dynamic)
    np.testing.assert_array_equal(
        session(model, optimise=True).run(None, {"x": x})[0], wanted.astype(np.uint8), strict=True
    )


@pytest.mark.parametrize(("mode", "antialias"), FILTERS)
@pytest.mark.parametrize(("lengths", "size"), [((301, 1203), (37, 2)), ((1, 700), (90, 333)), ((45, 33), (45, 260))])
def test_black_and_white_overflows_no_sum(mode, antialias, lengths, size):
    x = (noise([1, 3, *lengths], "uint8") > 60) * np.uint8(255)
    matches_pytorch("interpolate", {"input": x}, dynamic=True, size=size, mode=mode, antialias=antialias)


@pytest.mark.parametrize("length", [{"size": 224}, {"size": ["W", "H"]}, {"scale_factor": 0.5}])
@pytest.mark.parametrize(("mode", "antialias"), FILTERS)
def test_check_proves_every_index(mode, antialias, length):
    shapes = {"input": ["N", 3, "H", "W"]}
    model = onnxfit.make("interpolate", shapes, dtype="uint8", mode=mode, antialias=antialias, **length)
    assert onnxfit.check(model).verdict == "ok"


def test_both_sides_of_a_product_are_unsigned():
    """With a signed side, the values would be right on this CPU if it has VNNI, and wrong on others."""
    model = onnxfit.make("interpolate", {"input": [1, 3, 40, 50]}, dtype="uint8", mode="bicubic", size=9)
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    products = [node for node in graph.node if node.op_type == "MatMulInteger"]
    assert {types[name] for node in products for name in node.input} == {TensorProto.UINT8}


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt"])
@pytest.mark.parametrize(("mode", "dynamic"), [("lanczos", False), ("bilinear", True)])
def test_tensorrt_builds_the_same_pixels_by_either_route(mode, dynamic, target):
    feeds, arguments = {"input": noise([2, 3, 50, 41], "uint8")}, {"size": (11, 60), "mode": mode, "antialias": True}
    model = matches_pytorch("interpolate", feeds, dynamic=dynamic, target=target, **arguments)
    if target == "onnxruntime":
        model = onnxfit.convert(model, target="tensorrt").model
    assert_same(run(model, **feeds)[0], pytorch("interpolate", feeds, **arguments))
    profile = {"input": ((1, 3, 8, 8), (2, 3, 64, 64))} if dynamic else None
    assert tensorrt.parse(tensorrt.FIXED, model, profile).builds
