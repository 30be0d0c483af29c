"""Standard nodes that compute something else than the PyTorch call that they were exported from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from converter.graph.opset_range import OLDEST_OPSET
from converter.sampling.calls import Call, GridSample, Interpolate, Pad
from converter.sampling.lowering.axes import Axis, resize_attributes, spatial_axes
from converter.sampling.lowering.builder import SamplingBuilder
from converter.sampling.lowering.grid_sample import grid_mismatch
from converter.sampling.lowering.lengths import first_float32_miss
from converter.sampling.lowering.nearest import nearest_mismatch, scans_of
from converter.sampling.lowering.pad import pad_mismatch
from converter.sampling.lowering.ranges import Scan, first_unequal
from converter.sampling.lowering.smooth import smooth_mismatch
from converter.sampling.nodes import ResizeNode, StandardNode
from converter.target import Target
from shapeinf.dims.bounds import bounds
from shapeinf.dims.forms import Truth


def mismatch_with(call: Call, node: StandardNode) -> str | None:
    """How the node differs from the call; None if it is right."""
    # A record has no types, and a model may have been quantised or halved since. So only the sampling is judged.
    x = replace(call.input, dtype=np.dtype(np.float32))
    match call:
        case GridSample():
            return grid_mismatch(replace(call, input=x, grid=replace(call.grid, dtype=x.dtype)))
        case Pad():
            return pad_mismatch(call)
    assert isinstance(call, Interpolate) and isinstance(node, ResizeNode)
    axes = _axes_of(call)
    return next(filter(None, chain(_length_mismatches(node, axes), _sample_mismatches(node, axes))), None)


def first_difference(call: Call, node: StandardNode, runs: Truth) -> Scan | None:
    """The least input sizes that run and show the fault, for a Resize that is wrong at some sizes only."""
    if not isinstance(call, Interpolate) or not isinstance(node, ResizeNode):
        return None
    axes, lengths = _axes_of(call), node.output_shape() or ()
    is_nearest = node.attribute("mode") == "nearest"
    if not is_nearest and any(_sample_mismatches(node, axes)):
        return None
    scans = list(scans_of(axes, not node.is_by_sizes, runs)) if is_nearest else []
    scans += [
        first_unequal(lengths[axis.index], axis.output_size, runs)
        for axis in axes
        if lengths[axis.index] != axis.output_size
    ]
    return min(scans, key=lambda found: found.holds_up_to, default=None)


def _axes_of(call: Interpolate) -> list[Axis]:
    x = replace(call.input, dtype=np.dtype(np.float32))
    return spatial_axes(SamplingBuilder(OLDEST_OPSET, Target(), str), replace(call, input=x))


def _length_mismatches(node: ResizeNode, axes: Sequence[Axis]) -> Iterator[str]:
    call, lengths = axes[0].call, node.output_shape() or ()
    for axis, scale in zip(axes, call.scale_factor or (), strict=False):
        if lengths[axis.index] == axis.output_size:
            continue
        if isinstance(axis.input_size, int):
            yield f"axis {axis.index} gets length {lengths[axis.index]}, where PyTorch gives {axis.output_size}"
        elif miss := first_float32_miss(scale):
            yield "it scales lengths in float32, so {} becomes {} where PyTorch gives {}".format(*miss)


def _sample_mismatches(node: ResizeNode, axes: Sequence[Axis]) -> Iterator[str | None]:
    if node.attribute("mode") == "nearest":
        yield nearest_mismatch(axes, by_scale=not node.is_by_sizes)
        return
    yield smooth_mismatch(axes, by_scale=not node.is_by_sizes)
    for name, wanted in resize_attributes(axes[0].call).items():
        if name in ("cubic_coeff_a", "exclude_outside") and node.attribute(name) != wanted:
            yield f"its {name} is {node.attribute(name):g}, where PyTorch's is {wanted:g}"
    if node.coordinates == "pytorch_half_pixel" and any(map(_can_shrink_to_one, axes)):
        yield "at an output length of 1, pytorch_half_pixel takes the first pixel and PyTorch the middle"


def _can_shrink_to_one(axis: Axis) -> bool:
    return bounds(axis.output_size).low <= 1 < bounds(axis.input_size).high and not axis.whole_factor
