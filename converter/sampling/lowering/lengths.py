"""The output length for a scale. PyTorch takes floor(n * scale) in float64, so 720 by 0.7 is 503."""

from __future__ import annotations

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


def scaled_length(n: SamplingArray, scale: float, longest: int = LONGEST_AXIS) -> SamplingArray:
    fraction, short_runs = _as_fraction(scale)
    if n.builder.target.divides_integers_exactly or longest * fraction.numerator <= 2**24:
        length = n * fraction.numerator / fraction.denominator
    else:
        length = quotient(n * fraction.numerator, n.to(np.float32) * scale, fraction.denominator)
    if not short_runs and fraction.denominator <= 1024:
        return length
    if n.builder.may_write(Form.FLOAT64):
        return (n.to(np.float64) * scale).floor().to(np.int64)
    if not short_runs:
        return length
    # Without float64, the lengths at which the product falls just short are listed.
    in_run = reduce(SamplingArray.__or__, ((n > first - 1) & (n < last + 1) for first, last in short_runs))
    return length - (in_run & (n % fraction.denominator).equals(0)).to(np.int64)


@lru_cache(maxsize=256)
def _as_fraction(scale: float) -> tuple[Fraction, list[tuple[int, int]]]:
    """The nearest fraction, and the runs of its denominator's multiples at which floor(n * scale) is one less.

    No other length can differ, as no fraction with so small a denominator lies between the two.
    """
    fraction = Fraction(scale).limit_denominator(LONGEST_AXIS)
    n = np.arange(fraction.denominator, LONGEST_AXIS + 1, fraction.denominator)
    is_short = np.floor(n * scale) < n // fraction.denominator * float(fraction.numerator)
    edges = np.flatnonzero(np.diff(is_short, prepend=False, append=False))
    return fraction, [(int(n[start]), int(n[end - 1])) for start, end in edges.reshape(-1, 2)]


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
