"""interpolate with nearest and nearest-exact.

Resize means the same, but it divides where PyTorch multiplies. At a tie the two can pick different pixels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import DTypeLike

from converter.graph.opset_range import OLDEST_OPSET
from converter.sampling.calls import Interpolate
from converter.sampling.lowering.axes import Axis, resize, resize_attributes, spatial_axes
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.lengths import LONGEST_AXIS, resize_gives_length
from converter.sampling.lowering.ranges import Scan, scan
from converter.sampling.lowering.taps import Taps, resample, working_type
from converter.sampling.modes import NEAREST_MODES, InterpolateMode
from converter.sampling.operands import Operand
from converter.sampling.ties import has_tie
from converter.target import Form, Ranges, Target
from shapeinf.dims.forms import Truth

# PyTorch has a second kernel for rank-4 outputs whose height and width add up to no more than this.
_SMALL_OUTPUT = 128
_LEAST_USEFUL_LIMIT = 32
TIE_TOLERANCE = 1e-6
"""onnxruntime's Resize takes anything this close to a half for a tie. Up to 1.26 it takes only the half itself."""
SAFE_FACTORS = 32
"""Enlarging by a whole number up to this one, Resize and PyTorch agree at every length."""


def lower_nearest(builder: SamplingBuilder, call: Interpolate, native: bool) -> SamplingArray:
    x, axes = builder.operand(call.input), spatial_axes(builder, call)
    if x.dtype == np.float64 and not native:
        builder.why_expanded = "onnxruntime has no float64 Resize"
        return _gathered(x, axes)
    if (tie := _tie(axes)) and not native and builder.avoids(tie):
        return _gathered(x, axes)
    narrow = x.to(_resizable(x))
    is_fractional = not all(axis.is_placed_by_lengths for axis in axes)
    takes_scales = all(map(_scale_gives_length, axes)) and (
        not is_fractional or builder.may_write(Form.FRACTIONAL_LENGTH)
    )
    if takes_scales and not nearest_mismatch(axes, by_scale=True):
        return resize(narrow, axes, call.coordinate_scales).to(x.dtype)
    if not (mismatch := nearest_mismatch(axes, by_scale=False)):
        return resize(narrow, axes).to(x.dtype)
    if builder.ranges and all(scan.is_proof for scan in scans_of(axes, by_scale=False)):
        builder.relied_on |= {symbol.name for scan in scans_of(axes, by_scale=False) for symbol in scan.symbols}
        return resize(narrow, axes).to(x.dtype)
    if native:
        builder.notes.append("Resize can pick the pixel next to PyTorch's, or give a length that is one off")
        if is_fractional:
            builder.risks(Form.FRACTIONAL_LENGTH)
        return resize(narrow, axes, call.coordinate_scales).to(x.dtype)
    if not (is_fractional and builder.avoids(Form.FRACTIONAL_LENGTH)):
        builder.why_expanded = mismatch
    may_branch = not call.scale_factor and builder.may_write(Form.SIZE_BRANCH)
    return _resized_where_safe(x, axes) if may_branch else _gathered(x, axes)


def _tie(axes: Sequence[Axis]) -> Form | None:
    """The form of the call's Resize, if the target divides inexactly and that can tell."""
    if axes[0].builder.may_write(Form.NEAREST_TIE):
        return None
    settings = resize_attributes(axes[0].call)
    placing = settings["coordinate_transformation_mode"], settings["nearest_mode"]
    ties = {has_tie(axis.input_size, axis.output_size, axis.scale, *placing) for axis in axes}
    return Form.NEAREST_TIE if True in ties else Form.POSSIBLE_TIE if None in ties else None


def nearest_mismatch(axes: Sequence[Axis], by_scale: bool) -> str | None:
    """How a Resize that is given the call's scales, or else its sizes, differs from PyTorch."""
    if all(_agrees(axis, by_scale) for axis in axes):
        return None
    return "Resize picks other pixels than PyTorch" + ("" if all(map(_is_static, axes)) else " at some sizes")


