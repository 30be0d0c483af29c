"""The translation table: what the exporter calls when it meets a sampling operator."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import onnx_ir as ir
from onnxscript import evaluator, opset18
from torch.onnx._internal.exporter._tensors import SymbolicTensor

from converter.calls import Call
from converter.lowering import lower
from converter.names import Names
from converter.operands import Operand
from converter.targets import Target
from onnxfit.pytorch.operators import Inputs, Reader, lacks_batch, sampling_operators
from onnxfit.pytorch.replay import OUTPUT, replayed
from onnxfit.pytorch.rounding import rounding_table

Writer: TypeAlias = Callable[[Call, Mapping[Operand, ir.Value], ir.Value, int], list[ir.Node]]
"""Makes the nodes for a call, given its inputs, its output and the exporter's opset."""

_op: Any = opset18


def lowering_table(opset: int | None, target: Target, native: bool) -> dict[Any, Callable[..., Any]]:
    from onnxfit.api import InexactWarning  # not at the top, as the API imports this package

    names = Names()

    def write(call: Call, inputs: Mapping[Operand, ir.Value], output: ir.Value, exporter_opset: int) -> list[ir.Node]:
        version = min(opset or exporter_opset, exporter_opset)
        lowered = lower(call, OUTPUT, version, target, native, names.under(names.new(call.function)))
        for note in lowered.notes:
            warnings.warn(f"{call}: {note}", InexactWarning, stacklevel=2)
        return replayed(call, lowered.nodes, version, inputs, output)

    return table_for(write)


def table_for(write: Writer) -> dict[Any, Callable[..., Any]]:
    return rounding_table() | {operator: _translation(operator, read, write) for operator, read in sampling_operators()}


def _translation(operator: Any, read: Reader, write: Writer) -> Callable[..., Any]:
    def translate(*args, **kwargs):  # type: ignore[no-untyped-def]  # the exporter reads annotations as ONNX types
        omitted = operator._schema.arguments[len(args) :]
        arguments = [*args, *(kwargs.get(each.name, each.default_value) for each in omitted)]
        dtype, is_unbatched = arguments[0].dtype, lacks_batch(operator, arguments[0])
        arguments = [_without_bfloat16(each) for each in arguments]
        if is_unbatched:
            x = arguments[0]
            arguments[0] = _typed(_op.Unsqueeze(x, [0]), x.dtype, ir.Shape([1, *x.shape]))
        inputs = Inputs()
        call = read(inputs, *arguments)
        recorder: Any = evaluator.default()
        result = SymbolicTensor(recorder.opset)
        if is_unbatched or dtype == ir.DataType.BFLOAT16:  # the exporter describes only the last value
            shape = ir.Shape([dim if isinstance(dim, int) else None for dim in call.output_shape])
            _typed(result, arguments[0].dtype, shape)
        recorder.nodes.extend(write(call, inputs.values, result, recorder.opset.version))
        result = _op.Squeeze(result, [0]) if is_unbatched else result
        return _op.Cast(result, to=dtype) if dtype == ir.DataType.BFLOAT16 else result

    return translate


def _without_bfloat16(argument: Any) -> Any:
    """Few sampling nodes take bfloat16, and PyTorch too computes with it in float32."""
    if isinstance(argument, ir.Value) and argument.dtype == ir.DataType.BFLOAT16:
        return _typed(_op.Cast(argument, to=ir.DataType.FLOAT), ir.DataType.FLOAT, argument.shape)
    return argument


def _typed(value: ir.Value, dtype: ir.DataType, shape: ir.Shape | None) -> ir.Value:
    value.dtype, value.shape = dtype, shape
    return value
