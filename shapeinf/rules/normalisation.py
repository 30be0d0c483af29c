"""Normalisations."""

from __future__ import annotations

from shapeinf.engine.context import Context
from shapeinf.engine.registry import shape_rule
from shapeinf.engine.values import Shape, Tensor


@shape_rule("BatchNormalization")
def batch_normalisation(ctx: Context, x: Tensor, *parameters: Tensor, spatial: int = 1) -> list[Shape]:
    ctx.expect(x.rank >= 1, "the input must not be a scalar")
    per_channel = Shape((x.shape[1:2] if spatial else x.shape[1:]) or [1])
    for each in parameters:
        shape = ctx.shape(each, len(per_channel), "each parameter")
        per_channel = ctx.same_shape(per_channel, shape, "each parameter needs one value for each channel")
    return [x.shape.replace(1, per_channel[0]) if x.rank > 1 else x.shape, *[per_channel] * 4]