def scans_of(axes: Sequence[Axis], by_scale: bool, runs: Truth = True) -> Iterator[Scan]:
    """For each axis on which a Resize is in doubt, how far it picks PyTorch's pixels within the declared ranges."""
    for axis in (axis for axis in axes if not _agrees(axis, by_scale)):
        yield scan(axis.input_size, axis.output_size, partial(_agrees_for, axis, by_scale), axis.builder.ranges, runs)


def lean_ranges(call: Interpolate, target: Target, ranges: Ranges) -> dict[str, int] | None:
    """The greatest size of each dim that would let one Resize do, if any range would."""
    if call.mode not in NEAREST_MODES or call.input.dtype == np.float64 or target.limitation_of(Form.POSSIBLE_TIE):
        return None
    limits: dict[str, int] = {}
    for found in scans_of(spatial_axes(SamplingBuilder(OLDEST_OPSET, target, str, ranges), call), by_scale=False):
        if found.holds_up_to < _LEAST_USEFUL_LIMIT:
            return None
        for name in (symbol.name for symbol in found.symbols if not found.is_proof):
            limits[name] = int(min(found.holds_up_to, limits.get(name, found.holds_up_to)))
    return None if any(limit < ranges.get(name, [1])[0] for name, limit in limits.items()) else limits


def _agrees_for(axis: Axis, by_scale: bool, n: int, m: int) -> bool:
    kernels = (True, False) if m <= _SMALL_OUTPUT else (False,)
    is_exact = axis.builder.target.picks_nearest_exactly
    return all(_agrees_at(axis.call.mode, n, m, axis.scale, by_scale, small, is_exact) for small in kernels)


def _scale_gives_length(axis: Axis) -> bool:
    scale = axis.scale
    return scale is not None and resize_gives_length(scale, scale, axis.static_length) and not axis.mishandled(scale)


def _resizable(x: SamplingArray) -> DTypeLike:
    return np.float32 if x.dtype == np.float64 else x.dtype


def _is_static(axis: Axis) -> bool:
    return isinstance(axis.input_size, int) and isinstance(axis.output_size, int)


def _resized_where_safe(x: SamplingArray, axes: Sequence[Axis]) -> SamplingArray:
    """Most sizes have no harmful tie. The graph finds out by resizing a ramp, and then takes the fast way."""
    doubtful = [axis for axis in axes if not _agrees(axis, by_scale=False)]
    if any(map(_is_static, doubtful)):
        return _gathered(x, axes)
    index = {axis.index: pytorch_index(axis, _is_small(axes)) for axis in axes}
    errors = [abs(_resized_ramp(axis) - index[axis.index].to(np.float32)) for axis in doubtful]
    is_safe = x.builder.op("Concat", *errors, axis=1).sum(1) < 0.5
    return x.builder.branch(
        is_safe, lambda: resize(x, axes), lambda: resample(x, axes, lambda axis: Taps(index[axis.index]))
    )


def _resized_ramp(axis: Axis) -> SamplingArray:
    ramp = axis.builder.positions(axis.n, np.float32).unsqueeze(0)  # WebGPU has no Resize on rank 1
    return ramp.resized(resize_attributes(axis.call), sizes=axis.builder.vector([1, axis.m]))


def _gathered(x: SamplingArray, axes: Sequence[Axis]) -> SamplingArray:
    return resample(x, axes, lambda axis: Taps(pytorch_index(axis, _is_small(axes))))


def _is_small(axes: Sequence[Axis]) -> SamplingArray:
    return axes[0].m + axes[1].m < _SMALL_OUTPUT + 1 if len(axes) == 2 else axes[0].builder.array(False, bool)


