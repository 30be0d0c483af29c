"""z3, for what bounds and periodicity leave open."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

from shapeinf.dims.bounds import ALWAYS
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Expr, Formula, Symbol, sort_key, subformulas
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

# A count of the solver's steps, not of seconds, so that a verdict is the same on every machine.
_RESOURCE_LIMIT = 400_000
_MAX_WEIGHT = 20_000
# Small solutions are asked for first, as they make better examples.
_MODEST = 4096
_LARGEST = 2**31
_ROUNDING_ERROR = {16: 2.0**-11 + 2.0**-22, 32: 2.0**-22, 64: 2.0**-51}
_LEAST_HALF = 2.0**-24


class NoSizes(enum.Enum):
    NONE_EXIST = enum.auto()
    NONE_FOUND = enum.auto()


def solve(truth: Truth, symbols: Iterable[Symbol]) -> dict[Symbol, int] | NoSizes:
    """Sizes at which `truth` holds. Floats are only bounded here, so a solution is tested before it is given."""
    if isinstance(truth, bool):
        return dict.fromkeys(symbols, 1) if truth else NoSizes.NONE_EXIST
    found = NoSizes.NONE_FOUND if truth.weight > _MAX_WEIGHT else _solved(truth, frozenset(symbols))
    return found if isinstance(found, NoSizes) else dict(found)


@lru_cache(maxsize=64)  # a model's cases ask the same questions
def _solved(truth: Formula, symbols: frozenset[Symbol]) -> Mapping[Symbol, int] | NoSizes:
    import z3

    translation = _Translation(z3)
    for part in [*sorted(symbols, key=sort_key), *subformulas(truth)]:
        translation.add(part)
    unknowns = {part: term for part, term in translation.terms.items() if isinstance(part, Symbol)}
    for limit in (_MODEST, None):
        solver = z3.SimpleSolver(ctx=translation.context)
        solver.set("rlimit", _RESOURCE_LIMIT)
        solver.add(translation.terms[truth], *translation.axioms)
        solver.add(*(term <= limit for term in unknowns.values() if limit))
        answer = solver.check()
        if answer == z3.sat:
            sizes = {symbol: solver.model().eval(term, True).as_long() for symbol, term in unknowns.items()}
            if max(sizes.values()) <= _LARGEST and Sweep(sizes)(truth):
                return sizes
    return NoSizes.NONE_EXIST if answer == z3.unsat else NoSizes.NONE_FOUND


class _Translation:
    def __init__(self, z3: Any) -> None:
        self._z3 = z3
        self.context = z3.Context()  # a fresh one, so that earlier questions cannot sway this one
        self.terms: dict[Formula, Any] = {}
        self.axioms: list[Any] = []

    def add(self, formula: Formula) -> None:
        if formula not in self.terms:
            self.terms[formula] = self._term(formula)

    def _of(self, value: Formula | float) -> Any:
        if isinstance(value, Formula):
            return self.terms[value]
        return (
            self._z3.IntVal(value, self.context)
            if isinstance(value, int)
            else self._z3.RealVal(Fraction(value), self.context)
        )

    def _unknown(self, formula: Formula) -> Any:
        term = (self._z3.Real if isinstance(formula, Real) else self._z3.Int)(f"x{len(self.terms)}", self.context)
        low, high = ALWAYS.of(formula)
        self.axioms += [term >= self._of(low)] if math.isfinite(low) else []
        self.axioms += [term <= self._of(high)] if math.isfinite(high) else []
        return term

    def _extreme(self, function: str, terms: Iterable[Any]) -> Any:
        return reduce(lambda a, b: self._z3.If(a >= b if function == "max" else a <= b, a, b), terms)

    def _floor_divide(self, dividend: Any, divisor: Any) -> Any:
        return self._z3.If(divisor > 0, dividend / divisor, self._z3.If(divisor == 0, 0, -dividend / -divisor))

    def _term(self, formula: Formula) -> Any:
        z3, of = self._z3, self._of
        match formula:
            case Expr(terms, constant):
                return z3.Sum(
                    *(reduce(operator.mul, map(of, factors)) * times for factors, times in terms), of(constant)
                )
            case Quotient(dividend, divisor):
                return (
                    of(dividend) / divisor
                    if isinstance(divisor, int)
                    else self._floor_divide(of(dividend), of(divisor))
                )
            case Remainder(dividend, divisor):
                a, b = of(dividend), of(divisor)
                return z3.If(b > 0, a % b, z3.If(b == 0, 0, -(-a % -b)))
            case Extremum(function, choices):
                return self._extreme(function, map(of, choices))
            case Choice(test, then, otherwise):
                return z3.If(of(test), of(then), of(otherwise))
            case Rounded(function, real):
                return z3.ToInt(of(real)) if function == "floor" else -z3.ToInt(-of(real))
            case Real():
                return self._rounded(formula)
            case Comparison(expr, relation):
                return {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}[relation](of(expr), 0)
            case Junction(junction, parts):
                return (z3.And if junction == "and" else z3.Or)(*map(of, parts))
        return self._unknown(formula)

    def _rounded(self, real: Real) -> Any:
        """Some number within rounding error of the exact result."""
        term = self._unknown(real)
        if real.operation == "sqrt" or any(
            isinstance(argument, float) and not math.isfinite(argument) for argument in real.arguments
        ):
            return term
        arguments = [
            self._z3.ToReal(self._of(argument)) if isinstance(argument, Expr) else self._of(argument)
            for argument in real.arguments
        ]
        arithmetic = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
        exact = (
            arithmetic[real.operation](*arguments)
            if real.operation in arithmetic
            else self._extreme(real.operation, arguments)
        )
        floor = 0.0
        if real.bits == 16:
            most, floor = self._of(float(HALF_OVERFLOW)), _LEAST_HALF
            exact = self._extreme("max", [self._extreme("min", [exact, most]), -most])
        error = self._extreme("max", [exact, -exact]) * self._of(_ROUNDING_ERROR[real.bits])
        error = error + self._of(floor) if floor else error
        self.axioms += [term >= exact - error, term <= exact + error]
        return term
