"""Formulas as Python expressions that a person can read."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shapeinf.dims.arithmetic import exact_quotient
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Expr, Formula, Size, Source, Symbol, all_terms, sort_key
from shapeinf.dims.forms import Choice, Comparison, Extremum, Junction, Quotient, Real, Remainder, Rounded
from shapeinf.dims.reals import PRECISIONS

FUNCTION_NAMES = frozenset({"min", "max", "abs", "floor", "ceil", "sqrt", "f16", "f32"})

_CHOICE, _OR, _AND, _COMPARISON, _SUM, _DIVISION, _PRODUCT, _NAME = range(8)


class _Text(NamedTuple):
    text: str
    binding: int = _NAME

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class Printer:
    """Prints formulas. Parts longer than `width` get a name, and an entry in `definitions`."""

    def __init__(self, reserved: Iterable[str] = (), width: int | None = None) -> None:
        self.definitions: dict[str, str] = {}
        self.data_symbols: dict[str, Symbol] = {}
        self._taken = {*reserved, *FUNCTION_NAMES}
        self._width = width
        self._printed: dict[Formula, tuple[_Text, set[str]]] = {}
        self._used: set[str] = set()
        self._names: dict[str, str] = {}

    def __call__(self, value: Formula | float) -> str:
        return self._print(value).text

    @contextmanager
    def recording(self) -> Iterator[set[str]]:
        """Collects the made-up names in what is printed meanwhile, with those in their definitions."""
        outer, self._used = self._used, set()
        try:
            yield self._used
        finally:
            self._used = outer

    def legend(self, names: Container[str]) -> list[str]:
        """The meaning of these made-up names."""
        return [f"{name} = {definition}" for name, definition in self.definitions.items() if name in names] + [
            f"{name} is data-dependent, and comes from {symbol.name}"
            for name, symbol in self.data_symbols.items()
            if name in names
        ]

    def _print(self, value: Formula | float) -> _Text:
        if not isinstance(value, Formula):
            return _Text(repr(value), _NAME if value >= 0 else _SUM)
        if value not in self._printed:
            with self.recording() as names:
                self._printed[value] = self._render(value), names
        text, names = self._printed[value]
        self._used |= names
        return text

    def _part(self, value: Formula | float) -> _Text:
        """A value as a part of a larger one: by name if it is long."""
        printed = self._print(value)
        if self._width is None or len(printed.text) <= self._width or printed.text.isidentifier():
            return printed
        assert isinstance(value, Formula)
        if printed.text not in self._names:
            self._names[printed.text] = name = self._new_name(min(value.symbols, key=sort_key))
            self.definitions[name] = printed.text
        self._used.add(self._names[printed.text])
        return _Text(self._names[printed.text])

    def _new_name(self, like: Symbol) -> str:
        stem = like.name[0].lower() if like.source is Source.INPUT else "n"
        name = next(name for number in itertools.count(1) if (name := f"{stem}{number}") not in self._taken)
        self._taken.add(name)
        self._used.add(name)
        return name

    def _call(self, function: str, *arguments: Formula | float) -> _Text:
        return _Text(f"{function}({', '.join(self._part(argument).text for argument in arguments)})")

    def _division(self, dividend: Size, operator: str, divisor: Size) -> _Text:
        top, bottom = self._part(dividend), self._part(divisor)
        return _Text(f"{top.within(_PRODUCT)} {operator} {bottom.within(_NAME)}", _DIVISION)

    def _render(self, formula: Formula) -> _Text:
        match formula:
            case Symbol(name, _, Source.INPUT):
                return _Text(name)
            case Symbol():
                name = self._new_name(formula)
                self.data_symbols[name] = formula
                return _Text(name)
            case Expr():
                return self._expr(formula)
            case Quotient(dividend, divisor):
                return self._division(dividend, "//", divisor)
            case Remainder(dividend, divisor):
                return self._division(dividend, "%", divisor)
            case Extremum(function, choices):
                return self._call(function, *choices)
            case Choice(test, then, otherwise):
                parts = [self._part(part).within(_OR) for part in (then, test, otherwise)]
                return _Text("{} if {} else {}".format(*parts), _CHOICE)
            case Rounded(function, real):
                return self._call(function, real)
            case Real():
                return self._real(formula)
            case Comparison():
                return self._comparison(formula)
        assert isinstance(formula, Junction)
        text = f" {formula.operator} ".join(self._print(part).within(_COMPARISON) for part in formula.parts)
        return _Text(text, _AND if formula.operator == "and" else _OR)

    def _expr(self, expr: Expr) -> _Text:
        match expr.lone_atom:
            case atom, 1 if not expr.constant:
                return self._print(atom)
            case Quotient(Expr() as dividend, int(divisor)), 1 if dividend.constant and expr.constant == -1:
                return self._division(dividend - divisor, "//", divisor)
            case Extremum(function, choices), 1 if -expr.constant in choices:
                return self._call(function, *(choice + expr.constant for choice in choices))
        if factors := _factored(expr):
            return _Text(" * ".join(self._part(factor).within(_PRODUCT) for factor in factors), _PRODUCT)
        return self._sum(self._terms(expr))

    def _terms(self, size: Size) -> list[tuple[list[_Text], int]]:
        """Each term's factors and coefficient, with `a - b * (a // b)` put back together as `a % b`."""
        for factors, times in all_terms(size):
            match factors:
                case (Quotient(Expr() as dividend, int(divisor)) as quotient,) if times % divisor == 0:
                    count = -times // divisor
                    rest = size - (dividend - quotient.expr * divisor) * count
                    if len(all_terms(rest)) < len(all_terms(size)) - 1 or isinstance(rest, int):
                        return [([self._division(dividend, "%", divisor)], count), *self._terms(rest)]
        return [([self._part(factor) for factor in factors], times) for factors, times in all_terms(size)]

    @staticmethod
    def _sum(terms: list[tuple[list[_Text], int]]) -> _Text:
        pieces: list[tuple[bool, _Text]] = []
        for factors, times in sorted(terms, key=lambda term: term[1] < 0):
            if abs(times) != 1 or not factors:
                factors = [_Text(str(abs(times))), *factors]
            product = _Text(" * ".join(factor.within(_PRODUCT) for factor in factors), _PRODUCT)
            pieces.append((times < 0, factors[0] if len(factors) == 1 else product))
        if not pieces:
            return _Text("0")
        (negative, first), *others = pieces
        if not negative and not others:
            return first
        text = f"-{first.within(_PRODUCT)}" if negative else first.within(_DIVISION)
        return _Text(text + "".join(f" {'-' if minus else '+'} {p.within(_DIVISION)}" for minus, p in others), _SUM)

    def _comparison(self, comparison: Comparison) -> _Text:
        expr, operator = comparison.expr, str(comparison.operator)
        if operator == ">=" and (edge := _only_value(comparison)) is not None:
            return _Text(f"{self._part(expr.terms[0][0][0]).within(_SUM)} == {edge}", _COMPARISON)
        terms = self._terms(expr)
        if all(times < 0 for factors, times in terms if factors):
            terms, operator = [(factors, -times) for factors, times in terms], operator.replace(">", "<")
        stays = [bool(factors) and times > 0 for factors, times in terms]
        left = [term for term, kept in zip(terms, stays, strict=True) if kept]
        right = [(factors, -times) for (factors, times), kept in zip(terms, stays, strict=True) if not kept]
        if operator == "==" and len(left) > len(right) and all(factors for factors, _ in right) and right:
            left, right = right, left
        return _Text(f"{self._sum(left).within(_SUM)} {operator} {self._sum(right).within(_SUM)}", _COMPARISON)

    def _real(self, real: Real) -> _Text:
        if real.operation in ("cast", "sqrt", "min", "max"):
            exact = (
                self._part(real.arguments[0])
                if real.operation == "cast"
                else self._call(real.operation, *real.arguments)
            )
        else:
            left, right = (self._operand(argument, real.bits).within(_NAME) for argument in real.arguments)
            exact = _Text(f"{left} {real.operation} {right}", _SUM)
        return exact if real.bits == 64 else _Text(f"f{real.bits}({exact.text})")

    def _operand(self, value: Real | Expr | float, bits: int) -> _Text:
        if isinstance(value, Formula) or bits == 64 or float(str(short := PRECISIONS[bits](value))) == value:
            return self._part(value)
        return _Text(f"f{bits}({short!s})")


def _only_value(comparison: Comparison) -> int | None:
    """`x <= 1` reads better as `x == 1` when x starts at 1."""
    match comparison.expr.lone_atom:
        case atom, -1 if bounds(atom).low == comparison.expr.constant:
            return comparison.expr.constant
    return None


def _factored(expr: Expr) -> list[Size] | None:
    """An expanded product such as `(h - 2) * (w - 2)`, as its factors."""
    (lead, lead_times), terms = expr.terms[0], dict(all_terms(expr))
    if len(lead) < 2 or len(terms) < 2:
        return None
    for place, atom in enumerate(lead):
        offset, left_over = divmod(terms.get(lead[:place] + lead[place + 1 :], 0), lead_times)
        rest = exact_quotient(expr, atom.expr + offset)
        if not left_over and isinstance(rest, Expr):
            scale, _ = rest.primitive()
            if scale > 1 and (reduced := exact_quotient(rest, scale)) is not None:
                return [scale, atom.expr + offset, reduced]
            return [atom.expr + offset, rest]
    return None


def show(value: Formula | float) -> str:
    """One formula in full."""
    return Printer()(value)
