"""Comparisons of sizes, and their combinations. What bounds decide collapses to a plain bool."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from shapeinf.dims.bounds import ALWAYS, bounds
from shapeinf.dims.expr import Expr, Size, sort_key
from shapeinf.dims.forms import Choice, Comparison, Extremum, Junction, Predicate, Quotient, Truth


# Layer after layer of a model asks the same questions, so the answers are kept.
@lru_cache(maxsize=4096)
def at_most(smaller: Size, larger: Size) -> Truth:
    return _not_negative(larger - smaller)


@lru_cache(maxsize=4096)
def less(smaller: Size, larger: Size) -> Truth:
    return _not_negative(larger - smaller - 1)


@lru_cache(maxsize=4096)
def equal(first: Size, second: Size) -> Truth:
    difference = first - second
    if isinstance(difference, int):
        return difference == 0
    scale, base = difference.primitive()
    if difference.constant % scale:
        return False
    expr = Expr(base.terms, difference.constant // scale)
    if expr.lone_atom:
        # At the edge of an atom's range equality is an inequality, which narrows bounds and negates well.
        low, high = bounds(expr)
        if low == 0 or high == 0:
            return _not_negative(-expr if low == 0 else expr)
    return _decided(Comparison(expr, "=="))


def differ(first: Size, second: Size) -> Truth:
    return negate(equal(first, second))


@lru_cache(maxsize=4096)
def negate(truth: Truth) -> Truth:
    if isinstance(truth, bool):
        return not truth
    if isinstance(truth, Junction):
        return _join("or" if truth.operator == "and" else "and", map(negate, truth.parts))
    assert isinstance(truth, Comparison)
    if truth.operator == ">=":
        return _not_negative(-truth.expr - 1)
    return Comparison(truth.expr, "!=" if truth.operator == "==" else "==")


def all_of(truths: Iterable[Truth]) -> Truth:
    return _join("and", truths)


def any_of(truths: Iterable[Truth]) -> Truth:
    return _join("or", truths)


def implies(premise: Truth, conclusion: Truth) -> Truth:
    return conclusion if premise is True else any_of([negate(premise), conclusion])


def conjuncts(truth: Truth) -> tuple[Truth, ...]:
    return truth.parts if isinstance(truth, Junction) and truth.operator == "and" else (truth,)


def _not_negative(size: Size) -> Truth:
    if isinstance(size, int):
        return size >= 0
    scale, base = size.primitive()
    sign, offset = (1 if scale > 0 else -1), size.constant // abs(scale)
    match base.lone_atom:
        case Quotient(dividend, int(divisor)), _:
            if sign > 0:
                return at_most(-offset * divisor, dividend)
            return less(dividend, (offset + 1) * divisor)
        case Choice(test, int(then), int(otherwise)), _:
            sides = ((then, test), (otherwise, negate(test)))
            return any_of(taken for side, taken in sides if side * sign + offset >= 0)
        case Extremum(function, choices), _:
            one_suffices = (function == "max") == (sign > 0)
            return _join("or" if one_suffices else "and", (_not_negative(each * sign + offset) for each in choices))
    return _decided(Comparison(Expr(tuple((factors, times * sign) for factors, times in base.terms), offset), ">="))


def _decided(comparison: Comparison) -> Truth:
    answer = ALWAYS.decide(comparison)
    return comparison if answer is None else answer


def _join(operator: Literal["and", "or"], truths: Iterable[Truth]) -> Truth:
    decisive = operator == "or"
    parts: set[Predicate] = set()
    for truth in truths:
        if isinstance(truth, bool):
            if truth is decisive:
                return decisive
        elif isinstance(truth, Junction) and truth.operator == operator:
            parts.update(truth.parts)
        else:
            parts.add(truth)
    if len(parts) < 2:
        return parts.pop() if parts else not decisive
    if any(isinstance(part, Comparison) and negate(part) in parts for part in parts):
        return decisive
    kept = _without_looser_limits(parts, keep_loosest=decisive)
    return Junction(operator, tuple(sorted(kept, key=sort_key))) if len(kept) > 1 else kept[0]


def _without_looser_limits(parts: Iterable[Predicate], keep_loosest: bool) -> list[Predicate]:
    """Of `x >= 2` and `x >= 5`, "and" needs only the second and "or" only the first."""
    limits: dict[object, Comparison] = {}
    others = []
    for part in parts:
        if isinstance(part, Comparison) and part.operator == ">=":
            rival = limits.setdefault(part.expr.terms, part)
            if (part.expr.constant > rival.expr.constant) == keep_loosest:
                limits[part.expr.terms] = part
        else:
            others.append(part)
    return [*others, *limits.values()]
