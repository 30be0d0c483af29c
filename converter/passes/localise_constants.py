"""Give subgraphs their own copies of the small constants that they read, since onnx's inference sees no others."""

from __future__ import annotations

from converter.graph.editor import CountedChange, Editor
from shapeinf.values import INDEX_TYPES

_COPIED = CountedChange("input", "constants of their own subgraph", "onnx's shape inference does not look outside it")
_LONGEST = 16


def localise_constants(editor: Editor) -> None:
    for site in editor.sites():
        for position, name in enumerate(site.node.inputs) if site.body.outer else ():
            tensor = None if site.body.defines(name) else site.input(position)
            is_short = (
                tensor and tensor.dtype in INDEX_TYPES and tensor.known_shape and tensor.shape.holds_at_most(_LONGEST)
            )
            if tensor and is_short and (value := tensor.numbers) is not None:
                editor.set_input(site, position, editor.builder(site.body).array(value, value.dtype), _COPIED)
