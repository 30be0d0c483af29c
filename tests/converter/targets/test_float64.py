"""Where a target computes float64 as float32, the result is exact without it, or the command stops."""

import math

import numpy as np
import pytest
import torch

import onnxfit
from shapeinf import infer
from tests.converter.targets.test_openvino import compiled_for_cpu
from tests.support import tensorrt
from tests.support.graphs import model, session
from tests.support.pytorch import noise, pytorch

IMAGE = {"input": [1, 1, "H", "W"]}
FILTERS = [(mode, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)]
TARGETS = ["tensorrt", "openvino"]


def has_float64(proto):
    return any(site.dtype() == "float64" for site in infer(proto).sites())


def runner(proto, target):
    """OpenVINO itself. For TensorRT it is onnxruntime, which stands for it only where no float64 is left."""
    if target == "openvino":
        compiled = compiled_for_cpu(proto)
        return lambda feeds: compiled(feeds)[0]
    assert not has_float64(proto)
    opened = session(proto)
    return lambda feeds: opened.run(None, feeds)[0]


def assert_pytorchs_bytes(proto, target, sizes, **arguments):
    run = runner(proto, target)
    for size in sizes:
        feeds = {"input": noise((1, 1, *size), "uint8")}
        np.testing.assert_array_equal(run(feeds), pytorch("interpolate", feeds, **arguments), str(size))


@pytest.mark.parametrize(("mode", "antialias"), FILTERS)
@pytest.mark.parametrize(
    "length", [{"size": (37, 50)}, {"size": (1, 41), "align_corners": True}, {"scale_factor": (0.7, 1.1)}], ids=str
)
def test_tensorrt_gets_pytorchs_bytes_at_any_size(mode, antialias, length):
    arguments = {"mode": mode, "antialias": antialias, **length}
    sizes = [(2, 1), (37, 9), (3, 50), *np.random.default_rng(0).integers(2, 300, (12, 2))]
    proto = onnxfit.make("interpolate", IMAGE, dtype="uint8", target="tensorrt", **arguments)
    assert_pytorchs_bytes(proto, "tensorrt", sizes, **arguments)


@pytest.mark.parametrize(("mode", "antialias"), FILTERS)
@pytest.mark.parametrize(("length", "size"), [(300_001, 223), (7001, 4999), (900, 500_003)])
def test_a_long_axis_overflows_nothing(mode, antialias, length, size):
    arguments = {"mode": mode, "antialias": antialias, "size": (2, size)}
    proto = onnxfit.make("interpolate", {"input": [1, 1, 2, "W"]}, dtype="uint8", target="tensorrt", **arguments)
    assert_pytorchs_bytes(proto, "tensorrt", [(2, length)], **arguments)


@pytest.mark.parametrize("length", [24_599, 24_601])
def test_the_last_bit_of_the_step_decides_a_tie_in_float32(length):
    arguments = {"mode": "bilinear", "size": (200, 3072)}
    proto = onnxfit.make("interpolate", {"input": [1, 1, 200, "W"]}, dtype="uint8", target="tensorrt", **arguments)
    assert_pytorchs_bytes(proto, "tensorrt", [(200, length)], **arguments)


@pytest.mark.parametrize("antialias", [False, True])
def test_bytes_that_were_written_for_onnxruntime_are_rewritten_and_build(antialias):
    arguments = {"mode": "bicubic", "antialias": antialias, "size": (11, 60)}
    proto = onnxfit.convert(onnxfit.make("interpolate", IMAGE, dtype="uint8", **arguments), target="tensorrt").model
    assert_pytorchs_bytes(proto, "tensorrt", [(50, 41)], **arguments)
    assert onnxfit.check(proto).verdict == "ok"
    assert tensorrt.parse(tensorrt.FIXED, proto, {"input": ((1, 1, 8, 8), (1, 1, 64, 64))}).builds


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("scales", [(2, 0.5), (8, 0.8)], ids=str)
def test_openvino_gets_pytorchs_bytes_where_float32_holds_the_weights(mode, scales):
    proto = onnxfit.make("interpolate", IMAGE, dtype="uint8", target="openvino", mode=mode, scale_factor=scales)
    assert_pytorchs_bytes(proto, "openvino", [(1, 2), (33, 47), (2, 60_001)], mode=mode, scale_factor=scales)


@pytest.mark.parametrize("first", ["openvino", "onnxruntime"])
def test_openvino_sums_more_bits_than_float32_has(first):
    arguments, size = {"mode": "bicubic", "antialias": True, "size": (101, 6000)}, (900, 6000)
    proto = onnxfit.make("interpolate", {"input": [1, 1, *size]}, dtype="uint8", target=first, **arguments)
    assert_pytorchs_bytes(onnxfit.convert(proto, target="openvino").model, "openvino", [size], **arguments)


@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        ("openvino", {"dtype": "uint8", "mode": "bicubic", "size": 9}),
        ("tensorrt", {"dtype": "uint8", "mode": "lanczos", "antialias": True, "size": 9}),
        ("tensorrt", {"dtype": "uint8", "mode": "bilinear", "scale_factor": 2**-0.5}),
        ("tensorrt", {"dtype": "float64", "mode": "nearest", "size": 90}),
        ("openvino", {"dtype": "float64", "mode": "nearest-exact", "size": 90}),
    ],
    ids=str,
)
def test_a_call_that_needs_float64_stops_unless_that_is_accepted(target, arguments):
    with pytest.raises(onnxfit.InvalidCallError, match=r"computes float64 as float32, so .*--inexact"):
        onnxfit.make("interpolate", IMAGE, target=target, **arguments)
    with pytest.warns(onnxfit.InexactWarning, match="float64"):
        onnxfit.make("interpolate", IMAGE, target=target, inexact=True, **arguments)
    source = onnxfit.make("interpolate", IMAGE, **arguments)
    with pytest.raises(onnxfit.ConversionError, match="--inexact"):
        onnxfit.convert(source, target=target)
    assert "float64" in str(onnxfit.convert(source, target=target, inexact=True).to_dict()["unresolved"])


