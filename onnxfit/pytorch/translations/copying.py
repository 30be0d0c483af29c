"""Copying into a tensor. The exporter does not broadcast in `copy_`, and passes every number through float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
from onnxscript import opset18
from onnxscript.function_libs.torch_lib.ops.core import aten_scalar_tensor
from torch import ops

_op: Any = opset18


def copy_table() -> dict[Any, Callable[..., Any]]:
    return {ops.aten.copy.default: _copy, ops.aten.scalar_tensor.default: _scalar_tensor}


def _copy(target, source, non_blocking=False):  # type: ignore[no-untyped-def]  # annotations would be read as ONNX types
    return _op.Expand(_op.CastLike(source, target), _op.Shape(target))


def _scalar_tensor(number, dtype=-1, **placement):  # type: ignore[no-untyped-def]
    if dtype == ir.DataType.DOUBLE and isinstance(number, float):
        return _op.Constant(value=ir.tensor(np.array(number, np.float64)))
    return aten_scalar_tensor(number, dtype)
