"""`batch_norm(training=True)` with running statistics, which the exporter writes as if it were in eval mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset18
from onnxscript.function_libs.torch_lib.ops import core

_op: Any = opset18


def normalisation_table() -> dict[Any, Callable[..., Any]]:
    return {torch.ops.aten._native_batch_norm_legit_functional.default: _batch_norm}


def _batch_norm(x, weight, bias, running_mean, running_var, training, momentum, eps):  # type: ignore[no-untyped-def]
    translate: Any = core.aten__native_batch_norm_legit_functional
    if not training:
        return translate(x, weight, bias, running_mean, running_var, training, momentum, eps)
    # Given no statistics, it uses the batch's, and returns them last.
    *results, mean, variance = translate(x, weight, bias, None, None, training, momentum, eps)
    count = _op.CastLike(_op.Div(_op.Size(x), _op.Size(mean)), variance)
    unbiased = _op.Add(variance, _op.Div(variance, _op.Sub(count, _op.CastLike(1.0, count))))
    return *results, _towards(running_mean, mean, momentum), _towards(running_var, unbiased, momentum)


def _towards(old: Any, new: Any, momentum: float) -> Any:
    return _op.Add(old, _op.Mul(_op.Sub(_op.CastLike(new, old), old), _op.CastLike(momentum, old)))
