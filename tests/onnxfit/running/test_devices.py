"""What happens without a GPU, and what a GPU's provider is asked for. No kernel of NVIDIA's runs here."""

import os
import sys
from types import SimpleNamespace

import onnxruntime as ort
import pytest

from onnxfit.running.nvidia import Driver
from onnxfit.running.sessions import runtime_message
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model
from tests.support.networks import pyramid

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
WARP = "float[N,2,5,6] x, float[N,4,4,2] g"

pytestmark = pytest.mark.skipif(CUDA in ort.get_available_providers(), reason="these need onnxruntime's CPU package")


def run(proto, folder, device, *options, status):
    return onnxfit_command("run", saved(proto, folder), "--device", device, *options, status=status)


@pytest.fixture
def gpu_package(monkeypatch):
    """A driver, and a package that lists NVIDIA's providers but has none to start."""
    monkeypatch.setattr(Driver, "find", lambda: Driver(13, (8, 6)))
    monkeypatch.setattr(ort, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "")


@pytest.fixture
def asked(gpu_package, monkeypatch):
    """The providers of each session. All seem to start, and the record leaves every GridSample to the second."""
    requests = []

    class Pretender(ort.InferenceSession):
        def __init__(self, model, options, providers, **others):
            self.asked = dict((each, {}) if isinstance(each, str) else each for each in providers)
            requests.append(self.asked)
            super().__init__(model, options, [CPU], **others)

        def get_providers(self):
            return list(self.asked)

        def get_provider_graph_assignment_info(self):
            nodes = [node for part in super().get_provider_graph_assignment_info() for node in part.get_nodes()]
            return [
                SimpleNamespace(ep_name=list(self.asked)[node.op_type == "GridSample"], get_nodes=[node].copy)
                for node in nodes
            ]

    monkeypatch.setattr(ort, "InferenceSession", Pretender)
    return requests


@pytest.mark.parametrize("device", ["cuda", "TensorRT"])
def test_the_cpu_package_is_an_error_that_says_what_to_install(device, monkeypatch, tmp_path):
    monkeypatch.setattr(Driver, "find", lambda: None)
    result = run(pyramid(), tmp_path, device, "-o", tmp_path / "out.npz", status=2)
    assert 'pip install "onnxruntime-gpu[cuda,cudnn]"' in result.stderr
    assert "outputs" not in result.stdout and not (tmp_path / "out.npz").exists()


def test_a_missing_driver_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("onnxfit.running.nvidia.DRIVER_LIBRARY", "absent.so")
    assert "no NVIDIA GPU, or no driver" in run(pyramid(), tmp_path, "cuda", status=2).stderr


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        (Driver(12, (8, 6)), "is built for CUDA 13, but the driver runs only CUDA 12"),
        (Driver(13, (7, 0)), "CUDA 13 has dropped GPUs of compute capability 7.0"),
        (Driver(11, (8, 6)), "needs 12, so update the driver"),
    ],
)
def test_the_wheels_that_suit_the_driver_are_named(driver, cause, gpu_package, monkeypatch, tmp_path):
    monkeypatch.setattr(Driver, "find", lambda: driver)
    monkeypatch.setattr(ort, "cuda_version", "13.0")
    text = run(pyramid(), tmp_path, "tensorrt", status=2).stderr
    assert cause in text and 'pip install "onnxruntime-gpu[cuda,cudnn]<1.27" "tensorrt-cu12-libs<11"' in text


