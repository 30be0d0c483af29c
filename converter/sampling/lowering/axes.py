"""The spatial axes of an interpolate call, and the Resize node that they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from converter.sampling.calls import Interpolate
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.integers import Ratio
from converter.sampling.lowering.lengths import (
    LONGEST_AXIS,
    longest_axis,
    resize_gives_length,
    scale_forms,
    scaled_length,
)
from converter.sampling.modes import InterpolateMode, cubic_coefficient
from converter.sampling.operands import Computed, Operand, has_ratio
from converter.target import Form
from shapeinf.dims.arithmetic import exact_quotient
from shapeinf.dims.expr import Size


@dataclass(frozen=True)
class Axis:
    builder: SamplingBuilder
    call: Interpolate
    index: int

    @property
    def input_size(self) -> Size:
        return self.call.input.shape[self.index]

    @property
    def static_length(self) -> int | None:
        return self.input_size if isinstance(self.input_size, int) else None

    @property
    def output_size(self) -> Size:
        return self.call.output_shape[self.index]

    @property
    def scale(self) -> float | None:
        """The scale that places the samples; None where the ratio of the lengths does."""
        scales = self.call.coordinate_scales
        return scales[self.index - 2] if scales else None

    @property
    def n(self) -> SamplingArray:
        """The input length."""
        return self.builder.length(self.call.input, self.index)

    @property
    def m(self) -> SamplingArray:
        """The output length."""
        if isinstance(self.output_size, int):
            return self.builder.array(self.output_size, np.int64)
        if self.call.scale_factor is None:
            assert self.call.size is not None
            return self.builder.integer(self.call.size[self.index - 2])
        return scaled_length(self.n, self.call.scale_factor[self.index - 2], longest_axis(self.call.input.rank))

    @property
    def whole_factor(self) -> int | None:
        """k, if the samples are placed as for an enlargement by the whole number k."""
        factor = exact_quotient(self.output_size, self.input_size)
        return factor if isinstance(factor, int) and factor > 0 and self.scale in (None, factor) else None

    @property
    def is_placed_by_lengths(self) -> bool:
        """Whether a Resize that is given only the output length places the samples right."""
        return self.scale is None or has_ratio(self.input_size, self.output_size, self.scale)

    def mishandled(self, scale: float | None) -> Form | None:
        """The form, if any, for which the target gets a Resize by this scale wrong. None is a computed scale."""
        limited = (form for form in (Form.NEAR_LENGTH, Form.KEPT_LENGTH) if not self.builder.may_write(form))
        return next((f for f in limited if f in scale_forms(scale, self.static_length, self.call.input.rank)), None)

    @property
    def ratio(self) -> Ratio | None:
        """The step as a quotient of whole numbers. None for a scale that is no simple fraction."""
        if self.call.align_corners:
            return Ratio((self.n - 1) * (self.m - 1).minimum(1), (self.m - 1).maximum(1))
        if self.scale is None:
            return Ratio(self.n, self.m)
        bottom, top = Fraction(self.scale).limit_denominator(LONGEST_AXIS).as_integer_ratio()
        # The step's last bit tells only at a tie in float32, which takes a multiple of 16 below.
        is_same = bottom / top == self.scale and (top / bottom == 1 / self.scale or bottom % 16)
        return Ratio(self.builder.array(top, np.int64), self.builder.array(bottom, np.int64)) if is_same else None

    def step(self, dtype: DTypeLike) -> SamplingArray:
        """The distance in the input between two outputs, rounded as PyTorch rounds it."""
        if self.call.align_corners:
            return ((self.n - 1) * (self.m - 1).minimum(1)).to(dtype) / (self.m - 1).maximum(1).to(dtype)
        if self.scale is not None:
            return self.builder.array(1 / self.scale, dtype)
        return self.n.to(dtype).over(self.m.to(dtype))


def spatial_axes(builder: SamplingBuilder, call: Interpolate) -> list[Axis]:
    return [Axis(builder, call, index) for index in range(2, call.input.rank)]


def resize_attributes(call: Interpolate) -> dict[str, Any]:
    """The Resize settings that mean what the call's mode means."""
    if call.mode is InterpolateMode.NEAREST:
        return {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if call.mode is InterpolateMode.NEAREST_EXACT:
        return {"mode": "nearest", "coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}
    # Not pytorch_half_pixel: despite its name it differs from PyTorch at output length 1.
    attributes: dict[str, Any] = {
        "mode": "cubic" if call.mode is InterpolateMode.BICUBIC else "linear",
        "coordinate_transformation_mode": "align_corners" if call.align_corners else "half_pixel",
    }
    if call.mode is InterpolateMode.BICUBIC:
        attributes["cubic_coeff_a"] = cubic_coefficient(call.antialias)
    return attributes | ({"antialias": 1, "exclude_outside": 1} if call.antialias else {})


def resize(
    x: SamplingArray, axes: Sequence[Axis], scales: Sequence[SamplingArray | float] | None = None
) -> SamplingArray:
    """One Resize: by `scales`, or else to the call's output lengths."""
    builder, call = x.builder, axes[0].call
    # Scales keep the node free of the batch size, so they are preferred where they say the same.
    if scales is None and call.scale_factor and all(map(_is_exact_scale, axes, call.scale_factor)):
        scales = call.scale_factor
    if scales is not None:
        return x.resized(resize_attributes(call), scales=builder.vector([1, 1, *scales], np.float32))
    outer = [builder.length(call.input, 0), builder.length(call.input, 1)]
    if tensor := _size_tensor(call):
        sizes = builder.op("Concat", builder.vector(outer), builder.operand(tensor).to(np.int64), axis=0)
    else:
        sizes = builder.vector([*outer, *(axis.m for axis in axes)])
    return x.resized(resize_attributes(call), sizes=sizes)


def _size_tensor(call: Interpolate) -> Operand | None:
    """The tensor that is the call's size, and so need not be taken apart."""
    match call.size:
        case (Computed(tensor), *_) as size if tensor.shape == (len(size),):
            elements = tuple(Computed(tensor, index, length) for index, length in enumerate(call.output_shape[2:]))
            return tensor if size == elements else None
    return None


def _is_exact_scale(axis: Axis, scale: float) -> bool:
    is_same = has_ratio(axis.input_size, axis.output_size, scale)
    gives_length = is_same and (scale % 1 == 0 or resize_gives_length(scale, scale, axis.static_length))
    return gives_length and not axis.mishandled(scale)
