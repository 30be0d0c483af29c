"""affine_grid."""

from __future__ import annotations

import numpy as np

from converter.sampling.calls import AffineGrid
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.taps import working_type
from converter.sampling.operands import inferred_size
from converter.sampling.spec import Feature
from converter.target import Form
from shapeinf.dims.bounds import bounds


def lower_affine_grid(builder: SamplingBuilder, call: AffineGrid, native: bool) -> SamplingArray:
    theta, sizes = builder.operand(call.input), [builder.integer(entry) for entry in call.size]
    mismatch = None
    if call.align_corners and any(bounds(inferred_size(length)).low <= 1 for length in call.size[2:]):
        mismatch = "with align_corners, AffineGrid and PyTorch place an axis of length 1 differently"
    elif theta.dtype == np.float64:
        mismatch = "onnxruntime's AffineGrid computes in float32 only"
    if mismatch and not native:
        builder.why_expanded = mismatch
    elif not builder.avoids(Form.AFFINE_GRID) and builder.offers(Feature.AFFINE_GRID):
        builder.notes += [mismatch] if mismatch else []
        narrow = theta.to(np.float32) if theta.dtype == np.float64 else theta
        return builder.op("AffineGrid", narrow, builder.vector(sizes), align_corners=int(call.align_corners)).to(
            theta.dtype
        )
    return summed(theta, sizes[2:], call.align_corners)


def summed(
    theta: SamplingArray, lengths: list[SamplingArray], align_corners: bool, lone_corner: int = 0
) -> SamplingArray:
    """The translation, plus each column of theta times the coordinates of its axis.

    With align_corners, `lone_corner` is the coordinate on an axis of length 1.
    """
    count, dtype = len(lengths), working_type(theta.dtype)
    columns = theta.to(dtype).unsqueeze(*range(1, count + 1))
    grid = columns.take(count, count + 2)
    for column, length in enumerate(reversed(lengths)):
        size = length.to(dtype)
        offsets = theta.builder.positions(length, dtype) * 2 + 1 - size
        coordinates = offsets / ((size - 1).maximum(1) if align_corners else size)
        if align_corners and lone_corner:
            coordinates = coordinates + length.equals(1).to(dtype) * lone_corner
        grid = grid + columns.take(column, count + 2) * coordinates.unsqueeze(*range(1, column + 2))
    return grid.to(theta.dtype)
