"""Inference through ATen and plugin nodes: each has the shape of its PyTorch call, and needs what PyTorch needs."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import helper

from converter.errors import InvalidCallError, InvalidSizeError, UnreadableError
from converter.sampling.calls import AffineGrid, Call, GridSample, Interpolate, OperatorCall, Pad
from converter.sampling.modes import PadMode
from converter.sampling.operands import inferred_size
from converter.sampling.readers import reader_for
from converter.sampling.readers.call_site import CallSite
from shapeinf import Context, DimensionHandle, Shape, Tensor
from shapeinf.dims.expr import Size, symbols_of


def output_of_call(ctx: Context) -> Tensor | None:
    """None unless the node stands for a sampling call that can be read."""
    if (reader := reader_for(ctx.node.proto)) is None or ctx.output_count != 1:
        return None
    site = CallSite.of(ctx)
    try:
        call = reader(site)
    except InvalidSizeError as error:
        ctx.fail(str(error))
    except (UnreadableError, InvalidCallError):
        return None
    before = site.tensor(0).known_shape or call.input.dims
    after = Shape(_traced(size, before[axis : axis + 1]) for axis, size in enumerate(call.output_shape))
    _require(ctx, call, before, after)
    return Tensor(after, helper.np_dtype_to_tensor_dtype(call.input.dtype))


def _traced(size: Size, same_axis: Sequence[DimensionHandle]) -> DimensionHandle:
    """An output's dim, which goes back to the input's where it follows from that."""
    sources = [dim for dim in same_axis if dim.size == size or symbols_of(dim.size) & symbols_of(size)]
    return sources[0] if sources and sources[0].size == size else DimensionHandle(size, sources)


def _require(ctx: Context, call: Call, before: Shape, after: Shape) -> None:
    match call:
        case Interpolate():
            _require_filled(ctx, before, 1, "only the batch axis may be empty")
            _require_filled(ctx, after, 2, "the output must not be empty")
        case GridSample():
            batch, *_, coordinates = map(DimensionHandle, call.grid.shape)
            ctx.equal(before[0], batch, "the input and the grid must have the same batch size", axis=0)
            ctx.equal(coordinates, len(before) - 2, "the grid needs one coordinate for each spatial axis")
            _require_filled(ctx, before, 2, "an empty axis cannot be sampled")
        case AffineGrid():
            size = Shape(DimensionHandle(inferred_size(entry)) for entry in call.size)
            ctx.same_shape(before, [size[0], len(size) - 2, len(size) - 1], "theta must have a matrix for each grid")
            _require_filled(ctx, size, 0, "each entry of size must be positive")
        case OperatorCall():
            call.require(ctx)
        case Pad():
            for axis, sides in call.sides.items():
                _require_room(
                    ctx, call.mode, axis, before[axis], [DimensionHandle(inferred_size(pad)) for pad in sides]
                )


def _require_filled(ctx: Context, shape: Shape, first_axis: int, reason: str) -> None:
    for axis in range(first_axis, len(shape)):
        ctx.at_most(1, shape[axis], reason, axis=axis)


def _require_room(ctx: Context, mode: PadMode, axis: int, length: DimensionHandle, pads: list[DimensionHandle]) -> None:
    kept, widest = length + ctx.minimum(pads[0], 0) + ctx.minimum(pads[1], 0), ctx.maximum(*pads, 0)
    if mode in (PadMode.REFLECT, PadMode.REPLICATE):
        ctx.at_most(
            1,
            ctx.minimum(length, length + pads[0] + pads[1]),
            "negative pads must not remove the whole axis",
            axis=axis,
        )
    else:
        ctx.at_most(0, kept, "the pads must not remove more than the axis", axis=axis)
    if mode is PadMode.REFLECT:
        ctx.at_most(widest, length - 1, "a reflect pad must be shorter than the axis", axis=axis)
    elif mode is PadMode.CIRCULAR:
        ctx.at_most(widest, kept, "a circular pad must not wrap more than once", axis=axis)
