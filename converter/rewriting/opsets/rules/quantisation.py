"""Cast, QuantizeLinear and DequantizeLinear. The types that came with an attribute are judged by themselves."""

from __future__ import annotations

from converter.rewriting.opsets.operations import Operation, OpsetError
from converter.rewriting.opsets.writer import Rewritten, Writer, down


@down(19, "Cast", "CastLike", "QuantizeLinear")
def no_float8_to_saturate(w: Writer, op: Operation) -> Rewritten:
    return op.with_attributes(saturate=None)


@down(24, "Cast", "CastLike")
def no_exponent_to_round(w: Writer, op: Operation) -> Rewritten:
    return op.with_attributes(round_mode=None)


@down(23, "QuantizeLinear", "DequantizeLinear")
def in_the_scales_type(w: Writer, op: Operation) -> Rewritten:
    name = "precision" if op.op_type == "QuantizeLinear" else "output_dtype"
    return op.with_attributes(**{name: None}) if op[name] == op.input(1).dtype else op


@down(21, "QuantizeLinear")
def typed_by_the_zero_point(w: Writer, op: Operation) -> Rewritten:
    scale, zero = op.input(1), op.optional(2)
    if op["output_dtype"] and zero is None:
        zero = w.constant(0, op["output_dtype"])
        zero = zero if scale.lengths == [] else w.op("Expand", zero, w.op("Shape", scale))
    return op.with_inputs(op.input(0), scale, zero).with_attributes(output_dtype=None)


@down(13, "QuantizeLinear", "DequantizeLinear")
def one_scale(w: Writer, op: Operation) -> Rewritten:
    if op.input(1).lengths not in ([], [1]):
        raise OpsetError(f"{op.op_type} at opset {w.target} has one scale for the whole tensor")
    return op.with_attributes(axis=None)
