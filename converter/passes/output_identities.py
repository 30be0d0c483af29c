"""An Identity before each graph output lets a pass change the output as it changes any node's input."""

from __future__ import annotations

from onnx import GraphProto, helper

from converter.graph.editor import Editor
from converter.graph.names import Names, value_names
from converter.graph.splicing import delete, delete_named, rename_values
from shapeinf.graph.nodes import nested_nodes, subgraphs


def add_output_identities(editor: Editor, in_branches: bool = False) -> None:
    names = Names(value_names(editor.model.graph))
    for graph in _graphs(editor, in_branches):
        _add(graph, names)
    editor.note(None)


def drop_output_identities(editor: Editor, in_branches: bool = False) -> None:
    """The node before such an Identity writes the output itself."""
    editor.note(None, sum(map(_drop, _graphs(editor, in_branches))))


def _graphs(editor: Editor, in_branches: bool) -> list[GraphProto]:
    main = editor.model.graph
    owners = (node for node in nested_nodes(main.node) if node.op_type == "If") if in_branches else ()
    return [*reversed([graph for node in owners for _, graph in subgraphs(node)]), main]


def _add(graph: GraphProto, names: Names) -> None:
    written = {name for node in graph.node for name in node.output[:]}
    written |= {stored.name for stored in graph.initializer} - {declared.name for declared in graph.input}
    inner = {output.name: names.new(f"{output.name}_inner") for output in graph.output if output.name in written}
    rename_values(graph.node, inner)
    for stored in graph.initializer:
        stored.name = inner.get(stored.name, stored.name)
    graph.node.extend(helper.make_node("Identity", [new], [old]) for old, new in inner.items())


def _drop(graph: GraphProto) -> int:
    outputs = {output.name for output in graph.output}
    written = {name for node in graph.node for name in node.output[:]} - outputs
    names, dropped = {}, set()
    for index, node in enumerate(graph.node):
        if node.op_type == "Identity" and node.output[0] in outputs and node.input[0] in written:
            written.remove(node.input[0])
            names[node.input[0]] = node.output[0]
            dropped.add(index)
    delete(graph.node, dropped)
    rename_values(graph.node, names)
    delete_named(graph.value_info, set(names))
    return len(dropped)
