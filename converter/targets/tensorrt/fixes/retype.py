"""Operators on an element type that TensorRT has, but not for them. uint8 is left to `widen_bytes`."""

from __future__ import annotations

from onnx import TensorProto

from converter.graph.opsets.operations import Operation, OpsetError
from converter.graph.opsets.rules.einsum import einsum
from converter.graph.opsets.rules.types import computed_in, integer_relu
from converter.graph.opsets.writer import Rewritten, Writer
from shapeinf.values import INDEX_TYPES

_WIDER: dict[int, int] = {
    TensorProto.BOOL: TensorProto.FLOAT,
    TensorProto.INT8: TensorProto.INT32,
    TensorProto.FLOAT16: TensorProto.FLOAT,
    TensorProto.BFLOAT16: TensorProto.FLOAT,
}
_ON_INTEGERS = ("Einsum", "MatMul", "Relu")


def retyped(w: Writer, op: Operation) -> Rewritten:
    dtype = op.input(0).dtype
    if dtype in _WIDER and op.op_type not in ("Cast", "CastLike", "GRU"):
        return computed_in(w, op, _WIDER[dtype])
    if dtype not in INDEX_TYPES or op.op_type not in _ON_INTEGERS:
        raise OpsetError("no other type gives the same values")
    # float32 would round large integers.
    return {"Einsum": einsum, "MatMul": _summed_products, "Relu": integer_relu}[op.op_type](w, op)


def _summed_products(w: Writer, op: Operation) -> Rewritten:
    a, b = op.input(0), op.input(1)
    if b.lengths is not None and len(b.lengths) == 1:
        return w.op("ReduceSum", w.op("Mul", a, b), w.constant([-1]), keepdims=0)
    columns = b if a.required_rank() == 1 or not b.required_rank() else w.unsqueeze(b, -3)
    return w.op("ReduceSum", w.op("Mul", w.unsqueeze(a, -1), columns), w.constant([-2]), keepdims=0)
