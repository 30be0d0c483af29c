"""PyTorch's sampling calls in ONNX, exactly, and the input sizes that a model accepts."""

import importlib
from typing import TYPE_CHECKING, Any

from onnxfit.errors import require_own_packages

if TYPE_CHECKING:
    from converter import Change, ConversionError, InvalidCallError
    from onnxfit.api import (
        Conversion,
        InexactWarning,
        check,
        convert,
        diff,
        export,
        fit,
        lint,
        make,
        pin,
        preprocess,
        run,
        simplify,
        translation_table,
        unpin,
        verify,
    )
    from onnxfit.checking.report import CheckReport
    from onnxfit.diffing.report import DiffReport
    from onnxfit.errors import FileError, RefusedError, SetupError
    from onnxfit.linting.report import LintReport
    from onnxfit.running.report import RunReport
    from onnxfit.verifying.report import Verification
    from shapeinf import MalformedModelError, SizeError

__all__ = [
    "Change",
    "CheckReport",
    "Conversion",
    "ConversionError",
    "DiffReport",
    "FileError",
    "InexactWarning",
    "InvalidCallError",
    "LintReport",
    "MalformedModelError",
    "RefusedError",
    "RunReport",
    "SetupError",
    "SizeError",
    "Verification",
    "check",
    "convert",
    "diff",
    "export",
    "fit",
    "lint",
    "make",
    "pin",
    "preprocess",
    "run",
    "simplify",
    "translation_table",
    "unpin",
    "verify",
]
_REPORTS = {
    "CheckReport": "onnxfit.checking.report",
    "DiffReport": "onnxfit.diffing.report",
    "LintReport": "onnxfit.linting.report",
    "RunReport": "onnxfit.running.report",
    "Verification": "onnxfit.verifying.report",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `onnxfit --help` does not wait for numpy and onnx.
    if name not in __all__:
        raise AttributeError(f"module 'onnxfit' has no attribute '{name}'")
    require_own_packages()
    homes = (_REPORTS[name],) if name in _REPORTS else ("onnxfit.api", "onnxfit.errors", "converter", "shapeinf")
    modules = map(importlib.import_module, homes)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
