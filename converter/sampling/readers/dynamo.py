"""The call that the exporter recorded on a standard node, where the node is still what it wrote for that call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from converter.errors import InvalidCallError, UnreadableError
from converter.sampling.calls import Call, GridSample, Interpolate, Pad
from converter.sampling.modes import NEAREST_MODES, GridSampleMode, GridSamplePaddingMode, InterpolateMode, PadMode
from converter.sampling.nodes import ResizeNode, StandardNode
from converter.sampling.operands import Computed
from converter.sampling.readers.aten import GRID_SAMPLERS, NAMED_PADS, UPSAMPLE
from converter.sampling.readers.fx_records import Record, ResultOf, record_of
from shapeinf.dims import reals
from shapeinf.dims.expr import Size
from shapeinf.sites import Site
from shapeinf.values import Tensor

# From a Resize's sizes up to the product of a length and a scale: two Concats, a Reshape, a Cast and the Mul.
_SIZE_STEPS = 5


class ExportFault(NamedTuple):
    call: Call
    mismatch: str


def export_fault(site: Site) -> ExportFault | None:
    """None for a node that is right, or that has no record that fits it."""
    if not ((node := StandardNode.of(site)) and (call := _recorded_call(node))):
        return None
    from converter.sampling.export_faults import mismatch_with  # it needs every lowering

    return ExportFault(call, mismatch) if (mismatch := mismatch_with(call, node)) else None


def _recorded_call(node: StandardNode) -> Call | None:
    record = record_of(node.node.proto)
    if record is None or not record.aten_name:
        return None
    try:
        call = _read(node, record.aten_name, record.arguments[1:])
    except (InvalidCallError, UnreadableError):
        return None
    return call if call and _has_mode_of(node, call) else None


def _read(node: StandardNode, operator: str, arguments: Sequence[Any]) -> Call | None:
    match node.op_type, arguments:
        case "Resize", [None | tuple() as size, *rest] if match := UPSAMPLE.fullmatch(operator):
            assert isinstance(node, ResizeNode)
            return _interpolate(node, InterpolateMode.parse(match[1]), bool(match[3]), size, rest)
        case "GridSample", [ResultOf(), int(mode), int(padding), bool(corners)] if operator in GRID_SAMPLERS:
            modes = GridSampleMode.parse(mode), GridSamplePaddingMode.parse(padding)
            return GridSample(node.operand(0), node.operand(1), *modes, corners)
        case "Pad", [tuple(amounts), str(mode), *_] if operator == "pad":
            return _pad(node, amounts, PadMode.parse(mode))
        case "Pad", [tuple(amounts)] if operator in NAMED_PADS:
            return _pad(node, amounts, NAMED_PADS[operator])
    return None


def _has_mode_of(node: StandardNode, call: Call) -> bool:
    """A node whose mode has been edited since means what it says now."""
    if (meaning := node.meaning) is None:
        return False
    if isinstance(call, Interpolate):
        is_nearest = call.mode in NEAREST_MODES
        is_centred = "half_pixel" in node.attribute("coordinate_transformation_mode", "")
        if bool(node.attribute("antialias")) != call.antialias or (meaning.mismatches and not call.antialias):
            return False
        if not (is_nearest or is_centred or call.align_corners):
            return False
    return all(getattr(call, name) == value for name, value in meaning.arguments.items())


def _pad(node: StandardNode, amounts: tuple[Any, ...], mode: PadMode) -> Pad | None:
    if mode is PadMode.CONSTANT or node.input(3) or not all(type(amount) is int for amount in amounts):
        return None
    call = Pad(node.operand(), amounts, mode)
    pads = [call.sides.get(axis, (0, 0))[end] for end in (0, 1) for axis in range(call.input.rank)]
    return call if node.numbers(1) == pads else None


def _interpolate(
    node: ResizeNode, mode: InterpolateMode, antialias: bool, size: tuple[Any, ...] | None, rest: list[Any]
) -> Interpolate | None:
    x, lengths = node.operand(), node.output_shape()
    if lengths is None or lengths[:2] != x.shape[:2] or "axes" in node.attributes or node.keeps_aspect_ratio:
        return None
    has_corners = mode not in NEAREST_MODES
    corners = bool(rest and rest.pop(0)) if has_corners else None
    # The scales come as one list, or as one argument for each axis.
    listed = rest[0] if rest and isinstance(rest[0], tuple) else rest
    scales = tuple(scale for scale in listed if scale is not None)
    if not all(isinstance(scale, int | float) and 2**-20 < scale < 2**20 for scale in scales):
        return None

    def call(**amounts: Any) -> Interpolate:
        return Interpolate(x, mode=mode, align_corners=corners, antialias=antialias, **amounts)

    if not node.is_by_sizes:
        is_same = node.numbers(node.SCALES) == np.array([1, 1, *scales], np.float32).tolist()
        return call(scale_factor=scales) if is_same else None
    if size is None or len(size) != x.rank - 2:
        return None
    if not all(isinstance(entry, ResultOf) or entry == m for entry, m in zip(size, lengths[2:], strict=True)):
        return None
    if scales:
        return _if_sized_by(call(scale_factor=scales), lengths)
    if factors := _size_factors(node, size):
        by_factors = replace(call(scale_factor=factors), recompute_scale_factor=True)
        if _if_sized_by(by_factors, lengths):
            return by_factors
    sizes = node.operand(node.SIZES)
    return call(size=tuple(m if isinstance(m, int) else Computed(sizes, i, m) for i, m in enumerate(lengths[2:], 2)))


def _if_sized_by(call: Interpolate, lengths: Sequence[Size]) -> Interpolate | None:
    """The call, if the lengths are those that its scales give, in PyTorch's precision or in the exporter's."""
    axes = zip(call.input.shape[2:], call.scale_factor or (), call.output_shape[2:], lengths[2:], strict=True)
    return call if all(found in (wanted, _in_float32(n, scale)) for n, scale, wanted, found in axes) else None


def _in_float32(length: Size, scale: float) -> Size:
    product = reals.compute("*", 32, reals.compute("cast", 32, length), float(np.float32(scale)))
    return reals.to_integer("floor", product)


def _size_factors(node: ResizeNode, size: Sequence[Any]) -> tuple[float, ...] | None:
    """The scales, where each size was recorded as trunc(length * scale). recompute_scale_factor leaves that."""
    records = {record.name: record for record in _records_behind(node, node.input(node.SIZES), _SIZE_STEPS)}
    factors = []
    for entry in size:
        match records.get(entry.name) if isinstance(entry, ResultOf) else None:
            case Record(_, "math.trunc", (ResultOf(product),)):
                match records.get(product):
                    case Record(_, "operator.mul", (ResultOf(), float(factor))) if 2**-20 < factor < 2**20:
                        factors.append(factor)
    return tuple(factors) if len(factors) == len(size) else None


def _records_behind(node: StandardNode, tensor: object, steps: int) -> Iterator[Record]:
    if steps and isinstance(tensor, Tensor) and tensor.origin and (source := tensor.origin.node):
        if record := record_of(source.proto):
            yield record
        for name in source.proto.input[:5]:
            yield from _records_behind(node, node.body.value(name), steps - 1)
