"""Requirements on every element of a tensor of any size, such as that indices lie on their axis.

The element is read at a symbolic position. The values that it really takes at the ends of each axis, and where its
formula turns, give conditions that the sizes must meet. If those do not cover the positions between, the rest stays
an open requirement: nothing is dropped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from shapeinf.dims.arithmetic import remainder
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, Symbol, sort_key, sources_of, subformulas, symbols_of
from shapeinf.dims.facts import Facts
from shapeinf.dims.forms import Choice, Comparison, Extremum, Junction, Quotient, Remainder, Truth
from shapeinf.dims.handle import DimensionHandle, derived, handle_of
from shapeinf.dims.logic import all_of, at_most, implies, less, negate
from shapeinf.dims.monotony import trend
from shapeinf.engine.context import Context
from shapeinf.engine.elements import ElementReader, follows_sizes, sweep_over
from shapeinf.engine.state import Unpadded
from shapeinf.limits import MAX_SWEPT_ELEMENTS
from shapeinf.pairs import Requirement
from shapeinf.values import INDEX_TYPES, Shape, Tensor, is_from_data

_CLIP_DEPTH = 3
_MAX_SPLITS = 7
_MAX_LISTED = 16
_MAX_SAMPLES = 128
_OF_SIZES = {Source.INPUT, Source.ITERATION}


class Demand(NamedTuple):
    """What each element must meet."""

    reason: str
    holds: Callable[[DimensionHandle], Truth]
    require: Callable[[DimensionHandle, Truth], None]
    """Records it for one value, which the tensor holds where the condition is true."""
    is_interval: bool = True
    """Whether the least and the greatest element settle it."""


def require_everywhere(ctx: Context, tensor: Tensor, demand: Demand, column: int | None = None) -> None:
    """Require something of all elements of an integer tensor, or of those at one position of its last axis."""
    used = ctx.has_elements(tensor.shape)
    if used is False:
        return
    if (listed := _listed(tensor, demand, column)) is not None:
        for value in listed:
            demand.require(value, used)
        return
    if tensor.dtype not in INDEX_TYPES:
        ctx.leave_to_values(demand.reason, tensor)
        return

    def read(reader: ElementReader) -> DimensionHandle:
        index = reader.anywhere(tensor.shape if column is None else Shape(tensor.shape[:-1]))
        return handle_of(reader.element(tensor, index if column is None else (*index, handle_of(column))))

    # Clipped values are safe whatever they were before, and that can be costly to work out.
    if ctx.trail.facts.decide(demand.holds(read(ElementReader(ctx, _CLIP_DEPTH)))):
        return
    reader = ElementReader(ctx)
    values = _Values(ctx, reader, read(reader), used)
    for name, fill in reader.unpadded.items():
        ctx.workspace.unpadded.setdefault(name, Unpadded(ctx.node, fill))
    claim = demand.holds(values.element)
    if values.all_meet(claim):
        return
    if values.depend_on_data:
        ctx.leave_to_data(demand.reason)
    elif (swept := values.swept(claim)) is not None:
        for value in swept:
            demand.require(value, used)
    else:
        for count, (value, is_held) in enumerate(values.samples(claim, demand.is_interval)):
            if count == 1 and values.all_meet(claim):  # the greatest usually says it all
                return
            demand.require(value, all_of([used, is_held]))
            values.facts.assume(implies(is_held, demand.holds(value)))
        if not values.all_meet(claim):
            rest = implies(all_of([used, values.on_their_axes]), claim)
            ctx.trail.requirements.append(
                Requirement(node=ctx.node, reason=demand.reason, guard=ctx.trail.guard, claim=rest)
            )


def extreme(ctx: Context, tensor: Tensor, direction: int) -> DimensionHandle | None:
    """The greatest element of an integer tensor that is not empty, or with -1 the least, if it lies at a corner."""
    reader = ElementReader(ctx)
    values = _Values(ctx, reader, reader.element(tensor, reader.anywhere(tensor.shape)), True)
    size = values.corner(direction)
    return None if size is None or reader.unpadded else derived(size, values.element)


def _listed(tensor: Tensor, demand: Demand, column: int | None) -> list[DimensionHandle] | None:
    """The values that settle it, where the tensor's values are known one by one."""
    if (numbers := tensor.numbers) is not None:
        chosen = numbers if column is None else numbers[..., column]
        kept = (
            chosen.flat
            if chosen.size == 1
            else (chosen.max(), chosen.min())
            if demand.is_interval
            else np.unique(chosen)
        )
        return [handle_of(number) for number in dict.fromkeys(map(int, kept))]
    if tensor.dtype in INDEX_TYPES and tensor.values is not None and follows_sizes(tensor):
        return list((tensor.values if column is None else tensor.values[..., column]).flat)
    return None


