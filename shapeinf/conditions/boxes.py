"""Boxes: one pattern of sizes for each dim. Samples suggest a box, and a proof admits it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapeinf.conditions.periodic import residues_among
from shapeinf.conditions.search import Sizes, find_sizes
from shapeinf.conditions.size_sets import Pattern, SizeSet, consecutive
from shapeinf.conditions.smt import NoSizes
from shapeinf.conditions.usual import Usual
from shapeinf.dims.arithmetic import exact_quotient, floor_divide, remainder
from shapeinf.dims.evaluation import Sweep, substitute
from shapeinf.dims.expr import (
    Expr,
    Formula,
    Size,
    Source,
    Symbol,
    TooLarge,
    all_terms,
    polynomial,
    subformulas,
    symbols_of,
)
from shapeinf.dims.forms import HALF_OVERFLOW, Quotient, Real, Truth
from shapeinf.dims.logic import all_of, conjuncts, negate

Box: TypeAlias = Mapping[Symbol, Pattern]

_MAX_DIMS = 5
_MAX_CASES = 64
_SAMPLES = 2**16
_AXIS_LENGTH = 2**13
_BEFORE_ROUNDING = 2**9
_HUGE = 2**24


def holds_throughout(truth: Truth, box: Box, near: Sizes) -> bool:
    """Whether `truth` is proved at every size in the box."""
    if isinstance(truth, bool):
        return truth
    domains = {symbol: SizeSet((pattern,)) for symbol, pattern in box.items()}
    return all(
        _reduces_to_true(part, box) or find_sizes(negate(part), domains, near) is NoSizes.NONE_EXIST
        for part in conjuncts(truth)
    )


def _reduces_to_true(truth: Truth, box: Box) -> bool:
    forms = {symbol: list(_forms(symbol, box[symbol])) for symbol in symbols_of(truth) & box.keys()}
    if math.prod(map(len, forms.values())) > _MAX_CASES:
        return False
    try:
        return all(substitute(truth, dict(zip(forms, case, strict=True))) is True for case in product(*forms.values()))
    except TooLarge:
        return False


def _forms(symbol: Symbol, pattern: Pattern) -> Iterator[Size]:
    """`period * cycle + residue` for each run of residues. Divisions by the period then go away."""
    for first, last in consecutive(pattern.residues):
        least = -((last - pattern.low) // pattern.period)
        most = math.inf if pattern.high is None else (pattern.high - first) // pattern.period
        if least <= most:
            yield pattern.period * _between(symbol, "cycle", least, most) + _between(symbol, "residue", first, last)


def _between(symbol: Symbol, role: str, low: int, high: float) -> Size:
    return low if low == high else Symbol(f"{symbol.name} {role}", symbol.index, Source.ITERATION, low, high).expr


def within(size: Size, box: Box) -> Size:
    """A size as it can be written throughout the box: `depth` for `4 * ((depth + 3) // 4)`, at multiples of 4."""
    if isinstance(size, int):
        return size
    forms = {symbol: list(islice(_forms(symbol, box[symbol]), 2)) for symbol in size.symbols & box.keys()}
    try:
        reduced = substitute(size, {symbol: cases[0] for symbol, cases in forms.items() if len(cases) == 1})
        spelled = sum(_in_dims(polynomial({factors: times}), box) for factors, times in all_terms(reduced))
    except TooLarge:
        return size
    return spelled if isinstance(spelled, int) or spelled.weight < size.weight else size


def _in_dims(term: Size, box: Box) -> Size:
    """A term in the cycles and residues of `_forms`, written in the dims again."""
    parts = {part.name: part for part in symbols_of(term)}
    meanings: dict[Symbol, Size] = {}
    for symbol, pattern in box.items():
        if residue := parts.get(f"{symbol.name} residue"):
            meanings[residue] = remainder(symbol.expr, pattern.period)
        if cycle := parts.get(f"{symbol.name} cycle"):
            if len(pattern.residues) == 1 and isinstance(step := exact_quotient(term, cycle.expr), int):
                return floor_divide((symbol.expr - pattern.residues[0]) * step, pattern.period)
            meanings[cycle] = floor_divide(symbol.expr, pattern.period)
    return substitute(term, meanings)


def regular_box(truth: Truth, limits: Box, usual: Usual) -> Box | None:
    """A box within `limits`, around the most ordinary sizes that meet `truth`, throughout which it is proved."""
    if len(limits) > _MAX_DIMS:
        return None
    guesses = (guess(truth, limits, usual) for guess in (_through_ordinary_sizes, _multiples_of_strides))
    return next((box for box in guesses if box and holds_throughout(truth, box, usual.sizes)), None)


def _through_ordinary_sizes(truth: Truth, limits: Box, usual: Usual) -> Box | None:
    if (centre := _ordinary_sizes(truth, limits, usual)) is None:
        return None
    halves = (part for part in subformulas(truth) if isinstance(part, Real) and part.bits == 16)
    box, rounded = {}, {symbol for part in halves for symbol in part.symbols}
    for symbol, limit in limits.items():
        sizes = np.arange(1, (HALF_OVERFLOW if symbol in rounded else _AXIS_LENGTH) + 1)
        passes = Sweep({**centre, symbol: sizes})(truth) & Sweep({symbol: sizes})(limit.truth(symbol))
        find_pattern = _pattern_until_rounded if symbol in rounded else _pattern_through
        pattern = find_pattern(np.broadcast_to(passes, sizes.shape), centre[symbol])
        if pattern is None:
            return None
        if pattern.high is None:
            pattern = replace(pattern, high=limit.high)
        elif pattern.high != _last(limit) and substitute(truth, {symbol: _HUGE}) is not False:
            # The dim may grow if another does. That is a link between them, which no box states.
            return None
        box[symbol] = pattern
    is_within_limits = holds_throughout(all_of(limit.truth(dim) for dim, limit in limits.items()), box, usual.sizes)
    return _without_small_failures(truth, box, centre) if is_within_limits else None


def _last(pattern: Pattern) -> int | None:
    return pattern.high and next(pattern.from_size(pattern.high, -1))


def _ordinary_sizes(truth: Truth, limits: Box, usual: Usual) -> Sizes | None:
    """The least odd sizes that pass, of the square images if there are such."""
    squares = {width: height for height, width in usual.images if height in limits and width in limits}
    for tied in (squares, {}) if squares else ({},):
        free = [symbol for symbol in limits if symbol not in tied or tied[symbol] in (symbol, *tied)]
        count = min(_AXIS_LENGTH // 2, int(_SAMPLES ** (1 / max(1, len(set(free) - usual.batches)))))
        axes = [_least(limits[symbol], 4 if symbol in usual.batches else count) for symbol in free]
        grid = dict(zip(free, np.ix_(*axes), strict=True))
        grid |= {width: grid[height] for width, height in tied.items() if width not in grid}
        passes = Sweep(grid)(all_of([truth, *(limit.truth(symbol) for symbol, limit in limits.items())]))
        costs = np.where(passes, usual.oddness(grid), np.inf)
        best = np.unravel_index(costs.argmin(), costs.shape)
        if np.isfinite(costs[best]):
            return {symbol: int(np.broadcast_to(sizes, costs.shape)[best]) for symbol, sizes in grid.items()}
    return None


def _least(pattern: Pattern, count: int) -> list[int]:
    return list(islice(pattern.from_size(1, 1), count))


def _pattern_through(passes: NDArray[np.bool_], centre: int) -> Pattern | None:
    """The pattern that repeats at the end of `passes`, whose first entry is for size 1; or else the run at `centre`."""
    sizes, half = np.arange(1, len(passes) + 1), len(passes) // 2
    if centre > half:
        return None
    tail = passes[half:].tobytes()
    if not passes[half:].any():
        refused = sizes[~passes]
        return Pattern(int(refused[refused < centre].max(initial=0)) + 1, int(refused[refused > centre].min()) - 1)
    period = tail.find(tail[: half // 2], 1)
    if period < 0 or tail[period:] != tail[:-period]:
        return None
    is_residue = residues_among(sizes[half:][passes[half:]], period)
    residues, refused = np.flatnonzero(is_residue), sizes[is_residue[sizes % period] & ~passes]
    return _from(Pattern(period=period, residues=tuple(residues.tolist())), int(refused.max(initial=0)) + 1)


def _pattern_until_rounded(passes: NDArray[np.bool_], centre: int) -> Pattern | None:
    """The pattern of the small sizes, up to where float16 breaks it."""
    pattern = _pattern_through(passes[:_BEFORE_ROUNDING], centre)
    if pattern is None or pattern.high:
        return pattern
    sizes = np.arange(1, len(passes) + 1)
    refused = sizes[np.isin(sizes % pattern.period, pattern.residues) & ~passes & (sizes > _BEFORE_ROUNDING)]
    return replace(pattern, high=next(pattern.from_size(int(refused[0]) - 1, -1))) if refused.size else pattern


def _from(pattern: Pattern, low: int) -> Pattern:
    """The pattern from `low` up. One that loses nothing by that stays as it is."""
    first = next(pattern.from_size(low, 1), None)
    return pattern if first in (None, next(pattern.from_size(1, 1))) else replace(pattern, low=first or low)


def _without_small_failures(truth: Truth, box: Box, centre: Sizes) -> Box:
    """Dims that may each be small may not all be small at once, so their least sizes rise together."""
    axes = {symbol: _least(pattern, int(_SAMPLES ** (1 / max(2, len(box))))) for symbol, pattern in box.items()}
    grid = dict(zip(axes, np.ix_(*axes.values()), strict=True))
    failures = np.nonzero(~np.broadcast_to(Sweep(grid)(truth), tuple(map(len, axes.values()))))
    if not failures[0].size:
        return box
    places = zip(axes.items(), failures, strict=True)
    failing = {symbol: np.array(sizes)[place] for (symbol, sizes), place in places}
    # A failure is left out by any dim that is smaller there than at the centre.
    low = 1 + int(np.min([np.where(sizes < centre[dim], sizes, _HUGE) for dim, sizes in failing.items()], 0).max())
    return box if low > _HUGE else {dim: _from(pattern, min(low, centre[dim])) for dim, pattern in box.items()}


def _multiples_of_strides(truth: Truth, limits: Box, usual: Usual) -> Box | None:
    """For periods that are too long to sample."""
    strides = {symbol: _stride(truth, symbol) for symbol in limits}
    if any(limit != Pattern() for limit in limits.values()) or max(strides.values()) <= _AXIS_LENGTH // 4:
        return None
    return (
        {symbol: Pattern(period=stride) for symbol, stride in strides.items()}
        if max(strides.values()) < 2**31
        else None
    )


def _stride(truth: Truth, symbol: Symbol) -> int:
    strides: dict[Formula, int] = {}
    for part in subformulas(truth):
        divisor = part.divisor if isinstance(part, Quotient) and symbol in part.symbols else 1
        inner = math.lcm(*(strides[operand] for operand in part.operands))
        strides[part] = inner if isinstance(divisor, Expr) else inner * divisor
    return max(strides.values(), default=1)
