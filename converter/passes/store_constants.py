"""Keep constants as initializers that nothing can override, which is where runtimes and viewers expect them."""

from __future__ import annotations

from collections.abc import Collection

from onnx import helper

from converter.graph.editor import CountedChange, Editor
from converter.graph.names import Names, value_names
from converter.graph.splicing import delete, delete_named
from shapeinf.graph.nodes import initializers, nested_graphs, opset_versions
from shapeinf.input_names import FIRST_IR_WITH_DEFAULTS

_FIXED = CountedChange("input", "constants", "the result relies on their stored default values")
_FIRST_OPSET_WITH_INTEGER_CONSTANTS = 9


def drop_overrides(editor: Editor, kept: Collection[str] = ()) -> None:
    """Old exporters list every weight as an input too. Once it is folded, feeding another would have no effect."""
    model = editor.model
    names = ({value.name for value in model.graph.input} & initializers(model.graph).keys()) - {*kept}
    delete_named(model.graph.input, names)
    model.ir_version = max(model.ir_version, FIRST_IR_WITH_DEFAULTS)
    editor.note(_FIXED, len(names))


def unlist_weights(editor: Editor, kept: Collection[str] = ()) -> None:
    """Only in a file so old that nobody can feed them. In a later one they are optional inputs."""
    if editor.model.ir_version < FIRST_IR_WITH_DEFAULTS:
        drop_overrides(editor, kept)


def store_constants(editor: Editor) -> None:
    if opset_versions(editor.model.opset_import).get("", 0) < _FIRST_OPSET_WITH_INTEGER_CONSTANTS:
        _detach_outputs(editor)
    for graph in list(nested_graphs(editor.model.graph)):
        outputs, moved = {value.name for value in graph.output}, set()
        for index, node in enumerate(graph.node):
            is_tensor = node.op_type == "Constant" and [attribute.name for attribute in node.attribute] == ["value"]
            if is_tensor and not node.domain and node.output[0] not in outputs and node.attribute[0].HasField("t"):
                graph.initializer.append(node.attribute[0].t)
                graph.initializer[-1].name = node.output[0]
                moved.add(index)
        delete(graph.node, moved)
        editor.note(None, len(moved))


def _detach_outputs(editor: Editor) -> None:
    """A Constant that writes an output would stay a node, and an old one holds floats alone."""
    names = Names(value_names(editor.model.graph))
    for graph in list(nested_graphs(editor.model.graph)):
        outputs = {value.name for value in graph.output}
        for index, node in reversed(list(enumerate(graph.node))):
            if node.op_type == "Constant" and not node.domain and (output := node.output[0]) in outputs:
                node.output[0] = names.new(output)
                graph.node.insert(index + 1, helper.make_node("Identity", node.output, [output]))
