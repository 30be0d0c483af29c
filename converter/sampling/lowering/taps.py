"""Resampling one axis as a weighted sum of a few input positions, the taps of each output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from converter.sampling.lowering.axes import Axis
from converter.sampling.lowering.builder import SamplingArray


@dataclass(frozen=True)
class Taps:
    index: SamplingArray
    """[outputs, taps]; or [outputs], with no weights, to copy."""
    weights: SamplingArray | None = None


def working_type(dtype: DTypeLike) -> DTypeLike:
    """The type in which PyTorch computes on data of this type."""
    return np.float32 if np.dtype(dtype) in (np.float16, np.float32) else np.float64


def triangle(distance: SamplingArray) -> SamplingArray:
    return (1 - abs(distance)).maximum(0)


def cubic(distance: SamplingArray, a: float) -> SamplingArray:
    """Keys' cubic convolution kernel."""
    x = abs(distance).minimum(2)
    near = (x * (a + 2) - (a + 3)) * x * x + 1
    far = ((x * a - 5 * a) * x + 8 * a) * x - 4 * a
    return (x < 1).choose(near, far)


def lanczos(distance: SamplingArray) -> SamplingArray:
    """Lanczos' kernel with three lobes."""
    x = abs(distance)
    return (x < 3).choose(sinc(x) * sinc(x / 3), 0)


def sinc(x: SamplingArray) -> SamplingArray:
    angle = x * np.pi
    return (x > 0).choose(x.builder.op("Sin", angle) / angle, 1)


def window_taps(
    length: SamplingArray,
    first: SamplingArray,
    count: SamplingArray,
    most: SamplingArray,
    kernel: Callable[[SamplingArray], SamplingArray] | None,
    spread: bool = True,
) -> Taps:
    """Taps at `count` positions from `first` (both [outputs], floats), weighted by `kernel` and normalised.

    Every output gets `most` taps. The spare ones repeat the last position, so a NaN reaches no further than in
    PyTorch. With `spread` they share its weight, because a weight of 0 would turn an infinity into NaN.
    """
    builder = first.builder
    most = most if count.value is None else builder.array(count.value.max(initial=1), np.int64)
    offsets, last = builder.positions(most, first.dtype), (count - 1).maximum(0).unsqueeze(1)
    positions = first.unsqueeze(1) + offsets.minimum(last)
    share = (
        (offsets < last).choose(1, 1 / (most.to(first.dtype) - last))
        if spread
        else (offsets < last + 1).to(first.dtype)
    )
    weights = kernel(positions) * share if kernel else share
    total = weights.sum(1, keepdims=True)
    # Taps past an end read the edge. Where there are none, the clip lets `check` prove it at any size.
    return Taps(positions.to(np.int64).clip(0, length - 1), weights / (abs(total) > 0).choose(total, 1))


def resample(x: SamplingArray, axes: Sequence[Axis], taps_of: Callable[[Axis], Taps]) -> SamplingArray:
    """Resample each axis in turn, the costly last one while the tensor is smallest."""
    last = axes[-1]
    grows = (
        isinstance(last.output_size, int) and isinstance(last.input_size, int) and last.output_size > last.input_size
    )
    if last.call.scale_factor:
        grows = last.call.scale_factor[-1] > 1
    for axis in reversed(axes) if grows else axes:
        if axis.whole_factor != 1 or axis.call.antialias:
            x = apply_taps(x, axis.call.input.rank, axis.index, taps_of(axis))
    return x


def apply_taps(x: SamplingArray, rank: int, axis: int, taps: Taps) -> SamplingArray:
    builder = x.builder
    if builder.target.sums_taps or rank == 1:
        # TensorRT fuses these, and would round a MatMul to TF32.
        x = x.take(taps.index, axis)
        if taps.weights is None:
            return x
        return (x * taps.weights.to(x.dtype).unsqueeze(*range(2, rank + 1 - axis))).sum(axis + 1)
    if taps.weights is None:
        if axis < rank - 1:
            return x.take(taps.index, axis)
        shape = builder.op("Shape", x, dtype=np.int64)
        return x.pick(taps.index, (shape.take(place) for place in range(axis)))
    # Gather copies whole rows quickly and single elements slowly, so the axis goes before the last one.
    order = list(range(rank))
    order[axis], order[-2] = order[-2], order[axis]
    rows = x.transpose(order).take(taps.index, rank - 2)
    sums = builder.op("MatMul", taps.weights.to(x.dtype).unsqueeze(1), rows)
    return sums.along("Squeeze", [rank - 1]).transpose(order)
