"""A scatter with a reduction, without a scatter: each update is compared with each place that it could go to."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError
from converter.graph.opsets.writer import Rewrite, Rewritten, Writer
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import multiply
from shapeinf.sites import Site

_MOST_PAIRS = 2**26
_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)
_OPERATORS = {
    "add": ("ReduceSum", "Add"),
    "mul": ("ReduceProd", "Mul"),
    "max": ("ReduceMax", "Max"),
    "min": ("ReduceMin", "Min"),
}


def by_comparison(site: Site) -> Rewrite:
    """The pairs take memory, so they must be few, and must not grow with the square of a dynamic size."""
    data, indices, updates = map(site.shape, range(3))
    if not data or not indices or updates is None:
        raise OpsetError("its shapes are not known")
    write: Rewrite
    if site.op_type == "ScatterElements" and -len(data) <= (axis := site.attribute("axis")) < len(data) == len(updates):
        places, count = data[axis], updates[axis]
        fills_data = all(data[other] == updates[other] for other in range(len(data)) if other != axis % len(data))
        write = partial(_elements, axis % len(data), fills_data)
    elif site.op_type == "ScatterND" and isinstance(depth := indices[-1], int) and 0 < depth <= len(data):
        places, count, write = multiply(data[:depth]), multiply(indices[:-1]), partial(_slices, depth)
    else:
        raise OpsetError("its indices do not suit its data")
    is_linear = min(bounds(places).high, bounds(count).high) <= _MOST_PAIRS
    if not is_linear or math.prod(max(bounds(size).low, 1) for size in (places, *updates)) > _MOST_PAIRS:
        raise OpsetError("it is too large")
    return write


def _elements(axis: int, fills_data: bool, w: Writer, op: Operation) -> Rewritten:
    data, rank = op.input(0), op.input(0).required_rank()
    length = w.length(data, axis)
    total = _reduced(w, op, op.input(2), _from_start(w, op.input(1), length), length, axis, rank)
    if not fills_data:
        missing = w.op("Sub", w.op("Shape", data), w.op("Shape", total))
        total = w.op("Pad", total, w.op("Concat", w.constant((0,) * rank), missing, axis=0), _neutral(w, op))
    return w.op(_OPERATORS[op["reduction"]][1], data, total)


def _slices(depth: int, w: Writer, op: Operation) -> Rewritten:
    """With the data and the updates as matrices, each update goes to one row."""
    data, last = op.input(0), op.input(1).required_rank() - 1
    indices, updates = (w.op("Flatten", op.input(position), axis=last) for position in (1, 2))
    row = _from_start(w, w.slice(indices, 0, 1, axis=1), w.length(data, 0))
    for axis in range(1, depth):
        length = w.length(data, axis)
        row = w.op("Add", w.op("Mul", row, length), _from_start(w, w.slice(indices, axis, axis + 1, axis=1), length))
    total = _reduced(w, op, updates, row, w.length(w.op("Flatten", data, axis=depth), 0), axis=0, rank=2)
    return w.op(_OPERATORS[op["reduction"]][1], data, w.op("Reshape", total, w.op("Shape", data)))


def _from_start(w: Writer, indices: GraphValue, length: GraphValue) -> GraphValue:
    indices = w.cast(indices, TensorProto.INT64)
    return w.op("Where", w.op("Less", indices, 0), w.op("Add", indices, length), indices)


def _reduced(
    w: Writer, op: Operation, updates: GraphValue, indices: GraphValue, length: GraphValue, axis: int, rank: int
) -> GraphValue:
    """Where chooses the updates, as a product with zeros would spread a NaN."""
    places = w.unsqueeze(w.op("Range", 0, length, 1), *range(1, rank - axis))
    is_hit = w.op("Equal", w.unsqueeze(indices, axis + 1), places)
    pairs = w.op("Where", is_hit, w.unsqueeze(updates, axis + 1), _neutral(w, op))
    if op["reduction"] == "add":
        return w.op("ReduceSum", pairs, w.constant((axis,)), keepdims=0)
    return w.op(_OPERATORS[op["reduction"]][0], pairs, axes=[axis], keepdims=0)


def _neutral(w: Writer, op: Operation) -> GraphValue:
    if (dtype := op.input(0).required_dtype()) not in _TYPES or op["reduction"] not in _OPERATORS:
        raise OpsetError("TensorRT has no such reduction")
    kind = helper.tensor_dtype_to_np_dtype(dtype)
    least, most = (-math.inf, math.inf) if kind.kind == "f" else (np.iinfo(kind).min, np.iinfo(kind).max)
    return w.constant({"add": 0, "mul": 1, "max": least, "min": most}[op["reduction"]], dtype)
