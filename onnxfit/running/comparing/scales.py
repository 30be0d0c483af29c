"""The size of value against which each element of a tensor is judged."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shapeinf.values import NumpyArray

# In powers of two: a fill is at least this large, lies this far above all else, and its values this close together.
_LEAST_FILL, _FILL_GAP, _FILL_SPAN = 7, 6, 1
# A slice with fewer values may be small by chance. On an axis longer than a row of fields, its neighbours join it.
_ENOUGH_VALUES, _MOST_FIELDS, _NEIGHBOURS = 8, 16, 8


class Scales:
    def __init__(self, magnitudes: NumpyArray) -> None:
        """The magnitudes must be finite."""
        self._magnitudes = magnitudes
        self.is_fill = magnitudes >= _least_fill(magnitudes)
        """Such as the -1e9 of a masked logit, which says nothing about the others."""
        self._ordinary = np.where(self.is_fill, 0, magnitudes)
        self.largest = float(self._ordinary.max(initial=0))

    def local(self, least_share: float) -> NumpyArray:
        """For each element the smallest of the channel, row, column or sample that it lies in.

        A slice that is too short to tell, or all zero, counts as at least `least_share` of the largest value.
        """
        shape, least = self._ordinary.shape, least_share * self.largest
        scales = np.full([1] * len(shape), self.largest)
        for axis, length in enumerate(shape):
            others = tuple(other for other in range(len(shape)) if other != axis)
            slices = self._ordinary.max(others, initial=0)
            if self._ordinary.size < _ENOUGH_VALUES * length:
                slices = np.maximum(_with_neighbours(slices) if length > _MOST_FIELDS else slices, least)
            scales = np.minimum(scales, np.expand_dims(np.where(slices > 0, slices, least), others))
        return np.asarray(np.maximum(scales, self._magnitudes))


def _with_neighbours(values: NumpyArray) -> NumpyArray:
    return np.asarray(sliding_window_view(np.pad(values, _NEIGHBOURS), 2 * _NEIGHBOURS + 1).max(-1))


def _least_fill(magnitudes: NumpyArray) -> float:
    if magnitudes.max(initial=0) < 2 ** (_LEAST_FILL - 1):
        return math.inf
    exponents = np.unique(np.frexp(magnitudes[magnitudes > 0])[1])[::-1].tolist()
    least, top = math.inf, exponents[0]
    for exponent, below in pairwise(exponents):
        if exponent < max(top - _FILL_SPAN, _LEAST_FILL):
            break
        if exponent - below >= _FILL_GAP:
            least, top = 2.0 ** (exponent - 1), below
    return least
