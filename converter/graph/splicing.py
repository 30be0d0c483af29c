"""Changing the list of nodes of a graph or a function in place, without copying its weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

from onnx import FunctionProto, GraphProto, NodeProto

from shapeinf.graph.nodes import initializers, subgraphs
from shapeinf.graph.order import names_defined, names_read

BodyProto: TypeAlias = GraphProto | FunctionProto


def splice(body: BodyProto, replacements: Mapping[int, Sequence[NodeProto]], loose: Sequence[NodeProto]) -> None:
    """Put nodes in the place of others, by index. A loose node goes before the first that reads it."""
    nodes, order = body.node, list[int]()
    waiting = {name: node for node in loose for name in node.output}

    def append(node: NodeProto) -> None:
        order.append(len(nodes))
        nodes.append(node)

    def provide(names: Iterable[str]) -> None:
        pending: list[str | NodeProto] = [*reversed([*names])]
        while pending:
            item = pending.pop()
            if not isinstance(item, str):
                append(item)
            elif (node := waiting.get(item)) is not None:
                for name in node.output:
                    del waiting[name]
                pending += [node, *names_read(node)[::-1]]

    for index in range(len(nodes)):
        for node in replacements.get(index, (nodes[index],)):
            if waiting:
                provide(names_read(node))
            if index in replacements:
                append(node)
            else:
                order.append(index)
    provide(_names(body.output))
    _keep(nodes, order)


def rename_reads(nodes: Iterable[NodeProto], names: Mapping[str, str]) -> None:
    """Make the nodes, and their subgraphs, read other values."""
    for node in nodes if names else ():
        for position, name in enumerate(node.input[:]):
            if name in names:
                node.input[position] = names[name]
        for _, graph in subgraphs(node):
            hidden = names_defined(graph) & names.keys()
            visible = {old: new for old, new in names.items() if old not in hidden} if hidden else names
            rename_reads(graph.node, visible)
            for output in graph.output:
                output.name = visible.get(output.name, output.name)


def rename_values(nodes: Sequence[NodeProto], names: Mapping[str, str]) -> None:
    """Give other names to values that these nodes write or read."""
    rename_reads(nodes, names)
    for node in nodes if names else ():
        if not names.keys().isdisjoint(outputs := node.output[:]):
            node.output[:] = [names.get(name, name) for name in outputs]


def inherit(old: NodeProto, new: Sequence[NodeProto]) -> None:
    """The node that now writes the old one's output takes over its name and its metadata."""
    heir = next(node for node in reversed(new) if set(node.output) & set(old.output))
    heir.name = old.name or heir.name
    if old.doc_string:
        heir.doc_string = old.doc_string
    own = {entry.key for entry in heir.metadata_props}
    heir.metadata_props.extend(entry for entry in old.metadata_props if entry.key not in own)


def remove_unread(body: BodyProto, suspects: set[str]) -> int:
    """Remove the suspects that nothing reads, and what only fed them, at any depth. Returns the nodes that went."""
    nodes, inner, reads = body.node[:], 0, []
    for node in nodes:
        graphs = subgraphs(node)
        for _, graph in graphs:
            inner += remove_unread(graph, suspects)
        reads.append(names_read(node) if graphs else node.input[:])
    kept = {*_names(body.input), *_names(body.output)}
    readers = Counter(chain.from_iterable(reads))
    writes = [node.output[:] for node in nodes]
    producers = {name: index for index, names in enumerate(writes) for name in names}
    dead, pending = set(), list(suspects & producers.keys())
    while pending:
        index = producers.get(pending.pop())
        if index is None or index in dead:
            continue
        if not any(readers[name] or name in kept for name in writes[index] if name):
            dead.add(index)
            readers.subtract(reads[index])
            pending += reads[index]
            suspects.update(reads[index])
    gone = {name for index in dead for name in writes[index]}
    removed = sum(nodes[index].op_type != "Constant" for index in dead)
    delete(body.node, dead)
    if isinstance(body, GraphProto):
        gone |= {name for name in suspects & initializers(body).keys() if not readers[name] and name not in kept}
        delete_named(body.initializer, gone)
    delete_named(body.value_info, gone)
    return inner + removed


def delete_named(items: Any, names: set[str]) -> None:
    delete(items, {index for index, item in enumerate(items) if item.name in names} if names else set())


def delete(items: Any, indices: set[int]) -> None:
    if indices:
        _keep(items, [index for index in range(len(items)) if index not in indices])


def _keep(items: Any, order: Sequence[int]) -> None:
    """Keep these messages of a repeated field, in this order. One sort moves them, and copies no weights."""
    held = list(items)  # a message keeps its id while it is held
    places = {id(held[index]): place for place, index in enumerate(order)}
    items.sort(key=lambda item: places.get(id(item), len(order)))
    del items[len(order) :]


def _names(values: Iterable[Any]) -> list[str]:
    """A function lists its inputs and outputs by name, a graph with their types."""
    return [value if isinstance(value, str) else value.name for value in values]
