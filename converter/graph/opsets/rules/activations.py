"""Softmax and its kin, and the activations that older opsets lack."""

from __future__ import annotations

import math

from converter.graph.opsets.operations import GraphValue, Operation
from converter.graph.opsets.writer import Rewritten, Writer, down, expansion, up

_SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")


def _is_innermost(x: GraphValue, axis: int) -> bool:
    """Whether it is all one to work along this axis, as opset 13 does, or on all axes from it on."""
    lengths = x.lengths
    return axis == -1 or (lengths is not None and all(length == 1 for length in lengths[axis:][1:]))


@down(13, *_SOFTMAXES)
def along_one_axis(w: Writer, op: Operation) -> Rewritten:
    x, axis = op.input(0), op["axis"]
    if _is_innermost(x, axis):
        return op
    order = list(range(x.required_rank()))
    order[axis], order[-1] = order[-1], order[axis]
    return w.op("Transpose", w.op(op.op_type, w.op("Transpose", x, perm=order), axis=-1), perm=order)


@up(13, *_SOFTMAXES)
def on_all_later_axes(w: Writer, op: Operation) -> Rewritten:
    x, axis = op.input(0), op["axis"]
    if _is_innermost(x, axis):
        return op
    return w.op("Reshape", w.op(op.op_type, w.op("Flatten", x, axis=axis), axis=-1), w.op("Shape", x))


@expansion("Gelu")
def gelu(w: Writer, op: Operation) -> Rewritten:
    """In the order of PyTorch's own expansion, which runtimes know how to fuse."""
    x = op.input(0)
    if op["approximate"] == "tanh":
        cubic = w.op("Add", x, w.op("Mul", 0.044715, w.op("Mul", x, w.op("Mul", x, x))))
        step = w.op("Tanh", w.op("Mul", math.sqrt(2 / math.pi), cubic))
    else:
        step = w.op("Erf", w.op("Div", x, math.sqrt(2)))
    return w.op("Mul", w.op("Mul", x, w.op("Add", step, 1)), 0.5)