def pytorch_index(axis: Axis, is_small: SamplingArray) -> SamplingArray:
    """The input position that PyTorch copies to each output position."""
    is_exact = axis.call.mode is InterpolateMode.NEAREST_EXACT
    dtype = np.float32 if axis.call.input.dtype == np.uint8 else working_type(axis.call.input.dtype)

    def source(step: SamplingArray) -> SamplingArray:
        centres = axis.builder.positions(axis.m, step.dtype) + (0.5 if is_exact else 0)
        return (centres * step).to(np.float32).floor()

    small_step = axis.step(np.float32)
    if not is_exact and axis.scale is not None:
        small_step = axis.m.equals(axis.n).choose(1, axis.m.equals(axis.n * 2).choose(0.5, small_step))
    if dtype == np.float64:
        index = is_small.choose(source(small_step), source(axis.step(dtype)))
    elif is_exact and _is_static(axis) and is_small.value is not None and not is_small.value:
        index = _fused_source(axis)
    else:
        index = source(small_step if is_exact or axis.scale is None else is_small.choose(small_step, axis.step(dtype)))
    return index.minimum((axis.n - 1).to(np.float32)).to(np.int64)


def _fused_source(axis: Axis) -> SamplingArray:
    """PyTorch's general kernel takes a half off in one fused multiply-add. That moves a tie at pixel 1, as in 2 to 41.

    It takes float64 to say so, which a table can afford and a graph for a GPU cannot.
    """
    products = (axis.builder.positions(axis.m, np.float64) + 0.5) * axis.step(np.float32).to(np.float64)
    return ((products - 0.5).to(np.float32) + 0.5).floor()


def _agrees(axis: Axis, by_scale: bool) -> bool:
    """Whether onnxruntime's Resize, given the scale or the size, picks PyTorch's pixels on this axis."""
    call = axis.call
    if axis.whole_factor in range(1, SAFE_FACTORS + 1):
        return True
    if isinstance(axis.input_size, int) and isinstance(axis.output_size, int):
        siblings = spatial_axes(axis.builder, call)
        is_small = _is_small(siblings).value if all(isinstance(a.output_size, int) for a in siblings) else None
        kernels = (True, False) if is_small is None else (bool(is_small),)
        n, m, is_exact = axis.input_size, axis.output_size, axis.builder.target.picks_nearest_exactly
        return all(_agrees_at(call.mode, n, m, axis.scale, by_scale, small, is_exact) for small in kernels)
    return by_scale and axis.scale is not None and _agrees_everywhere(call.mode, axis.scale)


@lru_cache(maxsize=256)
def _agrees_everywhere(mode: InterpolateMode, scale: float) -> bool:
    # With a scale, an output's source does not depend on the length. Only the short axes are special.
    lengths = [*range(1, _SMALL_OUTPUT + 1), int(LONGEST_AXIS / max(scale, 1))]
    return all(
        _agrees_at(mode, n, int(n * scale), scale, True, small)
        for n in lengths
        for small in ((True, False) if n * scale <= _SMALL_OUTPUT else (False,))
        if int(n * scale)
    )


@lru_cache(maxsize=2**15)
def _agrees_at(
    mode: InterpolateMode,
    n: int,
    m: int,
    scale: float | None,
    by_scale: bool,
    is_small: bool,
    in_whole_numbers: bool = False,
) -> bool:
    builder = SamplingBuilder(OLDEST_OPSET, Target(), str)
    call = Interpolate(Operand("", np.dtype(np.float32), (1, 1, n)), size=(m,), mode=mode)
    call = call if scale is None else replace(call, size=None, scale_factor=(scale,))
    wanted = pytorch_index(Axis(builder, call, 2), builder.array(is_small, bool)).value
    factor = np.float32(scale) if by_scale and scale is not None else np.float32(m) / np.float32(n)
    outputs = np.arange(m, dtype=np.float32)
    if mode is InterpolateMode.NEAREST:
        picked = [np.floor(outputs / factor)]
    else:
        places = ((outputs + 0.5) / factor - 0.5).astype(np.float64)
        picked = [np.floor(places + 0.5 + tolerance) for tolerance in (0, TIE_TOLERANCE)]
    readings = [pixels.clip(0, n - 1) for pixels in picked]
    if m == n:  # Resize copies when no axis changes its length
        readings.append(outputs)
    if in_whole_numbers:
        readings.append((2 * np.arange(m) + (mode is InterpolateMode.NEAREST_EXACT)) * n // (2 * m))
    return wanted is not None and all(np.array_equal(reading, wanted) for reading in readings)
