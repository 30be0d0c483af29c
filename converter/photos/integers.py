"""What libraries compute in float64, worked out in int64 for targets that lack it."""

from __future__ import annotations

import numpy as np

from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.target import Form

WEIGHT_UNIT = 2**23
"""Twice the finest that a library uses, so that it can be rounded to any of them."""
_ESTIMATE_ERROR = 6
_FRACTION_UNIT = 2**40


def needs_integers(builder: SamplingBuilder) -> bool:
    """Whether the target lacks float64, and can make up for it."""
    return not builder.may_write(Form.FLOAT64) and builder.target.divides_integers_exactly


def triangle(distance: SamplingArray, one: SamplingArray) -> SamplingArray:
    """The kernel at `distance / one`, up to a factor."""
    return (one - distance).maximum(0)


def cubic(distance: SamplingArray, one: SamplingArray) -> SamplingArray:
    """Keys' kernel with a = -0.5. An output's weights add up to 16 n**4 / m, which must stay below 2**59."""
    x = distance.minimum(one * 2)
    return (one - x) * (x < one).choose((one + x) * one * 2 - x * x * 3, (one * 2 - x) * (one * 2 - x))


def shares(parts: SamplingArray, total: SamplingArray) -> SamplingArray:
    """`parts * WEIGHT_UNIT // total`. That product would overflow, so an estimate in float32 is corrected."""
    estimate = (parts.to(np.float32) / total.to(np.float32) * WEIGHT_UNIT).to(np.int64)
    low = (estimate - _ESTIMATE_ERROR).maximum(0)
    left = (parts - low * (total / WEIGHT_UNIT)) * WEIGHT_UNIT - low * (total % WEIGHT_UNIT)
    return low + left / total


def to_float32(top: SamplingArray, bottom: SamplingArray) -> SamplingArray:
    """The correctly rounded quotient, for one above -1."""
    whole, rest = (top + bottom) / bottom - 1, (top + bottom) % bottom * _FRACTION_UNIT
    halves = (whole * _FRACTION_UNIT + rest / bottom) * 2 + (rest % bottom).minimum(1)  # the last bit breaks a tie
    return halves.to(np.float32) * (0.5 / _FRACTION_UNIT)


def scaled_quarters(length: SamplingArray, top: SamplingArray, bottom: SamplingArray) -> SamplingArray:
    """Python's `length * (top / bottom)`, in quarters. Anything between two halves counts as the quarter there.

    Where the exact product is a multiple of a half, the quotient's rounding error can move it to either side.
    """
    halves, is_on_half = length * top * 2 / bottom, (length * top * 2 % bottom).equals(0)
    quotient_power = _power_below(top * 2**30 / bottom)
    dropped = top * 2**32 % bottom * (2**50 / quotient_power % bottom) % bottom  # what is past the quotient's 53 bits
    is_low = dropped * 2 < bottom
    product_power = _power_below(halves * 2**29 - is_low.to(np.int64))
    moves = length * dropped.minimum(bottom - dropped) * 4 > bottom * (product_power * 2 / quotient_power)
    return halves * 2 + is_on_half.choose(moves.to(np.int64) * (1 - is_low.to(np.int64) * 2), 1)


def _power_below(x: SamplingArray) -> SamplingArray:
    """The largest power of two up to `x`, and at least 1."""
    powers = x.builder.array(2 ** np.arange(51), np.int64)
    return (powers > x).choose(1, powers).along("ReduceMax", [0], keepdims=0).maximum(1)
