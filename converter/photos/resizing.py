"""Resizing photos of [batch, height, width, channels], bit for bit as each library does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from converter.photos import opencv
from converter.photos.modes import PhotoMode
from converter.photos.sizes import Side, real
from converter.photos.strips import Strip, in_strips
from converter.sampling.lowering import integers
from converter.sampling.lowering.bands import Band, apply_bands
from converter.sampling.lowering.builder import SamplingArray
from converter.sampling.lowering.filters import int16_band, rounded_away
from converter.sampling.lowering.taps import cubic, lanczos, sinc, triangle

_PILLOW_BITS = 22


def resized(x: SamplingArray, channels: int, mode: PhotoMode, rows: Side, columns: Side) -> SamplingArray:
    """`x` holds bytes, in uint8 or int32."""
    if mode.filter.startswith("nearest"):
        return x.take(_nearest(mode, rows), 1).take(_nearest(mode, columns), 2)
    if mode.library == "opencv":
        return (opencv.area if mode.filter == "area" else opencv.linear)(x, rows, columns)
    down, across = (_band(mode, side) for side in (rows, columns))

    def in_order(*axes: int) -> SamplingArray:
        def resize(strip: Strip) -> SamplingArray:
            own = replace(down, first=strip.own(down.first) - strip.top, weights=strip.own(down.weights))
            lengths = [x.length(0), strip.pixels.length(1), columns.n, x.builder.array(channels, np.int64)]
            return apply_bands(strip.pixels, lengths, {axis: own if axis == 1 else across for axis in axes})

        y = in_strips(x, rows, down.first, down.weights.length(1), resize)
        return y if x.builder.target.works_in_strips else y.to(np.int32)  # OpenVINO can lose a branch's last Reshape

    if mode.library == "torchvision":
        return in_order(2, 1).to(x.dtype)
    # Pillow rounds to bytes after each pass, and starts with the height where that saves much work.
    lost_rows, lost_columns = rows.n - rows.m, columns.n - columns.m
    is_tall = lost_rows > (lost_columns * 2).maximum(0)
    return x.builder.branch(is_tall, lambda: in_order(1, 2), lambda: in_order(2, 1)).to(x.dtype)


def _nearest(mode: PhotoMode, side: Side) -> SamplingArray:
    builder = side.n.builder
    if mode is PhotoMode.PILLOW_NEAREST:  # a running sum, whose rounding errors add up
        step = real(side.n) / real(side.m)
        steps = side.everywhere.equals(0).choose(step * 0.5, step)
        source = builder.op("CumSum", steps, builder.array(0, np.int64)).take(side.wanted)
    elif mode is PhotoMode.OPENCV_NEAREST:
        source = real(side.wanted) * opencv.step_of(side)
    else:
        centre = 0.5 if mode is PhotoMode.TORCHVISION_NEAREST_EXACT else 0
        step = integers.to_float32(side.n, side.m) if integers.needs_integers(builder) else real(side.n) / real(side.m)
        source = (side.wanted.to(np.float32) + centre) * step.to(np.float32)
    return source.to(np.int64).clip(0, side.n - 1)


def _box(distance: SamplingArray) -> SamplingArray:
    return ((distance > -0.5) & ~(distance > 0.5)).to(distance.dtype)


def _hamming(distance: SamplingArray) -> SamplingArray:
    x = abs(distance)
    # onnxruntime has no Cos in float64.
    window = x.builder.op("Sin", (x + 0.5) * np.pi) * float(np.float32(0.46)) + float(np.float32(0.54))
    return (x > 0).choose((x < 1).choose(sinc(x) * window, 0), 1)


_FILTERS: dict[str, tuple[Callable[[SamplingArray], SamplingArray], int]] = {
    "box": (_box, 1),
    "bilinear": (triangle, 2),
    "hamming": (_hamming, 2),
    "bicubic": (lambda distance: cubic(distance, -0.5), 4),
    "lanczos": (lanczos, 6),
}
"""Each kernel, and its width."""
_INTEGER_KERNELS: dict[str, integers.Kernel] = {"bilinear": integers.triangle, "bicubic": integers.cubic}


def _band(mode: PhotoMode, side: Side) -> Band:
    builder, step = side.n.builder, (side.n + side.m - 1) / side.m
    if mode.library == "pillow":
        first, weights = _weights(mode, side, side.wanted)
        unit = builder.array(2**_PILLOW_BITS, np.int32)
        return Band(first, step, rounded_away(weights * 2**_PILLOW_BITS), _PILLOW_BITS + 2, unit, unit / 2)
    # PyTorch chooses its unit by the largest weight of any output, wanted or not.
    first, weights = _weights(mode, side, side.everywhere)
    return int16_band(first.take(side.wanted), step, weights.take(side.wanted), weights)


def _weights(mode: PhotoMode, side: Side, outputs: SamplingArray) -> tuple[SamplingArray, SamplingArray]:
    """Each output's first tap, and the weights from there on. The kernel is stretched when the side shrinks."""
    builder, (kernel, width) = side.n.builder, _FILTERS[mode.filter]
    if integers.needs_integers(builder) and (whole_kernel := _INTEGER_KERNELS.get(mode.filter)):
        first, weights = integers.window(whole_kernel, width, side.n, integers.Ratio(side.n, side.m), outputs)
        return first, integers.normalised(weights)
    step = real(side.n) / real(side.m)
    stretch, centres = step.maximum(1), (real(outputs) + 0.5) * step
    first = (centres - stretch * (width / 2) + 0.5).floor().maximum(0)
    end = (centres + stretch * (width / 2) + 0.5).floor().minimum(real(side.n))
    most = side.n.maximum(side.m) * width / side.m + 2
    taps = first.unsqueeze(1) + builder.positions(most, step.dtype)
    distances = (taps - centres.unsqueeze(1) + 0.5) * builder.op("Reciprocal", stretch)
    weights = (taps < end.unsqueeze(1)).choose(kernel(distances), 0)
    total = weights.sum(1, keepdims=True)
    return first.to(np.int64), weights / (abs(total) > 0).choose(total, 1)
