"""`grid[..., 0].copy_(row)`, in which the exporter forgets to broadcast."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnxscript import opset18
from torch import ops

_op: Any = opset18


def copy_table() -> dict[Any, Callable[..., Any]]:
    return {ops.aten.copy.default: _copy}


def _copy(target, source, non_blocking=False):  # type: ignore[no-untyped-def]  # annotations would be read as ONNX types
    return _op.Expand(_op.CastLike(source, target), _op.Shape(target))
