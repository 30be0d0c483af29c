"""Pad without `axes`, on a type that the target pads, and wrapping by Gather where the mode cannot be used."""

from __future__ import annotations

import numpy as np

from converter.errors import UnreadableError
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.nodes import StandardNode
from converter.target import Form


def expand_pad(builder: SamplingBuilder, node: StandardNode) -> SamplingArray:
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
    if mode == "wrap":
        for axis, (before, after) in sides.items():
            if before.value != 0 or after.value != 0:
                x = x.take(_wrapped_index(builder.length(operand, axis), before, after), axis)
        return x.to(operand.dtype)
    amounts = [sides[axis][end] if axis in sides else 0 for end in (0, 1) for axis in range(operand.rank)]
    fill = builder.operand(node.operand(2)).to(x.dtype) if node.input(2) else None
    return builder.op("Pad", x, builder.vector(amounts), fill, mode=mode).to(operand.dtype)


def _wrapped_index(length: SamplingArray, before: SamplingArray, after: SamplingArray) -> SamplingArray:
    """Negative pads crop first, and what is left wraps around as often as it takes."""
    first, kept = (-before).maximum(0), length + before.minimum(0) + after.minimum(0)
    shift = kept - before.maximum(0) % kept
    return (length.builder.positions(length + before + after, np.int64) + shift) % kept + first
