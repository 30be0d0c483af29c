"""Elementwise operators that take no part in symbolic arithmetic."""

from __future__ import annotations

import numpy as np

from shapeinf.engine.context import Context
from shapeinf.engine.registry import shape_rule
from shapeinf.engine.values import Shape, Tensor
from shapeinf.rules.folding import from_numbers


@shape_rule("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
@shape_rule("Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu", "Shrink", "Sigmoid")
@shape_rule("Erf", "Softplus", "Softsign", "Swish", "ThresholdedRelu", "IsInf", "IsNaN")
@shape_rule("MeanVarianceNormalization", "RegexFullMatch")
def same_shape(ctx: Context, x: Tensor) -> Shape:
    return x.shape


_EXPONENTIALS: dict[str, np.ufunc] = {"Exp": np.exp, "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p}


@shape_rule(*_EXPONENTIALS)
def exponential(ctx: Context, x: Tensor) -> Tensor:
    function = _EXPONENTIALS[ctx.node.proto.op_type]
    return from_numbers(x.shape, x.dtype, lambda array: function(array.astype(np.float64)), x)


@shape_rule("Softmax", "LogSoftmax", "Hardmax", "LogCumSumExp", "LpNormalization")
def along_axis(ctx: Context, x: Tensor, *, axis: int) -> Shape:
    ctx.axis(axis, x.rank)
    return x.shape


@shape_rule("PRelu", "Mean", "StringConcat")
def broadcasting(ctx: Context, *inputs: Tensor) -> Shape:
    return ctx.broadcast(*(each.shape for each in inputs))


@shape_rule("GeGLU", "SwiGLU")
def gated(ctx: Context, gate: Tensor, value: Tensor) -> Shape:
    rank = (value if gate.known_shape is None else gate).rank
    shapes = ctx.shape(gate, rank, "the gate"), ctx.shape(value, rank, "the value")
    return ctx.same_shape(*shapes, "the gate and the value must have one shape")
