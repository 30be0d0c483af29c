"""Runs on a real GPU provider. `.ci/software-vulkan` installs a driver for it that needs no GPU."""

import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxfit
from converter.target import Effect
from converter.targets import webgpu
from onnxfit.analysis.request import SizeRequest
from onnxfit.errors import RefusedError, SetupError
from onnxfit.files import ModelFile
from onnxfit.running.checked_run import plan_run
from onnxfit.running.device_run import DeviceRun
from onnxfit.running.devices import Device, start
from onnxfit.running.sessions import Session
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, run
from tests.support.pytorch import assert_same, noise, pytorch
from tools import gpu_check
from tools.mode_cases import mode_cases
from tools.single_nodes import SamplingNode, missing_kernel, one_node

WARP = "float[1,2,5,6] x, float[1,4,4,2] g"


@pytest.fixture(autouse=True, scope="module")
def _webgpu():
    try:
        start(Device.WEBGPU)
    except SetupError as error:
        if "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER" in os.environ:
            raise
        pytest.skip(f"{error} (.ci/software-vulkan installs one)")


def report(proto, folder, *options, status=0):
    return onnxfit_command("run", saved(proto, folder), "--device", "webgpu", *options, status=status).output


def outcome(proto, fixes=False):
    plan = plan_run(ModelFile(proto), SizeRequest(), {}, 0)
    return DeviceRun(plan, Device.WEBGPU, fixes=fixes).run(compare=True)


