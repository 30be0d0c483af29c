"""The kinds of formula besides sums and symbols.

These classes only hold their parts. Build them with `arithmetic`, `logic` and `reals`, which simplify.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from shapeinf.dims.expr import Atom, Expr, Formula, Size


@dataclass(eq=False)
class Quotient(Atom):
    """`dividend // divisor`, rounded down."""

    dividend: Size
    divisor: Size


@dataclass(eq=False)
class Remainder(Atom):
    """`dividend % divisor`. A constant divisor is written as `a - b * (a // b)` instead, so that terms cancel."""

    dividend: Size
    divisor: Expr


@dataclass(eq=False)
class Extremum(Atom):
    function: Literal["min", "max"]
    choices: tuple[Size, ...]


@dataclass(eq=False)
class Choice(Atom):
    """`then if test else otherwise`."""

    test: Predicate
    then: Size
    otherwise: Size


@dataclass(eq=False)
class Rounded(Atom):
    function: Literal["floor", "ceil"]
    real: Real


RealOperation: TypeAlias = Literal["cast", "+", "-", "*", "/", "sqrt", "min", "max"]


@dataclass(eq=False)
class Real(Formula):
    """One floating-point operation, rounded to `bits` (16, 32 or 64)."""

    operation: RealOperation
    bits: int
    arguments: tuple[Real | Expr | float, ...]


LARGEST_HALF, HALF_OVERFLOW = 65504, 65536
"""A formula that overflows float16 stops at the second, so that it stays a number and keeps its order."""


class Predicate(Formula):
    """A truth value that depends on symbols."""

    def __bool__(self) -> bool:
        raise TypeError("this condition is undecided: ask `decide` instead of testing it")


@dataclass(eq=False)
class Comparison(Predicate):
    """`expr <operator> 0`."""

    expr: Expr
    operator: Literal["==", "!=", ">="]


@dataclass(eq=False)
class Junction(Predicate):
    operator: Literal["and", "or"]
    parts: tuple[Predicate, ...]


Truth: TypeAlias = bool | Predicate
Float: TypeAlias = float | Real
