"""A node's place in a model, and walks over nested graphs.

protobuf makes new Python objects at each reading of a field, so a Node reads its own once. It slices a repeated field
(`node.input[:]`), since a loop over the field itself ends in an exception, which takes several times as long.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeAlias

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
    helper,
)

Address: TypeAlias = tuple[int | str, ...]
AttributeTypes: TypeAlias = tuple[tuple[str, int], ...]
"""The name and type of each of a node's attributes."""
FunctionKey: TypeAlias = tuple[str, str, str]
"""A function's domain, name and overload."""
_NO_ATTRIBUTES: Mapping[str, AttributeProto] = {}
_GRAPHS = frozenset({AttributeProto.GRAPH, AttributeProto.GRAPHS})


@dataclass(slots=True, eq=False)
class Node:
    proto: NodeProto
    index: int
    """The position in its graph or function, as stored."""
    parent: Node | None = None
    """The node whose subgraph or function holds this one."""
    body: str = ""
    """The parent's attribute, or the function, that holds this one."""
    domain: str = field(init=False)
    """Empty for the default one, however the file spells it."""
    op_type: str = field(init=False)
    operator: str = field(init=False)
    """The node's type, after its domain unless that is the default one."""
    inputs: Sequence[str] = field(init=False)
    outputs: Sequence[str] = field(init=False)
    attributes: Mapping[str, AttributeProto] = field(init=False)
    """Without those that refer to the enclosing function's: see `Scope.attributes_of`."""
    attribute_types: AttributeTypes = field(init=False)
    has_subgraphs: bool = field(init=False)

    def __post_init__(self) -> None:
        proto = self.proto
        self.domain, self.op_type = (domain := proto.domain) and canonical_domain(domain), proto.op_type
        self.operator = f"{self.domain}::{self.op_type}" if self.domain else self.op_type
        self.inputs, self.outputs = proto.input[:], proto.output[:]
        self.attributes, self.attribute_types, self.has_subgraphs = _NO_ATTRIBUTES, (), False
        if stored := proto.attribute[:]:
            attributes, types = {}, {}
            for attribute in stored:
                if not attribute.ref_attr_name:
                    attributes[name := attribute.name] = attribute
                    types[name] = attribute.type
            self.attributes, self.attribute_types = attributes, tuple(types.items())
            self.has_subgraphs = not _GRAPHS.isdisjoint(types.values())

    @property
    def name(self) -> str:
        return self.proto.name or f"{self.proto.op_type}#{self.index}"

    @property
    def path(self) -> str:
        """The name, after those of the nodes that enclose it."""
        return f"{self.parent.path} > {self.body} > {self.name}" if self.parent else self.name

    @property
    def address(self) -> Address:
        """Identifies the node within its model, which a name need not."""
        return (*self.parent.address, self.body, self.index) if self.parent else (self.index,)

    def __str__(self) -> str:
        return f"{self.path} ({self.operator})"


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def functions_of(model: ModelProto) -> dict[FunctionKey, FunctionProto]:
    return {(each.domain, each.name, each.overload): each for each in model.functions}


def callee(node: NodeProto) -> FunctionKey:
    """The function that the node calls, if the model has such a one."""
    return node.domain, node.op_type, node.overload


def counterpart(model: ModelProto, node: Node) -> NodeProto:
    """The same node in a copy of its model."""
    if node.parent is None:
        return model.graph.node[node.index]
    owner = counterpart(model, node.parent)
    return (dict(subgraphs(owner)).get(node.body) or functions_of(model)[callee(owner)]).node[node.index]


def initializers(graph: GraphProto) -> dict[str, TensorProto | SparseTensorProto]:
    dense = {tensor.name: tensor for tensor in graph.initializer[:]}
    return dense | {tensor.values.name: tensor for tensor in graph.sparse_initializer[:]}


def declarations(graph: GraphProto) -> tuple[ValueInfoProto, ...]:
    return (*graph.input, *graph.value_info, *graph.output)


def subgraphs(node: NodeProto) -> list[tuple[str, GraphProto]]:
    graphs: list[tuple[str, GraphProto]] = []
    for attribute in attributes[:] if (attributes := node.attribute) else ():
        if attribute.type not in _GRAPHS or attribute.ref_attr_name:
            continue
        if attribute.type == AttributeProto.GRAPH:
            graphs.append((attribute.name, attribute.g))
        else:
            graphs += ((f"{attribute.name}[{position}]", graph) for position, graph in enumerate(attribute.graphs))
    return graphs


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes and those in their subgraphs, at any depth."""
    for node in nodes:
        yield node
        for _, graph in subgraphs(node):
            yield from nested_nodes(graph.node)


def nested_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in nested_nodes(graph.node):
        yield from (inner for _, inner in subgraphs(node))


def opset_versions(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {canonical_domain(opset.domain): opset.version for opset in imports}


_READERS: dict[int, Callable[[AttributeProto], Any]] = {
    AttributeProto.INT: attrgetter("i"),
    AttributeProto.TENSOR: attrgetter("t"),
    AttributeProto.INTS: lambda attribute: attribute.ints[:],
    AttributeProto.STRING: lambda attribute: attribute.s.decode(errors="replace"),
    AttributeProto.STRINGS: lambda attribute: [text.decode(errors="replace") for text in attribute.strings],
}


def attribute_value(attribute: AttributeProto) -> Any:
    return _READERS.get(attribute.type, helper.get_attribute_value)(attribute)
