"""Keep onnxruntime from turning a Gather by a Range into a Slice."""

from __future__ import annotations

from collections.abc import Collection

from converter.change import change_at
from converter.graph.editor import Editor
from shapeinf.graph.nodes import Address

_REASON = "onnxruntime would turn the Gather that reads it into a Slice, which picks other elements"


def keep_gathers(editor: Editor, ranges: Collection[Address]) -> None:
    """The indices are counted from one further on, and moved back. No optimiser takes that for doing nothing."""
    for site in editor.sites("Range"):
        if site.node.address in ranges:
            start, limit, step = (editor.input(site, position) for position in range(3))
            indices = start.builder.op("Range", start + 1, limit + 1, step) - 1
            editor.replace(site, [indices], change_at(site, "Range", "Range, Sub", _REASON))
