"""Nodes on their way to another opset, and the values that they take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from onnx import AttributeProto, helper

from shapeinf.graph.nodes import attribute_value
from shapeinf.graph.schemas import Schema, find_schema
from shapeinf.values import NumpyArray, Tensor, Value


class OpsetError(Exception):
    """The node has no equivalent at the other opset."""


@dataclass(eq=False, slots=True)
class GraphValue:
    """A value of the graph. One that a rewrite adds has no name until it is known to be needed."""

    known: Value
    name: str = ""

    @property
    def tensor(self) -> Tensor:
        return self.known if isinstance(self.known, Tensor) else Tensor(None)

    @property
    def dtype(self) -> int:
        """The element type; 0 if it is not known."""
        return self.tensor.dtype

    @property
    def lengths(self) -> list[int | None] | None:
        """The dims that are constants; None if the rank is not known."""
        shape = self.tensor.known_shape
        return None if shape is None else [dim.constant for dim in shape]

    @property
    def numbers(self) -> NumpyArray | None:
        return self.tensor.numbers

    def required_dtype(self) -> int:
        if not self.dtype:
            raise OpsetError("the element type of its input is not known")
        return self.dtype

    def required_rank(self) -> int:
        if self.tensor.known_shape is None:
            raise OpsetError("the rank of its input is not known")
        return self.tensor.rank


@dataclass(frozen=True, slots=True)
class Operation:
    """A node of the default domain, with the meaning that it has at `opset`. None stands for what is left out."""

    op_type: str
    opset: int
    inputs: Sequence[GraphValue | None]
    attributes: Mapping[str, AttributeProto]
    outputs: Sequence[Value | None]

    @property
    def schema(self) -> Schema:
        schema = find_schema("", self.op_type, self.opset)
        assert schema is not None
        return schema

    def __getitem__(self, name: str) -> Any:
        """An attribute's value, or its default, or None."""
        if name in self.attributes:
            return attribute_value(self.attributes[name])
        schema = find_schema("", self.op_type, self.opset)
        if schema is None or name not in schema.attribute_types:
            return None
        if schema.onnx.attributes[name].required:
            return self.required(name)
        return attribute_value(schema.defaults[name]) if name in schema.defaults else None

    def get(self, name: str, default: Any) -> Any:
        return self[name] if name in self.attributes else default

    def required(self, name: str) -> Any:
        if name not in self.attributes:
            raise OpsetError(f"it lacks the attribute '{name}'")
        return self[name]

    def input(self, position: int) -> GraphValue:
        if (wire := self.optional(position)) is None:
            raise OpsetError(f"it lacks input {position}")
        return wire

    def optional(self, position: int) -> GraphValue | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def with_inputs(self, *inputs: GraphValue | None) -> Operation:
        return replace(self, inputs=without_trailing_gaps(inputs))

    def with_attributes(self, **values: Any) -> Operation:
        """None removes an attribute."""
        kept = {name: attribute for name, attribute in self.attributes.items() if name not in values}
        return replace(self, attributes=kept | as_attributes(values))


def as_attributes(values: Mapping[str, Any]) -> dict[str, AttributeProto]:
    return {name: helper.make_attribute(name, value) for name, value in values.items() if value is not None}


def named_attributes(attributes: Mapping[str, AttributeProto]) -> Iterator[AttributeProto]:
    """An attribute that was passed to a function has the name that the function knows it by."""
    for name, attribute in attributes.items():
        named = deepcopy(attribute)
        named.name = name
        yield named


def without_trailing_gaps(items: Sequence[Any]) -> Sequence[Any]:
    while items and items[-1] is None:
        items = items[:-1]
    return items
