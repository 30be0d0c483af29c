"""Interval arithmetic. Ends are ints, or floats where they are infinite or bound a float."""

from __future__ import annotations

import math
from typing import NamedTuple


class Interval(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: Interval) -> Interval:
        corners = [a * b if a and b else 0 for a in self for b in other]
        return Interval(min(corners), max(corners))

    def scaled(self, factor: int, offset: int = 0) -> Interval:
        low, high = self.low * factor + offset, self.high * factor + offset
        return Interval(low, high) if factor > 0 else Interval(high, low)

    def unscaled(self, factor: int, offset: int = 0) -> Interval:
        """The integers x for which `factor * x + offset` lies in this interval."""
        low, high = self.low - offset, self.high - offset
        if factor < 0:
            low, high, factor = -high, -low, -factor
        return Interval(-_floor_divide(-low, factor), _floor_divide(high, factor))

    def floor_divided(self, divisor: Interval) -> Interval:
        if divisor.high < 1 or divisor.low < 0:
            return Interval()
        least = max(divisor.low, 1)
        low = _floor_divide(self.low, divisor.high if self.low >= 0 else least)
        high = _floor_divide(self.high, least if self.high >= 0 else divisor.high)
        # Division by zero evaluates to 0; the rule that divides also requires a nonzero divisor.
        return Interval(low, high) if divisor.low >= 1 else Interval(min(low, 0), max(high, 0))

    def intersection(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))


def _floor_divide(dividend: float, divisor: float) -> float:
    if dividend in (math.inf, -math.inf):
        return dividend
    if divisor == math.inf:
        return 0 if dividend >= 0 else -1
    return dividend // divisor
