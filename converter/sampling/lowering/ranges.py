"""The pairs of lengths that a dynamic axis is resized between, from the least input size up."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from converter.target import Ranges
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Size, Source, Symbol, sort_key, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, conjuncts, differ

_ANY_SIZE = range(1, 2**31)
_MOST_SIZES = 2**17
_MOST_PIXELS = 2**26
"""In all the outputs that are tried, which bounds the time. It allows every length up to 11,000."""
_MOST_PAIRS = 2**14


@dataclass(frozen=True)
class Scan:
    """How far a property of two lengths was found to hold."""

    symbols: tuple[Symbol, ...]
    failure: dict[Symbol, int] | None = None
    """The least sizes at which it does not."""
    holds_up_to: float = 0
    """For sizes of each symbol up to this one, within its range. Infinite if all were tried."""

    @property
    def is_proof(self) -> bool:
        return self.holds_up_to == math.inf


def scan(n: Size, m: Size, holds: Callable[[int, int], bool], ranges: Ranges, runs: Truth = True) -> Scan:
    """Both lengths follow from the input dims, so far fewer pairs can occur than two free lengths would give."""
    symbols = tuple(sorted(symbols_of(n) | symbols_of(m), key=sort_key))
    if not symbols or any(symbol.source is not Source.INPUT for symbol in symbols):
        return Scan(())
    allowed, count = [ranges.get(symbol.name, _ANY_SIZE) for symbol in symbols], int(_MOST_SIZES ** (1 / len(symbols)))
    untried = min((sizes[count] for sizes in allowed if len(sizes) > count), default=math.inf)
    grid = np.array(np.meshgrid(*(np.array(sizes[:count]) for sizes in allowed))).reshape(len(symbols), -1)
    grid = grid[:, np.argsort(grid.max(0), kind="stable")]
    sweep = Sweep(dict(zip(symbols, grid, strict=True)))
    own = all_of(part for part in conjuncts(runs) if symbols_of(part) <= {*symbols})
    before, after, does_run = np.broadcast_arrays(sweep(n), sweep(m), sweep(own))
    possible = np.flatnonzero(does_run & (before > 0) & (after > 0))
    firsts = np.unique(np.stack([before[possible], after[possible]]), axis=1, return_index=True)[1]
    pixels = 0
    for number, place in enumerate(possible[np.sort(firsts)]):
        reached, pixels = min(int(grid[:, place].max()), untried) - 1, pixels + int(after[place])
        if pixels > _MOST_PIXELS or number == _MOST_PAIRS:
            return Scan(symbols, None, reached)
        if not holds(int(before[place]), int(after[place])):
            return Scan(symbols, dict(zip(symbols, grid[:, place].tolist(), strict=True)), reached)
    return Scan(symbols, None, untried - 1)


def first_unequal(first: Size, second: Size, runs: Truth) -> Scan:
    """Where two formulas for one length first part."""
    return scan(first, second, lambda *_: False, {}, all_of([runs, differ(first, second)]))
