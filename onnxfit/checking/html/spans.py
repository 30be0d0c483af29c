"""Counts that the data may decide, as plain data, from which templates/spans.js gets their least and greatest."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from onnxfit.checking.html.formulas import FormulaTable
from shapeinf.dims.bounds import Bounds
from shapeinf.dims.expr import Expr, Formula, Product, Size, Source, Symbol, all_terms, sources_of, symbols_of
from shapeinf.dims.forms import Choice, Extremum, Quotient


class SpanTable:
    """Each row is an operation on intervals and its operands, which are earlier rows."""

    def __init__(self, formulas: FormulaTable, known: Bounds) -> None:
        self.rows: list[list[Any]] = []
        self._formulas, self._known = formulas, known
        self._places: dict[Formula | int | None, int] = {}
        self._limits: dict[Symbol, list[Size]] = defaultdict(list)
        for length, limit in _limits(known):
            self._limits[length].append(limit)

    def add(self, count: Formula | int | None) -> int:
        """None is a count of which nothing is known."""
        if count not in self._places:
            self.rows.append(["between", 0, None] if count is None else self._row(count))
            self._places[count] = len(self.rows) - 1
        return self._places[count]

    def _row(self, count: Formula | int) -> list[Any]:
        if (formula := self._formulas.add(count)) is not None:
            return ["exactly", formula]
        between = ["between", *(end if math.isfinite(end) else None for end in self._known.of(count))]
        if Source.INPUT not in sources_of(count) and self._limits.keys().isdisjoint(symbols_of(count)):
            return between
        match count:
            case Symbol():
                return between + [self._formulas.add(limit) for limit in self._limits[count]]
            case Expr() as total:
                return ["sum", *([self.add(times), *map(self.add, part)] for part, times in _by_data(total).items())]
            case Quotient(dividend, divisor):
                return ["//", self.add(dividend), self.add(divisor)]
            case Extremum(function, choices):
                return [function, *map(self.add, choices)]
            case Choice(test, then, otherwise):
                return ["if", self._formulas.add(test), self.add(then), self.add(otherwise)]
        return between


def _limits(known: Bounds) -> Iterator[tuple[Symbol, Size]]:
    """Each length that the data decides, with a size that it cannot exceed, as NonZero's cannot its input's."""
    for subject, (low, high) in known.assumed.items():
        lengths = [symbol for symbol in subject.symbols if symbol.source is not Source.INPUT]
        if isinstance(subject, Expr) and len(lengths) == 1:
            for slack in (sign * (subject - int(end)) for sign, end in ((1, low), (-1, high)) if math.isfinite(end)):
                if sources_of(limit := slack + lengths[0].expr) == {Source.INPUT}:
                    yield lengths[0], limit


def _by_data(total: Expr) -> dict[Product, Size]:
    """What each product that the data decides is multiplied by. `(N - 2) * n` must not become `N * n - 2 * n`."""
    multipliers: dict[Product, Size] = defaultdict(int)
    for factors, times in all_terms(total):
        by_data = tuple(factor for factor in factors if factor.sources != {Source.INPUT})
        multiplier: Size = times
        for factor in factors:
            multiplier *= 1 if factor in by_data else factor.expr
        multipliers[by_data] += multiplier
    return multipliers
