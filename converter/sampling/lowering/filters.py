"""PyTorch's linear, cubic and Lanczos filters, written out as taps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from converter.sampling.lowering import integers
from converter.sampling.lowering.axes import Axis
from converter.sampling.lowering.bands import Band, apply_bands
from converter.sampling.lowering.builder import SamplingArray
from converter.sampling.lowering.taps import Taps, cubic, lanczos, resample, triangle, window_taps, working_type
from converter.sampling.modes import InterpolateMode, cubic_coefficient
from converter.target import Form

# PyTorch scales uint8 weights by the largest power of two, up to this one, that keeps them within int16.
_MAX_WEIGHT_BITS = 22
_RADII = {InterpolateMode.BICUBIC: 2, InterpolateMode.LANCZOS: 3}


def filtered(x: SamplingArray, axes: Sequence[Axis]) -> SamplingArray:
    if x.dtype == np.uint8:
        return _filtered_bytes(x, axes)
    dtype = working_type(x.dtype)
    return resample(x.to(dtype), axes, lambda axis: _taps(axis, dtype)).to(x.dtype)


def _radius(axis: Axis) -> int:
    return _RADII.get(axis.call.mode, 1)


def _kernel(axis: Axis, distance: SamplingArray) -> SamplingArray:
    match axis.call.mode:
        case InterpolateMode.BICUBIC:
            return cubic(distance, cubic_coefficient(axis.call.antialias))
        case InterpolateMode.LANCZOS:
            return lanczos(distance)
    return triangle(distance)


def _is_copied(axis: Axis) -> SamplingArray:
    """An axis that keeps its length is copied, whatever the scale. Only plain bicubic on floats resamples it."""
    copies = axis.call.antialias or axis.call.input.dtype == np.uint8 or _radius(axis) == 1
    return axis.m.equals(axis.n) if copies else axis.builder.array(False, bool)


def _taps(axis: Axis, dtype: DTypeLike) -> Taps:
    is_copied = _is_copied(axis)
    step = is_copied.choose(1, axis.step(dtype))
    if axis.call.antialias:
        return _antialias_taps(axis, step, is_copied, spread=axis.call.input.dtype != np.uint8)
    return _plain_taps(axis, step, is_copied)


def _plain_taps(axis: Axis, step: SamplingArray, is_copied: SamplingArray) -> Taps:
    builder, radius, last = axis.builder, _radius(axis), (axis.n - 1).to(step.dtype)
    outputs = builder.positions(axis.m, step.dtype)
    source = outputs * step if axis.call.align_corners else (outputs + 0.5) * step - 0.5
    source = source.maximum(0) if radius == 1 else source
    base = source.to(np.float32).floor().to(step.dtype).minimum(last)
    offsets = builder.array(np.arange(1 - radius, radius + 1), step.dtype)
    weights = _kernel(axis, (source - base).clip(0, 1).unsqueeze(1) - offsets)
    index = (base.unsqueeze(1) + is_copied.choose(offsets * 0, offsets)).clip(0, last).to(np.int64)
    return Taps(index, weights)


def _antialias_taps(axis: Axis, step: SamplingArray, is_copied: SamplingArray, spread: bool) -> Taps:
    builder, width = axis.builder, step.maximum(1)
    support = is_copied.choose(0.5, width * _radius(axis))
    centre = (builder.positions(axis.m, step.dtype) + 0.5) * step
    first = (centre - support + 0.5).floor().clip(0, (axis.n - 1).to(step.dtype))
    end = (centre + support + 0.5).floor().minimum(axis.n.to(step.dtype))
    most = builder.op("Ceil", axis.step(step.dtype).maximum(1) * _radius(axis)).to(np.int64) * 2 + 1

    def kernel(positions: SamplingArray) -> SamplingArray:
        return _kernel(axis, (positions - centre.unsqueeze(1) + 0.5) * (1 / width))

    return window_taps(axis.n, first, (end - first).minimum(most.to(step.dtype)), most, kernel, spread)


def _filtered_bytes(x: SamplingArray, axes: Sequence[Axis]) -> SamplingArray:
    """PyTorch's fixed-point arithmetic: the width first, then the height, with rounding after each."""
    lengths = [x.builder.length(axes[0].call.input, index) for index in range(4)]
    changed = [axis for axis in reversed(axes) if axis.output_size != axis.input_size]
    return apply_bands(x, lengths, {axis.index: _band(axis) for axis in changed})


