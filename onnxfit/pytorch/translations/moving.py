"""`roll` by a computed amount, and `fold` and `unfold` of an image with no batch axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18
from onnxscript.function_libs.torch_lib.ops.nn import aten_col2im, aten_im2col

_op: Any = opset18


def moving_table() -> dict[Any, Callable[..., Any]]:
    return {
        torch.ops.aten.roll.default: _roll,
        torch.ops.aten.im2col.default: _with_batch(aten_im2col, 4),
        torch.ops.aten.col2im.default: _with_batch(aten_col2im, 3),
    }


def _roll(x, shifts, dims=()):  # type: ignore[no-untyped-def]  # annotations would be read as ONNX types
    if not len(x.shape) or 0 in x.shape:
        return _op.Identity(x)
    if not dims:
        return _op.Reshape(_rolled(_op.Reshape(x, [-1]), shifts[0], 0), _op.Shape(x))
    for shift, axis in zip(shifts, [dim % len(x.shape) for dim in dims], strict=True):
        x = _rolled(x, shift, axis)
    return x


def _rolled(x: ir.Value, shift: int | ir.Value, axis: int) -> Any:
    length = _op.Shape(x, start=axis, end=axis + 1)
    cut = _op.Mod(_op.Neg([shift]), length)
    return _op.Concat(_op.Slice(x, cut, length, [axis]), _op.Slice(x, [0], cut, [axis]), axis=axis)


def _with_batch(translation: Callable[..., Any], rank: int) -> Callable[..., Any]:
    def translate(x, *args):  # type: ignore[no-untyped-def]
        if len(x.shape) == rank:
            return translation(x, *args)
        return _op.Squeeze(translation(_op.Unsqueeze(x, [0]), *args), [0])

    return translate
