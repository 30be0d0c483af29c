"""`convert`, from an ONNX model or from a saved program."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from onnx import ModelProto

from converter.target import Target
from onnxfit.editing.converting import Converted, converted
from onnxfit.files import ModelSource, is_program, model_path, read_model
from onnxfit.pytorch import require_pytorch


def convert_source(
    model: ModelSource,
    opset: int | None,
    target: Target,
    native: bool,
    dims: Mapping[str, int | range],
    upsample_as: str | None,
    trust: bool,
) -> Converted:
    if isinstance(model, ModelProto) or not is_program(model_path(model)):
        return converted(read_model(model), opset, target, native, dims, upsample_as)
    require_pytorch()
    from onnxfit.editing.exporting import exported
    from onnxfit.pytorch.archive import read_program
    from onnxfit.pytorch.source import ExportSource

    return exported(ExportSource(read_program(Path(model), trust), dims=dims), opset, target, native)
