"""Putting numbers, or other expressions, in place of symbols."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeVar, cast

import numpy as np

from shapeinf.dims import reals
from shapeinf.dims.arithmetic import choose, floor_divide, maximum, minimum, remainder
from shapeinf.dims.bounds import ALWAYS, Bounds
from shapeinf.dims.expr import Expr, Formula, Size, Symbol, multiply
from shapeinf.dims.forms import Choice, Comparison, Extremum, Junction, Quotient, Real, Remainder, Rounded, Truth
from shapeinf.dims.logic import all_of, any_of, at_most, differ, equal

_SizeOrTruth = TypeVar("_SizeOrTruth", Size, Truth)
_COMPARE = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}
_RELATE: dict[str, Callable[[Size, Size], Truth]] = {"==": equal, "!=": differ, ">=": at_most}


def substitute(value: _SizeOrTruth, sizes: Mapping[Symbol, Size], known: Bounds = ALWAYS) -> _SizeOrTruth:
    """Replace symbols, and simplify again with what is `known`. With an int for each symbol, this evaluates."""
    done: dict[Formula, Any] = {}

    def visit(part: Any) -> Any:
        if not isinstance(part, Formula):
            return part
        if part not in done:
            done[part] = rebuild(part)
        return done[part]

    def rebuild(formula: Formula) -> Any:
        match formula:
            case Symbol():
                return sizes.get(formula, formula.expr)
            case Expr(terms, constant):
                return sum((multiply(map(visit, factors)) * times for factors, times in terms), constant)
            case Quotient(dividend, divisor):
                return floor_divide(visit(dividend), visit(divisor))
            case Remainder(dividend, divisor):
                return 0 if visit(divisor) == 0 else remainder(visit(dividend), visit(divisor))
            case Extremum(function, choices):
                return (maximum if function == "max" else minimum)(map(visit, choices), known)
            case Choice(test, then, otherwise):
                return choose(visit(test), visit(then), visit(otherwise), known)
            case Rounded(function, real):
                number = visit(real)
                return reals.to_integer(function, number) if isinstance(number, Real) or np.isfinite(number) else 0
            case Real(operation, bits, arguments):
                given = list(map(visit, arguments))
                if any(isinstance(each, Formula) for each in given):
                    return reals.compute(operation, bits, *given)
                return float(reals.evaluate(operation, bits, *given))
            case Comparison(expr, relation):
                truth = _RELATE[relation](0, visit(expr))
                answer = known.decide(truth)
                return truth if answer is None else answer
        assert isinstance(formula, Junction)
        return (all_of if formula.operator == "and" else any_of)(map(visit, formula.parts))

    return cast(_SizeOrTruth, visit(value))


class Sweep:
    """Evaluates formulas at many sizes at once. Each symbol is an int64 array, and the arrays broadcast."""

    def __init__(self, sizes: Mapping[Symbol, Any]) -> None:
        self._values: dict[Formula, Any] = {symbol: np.asarray(size, np.int64) for symbol, size in sizes.items()}

    def __call__(self, value: Formula | float) -> Any:
        if not isinstance(value, Formula):
            return value
        if value not in self._values:
            with np.errstate(all="ignore"):
                self._values[value] = self._compute(value)
        return self._values[value]

    def _compute(self, formula: Formula) -> Any:
        match formula:
            case Expr(terms, constant):
                return sum((reduce(operator.mul, map(self, factors)) * times for factors, times in terms), constant)
            case Quotient(dividend, divisor):
                return np.floor_divide(self(dividend), self(divisor))
            case Remainder(dividend, divisor):
                return np.remainder(self(dividend), self(divisor))
            case Extremum(function, choices):
                return reduce(reals.FUNCTIONS[function], map(self, choices))
            case Choice(test, then, otherwise):
                return np.where(self(test), self(then), self(otherwise))
            case Rounded(function, real):
                rounded = (np.floor if function == "floor" else np.ceil)(self(real))
                return np.where(np.isfinite(rounded), rounded, 0).astype(np.int64)
            case Real(operation, bits, arguments):
                return reals.evaluate(operation, bits, *map(self, arguments))
            case Comparison(expr, relation):
                return _COMPARE[relation](self(expr), 0)
            case Junction(junction, parts):
                return reduce(operator.and_ if junction == "and" else operator.or_, map(self, parts))
        raise KeyError(formula)
