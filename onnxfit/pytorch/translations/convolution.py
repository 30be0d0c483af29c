"""Transposed convolutions whose `output_padding` reaches the stride, which dilation allows and ONNX does not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset18
from onnxscript.function_libs.torch_lib.ops.core import aten_convolution

from onnxfit.pytorch.translations.pooling import per_axis

_op: Any = opset18


def convolution_table() -> dict[Any, Callable[..., Any]]:
    return {torch.ops.aten.convolution.default: _convolution}


def _convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups):  # type: ignore[no-untyped-def]
    axes = len(weight.shape) - 2
    stride, padding, dilation, extras = (
        per_axis(axes, setting) for setting in (stride, padding, dilation, output_padding)
    )
    if not transposed or all(extra < step for extra, step in zip(extras, stride, strict=True)):
        return aten_convolution(x, weight, bias, stride, padding, dilation, transposed, extras, groups)
    # The extra outputs are first those that the padding crops. Any further ones hold only the bias.
    crops = [max(pad - extra, 0) for pad, extra in zip(padding, extras, strict=True)]
    further = [max(extra - pad, 0) for pad, extra in zip(padding, extras, strict=True)]
    y = _op.ConvTranspose(x, weight, strides=stride, pads=padding + crops, dilations=dilation, group=groups)
    y = _op.Pad(y, [0] * (axes + 4) + further)
    return y if bias is None else _op.Add(y, _op.Unsqueeze(bias, list(range(1, axes + 1))))
