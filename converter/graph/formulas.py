"""A size, a real or a condition as nodes that compute it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from converter.graph.builder import Array, Builder
from shapeinf.dims import reals
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Expr, Formula, Size, Symbol, all_terms
from shapeinf.dims.forms import Choice, Comparison, Extremum, Junction, Quotient, Real, Remainder, Rounded
from shapeinf.sites import Body, Site, sizes_of

_ON_REALS: dict[str, Callable[..., Array]] = {
    "cast": lambda x: x,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "sqrt": lambda x: x.builder.op("Sqrt", x),
    "min": Array.minimum,
    "max": Array.maximum,
}


class OutOfReach(Exception):
    """A formula has a symbol that no tensor at hand carries, as in a function, which cannot see the model's inputs."""


class Carrier(NamedTuple):
    """A tensor whose shape can be read once so many of its body's nodes have run."""

    after: int
    name: str
    shape: tuple[Size, ...]


class Reach:
    """For each dynamic dim, the first tensor of each shape that has it."""

    def __init__(self) -> None:
        self._bodies: dict[Body, tuple[dict[Site, int], dict[Size, list[Carrier]]]] = {}

    def carriers(self, site: Site, size: Size) -> Iterator[Carrier]:
        """Those that exist before a site, the earliest first."""
        if site.body.outer is not None and site.body.owner is not None:
            outer = self.carriers(site.body.owner, size)
            yield from (carrier for carrier in outer if not site.body.defines(carrier.name))
        places, by_size = self._index(site.body)
        yield from (carrier for carrier in by_size.get(size, ()) if carrier.after <= places[site])

    def _index(self, body: Body) -> tuple[dict[Site, int], dict[Size, list[Carrier]]]:
        if body not in self._bodies:
            places = {site: place for place, site in enumerate(body.sites)}
            written = ((place + 1, name) for site, place in places.items() for name in site.node.proto.output[:])
            by_size: dict[Size, list[Carrier]] = {}
            seen = set()
            for after, name in (*((0, name) for name in body.input_names), *written):
                if (shape := sizes_of(body.tensor(name))) and shape not in seen:
                    seen.add(shape)
                    for size in dict.fromkeys(size for size in shape if not isinstance(size, int)):
                        by_size.setdefault(size, []).append(Carrier(after, name, shape))
            self._bodies[body] = places, by_size
        return self._bodies[body]


class Formulas:
    """Writes formulas for one place in a graph. Each result has the shape [1], so that they join into vectors."""

    def __init__(self, builder: Builder[Array], carriers: Callable[[Size], Iterable[Carrier]]) -> None:
        self._builder, self._carriers = builder, carriers
        self._written: dict[Formula, Array] = {}

    def vector(self, values: Sequence[Any], dtype: DTypeLike = np.int64) -> Array:
        """Sizes, reals or conditions, and plain numbers between them."""
        if values and isinstance(values[0], Expr) and (whole := self._read(tuple(values))) is not None:
            return whole.to(dtype)
        kind = np.int64 if np.dtype(dtype).kind == "i" else dtype
        parts: list[Array] = []
        for is_formula, group in groupby(values, lambda value: isinstance(value, Formula)):
            run = list(group)
            parts += [self.of(value).to(kind) for value in run] if is_formula else [self._builder.array(run, kind)]
        return self._builder.joined(parts or [self._builder.array([], kind)]).to(dtype)

    def define(self, symbol: Symbol, value: Array) -> None:
        """For a symbol that is no tensor's dim."""
        self._written[symbol] = value

    def of(self, value: Formula | int) -> Array:
        if not isinstance(value, Formula):
            return self._builder.array([value], bool if isinstance(value, bool) else np.int64)
        if value not in self._written:
            self._written[value] = self._write(value)
        return self._written[value]

    def _read(self, sizes: tuple[Any, ...]) -> Array | None:
        """From the shape of a tensor that has these dims side by side."""
        for _, name, shape in self._carriers(sizes[0]):
            for start in range(len(shape) - len(sizes) + 1):
                if shape[start : start + len(sizes)] == sizes:
                    return self._builder.named(name, 0).lengths(range(start, start + len(sizes)), len(shape))
        return None

    def _write(self, formula: Formula) -> Array:
        of = self.of
        match formula:
            case Expr() if (length := self._read((formula,))) is not None:
                return length
            case Expr():
                return self._sum(formula)
            case Symbol():
                raise OutOfReach(formula.name)
            case Quotient(dividend, divisor):
                top, bottom = of(dividend), self._divisor(divisor)
                # ONNX's Div truncates, which rounds down only for operands of one sign.
                is_plain = bounds(dividend).low >= 0 and bounds(divisor).low >= 0
                return (top if is_plain else top - top % bottom) / bottom
            case Remainder(dividend, divisor):
                return of(dividend) % self._divisor(divisor)
            case Extremum(function, choices):
                return reduce(Array.maximum if function == "max" else Array.minimum, map(of, choices))
            case Choice(test, then, otherwise):
                return of(test).choose(of(then), of(otherwise))
            case Rounded(function, real):
                return self._builder.op(function.capitalize(), of(real)).to(np.int64)
            case Real(operation, bits, arguments):
                dtype = reals.PRECISIONS[bits]
                given = (
                    of(x).to(dtype) if isinstance(x, Formula) else self._builder.array([x], dtype) for x in arguments
                )
                return _ON_REALS[operation](*given)
            case Comparison(expr, relation):
                scale, base = expr.primitive()
                left, limit = of(base * abs(scale)), -expr.constant if scale > 0 else expr.constant
                if relation == ">=":
                    return left > limit - 1 if scale > 0 else left < limit + 1
                return left.equals(limit) if relation == "==" else ~left.equals(limit)
        assert isinstance(formula, Junction)
        return reduce(operator.and_ if formula.operator == "and" else operator.or_, map(of, formula.parts))

    def _sum(self, expr: Expr) -> Array:
        match expr.lone_atom:
            case atom, 1 if not expr.constant:
                return self.of(atom)
        total: Array | None = None
        for factors, times in sorted(all_terms(expr), key=lambda term: term[1] < 0):
            factor = times if total is None else abs(times)
            term = (
                reduce(operator.mul, (self.of(atom.expr) for atom in factors)) * factor if factors else self.of(factor)
            )
            total = term if total is None else total + term if times > 0 else total - term
        assert total is not None
        return total

    def _divisor(self, divisor: Size) -> Array:
        """Both sides of a choice are computed, and dividing by 0 on the side that is not taken would stop the run."""
        low, high = bounds(divisor)
        written = self.of(divisor)
        return (
            written if low > 0 or high < 0 else written.maximum(1) if low == 0 else written.equals(0).choose(1, written)
        )
