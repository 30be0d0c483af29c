"""The rule on output sizes that PyTorch, the specification and onnxruntime work out differently."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from converter.sampling.nodes import ResizeNode, StandardNode
from converter.sampling.readers.aten import written_scale
from onnxfit.findings import Finding, Severity
from onnxfit.rules.registry import rule
from onnxfit.rules.subject import Subject
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Size, Source, sources_of, symbols_of
from shapeinf.values import NumpyArray

_LARGEST_SIZE = 4096
"""A dynamic dim is tried at each size up to this one."""
_CEIL_MODE_SETTLED = 22
"""The opset from which the specification drops a last window that starts in the padding."""


class Ambiguity(NamedTuple):
    key: str
    message: str
    advice: str
    examples: tuple[str, ...] = ()


@rule("ambiguous-output-size", Severity.WARNING)
def ambiguous_output_size(subject: Subject) -> Iterator[Finding]:
    """PyTorch, the ONNX specification and onnxruntime disagree on a node's output size.

    The model then gives different shapes on another runtime. onnxruntime can even contradict itself, since it folds
    `Shape` nodes by the specification. These are the cases, with dynamic dims tried at each size up to 4096:

    - A Resize scale that float32 does not hold exactly: 720 by 0.7 is 503 in PyTorch and 504 in onnxruntime.
    - A Resize with `tf_crop_and_resize` and `scales`: onnxruntime leaves `roi` out of the size.
    - A pool with `ceil_mode` whose last window starts in the padding, before opset 22.
    - `auto_pad` with `output_padding`, with dilations, with `ceil_mode`, or with a kernel shorter than the stride.
    - A Slice that steps backwards to the largest integer: empty by the specification, reversed in onnxruntime.

    Make the size explicit: `size=` rather than `scale_factor=`, and `pads` rather than `auto_pad` or `ceil_mode`.
    """
    failing = {fault.node.address for fault in subject.analysis.faults}
    for op in subject.standard(*_CHECKS):
        if op.shape() and op.output_shape() and op.node.address not in failing:
            for key, message, advice, examples in _CHECKS[op.op_type](op):
                yield ambiguous_output_size.finding(op.node, message, advice, examples, key=key)


def _resize(op: StandardNode) -> Iterator[Ambiguity]:
    assert isinstance(op, ResizeNode)
    roundings = {axis.index: _rounding(axis.input_size, axis.scale) for axis in op.axes or () if axis.scale}
    if examples := tuple(f"axis {axis}: {example}" for axis, example in roundings.items() if example):
        advice = "resize by `sizes`; in PyTorch, pass size= in place of scale_factor="
        yield Ambiguity("rounded-scale", "the output size depends on how the scale is rounded", advice, examples)
    if op.coordinates == "tf_crop_and_resize" and not op.is_by_sizes:
        roi = op.numbers(op.ROI)
        if roi is None or any(end - start != 1 for start, end in zip(roi, roi[len(roi) // 2 :], strict=False)):
            message = "the specification multiplies the output size by the extent of roi, and onnxruntime does not"
            yield Ambiguity("roi", message, "resize by `sizes`")


@lru_cache(maxsize=1024)
def _rounding(length: Size, scale: float) -> str | None:
    """An example of a length that the scale rounds in more than one way."""
    if not 0 < scale < _LARGEST_SIZE or scale.is_integer():
        return None
    (lengths,), written = _tried(length), written_scale(scale)
    pytorch, by_text = np.floor(lengths * written), np.floor(lengths * scale)
    runtime = np.floor(lengths.astype(np.float32) * np.float32(scale))
    for at in np.flatnonzero((pytorch != runtime) | (by_text != runtime))[:1]:
        return (
            f"{lengths[at]} by {written:.7g} is {pytorch[at]:.0f} in PyTorch, {runtime[at]:.0f} in onnxruntime"
            f" and {by_text[at]:.0f} in onnx's inference"
        )
    return None


def _pool(op: StandardNode) -> Iterator[Ambiguity]:
    attributes = op.attributes
    auto_pad, count = attributes.get("auto_pad") or "NOTSET", len(attributes["kernel_shape"])
    if auto_pad == "NOTSET" and (not attributes.get("ceil_mode") or op.opset >= _CEIL_MODE_SETTLED):
        return
    pads = (auto_pad == "NOTSET" and attributes.get("pads")) or [0] * 2 * count
    strides, dilations = (attributes.get(name) or [1] * count for name in ("strides", "dilations"))

    def specified(place: int, lengths: NumpyArray) -> NumpyArray:
        extent = (attributes["kernel_shape"][place] - 1) * dilations[place] + 1
        room = lengths + pads[place] + pads[place + count] - extent
        if auto_pad == "NOTSET":
            counts = -(-room // strides[place]) + 1
        else:
            counts = room // strides[place] + 1 if auto_pad == "VALID" else -(-lengths // strides[place])
        return np.where(room >= 0, counts, 0)

    if examples := _disagreements(op, specified):
        if auto_pad == "NOTSET":
            message = "with ceil_mode, PyTorch and onnxruntime drop the last window, and the specification keeps it"
            yield Ambiguity(
                "ceil-mode", message, f"turn ceil_mode off, or use opset {_CEIL_MODE_SETTLED}, which agrees", examples
            )
        else:
            message = f"with auto_pad {auto_pad}, onnxruntime does not give the specification's size"
            yield Ambiguity(f"auto-pad: {auto_pad}", message, "write explicit `pads`", examples)


def _transposed_convolution(op: StandardNode) -> Iterator[Ambiguity]:
    attributes = op.attributes
    if not attributes.get("auto_pad", "").startswith("SAME") or attributes.get("output_shape"):
        return
    strides = attributes.get("strides")
    if any(attributes.get("output_padding", ())):
        message = "some tools add output_padding to the size that auto_pad sets, and onnxruntime does not"
        yield Ambiguity("output-padding", message, "write explicit `pads`")
    elif strides and (examples := _disagreements(op, lambda place, lengths: lengths * strides[place])):
        message = "with auto_pad and a kernel shorter than the stride, onnxruntime's output is too short"
        yield Ambiguity("short-kernel", message, "write explicit `pads`", examples)


def _slice(op: StandardNode) -> Iterator[Ambiguity]:
    cuts = zip(op.numbers(2) or (), op.numbers(4) or (), strict=False)
    if any(step < 0 and end in (2**31 - 1, 2**63 - 1) for end, step in cuts):
        message = "a backward Slice to the largest integer is empty by the specification, and reverses in onnxruntime"
        yield Ambiguity("backward-slice", message, "to reverse an axis, end at the smallest integer")


def _disagreements(op: StandardNode, specified: Callable[[int, NumpyArray], NumpyArray]) -> tuple[str, ...]:
    """An example for each spatial axis on which onnxruntime's length is not the `specified` one, unless 0."""
    examples = []
    for place, sizes in enumerate(zip((op.shape() or ())[2:], (op.output_shape() or ())[2:], strict=True)):
        lengths, actual = _tried(*sizes)
        wanted = specified(place, lengths)
        examples += [
            f"axis {place + 2}: {lengths[at]} gives {actual[at]} in onnxruntime and {wanted[at]} by the specification"
            for at in np.flatnonzero((wanted > 0) & (actual != wanted))[:1]
        ]
    return tuple(examples)


def _tried(*sizes: Size) -> list[NumpyArray]:
    """The values of some sizes as all their symbols grow together. None are tried if one is unknown."""
    if any(Source.UNKNOWN in sources_of(size) for size in sizes):
        return [np.arange(0)] * len(sizes)
    steps = np.arange(1, _LARGEST_SIZE + 1)
    sweep = Sweep({symbol: steps for size in sizes for symbol in symbols_of(size)})
    values = np.broadcast_arrays(*(np.atleast_1d(sweep(size)) for size in sizes))
    return [lengths[values[0] > 0] for lengths in values]


_CHECKS: dict[str, Callable[[StandardNode], Iterator[Ambiguity]]] = {
    "Resize": _resize,
    "Upsample": _resize,
    "AveragePool": _pool,
    "LpPool": _pool,
    "MaxPool": _pool,
    "ConvTranspose": _transposed_convolution,
    "Slice": _slice,
}
