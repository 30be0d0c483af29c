"""Elementwise operators whose values are not followed."""

from __future__ import annotations

from shapeinf.engine.context import Context
from shapeinf.engine.registry import shape_rule
from shapeinf.engine.values import Shape, Tensor


@shape_rule("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
@shape_rule("Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu", "Shrink", "Sigmoid")
@shape_rule("Erf", "Exp", "Log", "Softplus", "Softsign", "Swish", "ThresholdedRelu", "IsInf", "IsNaN")
def same_shape(ctx: Context, x: Tensor) -> Shape:
    return x.shape


@shape_rule("Softmax", "LogSoftmax", "Hardmax")
def along_axis(ctx: Context, x: Tensor, *, axis: int) -> Shape:
    ctx.axis(axis, x.rank)
    return x.shape


@shape_rule("PRelu", "Mean")
def broadcasting(ctx: Context, *inputs: Tensor) -> Shape:
    return ctx.broadcast(*(each.shape for each in inputs))
