"""Adaptive max pooling, which the exporter translates only where the windows are even and fixed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18

_op: Any = opset18


def max_pool_table() -> dict[Any, Callable[..., Any]]:
    return {getattr(torch.ops.aten, f"adaptive_max_pool{axes}d").default: _adaptive_max_pool for axes in (1, 2, 3)}


def _adaptive_max_pool(x, output_size):  # type: ignore[no-untyped-def]  # annotations would be read as ONNX types
    """The maxima and their flat positions. The last axis goes first, so that of equal maxima the first wins."""
    rank, first = len(x.shape), len(x.shape) - len(output_size)
    wide = _op.Cast(x, to=ir.DataType.FLOAT) if x.dtype == ir.DataType.BFLOAT16 else x
    sides = _op.Shape(x, start=first)
    flat = _op.Reshape(_positions(_op.ReduceProd(sides, keepdims=0)), sides)
    maxima, places = wide, _op.Expand(flat, _op.Shape(x))
    for axis in reversed(range(first, rank)):
        index = _windows(_op.Gather(_op.Shape(x), _integer(axis)), _integer(output_size[axis - first]))
        windows = _op.Gather(maxima, index, axis=axis)
        winners = _op.ArgMax(windows, axis=axis + 1)
        places = _op.Squeeze(
            _op.GatherElements(_op.Gather(places, index, axis=axis), winners, axis=axis + 1), [axis + 1]
        )
        maxima = _op.ReduceMax(windows, [axis + 1], keepdims=0)
    maxima = _one_node(wide, x.shape, output_size) or maxima
    return maxima if wide is x else _op.Cast(maxima, to=x.dtype), places


def _one_node(x: ir.Value, shape: ir.Shape, output_size: Sequence[int]) -> Any:
    first = len(shape) - len(output_size)
    if all(m == 1 for m in output_size):
        return _op.ReduceMax(x, list(range(first, len(shape))))
    lengths = zip(shape[first:], output_size, strict=True)
    kernel = [n // m if isinstance(n, int) and n % m == 0 else None for n, m in lengths]
    return _op.MaxPool(x, kernel_shape=kernel, strides=kernel)[0] if first == 2 and all(kernel) else None


def _windows(n: ir.Value, m: ir.Value) -> Any:
    """Output i reads from floor(i * n / m) to ceil((i + 1) * n / m) - 1. A short window repeats its last position."""
    one = _integer(1)
    starts = _op.Unsqueeze(_op.Mul(_positions(m), n), [1])
    last = _op.Div(_op.Add(starts, _op.Sub(n, one)), m)
    longest = _op.Add(_op.Div(_op.Sub(_op.Add(n, m), _integer(2)), m), one)
    index = _op.Min(_op.Add(_op.Div(starts, m), _positions(longest)), last)
    return _op.Clip(index, _integer(0), _op.Sub(n, one))  # which lets `check` prove the Gather at any size


def _positions(count: ir.Value) -> Any:
    return _op.Range(_integer(0), count, _integer(1))


def _integer(value: int) -> Any:
    return _op.Constant(value_int=value)
