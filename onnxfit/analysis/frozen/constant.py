"""What every detector yields."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from shapeinf.dims.expr import Size, Source, Symbol, sort_key, symbols_of
from shapeinf.dims.handle import Origin
from shapeinf.sites import Site


@dataclass(frozen=True, kw_only=True)
class FrozenConstant:
    """A constant that stands where a size should follow a dynamic dim."""

    site: Site
    """The node at which it takes effect."""
    operand: int | str | None
    """The position of the input, or the name of the attribute, that holds it. None if it acts from further away."""
    index: int | None = None
    """Its place among the operand's values. None if it is not one of them, but the length of an axis."""
    value: int
    origin: Origin | None = None
    """The tensor that stores it. An attribute has none."""
    dim: Symbol
    stands_for: Size | None = None
    """The size that belongs in its place, where the graph shows that."""
    effect: str
    """Words that complete "N is declared dynamic, but"."""
    held_at: int | None = None
    """The one size of the dim that runs, if the others fail."""
    is_trip_count: bool = False
    """Whether it is stored nowhere, but is the number of times that a loop's body was copied."""


def input_dims(*sizes: Size) -> set[Symbol]:
    return {symbol for size in sizes for symbol in symbols_of(size) if symbol.source is Source.INPUT}


def in_order(dims: Iterable[Symbol]) -> list[Symbol]:
    return sorted(dims, key=sort_key)


def in_target(
    site: Site, operand: int, axis: int, dim: Symbol, effect: str, stands_for: Size | None = None
) -> FrozenConstant:
    """The constant that a node's target shape, its input `operand`, gives to an axis of its output."""
    output = site.output()
    assert output is not None
    length = output.shape[axis]
    assert length.constant is not None
    axes = [place % output.rank for place in site.attribute("axes") or range(output.rank)]
    return FrozenConstant(
        site=site,
        operand=operand,
        index=axes.index(axis) if axis in axes else None,
        value=length.constant,
        origin=length.origin,
        dim=dim,
        stands_for=stands_for,
        effect=effect,
    )
