"""Pools with a fixed window. The exporter drops `divisor_override`, and runtimes disagree on `ceil_mode`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18

_op: Any = opset18


def pool_table() -> dict[Any, Callable[..., Any]]:
    pools = {"avg_pool{}d": _average, "max_pool{}d": _maxima, "max_pool{}d_with_indices": _maxima_and_indices}
    return {
        getattr(torch.ops.aten, name.format(axes)).default: _translation(pool, axes)
        for name, pool in pools.items()
        for axes in (1, 2, 3)
    }


def _translation(pool: Callable[..., list[ir.Value]], axes: int) -> Callable[..., Any]:
    def translate(x, kernel_size, stride=(), padding=0, *args, **kwargs):  # type: ignore[no-untyped-def]
        is_unbatched = len(x.shape) == axes + 1
        window = map(partial(per_axis, axes), (kernel_size, stride or kernel_size, padding))
        outputs = pool(_op.Unsqueeze(x, [0]) if is_unbatched else x, *window, *args, **kwargs)
        outputs = [_op.Squeeze(y, [0]) if is_unbatched else y for y in outputs]
        return outputs if len(outputs) > 1 else outputs[0]

    return translate


def _average(
    x: ir.Value,
    kernel: list[int],
    strides: list[int],
    padding: list[int],
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> list[ir.Value]:
    pool = partial(_op.AveragePool, kernel_shape=kernel, strides=strides)
    ends = _ceil_padding(kernel, strides, padding) if ceil_mode else padding
    if divisor_override is not None:
        mean = pool(x, pads=padding + ends, count_include_pad=1)
        factor = _op.Constant(value=ir.tensor(math.prod(kernel) / divisor_override, ir.DataType.DOUBLE))
        return [_op.Mul(mean, _op.CastLike(factor, x))]
    if ends == padding:
        return [pool(x, pads=padding * 2, count_include_pad=int(count_include_pad))]
    if count_include_pad and any(padding):  # the padding counts, and what a window overhangs it by does not
        overhangs = [end - pad for end, pad in zip(ends, padding, strict=True)]
        return [pool(_op.Pad(x, [0, 0, *padding] * 2), pads=[0] * len(kernel) + overhangs)]
    return [pool(x, pads=padding + ends)]


def _max_pool(
    x: ir.Value,
    kernel: list[int],
    strides: list[int],
    padding: list[int],
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
) -> Any:
    dilations = per_axis(len(kernel), dilation)
    spans = [step * (taps - 1) + 1 for step, taps in zip(dilations, kernel, strict=True)]
    pool = partial(_op.MaxPool, kernel_shape=kernel, strides=strides, dilations=dilations)
    if not ceil_mode or all(pad + stride <= span for pad, stride, span in zip(padding, strides, spans, strict=True)):
        return pool(x, pads=padding * 2, ceil_mode=int(ceil_mode))
    ends = _ceil_padding(spans, strides, padding)
    # onnxruntime takes no padding as long as the kernel, however dilated that is.
    if any(end >= taps for end, taps in zip(ends, kernel, strict=True)):
        return _max_pool_of_longer(x, pool, padding, ends)
    return pool(x, pads=padding + ends)


def _max_pool_of_longer(x: ir.Value, pool: Callable[..., Any], padding: list[int], ends: list[int]) -> Any:
    axes = len(padding)
    lowest = _op.ReduceMin(x, keepdims=0)  # of equal maxima the first wins, so no index points here
    longer = _op.Pad(x, [0] * (axes + 4) + ends, lowest)
    maxima, places = pool(longer, pads=padding + [0] * axes)
    indices = _op.Reshape(_op.Range(0, _op.Size(x), 1), _op.Shape(x))
    return maxima, _op.Gather(_op.Reshape(_op.Pad(indices, [0] * (axes + 4) + ends), [-1]), places)


def _maxima(*args: Any, **kwargs: Any) -> list[ir.Value]:
    return [_max_pool(*args, **kwargs)[0]]


def _maxima_and_indices(x: ir.Value, *args: Any, **kwargs: Any) -> list[ir.Value]:
    """ONNX counts positions through the whole tensor, and PyTorch within a channel."""
    maxima, indices = _max_pool(x, *args, **kwargs)
    return [maxima, _op.Mod(indices, _op.ReduceProd(_op.Shape(x, start=2), keepdims=0))]


def _ceil_padding(spans: list[int], strides: list[int], padding: list[int]) -> list[int]:
    """The padding at the end that gives the windows of `ceil_mode` at any size: none starts beyond the input."""
    return [min(pad + stride, span) - 1 for pad, stride, span in zip(padding, strides, spans, strict=True)]


def per_axis(axes: int, setting: int | Sequence[int]) -> list[int]:
    settings = [setting] if isinstance(setting, int) else list(setting)
    return settings * (axes // len(settings))
