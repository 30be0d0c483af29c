"""pad."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from converter.sampling.calls import Pad
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.modes import PadMode
from converter.sampling.operands import Operand, inferred_size
from converter.sampling.spec import PAD_NAMES, Feature
from converter.target import Form
from shapeinf.dims.bounds import bounds

_Sides: TypeAlias = Mapping[int, list[SamplingArray]]


def lower_pad(builder: SamplingBuilder, call: Pad, native: bool) -> SamplingArray:
    x = builder.operand(call.input)
    sides = {axis: [builder.integer(amount) for amount in amounts] for axis, amounts in call.sides.items()}
    if not sides:
        return x
    if call.mode is PadMode.CIRCULAR:
        if builder.avoids(Form.WRAP) or not builder.offers(Feature.WRAP):
            return _wrapped(_cropped(x, call, sides), _growth(call, sides))
        if _may_crop(call) and builder.avoids(Form.CROPPED_WRAP):
            return _node(_cropped(x, call, sides), call, _growth(call, sides), call.mode)
    if reason := pad_mismatch(call):
        if not native:
            builder.why_expanded = reason
            return _cropped(_node(x, call, _growth(call, sides), call.mode), call, sides)
        builder.notes.append(reason)
    return _node(x, call, sides, call.mode, _fill(builder, call))


def pad_mismatch(call: Pad) -> str | None:
    """Why no Pad gives PyTorch's values."""
    copies = call.mode in (PadMode.REFLECT, PadMode.REPLICATE)
    if copies and any(_reads_what_it_crops(call, axis) for axis in call.sides):
        return "Pad crops first, and PyTorch can copy from the part that it crops"
    return None


def _may_crop(call: Pad) -> bool:
    return any(bounds(inferred_size(amount)).low < 0 for amount in call.pad)


def _reads_what_it_crops(call: Pad, axis: int) -> bool:
    before, after = (bounds(inferred_size(amount)) for amount in call.sides[axis])
    shortest = bounds(call.input.shape[axis]).low
    return any(
        crop.low < 0 < grow.high and shortest + crop.low <= (grow.high if call.mode is PadMode.REFLECT else 0)
        for crop, grow in ((before, after), (after, before))
    )


def _fill(builder: SamplingBuilder, call: Pad) -> SamplingArray | None:
    if isinstance(call.value, Operand):
        return builder.operand(call.value).to(call.input.dtype)
    return builder.array(call.value, call.input.dtype) if call.value else None


def _node(
    x: SamplingArray, call: Pad, sides: _Sides, mode: PadMode, fill: SamplingArray | None = None
) -> SamplingArray:
    pads = [sides[axis][end] if axis in sides else 0 for end in (0, 1) for axis in range(call.input.rank)]
    return x.builder.op("Pad", x, x.builder.vector(pads), fill, mode=PAD_NAMES[mode])


def _growth(call: Pad, sides: _Sides) -> _Sides:
    return (
        {axis: [amount.maximum(0) for amount in amounts] for axis, amounts in sides.items()}
        if _may_crop(call)
        else sides
    )


def _cropped(x: SamplingArray, call: Pad, sides: _Sides) -> SamplingArray:
    crops = {axis: [amount.minimum(0) for amount in amounts] for axis, amounts in sides.items()}
    return _node(x, call, crops, PadMode.CONSTANT) if _may_crop(call) else x


def _wrapped(x: SamplingArray, sides: _Sides) -> SamplingArray:
    builder, end = x.builder, np.iinfo(np.int64).max

    def part(axis: int, start: SamplingArray | int, stop: SamplingArray | int) -> SamplingArray:
        return builder.op("Slice", x, *(builder.vector([bound]) for bound in (start, stop, axis)))

    for axis, (before, after) in sides.items():
        head = [part(axis, (before > 0).choose(-before, end), end)] if before.value != 0 else []
        tail = [part(axis, 0, after)] if after.value != 0 else []
        x = builder.op("Concat", *head, x, *tail, axis=axis) if head or tail else x
    return x
