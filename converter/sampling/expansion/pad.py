"""Pad without `axes`, on a type that the target pads, and by Gather where the mode or the node cannot be used."""

from __future__ import annotations

import numpy as np

from converter.errors import UnreadableError
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.nodes import StandardNode
from converter.target import Form


def expand_pad(builder: SamplingBuilder, node: StandardNode, by_gathers: bool) -> SamplingArray:
    operand, mode = node.operand(), node.attribute("mode")
    axes = node.numbers(3) if node.input(3) else range(operand.rank)
    if axes is None or node.output_shape() is None:
        raise UnreadableError("its axes are not constant, or do not fit its pads")
    known = node.numbers(1)
    pads = builder.operand(node.operand(1)) if known is None else builder.array(known, np.int64)
    sides = {axis % operand.rank: (pads.take(place), pads.take(place + len(axes))) for place, axis in enumerate(axes)}
    x = builder.operand(operand)
    if x.dtype == np.uint8 and builder.avoids(Form.PAD_TYPES):
        x = x.to(np.float32)
    fill = builder.operand(node.operand(2)).to(x.dtype) if node.input(2) else None
    if mode != "wrap" and not by_gathers:
        amounts = [sides[axis][end] if axis in sides else 0 for end in (0, 1) for axis in range(operand.rank)]
        return builder.op("Pad", x, builder.vector(amounts), fill, mode=mode).to(operand.dtype)
    for axis, (before, after) in sides.items():
        if before.value == 0 and after.value == 0:
            continue
        # Negative pads crop first, and the mode reads what is left.
        length = builder.length(operand, axis)
        first, kept = (-before).maximum(0), length + before.minimum(0) + after.minimum(0)
        count = length + before + after
        if mode == "constant":
            x = _filled(x, operand.rank, axis, length, builder.positions(count, np.int64) - before, fill)
        else:
            x = x.take(_copied_index(mode, builder.positions(count, np.int64), before.maximum(0), kept) + first, axis)
    return x.to(operand.dtype)


def _copied_index(mode: str, positions: SamplingArray, before: SamplingArray, length: SamplingArray) -> SamplingArray:
    if mode == "edge":
        return (positions - before).clip(0, length - 1)
    period = length if mode == "wrap" else (length * 2 - 2).maximum(1)
    phase = (positions + (period - before % period)) % period
    return phase if mode == "wrap" else phase.minimum(period - phase)


def _filled(
    x: SamplingArray, rank: int, axis: int, length: SamplingArray, index: SamplingArray, fill: SamplingArray | None
) -> SamplingArray:
    """The axis gets one more element, which is read for all that lies outside."""
    builder = x.builder
    shape = builder.vector(1 if place == axis else x.length(place) for place in range(rank))
    longer = builder.op("Concat", x, builder.op("Expand", fill or builder.array(0, x.dtype), shape), axis=axis)
    return longer.take((index < 0).choose(length, index.minimum(length)), axis)
