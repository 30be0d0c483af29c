"""Store each node after those that it reads, as the standard demands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx import ModelProto

from converter.change import Change
from converter.graph.editor import Editor
from converter.graph.splicing import BodyProto
from shapeinf.graph.nodes import Node, nested_nodes, subgraphs
from shapeinf.graph.order import execution_order


def sort_nodes(editor: Editor) -> None:
    if sort_in_place(editor.model):
        editor.note(Change(None, "nodes out of order", "sorted", "most tools other than onnxruntime refuse them"))


def sort_in_place(model: ModelProto) -> bool:
    """Returns whether any node moved."""
    is_changed = False
    for body, ordered in unsorted_bodies(model):
        body.node.extend(node.proto for node in ordered)
        del body.node[: len(ordered)]
        is_changed = True
    return is_changed


def unsorted_bodies(model: ModelProto) -> Iterator[tuple[BodyProto, Sequence[Node]]]:
    """Each with its nodes in order. Inner ones come first, as sorting a body copies its subgraphs."""
    outer: list[BodyProto] = [model.graph, *model.functions]
    inner = [graph for body in outer for node in nested_nodes(body.node) for _, graph in subgraphs(node)]
    for body in (*reversed(inner), *outer):
        nodes = [Node(node, index) for index, node in enumerate(body.node)]
        if (ordered := execution_order(nodes, lambda _: True)) is not nodes:
            yield body, ordered
