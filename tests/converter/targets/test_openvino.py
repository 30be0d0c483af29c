"""Each row against OpenVINO itself: the node goes wrong there, lint says so, and convert cures it."""

import numpy as np
import pytest

import onnxfit
from converter.targets import target_named
from shapeinf import infer
from tests.support.graphs import model, operators, run
from tests.support.pytorch import assert_same, noise, pytorch

openvino = pytest.importorskip("openvino")
CORE = openvino.Core()


def compiled_for_cpu(proto):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return CORE.compile_model(CORE.read_model(proto.SerializeToString()), "CPU", settings)


def on_openvino(proto, feeds):
    return compiled_for_cpu(proto)(feeds)[0]


def errors(proto):
    return [
        finding.message for finding in onnxfit.lint(proto, target="openvino").findings if finding.severity == "error"
    ]


def resize(dims, attributes, *, scales=None, sizes=None, dtype="float"):
    amounts, inputs = (scales, "x, , s") if scales else (sizes, "x, , , s")
    constants = f"{'float' if scales else 'int64'}[{amounts.count(',') + 1}] s = {{{amounts}}}"
    unknown = ",".join("?" * len(dims.split(",")))
    return model(
        f"{dtype}[{dims}] x => {dtype}[{unknown}] y", f"y = Resize<{attributes}>({inputs})", constants=constants
    )


LINEAR, CUBIC, IMAGE = 'mode="linear"', 'mode="cubic"', (1, 2, 7, 10)
# fmt: off
FAULTS = [
    ("grid-sample-3d", model("float[1,1,2,2,3] x => float[1,1,1,2,2] y", "y = GridSample(x, x)", 20), (1, 1, 2, 2, 3)),
    ("wrap", model("float[2,W] x => float[2,?] y", 'y = Pad<mode="wrap">(x, p)', constants="int64[4] p = {0,2,0,1}"), (2, 5)),
    ("antialias", resize("1,2,H,W", f"{LINEAR}, antialias=1", sizes="1,2,3,4"), IMAGE),
    ("aspect-ratio", resize("1,2,7,10", f'{LINEAR}, axes=[2,3], keep_aspect_ratio_policy="not_larger"', sizes="14,30"), IMAGE),
    ("near-length", resize("1,1,100", LINEAR, scales="1,1,1.1499997"), (1, 1, 100)),
    ("near-length", resize("1,1,L", 'mode="nearest"', scales="1,1,2"), (1, 1, 1_000_003)),
    ("kept-length", resize("1,2,7,10", CUBIC, scales="1,1,1.1,2"), IMAGE),
    ("integer-filter", resize("1,2,7,10", LINEAR, sizes="1,2,14,20", dtype="uint8"), IMAGE),
    ("coordinates", resize("1,2,7,10", f'{LINEAR}, coordinate_transformation_mode="half_pixel_symmetric"', scales="1,1,1.7,0.6"), IMAGE),
    ("exclude-outside", resize("1,2,7,10", f"{CUBIC}, exclude_outside=1", sizes="1,2,13,4"), IMAGE),
    ("outer-axes", resize("1,2,7,10", 'mode="nearest"', scales="2,1,1,1"), IMAGE),
    ("near-tie", resize("1,1,20", 'nearest_mode="round_prefer_ceil"', sizes="1,1,6"), (1, 1, 20)),
    ("near-tie", resize("1,1,4", 'coordinate_transformation_mode="align_corners"', sizes="1,1,43"), (1, 1, 4)),
    ("reordered-index", onnxfit.make("interpolate", {"input": [1, 1, "L"]}, size=82), (1, 1, 6)),
    ("reordered-index", onnxfit.make("interpolate", {"input": [1, 1, "L"]}, scale_factor=0.3, mode="nearest-exact"), (1, 1, 30)),
    ("lone-corner", model("float[1,2,3] x => float[1,1,5,2] y", "y = AffineGrid<align_corners=1>(x, s)", 20, constants="int64[4] s = {1,1,1,5}"), (1, 2, 3)),
    ("float64-length", model("float[L] x => int64[1] y", "n = Shape(x)\n d = Cast<to=11>(n)\n p = Mul(d, s)\n f = Floor(p)\n y = Cast<to=7>(f)", constants="double s = {0.7}"), (720,)),
]
# fmt: on


