"""Restating one node at another opset.

onnx's version converter is given one node at a time. On a whole model it would drop functions, add
inferred shapes and stumble over custom operators.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    checker,
    helper,
    shape_inference,
    version_converter,
)

from converter.lowering.builder import Builder
from converter.operands import Operand
from converter.targets import Target
from shapeinf.engine.registry import attribute_value
from shapeinf.engine.schemas import find_schema
from shapeinf.engine.state import Scope
from shapeinf.engine.values import Tensor
from shapeinf.nodes import Node, subgraphs


class OpsetError(Exception):
    """The node has no equivalent at the other opset."""


@dataclass(frozen=True)
class Move:
    node: Node
    scope: Scope
    source: int
    target: int
    new_name: Callable[[str], str]

    @property
    def attributes(self) -> dict[str, AttributeProto]:
        return self.scope.attributes_of(self.node)

    def tensor(self, position: int) -> Tensor:
        value = self.scope.find(self.node.proto.input[position])
        return value if isinstance(value, Tensor) else Tensor(None)


def moved(move: Move) -> list[NodeProto] | None:
    """The nodes that compute the same at the target opset; None if the node serves as it is."""
    proto = move.node.proto
    if proto.op_type == "Upsample" or (proto.op_type == "Resize" and move.source == 10):
        return _old_resize(move)
    before, after = (find_schema("", proto.op_type, opset) for opset in (move.source, move.target))
    if (
        before is None
        or proto.op_type == "Constant"
        or (after and before.onnx.since_version == after.onnx.since_version)
    ):
        return None
    if any(subgraphs(proto)):
        if before.onnx.since_version == 8:
            raise OpsetError("Scan has a batch axis at opset 8 only")
        return None
    return _by_onnx(move)


def _by_onnx(move: Move) -> list[NodeProto] | None:
    proto = move.node.proto
    node = NodeProto(op_type=proto.op_type, input=proto.input, output=proto.output)
    for name, attribute in move.attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = name
    inputs = {name: _declared(name, move.tensor(position)) for position, name in enumerate(node.input) if name}
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    model = helper.make_model(
        helper.make_graph([node], "node", list(inputs.values()), outputs),
        opset_imports=[helper.make_opsetid("", move.source)],
    )
    try:
        graph = version_converter.convert_version(model, move.target).graph
    except (
        RuntimeError,
        IndexError,
        version_converter.ConvertError,
        shape_inference.InferenceError,
        checker.ValidationError,
    ) as error:
        raise OpsetError(
            f"onnx cannot move it to opset {move.target}: {str(error).rpartition('failed: ')[2].strip()}"
        ) from error
    if len(graph.node) == 1 and not graph.initializer and _meaning(graph.node[0]) == _meaning(node):
        return None
    nodes = [*(helper.make_node("Constant", [], [each.name], value=each) for each in graph.initializer), *graph.node]
    renamed = {
        name: move.new_name(each.op_type + "_output")
        for each in nodes
        for name in each.output
        if name and name not in node.output
    }
    for each in nodes:
        each.name = move.new_name(each.op_type)
        each.input[:] = [renamed.get(name, name) for name in each.input]
        each.output[:] = [renamed.get(name, name) for name in each.output]
    return nodes


def _declared(name: str, tensor: Tensor) -> ValueInfoProto:
    if not tensor.dtype:
        return helper.make_empty_tensor_value_info(name)
    return helper.make_tensor_value_info(
        name, tensor.dtype, None if tensor.known_shape is None else [None] * tensor.rank
    )


def _meaning(node: NodeProto) -> object:
    return node.op_type, list(node.input), {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _old_resize(move: Move) -> list[NodeProto]:
    """Upsample and the first Resize place samples asymmetrically. Their nearest rounds up on an axis that shrinks."""
    proto, attributes = move.node.proto, {name: attribute_value(each) for name, each in move.attributes.items()}
    builder = Builder(move.target, Target(), move.new_name)
    dtype = helper.tensor_dtype_to_np_dtype(move.tensor(0).dtype or TensorProto.FLOAT)
    x = builder.operand(Operand(proto.input[0], dtype, ()))
    if "scales" not in attributes and len(proto.input) < 2:
        raise OpsetError("it has no scales")
    numbers: Any = attributes["scales"] if "scales" in attributes else move.tensor(1).numbers
    if "scales" in attributes:
        scales = builder.array(numbers, np.float32)
    else:
        scales = builder.operand(Operand(proto.input[1], np.dtype(np.float32), ()))
    mode = str(attributes.get("mode", "nearest")).replace("bilinear", "linear")
    roi = builder.array([], np.float32) if move.target < 13 else None
    settings = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    if mode != "nearest":
        y = builder.op("Resize", x, roi, scales, **settings)
    elif proto.op_type == "Upsample" or (numbers is not None and min(numbers) >= 1):
        y = builder.op("Resize", x, roi, scales, **settings, nearest_mode="floor")
    else:
        y = builder.op("Resize", x, roi, scales.minimum(1), **settings, nearest_mode="ceil")
        y = builder.op("Resize", y, roi, scales.maximum(1), **settings, nearest_mode="floor")
    return builder.finish(y, proto.output[0])
