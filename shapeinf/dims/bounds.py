"""Lower and upper bounds of formulas, which decide most comparisons without a solver."""

from __future__ import annotations

import math
from collections.abc import Iterator, MutableMapping
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from shapeinf.dims.expr import Atom, Expr, Formula, Product, Size, Symbol
from shapeinf.dims.forms import (
    HALF_OVERFLOW,
    Choice,
    Comparison,
    Extremum,
    Junction,
    Quotient,
    Real,
    Remainder,
    Rounded,
    Truth,
)
from shapeinf.dims.intervals import Interval

# Splitting on min, max and choices is exponential, so only small expressions get it.
_MAX_WEIGHT_TO_SPLIT = 40
_MAX_DEGREE_TO_SHIFT = 6
_ROUNDING_ERROR = {32: 2.0**-23, 64: 2.0**-52}


class Bounds:
    """Sound bounds, given the symbols' own limits and any intervals in `assumed`."""

    def __init__(self) -> None:
        self.assumed: dict[Formula, Interval] = {}
        self._known: MutableMapping[Formula, Interval] = WeakKeyDictionary()

    def of(self, value: Formula | float) -> Interval:
        if not isinstance(value, Formula):
            return Interval(value, value)
        interval = self._known.get(value)
        if interval is None:
            interval = self._of_sum(value) if isinstance(value, Expr) else self._of_other(value)
            if value in self.assumed:
                interval = interval.intersection(self.assumed[value])
            self._known[value] = interval
        return interval

    def decide(self, truth: Truth) -> bool | None:
        """True if it always holds, False if it never does, None if bounds cannot tell."""
        if isinstance(truth, bool):
            return truth
        if isinstance(truth, Junction):
            answers = {self.decide(part) for part in truth.parts}
            decisive = truth.operator == "or"
            return decisive if decisive in answers else None if None in answers else not decisive
        assert isinstance(truth, Comparison)
        low, high = self.of(truth.expr)
        if truth.operator == ">=":
            return True if low >= 0 else False if high < 0 else None
        if low > 0 or high < 0:
            return truth.operator == "!="
        return truth.operator == "==" if low == high else None

    def _of_sum(self, expr: Expr) -> Interval:
        low: float = expr.constant
        high: float = expr.constant
        for factors, times in expr.terms:
            least, most = self._of_product(factors)
            low += (least if times > 0 else most) * times
            high += (most if times > 0 else least) * times
        interval = Interval(low, high)
        if expr.lone_atom:
            return interval
        if self.assumed:
            scale, base = expr.primitive()
            if base in self.assumed:
                interval = interval.intersection(self.assumed[base].scaled(scale, expr.constant))
        if len(expr.terms) > 1:
            interval = interval.intersection(self._by_opening_an_atom(expr))
            if 1 < len(expr.terms[0][0]) <= _MAX_DEGREE_TO_SHIFT:
                interval = interval.intersection(self._by_shifting(expr))
        return interval

    def _of_product(self, factors: Product) -> Interval:
        interval = self.of(factors[0])
        for factor in factors[1:]:
            interval = interval.times(self.of(factor))
        return interval

    def _by_opening_an_atom(self, expr: Expr) -> Interval:
        """Replace the largest atom by its parts, so that what it shares with the other terms cancels."""
        alone = [(factors[0], times) for factors, times in expr.terms if len(factors) == 1]
        for atom, times in sorted(alone, key=lambda term: -term[0].weight):
            if isinstance(atom, Symbol | Rounded | Remainder):
                continue
            rest = expr - atom.expr * times
            if isinstance(rest, int) or atom.symbols.isdisjoint(rest.symbols):
                continue
            match atom:
                case Quotient(dividend, int(divisor)):
                    lost = Interval(0, divisor - 1).scaled(-times)
                    return self.of(rest * divisor + dividend * times).plus(lost).unscaled(divisor)
                case Extremum(function, choices) if expr.weight <= _MAX_WEIGHT_TO_SPLIT:
                    pick = max if (function == "max") == (times > 0) else min
                    return Interval(*map(pick, zip(*(self.of(rest + each * times) for each in choices), strict=True)))
                case Extremum(function, choices):  # a clip bounds one side, however large the rest is
                    for choice in (*choices, *_merged_choices(atom, rest)):
                        if isinstance(end := rest + choice * times, int):
                            return Interval(low=end) if (function == "max") == (times > 0) else Interval(high=end)
                case Choice(_, then, otherwise) if expr.weight <= _MAX_WEIGHT_TO_SPLIT:
                    return self.of(rest + then * times).hull(self.of(rest + otherwise * times))
        return Interval()

    def _by_shifting(self, expr: Expr) -> Interval:
        """Count each atom from its lower bound. That keeps the sign of an expanded `(h - 2) * (w - 2)`."""
        lows = {atom: self.of(atom).low for factors, _ in expr.terms for atom in factors}
        if -math.inf in lows.values():
            return Interval()
        shifted: dict[Product, float] = {(): expr.constant}
        for factors, coefficient in expr.terms:
            for count in range(len(factors) + 1):
                for kept in combinations(range(len(factors)), count):
                    others = math.prod(lows[atom] for place, atom in enumerate(factors) if place not in kept)
                    product = tuple(factors[place] for place in kept)
                    shifted[product] = shifted.get(product, 0) + coefficient * others
        corner = shifted.pop(())
        return Interval(
            corner if min(shifted.values()) >= 0 else -math.inf, corner if max(shifted.values()) <= 0 else math.inf
        )

    def _of_other(self, formula: Formula) -> Interval:
        match formula:
            case Symbol():
                return Interval(formula.low, formula.high)
            case Quotient(dividend, divisor):
                return self.of(dividend).floor_divided(self.of(divisor))
            case Remainder(_, divisor):
                low, high = self.of(divisor)
                return Interval(min(0, low + 1), max(0, high - 1))
            case Extremum(function, choices):
                return Interval(*map(max if function == "max" else min, zip(*map(self.of, choices), strict=True)))
            case Choice(test, then, otherwise):
                taken = self.decide(test)
                return (
                    self.of(then).hull(self.of(otherwise)) if taken is None else self.of(then if taken else otherwise)
                )
            case Rounded(function, real):
                rounding = math.floor if function == "floor" else math.ceil
                return Interval(*(rounding(end) if math.isfinite(end) else end for end in self.of(real)))
        assert isinstance(formula, Real)
        low, high = self._before_rounding(formula)
        if formula.bits == 16:
            return Interval(_in_half(low), _in_half(high))
        error = _ROUNDING_ERROR[formula.bits]
        return Interval(*(_widened(end, direction * error) for end, direction in ((low, -1), (high, 1))))

    def _before_rounding(self, real: Real) -> Interval:
        first, *others = map(self.of, real.arguments)
        match real.operation:
            case "+":
                return first.plus(others[0])
            case "-":
                return first.plus(others[0].scaled(-1))
            case "*":
                return first.times(others[0])
            case "/" if others[0].low > 0:
                return first.times(Interval(1 / others[0].high, 1 / others[0].low))
            case "sqrt" if first.low >= 0:
                return Interval(math.sqrt(first.low), math.sqrt(first.high))
            case "min" | "max":
                return Interval(*map(max if real.operation == "max" else min, first, others[0]))
            case "cast":
                return first
        return Interval()


def _merged_choices(extremum: Extremum, size: Expr) -> Iterator[Size]:
    """The size's own extremum, if it has been merged into this one, as `min(min(a, b), c)` becomes `min(a, b, c)`."""
    match size.lone_atom:
        case Extremum(function, merged) as inner, _ if function == extremum.function:
            for offset in (choice - merged[-1] for choice in extremum.choices):
                if isinstance(offset, int) and all(choice + offset in extremum.choices for choice in merged):
                    yield inner.expr + offset


def _in_half(end: float) -> float:
    """Rounding is monotonic, so the bounds are the rounded ends."""
    with np.errstate(over="ignore"):
        rounded = float(np.float16(np.float32(min(max(end, -HALF_OVERFLOW), HALF_OVERFLOW))))
    return min(max(rounded, -HALF_OVERFLOW), HALF_OVERFLOW)


def _widened(end: float, error: float) -> float:
    """Rounding is monotonic, so it cannot carry a result past a small whole number."""
    return end if not math.isfinite(end) or (abs(end) <= 2**24 and end == int(end)) else end + abs(end) * error


ALWAYS = Bounds()
"""The bounds that hold with nothing assumed."""


def bounds(size: Size | Atom) -> Interval:
    return ALWAYS.of(size)
