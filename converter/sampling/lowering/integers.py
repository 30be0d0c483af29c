"""What libraries compute in float64, worked out in int64 for targets that lack it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.target import Form

_WEIGHT_UNIT = 2**23
"""Twice the finest that a library uses, so that it can be rounded to any of them."""
_ESTIMATE_ERROR = 6
_LARGEST_SUM = 2**58

Kernel: TypeAlias = Callable[[SamplingArray, SamplingArray, SamplingArray], SamplingArray]


class Ratio(NamedTuple):
    top: SamplingArray
    bottom: SamplingArray


def needs_integers(builder: SamplingBuilder) -> bool:
    """Whether the target lacks float64, and can make up for it."""
    return not builder.may_write(Form.FLOAT64) and builder.target.divides_integers_exactly


def triangle(distance: SamplingArray, one: SamplingArray, taps: SamplingArray) -> SamplingArray:
    """The kernel at `distance / one`, up to a factor. An output's weights add up to about `taps` times its peak."""
    return (one - distance).maximum(0)


def cubic(distance: SamplingArray, one: SamplingArray, taps: SamplingArray, a: float = -0.5) -> SamplingArray:
    """Keys' kernel, likewise. Where the sum would overflow it is scaled down, and keeps more bits than float64 has."""
    (top, bottom), x, size = (-a).as_integer_ratio(), distance.minimum(one * 2), one.to(np.float32)
    near, far = (one + x) * one * bottom - x * x * (2 * bottom - top), (one * 2 - x) * (one * 2 - x) * top
    factor = (x < one).choose(near, far)
    excess = (size * size * (bottom / _LARGEST_SUM) * size * taps.to(np.float32)).to(np.int64) + 1
    rest = (one - x).to(np.float32) * (factor % excess).to(np.float32) / excess.to(np.float32)
    return (one - x) * (factor / excess) + rest.to(np.int64)


def window(
    kernel: Kernel, width: int, length: SamplingArray, step: Ratio, outputs: SamplingArray
) -> tuple[SamplingArray, SamplingArray]:
    """Each output's first tap, and the weights from there on, of a kernel that is stretched when the axis shrinks.

    Distances are in units of 1 / (2 * bottom) pixels, which makes them whole.
    """
    (top, bottom), longer = step, step.top.maximum(step.bottom)
    centres = (outputs * 2 + 1) * top - bottom
    first = (centres - longer * width + bottom * 2).maximum(0) / (bottom * 2)
    taps = first.unsqueeze(1) + length.builder.positions(longer * width / bottom + 2, np.int64)
    distances = abs(taps * (bottom * 2) - centres.unsqueeze(1))
    return first, (taps < length).choose(kernel(distances, longer * 2, longer / bottom + 1), 0)


def normalised(weights: SamplingArray, total: SamplingArray | None = None) -> SamplingArray:
    """In float32, as shares of each output's total. They are cut off towards 0, where no later rounding can tell."""
    total = weights.sum(1, keepdims=True) if total is None else total
    shares = _shares(abs(weights), total.maximum(1)).to(np.float32) * (1 / _WEIGHT_UNIT)
    return (weights < 0).choose(-shares, shares)


def _shares(parts: SamplingArray, total: SamplingArray) -> SamplingArray:
    """`parts * _WEIGHT_UNIT // total`. That product would overflow, so an estimate in float32 is corrected."""
    estimate = (parts.to(np.float32) / total.to(np.float32) * _WEIGHT_UNIT).to(np.int64)
    low = (estimate - _ESTIMATE_ERROR).maximum(0)
    left = (parts - low * (total / _WEIGHT_UNIT)) * _WEIGHT_UNIT - low * (total % _WEIGHT_UNIT)
    return low + left / total


def to_float32(top: SamplingArray, bottom: SamplingArray) -> SamplingArray:
    """The correctly rounded quotient, for one above -1."""
    whole = (top + bottom) / bottom - 1
    is_small = whole.maximum(bottom) < 2**21
    unit = is_small.choose(top.builder.array(2**40, np.int64), 2**30)
    rest = (top + bottom) % bottom * unit
    halves = (whole * unit + rest / bottom) * 2 + (rest % bottom).minimum(1)  # the last bit breaks a tie
    return halves.to(np.float32) * is_small.choose(top.builder.array(2.0**-41, np.float32), 2.0**-31)


def scaled_quarters(length: SamplingArray, top: SamplingArray, bottom: SamplingArray) -> SamplingArray:
    """Python's `length * (top / bottom)`, in quarters. Anything between two halves counts as the quarter there.

    Where the exact product is a multiple of a half, the quotient's rounding error can move it to either side.
    """
    halves, is_on_half = length * top * 2 / bottom, (length * top * 2 % bottom).equals(0)
    is_low, error, quotient_power = _quotient_error(top, bottom)
    product_power = _power_below(halves * 2**29 - is_low.to(np.int64))
    moves = length * error * 4 > bottom * (product_power * 2 / quotient_power)
    return halves * 2 + is_on_half.choose(moves.to(np.int64) * (1 - is_low.to(np.int64) * 2), 1)


def pixel_before(source: SamplingArray, halves: SamplingArray, step: Ratio, is_shifted: bool) -> SamplingArray:
    """The floor of `source / (2 * step.bottom)`, once that is rounded to float32, which can lift it to the next pixel.

    PyTorch gets it in float64 as `halves / 2 * step`, less a half if it is shifted. At a tie, that error decides.
    """
    one = step.bottom * 2
    whole = (source + one) / one - 1
    is_low, error, step_power = _quotient_error(*step)
    product_power = _power_below(whole + int(is_shifted)) * 2**31
    falls = is_low & (halves * error * 2 > step.bottom * (product_power / step_power))
    lifts = ((whole + 1) * one - source) * 2**24 + falls.to(np.int64) < one * _power_below(whole) + 1
    return whole + lifts.to(np.int64)


def _quotient_error(top: SamplingArray, bottom: SamplingArray) -> tuple[SamplingArray, SamplingArray, SamplingArray]:
    """Whether float64 rounds it down; by how much, in 1 / bottom of its last bit; and its power of two, times 2**30."""
    power = _power_below(top * 2**30 / bottom)
    dropped = top * 2**32 % bottom * (2**50 / power % bottom) % bottom  # what is past the quotient's 53 bits
    return dropped * 2 < bottom, dropped.minimum(bottom - dropped), power


def _power_below(x: SamplingArray) -> SamplingArray:
    """The largest power of two up to each element, and at least 1."""
    powers = x.builder.array(2 ** np.arange(51), np.int64)
    return (powers > x.unsqueeze(-1)).choose(1, powers).along("ReduceMax", [-1], keepdims=0).maximum(1)
