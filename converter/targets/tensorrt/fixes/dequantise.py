"""DequantizeLinear as arithmetic. TensorRT wants a bias in float, and quantises it again by itself."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from converter.graph.opsets.operations import Operation, OpsetError
from converter.graph.opsets.writer import Rewritten, Writer


def dequantised(w: Writer, op: Operation) -> Rewritten:
    if op["block_size"]:
        raise OpsetError("it has a scale for each block")
    x, scale, zero = op.input(0), op.input(1), op.optional(2)
    dtype, rank = op["output_dtype"] or scale.required_dtype(), x.required_rank()
    is_per_axis = scale.required_rank() and scale.lengths != [1]
    later_axes = tuple(range(1, rank - op["axis"] % rank)) if is_per_axis else ()
    operands = [x, scale, zero or w.constant(0, x.dtype)]
    # Weights stay bytes in the file: only a bias is small enough to store again.
    if x.dtype == TensorProto.INT32 and all(operand.numbers is not None for operand in operands):
        steps, size, shift = (np.asarray(operand.numbers, np.float32) for operand in operands)
        size, shift = (array.reshape(-1, *[1] * len(later_axes)) for array in (size, shift))
        return w.constant(((steps - shift) * size).reshape(steps.shape), dtype)
    values = w.cast(x, TensorProto.FLOAT)
    if zero:
        values = w.op("Sub", values, w.unsqueeze(w.cast(zero, TensorProto.FLOAT), *later_axes))
    return w.cast(w.op("Mul", values, w.unsqueeze(w.cast(scale, TensorProto.FLOAT), *later_axes)), dtype)
