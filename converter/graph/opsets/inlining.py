"""Writing a node as the function by which onnx defines its operator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

from onnx import FunctionProto, ModelProto, NodeProto, TypeProto, ValueInfoProto, defs, helper

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError, named_attributes, without_trailing_gaps
from converter.graph.opsets.writer import Writer
from shapeinf.graph.nodes import subgraphs
from shapeinf.inference import infer
from shapeinf.sites import Body
from shapeinf.values import Tensor


def inlined(w: Writer, op: Operation) -> Sequence[GraphValue]:
    """What the function computes from constants and static dims is written as constants."""
    schema = op.schema.onnx
    if not (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
        raise OpsetError("onnx does not define it as a function")
    function, body = _definition(op.op_type, op.opset, _call(op), tuple(map(_type, op.inputs)))
    wires = dict(zip(function.input, op.inputs, strict=False))
    for site in body.sites:
        node = site.node.proto
        outputs = [body.value(name) for name in node.output]
        if len(outputs) == 1 and (output := site.output()) and output.numbers is not None:
            wires[node.output[0]] = w.constant(output.numbers, output.dtype)
            continue
        inputs = without_trailing_gaps([wires.get(name) for name in node.input])
        inner = Operation(site.op_type, site.opset, inputs, site.attribute_protos, outputs)
        wires.update(zip(node.output, w.write(inner), strict=False))
    return [wires.get(name) or GraphValue(Tensor(None)) for name in function.output]


def _call(op: Operation) -> bytes:
    return NodeProto(
        op_type=op.op_type,
        input=_placeholders("input", op.inputs),
        output=_placeholders("output", op.outputs),
        attribute=named_attributes({**op.schema.defaults, **op.attributes}),
    ).SerializeToString()


def _placeholders(stem: str, items: Sequence[object]) -> Iterator[str]:
    return ("" if item is None else f"{stem}{position}" for position, item in enumerate(items))


def _type(wire: GraphValue | None) -> bytes:
    return helper.make_tensor_type_proto(wire.required_dtype(), wire.lengths).SerializeToString() if wire else b""


@lru_cache(maxsize=256)
def _definition(op_type: str, opset: int, call: bytes, types: tuple[bytes, ...]) -> tuple[FunctionProto, Body]:
    """The function for such a call, and what is known of each of its values."""
    function = _function(defs.get_schema(op_type, opset), call, types)
    if not function.node or any(node.op_type == op_type or any(subgraphs(node)) for node in function.node):
        raise OpsetError("its definition is not a plain list of other nodes")
    function.name, function.domain = "definition", "onnxfit"
    node = NodeProto.FromString(call)
    node.op_type, node.domain = function.name, function.domain
    inputs = [
        ValueInfoProto(name=name, type=TypeProto.FromString(type_))
        for name, type_ in zip(node.input, types, strict=True)
        if name
    ]
    # A function must produce every output that it lists, also those that this call does not ask for.
    walked = deepcopy(function)
    del walked.output[:]
    model = ModelProto(graph=helper.make_graph([node], "call", inputs, []), functions=[walked])
    model.opset_import.append(helper.make_opsetid("", opset))
    return function, infer(model).graph.sites[0].bodies[function.name]


def _function(schema: Any, call: bytes, types: Sequence[bytes]) -> FunctionProto:
    """The oldest definition, which needs the least."""
    if versions := schema.context_dependent_function_opset_versions:
        body = schema.get_context_dependent_function_with_opset_version(min(versions), call, list(types))
    else:
        body = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    return FunctionProto.FromString(body)
