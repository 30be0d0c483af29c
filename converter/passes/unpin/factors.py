"""An axis as the factors that it was merged from, each with its length in the file and as a formula."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from converter.graph.builder import Array
from shapeinf.dims.arithmetic import exact_quotient, floor_divide
from shapeinf.dims.expr import Size, multiply


class Factor(NamedTuple):
    old: Size
    new: Size


Axis: TypeAlias = tuple[Factor, ...]
"""The outermost first."""


def fixed(length: Size) -> Axis:
    return (Factor(length, length),)


def old_length(axis: Axis) -> Size:
    return axis[0].old if len(axis) == 1 else multiply(factor.old for factor in axis)


def new_length(axis: Axis) -> Size:
    return axis[0].new if len(axis) == 1 else multiply(factor.new for factor in axis)


def is_free(axis: Axis) -> bool:
    return axis[0].old != axis[0].new if len(axis) == 1 else any(old != new for old, new in axis)


class AxisFlow(NamedTuple):
    """A tensor of the new graph, and what became of each axis that it had in the file."""

    array: Array
    axes: tuple[Axis, ...]

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(map(new_length, self.axes))

    @property
    def is_free(self) -> bool:
        return any(map(is_free, self.axes))


def regrouped(
    axes: Iterable[Axis], lengths: Sequence[Size], outer_is_free: Callable[[int, Size], bool]
) -> tuple[Axis, ...] | None:
    """The axes after a reshape to these old lengths. None if one of them cuts across a free factor.

    Where an axis takes the outer part of a free factor and leaves some length over, `outer_is_free` is asked.
    """
    waiting, result = _merged(axes), []
    for axis, length in enumerate(lengths):
        taken = [waiting.popleft()] if length == 1 and waiting and waiting[0].old == 1 else []
        while length != 1 and waiting:
            old, new = waiting.popleft()
            if (left := exact_quotient(length, old)) is not None:
                taken.append(Factor(old, new))
                length = left
            elif (rest := exact_quotient(old, length)) is not None:
                is_outer = old != new and outer_is_free(axis, rest)
                taken.append(Factor(length, floor_divide(new, rest) if is_outer else length))
                waiting.appendleft(Factor(rest, rest if is_outer or old == new else floor_divide(new, length)))
                length = 1
            else:
                return None
        result.append(tuple(taken) or fixed(length))
    if waiting and result:
        result[-1] += tuple(waiting)
    return None if waiting and not result else tuple(result)


def _merged(axes: Iterable[Axis]) -> deque[Factor]:
    """All factors in order, with each run of fixed ones as one."""
    factors: deque[Factor] = deque()
    for old, new in (factor for axis in axes for factor in axis if factor != (1, 1)):
        if old == new and factors and factors[-1].old == factors[-1].new:
            old = new = factors.pop().old * old
        factors.append(Factor(old, new))
    return factors
