"""Sequences and optionals."""

from __future__ import annotations

from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation
from converter.graph.opsets.writer import Rewritten, Writer, down, retyping
from shapeinf.values import TensorSequence


@retyping("Identity")
def same_sequence(w: Writer, op: Operation) -> Rewritten:
    """Below opset 14 a sequence is passed on by adding an element and taking it away."""
    sequence = op.input(0)
    if not isinstance(sequence.known, TensorSequence):
        return op
    longer = w.op("SequenceInsert", sequence, w.constant([], sequence.known.element.dtype))
    return w.op("SequenceErase", longer)


@down(18, "OptionalHasElement")
def nothing_to_ask(w: Writer, op: Operation) -> Rewritten:
    given = op.optional(0)
    return w.constant(given is not None, TensorProto.BOOL) if given is None or _is_plain(given) else op


@down(18, "OptionalGetElement")
def nothing_to_unwrap(w: Writer, op: Operation) -> Rewritten:
    return op.input(0) if _is_plain(op.input(0)) else op


def _is_plain(wire: GraphValue) -> bool:
    return bool(wire.dtype) or isinstance(wire.known, TensorSequence)
