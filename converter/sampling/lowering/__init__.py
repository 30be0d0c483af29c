"""A call becomes ONNX nodes: one native node where that is exact, and otherwise an exact expansion."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto, defs

from converter.graph.names import Names
from converter.graph.opsets.moving import written
from converter.sampling.calls import AffineGrid, Call, GridSample, Interpolate, OperatorCall, Pad
from converter.sampling.lowering.affine_grid import lower_affine_grid
from converter.sampling.lowering.area import lower_area
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.grid_sample import lower_grid_sample
from converter.sampling.lowering.nearest import lower_nearest
from converter.sampling.lowering.pad import lower_pad
from converter.sampling.lowering.smooth import lower_smooth
from converter.sampling.modes import NEAREST_MODES, InterpolateMode
from converter.sampling.records import record_call
from converter.target import Form, Ranges, Target

NATIVE_OPERATORS = ("Resize", "GridSample", "Pad", "AffineGrid", "AveragePool", "GlobalAveragePool", "RoiAlign")


@dataclass(frozen=True)
class Lowered:
    nodes: list[NodeProto]
    summary: str
    """What was written and, if one native node would not do, why."""
    notes: tuple[str, ...]
    """How the result can differ from PyTorch's."""
    relied_on: frozenset[str] = frozenset()
    """The dims outside whose declared ranges it can differ too."""

    @classmethod
    def of(cls, builder: SamplingBuilder, result: SamplingArray, output: str) -> Lowered:
        nodes = builder.finish(result, output)
        return cls(nodes, _summary(nodes, builder.why_expanded), tuple(builder.notes), frozenset(builder.relied_on))


def _summary(nodes: list[NodeProto], why_expanded: str) -> str:
    operators = [node.op_type for node in nodes if node.op_type != "Constant"]
    native = [operator for operator in operators if operator in NATIVE_OPERATORS]
    if len(operators) == 1 or (native == operators[-1:] and not why_expanded):
        return operators[-1]
    return f"{len(operators)} standard nodes" + (f", as {why_expanded}" if why_expanded else "")


def lower(
    call: Call,
    output: str,
    opset: int,
    target: Target,
    native: bool,
    new_name: Callable[[str], str],
    ranges: Ranges | None = None,
) -> Lowered:
    if isinstance(call, OperatorCall):
        nodes = written(call.write, opset, output, new_name)
        return Lowered(nodes, _summary(nodes, ""), ())
    builder = SamplingBuilder(opset, target, new_name, ranges)
    result = build(builder, call, native)
    if not native and call.input.dtype == np.uint8:
        builder.refuse_rounded_float64("some bytes are off PyTorch's by a level", "use fixed sizes")
    elif not native:
        builder.refuse_rounded_float64("a sample moves a little, and at a tie by a whole pixel", "use float32")
    lowered = Lowered.of(builder, result, output)
    is_exact = not lowered.notes and not lowered.relied_on
    if is_exact and sum(node.op_type != "Constant" for node in lowered.nodes) > 1:
        record_call(call, lowered.nodes)
    return lowered


def native_opset(call: Call, target: Target, native: bool) -> int:
    """The lowest opset that has every native node that the call can use."""
    if isinstance(call, OperatorCall):
        return call.opset
    builder = SamplingBuilder(defs.onnx_opset_version(), target, Names().new)
    build(builder, call, native)
    return builder.needed_opset


def build(builder: SamplingBuilder, call: Call, native: bool) -> SamplingArray:
    only_copies = isinstance(call, Pad) or (isinstance(call, Interpolate) and call.mode in NEAREST_MODES)
    # Pad takes bool from opset 13, and on onnxruntime no int16.
    lacks = {
        "uint8": not builder.may_write(Form.INNER_BYTES),
        "bool": builder.opset < 13,
        "int16": True,
        "uint16": True,
    }
    if only_copies and lacks.get(call.input.dtype.name):
        wide = builder.as_operand(builder.operand(call.input).to(np.float32), call.input.shape)
        return build(builder, replace(call, input=wide), native).to(call.input.dtype)
    match call:
        case Interpolate() if only_copies:
            return lower_nearest(builder, call, native)
        case Interpolate(mode=InterpolateMode.AREA):
            return lower_area(builder, call, native)
        case Interpolate():
            return lower_smooth(builder, call, native)
        case GridSample():
            return lower_grid_sample(builder, call, native)
        case Pad():
            return lower_pad(builder, call, native)
        case AffineGrid():
            return lower_affine_grid(builder, call, native)
    raise NotImplementedError(f"{call.function} has no lowering")