def _band(axis: Axis) -> Band:
    is_fixed = isinstance(axis.input_size, int) and isinstance(axis.output_size, int)
    if integers.needs_integers(axis.builder) and not is_fixed and _radius(axis) < 3 and (ratio := axis.ratio):
        return _integer_band(axis, ratio)
    dtype = np.float32 if _has_short_weights(axis) and not axis.builder.may_write(Form.FLOAT64) else np.float64
    taps = _taps(axis, dtype)
    assert taps.weights is not None
    weights, candidates = (taps.weights,) * 2 if axis.call.antialias else _merged(taps.index, taps.weights, axis)
    step = axis.step(dtype) if axis.scale is None else axis.step(dtype).maximum(1)  # a copy's step is 1
    return int16_band(taps.index.take(0, 1), step, weights, candidates)


def _has_short_weights(axis: Axis) -> bool:
    """Whether each sample lies on a sixteenth of a pixel, so that float32 computes its weights with no rounding."""
    is_plain = not axis.call.antialias and not axis.call.align_corners
    return is_plain and axis.scale is not None and (1 / axis.scale * 8).is_integer()


def _integer_band(axis: Axis, ratio: integers.Ratio) -> Band:
    builder, radius, outputs = axis.builder, _radius(axis), axis.builder.positions(axis.m, np.int64)
    top, bottom = ratio = integers.Ratio(*(_is_copied(axis).choose(1, part) for part in ratio))
    step, a = (top + bottom - 1) / bottom, cubic_coefficient(axis.call.antialias)
    kernel: integers.Kernel = integers.triangle if radius == 1 else partial(integers.cubic, a=a)
    if axis.call.antialias:
        first, parts = integers.window(kernel, 2 * radius, axis.n, ratio, outputs)
        return int16_band(first, step, weights := integers.normalised(parts), weights)
    one, offsets = bottom * 2, builder.array(np.arange(1 - radius, radius + 1), np.int64)
    halves = outputs * 2 + int(is_shifted := not axis.call.align_corners)
    source = halves * top - bottom if is_shifted else halves * top
    source = source.maximum(0) if radius == 1 else source
    base = integers.pixel_before(source, halves, ratio, is_shifted).minimum(axis.n - 1)
    distances = abs((source - base * one).clip(0, one).unsqueeze(1) - offsets * one)
    index = (base.unsqueeze(1) + offsets).clip(0, axis.n - 1)
    parts, candidates = _merged(index, kernel(distances, one, builder.array(1, np.int64)), axis)
    total = parts.sum(1, keepdims=True)
    return int16_band(index.take(0, 1), step, *(integers.normalised(each, total) for each in (parts, candidates)))


def int16_band(first: SamplingArray, step: SamplingArray, weights: SamplingArray, candidates: SamplingArray) -> Band:
    """PyTorch's weights. The largest of the candidates decides which number stands for 1."""
    peak = candidates.along("ReduceMax", [0, 1], keepdims=0)
    units = weights.builder.array(2.0 ** np.arange(_MAX_WEIGHT_BITS + 1), weights.dtype)
    unit = (peak * units + 0.5 < 2**15).choose(units, 1).along("ReduceMax", [0], keepdims=0)
    return Band(first, step, rounded_away(weights * unit), 16, unit.to(np.int32), unit.to(np.int32) / 2)


def rounded_away(weights: SamplingArray) -> SamplingArray:
    """To int32, with halves away from zero, as a Cast truncates."""
    return (weights + ((weights > 0).to(weights.dtype) - 0.5)).to(np.int32)


def _merged(index: SamplingArray, weights: SamplingArray, axis: Axis) -> tuple[SamplingArray, SamplingArray]:
    """Taps beyond an edge land on one pixel, and PyTorch adds their weights up before it rounds them.

    Returns the weights of consecutive pixels, and the largest partial sum of each, which PyTorch takes as its size.
    """
    count = 2 * _radius(axis)
    pixels = (index - index.take([0], 1)).unsqueeze(1)
    landed = pixels.equals(np.arange(count)[:, None]).to(weights.dtype) * weights.unsqueeze(1)
    return landed.sum(2), (landed.unsqueeze(2) * np.tri(count)).sum(3).along("ReduceMax", [2], keepdims=0)
