"""grid_sample."""

from __future__ import annotations

import itertools
import operator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from converter.sampling.calls import GridSample
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.taps import cubic, working_type
from converter.sampling.modes import GridSampleMode, GridSamplePaddingMode
from converter.sampling.spec import Feature, grid_mode_name
from converter.target import Form
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Size


def lower_grid_sample(builder: SamplingBuilder, call: GridSample, native: bool) -> SamplingArray:
    x, grid = builder.operand(call.input), builder.operand(call.grid)
    if x.dtype == np.float16 and call.mode is not GridSampleMode.NEAREST:
        builder.notes.append("PyTorch on a CPU rounds each step to float16 and this does not, so values differ by that")
    if _lacks_node(builder, call):
        return gathered(builder, call)
    mismatch = grid_mismatch(call)
    reflects_at_edge = call.padding_mode is GridSamplePaddingMode.REFLECTION and not call.align_corners
    if native:
        builder.notes += [mismatch] if mismatch else []
        if reflects_at_edge:
            builder.risks(Form.EDGE_REFLECTION)
    elif mismatch or (reflects_at_edge and builder.avoids(Form.EDGE_REFLECTION)):
        builder.why_expanded = mismatch or builder.why_expanded
        # Bicubic reflects each of its taps, which no grid can stand in for.
        return gathered(builder, call) if call.mode is GridSampleMode.BICUBIC else _on_resolved_grid(builder, call)
    return _node(x, grid, call)


def _lacks_node(builder: SamplingBuilder, call: GridSample) -> bool:
    return (
        (call.input.rank == 5 and builder.avoids(Form.GRID_SAMPLE_3D))
        or not builder.offers(_feature(call))
        or (grid_mode_name(call.mode, builder.opset) == "cubic" and builder.avoids(Form.CUBIC_NAME))
    )


def _on_resolved_grid(builder: SamplingBuilder, call: GridSample) -> SamplingArray:
    """GridSample at positions that are reflected already and, for nearest, lie on the pixel that PyTorch picks."""
    x, lengths = builder.operand(call.input), _lengths(builder, call)
    pixels = _padded(call, _pixels(call, builder.operand(call.grid).to(lengths.dtype), lengths), lengths)
    pixels = builder.op("Round", pixels) if call.mode is GridSampleMode.NEAREST else pixels
    is_zeros = call.padding_mode is GridSamplePaddingMode.ZEROS
    padding = GridSamplePaddingMode.ZEROS if is_zeros else GridSamplePaddingMode.BORDER
    resolved = replace(call, padding_mode=padding, align_corners=False)
    return _node(x.to(lengths.dtype), (pixels * 2 + 1) / lengths - 1, resolved).to(x.dtype)


def on_pixel_centres(builder: SamplingBuilder, call: GridSample) -> SamplingArray:
    """The grid, without align_corners, rounded to whole pixels before any padding, as GridSample rounds it."""
    lengths = _lengths(builder, call)
    return (builder.op("Round", _pixels(call, builder.operand(call.grid), lengths)) * 2 + 1) / lengths - 1


def _feature(call: GridSample) -> Feature:
    if call.input.rank == 5:
        return Feature.GRID_SAMPLE_3D
    return Feature.GRID_SAMPLE_FLOAT64 if call.input.dtype == np.float64 else Feature.GRID_SAMPLE


def grid_mismatch(call: GridSample) -> str | None:
    """Why no GridSample gives PyTorch's values."""
    if call.mode is not GridSampleMode.NEAREST:
        return None
    if call.input.dtype == np.float16:
        return "PyTorch picks the nearest pixel in float16, and GridSample in float32"
    if call.padding_mode is GridSamplePaddingMode.REFLECTION and not call.align_corners:
        return "GridSample rounds before it reflects and PyTorch after, so ties outside the image differ"
    return None


def _node(x: SamplingArray, grid: SamplingArray, call: GridSample) -> SamplingArray:
    builder = x.builder
    settings: dict[str, Any] = {"padding_mode": call.padding_mode.value, "align_corners": int(call.align_corners)}
    # Left out, the mode is linear at every opset and in every parser.
    mode = grid_mode_name(call.mode.value, builder.opset)
    if mode != "linear" or builder.may_write(Form.LINEAR_NAME):
        settings = {"mode": mode, **settings}
    return builder.op("GridSample", x, grid, **settings)


def _lengths(builder: SamplingBuilder, call: GridSample) -> SamplingArray:
    """The input's spatial lengths in the grid's order: width first."""
    axes = reversed(range(2, call.input.rank))
    return builder.vector(builder.length(call.input, axis) for axis in axes).to(working_type(call.input.dtype))


def _step(call: GridSample, value: SamplingArray) -> SamplingArray:
    """The result of one step, rounded where that decides which pixel is picked."""
    is_coarse = call.input.dtype == np.float16 and call.mode is GridSampleMode.NEAREST
    return value.to(np.float16).to(value.dtype) if is_coarse else value


