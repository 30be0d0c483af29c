"""Where a target without float64 cannot give a library's pixels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx import TensorProto

from converter.graph.names import Names
from converter.photos.modes import PhotoMode
from converter.photos.resizing import resized
from converter.photos.sizes import Side, SizeRule
from converter.photos.steps import Frame, Resize, Step
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.target import Target

_OPSET = 13


def departures(steps: Sequence[Step], target: Target) -> Iterator[tuple[Step, str]]:
    """The steps that are inexact there, each with how far it can be off."""
    lacks = f"{target.label} has no float64, so"
    for step in steps:
        if isinstance(step, Resize | Frame) and _is_size_inexact(step.size, target):
            yield step, f"{lacks} a side that is on the edge of being rounded can go the other way"
        if isinstance(step, Resize) and _is_filter_inexact(step.mode, target):
            yield step, f"{lacks} {_effect(step.mode)}"


def _effect(mode: PhotoMode) -> str:
    if mode.filter.startswith("nearest") or mode is PhotoMode.PILLOW_BOX:
        return "an output on the boundary of two pixels can take the other one"
    levels = "some values are off by 1 of 255 levels, and rarely by 2"
    return f"{levels}; where it enlarges, by a neighbouring pixel" if mode is PhotoMode.OPENCV_AREA else levels


def _is_size_inexact(rule: SizeRule, target: Target) -> bool:
    length = _any_length(target)
    rule(length, length)
    return bool(length.builder.notes)


def _is_filter_inexact(mode: PhotoMode, target: Target) -> bool:
    length = _any_length(target)
    side = Side(length, length, length.builder.positions(length, length.dtype))
    resized(length.builder.named("photo", TensorProto.INT32), 3, mode, side, side)
    return bool(length.builder.notes)


def _any_length(target: Target) -> SamplingArray:
    """On a builder of its own, whose notes then tell whether something asked for float64."""
    return SamplingBuilder(_OPSET, target, Names().new).named("length", TensorProto.INT64)
