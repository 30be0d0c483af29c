"""A digest of the nodes between some values and a result. It survives new names, and constants that move."""

from __future__ import annotations

import hashlib
from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, numpy_helper

from shapeinf.graph.nodes import attribute_value

Source: TypeAlias = NodeProto | TensorProto
_Scope: TypeAlias = ChainMap[str, Source]


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    reads: list[str]
    """The name at each input of each node, in an order that names do not affect."""


def sources_in(nodes: Iterable[NodeProto]) -> dict[str, Source]:
    return {name: node for node in nodes for name in node.output}


def fingerprint(
    last: NodeProto, source_of: Callable[[str], Source | None], is_edge: Callable[[int, str], bool], most_reads: int
) -> Fingerprint | None:
    """The walk goes up from `last`, and stops at each value for which `is_edge(place in reads, name)` is ever true.

    None if it meets a value without a source, or has more than `most_reads` inputs to follow.
    """
    walk = _Walk(source_of, is_edge)
    walk.add_node(last, ChainMap())
    for name, scope in walk.reads:  # which grows
        if len(walk.reads) > most_reads or not walk.follow(name, scope):
            return None
    return Fingerprint(walk.hash.hexdigest()[:16], [name for name, _ in walk.reads])


class _Walk:
    def __init__(self, source_of: Callable[[str], Source | None], is_edge: Callable[[int, str], bool]) -> None:
        self._source_of, self._is_edge = source_of, is_edge
        self._first_read: dict[tuple[str, int], int] = {}
        self._place = -1
        self.reads: list[tuple[str, _Scope]] = []
        self.hash = hashlib.sha256()

    def follow(self, name: str, scope: _Scope) -> bool:
        self._place += 1
        # Two branches may use one name for different values.
        value = name, next((id(names) for names in scope.maps if name in names), 0)
        if not name or value in self._first_read:
            self._add("again", self._first_read.get(value))
            return True
        if name not in scope and self._is_edge(self._place, name):
            self._add("edge")
        elif (source := scope[name] if name in scope else self._source_of(name)) is None:
            return False
        elif isinstance(source, TensorProto) or _holds_tensor(source):
            self._add(_contents(source if isinstance(source, TensorProto) else source.attribute[0].t))
            return True  # whether equal constants are shared makes no difference
        else:
            self._add(list(source.output).index(name))
            self.add_node(source, scope)
        self._first_read[value] = self._place
        return True

    def add_node(self, node: NodeProto, scope: _Scope) -> None:
        self._add(node.domain, node.op_type, len(node.input), len(node.output))
        self.reads += [(name, scope) for name in node.input]
        for attribute in sorted(node.attribute, key=lambda attribute: attribute.name):
            if attribute.type == AttributeProto.GRAPH:
                self._add(attribute.name, len(attribute.g.input), len(attribute.g.output))
                inner = scope.new_child(_defined_in(attribute.g))
                self.reads += [(output.name, inner) for output in attribute.g.output]
            else:
                value = _contents(attribute.t) if attribute.HasField("t") else attribute_value(attribute)
                self._add(attribute.name, attribute.ref_attr_name, value)

    def _add(self, *facts: Any) -> None:
        self.hash.update(repr(facts).encode())


def _defined_in(graph: GraphProto) -> dict[str, Source]:
    return sources_in(graph.node) | {tensor.name: tensor for tensor in graph.initializer}


def _holds_tensor(node: NodeProto) -> bool:
    return node.op_type == "Constant" and [attribute.name for attribute in node.attribute] == ["value"]


def _contents(tensor: TensorProto) -> tuple[int, list[int], str]:
    is_loaded = tensor.data_location != TensorProto.EXTERNAL
    data = numpy_helper.to_array(tensor).tobytes() if is_loaded else b""
    return tensor.data_type, list(tensor.dims), hashlib.sha256(data).hexdigest()