@pytest.mark.parametrize(
    ("op", "kwargs"),
    [
        ("interpolate", {"mode": "nearest", "scale_factor": 2}),
        ("interpolate", {"mode": "bilinear", "size": (11, 4), "align_corners": True}),
        ("interpolate", {"mode": "bicubic", "size": (9, 12)}),
        ("grid_sample", {"mode": "bilinear", "padding_mode": "reflection", "align_corners": False}),
        ("grid_sample", {"mode": "bilinear", "padding_mode": "zeros", "align_corners": True}),
        ("pad", {"mode": "circular", "pad": (1, 2, 3, 0)}),
    ],
)
def test_made_models_run_there_with_pytorchs_values(op, kwargs, tmp_path):
    feeds = {"input": noise([2, 3, 7, 9])}
    if op == "grid_sample":
        feeds["grid"] = noise([2, 4, 5, 2], spread=1.3)
    np.savez(tmp_path / "in.npz", **feeds)
    proto = onnxfit.make(op, {name: each.shape for name, each in feeds.items()}, **kwargs)
    text = report(proto, tmp_path, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", "--compare")
    assert "nodes\n  on WebGPU  1\nagainst the CPU" in text and "the CPU agrees" in text
    assert_same(np.load(tmp_path / "out.npz")["output"], pytorch(op, feeds, **kwargs))


@pytest.mark.parametrize(
    "form",
    [
        *(SamplingNode("GridSample", opset, "float32", 4) for opset in (16, 19, 20, 22)),
        *(SamplingNode("Pad", opset, "float32", 4) for opset in (11, 23, 24)),
        *(SamplingNode("Pad", 19, dtype, 2) for dtype in ("float16", "float64", "int32", "int64", "uint8")),
        *(SamplingNode("Resize", opset, "float32", 4) for opset in (11, 25)),
        *(SamplingNode("Resize", 19, dtype, 4) for dtype in ("float16", "int32", "uint8")),
        *(SamplingNode("Resize", 19, "float32", rank) for rank in (1, 2, 5, 6)),
        SamplingNode("GridSample", 16, "float16", 4),
        SamplingNode("Resize", 18, "float32", 4, "linear", antialias=True),
        *(SamplingNode("Resize", 18, dtype, 4, "cubic") for dtype in ("float32", "float16")),
        SamplingNode("Upsample", 9, "float32", 4),
    ],
    ids=lambda form: f"{form.operator}-{form.opset}-{form.dtype}-rank{form.rank}",
)
def test_the_table_of_kernels_is_true(form):
    limitation = missing_kernel(form, webgpu.KERNELS)
    if limitation and limitation.effect is Effect.FAILS:
        with pytest.raises(RefusedError, match="cannot run"):
            outcome(one_node(form))
    else:
        result = outcome(one_node(form))
        assert result.agrees
        assert [each.message.partition(": ")[2] for each in result.assignment.cpu_fallbacks] == (
            [limitation.reason] if limitation else []
        )


def test_nodes_left_to_the_cpu_are_named_wherever_they_are(tmp_path):
    shape = "float[1,2,4,4]"
    branches = f"then_branch = t () => ({shape} p) {{ [same] p = GridSample(x, g) }},"
    branches += f"else_branch = e () => ({shape} q) {{ [same] q = GridSample(r, g) }}"
    proto = model(
        f"{WARP}, bool c",
        f"r = Relu(x) a = GridSample(r, g) [call] b = own.Warp(a, g) [if] d = If(c) <{branches}> y = Add(b, d)",
        20,
        own=1,
        functions='<domain: "own", opset_import: ["": 20]> Warp (i, j) => (k) { [inner] k = GridSample(i, j) }',
    )
    text = report(proto, tmp_path)
    assert sorted(re.findall(r"(?:node|also) (.*) \(GridSample\)", text)) == [
        "GridSample#1",
        "call > Warp > inner",
        "if > else_branch > same",
        "if > then_branch > same",
    ]
    assert "on the CPU  4" in text and "except for 4 of its 7 nodes" in text and "--target webgpu" in text


def test_a_run_with_no_node_on_the_device_fails(tmp_path):
    assert report(model(WARP, "y = GridSample(x, g)", 20), tmp_path, status=1).endswith(
        "but WebGPU ran none of its nodes\n"
    )


def test_a_node_that_would_fail_is_rewritten_in_memory(tmp_path):
    proto = one_node(SamplingNode("Resize", 18, "float32", 4, "linear", antialias=True))
    text = report(proto, tmp_path, "--compare")
    assert "no Resize with antialias" in text and text.endswith("after 1 rewrite in memory, and the CPU agrees\n")
    (change,) = onnxfit.run(proto, device="webgpu").to_dict()["changes"]
    assert change["reason"] == "WebGPU has no Resize with antialias"


def test_a_wrong_node_with_no_fix_is_refused(tmp_path):
    proto = one_node(SamplingNode("Resize", 18, "int32", 4, "cubic"))
    assert report(proto, tmp_path, status=1).endswith("refused: the model was not run\n")
    with pytest.raises(RefusedError, match="no Resize in mode cubic for int32"):
        onnxfit.run(proto, device="webgpu")


@pytest.mark.parametrize("opset", [10, 18])
def test_a_fix_in_memory_reaches_into_functions_and_dynamic_sizes(opset):
    node = f'k = Resize <mode="linear"> ({"i, s" if opset == 10 else "i, , s"})'
    function = f'<domain: "own", opset_import: ["": {opset}]> Grow (i, s) => (k) {{ {node} }}'
    body, constants = "a = own.Grow(x, c) y = own.Grow(a, d)", "float[4] c = {1,1,1.1,1.1}, float[4] d = {1,2,2,1}"
    proto = model("float[1,4,H,W] x", body, opset, constants=constants, own=1, functions=function)
    x = noise([1, 4, 5, 8])
    assert_same(onnxfit.run(proto, x, device="webgpu").outputs["y"], onnxfit.run(proto, x).outputs["y"])


@pytest.mark.parametrize("case", mode_cases()[::9], ids=str)
def test_what_is_written_for_it_agrees_and_stays_there(case):
    trial = gpu_check.Trial(case.group, str(case), case.model("webgpu"), case.feeds())
    assert gpu_check.judge(trial, Device.WEBGPU) == (gpu_check.Outcome.AGREES, None)


@pytest.mark.parametrize(
    ("node", "constant", "is_wrong"),
    [
        ('Pad <mode="wrap"> (x, c)', "int64[8] c = {0,0,0,3, 0,0,0,-1}", True),
        ('Pad <mode="wrap"> (x, c)', "int64[8] c = {0,0,-1,2, 0,0,0,2}", False),
        ('Pad <mode="reflect"> (x, c)', "int64[8] c = {0,0,0,3, 0,0,0,-1}", False),
        ('Resize <mode="linear"> (x, , c)', "float[4] c = {1, 2, 2, 1}", True),
        ('Resize <mode="linear"> (x, , c)', "float[4] c = {1, 1, 2, 1}", False),
        ('Resize <mode="nearest"> (x, , c)', "float[4] c = {1, 2, 2, 1}", False),
        ('Resize <mode="linear"> (x, , c)', "float[4] c = {1, 1, 1.1, 1.1}", True),
        ('Resize <mode="linear"> (x, , c)', "float[4] c = {1, 1, 1.1, 2}", False),
    ],
)
def test_wrong_values_are_foretold_and_never_returned(node, constant, is_wrong, tmp_path):
    proto = model("float[1,4,5,8] x", f"y = {node}", constants=constant)
    assert outcome(proto).agrees != is_wrong
    assert ("webgpu-misread" in report(proto, tmp_path, "--compare")) == is_wrong


@pytest.mark.parametrize(
    "proto",
    [
        model(WARP, 'y = GridSample <mode="cubic"> (x, g)', 20),
        model("float[1,4,5,8] x", 'y = Pad <mode="wrap"> (x, c)', constants="int64[8] c = {0,0,0,3, 0,0,0,-1}"),
        one_node(SamplingNode("Pad", 24, "float32", 4)),
        one_node(SamplingNode("Resize", 18, "float32", 4, "linear", antialias=True)),
        one_node(SamplingNode("Upsample", 9, "float32", 4)),
        model("float[2,2,3] x", "y = AffineGrid(x, c)", 20, constants="int64[4] c = {2, 1, 3, 4}"),
    ],
    ids=["grid_sample", "cropped_wrap", "pad", "antialias", "upsample", "affine_grid"],
)
def test_convert_puts_the_model_on_the_device(proto, tmp_path):
    path = saved(proto, tmp_path)
    onnxfit_command("run", path, "-o", tmp_path / "before.npz")
    moved = onnxfit.convert(proto, target="webgpu").model
    text = report(moved, tmp_path, "-o", tmp_path / "after.npz")
    assert "warning" not in text and "on the CPU" not in text
    assert_same(np.load(tmp_path / "after.npz")["y"], np.load(tmp_path / "before.npz")["y"])


@pytest.mark.parametrize(
    ("weights", "attributes", "opset", "is_wrong"),
    [
        ((8, 6, 3, 3), "", 17, True),
        ((4, 9, 3), "", 10, True),
        ((4, 15, 1, 1), "<strides=[2,2]>", 24, True),
        ((4, 6, 1, 1), "<pads=[0,0,1,1]>", 17, True),
        ((4, 6, 1, 1), "<pads=[1,0,0,0]>", 17, True),
        ((5, 8, 1), "<pads=[0,2]>", 17, True),
        ((4, 6, 1, 1), "", 17, False),
        ((4, 3, 3, 3), "", 17, False),
        ((4, 12, 3, 3), "", 17, False),
        ((6, 6, 3, 3), "", 17, False),
    ],
)
def test_a_conv_that_would_be_wrong_is_padded(weights, attributes, opset, is_wrong):
    shape = [1, weights[1], *[7] * (len(weights) - 2)]
    proto = model(f"float{shape} x", f"y = Conv {attributes} (x, w, b)", opset)
    proto.graph.initializer.extend(map(numpy_helper.from_array, (noise(weights), noise(weights[:1])), "wb"))
    converted, x = onnxfit.convert(proto, target="webgpu"), noise(shape)
    assert outcome(proto).agrees != is_wrong
    assert any("for a Conv" in change["reason"] for change in converted.to_dict()["changes"]) == is_wrong
    session = Session(ModelFile(converted.model), providers=start(Device.WEBGPU))
    assert {provider for _, provider in session.assignment()} == {Device.WEBGPU.provider}
    np.testing.assert_allclose(session.run({"x": x})["y"], run(proto, x=x)[0], atol=1e-4)


def test_float16_widens_the_tolerance_and_a_disagreement_is_an_error(tmp_path):
    # The CPU computes this in float32, so the two round differently.
    proto = model("float[4096] x", "h = Cast <to=10> (x) e = Exp(h) f = Exp(e) y = Cast <to=1> (f)")
    assert "within the tolerance of 0.2" in report(proto, tmp_path, "--compare")
    text = report(proto, tmp_path, "--tolerance", "1e-5", status=1)
    assert "of 4096 values are off" in text and "WebGPU and the CPU disagree" in text


def test_a_model_that_was_converted_to_float16_agrees_where_a_plain_conversion_does_not():
    # Positions above 2,048 and the squares in the norm are both too much for float16.
    nodes = """
        h = MatMul(x, w) square = Mul(h, h) mean = ReduceMean<axes = [1]>(square) root = Sqrt(mean) n = Div(h, root)
        angle = Cast<to = {type}>(position) turn = Cos(angle) turned = Mul(n, turn) y = MatMul(turned, w)
    """
    feeds = {"x": noise([32, 16]) * 100, "position": np.arange(6000, 6032, dtype=np.int32)[:, None]}

    def network(dtype, number):
        proto = model(f"{dtype}[N,16] x, int32[N,1] position => {dtype}[N,16] y", nodes.format(type=number), 17)
        weights = np.random.default_rng(0).normal(size=(16, 16)).astype(helper.tensor_dtype_to_np_dtype(number))
        proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
        return proto

    def error_there(proto, x):
        session = Session(ModelFile(proto), providers=start(Device.WEBGPU))
        assert {provider for _, provider in session.assignment()} == {Device.WEBGPU.provider}
        return np.sqrt(np.square(session.run({**feeds, "x": x})["y"] - wanted).mean()) / wanted.std()

    (wanted,) = run(source := network("float", TensorProto.FLOAT), **feeds)
    conversion = onnxfit.convert(source, dtype="float16")
    assert conversion.to_dict()["float16"]["share_of_macs"] == 1
    assert 1e-5 < error_there(conversion.model, feeds["x"]) < 0.01
    assert not error_there(network("float16", TensorProto.FLOAT16), feeds["x"].astype(np.float16)) < 0.1


def test_the_gpu_check_needs_neither_z3_nor_pytorch():
    code = "import sys; sys.modules.update(z3=None, torch=None); from tools.gpu_check import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "--every=40"], capture_output=True, text=True, check=True)
    assert re.search(r"\| all \| 13 \|.* 0 \|\n", done.stdout) and "cannot run on CUDA" in done.stderr


def test_the_gpu_check_fails_on_a_fault_that_nothing_cures(monkeypatch, capsys):
    monkeypatch.setattr(gpu_check, "trials", lambda device, every: gpu_check.suspects())
    assert gpu_check.main(["--device=webgpu"]) == 1
    assert "60 of 200 values are off" in capsys.readouterr().out.partition("before they are converted")[0]


def test_the_fix_for_channels_last_outlives_the_optimiser(tmp_path):
    proto = model(
        "float[1,4,5,8] x => float[1,8,15,8] y",
        'y = Resize <mode="linear"> (x, , c)',
        constants="float[4] c = {1, 2, 3, 1}",
    )
    onnxfit_command("lint", path := saved(proto, tmp_path), "--device", "webgpu", "--fix")
    assert outcome(onnx.load(path)).agrees and not outcome(proto).agrees


def test_a_preprocessed_model_gets_the_same_pixels_there():
    echo = model("float[1,3,H,W] x => float[1,3,H,W] y", "y = Identity(x)", 18)
    proto = onnxfit.preprocess(echo, None, resize=224, mode="pillow-bicubic", target="webgpu").model
    photo = np.random.default_rng(0).integers(256, size=(1, 333, 500, 3), dtype=np.uint8)
    there = onnxfit.run(proto, {"photo": photo}, device="webgpu").outputs["y"]
    assert np.array_equal(there, run(proto, photo=photo)[0])
