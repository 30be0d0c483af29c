"""Resize, GridSample and Pad, where the other opset only spells them differently."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError
from converter.graph.opsets.rules.arguments import constant_input
from converter.graph.opsets.writer import Rewritten, Writer, down, expansion, up

_GRID_MODES = {"bilinear": "linear", "bicubic": "cubic"}


@expansion("Upsample")
@up(11, "Resize")
def first_resize(w: Writer, op: Operation) -> Rewritten:
    """Upsample and the first Resize place samples asymmetrically. Their nearest rounds up on an axis that shrinks."""
    if "scales" not in op.attributes and op.optional(1) is None:
        raise OpsetError("it has no scales")
    x, scales = op.input(0), op.optional(1) or w.constant(op["scales"], TensorProto.FLOAT)
    mode = op["mode"].replace("bilinear", "linear")

    def resize(x: GraphValue, scales: GraphValue, rounding: str | None) -> GraphValue:
        placement = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        return w.op("Resize", x, None, scales, mode=mode, **placement)

    if mode != "nearest":
        return resize(x, scales, None)
    if op.op_type == "Upsample" or (scales.numbers is not None and min(scales.numbers) >= 1):
        return resize(x, scales, "floor")
    return resize(resize(x, w.op("Min", scales, 1), "ceil"), w.op("Max", scales, 1), "floor")


@up(13, "Resize")
def optional_inputs(w: Writer, op: Operation) -> Rewritten:
    op = w.refusing(op, "coordinate_transformation_mode", "tf_half_pixel_for_nn")
    return op.with_inputs(*(None if wire and wire.lengths == [0] else wire for wire in op.inputs))


@down(13, "Resize")
def required_inputs(w: Writer, op: Operation) -> Rewritten:
    roi, scales = (op.optional(position) or w.constant([], TensorProto.FLOAT) for position in (1, 2))
    return op.with_inputs(op.input(0), roi, scales, op.optional(3))


@down(19, "Resize")
def not_symmetric(w: Writer, op: Operation) -> Rewritten:
    return w.refusing(op, "coordinate_transformation_mode", "half_pixel_symmetric")


@down(19, "Pad")
def not_wrapping(w: Writer, op: Operation) -> Rewritten:
    return w.refusing(op, "mode", "wrap")


@down(18, "Pad")
def pads_for_every_axis(w: Writer, op: Operation) -> Rewritten:
    if op.optional(3) is None:
        return op
    x, pads = op.input(0), op.input(1)
    rank = x.required_rank()
    axes = [axis % rank for axis in constant_input(w, op, 3)]
    places = {axis + side * rank: index + side * len(axes) for side in (0, 1) for index, axis in enumerate(axes)}
    picks = [places.get(place, len(places)) for place in range(2 * rank)]
    if pads.numbers is None:
        pads = w.op("Gather", w.op("Concat", pads, w.constant([0]), axis=0), w.constant(picks))
    else:
        pads = w.constant(np.append(pads.numbers, 0)[picks])
    return op.with_inputs(x, pads, op.optional(2))


@up(20, "GridSample")
def modes_of_any_rank(w: Writer, op: Operation) -> Rewritten:
    return op.with_attributes(mode=_GRID_MODES.get(op["mode"], op["mode"]))


@down(20, "GridSample")
def modes_of_images(w: Writer, op: Operation) -> Rewritten:
    x, grid = op.input(0), op.input(1)
    if (rank := (x if x.lengths else grid).required_rank()) != 4:
        raise w.refusal(op, f"does not take rank {rank}")
    return op.with_attributes(mode={new: old for old, new in _GRID_MODES.items()}.get(op["mode"], op["mode"]))
