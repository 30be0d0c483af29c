"""Starting the provider for a device, or saying why it does not start.

Left to itself, onnxruntime answers a provider that is missing or broken with a session on the CPU.
"""

from __future__ import annotations

import enum
import importlib
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from onnx import TensorProto, helper

from converter.target import Target
from converter.targets import provider_of
from onnxfit.errors import SetupError
from onnxfit.running import nvidia
from onnxfit.running.sessions import CPU_PROVIDER, Providers, import_onnxruntime, installed_release, runtime_message

_SOFTWARE_ADAPTER = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"


class Device(enum.Enum):
    CPU = "the CPU", CPU_PROVIDER, ""
    CUDA = (
        "CUDA",
        "CUDAExecutionProvider",
        "It needs an NVIDIA GPU, its driver, and the libraries of `pip install {onnxruntime}`",
    )
    TENSORRT = (
        "TensorRT",
        "TensorrtExecutionProvider",
        "It needs all that CUDA does, and TensorRT 10's libraries: `pip install {tensorrt}`",
    )
    WEBGPU = (
        "WebGPU",
        "WebGpuExecutionProvider",
        f"It needs a GPU and its driver, and on Linux the Vulkan loader (libvulkan1). {_SOFTWARE_ADAPTER}=1 allows "
        "a software driver instead",
    )

    def __init__(self, label: str, provider: str, needs: str) -> None:
        self.label, self.provider, self.needs = label, provider, needs

    @property
    def target(self) -> Target:
        return Target() if self is Device.CPU else provider_of(self.name.lower())

    def unavailable(self, cause: str) -> SetupError:
        cuda = _built_for_cuda() or nvidia.NEWEST_CUDA
        remedy = self.needs.format(onnxruntime=nvidia.onnxruntime_wheel(cuda), tensorrt=nvidia.tensorrt_wheel(cuda))
        return SetupError(f"cannot run on {self.label}: {cause.rstrip('.')}. {remedy}")


def provider_label(provider: str) -> str:
    return next((device.label for device in Device if device.provider == provider), provider)


def start(device: Device, *, tf32: bool = True, tensorrt_options: Mapping[str, str] | None = None) -> Providers:
    """Providers that have been seen to start. TF32 is the 10-bit arithmetic that NVIDIA's use for float32."""
    if device is Device.CPU:
        return Providers()
    ort = import_onnxruntime()
    # The record of where nodes run came in 1.24, and left out WebGPU's until 1.31.
    needed = 31 if device is Device.WEBGPU else 24
    if installed_release() < (1, needed):
        raise SetupError(
            f"onnxruntime {ort.__version__} cannot list the nodes on {device.label}; install 1.{needed} or newer"
        )
    if device is Device.WEBGPU:
        return _tried(ort, device, Providers({device.provider: {}}, _webgpu_device(ort)))
    if faults := list(_nvidia_faults(ort, device)):
        raise SetupError(f"cannot run on {device.label}: {'. Also, '.join(faults)}")
    if not tf32:
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # TensorRT's provider has no option for it
    with redirect_stdout(io.StringIO()):  # it prints what is missing, which `_tried` says again if it matters
        ort.preload_dlls()
    cuda = _tried(ort, Device.CUDA, Providers({Device.CUDA.provider: {"use_tf32": str(int(tf32))}}))
    if device is Device.CUDA:
        return cuda
    with suppress(ImportError):  # the libraries may be on the library path instead
        importlib.import_module("tensorrt_libs")  # this loads those from pip, which `preload_dlls` does not
    return _tried(ort, device, Providers({device.provider: tensorrt_options or {}, **cuda.options}))


def is_emulated(providers: Providers) -> bool:
    """Whether a software driver stands in for the GPU."""
    return bool(providers.plugin_device and providers.plugin_device.device.type.name == "CPU")


def _built_for_cuda() -> int:
    """The major version, or 0 for a package without CUDA."""
    return int((import_onnxruntime().cuda_version or "0").partition(".")[0])


def _nvidia_faults(ort: Any, device: Device) -> Iterator[str]:
    if (driver := nvidia.Driver.find()) is None:
        yield f"this machine has no NVIDIA GPU, or no driver for it ({nvidia.DRIVER_LIBRARY} was not found)"
    elif obstacle := driver.obstacle(nvidia.OLDEST_CUDA):
        yield f"{obstacle}, and onnxruntime-gpu needs {nvidia.OLDEST_CUDA}, so update the driver"
    cuda = nvidia.OLDEST_CUDA if driver and driver.obstacle(nvidia.NEWEST_CUDA) else nvidia.NEWEST_CUDA
    wheels = [nvidia.onnxruntime_wheel(cuda), *[nvidia.tensorrt_wheel(cuda)] * (device is Device.TENSORRT)]
    reinstall = f"run `pip uninstall onnxruntime onnxruntime-gpu`, then `pip install {' '.join(wheels)}`"
    if device.provider not in ort.get_available_providers():
        lack = f"the installed onnxruntime has no {device.label} provider"
        yield f"{lack}. Its packages overwrite each other, so {reinstall}"
    elif driver and (built_for := _built_for_cuda()) > cuda and (obstacle := driver.obstacle(built_for)):
        yield f"onnxruntime-gpu {ort.__version__} is built for CUDA {built_for}, but {obstacle}; {reinstall}"


def _webgpu_device(ort: Any) -> Any:
    try:
        plugin = importlib.import_module("onnxruntime_ep_webgpu")
    except ImportError as error:
        raise SetupError(
            "cannot run on WebGPU: its plugin is not installed; run `pip install onnxruntime-ep-webgpu`"
        ) from error

    def find() -> Any:
        return next((device for device in ort.get_ep_devices() if device.ep_name == Device.WEBGPU.provider), None)

    # A library is registered once for the whole process, and a second attempt is an error.
    fault = None if find() else _registration_fault(ort, Device.WEBGPU, plugin.get_library_path())
    if device := find():
        return device
    raise Device.WEBGPU.unavailable(fault or "no GPU was found")


def _tried(ort: Any, device: Device, providers: Providers) -> Providers:
    """Start the providers on an empty model, where a failure cannot be the model's."""
    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1])
    graph = helper.make_graph([], "empty", [value], [value])
    empty = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    try:
        if device.provider in providers.load(empty.SerializeToString(), ort.SessionOptions()).get_providers():
            return providers
        cause = "its provider did not start"
    except Exception as error:  # onnxruntime's errors share no base class
        cause = runtime_message(error)
    raise device.unavailable(_missing_library(ort, device) or cause)


def _missing_library(ort: Any, device: Device) -> str | None:
    """onnxruntime only logs why a provider's library does not load, but raises it when asked to register one."""
    for library in Path(ort.__file__).with_name("capi").glob(f"*onnxruntime_providers_{device.name.lower()}.*"):
        fault = _registration_fault(ort, device, str(library)) or ""
        return fault.partition("with error: ")[2] or None
    return None


def _registration_fault(ort: Any, device: Device, library: str) -> str | None:
    try:
        ort.register_execution_provider_library(device.provider, library)
    except Exception as error:
        return runtime_message(error)
    return None