def _pixels(call: GridSample, coordinates: SamplingArray, length: SamplingArray) -> SamplingArray:
    pixels = _step(call, _step(call, coordinates + 1) * ((length - 1 if call.align_corners else length) / 2))
    return pixels if call.align_corners else _step(call, pixels - 0.5)


def _padded(call: GridSample, pixels: SamplingArray, length: SamplingArray) -> SamplingArray:
    """Positions brought inside the input by the padding mode. With zeros they stay where they are."""
    if call.padding_mode is GridSamplePaddingMode.ZEROS:
        return pixels
    if call.padding_mode is GridSamplePaddingMode.REFLECTION:
        margin = 0 if call.align_corners else 0.5
        period = (length - 1).maximum(1) * 2 if call.align_corners else length * 2
        distance = abs(_step(call, pixels + margin))
        phase = distance - (distance / period).floor() * period
        pixels = _step(call, phase.minimum(_step(call, period - phase)) - margin)
    # PyTorch takes a NaN for the first pixel at rank 4, and for the last one at rank 5.
    if call.input.rank == 4:
        return (pixels > 0).choose(pixels, 0).minimum(length - 1)
    return (pixels < length - 1).choose(pixels, length - 1).maximum(0)


def _axis_taps(
    call: GridSample, coordinates: SamplingArray, length: SamplingArray
) -> list[tuple[SamplingArray, SamplingArray | None]]:
    """The positions that each sample reads along one axis, with their weights."""
    pixels = _pixels(call, coordinates, length)
    if call.mode is GridSampleMode.BICUBIC:
        base = pixels.floor()
        return [(_padded(call, base + step, length), cubic(pixels - base - step, -0.75)) for step in range(-1, 3)]
    pixels = _padded(call, pixels, length)
    if call.mode is GridSampleMode.NEAREST:
        return [(pixels.builder.op("Round", pixels), None)]
    if call.input.rank == 5 and call.padding_mode is GridSamplePaddingMode.ZEROS:
        pixels = (abs(pixels) < length).choose(pixels, length)  # there a NaN or an infinity lies outside
    base = pixels.floor()
    return [(base, 1 - (pixels - base)), (base + 1, pixels - base)]


def gathered(builder: SamplingBuilder, call: GridSample) -> SamplingArray:
    """Each channel becomes one row of pixels, with a zero at its end for what lies outside."""
    rank, dtype = call.input.rank, working_type(call.input.dtype)
    batch, channels, *lengths = (builder.length(call.input, axis) for axis in range(rank))
    outputs = [builder.length(call.grid, axis) for axis in range(1, rank - 1)]
    grid, wanted = builder.operand(call.grid).to(dtype), builder.vector(outputs)
    # Below opset 14 a Reshape cannot move an empty axis, so such an axis gets one point, which is cut off at the end.
    if is_padded := builder.opset < 14 and not all(map(_is_never_zero, call.grid.shape[1:-1])):
        outputs = [length.maximum(1) for length in outputs]
        ends = [
            builder.array([0] * (rank + 1), np.int64),
            builder.vector(outputs) - wanted,
            builder.array([0], np.int64),
        ]
        grid = builder.op("Pad", grid, builder.joined(ends))
    outside, points = reduce(operator.mul, lengths), reduce(operator.mul, outputs)
    rows = builder.operand(call.input).to(dtype).reshape(batch, channels, outside)
    rows = builder.op("Pad", rows, builder.array([0, 0, 0, 0, 0, 1], np.int64))
    grid = grid.reshape(batch, points, rank - 2).transpose([0, 2, 1])
    stride, axes = builder.array(1, np.int64), []
    for place, length in enumerate(reversed(lengths)):
        taps = []
        for position, weight in _axis_taps(call, grid.take([place], 1), length.to(dtype)):
            is_inside = (position > -1) & (position < length.to(dtype))
            taps.append((is_inside.choose(position.to(np.int64) * stride, outside), weight))
        axes.append(taps)
        stride = stride * length
    terms = []
    for corner in itertools.product(*axes):
        index = reduce(operator.add, (offset for offset, _ in corner)).minimum(outside)
        values, weights = rows.pick(index, [1, channels]), [weight for _, weight in corner if weight]
        terms.append(values * reduce(operator.mul, weights) if weights else values)
    result = reduce(operator.add, terms).reshape(batch, channels, *outputs)
    if is_padded:
        starts, spatial = (builder.array(numbers, np.int64) for numbers in ([0] * (rank - 2), [*range(2, rank)]))
        result = builder.op("Slice", result, starts, wanted, spatial)
    return result.to(call.input.dtype)


def _is_never_zero(size: Size) -> bool:
    return bounds(size).low >= 1
