"""The overlap-add of `istft`, which reaches the exporter as `unfold_backward`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset18

_op: Any = opset18


def overlap_add_table() -> dict[Any, Callable[..., Any]]:
    return {torch.ops.aten.unfold_backward.default: _overlap_add}


def _overlap_add(frames, input_sizes, dim, size, step):  # type: ignore[no-untyped-def]  # annotations would be read as ONNX types
    """Cuts each frame into pieces one step long, delays the i-th pieces by i steps, and sums."""
    last = len(input_sizes) - 1
    dim %= last + 1
    others = [axis for axis in range(last + 1) if axis != dim]
    frames = _op.Transpose(frames, perm=[*others, dim, last + 1])
    batch, count = _op.Shape(frames, end=last), _op.Shape(frames, start=last, end=last + 1)
    pieces = -(-size // step)
    steps = _op.Add(count, [pieces - 1])

    def reshaped(x: Any, *dims: Any) -> Any:
        return _op.Reshape(x, _op.Concat(batch, *(_op.Reshape(length, [1]) for length in dims), axis=0))

    def extended(x: Any, axis: int, amount: Any) -> Any:
        return _op.Pad(x, [0, amount], None, [axis])

    rows = reshaped(extended(frames, last + 1, pieces * step - size), count, pieces, step)
    rows = extended(_op.Transpose(rows, perm=[*range(last), last + 1, last, last + 2]), last + 1, pieces)
    # Read back in rows that are one step shorter, each row starts a step later than the one before.
    flat = reshaped(rows, _op.Mul(_op.Add(steps, [1]), [pieces]), step)
    delayed = reshaped(_op.Slice(flat, [0], [-pieces], [last]), pieces, steps, step)
    length = _op.Mul(steps, [step])
    signal = reshaped(_op.ReduceSum(delayed, [last], keepdims=0), length)
    signal = extended(signal, last, _op.Sub(input_sizes[dim], length))
    signal = _op.Transpose(signal, perm=[*range(dim), last, *range(dim, last)])
    return _op.Expand(signal, list(input_sizes))  # istft sums one window for the whole batch
