"""From PyTorch: it exports the model, and every sampling call goes through the converter's lowering.

Importing this package does not import torch. Using it does.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from converter.targets import Target, checked_opset
from onnxfit.errors import SetupError
from onnxfit.pytorch.exported import Exported

__all__ = ["Exported", "export_program", "load_program", "translation_table"]


def translation_table(
    *, opset: int | None = None, target: str = "onnxruntime", native: bool = False
) -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` that makes `torch.onnx.export` write sampling calls exactly.

    The nodes follow the exporter's `opset_version`. A lower `opset` also expands what that one lacks.
    """
    settings = None if opset is None else checked_opset(opset), Target.parse(target), native
    _require_pytorch()
    from onnxfit.pytorch.table import lowering_table

    return lowering_table(*settings)


def export_program(
    program: Any,
    args: Any = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset: int | None = None,
    target: str = "onnxruntime",
    native: bool = False,
) -> Exported:
    """Export a `torch.nn.Module`, traced on `args` and `kwargs`, or an ExportedProgram, which needs neither."""
    settings = None if opset is None else checked_opset(opset), Target.parse(target), native
    _require_pytorch()
    from onnxfit.pytorch.exporting import export
    from onnxfit.pytorch.source import Source

    source = Source(program, args if isinstance(args, tuple) else (args,), dict(kwargs or {}), dynamic_shapes)
    return export(source, input_names, output_names, *settings)


def load_program(path: str | os.PathLike[str]) -> Any:
    """The ExportedProgram in a .pt2 file. Loading one can run code that it holds."""
    _require_pytorch()
    from onnxfit.pytorch.archive import read_program

    return read_program(Path(path))


def _require_pytorch() -> None:
    for package in ("torch", "onnxscript"):
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise SetupError(
                f"converting from PyTorch needs {package}; install the `torch` extra: pip install 'onnxfit[torch]'"
            ) from error
