"""Pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation
from converter.graph.opsets.writer import END, Rewritten, Writer, down, up
from shapeinf.dims.bounds import bounds
from shapeinf.sites import sizes_of


@down(18, "LpPool")
def older_lp_pool(w: Writer, op: Operation) -> Rewritten:
    return _undilated(op)


@down(19, "AveragePool")
def older_average(w: Writer, op: Operation) -> Rewritten:
    """A window can reach past a short axis and its padding. onnxruntime counts that part only below opset 19."""
    op = _undilated(op)
    if op["auto_pad"].startswith("SAME"):
        return _without_negative_padding(w, op)
    if op["dilations"] or not _counts_padding(op) or not _may_overhang(op.input(0), _least_lengths(op), _strides(op)):
        return op
    if _runs_in_blocks(op.input(0)):
        return op
    if not any(_pads(op)):
        return op.with_attributes(count_include_pad=None)
    x, kernel = op.input(0), op["kernel_shape"]
    if overhangs := _static_overhangs(op):
        return op.with_attributes(kernel_shape=[size - over for size, over in zip(kernel, overhangs, strict=True)])
    inside = w.op("Sub", w.constant(kernel), _overhangs(w, x, _least_lengths(op), _strides(op)))
    share = w.op("Div", w.cast(w.op("ReduceProd", inside, keepdims=0), TensorProto.FLOAT), math.prod(kernel))
    return w.op("Div", w.write(replace(op, opset=18))[0], w.cast(share, x.required_dtype()))


@up(19, "AveragePool")
def newer_average(w: Writer, op: Operation) -> Rewritten:
    """The part of a window that reaches past a short axis and its padding becomes padding, so that it still counts."""
    x = op.input(0)
    if not _counts_padding(op) or not (added := overhang_pads(w, x, _least_lengths(op), _strides(op))):
        return op
    if overhangs := _static_overhangs(op):
        pads = [pad + over for pad, over in zip(_pads(op), [0] * len(overhangs) + overhangs, strict=True)]
        return op.with_attributes(pads=pads, auto_pad=None)
    return op.with_inputs(w.op("Pad", x, added))


def _undilated(op: Operation) -> Operation:
    return op.with_attributes(dilations=None) if set(op["dilations"] or ()) <= {1} else op


def _without_negative_padding(w: Writer, op: Operation) -> Operation:
    """With a stride above the kernel, SAME can crop. onnxruntime does that only from opset 19, so a Slice has to."""
    x = op.input(0)
    shape = x.tensor.known_shape
    for axis, (size, stride) in enumerate(zip(op["kernel_shape"], _strides(op), strict=True), 2):
        after_last_start = ((shape[axis] - 1) % stride).constant if shape else None
        if size >= stride or (after_last_start is not None and after_last_start < size):
            continue
        length = w.unsqueeze(w.length(x, axis), 0)
        excess = w.op("Max", w.op("Sub", w.op("Mod", w.op("Sub", length, 1), stride), size - 1), 0)
        halved = w.op("Max", w.op("Sub", excess, 1), 0) if op["auto_pad"] == "SAME_LOWER" else excess
        start = w.op("Div", halved, 2)
        x = w.slice(x, start, w.op("Add", start, w.op("Sub", length, excess)), axis)
    return op.with_inputs(x)


def _counts_padding(op: Operation) -> bool:
    """With ceil_mode or SAME padding, both sides of opset 19 have the same divisor."""
    return bool(op["count_include_pad"]) and not op["ceil_mode"] and not op["auto_pad"].startswith("SAME")


def _runs_in_blocks(x: GraphValue) -> bool:
    """Whether a default session on x86 pools it in blocks of channels. That kernel has the old divisor at any opset."""
    lengths = x.lengths or []
    return x.dtype == TensorProto.FLOAT and len(lengths) == 4 and (lengths[1] or 1) % 16 == 0


def _least_lengths(op: Operation) -> list[int]:
    """Those at which a window fits."""
    kernel, pads = op["kernel_shape"], _pads(op)
    return [size - sum(pads[axis :: len(kernel)]) for axis, size in enumerate(kernel)]


def overhang_pads(w: Writer, x: GraphValue, least: Sequence[int], strides: Sequence[int]) -> GraphValue | None:
    """More pads for an axis that is too short. onnxruntime keeps one window if it overhangs by less than a stride."""
    if not _may_overhang(x, least, strides):
        return None
    return w.op("Concat", w.constant([0] * (len(least) + 4)), _overhangs(w, x, least, strides), axis=0)


def _may_overhang(x: GraphValue, least: Sequence[int], strides: Sequence[int]) -> bool:
    sizes = (sizes_of(x.tensor) or [1] * len(least))[-len(least) :]
    axes = zip(sizes, least, strides, strict=True)
    return any(stride > 1 and max(bounds(size).low, 1) < needed for size, needed, stride in axes)


def _overhangs(w: Writer, x: GraphValue, least: Sequence[int], strides: Sequence[int]) -> GraphValue:
    lack = w.op("Max", w.op("Sub", w.constant(least), w.slice(w.op("Shape", x), 2, END)), 0)
    return w.op("Mod", lack, w.constant(strides))


def _static_overhangs(op: Operation) -> list[int] | None:
    lengths = (op.input(0).lengths or [])[2:]
    known = [length for length in lengths if length is not None]
    if not known or known != lengths:
        return None
    axes = zip(known, _least_lengths(op), _strides(op), strict=True)
    return [max(needed - length, 0) % stride for length, needed, stride in axes]


def _pads(op: Operation) -> list[int]:
    return (op["auto_pad"] != "VALID" and op["pads"]) or [0] * 2 * len(op["kernel_shape"])


def _strides(op: Operation) -> list[int]:
    return op["strides"] or [1] * len(op["kernel_shape"])


@down(22, "AveragePool", "LpPool", "MaxPool")
def no_window_in_the_padding(w: Writer, op: Operation) -> Rewritten:
    """With ceil_mode, older opsets count a last window that starts beyond the input. onnxruntime never does.

    Where static dims show such a window, the end padding is cut back so that the windows fit exactly.
    """
    lengths, kernel = op.input(0).lengths, op["kernel_shape"]
    if not op["ceil_mode"] or op["auto_pad"] != "NOTSET" or lengths is None:
        return op
    rank = len(kernel)
    pads, strides, dilations = _pads(op), _strides(op), op["dilations"] or [1] * rank
    fitted, needs_rounding_up = list(pads), None in lengths[2:]
    for axis, (length, size, stride, dilation) in enumerate(zip(lengths[2:], kernel, strides, dilations, strict=False)):
        if length is None:
            continue
        room = length + pads[axis] + pads[rank + axis] - dilation * (size - 1) - 1
        if room + -room % stride >= length + pads[axis]:
            fitted[rank + axis] -= room % stride
        elif room % stride:
            needs_rounding_up = True
    if fitted == pads:
        return op
    if not needs_rounding_up:
        return op.with_attributes(ceil_mode=None)
    if min(fitted) < 0:
        raise w.refusal(op, "counts a last window that starts in the padding")
    return op.with_attributes(pads=fitted)


@up(16, "RoiAlign")
def unshifted_regions(w: Writer, op: Operation) -> Rewritten:
    return op.with_attributes(coordinate_transformation_mode="output_half_pixel")


@down(16, "RoiAlign")
def only_unshifted_regions(w: Writer, op: Operation) -> Rewritten:
    name = "coordinate_transformation_mode"
    return w.refusing(op, name, "half_pixel").with_attributes(**{name: None})
