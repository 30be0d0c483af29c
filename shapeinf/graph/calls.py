"""A model's calls of its own functions, checked before any is followed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto

from shapeinf.errors import MalformedModelError
from shapeinf.graph.nodes import FunctionKey, callee, canonical_domain, functions_of
from shapeinf.limits import MAX_CALLED_BYTES, MAX_CALLED_NODES, MAX_NESTING


def checked_functions(model: ModelProto) -> dict[FunctionKey, FunctionProto]:
    """The functions by domain, name and overload. Refuses calls that never end, or that would take too long."""
    if functions := functions_of(model):
        _Expansion(functions).follow(_Bound(_outline(model.graph.node), {}, ()), depth=0, is_called=False)
    return functions


class _Use(NamedTuple):
    """What a node can bring in: a function, graphs of its own, and attributes of the enclosing function."""

    key: FunctionKey
    graphs: Mapping[str, Sequence[_Outline]]
    references: Mapping[str, str]


_Outline = list[_Use]


class _Bound(NamedTuple):
    """A graph, with the graphs that were passed to the function that it is written in."""

    outline: _Outline
    arguments: Mapping[str, Sequence[_Bound]]
    callers: tuple[FunctionKey, ...]


def _canonical(key: FunctionKey) -> FunctionKey:
    return canonical_domain(key[0]), key[1], key[2]


def _graphs(attributes: Iterable[AttributeProto]) -> dict[str, list[_Outline]]:
    return {
        attribute.name: [_outline(graph.node) for graph in attribute.graphs or [attribute.g]]
        for attribute in attributes
        if attribute.HasField("g") or attribute.graphs
    }


def _outline(nodes: Iterable[NodeProto]) -> _Outline:
    outline = []
    for node in nodes:
        attributes = node.attribute[:]
        references = {attribute.name: attribute.ref_attr_name for attribute in attributes if attribute.ref_attr_name}
        outline.append(_Use(_canonical(callee(node)), _graphs(attributes), references))
    return outline


class _Expansion:
    """Counts what writing out every call would give. A graph that is passed to a function counts for each use."""

    def __init__(self, functions: Mapping[FunctionKey, FunctionProto]) -> None:
        self._functions = {
            _canonical(key): (_outline(function.node), _graphs(function.attribute_proto), function.ByteSize())
            for key, function in functions.items()
        }
        self._nodes = self._bytes = 0

    def follow(self, graph: _Bound, depth: int, is_called: bool) -> None:
        if depth > MAX_NESTING:
            raise MalformedModelError(f"subgraphs and functions are nested more than {MAX_NESTING} deep")
        self._nodes += max(len(graph.outline), 1) * is_called
        if self._nodes > MAX_CALLED_NODES:
            raise MalformedModelError(f"written out, the function calls come to more than {MAX_CALLED_NODES:,} nodes")
        for key, graphs, references in graph.outline:
            given = {name: graph.arguments[source] for name, source in references.items() if source in graph.arguments}
            given |= {name: [graph._replace(outline=inner) for inner in own] for name, own in graphs.items()}
            if key in self._functions:
                self.follow(self._call(key, given, graph.callers), depth + 1, is_called=True)
            else:
                for inner in (inner for subgraphs in given.values() for inner in subgraphs):
                    self.follow(inner, depth + 1, is_called)

    def _call(
        self, key: FunctionKey, given: Mapping[str, Sequence[_Bound]], callers: tuple[FunctionKey, ...]
    ) -> _Bound:
        if key in callers:
            through = "" if key == callers[-1] else f", through '{callers[-1][1]}'"
            raise MalformedModelError(f"the function '{key[1]}' calls itself{through}")
        if len(callers) >= MAX_NESTING:
            raise MalformedModelError(f"functions are nested more than {MAX_NESTING} deep")
        outline, defaults, size = self._functions[key]
        self._bytes += size
        if self._bytes > MAX_CALLED_BYTES:
            raise MalformedModelError(f"written out, the function calls come to more than {MAX_CALLED_BYTES >> 30} GB")
        callers = (*callers, key)
        arguments = {name: [_Bound(inner, {}, callers) for inner in graphs] for name, graphs in defaults.items()}
        return _Bound(outline, {**arguments, **given}, callers)
