"""MaxPool with dilations."""

from __future__ import annotations

import math

from onnx import TensorProto

from converter.graph.opsets.operations import Operation, OpsetError
from converter.graph.opsets.rules.pooling import overhang_pads
from converter.graph.opsets.writer import END, Rewritten, Writer

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)


def largest_of_slices(w: Writer, op: Operation) -> Rewritten:
    """Along each axis in turn, the largest of one slice for each place in the window."""
    x, kernel = op.input(0), op["kernel_shape"]
    is_plain = op["auto_pad"] == "NOTSET" and not op["ceil_mode"] and len(op.outputs) == 1
    if op.op_type != "MaxPool" or not is_plain or x.dtype not in _FLOATS:
        raise OpsetError("it is not a MaxPool of floats with stated pads")
    rank = len(kernel)
    pads, strides = op.get("pads", [0, 0] * rank), op.get("strides", [1] * rank)
    windows = list(zip(kernel, strides, op["dilations"], strict=True))
    least = [(size - 1) * dilation + 1 - sum(pads[i::rank]) for i, (size, _, dilation) in enumerate(windows)]
    overhang = overhang_pads(w, x, least, strides)
    if overhang or any(pads):
        stated = w.constant([0, 0, *pads[:rank], 0, 0, *pads[rank:]])
        x = w.op("Pad", x, w.op("Add", stated, overhang) if overhang else stated, w.constant(-math.inf, x.dtype))
    for axis, (size, stride, dilation) in enumerate(windows, 2):
        last = (size - 1) * dilation
        x = w.op(
            "Max", *(w.slice(x, start, start - last or END, axis, stride) for start in range(0, last + 1, dilation))
        )
    return x
