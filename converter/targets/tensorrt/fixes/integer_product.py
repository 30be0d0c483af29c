"""MatMulInteger, as an exact uint8 resize uses it, in int32. TensorRT would round a product of floats."""

from __future__ import annotations

from onnx import TensorProto

from converter.graph.opsets.operations import Operation, OpsetError
from converter.graph.opsets.writer import Rewritten, Writer


def widened_product(w: Writer, op: Operation) -> Rewritten:
    zero = op.optional(2)
    if op.optional(3) or (zero and zero.required_rank()):
        raise OpsetError("it is a quantised layer, which would be too slow in int32")
    # TensorRT casts uint8 only to floats.
    left, right, *shift = (
        w.cast(w.cast(operand, TensorProto.FLOAT), TensorProto.INT32)
        for operand in (op.input(0), op.input(1), zero)
        if operand
    )
    return w.op("MatMul", w.op("Sub", left, *shift) if shift else left, right)
