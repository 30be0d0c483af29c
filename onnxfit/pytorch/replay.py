"""The nodes of a lowered call, as nodes of the exporter's graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir
from onnx import GraphProto, NodeProto, helper

from converter.calls import Call
from converter.conversion import convert_model
from converter.operands import Operand
from converter.targets import Target

CALL_KEY = "onnxfit.call"
"""The metadata that tells our nodes from the exporter's own translation of the same call."""
EXPORTER_OPSET = 18
"""The lowest that PyTorch's exporter writes. It reaches the others by converting."""
OUTPUT = "output"


def replayed(
    call: Call, nodes: Sequence[NodeProto], opset: int, inputs: Mapping[Operand, ir.Value], output: ir.Value
) -> list[ir.Node]:
    """`nodes`, which are written for `opset` and end in `OUTPUT`, reading `inputs` and writing `output`."""
    graph = ir.serde.deserialize_graph(_graph(call, nodes, opset, list(inputs)))
    for node in graph.all_nodes():
        # Without a version, the exporter would take the node for one of its own opset and convert it.
        node.version = max(opset, EXPORTER_OPSET)
        if node.op_type != "Constant":
            node.metadata_props[CALL_KEY] = str(call)
    for stand_in, value in zip(graph.inputs, inputs.values(), strict=True):
        stand_in.replace_all_uses_with(value)
    *body, last = graph
    graph.outputs.clear()
    graph.remove([*body, last])
    writer = ir.Node(
        last.domain,
        last.op_type,
        last.inputs,
        last.attributes.values(),
        outputs=[output],
        version=last.version,
        name=last.name,
        metadata_props=last.metadata_props,
    )
    last.resize_inputs(0)
    return [*body, writer]


def _graph(call: Call, nodes: Sequence[NodeProto], opset: int, operands: Sequence[Operand]) -> GraphProto:
    def declared(name: str, dtype: Any, shape: Sequence[Any]) -> Any:
        dims = [dim if isinstance(dim, int) else None for dim in shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims)

    inputs = [declared(each.name, each.dtype, each.shape) for each in operands]
    graph = helper.make_graph(nodes, call.function, inputs, [declared(OUTPUT, call.input.dtype, call.output_shape)])
    if opset >= EXPORTER_OPSET:
        return graph
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return convert_model(model, EXPORTER_OPSET, Target(), False, None)[0].graph
