"""Resizing a few rows at a time, so that a large photo is never copied."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from converter.photos.sizes import Side
from converter.sampling.lowering.builder import SamplingArray

_ROWS = 32
"""Of the result. Fewer read more of the photo twice, and more take more memory."""


class Strip(NamedTuple):
    pixels: SamplingArray
    top: SamplingArray | int
    """The row of the photo at which they start."""
    own: Callable[[SamplingArray], SamplingArray]
    """Takes the strip's part of something that has an entry for each wanted row."""


def in_strips(
    x: SamplingArray, rows: Side, first: SamplingArray, taps: SamplingArray, resize: Callable[[Strip], SamplingArray]
) -> SamplingArray:
    """Each wanted row of the result reads at most `taps` rows, from its entry in `first` on."""
    builder, count = x.builder, first.length(0)
    if not builder.target.works_in_strips:
        return resize(Strip(x, 0, lambda whole: whole))
    height = rows.n * count.minimum(_ROWS) / rows.m + taps + 2

    def one_strip(trip: SamplingArray) -> SamplingArray:
        places = (trip * _ROWS + np.arange(_ROWS)).clip(0, count - 1)
        top = first.take(places).take(0)
        pixels = x.take((top + builder.positions(height, np.int64)).clip(0, rows.n - 1), 1)
        return resize(Strip(pixels, top, lambda whole: whole.take(places)))

    trips = (count + (_ROWS - 1)) / _ROWS
    strips = builder.stacked(trips, one_strip).transpose([1, 0, 2, 3, 4])
    joined = strips.reshape(x.length(0), trips * _ROWS, strips.length(3), strips.length(4))
    return joined.take(builder.positions(count, np.int64).minimum(trips * _ROWS - 1), 1)
