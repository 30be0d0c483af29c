"""A subgraph that loads at any size, and fails when it is run. ONNX has no operator that asserts."""

from __future__ import annotations

from typing import Any

from onnx import GraphProto, TensorProto, helper

from converter.graph.names import Names
from shapeinf.sites import Body
from shapeinf.values import OptionalValue, Tensor, TensorSequence, Value

_NAME = "cannot_run_at_this_size"
"""Of the graph and its nodes, so that the runtime's message says it."""


def is_failing_graph(body: Body) -> bool:
    return body.proto.name == _NAME


def failing_graph(body: Body, names: Names) -> GraphProto | None:
    """A stand-in for a branch of an If, or the body of a Loop without scan outputs. None if a type is not known."""
    owner = body.owner
    assert owner is not None and isinstance(body.proto, GraphProto)
    if owner.operator == "If":
        (other,) = (branch for branch in owner.bodies.values() if branch is not body)
        flag, results = owner.input_name(), list(map(other.value, other.output_names))
    else:
        flag, results = body.input_names[1], list(map(body.value, body.input_names[1:]))
    if not all(result and _content(result).dtype for result in results):
        return None
    writer = _Writer(flag, names)
    writer.graph.input.extend(body.proto.input)
    writer.graph.output.extend(helper.make_empty_tensor_value_info(writer.value(like)) for like in results if like)
    return writer.graph


def _content(value: Value) -> Tensor:
    if isinstance(value, OptionalValue):
        return _content(value.content)
    return value.element if isinstance(value, TensorSequence) else value


class _Writer:
    """Each value is an empty tensor, reshaped to a shape that is not. Reshape checks that on every device."""

    def __init__(self, flag: str, names: Names) -> None:
        self.graph, self._names = GraphProto(name=_NAME), names
        # The shape comes from the flag, or a runtime would meet the failure as it folds constants.
        one = self._integers(1)
        self._positive = self._node(
            "Add", self._node("Reshape", self._node("Cast", flag, to=TensorProto.INT64), one), one
        )

    def value(self, like: Value) -> str:
        if isinstance(like, OptionalValue):
            return self._node("Optional", self.value(like.content))
        if isinstance(like, TensorSequence):
            return self._node("SequenceConstruct", self.value(like.element))
        sizes = [dim.constant or 1 for dim in like.known_shape or ()]
        target = self._node("Mul", self._positive, self._integers(*sizes)) if sizes else self._positive
        failed = self._node(
            "Reshape", self._node("Constant", value=helper.make_tensor("", like.dtype, [0], [])), target
        )
        return failed if sizes else self._node("Reshape", failed, self._integers())

    def _integers(self, *values: int) -> str:
        return self._node("Constant", value=helper.make_tensor("", TensorProto.INT64, [len(values)], values))

    def _node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = self._names.new(_NAME)
        self.graph.node.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name
