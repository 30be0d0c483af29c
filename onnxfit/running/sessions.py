"""onnxruntime sessions."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from converter.graph.editor import apply
from converter.passes.half.emulate import emulate_half, holds_half
from converter.target import Release
from onnxfit.errors import FileError, RefusedError, SetupError
from onnxfit.files import ModelFile
from onnxfit.files.writing import with_weights_in_place
from shapeinf.values import NumpyArray

CPU_PROVIDER = "CPUExecutionProvider"

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_ADDED_TYPE = 2  # numpy's mark on a dtype that another library defines, such as bfloat16
_CPP_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|/\S+\.(?:cc|h):\d+ [^(]*\(.*?\)(?: const)?(?:::<lambda.*?\)>)?(?: \[with .*?\])? "  # a place and a signature
    r"|\S+ == \S+ was false\. | ; GPU=.*"
)


def import_onnxruntime() -> Any:
    """With its telemetry off, unless the environment says otherwise. It reads the variable as it is imported."""
    was_set = _NO_TELEMETRY in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise SetupError("onnxruntime is not installed; install onnxfit's `cpu`, `gpu` or `webgpu` extra") from error
    finally:
        if not was_set:
            os.environ.pop(_NO_TELEMETRY, None)
    return onnxruntime


def installed_release() -> Release:
    major, minor, *_ = import_onnxruntime().__version__.split(".")
    return int(major), int(minor)


def runtime_message(error: Exception) -> str:
    """What onnxruntime has to say, on one line and without its C++."""
    return _CPP_NOISE.sub("", " ".join(str(error).split()))


@contextmanager
def _reported(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class
        raise RefusedError(f"onnxruntime cannot {what} the model: {runtime_message(error)}") from error


@dataclass(frozen=True)
class Providers:
    """The execution providers that are offered each node, in order, before the CPU's."""

    options: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By the provider's name."""
    plugin_device: Any = None
    """A provider that is a plugin is asked for through its device, not by name."""

    def load(self, model: bytes, options: Any, disabled: Collection[str] = ()) -> Any:
        options.log_severity_level = 4
        if self.options:
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        if self.plugin_device:
            options.add_provider_for_devices([self.plugin_device], {})
        by_name = None if self.plugin_device else [*self.options.items(), CPU_PROVIDER]
        return import_onnxruntime().InferenceSession(
            model, options, by_name, enable_fallback=0, disabled_optimizers=disabled
        )


CPU_ONLY = Providers()
_LOAD_WEIGHTS = "pass the model's path, or load it with its external data"


class Session:
    def __init__(
        self,
        model: ModelFile,
        *,
        trust_names: bool = True,
        optimise: bool = True,
        rounds: bool = True,
        slices_gathers: bool = True,
        providers: Providers = CPU_ONLY,
    ) -> None:
        """Without `trust_names`, buffers are not reused: reuse takes dims with one name for equal.

        With `rounds`, the CPU rounds each float16 result as a GPU does, which takes an edited copy of the model.
        Without `slices_gathers`, a Gather by a Range stays one, as it does in what onnxfit makes of the model.
        """
        for location, file in model.weight_files().items():
            if file is None:
                advice = f"put it in the folder of {model.name}" if model.name else _LOAD_WEIGHTS
                raise FileError(f"the weights file '{location}' is missing; {advice}")
        ort = import_onnxruntime()
        if rounds and providers == CPU_ONLY and holds_half(model.proto):
            model, optimise = replace(model, proto=apply(model.proto, [emulate_half], model.folder)[0]), False
        options = ort.SessionOptions()
        options.enable_mem_reuse = trust_names
        if not optimise:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        with with_weights_in_place(model) as placed:
            model = placed.without_links()
            if model.folder:
                options.add_session_config_entry(
                    "session.model_external_initializers_file_folder_path", os.fsencode(model.folder.resolve())
                )
            encoded = model.whole().SerializeToString()
            with _reported("load"):
                self._session = providers.load(encoded, options, () if slices_gathers else ("GatherToSliceFusion",))
        # A provider that fails to start is dropped without an error.
        for name in providers.options.keys() - self._session.get_providers():
            raise SetupError(f"onnxruntime could not start its {name} for this model")

    def run(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any]:
        for name, array in feeds.items():
            if array.dtype.isbuiltin == _ADDED_TYPE:
                raise RefusedError(f"input '{name}' is {array.dtype}, which onnxruntime does not take from numpy")
        with _reported("run"):
            results = self._session.run(None, dict(feeds))
        return {output.name: result for output, result in zip(self._session.get_outputs(), results, strict=True)}

    def assignment(self) -> list[tuple[str, str]]:
        """Each node's name and provider, as onnxruntime recorded them. A session on the CPU alone keeps no record."""
        parts = self._session.get_provider_graph_assignment_info()
        return [(node.name, part.ep_name) for part in parts for node in part.get_nodes()]
