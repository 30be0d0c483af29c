"""onnxruntime sessions."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from onnxfit.errors import FileError, RefusedError, SetupError
from onnxfit.files import ModelFile
from shapeinf.engine.values import Array


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise SetupError("onnxruntime is not installed; install onnxfit's `cpu` or `gpu` extra") from error
    return onnxruntime


@contextmanager
def _reported(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class
        raise RefusedError(f"onnxruntime cannot {what} the model: {' '.join(str(error).split())}") from error


class Session:
    def __init__(self, model: ModelFile, *, trust_names: bool = True, optimise: bool = True) -> None:
        """Without `trust_names`, buffers are not reused: reuse takes dims with one name for equal."""
        for location, file in model.weight_files().items():
            if file is None:
                raise FileError(f"the weights file '{location}' is not beside {model.name or 'the model'}")
        ort = import_onnxruntime()
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.enable_mem_reuse = trust_names
        if not optimise:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if model.folder:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(model.folder.resolve())
            )
        with _reported("load"):
            self._session = ort.InferenceSession(
                model.proto.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
            )

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Any]:
        with _reported("run"):
            results = self._session.run(None, dict(feeds))
        return {output.name: result for output, result in zip(self._session.get_outputs(), results, strict=True)}
