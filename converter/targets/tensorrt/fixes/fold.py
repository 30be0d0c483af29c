"""Col2Im, which is PyTorch's fold."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from converter.graph.opsets.operations import Operation, OpsetError
from converter.graph.opsets.writer import Rewritten, Writer

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


def transposed_convolution(w: Writer, op: Operation) -> Rewritten:
    """Each channel becomes an image of its own, with a filter for each place in the block that is 1 there."""
    x, image, numbers = op.input(0), op.input(1), op.input(2).numbers
    if numbers is None or not 1 <= len(block := numbers.tolist()) <= 3 or x.dtype not in _FLOATS:
        raise OpsetError("it is not of floats, in blocks of a fixed size on up to three axes")
    rank, places = len(block), math.prod(block)
    strides, dilations, pads = (
        op.get("strides", [1] * rank),
        op.get("dilations", [1] * rank),
        op.get("pads", [0] * 2 * rank),
    )
    before, reach = np.array(pads[:rank]), np.multiply(dilations, np.subtract(block, 1)) + 1
    room = w.op("Add", image, w.constant(before + pads[rank:] - reach))
    counts = w.op("Add", w.op("Div", room, w.constant(strides)), 1)
    blocks = w.op("Reshape", x, w.op("Concat", w.constant([-1, places]), counts, axis=0))
    filters = np.zeros((places, 1, *reach))  # dilated here, as TensorRT-RTX takes no dilations beside strides
    taps = (slice(None, None, step) for step in (1, 1, *dilations))
    filters[tuple(taps)] = np.eye(places).reshape(places, 1, *block)
    summed = w.op("ConvTranspose", blocks, w.constant(filters, x.dtype), strides=strides)
    if max(strides) > 1:  # no block may reach the last pixels
        summed = w.op("Pad", summed, w.constant([0] * (rank + 4) + [stride - 1 for stride in strides]))
    ends, axes = w.op("Add", image, w.constant(before)), w.constant(list(range(2, rank + 2)))
    shape = w.op(
        "Concat", w.slice(w.op("Shape", x), 0, 1), w.op("Div", w.slice(w.op("Shape", x), 1, 2), places), image, axis=0
    )
    return w.op("Reshape", w.op("Slice", summed, w.constant(before), ends, axes), shape)
