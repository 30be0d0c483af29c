"""Operators that read or write a tensor at positions given by another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapeinf.dims.expr import Source, sources_of
from shapeinf.dims.handle import handle_of, product
from shapeinf.engine.context import Context, Unresolved
from shapeinf.engine.registry import shape_rule
from shapeinf.engine.values import Array, Shape, Span, Tensor
from shapeinf.limits import MAX_FOLDED_ELEMENTS
from shapeinf.rules.folding import rearranged


def require_in_range(ctx: Context, indices: Tensor, shape: Shape, axes: Sequence[int]) -> None:
    """Require the indices to lie on these axes: one axis for all, or one for each position of their last axis.

    Indices that depend on data are the caller's affair, unless the axis is empty.
    """
    used = ctx.has_elements(indices.shape)
    for place, axis in enumerate(axes):
        length = shape[axis]
        ctx.at_most(1, length, "an empty axis cannot be indexed", axis=axis, when=used)
        for least, greatest in _extremes(ctx, indices, place, len(axes)):
            if sources_of(greatest.size) | sources_of(least.size) <= {Source.INPUT, Source.ITERATION}:
                ctx.at_most(greatest + 1, length, "the indices need an axis at least this long", axis=axis, when=used)
                ctx.at_most(-least, length, "the indices need an axis at least this long", axis=axis, when=used)


def _extremes(ctx: Context, indices: Tensor, place: int, columns: int) -> list[Span]:
    if len(indices.spans) == columns:
        return [indices.spans[place]]
    if (numbers := indices.numbers) is not None:
        column = numbers.reshape(-1, columns)[:, place]
        return [Span(handle_of(int(column.min())), handle_of(int(column.max())))] if column.size else []
    elements = indices.values
    return [] if elements is None else [Span(each, each) for each in elements.reshape(-1, columns)[:, place]]


@shape_rule("Gather")
def gather(ctx: Context, data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = ctx.axis(axis, data.rank)
    require_in_range(ctx, indices, data.shape, [axis])
    shape = data.shape.replace(axis, *indices.shape)
    if not shape.holds_at_most(MAX_FOLDED_ELEMENTS) or (positions := indices.numbers) is None:
        return Tensor(shape)
    return rearranged(ctx, shape, lambda array: np.take(array, positions, axis), data)


def _require_elementwise_indices(ctx: Context, data: Tensor, indices: Tensor, axis: int) -> int:
    shape = ctx.shape(indices, data.rank, "the indices")
    axis = ctx.axis(axis, data.rank)
    for place, (dim, length) in enumerate(zip(shape, data.shape, strict=True)):
        if place != axis:
            ctx.at_most(dim, length, "the indices must not be larger than the data on other axes", axis=place)
    require_in_range(ctx, indices, data.shape, [axis])
    return axis


def _coordinates(positions: Array, axis: int) -> tuple[Any, ...]:
    grid = np.indices(positions.shape)
    return (*grid[:axis], positions, *grid[axis + 1 :])


@shape_rule("GatherElements")
def gather_elements(ctx: Context, data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = _require_elementwise_indices(ctx, data, indices, axis)
    if (positions := indices.numbers) is None:
        return Tensor(indices.shape)
    return rearranged(ctx, indices.shape, lambda array: array[_coordinates(positions, axis)], data)


@shape_rule("Scatter", "ScatterElements")
def scatter_elements(
    ctx: Context, data: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    axis = _require_elementwise_indices(ctx, data, indices, axis)
    ctx.same_shape(
        indices.shape, ctx.shape(updates, data.rank, "the updates"), "the updates must be shaped like the indices"
    )
    if reduction != "none" or (positions := indices.numbers) is None:
        return Tensor(data.shape)
    return _written(ctx, data, _coordinates(positions, axis), updates)


def _index_depth(ctx: Context, data: Tensor, indices: Tensor, batch_dims: int) -> int:
    ctx.expect(indices.rank > batch_dims >= 0, f"the indices need more than {batch_dims} axes")
    depth = indices.shape[-1].constant
    if depth is None:
        raise Unresolved("the last axis of the indices has no constant length")
    ctx.expect(depth + batch_dims <= data.rank, f"{depth} indices are too many for data of rank {data.rank}")
    require_in_range(ctx, indices, data.shape, range(batch_dims, batch_dims + depth))
    return depth


@shape_rule("GatherND")
def gather_nd(ctx: Context, data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    depth = _index_depth(ctx, data, indices, batch_dims)
    if batch_dims:
        # onnxruntime deals the lookups out evenly to the data's batches, and does not compare the batch axes.
        batches, used = product(data.shape[:batch_dims]), ctx.has_elements(indices.shape[:-1])
        ctx.at_most(1, batches, "an empty batch cannot be indexed", when=used)
        ctx.divides(batches, product(indices.shape[:-1]), "each batch needs as many indices", when=used)
    shape = Shape([*indices.shape[:-1], *data.shape[batch_dims + depth :]])
    if batch_dims or not depth or (positions := indices.numbers) is None:
        return Tensor(shape)
    return rearranged(ctx, shape, lambda array: array[tuple(np.moveaxis(positions, -1, 0))], data)


@shape_rule("ScatterND")
def scatter_nd(ctx: Context, data: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if indices.known_shape is None or updates.known_shape is None:
        return Tensor(data.shape)
    depth = _index_depth(ctx, data, indices, 0)
    ctx.same_shape(updates.shape, [*indices.shape[:-1], *data.shape[depth:]], "the updates must fit the indexed part")
    if reduction != "none" or not depth or (positions := indices.numbers) is None:
        return Tensor(data.shape)
    return _written(ctx, data, tuple(np.moveaxis(positions, -1, 0)), updates)


def _written(ctx: Context, data: Tensor, places: tuple[Any, ...], updates: Tensor) -> Tensor:
    def write(array: Array, new: Array) -> Array:
        copy = array.copy()
        copy[places] = new if new.ndim else new.item()
        return copy

    return rearranged(ctx, data.shape, write, data, updates)
