"""Operators that read or write a tensor at positions given by another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from shapeinf.dims.forms import Truth
from shapeinf.dims.handle import DimensionHandle, handle_of, product
from shapeinf.dims.logic import all_of, implies
from shapeinf.engine.context import Context, Unresolved
from shapeinf.engine.elements import Element, ElementReader, Index
from shapeinf.engine.registry import shape_rule
from shapeinf.limits import MAX_FOLDED_ELEMENTS
from shapeinf.rules.arithmetic import cast
from shapeinf.rules.everywhere import Demand, require_everywhere
from shapeinf.rules.folding import chosen, picked, rearranged, spelled_out, with_formula
from shapeinf.rules.operands import require_rank, require_shape
from shapeinf.values import FLOAT_BITS, INDEX_TYPES, NumpyArray, Shape, Tensor


def require_in_range(
    ctx: Context, indices: Tensor, shape: Shape, axes: Sequence[int], ignored: int | None = None
) -> None:
    """Require the indices to lie on these axes: one axis for all, or one for each position of their last axis."""
    if len(axes) == 1 and _is_one_position_within(indices, shape[axes[0]].constant):
        return
    used = ctx.has_elements(indices.shape)
    for place, axis in enumerate(axes):
        ctx.at_most(1, shape[axis], "an empty axis cannot be indexed", axis=axis, when=used)
        require_everywhere(ctx, indices, _on_axis(ctx, shape[axis], axis, ignored), place if len(axes) > 1 else None)


def _is_one_position_within(indices: Tensor, length: int | None) -> bool:
    """Most Gathers pick one dim from a shape, which needs no reasoning."""
    numbers = indices.numbers if length and indices.shape.holds_at_most(1) else None
    return bool(length and numbers is not None and numbers.size == 1 and -length <= numbers.item() < length)


def _on_axis(ctx: Context, length: DimensionHandle, axis: int, ignored: int | None) -> Demand:
    def counts(index: DimensionHandle) -> Truth:
        return ignored is None or index.differs(ignored)

    def holds(index: DimensionHandle) -> Truth:
        return implies(counts(index), all_of([index < length, -index <= length]))

    def require(index: DimensionHandle, when: Truth) -> None:
        reason = "the indexed axis must be long enough for the indices"
        for needed in (index + 1, -index):
            ctx.at_most(needed, length, reason, axis=axis, when=all_of([when, counts(index)]))

    return Demand("the indices must be in range", holds, require, is_interval=ignored is None)


def _from_start(ctx: Context, position: DimensionHandle, length: DimensionHandle) -> DimensionHandle:
    return ctx.choose(position < 0, position + length, position)


@shape_rule("Gather")
def gather(ctx: Context, data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = ctx.axis(axis, data.rank)
    require_in_range(ctx, indices, data.shape, [axis])
    shape = data.shape.replace(axis, *indices.shape)

    def origin(reader: ElementReader, index: Index) -> Index:
        position = reader.element(indices, index[axis : axis + indices.rank])
        return (*index[:axis], _from_start(ctx, position, data.shape[axis]), *index[axis + indices.rank :])

    result = Tensor(shape, data.dtype)
    if shape.holds_at_most(MAX_FOLDED_ELEMENTS) and (positions := indices.numbers) is not None:
        result = rearranged(ctx, shape, lambda array: array.take(positions, axis), data)
    return spelled_out(ctx, picked(result, data, origin)) if indices.dtype in INDEX_TYPES else result


def _require_elementwise_indices(ctx: Context, data: Tensor, indices: Tensor, axis: int) -> int:
    shape = ctx.shape(indices, data.rank, "the indices")
    axis = ctx.axis(axis, data.rank)
    for place, (dim, length) in enumerate(zip(shape, data.shape, strict=True)):
        if place != axis:
            ctx.at_most(dim, length, "the indices must not be larger than the data on other axes", axis=place)
    require_in_range(ctx, indices, data.shape, [axis])
    return axis


def _coordinates(positions: NumpyArray, axis: int) -> tuple[Any, ...]:
    grid = np.indices(positions.shape)
    return (*grid[:axis], positions, *grid[axis + 1 :])


@shape_rule("GatherElements")
def gather_elements(ctx: Context, data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = _require_elementwise_indices(ctx, data, indices, axis)

    def origin(reader: ElementReader, index: Index) -> Index:
        return (*index[:axis], _from_start(ctx, reader.element(indices, index), data.shape[axis]), *index[axis + 1 :])

    result = Tensor(indices.shape, data.dtype)
    if (positions := indices.numbers) is not None:
        result = rearranged(ctx, indices.shape, lambda array: array[_coordinates(positions, axis)], data)
    return picked(result, data, origin) if indices.dtype in INDEX_TYPES else result


@shape_rule("Scatter", "ScatterElements")
def scatter_elements(
    ctx: Context, data: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    axis = _require_elementwise_indices(ctx, data, indices, axis)
    ctx.same_shape(
        indices.shape, ctx.shape(updates, data.rank, "the updates"), "the updates must be shaped like the indices"
    )
    if reduction != "none":
        return Tensor(data.shape)
    return _written(ctx, data, indices, lambda positions: _coordinates(positions, axis), updates)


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
        ctx.divides(batches, product(indices.shape[:-1]), "each batch needs the same number of indices", when=used)
    shape = Shape([*indices.shape[:-1], *data.shape[batch_dims + depth :]])
    if batch_dims or not depth or indices.dtype not in INDEX_TYPES:
        return Tensor(shape)

    def origin(reader: ElementReader, index: Index) -> Index:
        row, rest = index[: indices.rank - 1], index[indices.rank - 1 :]
        found = [reader.element(indices, (*row, handle_of(axis))) for axis in range(depth)]
        return (*map(partial(_from_start, ctx), found, data.shape), *rest)

    result = Tensor(shape, data.dtype)
    if (positions := indices.numbers) is not None:
        result = rearranged(ctx, shape, lambda array: array[tuple(np.moveaxis(positions, -1, 0))], data)
    return picked(result, data, origin)


@shape_rule("ScatterND")
def scatter_nd(ctx: Context, data: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if indices.known_shape is None or updates.known_shape is None:
        return Tensor(data.shape)
    depth = _index_depth(ctx, data, indices, 0)
    ctx.same_shape(updates.shape, [*indices.shape[:-1], *data.shape[depth:]], "the updates must fit the indexed part")
    if reduction != "none" or not depth:
        return Tensor(data.shape)
    return _written(ctx, data, indices, lambda positions: tuple(np.moveaxis(positions, -1, 0)), updates)


def _written(
    ctx: Context, data: Tensor, indices: Tensor, places: Callable[[NumpyArray], Any], updates: Tensor
) -> Tensor:
    def write(array: NumpyArray, new: NumpyArray) -> NumpyArray:
        copy: NumpyArray = array.copy()
        copy[places(positions)] = new if new.ndim else new.item()
        return copy

    def formula(reader: ElementReader, index: Index) -> Element:
        is_written = DimensionHandle(reader.unknown_whole()) >= 1
        update = reader.element(updates, reader.anywhere(updates.shape))
        return chosen(ctx, data.dtype, is_written, update, reader.element(data, index))

    positions: Any = indices.numbers
    result = Tensor(data.shape, data.dtype) if positions is None else rearranged(ctx, data.shape, write, data, updates)
    return result if indices.from_data else with_formula(result, formula, data, updates)


@shape_rule("OneHot")
def one_hot(ctx: Context, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Shape:
    ctx.expect(indices.rank >= 1, "the indices must not be a scalar")
    require_shape(ctx, values, [2], "the values", "2")
    require_rank(ctx, [0, 1], depth=depth)
    axis = ctx.axis(axis, indices.rank + 1)
    if depth.dtype in FLOAT_BITS and depth.values is not None:
        whole = cast(ctx, depth, to=TensorProto.INT64)
        depth = depth if whole.values is None else whole
    classes = ctx.scalar(depth)
    ctx.at_most(1, classes, "the depth must be positive")
    return Shape([*indices.shape[:axis], classes, *indices.shape[axis:]])


@shape_rule("ReverseSequence")
def reverse_sequences(ctx: Context, x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Shape:
    ctx.expect(x.rank >= 2, f"the input needs rank 2 or more, not {x.rank}")
    ctx.expect({batch_axis, time_axis} == {0, 1}, "the batch and time axes must be the first two")
    require_shape(ctx, lengths, [x.shape[batch_axis]], "sequence_lens", "batch")
    require_lengths_within(ctx, lengths, x.shape[time_axis])
    return x.shape


def require_lengths_within(ctx: Context, lengths: Tensor, steps: DimensionHandle) -> None:
    """Require the lengths of a batch's sequences to fit the time axis."""
    reason = "sequence_lens must not exceed the time axis"
    demand = Demand(reason, steps.__ge__, lambda length, when: ctx.at_most(length, steps, reason, when=when))
    require_everywhere(ctx, lengths, demand)
