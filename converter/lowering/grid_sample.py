"""grid_sample."""

from __future__ import annotations

import itertools
import operator
from dataclasses import replace
from functools import reduce

import numpy as np

from converter.calls import GridSample
from converter.lowering.builder import Array, Builder
from converter.lowering.taps import cubic, working_type
from converter.modes import GridSampleMode, GridSamplePaddingMode
from converter.targets import Feature

_NAMES_FROM_OPSET_20 = {GridSampleMode.BILINEAR: "linear", GridSampleMode.BICUBIC: "cubic"}


def lower_grid_sample(builder: Builder, call: GridSample, native: bool) -> Array:
    x, grid = builder.operand(call.input), builder.operand(call.grid)
    if x.dtype == np.float16 and call.mode is not GridSampleMode.NEAREST:
        builder.notes.append("PyTorch on a CPU rounds each step to float16 and this does not, so values differ by that")
    if not builder.offers(_feature(call)):
        return _gathered(builder, call)
    obstacle = _obstacle(call)
    if obstacle and not native:
        builder.why_expanded = obstacle
        lengths = _lengths(builder, call)
        pixels = builder.op("Round", _padded(call, _pixels(call, grid.to(lengths.dtype), lengths), lengths))
        # Sampling at the centre of the pixel that PyTorch picks leaves no rounding to go wrong.
        centres = (pixels * 2 + 1) / lengths - 1
        padding = (
            GridSamplePaddingMode.ZEROS
            if call.padding_mode is GridSamplePaddingMode.ZEROS
            else GridSamplePaddingMode.BORDER
        )
        return _node(x.to(lengths.dtype), centres, replace(call, padding_mode=padding, align_corners=False)).to(x.dtype)
    builder.notes += [obstacle] if obstacle else []
    return _node(x, grid, call)


def _feature(call: GridSample) -> Feature:
    if call.input.rank == 5:
        return Feature.GRID_SAMPLE_3D
    return Feature.GRID_SAMPLE_FLOAT64 if call.input.dtype == np.float64 else Feature.GRID_SAMPLE


def _obstacle(call: GridSample) -> str | None:
    if call.mode is not GridSampleMode.NEAREST:
        return None
    if call.input.dtype == np.float16:
        return "PyTorch picks the nearest pixel in float16, and GridSample in float32"
    if call.padding_mode is GridSamplePaddingMode.REFLECTION and not call.align_corners:
        return "GridSample rounds before it reflects and PyTorch after, so ties outside the image differ"
    return None


def mode_name(mode: GridSampleMode, opset: int) -> str:
    return _NAMES_FROM_OPSET_20.get(mode, mode.value) if opset >= 20 else mode.value


def _node(x: Array, grid: Array, call: GridSample) -> Array:
    mode = mode_name(call.mode, x.builder.opset)
    return x.builder.op(
        "GridSample", x, grid, mode=mode, padding_mode=call.padding_mode.value, align_corners=int(call.align_corners)
    )


def _lengths(builder: Builder, call: GridSample) -> Array:
    """The input's spatial lengths in the grid's order: width first."""
    axes = reversed(range(2, call.input.rank))
    return builder.vector(builder.length(call.input, axis) for axis in axes).to(working_type(call.input.dtype))


def _step(call: GridSample, value: Array) -> Array:
    """The result of one step, rounded where that decides which pixel is picked."""
    is_coarse = call.input.dtype == np.float16 and call.mode is GridSampleMode.NEAREST
    return value.to(np.float16).to(value.dtype) if is_coarse else value


def _pixels(call: GridSample, coordinates: Array, length: Array) -> Array:
    pixels = _step(call, _step(call, coordinates + 1) * ((length - 1 if call.align_corners else length) / 2))
    return pixels if call.align_corners else _step(call, pixels - 0.5)


def _padded(call: GridSample, pixels: Array, length: Array) -> Array:
    """Positions brought inside the input by the padding mode. With zeros they stay where they are."""
    if call.padding_mode is GridSamplePaddingMode.ZEROS:
        return pixels
    if call.padding_mode is GridSamplePaddingMode.REFLECTION:
        margin = 0 if call.align_corners else 0.5
        period = (length - 1).maximum(1) * 2 if call.align_corners else length * 2
        distance = abs(_step(call, pixels + margin))
        phase = distance - (distance / period).floor() * period
        pixels = _step(call, phase.minimum(_step(call, period - phase)) - margin)
    return pixels.clip(0, length - 1)


def _axis_taps(call: GridSample, coordinates: Array, length: Array) -> list[tuple[Array, Array | None]]:
    """The positions that each sample reads along one axis, with their weights."""
    pixels = _pixels(call, coordinates, length)
    if call.mode is GridSampleMode.BICUBIC:
        base = pixels.floor()
        return [(_padded(call, base + step, length), cubic(pixels - base - step, -0.75)) for step in range(-1, 3)]
    pixels = _padded(call, pixels, length)
    if call.mode is GridSampleMode.NEAREST:
        return [(pixels.builder.op("Round", pixels), None)]
    base = pixels.floor()
    return [(base, 1 - (pixels - base)), (base + 1, pixels - base)]


def _gathered(builder: Builder, call: GridSample) -> Array:
    """The input becomes a table with a row of channels for each pixel, and a last row of zeros for outside."""
    rank, dtype = call.input.rank, working_type(call.input.dtype)
    batch, channels, *lengths = (builder.length(call.input, axis) for axis in range(rank))
    image = reduce(operator.mul, lengths)
    outside = batch * image
    rows = builder.operand(call.input).to(dtype).transpose([0, *range(2, rank), 1]).reshape(outside, channels)
    table = builder.op("Pad", rows, builder.array([0, 0, 1, 0], np.int64))
    grid, stride = builder.operand(call.grid).to(dtype), builder.array(1, np.int64)
    first_rows = (builder.positions(batch, np.int64) * image).unsqueeze(*range(1, rank - 1))
    corners: list[tuple[Array, Array | None]] = [(first_rows, None)]
    for place, length in enumerate(reversed(lengths)):
        taps = []
        for position, weight in _axis_taps(call, grid.take(place, rank - 1), length.to(dtype)):
            is_inside = (position > -1) & (position < length.to(dtype))
            taps.append((is_inside.choose(position.to(np.int64) * stride, outside), weight))
        corners = [
            (row + offset, a * b if a and b else b) for (row, a), (offset, b) in itertools.product(corners, taps)
        ]
        stride = stride * length
    terms = []
    for row, weight in corners:
        values = table.take(row.minimum(outside))
        terms.append(values * weight.unsqueeze(rank - 1) if weight else values)
    return reduce(operator.add, terms).transpose([0, rank - 1, *range(1, rank - 1)]).to(call.input.dtype)
