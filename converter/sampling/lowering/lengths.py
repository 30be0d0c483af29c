"""The output length for a scale. PyTorch takes floor(n * scale) in float64, so 720 by 0.7 is 503."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from converter.sampling.lowering.builder import SamplingArray
from converter.target import Form

LONGEST_AXIS = 2**20
"""Claims about a dynamic axis are tested at every length up to this one."""
_LONGEST_SIDE = 2**16
_SCALE_TOLERANCE = 1e-6


def longest_axis(rank: int) -> int:
    """For the faults of a runtime that only a very long axis meets. A signal gets that long, and an image does not."""
    return LONGEST_AXIS if rank < 4 else _LONGEST_SIDE


def quotient(product: SamplingArray, estimate: SamplingArray, divisor: SamplingArray | int) -> SamplingArray:
    """Without a division of integers, from a float32 estimate. It holds even if the product has wrapped around."""
    whole = estimate.to(np.int64)
    rest = product - whole * divisor
    return whole + (~(rest < divisor)).to(np.int64) - (rest < 0).to(np.int64)


@dataclass(frozen=True)
class Staircase:
    """floor((n * numerator + start) / denominator) for n from 0, except where float64 rounds to another step."""

    slope: Fraction
    start: int
    period: int
    misses: Mapping[tuple[int, int], list[tuple[int, int]]]
    """The runs of such n, by their remainder of the period and by how far float64's result is lower."""

    @classmethod
    def through(cls, wanted: Any, slope: Fraction, start: int, period: int) -> Staircase:
        """`wanted` has float64's result for each n."""
        lower = (np.arange(len(wanted)) * slope.numerator + start) // slope.denominator - wanted.astype(np.int64)
        missed, misses = np.flatnonzero(lower), {}
        for remainder, amount in np.unique(np.c_[missed % period, lower[missed]], axis=0).tolist():
            edges = np.flatnonzero(np.diff(lower[remainder::period] == amount, prepend=False, append=False))
            runs = (edges.reshape(-1, 2) - [0, 1]) * period + remainder
            misses[remainder, amount] = [(first, last) for first, last in runs.tolist()]
        return cls(slope, start, period, misses)

    def at(self, n: SamplingArray, longest: int = LONGEST_AXIS) -> SamplingArray:
        (top, bottom), (whole, start) = self.slope.as_integer_ratio(), divmod(self.start, self.slope.denominator)
        if n.builder.target.divides_integers_exactly or longest * top + start <= 2**24:
            length = (n * top + start) / bottom
        else:
            length = quotient(n * top + start, n.to(np.float32) * (top / bottom) + start / bottom, bottom)
        for (remainder, amount), runs in self.misses.items():
            in_run = reduce(SamplingArray.__or__, ((n > first - 1) & (n < last + 1) for first, last in runs))
            length = length - (in_run & (n % self.period).equals(remainder)).to(np.int64) * amount
        return length + whole


def scaled_length(n: SamplingArray, scale: float, longest: int = LONGEST_AXIS) -> SamplingArray:
    stairs = _scaled(scale)
    if (stairs.misses or stairs.period > 1024) and n.builder.may_write(Form.FLOAT64):
        return (n.to(np.float64) * scale).floor().to(np.int64)
    return stairs.at(n, longest)


@lru_cache(maxsize=256)
def _scaled(scale: float) -> Staircase:
    """By the nearest fraction. Only its denominator's multiples can be missed, as no simpler fraction lies between."""
    fraction = Fraction(scale).limit_denominator(LONGEST_AXIS)
    return Staircase.through(np.floor(np.arange(LONGEST_AXIS + 1) * scale), fraction, 0, fraction.denominator)


def _every_length() -> Any:
    return np.arange(1, LONGEST_AXIS + 1)


@lru_cache(maxsize=256)
def resize_gives_length(scale: float, stored: float, length: int | None) -> bool:
    """Whether a Resize by `stored` gives PyTorch's length for `scale`, at one input length or (None) at all.

    onnxruntime multiplies in float32, and onnx's inference in float64. Both must agree.
    """
    n = _every_length() if length is None else np.array([length])
    wanted, factor = np.floor(n * scale), np.float32(stored)
    return np.array_equal(np.floor(n.astype(np.float32) * factor), wanted) and np.array_equal(
        np.floor(n * float(factor)), wanted
    )


@lru_cache(maxsize=256)
def scale_forms(scale: float | None, length: int | None, rank: int) -> frozenset[Form]:
    """Those that a Resize by this scale has, at one input length or at some. None is one that is not constant."""
    if scale is None:
        return frozenset({Form.NEAR_LENGTH})
    if scale == 1 or not 0 < scale < LONGEST_AXIS:
        return frozenset()
    n = (np.array([length]) if length is not None else np.arange(1, longest_axis(rank))).astype(np.float32)
    m, tolerant = (np.floor(n * factor) for factor in (np.float32(scale), np.float32(scale) + _SCALE_TOLERANCE))
    met = {Form.NEAR_LENGTH: tolerant != m, Form.KEPT_LENGTH: (m == n) & (n > 1)}
    return frozenset(form for form, lengths in met.items() if lengths.any())


@lru_cache(maxsize=256)
def first_float32_miss(scale: float) -> tuple[int, int, int] | None:
    """The shortest length that float32 scales otherwise than PyTorch, with its result and PyTorch's."""
    n = _every_length()
    found, wanted = np.floor(n.astype(np.float32) * np.float32(scale)), np.floor(n * scale)
    misses = np.flatnonzero(found != wanted)
    return (int(n[misses[0]]), int(found[misses[0]]), int(wanted[misses[0]])) if len(misses) else None
