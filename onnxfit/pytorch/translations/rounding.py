"""Sizes such as `int(height * 0.7)`, which Python computes in float64 and the exporter in float32."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset18

_op: Any = opset18
_ROUNDINGS = {math.trunc: None, math.floor: "Floor", math.ceil: "Ceil", round: "Round"}
_ARITHMETIC = {
    operator.add: "Add",
    operator.sub: "Sub",
    operator.mul: "Mul",
    operator.truediv: "Div",
    operator.pow: "Pow",
    operator.neg: "Neg",
    torch.sym_float: "Identity",
    torch.sym_max: "Max",
    torch.sym_min: "Min",
}


def rounding_table() -> dict[Any, Callable[..., Any]]:
    def translation(op_type: str | None) -> Callable[..., Any]:
        def translate(number, digits=None):  # type: ignore[no-untyped-def]  # annotations would be read as ONNX types
            if digits is not None:
                raise NotImplementedError("a size can be rounded to a whole number only")
            wide = _widened(number)
            return _op.Cast(getattr(_op, op_type)(wide) if op_type else wide, to=ir.DataType.INT64)

        return translate

    return {function: translation(op_type) for function, op_type in _ROUNDINGS.items()}


def _widened(value: Any) -> Any:
    """The same arithmetic again in float64, with its constants as they were written."""
    if not isinstance(value, ir.Value):
        return _op.Constant(value=ir.tensor(np.array(value, np.float64)))
    producer = value.producer()
    node = producer and producer.meta.get("node")
    if node and node.target in _ARITHMETIC and isinstance(node.meta.get("val"), torch.SymFloat):
        arguments = list(map(partial(_argument, value, node), node.args))
        if all(operand is not None for operand in arguments):
            return getattr(_op, _ARITHMETIC[node.target])(*map(_widened, arguments))
    return _op.Cast(value, to=ir.DataType.DOUBLE)


def _argument(result: ir.Value, node: torch.fx.Node, argument: Any) -> Any:
    """What the exporter passed for an argument of `node`, found among the inputs of the nodes that it wrote."""
    if not isinstance(argument, torch.fx.Node):
        return argument
    producer = result.producer()
    if producer is None or producer.meta.get("node") is not node:
        return result if result.name == argument.name else None
    found = (_argument(operand, node, argument) for operand in producer.inputs if operand is not None)
    return next((candidate for candidate in found if candidate is not None), None)
