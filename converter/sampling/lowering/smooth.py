"""interpolate with linear, bilinear, trilinear, bicubic and lanczos, with or without antialias."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from converter.sampling.calls import Interpolate
from converter.sampling.lowering.axes import Axis, resize, spatial_axes
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.filters import filtered
from converter.sampling.lowering.lengths import resize_gives_length
from converter.sampling.modes import InterpolateMode
from converter.sampling.spec import Feature
from converter.target import Form
from shapeinf.dims.bounds import bounds

# Two float32 steps: enough to stay clear of the next length, and no more than PyTorch's own rounding.
MARGIN = 1 - 2.0**-22
_NO_LANCZOS = "Resize has no Lanczos filter"
_COPIES = "Resize copies an input whose lengths stay the same, where PyTorch resamples it"


def lower_smooth(builder: SamplingBuilder, call: Interpolate, native: bool) -> SamplingArray:
    if native and call.mode is InterpolateMode.LANCZOS:
        builder.notes.append(f"{_NO_LANCZOS}; this is bicubic interpolation, whose values differ")
        call = replace(call, mode=InterpolateMode.BICUBIC)
    x, axes = builder.operand(call.input), spatial_axes(builder, call)
    mismatch = _unavoidable_mismatch(call, axes)
    if mismatch and not native:
        builder.why_expanded = mismatch
        return filtered(x, axes)
    if not mismatch and not builder.may_write(Form.ANTIALIAS) and _has_idle_antialias(call, axes):
        return lower_smooth(builder, replace(call, antialias=False), native)
    if call.antialias and call.mode is InterpolateMode.BICUBIC and builder.avoids(Form.CUBIC_ANTIALIAS):
        return filtered(x, axes)
    if call.antialias and (builder.avoids(Form.ANTIALIAS) or not builder.offers(Feature.ANTIALIAS)):
        return filtered(x, axes)
    if not all(axis.is_placed_by_lengths for axis in axes):
        if not native and builder.avoids(Form.FRACTIONAL_LENGTH):
            return filtered(x, axes)
        builder.risks(Form.FRACTIONAL_LENGTH)
    if mismatch:
        builder.notes.append(mismatch)
    if x.dtype not in (np.float64, np.uint8):
        return _resized(x, axes, native)
    y = _resized(x.to(np.float32), axes, native)
    return (y if x.dtype == np.float64 else (y + 0.5).clip(0, 255)).to(x.dtype)


def _has_idle_antialias(call: Interpolate, axes: Sequence[Axis]) -> bool:
    """A linear filter is the same with and without it, as long as no axis shrinks."""
    scales = call.scale_factor or [0] * len(axes)
    grows = (scale >= 1 or bounds(a.output_size - a.input_size).low > 0 for a, scale in zip(axes, scales, strict=True))
    return call.antialias and call.mode is InterpolateMode.BILINEAR and all(grows)


def _unavoidable_mismatch(call: Interpolate, axes: Sequence[Axis]) -> str | None:
    """Why no Resize can give PyTorch's values."""
    if call.mode is InterpolateMode.LANCZOS:
        return _NO_LANCZOS
    if call.antialias and call.align_corners:
        return "with antialias and align_corners, Resize centres its filter elsewhere than PyTorch"
    if call.input.dtype == np.float64:
        return "onnxruntime resizes in float32 only"
    if call.input.dtype == np.uint8:
        return "PyTorch rounds uint8 after each axis, and Resize does not"
    if _resamples_in_place(axes) and all(isinstance(axis.input_size, int) for axis in axes):
        return _COPIES
    return None


def smooth_mismatch(axes: Sequence[Axis], by_scale: bool) -> str | None:
    """How a Resize that is given the call's scales, or else its sizes, places samples otherwise than PyTorch."""
    call = axes[0].call
    if mismatch := _unavoidable_mismatch(call, axes) or (_COPIES if by_scale and _resamples_in_place(axes) else None):
        return mismatch
    copied = [axis for axis in axes if _copies_kept_axes(call) and _may_keep_length(axis)]
    if by_scale:
        differs = copied and any(axis.input_size != axis.output_size for axis in axes)
        return "Resize resamples an axis whose length stays, where PyTorch copies it" if differs else None
    if all(a.is_placed_by_lengths or a.input_size == 1 or (a.static_length and a in copied) for a in axes):
        return None
    return "it places samples by the ratio of the lengths, where PyTorch uses scale_factor"


def _may_keep_length(axis: Axis) -> bool:
    """Whether a scale other than 1 can leave the length as it is. At length 1 that does no harm."""
    if isinstance(axis.input_size, int):
        return axis.scale not in (None, 1) and 1 < axis.input_size == axis.output_size
    return axis.scale is not None and 1 < axis.scale < 1.5


def _copies_kept_axes(call: Interpolate) -> bool:
    return call.mode is not InterpolateMode.BICUBIC or call.antialias


def _resamples_in_place(axes: Sequence[Axis]) -> bool:
    """Whether bicubic can be asked to shift the samples while no length changes."""
    can_keep = [
        a.input_size == a.output_size or (not isinstance(a.input_size, int) and 1 < (a.scale or 0) < 2) for a in axes
    ]
    return not _copies_kept_axes(axes[0].call) and all(can_keep) and any(map(_may_keep_length, axes))


def _resized(x: SamplingArray, axes: Sequence[Axis], native: bool) -> SamplingArray:
    builder, call = x.builder, axes[0].call
    if all(axis.is_placed_by_lengths for axis in axes):
        return resize(x, axes)
    constants = [_constant_scale(axis) for axis in axes]
    if any(builder.avoids(form) for form in map(Axis.mishandled, axes, constants) if form):
        return filtered(x, axes)
    scales = [constant or _fitted_scale(axis) for axis, constant in zip(axes, constants, strict=True)]
    is_constant = None not in constants
    if native and (not is_constant or _resamples_in_place(axes)):
        builder.notes.append(
            "at some sizes Resize gives a length that is one off, or treats an unchanged length otherwise"
        )
        return resize(x, axes, call.coordinate_scales)
    if _resamples_in_place(axes):
        builder.why_expanded = _COPIES
        is_kept = builder.all(axis.m.equals(axis.n) for axis in axes)
        return builder.branch(is_kept, lambda: filtered(x, axes), lambda: resize(x, axes, scales))
    if not is_constant:
        builder.why_expanded = "no one float32 scale gives PyTorch's result at every size"
    return resize(x, axes, scales)


def _constant_scale(axis: Axis) -> float | None:
    """A float32 scale, within rounding of the call's, for which Resize gives PyTorch's length."""
    scale, length = axis.scale, axis.static_length
    assert scale is not None
    copies = _copies_kept_axes(axis.call) and _may_keep_length(axis)
    if copies and length:
        return 1.0
    candidates = () if copies else (scale, _above(scale), scale * MARGIN)
    return next((candidate for candidate in candidates if resize_gives_length(scale, candidate, length)), None)


def _above(scale: float) -> float:
    return float(np.nextafter(np.float32(scale), np.float32(math.inf)))


def _fitted_scale(axis: Axis) -> SamplingArray:
    """The same, computed from the length."""
    assert axis.scale is not None
    copies = _copies_kept_axes(axis.call) and _may_keep_length(axis)
    fitted = ((axis.m + 1).to(np.float64) * MARGIN / axis.n.to(np.float64)).minimum(_above(axis.scale))
    # Where the length stays this makes the scale 1, and elsewhere it does nothing.
    return (fitted.minimum((axis.m - axis.n + 1).to(np.float64)) if copies else fitted).to(np.float32)
