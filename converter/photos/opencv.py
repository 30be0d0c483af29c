"""OpenCV's INTER_LINEAR and INTER_AREA on bytes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.photos.sizes import Side, real
from converter.photos.strips import Strip, in_strips
from converter.sampling.lowering.builder import SamplingArray
from converter.sampling.lowering.integers import needs_integers, to_float32

_UNIT = 2048
_LEAST_OVERLAP = 1e-3
_COLUMNS_FIRST, _ROWS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
"""Gather and broadcasting are slow on runs of one pixel."""


def step_of(side: Side) -> SamplingArray:
    # onnxruntime's optimiser would turn a product with `1 / x` into one division, which rounds otherwise.
    return side.n.builder.op("Reciprocal", real(side.m) / real(side.n))


def linear(x: SamplingArray, rows: Side, columns: Side) -> SamplingArray:
    def taps(side: Side) -> tuple[SamplingArray, SamplingArray]:
        if needs_integers(x.builder):
            source = to_float32((side.wanted * 2 + 1) * side.n - side.m, side.m * 2)
        else:
            source = ((real(side.wanted) + 0.5) * step_of(side) - 0.5).to(np.float32)
        return source.floor().to(np.int64), source - source.floor()

    return _blended(x, rows, columns, taps)


def area(x: SamplingArray, rows: Side, columns: Side) -> SamplingArray:
    def taps(side: Side) -> tuple[SamplingArray, SamplingArray]:
        first = (real(side.wanted) * step_of(side)).floor()
        beyond = (real(side.wanted + 1) - (first + 1) * (real(side.m) / real(side.n))).to(np.float32).maximum(0)
        return first.to(np.int64), beyond - beyond.floor()

    grows = (rows.n < rows.m) | (columns.n < columns.m)
    return x.builder.branch(grows, lambda: _blended(x, rows, columns, taps), lambda: _averaged(x, rows, columns))


def _blended(
    x: SamplingArray, rows: Side, columns: Side, taps: Callable[[Side], tuple[SamplingArray, SamplingArray]]
) -> SamplingArray:
    """`taps` gives the first of each output's two pixels, and the second one's share."""
    (top, down), (left, across) = taps(rows), taps(columns)
    across = ((left < 0) | (left > columns.n - 2)).choose(0, across)

    def pairs(side: Side, first: SamplingArray, share: SamplingArray) -> list[tuple[SamplingArray, SamplingArray]]:
        weights = (x.builder.op("Round", part * _UNIT).to(np.int32) for part in (1 - share, share))
        return [((first + offset).clip(0, side.n - 1), weight) for offset, weight in enumerate(weights)]

    def row(index: SamplingArray, weight: SamplingArray) -> SamplingArray:
        lines = x.take(index, 1).transpose(_COLUMNS_FIRST)
        one, other = (
            lines.take(at, 1).to(np.int32) * part.unsqueeze(1, 2) for at, part in pairs(columns, left, across)
        )
        return (one + other) / 16 * weight / 2**16

    upper, lower = (row(*pair) for pair in pairs(rows, top, down))
    return ((upper + lower + 2) / 4).to(x.dtype).transpose(_ROWS_FIRST)


def _averaged(x: SamplingArray, rows: Side, columns: Side) -> SamplingArray:
    """By whole ratios it sums bytes and scales once. By others it adds weighted float32, one term after another."""
    builder, steps = x.builder, [step_of(side) for side in (rows, columns)]
    epsilon = float(np.spacing(np.ones((), steps[0].dtype)))
    is_whole = builder.all(abs(step - builder.op("Round", step)) < epsilon for step in steps)
    cell = builder.op("Round", steps[0] * steps[1]).to(np.float32)
    is_halving = (rows.n.equals(rows.m * 2)) & columns.n.equals(columns.m * 2)
    (row_index, row_weights), (column_index, column_weights) = _coverage(rows), _coverage(columns)

    def summed(lines: SamplingArray, index: SamplingArray, weights: SamplingArray) -> SamplingArray:
        weights = is_whole.choose((weights > 0).to(np.float32), weights)
        terms = lines.take(index.clip(0, lines.length(1) - 1), 1).to(np.float32) * weights.unsqueeze(2, 3)
        return builder.op("CumSum", terms, builder.array(2, np.int64)).take(-1, 2)

    def resize(strip: Strip) -> SamplingArray:
        sums = summed(strip.pixels.transpose(_COLUMNS_FIRST), column_index, column_weights).transpose(_ROWS_FIRST)
        sums = summed(sums, strip.own(row_index) - strip.top, strip.own(row_weights))
        means = sums * is_whole.choose(builder.op("Reciprocal", cell), 1)
        return is_halving.choose((means + 0.5).floor(), builder.op("Round", means)).minimum(255).to(x.dtype)

    return in_strips(x, rows, row_index.take(0, 1), row_index.length(1), resize)


def _coverage(side: Side) -> tuple[SamplingArray, SamplingArray]:
    """[outputs, taps]: the pixels under each output, and the share of it that each covers."""
    builder, step, n = side.n.builder, step_of(side), real(side.n)
    start = real(side.wanted).unsqueeze(1) * step
    end, cell = start + step, step.minimum(n - start)
    last = end.floor().minimum(n - 1)
    first = builder.op("Ceil", start).minimum(last)
    pixels = first - 1 + builder.positions(side.n / side.m + 3, n.dtype)
    tail = (pixels > last).choose(0, (end - last).minimum(1).minimum(cell))
    overlap = (pixels < first).choose(first - start, (pixels < last).choose(1, tail))
    weights = (overlap > _LEAST_OVERLAP).choose(overlap / cell, 0).to(np.float32)
    return pixels.to(np.int64).clip(0, side.n - 1), weights
