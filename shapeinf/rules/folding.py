"""Carrying the values of small tensors through a node, for the rules that take part in shape arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from shapeinf.dims.handle import handle_of
from shapeinf.engine.context import Context
from shapeinf.engine.values import FLOAT_BITS, INDEX_TYPES, SYMBOLIC_TYPES, Array, Shape, Span, Tensor, object_array
from shapeinf.limits import MAX_FOLDED_ELEMENTS


def rearranged(ctx: Context, shape: Shape, move: Callable[..., Any], *sources: Tensor) -> Tensor:
    """A tensor of `shape` whose elements `move` picks from the sources' arrays without changing them."""
    dtype = sources[0].dtype
    if not shape.holds_at_most(MAX_FOLDED_ELEMENTS) or dtype not in SYMBOLIC_TYPES:
        return Tensor(shape, dtype)
    if dtype in FLOAT_BITS and all(source.values is None for source in sources):
        return Tensor(shape, dtype)
    arrays = [_elements_or_table(ctx, source) for source in sources]
    if any(array is None for array in arrays):
        return Tensor(shape, dtype)
    moved = move(*arrays)
    values = moved if isinstance(moved, np.ndarray | np.generic) else object_array([moved])
    return Tensor(shape, dtype, np.asarray(values).reshape(shape.static or ()))


def _elements_or_table(ctx: Context, tensor: Tensor) -> Array | None:
    elements = ctx.elements(tensor)
    if elements is None and tensor.dtype in FLOAT_BITS and tensor.shape.holds_at_most(MAX_FOLDED_ELEMENTS):
        return np.full(tensor.shape.static or (), None)
    return tensor.values if elements is None else elements


def reshaped(ctx: Context, tensor: Tensor, shape: Shape) -> Tensor:
    """The same elements in the same order."""
    result = (
        rearranged(ctx, shape, np.asarray, tensor) if tensor.known_shape is not None else Tensor(shape, tensor.dtype)
    )
    result.spans = whole_span(tensor)
    return result


def small_numbers(tensor: Tensor) -> Array | None:
    """The values of a small tensor of numbers or bools, if all are constants."""
    is_small = tensor.known_shape is not None and tensor.shape.holds_at_most(MAX_FOLDED_ELEMENTS)
    numbers = tensor.numbers if is_small else None
    return numbers if numbers is not None and numbers.dtype.kind in "biuf" else None


def from_numbers(shape: Shape, dtype: int, compute: Callable[..., Any], *inputs: Tensor) -> Tensor:
    """A tensor of `shape`, whose values `compute` gives if the inputs are small, constant and not empty."""
    arrays = [small_numbers(each) for each in inputs] if shape.holds_at_most(MAX_FOLDED_ELEMENTS) else [None]
    if not dtype or any(array is None or not array.size for array in arrays):
        return Tensor(shape, dtype)
    with np.errstate(all="ignore"):
        values = np.asarray(compute(*arrays)).astype(helper.tensor_dtype_to_np_dtype(dtype))
    return Tensor(shape, dtype, values.reshape(shape.static or ()))


def whole_span(tensor: Tensor) -> tuple[Span, ...]:
    """The span, if it covers the whole tensor. Only such a span survives a change of axes."""
    return tensor.spans if len(tensor.spans) == 1 else ()


def computed(
    ctx: Context,
    shape: Shape,
    dtype: int,
    inputs: tuple[Tensor, ...],
    numeric: Callable[..., Any] | None,
    symbolic: Callable[..., Any] | None,
) -> Tensor:
    """An elementwise result: by `numeric` on plain arrays, or by `symbolic` on each set of elements.

    `symbolic` returns None for an element that it cannot express.
    """
    result = Tensor(shape, dtype)
    if not dtype or not shape.holds_at_most(MAX_FOLDED_ELEMENTS) or TensorProto.STRING in (dtype, inputs[0].dtype):
        return result
    if any(each.dtype in FLOAT_BITS and each.values is None for each in inputs):
        return result
    is_plain = all(each.values is not None and each.values.dtype != object for each in inputs)
    if symbolic and not (is_plain and numeric) and {dtype, *(each.dtype for each in inputs)} <= SYMBOLIC_TYPES:
        arrays = [array for each in inputs if (array := ctx.elements(each)) is not None]
        if len(arrays) == len(inputs):
            rows = zip(*(array.flat for array in np.broadcast_arrays(*arrays)), strict=True)
            elements = [None if any(each is None for each in row) else symbolic(*row) for row in rows]
            is_complete = all(each is not None for each in elements)
            if is_complete or (dtype in FLOAT_BITS and any(each.numbers is None for each in inputs)):
                wrapped = map(handle_of, elements) if dtype in INDEX_TYPES else elements  # type: ignore[arg-type]
                result.values = object_array(wrapped, shape.static)
                return result
    numbers = [each.numbers for each in inputs]
    if numeric and all(each is not None for each in numbers):
        with np.errstate(all="ignore"):
            result.values = np.asarray(numeric(*numbers)).astype(helper.tensor_dtype_to_np_dtype(dtype))
    return result