def test_tensorrts_libraries_from_pip_are_loaded(asked, monkeypatch, tmp_path):
    (tmp_path / "tensorrt_libs.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    run(pyramid(), tmp_path, "tensorrt", status=0)
    assert sys.modules.pop("tensorrt_libs").__file__ == str(tmp_path / "tensorrt_libs.py")


def test_a_node_that_cuda_misreads_is_named_before_the_run(tmp_path):
    proto = model("float[1,4,5,3] x", 'y = Resize <mode="linear"> (x, , s)', constants="float[4] s = {1, 2, 2, 1}")
    text = run(proto, tmp_path, "cuda", status=2).stdout
    assert "warning[cuda-misread]" in text and "rewritten in memory" in text
    assert "misread" not in run(proto, tmp_path, "tensorrt", status=2).stdout


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnxruntimes_quiet_fallback_is_an_error(gpu_package, tmp_path):
    assert "cannot run on CUDA: its provider did not start" in run(pyramid(), tmp_path, "cuda", status=2).stderr


def test_a_missing_plugin_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_webgpu", None)
    assert "pip install onnxruntime-ep-webgpu" in run(pyramid(), tmp_path, "webgpu", status=2).stderr


@pytest.mark.parametrize(("device", "version", "needed"), [("cuda", "1.23.2", "1.24"), ("webgpu", "1.30.0", "1.31")])
def test_a_runtime_that_keeps_no_record_is_refused(device, version, needed, monkeypatch, tmp_path):
    monkeypatch.setattr(ort, "__version__", version)
    assert f"install {needed} or newer" in run(pyramid(), tmp_path, device, status=2).stderr


def test_a_size_is_refused_before_the_device_is_tried(tmp_path):
    assert "node join2" in run(pyramid(), tmp_path, "cuda", "--shape", "1x1x33x32", status=1).stdout


def test_a_comparison_turns_tf32_off(asked, tmp_path):
    run(pyramid(), tmp_path, "cuda", status=0)
    assert asked[-1][CUDA] == {"use_tf32": "1"} and not os.environ["NVIDIA_TF32_OVERRIDE"]
    text = run(pyramid(), tmp_path, "tensorrt", "--compare", "--repeat", 1, status=0).stdout
    on_device, on_cpu = asked[-2:]
    assert list(on_device) == [TENSORRT, CUDA, CPU] and list(on_cpu) == [CPU]
    assert on_device[CUDA] == {"use_tf32": "0"} and os.environ["NVIDIA_TF32_OVERRIDE"] == "0"
    assert "latency, with TF32 off" in text


def test_tensorrt_gets_the_profile(asked, tmp_path):
    text = run(model("float[N,3] x", "y = Relu(x)"), tmp_path, "tensorrt", "--dim", "N=1..8", status=0).stdout
    assert asked[-1][TENSORRT]["trt_profile_max_shapes"] == "x:8x3,y:8x3"
    assert "x  min [1, 3]  opt [1, 3]  max [8, 3]" in text


def test_a_cpu_fallback_comes_with_its_reason(asked, tmp_path):
    half = model(WARP.replace("float", "float16"), "y = GridSample(x, g)", 16)
    assert "left to the CPU: CUDA has no GridSample for float16" in run(half, tmp_path, "cuda", status=1).stdout
    volume = model("float[1,1,2,2,2] x, float[1,2,2,2,3] g", "y = GridSample(x, g)", 20)
    assert "left to CUDA: TensorRT before 11.2 refuses" in run(volume, tmp_path, "tensorrt", status=1).stdout


@pytest.mark.parametrize(
    ("attribute", "opset", "is_misread"),
    [('<mode="linear">', 20, True), ('<mode="bilinear">', 16, False), ("", 20, False)],
)
def test_a_node_that_tensorrt_misreads_is_named_before_the_run(attribute, opset, is_misread, tmp_path):
    proto = model(WARP, f"[warp] y = GridSample {attribute} (x, g)", opset)
    text = run(proto, tmp_path, "tensorrt", status=2).stdout
    assert ("samples the nearest pixel" in text and "node warp" in text) == is_misread
    assert "misread" not in run(proto, tmp_path, "cuda", status=2).stdout


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "/src/cuda_call.cc:154 std::conditional_t<THRW, void> ort::CudaCall(ERRTYPE, const char*) "
            "[with ERRTYPE = cudaError; bool THRW = true] CUDA failure 100: no device ; GPU=-1 ; hostname=box\n",
            "CUDA failure 100: no device",
        ),
        (
            "[ONNXRuntimeError] : 11 : EP_FAIL : /src/context.cc:136 Context::Start(const Config&)::<lambda()> "
            "result.status == Status::Success was false. No supported adapters",
            "No supported adapters",
        ),
        (
            "Node (a/b) Op (Add) [ShapeInferenceError] Incompatible",
            "Node (a/b) Op (Add) [ShapeInferenceError] Incompatible",
        ),
    ],
)
def test_messages_lose_their_cpp_and_nothing_else(text, wanted):
    assert runtime_message(RuntimeError(text)) == wanted
