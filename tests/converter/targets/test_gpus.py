"""What is written for CUDA and WebGPU, judged on the CPU. `tests/onnxfit/running/test_webgpu.py` runs it on WebGPU."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import onnxfit
import shapeinf
from converter.targets import cuda, target_named
from tests.support.graphs import model
from tests.support.lint import warp
from tests.support.pytorch import assert_same, noise, pytorch
from tools.mode_cases import mode_cases
from tools.single_nodes import SamplingNode, missing_kernel, one_node

GPUS = pytest.mark.parametrize("target", ["cuda", "webgpu"])


def operators(proto):
    return [node.op_type for node in proto.graph.node if node.op_type != "Constant"]


def limitations(proto, target):
    found = (each for site in shapeinf.infer(proto).sites() for each in target_named(target).review(site))
    return {each.limitation.name for each in found} - {"later-opset"}


def output(proto, feeds):
    (result,) = onnxfit.run(proto, feeds).outputs.values()
    return result


@GPUS
@pytest.mark.parametrize("case", mode_cases()[::7], ids=str)
def test_a_call_meets_no_limitation_and_keeps_its_values(case, target):
    proto, feeds = case.model(target), case.feeds()
    assert not limitations(proto, target)
    tolerance = 4e-3 if case.dtype == "float16" else 2e-5
    np.testing.assert_allclose(output(proto, feeds), output(case.model(), feeds), atol=tolerance)


@GPUS
@pytest.mark.parametrize(
    ("function", "arguments", "operator"),
    [
        ("interpolate", {"scale_factor": 3}, "Resize"),
        ("interpolate", {"scale_factor": 0.5, "mode": "nearest-exact"}, "Resize"),
        ("interpolate", {"scale_factor": 2, "mode": "bicubic"}, "Resize"),
        ("grid_sample", {"mode": "bicubic", "align_corners": False}, "GridSample"),
        ("pad", {"pad": (1, 2, 3, 0), "mode": "circular"}, "Pad"),
    ],
)
def test_a_call_stays_one_node_where_that_is_right(function, arguments, operator, target):
    inputs = {"input": [1, 2, 8, 8], **({"grid": [1, 3, 3, 2]} if function == "grid_sample" else {})}
    assert operators(onnxfit.make(function, inputs, target=target, **arguments)) == [operator]


@GPUS
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.filterwarnings("ignore::onnxfit.InexactWarning")
def test_no_pixel_hangs_on_a_division_in_float32(mode, target):
    made = onnxfit.make("interpolate", {"input": [1, 1, "H", "W"]}, size=(6, 46), mode=mode, target=target)
    foreign = onnxfit.make("interpolate", {"input": [1, 1, "H", "W"]}, size=(6, 46), mode=mode, native=True)
    converted = onnxfit.convert(foreign, target=target).model
    for_cpu = onnxfit.make("interpolate", {"input": [1, 1, "H", "W"]}, size=(6, 46), mode=mode)
    for proto in (made, converted, onnxfit.convert(for_cpu, target=target).model):
        assert "Resize" not in operators(proto)
        assert {site.dtype() for site in shapeinf.infer(proto).sites("Div")} == {"float64"}
    for shape in ([1, 1, 20, 14], [1, 1, 9, 26], [1, 1, 6, 46]):
        feeds = {"input": noise(shape)}
        assert_same(output(made, feeds), pytorch("interpolate", feeds, size=(6, 46), mode=mode))
        assert_same(output(converted, feeds), output(foreign, feeds))


def test_a_model_moves_down_to_the_opset_of_webgpus_grid_sample():
    moved = onnxfit.convert(warp(opset=22), target="webgpu").model
    assert (moved.opset_import[0].version, operators(moved)) == (19, ["GridSample"])


def test_grid_sample_is_expanded_if_the_opset_cannot_move():
    pinned = onnxfit.convert(warp(opset=20), opset=20, target="webgpu").model
    signature = "float[1,1,4,4] x, float[1,4,4,2] grid, string[2] s => float[?,?,?,?] y, string[2] t"
    stuck = model(signature, "y = GridSample(x, grid) t = StringConcat(s, s)", 20)
    for proto in (pinned, onnxfit.convert(stuck, target="webgpu").model):
        assert proto.opset_import[0].version == 20 and "GridSample" not in operators(proto)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("pads", ["0,1,2, 0,2,0", "0,-1,2, 0,2,-1", "0,0,-2, 0,0,-1"])
def test_a_pad_without_a_kernel_becomes_gathers(mode, pads):
    constants = f"int64[6] p = {{{pads}}}, float v = {{0.5}}"
    proto = model("float[N,H,6] x => float[?,?,?] y", f'y = Pad <mode="{mode}"> (x, p, v)', 24, constants=constants)
    converted, feeds = onnxfit.convert(proto, opset=24, target="webgpu").model, {"x": noise([2, 5, 6])}
    assert "Pad" not in operators(converted)
    assert_same(output(converted, feeds), output(proto, feeds))


@pytest.mark.parametrize(
    "form",
    [
        SamplingNode("GridSample", 16, "float16", 4),
        SamplingNode("GridSample", 20, "float64", 4),
        *(SamplingNode("Pad", 18, dtype, 2) for dtype in ("uint8", "int32", "int64")),
        SamplingNode("Resize", 18, "int8", 4),
        SamplingNode("Resize", 18, "float32", 6),
        SamplingNode("Resize", 18, "float32", 4, "cubic", antialias=True),
    ],
    ids=str,
)
def test_convert_cures_what_cuda_lacks(form):
    proto = one_node(form)
    converted, before = onnxfit.convert(proto, target="cuda").model, onnxfit.run(proto)
    assert limitations(proto, "cuda") and not limitations(converted, "cuda")
    np.testing.assert_allclose(output(converted, before.inputs), before.outputs["y"], atol=1e-3)


def test_a_kernel_is_missing_only_before_its_release():
    form = SamplingNode("GridSample", 20, "float32", 4)
    missing = missing_kernel(form, cuda.KERNELS)
    assert (
        missing.reason == "CUDA has no GridSample at opset 20 before onnxruntime 1.25" and "--opset 19" in missing.help
    )
    assert missing_kernel(form, replace(cuda.KERNELS, release=(1, 25))) is None


def test_it_works_without_onnxruntime():
    code = "import sys; sys.modules['onnxruntime'] = None; import converter.targets"
    subprocess.run([sys.executable, "-c", code], check=True)
