"""Lengths that are a multiple or a fraction of a dim."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from shapeinf.conditions.periodic import period_of
from shapeinf.dims.arithmetic import ceil_divide, floor_divide
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Expr, Size, Symbol, subformulas
from shapeinf.dims.forms import Truth

_ROUND_SIZE = 2**8 * 3 * 5 * 7
"""Stands in for the period of a length that is computed in floats."""
_LARGE = 4096
"""Past the sizes at which a max or a broadcast makes a length irregular."""


def ratio_of(length: Size, symbol: Symbol) -> Fraction | None:
    """`length / symbol`, if that is one number at all sizes that need no rounding."""
    period = period_of(length, symbol) or _ROUND_SIZE
    sizes = [period * (_LARGE // period + step) for step in (1, 2, 3)]
    ratios = {Fraction(int(Sweep({symbol: size})(length)), size) for size in sizes}
    return ratios.pop() if len(ratios) == 1 and min(ratios) > 0 else None


def only_rounds(length: Size, symbol: Symbol, ratio: Fraction, runs: Truth) -> bool:
    """Whether small sizes that run pass the ratio by no more than large ones. If not, a branch treats them apart."""
    at = Sweep({symbol: (sizes := np.arange(1, 2 * _LARGE))})
    excess = at(length) - at(scaled_up(symbol.expr, ratio))
    return not np.any(at(runs) & (sizes < _LARGE) & (excess > max(excess[_LARGE:].max(), 0)))


def is_flat(length: Size) -> bool:
    """Whether it counts the positions of several axes."""
    parts = (part for part in subformulas(length) if isinstance(part, Expr))
    return any(len(factors) > 1 for part in parts for factors, _ in part.terms)


def scaled_up(size: Size, ratio: Fraction) -> Size:
    return ceil_divide(size * ratio.numerator, ratio.denominator)


def scaled_down(size: Size, ratio: Fraction) -> Size:
    return floor_divide(size * ratio.numerator, ratio.denominator)
