"""Translation tables: what PyTorch's exporter calls when it meets a sampling operator."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import onnx_ir as ir
from onnx import ModelProto
from onnxscript import evaluator, opset18

from converter.graph.names import Names
from converter.pipelines.convert import convert_model
from converter.sampling.labels import CALL_KEY
from converter.sampling.readers.aten import ADAPTIVE_POOL
from converter.target import Target
from onnxfit.pytorch.operators import SAMPLING_OPERATORS, AtenCall
from onnxfit.pytorch.optimiser import ExactTable, optimise_running_export_exactly
from onnxfit.pytorch.translations import Table, exact_table

Finish: TypeAlias = Callable[[ModelProto, int], ModelProto]
"""Gives the nodes to write for a model of one ATen node, at the exporter's opset."""

_op: Any = opset18


def aten_table() -> Table:
    """Leaves each call as an ATen node, for the converter to lower once it can see the whole model."""
    return _table(lambda model, _: model)


def lowering_table(target: Target, native: bool, warning: type[Warning]) -> Table:
    """Lowers each call on the spot."""

    def lowered(model: ModelProto, opset: int) -> ModelProto:
        optimise_running_export_exactly()  # the user may have copied the entries into a plain dict
        model, changes = convert_model(model, opset, target, native, None)
        for change in changes:
            for note in change.notes:
                warnings.warn(f"{change.before}: {note}", warning, stacklevel=2)
        return model

    return ExactTable(_table(lowered))


def _table(finish: Finish) -> Table:
    names = Names()
    return exact_table() | {operator: _translation(operator, finish, names) for operator in SAMPLING_OPERATORS}


def _translation(operator: Any, finish: Finish, names: Names) -> Callable[..., Any]:
    name = operator.overloadpacket.__name__
    pool = ADAPTIVE_POOL.fullmatch(name)

    def translate(*args, **kwargs):  # type: ignore[no-untyped-def]  # the exporter reads annotations as ONNX types
        schema = operator._schema.arguments
        omitted = [kwargs.get(parameter.name, parameter.default_value) for parameter in schema[len(args) :]]
        x, *rest = map(_without_bfloat16, [*args, *omitted])
        # Pools also take an input with no batch axis, which interpolate does not.
        is_unbatched = pool and len(x.shape) == int(pool[1]) + 1
        if is_unbatched:
            x = _typed(_op.Unsqueeze(x, [0]), x.dtype, ir.Shape([1, *x.shape]))
        arguments = {parameter.name: value for parameter, value in zip(schema, [x, *rest], strict=True)}
        y = _record(AtenCall(name, arguments, names), finish, str(operator))
        y = _op.Squeeze(y, [0]) if is_unbatched else y
        return _op.Identity(y) if x.dtype == args[0].dtype else _op.Cast(y, to=args[0].dtype)

    return translate


def _record(call: AtenCall, finish: Finish, label: str) -> ir.Value:
    """Add the call's nodes to the exporter's graph, and return their output."""
    recorder: Any = evaluator.default()
    opset = recorder.opset.version
    graph = ir.serde.deserialize_graph(finish(call.model(opset), opset).graph)
    for node in graph.all_nodes():
        # Without a version, the exporter would take the node for one of opset 18 and convert it.
        node.version = 1 if node.domain else opset
        node.metadata_props.setdefault(CALL_KEY, label)
    for stand_in in graph.inputs:
        stand_in.replace_all_uses_with(call.inputs[str(stand_in.name)])
    output, nodes = graph.outputs.pop(), list(graph)
    graph.remove(nodes)
    recorder.nodes.extend(nodes)
    return output


def _without_bfloat16(argument: Any) -> Any:
    """Few sampling nodes take bfloat16, and PyTorch too computes with it in float32."""
    if isinstance(argument, ir.Value) and argument.dtype == ir.DataType.BFLOAT16:
        return _typed(_op.Cast(argument, to=ir.DataType.FLOAT), ir.DataType.FLOAT, argument.shape)
    return argument


def _typed(value: ir.Value, dtype: ir.DataType, shape: ir.Shape | None) -> ir.Value:
    value.dtype, value.shape = dtype, shape
    return value
