"""Operators that make a tensor from attributes or from sizes."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, numpy_helper

from shapeinf.dims import reals
from shapeinf.dims.handle import Dim, DimensionHandle
from shapeinf.engine.constants import stored_tensor
from shapeinf.engine.context import Context
from shapeinf.engine.registry import shape_rule
from shapeinf.graph.nodes import attribute_value
from shapeinf.limits import MAX_FOLDED_ELEMENTS
from shapeinf.rules.folding import with_formula
from shapeinf.rules.operands import require_rank
from shapeinf.rules.overflow import require_no_overflow, stays_finite
from shapeinf.values import FLOAT_BITS, INDEX_TYPES, Shape, Tensor, Value, is_from_data, object_array

_LITERAL_TYPES: dict[int, Any] = {
    **dict.fromkeys([AttributeProto.INT, AttributeProto.INTS], np.int64),
    **dict.fromkeys([AttributeProto.FLOAT, AttributeProto.FLOATS], np.float32),
    **dict.fromkeys([AttributeProto.STRING, AttributeProto.STRINGS], object),
}


@shape_rule("Identity")
def identity(ctx: Context, x: Value) -> Value:
    return x


@shape_rule("Constant")
def constant(ctx: Context) -> Tensor:
    ctx.expect(len(ctx.attributes) == 1, "it needs exactly one value attribute")
    (attribute,) = ctx.attributes.values()
    if attribute.type in _LITERAL_TYPES:
        return Tensor.of(np.array(attribute_value(attribute), _LITERAL_TYPES[attribute.type]))
    return stored_tensor(attribute_value(attribute), ctx.workspace.folder)


def _sizes(dims: list[Dim] | Shape, shape: tuple[int, ...]) -> Tensor:
    tensor = Tensor(Shape(shape), TensorProto.INT64, object_array(dims, shape))
    tensor.from_data = any(map(is_from_data, dims))
    return tensor


@shape_rule("Shape")
def shape_of(ctx: Context, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    dims = Shape(x.shape[start:end])
    return _sizes(dims, (len(dims),))


@shape_rule("Size")
def size(ctx: Context, x: Tensor) -> Tensor:
    return _sizes([ctx.unknown_dim() if x.known_shape is None else x.shape.element_count], ())


def requested_shape(ctx: Context, sizes: Tensor) -> Shape:
    """The shape that a tensor of sizes asks for."""
    dims = ctx.dims(sizes)
    for axis, dim in enumerate(dims):
        ctx.at_most(0, dim, "a size must not be negative", axis=axis)
    return Shape(dims)


@shape_rule("ConstantOfShape")
def constant_of_shape(ctx: Context, sizes: Tensor, *, value: TensorProto | None = None) -> Tensor:
    require_rank(ctx, [1] if sizes.numbers is None else [1, 2], shape=sizes)  # onnxruntime reads a constant flat
    shape = requested_shape(ctx, sizes)
    fill = np.zeros((), np.float32) if value is None else numpy_helper.to_array(value).reshape(())
    result = Tensor(shape, TensorProto.FLOAT if value is None else value.data_type)
    if shape.holds_at_most(MAX_FOLDED_ELEMENTS):
        result.values = np.full(shape.static or (), fill)
    return with_formula(result, lambda reader, _: reader.looked_up(fill, ()))


@shape_rule("Range")
def arange(ctx: Context, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    require_rank(ctx, [0, 1], start=start, limit=limit, delta=delta)
    if start.dtype in (*FLOAT_BITS, TensorProto.BFLOAT16):
        return _float_range(ctx, start, limit, delta)
    if start.dtype not in (*INDEX_TYPES, TensorProto.INT16):
        return Tensor(Shape([ctx.undecided_dim(start, limit, delta)]))
    first, end, step = map(ctx.scalar, (start, limit, delta))
    ctx.expect(step.differs(0), "the step must not be 0")
    count = ctx.maximum((end - first).ceil_div(step), 0)
    result = Tensor(Shape([count]), start.dtype)
    if start.dtype in INDEX_TYPES and count.constant is not None and count.constant <= MAX_FOLDED_ELEMENTS:
        result.values = object_array(first + step * index for index in range(count.constant))
    return with_formula(result, lambda _, index: first + step * index[0])


def _float_range(ctx: Context, *inputs: Tensor) -> Tensor:
    require_no_overflow(ctx, *inputs)
    arrays = [ctx.elements(each) for each in inputs]
    numbers = [array.item() for array in arrays if array is not None and array.item() is not None]
    if len(numbers) < len(inputs) or not all(stays_finite(ctx, number) for number in numbers):
        return Tensor(Shape([ctx.undecided_dim(*inputs)]))
    start, limit, delta = numbers
    ctx.expect(delta != 0, "the step must not be 0")
    # onnxruntime works out the count in float64, whatever the type.
    steps = reals.compute("/", 64, reals.compute("-", 64, limit, start), delta)
    count = ctx.maximum(DimensionHandle(reals.to_integer("ceil", steps)), 0)
    result = Tensor(Shape([count]), inputs[0].dtype)
    first, step = reals.as_whole(start), reals.as_whole(delta)
    if first is None or step is None:  # onnxruntime adds up the steps, so fractions gather rounding errors
        return result
    return with_formula(
        result, lambda _, index: reals.compute("cast", FLOAT_BITS[result.dtype], first + step * index[0].size)
    )


@shape_rule("EyeLike")
def eye_like(ctx: Context, x: Tensor, *, dtype: int = 0) -> Tensor:
    return Tensor(ctx.shape(x, 2), dtype or x.dtype)
