"""The exact set of sizes at which a condition on one dim holds.

Sums, and divisions by constants, repeat with some period. Each comparison that drifts changes its answer in
one stretch of sizes only. Trying every size in those stretches, and a few periods between them, settles all.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from shapeinf.conditions.size_sets import Pattern, SizeSet
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Expr, Formula, Size, Symbol, subformulas
from shapeinf.dims.facts import Facts
from shapeinf.dims.forms import Comparison, Extremum, Junction, Quotient, Real, Remainder, Rounded, Truth
from shapeinf.dims.logic import at_most

_MAX_PERIOD = 2**15
_MAX_TRIED = 2**20
_MAX_PATTERNS = 12
_MAX_SIZE = 2**40


def period_of(value: Size | Truth, symbol: Symbol) -> int | None:
    """A step of `symbol` after which each division by a constant leaves the same remainder, if there is one."""
    periods: dict[Formula, int] = {}
    for part in subformulas(value):
        periods[part] = math.lcm(*(periods[operand] for operand in part.operands))
        if symbol in part.symbols:
            if isinstance(part, Remainder | Rounded | Real) or (
                isinstance(part, Quotient) and isinstance(part.divisor, Expr)
            ):
                return None
            if isinstance(part, Quotient) and isinstance(part.divisor, int):
                periods[part] *= part.divisor
    period = periods[value] if isinstance(value, Formula) else 1
    return period if period <= _MAX_PERIOD else None


@lru_cache(maxsize=512)
def accepted_sizes(truth: Truth, symbol: Symbol) -> SizeSet | None:
    """The sizes from 1 up at which `truth` holds; None if they follow no few rules that this can find."""
    if isinstance(truth, bool):
        return SizeSet() if truth else SizeSet(())
    period, switches, irregular = 1, list[Size](), list[tuple[int, int]]()
    for comparison in _comparisons(truth):
        own = period_of(comparison, symbol) if _is_linear(comparison) else None
        if own is not None:
            period = math.lcm(period, own)
            switches += _switches(comparison)
        elif (settled := _settled_from(comparison, symbol)) is not None:
            irregular.append((1, settled))
        else:
            return None
    if period > _MAX_PERIOD:
        return None
    for switch in dict.fromkeys(switches):
        crossings = [_crossing(switch, symbol, start, stop, period) for start, stop in _gaps(irregular)]
        irregular += filter(None, crossings)
        if any(stop > _MAX_SIZE for _, stop in irregular):
            return None
    margin = 3 * period
    stretches = _merged((max(1, start - margin), stop + margin) for start, stop in [(1, 1), *irregular])
    if sum(stop - start for start, stop in stretches) > _MAX_TRIED:
        return None
    sizes = np.concatenate([np.arange(start, stop + 1) for start, stop in stretches])
    return _described(sizes, np.array(Sweep({symbol: sizes})(truth)), period)


def _comparisons(truth: Truth) -> Iterator[Comparison]:
    if isinstance(truth, Junction):
        for part in truth.parts:
            yield from _comparisons(part)
    elif isinstance(truth, Comparison):
        yield truth


def _is_linear(formula: Formula) -> bool:
    return all(len(part.terms[0][0]) == 1 for part in subformulas(formula) if isinstance(part, Expr))


def _switches(formula: Formula) -> Iterator[Size]:
    """The expressions whose sign the formula depends on, inner ones first."""
    for part in subformulas(formula):
        if isinstance(part, Comparison):
            yield part.expr
        elif isinstance(part, Extremum):
            yield from (a - b for a, b in combinations(part.choices, 2))


def _settled_from(comparison: Comparison, symbol: Symbol) -> int | None:
    """A size from which bounds alone decide the comparison."""
    for size in (2**4, 2**8, 2**12, 2**16, 2**17):
        facts = Facts()
        facts.assume(at_most(size, symbol.expr))
        if facts.decide(comparison) is not None:
            return size
    return None


def _merged(stretches: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(stretches):
        if merged and start <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged


def _gaps(irregular: list[tuple[int, int]]) -> list[tuple[int, float]]:
    merged = _merged([(0, 0), *irregular])
    return [*((a[1] + 1, b[0] - 1) for a, b in pairwise(merged)), (merged[-1][1] + 1, math.inf)]


def _crossing(switch: Size, symbol: Symbol, start: int, stop: float, period: int) -> tuple[int, int] | None:
    """The stretch within a gap in which `switch` reaches or passes 0, for one residue or another."""
    if isinstance(switch, int):
        return None
    if stop - start < 2 * period:
        return start, int(stop)
    first, second = Sweep({symbol: np.arange(start, start + 2 * period)})(switch).reshape(2, period)
    drift = second - first
    cycles = -first[drift != 0] // drift[drift != 0]
    cycles = cycles[(cycles >= 0) & (cycles <= (stop - start) / period)]
    if not cycles.size:
        return None
    return start + int(cycles.min()) * period, start + (int(cycles.max()) + 2) * period


def _described(sizes: NDArray[np.int64], passes: NDArray[np.bool_], period: int) -> SizeSet | None:
    """Patterns that cover the sizes that pass and no others, from the largest down. The last period repeats forever."""
    patterns: list[Pattern] = []
    left = passes.copy()
    divisors = [divisor for divisor in range(1, period + 1) if period % divisor == 0]
    while left.any():
        if len(patterns) == _MAX_PATTERNS:
            return None
        is_endless = bool(left[-period:].any())
        top = len(sizes) - 1 if is_endless else int(np.flatnonzero(left)[-1])
        fits = (_fit(sizes[: top + 1], passes[: top + 1], divisor, period if is_endless else 0) for divisor in divisors)
        pattern, covered = max(filter(None, fits), key=lambda fit: int((fit[1] & left[: top + 1]).sum()))
        patterns.append(pattern)
        left[: top + 1] &= ~covered
    return SizeSet(tuple(patterns))


def _fit(
    sizes: NDArray[np.int64], passes: NDArray[np.bool_], period: int, tail: int
) -> tuple[Pattern, NDArray[np.bool_]] | None:
    """The pattern that the last sizes follow, carried down as far as all its members pass.

    With a `tail`, it has no end, and must hold on that many sizes.
    """
    window = max(tail, 2 * period if period > 1 else 1)
    if len(sizes) < window:
        return None
    is_residue = residues_among(sizes[-period:][passes[-period:]], period)
    if not is_residue.any() or (is_residue[sizes[-window:] % period] != passes[-window:]).any():
        return None
    members = is_residue[sizes % period]
    refused = np.flatnonzero(members & ~passes)
    if refused.size:
        members[: refused[-1] + 1] = False
    low = int(sizes[members][0]) if refused.size else 1
    high = None if tail else int(sizes[-1])
    return Pattern(low, high, period, tuple(np.flatnonzero(is_residue).tolist())), members


def residues_among(sizes: NDArray[np.int64], period: int) -> NDArray[np.bool_]:
    """For each remainder, whether one of the sizes leaves it."""
    return np.bincount(sizes % period, minlength=period).astype(bool)