class _Values:
    """The values that an element takes as its position runs over the tensor."""

    def __init__(self, ctx: Context, reader: ElementReader, element: DimensionHandle, used: Truth) -> None:
        self.element = derived(reader.resolved(element.size), element)
        self.facts = ctx.trail.facts.copy()
        self.facts.assume(used)
        self._lookups = reader.lookups_in(self.element.size)
        places = [place for lookup in self._lookups.values() for place in lookup.places]
        symbols = set(symbols_of(self.element.size)).union(*map(symbols_of, places))
        self._lengths = {symbol: length.size for symbol, length in reader.positions.items() if symbol in symbols}
        self._symbols = symbols.union(*map(symbols_of, self._lengths.values()))

    @property
    def depend_on_data(self) -> bool:
        return any(map(is_from_data, self._symbols))

    @property
    def on_their_axes(self) -> Truth:
        return all_of(less(symbol.expr, length) for symbol, length in self._lengths.items())

    def all_meet(self, claim: Truth) -> bool:
        """Whether bounds prove it for every position, taking each side of a choice on its own."""

        def proves(claim: Truth, facts: Facts, splits: int) -> bool:
            if self._holds_at_worst(claim, facts):
                return True
            claim = substitute(claim, {}, facts)
            test = next(_tests(claim), None)
            if test is None or not splits:
                return self._holds_at_worst(claim, facts)
            return all(proves(claim, _assuming(facts, side), splits - 1) for side in (test, negate(test)))

        return proves(claim, self.facts, _MAX_SPLITS)

    def corner(self, direction: int) -> Size | None:
        size = self._furthest(self.element.size, direction, self.facts)
        return size if not self._lookups and sources_of(size) <= _OF_SIZES else None

    def swept(self, claim: Truth) -> list[DimensionHandle] | None:
        """Where all lengths are numbers, every position is tried. Returns the value that fails worst, if any does."""
        lengths = Shape(map(DimensionHandle, self._lengths.values())).static
        is_closed = not self._others and symbols_of(claim) <= self._symbols
        if lengths is None or not is_closed or math.prod(lengths) > MAX_SWEPT_ELEMENTS:
            return None
        sweep = sweep_over(dict(zip(self._lengths, lengths, strict=True)), self._lookups)
        values, passes = np.broadcast_arrays(sweep(self.element.size), sweep(claim))
        failing = values[~passes]
        return [derived(int(failing[np.abs(failing).argmax()]), self.element)] if failing.size else []

    def samples(self, claim: Truth, is_interval: bool) -> Iterator[tuple[DimensionHandle, Truth]]:
        """Values that it takes, as formulas of the sizes, each with the condition under which it does."""
        corners = [self.corner(direction) for direction in (1, -1)]
        found: dict[tuple[Size, Truth], None] = {(size, True): None for size in corners if size is not None}
        if None in corners or not is_interval:
            marks = product(*(self._landmarks(symbol, claim) for symbol in self._lengths))
            for places in islice(marks, _MAX_SAMPLES):
                point = dict(zip(self._lengths, places, strict=True))
                inside = [all_of([at_most(0, place), less(place, self._lengths[key])]) for key, place in point.items()]
                found[self._at(point), self.facts.simplified(all_of(inside))] = None
        for size, is_held in found:
            if is_held is not False and sources_of(size) <= _OF_SIZES:
                yield derived(size, self.element), is_held

    @property
    def _others(self) -> set[Symbol]:
        return self._symbols - self._lengths.keys() - self._lookups.keys()

    def _at(self, point: Mapping[Symbol, Size]) -> Size:
        known = dict(point)
        for symbol, (table, index) in self._lookups.items():
            places = Shape(DimensionHandle(substitute(position, known)) for position in index).static
            if places is not None:
                known[symbol] = int(table.flat[np.ravel_multi_index(places, table.shape, mode="clip")])
        return substitute(self.element.size, known)

    def _landmarks(self, symbol: Symbol, claim: Truth) -> list[Size]:
        """The positions on one axis at which the claim is most likely to fail."""
        length = self._lengths[symbol]
        if isinstance(length, int) and length <= _MAX_LISTED:
            return list(range(length))
        at_start = dict.fromkeys(self._lengths, 0)

        def line(size: Size) -> tuple[Size, int] | None:
            start = substitute(size, at_start)
            slope = substitute(size, at_start | {symbol: 1}) - start
            return (start, slope) if isinstance(slope, int) and abs(slope) == 1 else None

        marks: list[Size] = [0, length - 1]
        for table, index in self._lookups.values():
            for flat in (table.argmin(), table.argmax()):
                for position, place in zip(index, np.unravel_index(flat, table.shape), strict=True):
                    marks += [(int(place) - found[0]) * found[1]] if (found := line(position)) else []
        for part in (*subformulas(self.element.size), *subformulas(claim)):
            match part:
                case Comparison(expr) if found := line(expr):
                    marks += [-found[0] * found[1] + step for step in (-1, 0, 1)]
                case Extremum(_, (first, second, *_)) if found := line(first - second):
                    marks.append(-found[0] * found[1])
                case Quotient(dividend, divisor) | Remainder(dividend, divisor) if found := line(dividend):
                    marks += [remainder((edge - found[0]) * found[1], divisor) for edge in (-1, 0)]
        return [mark for mark in dict.fromkeys(marks) if sources_of(mark) <= _OF_SIZES]

    def _holds_at_worst(self, claim: Truth, facts: Facts) -> bool:
        if (answer := facts.decide(claim)) is not None:
            return answer
        if isinstance(claim, Junction):
            return (all if claim.operator == "and" else any)(self._holds_at_worst(part, facts) for part in claim.parts)
        assert isinstance(claim, Comparison)
        if claim.operator == "==":
            return False
        sides = [claim.expr] if claim.operator == ">=" else [claim.expr - 1, -claim.expr - 1]
        return any(facts.decide(at_most(0, self._furthest(side, -1, facts))) for side in sides)

    def _furthest(self, size: Size, direction: int, facts: Facts) -> Size:
        """The size with each position and table entry at the end that makes it greatest, or with -1 least."""
        for symbol in sorted(symbols_of(size) & {*self._lengths, *self._lookups}, key=sort_key):
            if way := trend(size, symbol, facts):
                last = self._lengths[symbol] - 1 if symbol in self._lengths else int(symbol.high)
                size = substitute(size, {symbol: last if way == direction else int(symbol.low)}, facts)
        return size


def _tests(claim: Truth) -> Iterator[Comparison]:
    """The comparisons that choose between values, outermost first."""
    for part in reversed(subformulas(claim)):
        if isinstance(part, Choice):
            yield from (test for test in reversed(subformulas(part.test)) if isinstance(test, Comparison))


def _assuming(facts: Facts, truth: Truth) -> Facts:
    narrower = facts.copy()
    narrower.assume(truth)
    return narrower
