"""DeformConv: each tap of the kernel is sampled at its shifted place, and one MatMul weighs the samples."""

from __future__ import annotations

from functools import partial, reduce
from itertools import product

import numpy as np
from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError
from converter.graph.opsets.versions import exists, type_problem
from converter.graph.opsets.writer import Rewritten, Writer, expansion
from shapeinf.values import Tensor


@expansion("DeformConv")
def sampled_convolution(w: Writer, op: Operation) -> Rewritten:
    x, weights, dtype = op.input(0), op.input(1), op.input(1).required_dtype()
    lengths = [length for length in weights.lengths or () if length]
    if weights.required_rank() != 4 or len(lengths) != 4:
        raise OpsetError("a DeformConv can be written in other operators only in 2-D, with weights of a fixed shape")
    filters, depth, *kernel = lengths
    groups, taps, outputs = op["group"], kernel[0] * kernel[1], w.slice(w.op("Shape", op.input(2)), 2, 4)
    points = w.op("ReduceProd", outputs)
    # float16 cannot tell the places in a large image apart. Each group of offsets becomes an image of its own.
    wide = dtype if dtype == TensorProto.DOUBLE else TensorProto.FLOAT
    images = _batched(w, w.cast(x, wide), depth * groups // op["offset_group"], w.slice(w.op("Shape", x), 2, 4))
    offsets = _batched(w, w.cast(op.input(2), wide), taps, 2, outputs)
    rows, columns = (_batched(w, _places(w, op, offsets, kernel, axis), taps, points) for axis in (0, 1))
    samples = w.cast(_sampled(w, images, rows, columns), dtype)
    if mask := op.optional(4):
        samples = w.op("Mul", samples, _batched(w, mask, 1, taps, points))
    matrices = w.op("Reshape", weights, w.constant([groups, filters // groups, depth * taps]))
    y = _batched(w, w.op("MatMul", matrices, _batched(w, samples, groups, depth * taps, points)), filters, outputs)
    return w.op("Add", y, w.unsqueeze(bias, 1, 2)) if (bias := op.optional(3)) else y


def _batched(w: Writer, x: GraphValue, *lengths: GraphValue | int) -> GraphValue:
    """x with these lengths, after an axis that takes the rest."""
    parts = [w.constant([length]) if isinstance(length, int) else length for length in (-1, *lengths)]
    return w.op("Reshape", x, w.op("Concat", *parts, axis=0))


def _places(w: Writer, op: Operation, offsets: GraphValue, kernel: list[int], axis: int) -> GraphValue:
    """Where along one axis each tap reads for each output, in pixels: [images, taps, height, width]."""
    stride, dilation = (op.get(name, [1, 1])[axis] for name in ("strides", "dilations"))
    first = np.indices(kernel)[axis].reshape(-1, 1, 1) * dilation - op.get("pads", [0, 0])[axis]
    steps = w.cast(w.op("Range", 0, w.op("Mul", w.length(op.input(2), 2 + axis), stride), stride), offsets.dtype)
    regular = w.op("Add", w.unsqueeze(steps, 1 - axis), w.constant(first, offsets.dtype))
    return w.op("Add", w.op("Gather", offsets, w.constant(axis), axis=2), regular)


def _sampled(w: Writer, images: GraphValue, rows: GraphValue, columns: GraphValue) -> GraphValue:
    """Bilinear, with zeros outside: [images, channels, taps, points]."""
    height, width = (w.cast(w.length(images, axis), images.dtype) for axis in (2, 3))
    node = Operation("GridSample", w.target, [images], {}, [Tensor(None, images.dtype)])
    if not exists("GridSample", w.target) or type_problem(node, w.target):
        return _gathered(w, images, _neighbours(w, rows, height), _neighbours(w, columns, width))
    coordinates = [
        w.unsqueeze(w.op("Sub", w.op("Div", w.op("Add", w.op("Mul", places, 2), 1), length), 1), 3)
        for places, length in ((columns, width), (rows, height))
    ]
    return w.write(node.with_inputs(images, w.op("Concat", *coordinates, axis=3)))[0]


_Neighbours = list[tuple[GraphValue, GraphValue]]


def _neighbours(w: Writer, places: GraphValue, length: GraphValue) -> _Neighbours:
    """The pixel on each side of the places, with its weight, on an axis that has a zero added at each end."""
    below, last = w.op("Floor", places), w.op("Add", length, 1)
    fraction = w.op("Sub", places, below)
    return [
        (w.cast(w.op("Min", w.op("Max", w.op("Add", below, step), 0), last), TensorProto.INT64), weight)
        for step, weight in ((1, w.op("Sub", 1, fraction)), (2, fraction))
    ]


def _gathered(w: Writer, images: GraphValue, rows: _Neighbours, columns: _Neighbours) -> GraphValue:
    framed = w.op("Transpose", w.op("Pad", images, w.constant([0, 0, 1, 1] * 2)), perm=[0, 2, 3, 1])
    count, height, width = (w.length(framed, axis) for axis in range(3))
    pixels, tops = w.op("Flatten", framed, axis=3), w.unsqueeze(w.op("Mul", w.op("Range", 0, count, 1), height), 1, 2)
    terms = []
    for (row, row_weight), (column, column_weight) in product(rows, columns):
        values = w.op("Gather", pixels, w.op("Add", w.op("Mul", w.op("Add", tops, row), width), column))
        terms.append(w.op("Mul", values, w.unsqueeze(w.op("Mul", row_weight, column_weight), 3)))
    return w.op("Transpose", reduce(partial(w.op, "Add"), terms), perm=[0, 3, 1, 2])
