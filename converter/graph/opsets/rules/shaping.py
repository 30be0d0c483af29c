"""Shape, Reshape and Split, and the comparisons that sizes are computed with."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, pairwise

from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation
from converter.graph.opsets.rules.arguments import as_inputs
from converter.graph.opsets.writer import END, Rewritten, Writer, down, up
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Size, Source, sources_of
from shapeinf.dims.handle import Dim, DimensionHandle


@down(15, "Shape")
def part_of_a_shape(w: Writer, op: Operation) -> Rewritten:
    if not op["start"] and op["end"] is None:
        return op
    return w.slice(w.op("Shape", op.input(0)), op["start"], END if op["end"] is None else op["end"])


@down(16, "GreaterOrEqual", "LessOrEqual")
def comparison_with_a_shape(w: Writer, op: Operation) -> Rewritten:
    """onnx infers no shape for the first version. onnxruntime then refuses a Resize whose sizes follow from it."""
    a, b = op.input(0), op.input(1)
    strict, opposite = ("Greater", "Less") if op.op_type == "GreaterOrEqual" else ("Less", "Greater")
    if a.dtype in (TensorProto.INT32, TensorProto.INT64):
        return w.op("Not", w.op(opposite, a, b))
    return w.op("Or", w.op(strict, a, b), w.op("Equal", a, b))


@down(14, "Reshape")
def literal_zeros(w: Writer, op: Operation) -> Rewritten:
    """Below opset 14 a 0 in the shape copies the input's dim. It can stand there only if the input is empty."""
    x, shape = op.input(0), op.input(1)
    plain, wanted = op.with_attributes(allowzero=None), shape.tensor.values
    if not op["allowzero"] or _zeros_would_be_copied(x, shape):
        return plain
    if _is_filled(x.tensor.known_shape) or (wanted is not None and _is_filled(wanted.tolist())):
        # Only an empty input of the model brings a 0. One alone is copied or fails, but a second could be miscopied.
        if wanted is not None and sum(not _is_positive_constant(length) for length in wanted.tolist()) <= 1:
            return plain
        return plain.with_inputs(x, w.op("Where", w.op("Equal", shape, 0), w.constant(-1), shape))
    # An empty input gets one element, takes a shape of ones, and is then broadcast to the shape with zeros.
    is_empty, one = w.op("Equal", w.op("ReduceProd", shape), 0), w.constant([1])
    filler = w.op("Expand", w.constant(0, x.required_dtype()), w.cast(is_empty, one.dtype))
    flat = w.op("Concat", w.op("Reshape", x, w.constant([-1])), filler, axis=0)
    solid = w.op("Reshape", flat, w.op("Where", is_empty, one, shape))
    return w.op("Expand", solid, w.op("Where", is_empty, shape, one))


def _size(dim: Dim) -> Size:
    return dim.size if isinstance(dim, DimensionHandle) else dim


def _is_positive_constant(dim: Dim) -> bool:
    return isinstance(size := _size(dim), int) and size > 0


def _is_filled(dims: Iterable[Dim] | None) -> bool:
    """Whether no dim is 0 as long as the model's inputs have elements."""
    return dims is not None and all(
        size == -1 or (sources_of(size) <= {Source.INPUT} and bounds(size).low >= 1) for size in map(_size, dims)
    )


def _zeros_would_be_copied(x: GraphValue, shape: GraphValue) -> bool:
    wanted, dims = shape.tensor.values, x.tensor.known_shape
    if dims is not None and all(map(_is_positive_constant, dims)):
        return True
    return wanted is not None and all(
        _is_positive_constant(length)
        or _size(length) == -1
        or (dims and axis < len(dims) and dims[axis].equals(length) is True)
        for axis, length in enumerate(wanted.tolist())
    )


@up(13, "Split")
def lengths_as_input(w: Writer, op: Operation) -> Rewritten:
    return as_inputs(w, op, "split")


@down(13, "Split")
def lengths_as_attribute(w: Writer, op: Operation) -> Rewritten:
    x, lengths = op.input(0), op.optional(1)
    if lengths is None:
        return op
    if lengths.numbers is not None:
        return op.with_inputs(x).with_attributes(split=lengths.numbers.tolist() or None)
    parts = (w.slice(lengths, index, index + 1) for index in range(len(op.outputs)))
    ends = [w.constant([0]), *accumulate(parts, lambda total, part: w.op("Add", total, part))]
    return [w.slice(x, start, stop, op["axis"]) for start, stop in pairwise(ends)]


@up(18, "Split")
def counted_parts(w: Writer, op: Operation) -> Rewritten:
    return op if op.optional(1) else op.with_attributes(num_outputs=len(op.outputs))


@down(18, "Split")
def a_shorter_last_part(w: Writer, op: Operation) -> Rewritten:
    x, count, axis = op.input(0), len(op.outputs), op["axis"]
    shape, plain = x.tensor.known_shape, op.with_attributes(num_outputs=None)
    if op.optional(1) or (shape and (shape[axis] % count).constant == 0):
        return plain
    if shape and (total := shape[axis].constant) is not None:
        part = -(-total // count)
        return plain.with_inputs(x, w.constant([part] * (count - 1) + [total - part * (count - 1)]))
    whole = w.unsqueeze(w.length(x, axis), 0)
    most = w.op("Div", w.op("Add", whole, count - 1), count)
    last = w.op("Sub", whole, w.op("Mul", most, count - 1))
    return plain.with_inputs(x, w.op("Concat", *[most] * (count - 1), last, axis=0))
