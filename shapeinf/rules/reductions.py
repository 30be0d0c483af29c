"""Operators that reduce axes, or accumulate along one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from shapeinf.dims import reals
from shapeinf.dims.forms import RealOperation
from shapeinf.dims.handle import DimensionHandle, handle_of, product
from shapeinf.dims.logic import all_of, any_of
from shapeinf.engine.context import Context, Unresolved
from shapeinf.engine.elements import Element, ElementReader, Index
from shapeinf.engine.registry import shape_rule
from shapeinf.rules.counting import running_sum
from shapeinf.rules.everywhere import extreme
from shapeinf.rules.folding import rearranged, with_formula
from shapeinf.rules.operands import require_rank
from shapeinf.values import FLOAT_BITS, INDEX_TYPES, NumpyArray, Shape, Tensor, object_array

_ON_REALS: dict[str, RealOperation] = {"ReduceMax": "max", "ReduceMin": "min", "ReduceProd": "*", "ReduceSum": "+"}
_HAS_IDENTITY = ("ReduceProd", "ReduceSum")
_MAX_JOINED = 16


@shape_rule("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceSumSquare")
@shape_rule("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum")
def reduction(
    ctx: Context, x: Tensor, axes: Tensor | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Tensor:
    require_rank(ctx, [1], axes=axes)
    if axes is not None and axes.shape.element_count.constant != 0 and axes.numbers is None:
        return Tensor(_with_unknown_axes(ctx, x, axes, keepdims))
    listed = [] if axes is None or axes.numbers is None else ctx.ints(axes)
    reduced = sorted({ctx.axis(axis, x.rank) for axis in listed or ([] if noop_with_empty_axes else range(x.rank))})
    shape = Shape(1 if axis in reduced else dim for axis, dim in enumerate(x.shape) if keepdims or axis not in reduced)
    name = ctx.node.op_type
    if x.dtype == TensorProto.BOOL:
        has_output = ctx.has_elements(shape)
        for axis in reduced:
            ctx.at_most(1, x.shape[axis], "an empty axis of bools cannot be reduced", axis=axis, when=has_output)
    if name in ("ReduceMin", "ReduceMax") and len(reduced) == x.rank and (end := _extreme(ctx, x, name)) is not None:
        return Tensor(shape, x.dtype, object_array([end], shape.static))
    combine = _combiner(ctx, name, x.dtype)
    elements = ctx.elements(x) if combine else None
    if combine is None or elements is None or not (elements.size or name in _HAS_IDENTITY):
        return _over_short_axes(Tensor(shape, x.dtype), x, reduced, combine)
    rows: Any = np.moveaxis(elements, reduced, range(-len(reduced), 0))
    indices = ((*index, ...) for index in np.ndindex(rows.shape[: x.rank - len(reduced)]))
    results = (combine(rows[index].ravel()) for index in indices)
    return Tensor(shape, x.dtype, object_array(results, shape.static))


def _extreme(ctx: Context, x: Tensor, name: str) -> DimensionHandle | None:
    if x.dtype not in INDEX_TYPES or x.formula is None or x.from_data or ctx.has_elements(x.shape) is not True:
        return None
    return extreme(ctx, x, 1 if name == "ReduceMax" else -1)


def _over_short_axes(result: Tensor, x: Tensor, reduced: list[int], combine: Callable[[Any], Any] | None) -> Tensor:
    """A large tensor is followed where each result joins only a few of its elements."""
    joined = Shape(x.shape[axis] for axis in reduced)
    if combine is None or not joined.holds_at_most(_MAX_JOINED) or not joined.element_count.constant:
        return result

    def formula(reader: ElementReader, index: Index) -> Element:
        kept = [place for axis, place in enumerate(index) if axis not in reduced] if result.rank == x.rank else index
        row = []
        for places in np.ndindex(joined.static or ()):
            own, others = iter(Shape(places)), iter(kept)
            row.append(reader.element(x, [next(own if axis in reduced else others) for axis in range(x.rank)]))
        return combine(row)

    return with_formula(result, formula, x)


def _combiner(ctx: Context, name: str, dtype: int) -> Callable[[Any], Any] | None:
    """How a reduction joins elements that may be expressions."""
    if dtype == TensorProto.BOOL:
        return {"ReduceMax": any_of, "ReduceMin": all_of}.get(name)
    if dtype in FLOAT_BITS and name in _ON_REALS:

        def on_floats(row: Any) -> Any:
            # The order in which a longer sum or product is rounded is the runtime's choice.
            if any(each is None for each in row) or (len(row) > 2 and name in _HAS_IDENTITY and not _whole(row)):
                return None
            start = [] if len(row) else [float(name == "ReduceProd")]
            total = reduce(partial(reals.compute, _ON_REALS[name], max(FLOAT_BITS[dtype], 32)), [*start, *row])
            return reals.compute("cast", 16, total) if dtype == TensorProto.FLOAT16 else total

        return on_floats
    on_ints: dict[str, Callable[[Any], Any]] = {
        "ReduceMax": lambda dims: ctx.maximum(*dims),
        "ReduceMin": lambda dims: ctx.minimum(*dims),
        "ReduceProd": product,
        "ReduceSum": lambda dims: handle_of(sum(dims)),
    }
    return on_ints.get(name) if dtype in INDEX_TYPES else None


def _whole(row: Any) -> bool:
    return all(reals.as_whole(each) is not None for each in row)


def _with_unknown_axes(ctx: Context, x: Tensor, axes: Tensor, keepdims: int) -> Shape:
    count = axes.shape.element_count.constant
    if keepdims:
        return Shape(dim if dim.constant == 1 else ctx.undecided_dim(axes) for dim in x.shape)
    if count is None:
        raise Unresolved("the number of axes is not a constant")
    ctx.expect(count >= 0, "the axes cannot have a negative length")
    return Shape(ctx.undecided_dim(axes) for _ in range(x.rank - count))


@shape_rule("CumSum", "CumProd")
def cumulative(ctx: Context, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    ctx.expect(x.rank >= 1, "the input must not be a scalar")
    require_rank(ctx, [0, 1], axis=axis)
    given = ctx.scalar(axis).constant
    if given is None:
        ctx.leave_to_values("the axis must be in range", axis)
        return Tensor(x.shape)
    place, is_sum = ctx.axis(given, x.rank), ctx.node.op_type == "CumSum"

    def running(array: NumpyArray) -> NumpyArray:
        rows = np.moveaxis(array, place, -1)[..., :: -1 if reverse else 1]
        start = np.full((*rows.shape[:-1], 1), handle_of(0 if is_sum else 1))
        totals = (np.add if is_sum else np.multiply).accumulate(np.concatenate([start, rows], -1), -1)
        totals = totals[..., :-1] if exclusive else totals[..., 1:]
        return np.moveaxis(totals[..., :: -1 if reverse else 1], -1, place)

    def formula(reader: ElementReader, index: Index) -> Element:
        start, end = (
            (index[place] + exclusive, x.shape[place]) if reverse else (handle_of(0), index[place] + 1 - exclusive)
        )
        return running_sum(ctx, reader, x, index, place, start, end)

    result = rearranged(ctx, x.shape, running, x) if x.dtype in INDEX_TYPES else Tensor(x.shape, x.dtype)
    return with_formula(result, formula, x) if is_sum else result