def of_sizes(text, constants="", dims="R,C"):
    lengths = "s = Shape(x)\n H = Gather(s, zero)\n W = Gather(s, one)\n h = Cast<to=11>(H)\n w = Cast<to=11>(W)\n"
    doubles = "".join(f", double {entry}" for entry in constants.split(", ") if entry)
    body = lengths + text.replace("; ", "\n") + "\n y = Cast<to=7>(r)"
    return model(f"bool[{dims}] x => int64 y", body, constants="int64 zero = {0}, int64 one = {1}" + doubles)


# fmt: off
SIZES = {
    "ceil(h / 7)": ("q = Div(h, a); r = Ceil(q)", "a = {7}", lambda h, w: math.ceil(h / 7)),
    "ceil(1.1 * h)": ("q = Mul(a, h); r = Ceil(q)", "a = {1.1}", lambda h, w: math.ceil(1.1 * h)),
    "round(h * 0.35)": ("q = Mul(h, a); r = Round(q)", "a = {0.35}", lambda h, w: round(h * 0.35)),
    "int(h * 0.7)": ("r = Mul(h, a)", "a = {0.7}", lambda h, w: int(h * 0.7)),
    "int(h / 0.3 - 9.5)": ("q = Div(h, a); r = Sub(q, b)", "a = {0.3}, b = {9.5}", lambda h, w: int(h / 0.3 - 9.5)),
    "ceil(h / w)": ("q = Div(h, w); r = Ceil(q)", "", lambda h, w: math.ceil(h / w)),
    "floor(h / w)": ("q = Div(h, w); r = Floor(q)", "", lambda h, w: h // w),
    "round(h / w)": ("q = Div(h, w); r = Round(q)", "", lambda h, w: round(h / w)),
}
# fmt: on


def assert_counts_as_python(proto, target, wanted):
    run = runner(onnxfit.convert(proto, target=target).model, target)
    for h, w in [(h, w) for h in range(1, 800) for w in (14, 82)]:
        assert run({"x": np.zeros((h, w), bool)}) == wanted(h, w), (h, w)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SIZES)
def test_a_rounded_size_is_computed_in_integers(name, target):
    text, constants, wanted = SIZES[name]
    assert_counts_as_python(of_sizes(text, constants), target, wanted)


def test_a_rounded_size_can_be_computed_with_further():
    proto = of_sizes("q = Div(h, a); c = Ceil(q); r = Mul(c, a)", "a = {7}")
    assert_counts_as_python(proto, "openvino", lambda h, _: math.ceil(h / 7) * 7)


@pytest.mark.parametrize("target", TARGETS)
def test_a_fixed_size_becomes_a_constant(target):
    proto = of_sizes("q = Div(h, a); p = Mul(q, q); r = Floor(p)", "a = {0.1}", "3,2")
    run = runner(onnxfit.convert(proto, target=target).model, target)
    assert run({"x": np.zeros((3, 2), bool)}) == math.floor(3 / 0.1 * (3 / 0.1))


def test_a_size_times_a_quotient_needs_int64():
    proto = of_sizes("q = Div(a, w); r = Mul(h, q)", "a = {640}")
    assert_counts_as_python(proto, "tensorrt", lambda h, w: int(h * (640 / w)))
    with pytest.raises(onnxfit.ConversionError, match="--inexact"):
        onnxfit.convert(proto, target="openvino")


def of_data(text, types="float[N] x => float[N] y"):
    return model(types, "d = Cast<to=11>(x)\n" + text.replace("; ", "\n"), constants="double a = {0.1}")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "proto",
    [
        of_sizes("p = Mul(h, w); r = Sqrt(p)"),
        of_sizes("q = Div(h, w); r = Less(q, a)", "a = {0.7}"),
        of_data("q = Div(d, a); f = Floor(q); y = Cast<to=1>(f)"),
        of_data("y = Cast<to=7>(d)", "int64[N] x => int64[N] y"),
    ],
    ids=["root", "comparison", "data", "ids"],
)
def test_other_rounding_of_float64_stops_at_one_node(proto, target):
    with pytest.raises(onnxfit.ConversionError, match="rounded or compared") as raised:
        onnxfit.convert(proto, target=target)
    assert len(raised.value.problems) == 1
    assert has_float64(onnxfit.convert(proto, target=target, inexact=True).model)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "proto",
    [
        of_sizes("p = Add(h, w); q = Div(p, a); r = Ceil(q)", "a = {32}"),
        of_data("q = Mul(d, a); s = Sin(q); y = Cast<to=1>(s)"),
        of_data("f = Floor(d); y = Cast<to=1>(f)"),
    ],
    ids=["exact", "smooth", "widened"],
)
def test_float64_that_loses_no_whole_number_stays(proto, target):
    assert has_float64(onnxfit.convert(proto, target=target).model)


class Padded(torch.nn.Module):
    def forward(self, x):
        return x.new_ones(math.ceil(x.shape[0] / 7) + round(x.shape[0] * 0.35))


@pytest.mark.parametrize("target", TARGETS)
def test_export_rounds_sizes_as_python_does(target):
    shapes = {"x": {0: torch.export.Dim.DYNAMIC}}
    run = runner(onnxfit.export(Padded(), torch.ones(50), dynamic_shapes=shapes, target=target).model, target)
    for x in map(torch.ones, range(5, 400)):
        assert run({"x": x.numpy()}).shape == Padded()(x).shape
