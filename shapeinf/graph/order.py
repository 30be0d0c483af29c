"""The order in which a graph's nodes can run, and walks along its edges."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from onnx import GraphProto, NodeProto

from shapeinf.errors import MalformedModelError
from shapeinf.graph.nodes import Node, initializers, subgraphs

T = TypeVar("T")


def execution_order(nodes: Sequence[Node], is_given: Callable[[str], bool]) -> Sequence[Node]:
    """The nodes sorted by their dependencies, and otherwise as they are stored."""
    if _is_in_order(nodes, is_given):
        return nodes
    producers: dict[str, int] = {}
    for node in nodes:
        for name in node.outputs:
            if name in producers:
                raise MalformedModelError(f"'{name}' is an output of both {nodes[producers[name]]} and {node}")
            if name:
                producers[name] = node.index
    waiting = [0] * len(nodes)
    readers: list[list[int]] = [[] for _ in nodes]
    for node in nodes:
        for name in reads_of(node):
            producer = producers.get(name)
            if producer is not None:
                waiting[node.index] += 1
                readers[producer].append(node.index)
            elif name and not is_given(name):
                raise MalformedModelError(f"{node} reads '{name}', which nothing produces")
    ready = [index for index, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(nodes[heapq.heappop(ready)])
        for reader in readers[order[-1].index]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        raise MalformedModelError(f"the graph has a cycle through {_on_a_cycle(nodes, producers, waiting)}")
    return order


def _is_in_order(nodes: Sequence[Node], is_given: Callable[[str], bool]) -> bool:
    """Whether each value is written once, and before it is read."""
    written, given = {""}, set()
    for node in nodes:
        for name in reads_of(node):
            if name not in written:
                given.add(name)
        for name in node.outputs:
            if name and name in written:
                return False
            written.add(name)
    return written.isdisjoint(given) and all(map(is_given, given))


def reads_of(node: Node) -> Sequence[str]:
    return names_read(node.proto) if node.has_subgraphs else node.inputs


def names_read(node: NodeProto) -> list[str]:
    """A node's inputs, and the outer values that its subgraphs use."""
    names = node.input[:]
    for _, graph in subgraphs(node):
        local = names_defined(graph)
        used = [*(name for inner in graph.node for name in names_read(inner)), *(each.name for each in graph.output)]
        names += [name for name in used if name not in local]
    return names


def names_defined(graph: GraphProto) -> set[str]:
    return {
        *(each.name for each in graph.input),
        *initializers(graph),
        *(name for node in graph.node for name in node.output),
    }


def _on_a_cycle(nodes: Sequence[Node], producers: dict[str, int], waiting: list[int]) -> Node:
    index, seen = next(index for index, count in enumerate(waiting) if count), set()
    while index not in seen:
        seen.add(index)
        needed = (producers[name] for name in names_read(nodes[index].proto) if name in producers)
        index = next(producer for producer in needed if waiting[producer])
    return nodes[index]


def reachable(starts: Iterable[T], next_to: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """These, and all that they lead to, once each. It goes depth first, and takes the last of several first."""
    pending, seen = list(starts), set[T]()
    while pending:
        if (step := pending.pop()) not in seen:
            seen.add(step)
            yield step
            pending += next_to(step)
