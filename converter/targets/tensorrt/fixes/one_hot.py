"""OneHot and Hardmax for a depth that is known only at run time."""

from __future__ import annotations

from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError
from converter.graph.opsets.writer import Rewritten, Writer

_ONE_AXIS_FROM = 13
"""Before this opset, Hardmax takes all the axes from `axis` on for one."""


def compared_with_range(w: Writer, op: Operation) -> Rewritten:
    indices, values = w.cast(op.input(0), TensorProto.INT64), op.input(2)
    depth = w.op("Reshape", w.cast(op.input(1), TensorProto.INT64), w.constant(()))
    indices = w.op("Where", w.op("Less", indices, 0), w.op("Add", indices, depth), indices)
    axis = op["axis"]
    later_axes = -1 - axis if axis < 0 else op.input(0).required_rank() - axis
    off, on = (w.op("Gather", values, w.constant(position)) for position in (0, 1))
    return w.op("Where", _is_at(w, w.unsqueeze(indices, axis), depth, later_axes), on, off)


def at_largest(w: Writer, op: Operation) -> Rewritten:
    x, axis = op.input(0), op["axis"]
    later_axes = -1 - axis if axis < 0 else x.required_rank() - 1 - axis
    if op.opset < _ONE_AXIS_FROM and later_axes:
        raise OpsetError("it joins several axes")
    is_largest = _is_at(w, w.op("ArgMax", x, axis=axis), w.length(x, axis), later_axes)
    return w.cast(is_largest, x.required_dtype())


def _is_at(w: Writer, indices: GraphValue, depth: GraphValue, later_axes: int) -> GraphValue:
    return w.op("Equal", indices, w.unsqueeze(w.op("Range", 0, depth, 1), *range(1, later_axes + 1)))
