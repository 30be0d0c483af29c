"""Remove the nodes and weights on which no output depends."""

from __future__ import annotations

from converter.graph.editor import CountedChange, Editor
from converter.graph.names import value_names
from converter.graph.splicing import BodyProto, remove_unread

DEAD = CountedChange("node", "removed", "no output depends on them")


def remove_dead(editor: Editor) -> None:
    bodies: list[BodyProto] = [editor.model.graph, *editor.functions.called]
    for body in bodies:
        editor.note(DEAD, remove_unread(body, set(value_names(body))))
    editor.note(None)
