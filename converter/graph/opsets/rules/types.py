"""Element types that an older version does not take. A rewrite returns its node if it knows no exact way."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from onnx import TensorProto as T

from converter.graph.opsets.operations import GraphValue, Operation
from converter.graph.opsets.writer import Rewritten, Writer, down, expansion, retyping
from shapeinf.values import Tensor

_SMALL_INTEGERS = (T.BOOL, T.INT8, T.UINT8, T.INT16, T.UINT16)
_FLOATS = (T.FLOAT16, T.FLOAT, T.DOUBLE)
"""Each holds all that those before it do."""


def computed_in(w: Writer, op: Operation, dtype: int) -> list[GraphValue]:
    """The node on a wider type, in place of that of its first input."""
    own = op.input(0).dtype
    is_own = [variable == op.schema.input_types[0] for variable in op.schema.input_types]
    inputs = [
        w.cast(wire, dtype) if wire and is_own[min(position, len(is_own) - 1)] else wire
        for position, wire in enumerate(op.inputs)
    ]
    if op.schema.output_types[0] != op.schema.input_types[0]:
        return list(w.write(op.with_inputs(*inputs)))
    first, *others = w.write(replace(op, inputs=inputs, outputs=[Tensor(None, dtype), *op.outputs[1:]]))
    # The greatest of no elements is -inf, which a cast would turn into true.
    return [w.op("Greater", first, 0) if own == T.BOOL else w.cast(first, own), *others]


@retyping("Add", "Sub", "Mul", "Div", "Pad")
def as_int32(w: Writer, op: Operation) -> Rewritten:
    """The cast back wraps around as the narrow arithmetic does."""
    return computed_in(w, op, T.INT32) if op.input(0).dtype in _SMALL_INTEGERS else op


@retyping("MaxPool", "ReduceMax", "ReduceMin", "IsInf", "CumSum", "MeanVarianceNormalization")
def as_float32(w: Writer, op: Operation) -> Rewritten:
    return computed_in(w, op, T.FLOAT) if op.input(0).dtype in (*_SMALL_INTEGERS, T.FLOAT16) else op


@retyping("Min", "Max")
def integer_extreme(w: Writer, op: Operation) -> Rewritten:
    dtype, beats = op.input(0).dtype, "Less" if op.op_type == "Min" else "Greater"
    if dtype in (*_SMALL_INTEGERS, T.UINT32):
        return computed_in(w, op, T.INT64)
    if dtype in (T.INT32, T.INT64):
        return reduce(lambda a, b: w.op("Where", w.op(beats, a, b), a, b), filter(None, op.inputs))
    return op


@retyping("Clip")
def clip_by_extremes(w: Writer, op: Operation) -> Rewritten:
    x, low, high = op.input(0), op.optional(1), op.optional(2)
    x = w.op("Max", x, low) if low else x
    return w.op("Min", x, high) if high else x


@retyping("Relu")
def integer_relu(w: Writer, op: Operation) -> Rewritten:
    return w.op("Max", op.input(0), 0)


@retyping("Pow")
def power_of_one_type(w: Writer, op: Operation) -> Rewritten:
    """onnxruntime multiplies out integer squares and cubes, and takes other integer powers in float64."""
    base, exponent = op.input(0), op.input(1)
    times = exponent.numbers.item() if exponent.lengths == [] and exponent.numbers is not None else None
    if base.required_dtype() not in _FLOATS and times in (2, 3):
        return reduce(lambda a, b: w.op("Mul", a, b), [base] * int(times))
    if base.dtype in _FLOATS and exponent.dtype in _FLOATS:
        dtype = max(base.dtype, exponent.dtype, key=_FLOATS.index)
    else:
        dtype = base.dtype if base.dtype in _FLOATS and times is not None and abs(times) <= 2048 else T.DOUBLE
    return w.cast(w.op("Pow", w.cast(base, dtype), w.cast(exponent, dtype)), base.dtype)


@retyping("BatchNormalization")
def parameters_of_one_type(w: Writer, op: Operation) -> Rewritten:
    inputs = list(filter(None, op.inputs))
    if any(wire.dtype not in _FLOATS for wire in inputs):
        return op
    dtype = max((wire.dtype for wire in inputs), key=_FLOATS.index)
    uniform = replace(op, inputs=[w.cast(wire, dtype) for wire in inputs], outputs=[Tensor(None, dtype)])
    return w.cast(w.write(uniform)[0], inputs[0].dtype)


@expansion("CastLike")
def cast_like(w: Writer, op: Operation) -> Rewritten:
    return w.cast(op.input(0), op.input(1).required_dtype())


@down(28, "Mod")
def floored_floats(w: Writer, op: Operation) -> Rewritten:
    a, b = op.input(0), op.input(1)
    if op["fmod"] or a.dtype not in (*_FLOATS, T.BFLOAT16):
        return op
    rest = w.op("Mod", a, b, fmod=1)
    return w.op("Where", w.op("Less", w.op("Mul", rest, w.op("Sign", b)), 0), w.op("Add", rest, b), rest)


@down(29, "Gemm")
def only_matrices(w: Writer, op: Operation) -> Rewritten:
    if (rank := op.input(0).required_rank()) != 2:
        raise w.refusal(op, f"does not take rank {rank}")
    return op
