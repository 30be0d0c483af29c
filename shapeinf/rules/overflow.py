"""Sizes that overflow float16. A formula does not follow infinity, so it is used only where none arises."""

from __future__ import annotations

from collections.abc import Iterator

from shapeinf.dims import reals
from shapeinf.dims.expr import Formula, Source, sources_of
from shapeinf.dims.forms import LARGEST_HALF, Float, Real, Truth
from shapeinf.dims.logic import at_most
from shapeinf.engine.context import Context
from shapeinf.values import Tensor

_LARGEST_ROUNDED_DOWN = 65519


def require_no_overflow(ctx: Context, *tensors: Tensor) -> None:
    """For a node that makes integers of floats: ONNX defines none for infinity."""
    for element in (element for tensor in tensors for element in tensor.symbolic_elements):
        if isinstance(element, Real) and sources_of(element) == {Source.INPUT}:
            for limit in _limits(ctx, element):
                ctx.expect(limit, "a size that passes through float16 must not overflow")


def stays_finite(ctx: Context, value: Float) -> bool:
    return reals.is_finite(value) and all(map(ctx.decide, _limits(ctx, value)))


def keeps_order(ctx: Context, first: Float, second: Float) -> bool:
    """Whether the formulas compare as the values do."""
    return all(
        ctx.decide(limit)
        for value, other in ((first, second), (second, first))
        for limit in _limits(ctx, value, is_capped=_is_small(other))
    )


def _is_small(value: Formula | float) -> bool:
    return not isinstance(value, Formula) and abs(value) <= LARGEST_HALF


def _limits(ctx: Context, value: Float, is_capped: bool = False) -> Iterator[Truth]:
    """What keeps each float16 step finite, inner ones first. A value that is capped may overflow."""
    seen: set[tuple[Formula, bool]] = set()

    def visit(part: Formula | float, is_capped: bool) -> Iterator[Truth]:
        if not isinstance(part, Formula) or (part, is_capped) in seen:
            return
        seen.add((part, is_capped))
        operation = part.operation if isinstance(part, Real) else None
        caps = isinstance(part, Real) and operation == "min" and any(map(_is_small, part.arguments))
        for operand in part.operands:
            yield from visit(operand, caps or (is_capped and operation in ("cast", "min", "max")))
        if isinstance(part, Real) and part.bits == 16:
            whole = reals.as_whole(part.arguments[0]) if operation == "cast" else None
            size = reals.to_integer("floor", part) if whole is None else whole
            most = LARGEST_HALF if whole is None else _LARGEST_ROUNDED_DOWN
            low, high = ctx.trail.facts.of(part)
            if low < -LARGEST_HALF:
                yield at_most(-most, size)
            if high > LARGEST_HALF and not is_capped:
                yield at_most(size, most)

    return visit(value, is_capped)
