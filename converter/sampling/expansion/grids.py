"""GridSample and AffineGrid. They mean a PyTorch call, but for a corner each."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from converter.errors import UnreadableError
from converter.sampling.calls import GridSample
from converter.sampling.lowering.affine_grid import summed
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.grid_sample import gathered, grid_mismatch, lower_grid_sample, on_pixel_centres
from converter.sampling.modes import GridSampleMode, GridSamplePaddingMode
from converter.sampling.nodes import StandardNode


def expand_grid_sample(builder: SamplingBuilder, node: StandardNode, native: bool, by_gathers: bool) -> SamplingArray:
    operands, meaning = (node.operand(0), node.operand(1)), node.meaning
    if meaning is None:
        raise UnreadableError("its modes are not those of any opset")
    dtype = np.float64 if operands[0].dtype == np.float64 else np.float32  # as onnxruntime computes
    x, grid = (builder.as_operand(builder.operand(operand).to(dtype), operand.shape) for operand in operands)
    mode, padding, corners = meaning.arguments.values()
    call = GridSample(x, grid, GridSampleMode(str(mode)), GridSamplePaddingMode(str(padding)), bool(corners))
    if grid_mismatch(call):
        call = replace(call, grid=builder.as_operand(on_pixel_centres(builder, call), grid.shape))
    y = gathered(builder, call) if by_gathers else lower_grid_sample(builder, call, native and not grid_mismatch(call))
    return y.to(operands[0].dtype)


def expand_affine_grid(builder: SamplingBuilder, node: StandardNode) -> SamplingArray:
    if (shape := node.output_shape()) is None:
        raise UnreadableError("the length of its size is not known")
    size = builder.operand(node.operand(1))
    lengths = [
        builder.array(length, np.int64) if isinstance(length, int) else size.take(axis)
        for axis, length in enumerate(shape[1:-1], 2)
    ]
    # On an axis of length 1, onnxruntime takes the far corner. The specification takes the near one.
    return summed(builder.operand(node.operand()), lengths, bool(node.attribute("align_corners")), lone_corner=1)
