"""Operators that reduce axes."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from shapeinf.dims.handle import handle_of, product
from shapeinf.engine.context import Context, Unresolved
from shapeinf.engine.registry import shape_rule
from shapeinf.engine.values import INDEX_TYPES, Shape, Tensor, object_array


@shape_rule("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceSumSquare")
@shape_rule("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum")
def reduction(
    ctx: Context, x: Tensor, axes: Tensor | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Tensor:
    if axes is not None and axes.shape.element_count.constant != 0 and axes.numbers is None:
        return Tensor(_with_unknown_axes(ctx, x, axes, keepdims))
    listed = [] if axes is None or axes.numbers is None else ctx.ints(axes)
    reduced = sorted({ctx.axis(axis, x.rank) for axis in listed or ([] if noop_with_empty_axes else range(x.rank))})
    shape = Shape(1 if axis in reduced else dim for axis, dim in enumerate(x.shape) if keepdims or axis not in reduced)
    combine = {
        "ReduceMax": lambda dims: ctx.maximum(*dims),
        "ReduceMin": lambda dims: ctx.minimum(*dims),
        "ReduceProd": product,
        "ReduceSum": lambda dims: reduce(lambda a, b: a + b, dims, handle_of(0)),
    }.get(ctx.node.proto.op_type)
    elements = ctx.elements(x) if combine and x.dtype in INDEX_TYPES else None
    if combine is None or elements is None or not elements.size:
        return Tensor(shape)
    rows: Any = np.moveaxis(elements, reduced, range(-len(reduced), 0)).reshape(shape.element_count.constant or 0, -1)
    return Tensor(shape, x.dtype, object_array(map(combine, rows), shape.static))


def _with_unknown_axes(ctx: Context, x: Tensor, axes: Tensor, keepdims: int) -> Shape:
    count = axes.shape.element_count.constant
    if keepdims:
        return Shape(dim if dim.constant == 1 else ctx.undecided_dim(axes) for dim in x.shape)
    if count is None:
        raise Unresolved("the number of axes is not a constant")
    return Shape(ctx.undecided_dim(axes) for _ in range(x.rank - count))