@pytest.mark.parametrize(("name", "proto", "shape"), FAULTS, ids=[name for name, *_ in FAULTS])
def test_a_fault_is_real_and_is_found_and_cured(name, proto, shape):
    feeds = {proto.graph.input[0].name: noise(shape, "uint8" if name == "integer-filter" else "float32")}
    wanted = run(proto, **feeds)[0]
    with pytest.raises((AssertionError, RuntimeError, openvino.frontend.OpConversionFailure)):
        assert_same(on_openvino(proto, feeds), wanted, 1e-4)
    row = next(row for row in target_named("openvino").limitations if row.name == name)
    assert any(row.text in message for message in errors(proto))
    cured = onnxfit.convert(proto, target="openvino").model
    assert not errors(cured)
    assert_same(on_openvino(cured, feeds), wanted, 1e-4)


def test_each_row_with_a_fix_is_tried():
    assert {name for name, *_ in FAULTS} == {row.name for row in target_named("openvino").limitations if row.fix}


@pytest.mark.parametrize(
    ("op", "shape", "kwargs", "node"),
    [
        ("interpolate", IMAGE, {"scale_factor": 2}, "Resize"),
        ("interpolate", IMAGE, {"scale_factor": 1.5, "mode": "bilinear"}, "Resize"),
        ("interpolate", IMAGE, {"scale_factor": 2, "mode": "bilinear", "antialias": True}, "Resize"),
        ("interpolate", IMAGE, {"size": (3, 4), "mode": "bicubic", "antialias": True}, None),
        ("interpolate", IMAGE, {"scale_factor": (1.1, 2), "mode": "bicubic"}, None),
        ("interpolate", (1, 1, 2, 44), {"size": (41, 26), "mode": "nearest-exact"}, None),
        ("interpolate", (1, 1, 100), {"scale_factor": 1.15, "mode": "linear"}, None),
        ("interpolate", (1, 1, 720), {"scale_factor": 0.7}, None),
        # These pass what float32 holds exactly, and then int32.
        ("interpolate", (1, 1, 100_003), {"scale_factor": 2**-0.5}, None),
        ("interpolate", (1, 1, 160_001), {"scale_factor": 0.3, "mode": "area"}, None),
        ("pad", IMAGE, {"pad": (2, 1, 0, 3), "mode": "reflect"}, "Pad"),
        ("pad", IMAGE, {"pad": (2, -1, 1, 3), "mode": "circular"}, None),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_call_gives_pytorchs_values(op, shape, kwargs, node, dynamic):
    feeds, declared = {"input": noise(shape)}, [*shape[:2], *"HW"[: len(shape) - 2]] if dynamic else shape
    proto, wanted = onnxfit.make(op, {"input": declared}, target="openvino", **kwargs), pytorch(op, feeds, **kwargs)
    assert_same(on_openvino(proto, feeds), wanted)
    assert infer(proto, shapes={"input": shape}).shapes["output"].static == wanted.shape
    assert node is None or operators(proto) == [node]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("kwargs", [{"size": 150}, {"scale_factor": 0.3}])
def test_nearest_picks_pytorchs_pixels_at_each_length(mode, kwargs):
    compiled = compiled_for_cpu(
        onnxfit.make("interpolate", {"input": [1, 1, "L"]}, mode=mode, target="openvino", **kwargs)
    )
    for length in range(90, 160):
        feeds = {"input": noise((1, 1, length))}
        assert_same(compiled(feeds)[0], pytorch("interpolate", feeds, mode=mode, **kwargs))


@pytest.mark.parametrize("rank", [4, 5])
def test_grid_sample_breaks_ties_as_pytorch_does(rank):
    ties = np.random.default_rng(0).integers(-20, 20, (1, *[6] * (rank - 2), rank - 2)) / 8
    feeds = {"input": noise((1, 2, *[4] * (rank - 2))), "grid": ties.astype(np.float32)}
    kwargs = {"mode": "nearest", "padding_mode": "reflection", "align_corners": False}
    proto = onnxfit.make("grid_sample", {name: x.shape for name, x in feeds.items()}, target="openvino", **kwargs)
    assert_same(on_openvino(proto, feeds), pytorch("grid_sample", feeds, **kwargs))
