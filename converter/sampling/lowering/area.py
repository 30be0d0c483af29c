"""interpolate with area, which is adaptive average pooling."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from converter.sampling.calls import Interpolate
from converter.sampling.lowering.axes import Axis, resize, spatial_axes
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.lengths import quotient
from converter.sampling.lowering.nearest import SAFE_FACTORS
from converter.sampling.lowering.taps import Taps, resample, window_taps, working_type
from converter.sampling.modes import InterpolateMode
from shapeinf.dims.arithmetic import exact_quotient


def lower_area(builder: SamplingBuilder, call: Interpolate, native: bool) -> SamplingArray:
    x, axes = builder.operand(call.input), spatial_axes(builder, call)
    if x.dtype == np.float64 and not native:
        builder.why_expanded = "onnxruntime pools in float32 only"
        return resample(x, axes, _taps)
    if x.dtype == np.float64:
        builder.notes.append("onnxruntime pools in float32 only")
    narrow = x.to(np.float32) if x.dtype == np.float64 else x
    windows = [exact_quotient(axis.input_size, axis.output_size) for axis in axes]
    if all(isinstance(window, int) for window in windows):
        return builder.op("AveragePool", narrow, kernel_shape=windows, strides=windows).to(x.dtype)
    if all(axis.output_size == 1 for axis in axes):
        return builder.op("GlobalAveragePool", narrow).to(x.dtype)
    if all(axis.whole_factor in range(1, SAFE_FACTORS + 1) for axis in axes):
        return _as(InterpolateMode.NEAREST, narrow, call).to(x.dtype)
    if native:
        builder.notes.append("no node averages uneven windows; this is linear interpolation, whose values differ")
        linear = [InterpolateMode.LINEAR, InterpolateMode.BILINEAR, InterpolateMode.TRILINEAR][len(axes) - 1]
        return _as(linear, narrow, call).to(x.dtype)
    builder.why_expanded = "AveragePool needs windows of one fixed size"
    return resample(x.to(working_type(x.dtype)), axes, _taps).to(x.dtype)


def _as(mode: InterpolateMode, x: SamplingArray, call: Interpolate) -> SamplingArray:
    return resize(x, spatial_axes(x.builder, replace(call, mode=mode)))


def _taps(axis: Axis) -> Taps:
    """Output i averages from floor(i * n / m) up to, but not including, ceil((i + 1) * n / m)."""
    n, m, dtype = axis.n, axis.m, working_type(axis.call.input.dtype)
    starts = axis.builder.positions(m, np.int64) * n
    if axis.builder.target.divides_integers_exactly:
        first, end = starts / m, (starts + (n + m - 1)) / m
    else:
        step = axis.step(np.float32)
        places = axis.builder.positions(m, np.float32) * step
        first, end = quotient(starts, places, m), quotient(starts + (n - 1), places + step, m) + 1
    return window_taps(n, first.to(dtype), (end - first).to(dtype), (n + m * 2 - 2) / m, None)
