"""Declare tensors with the element types that their nodes give them."""

from __future__ import annotations

from collections.abc import Callable

from onnx import GraphProto

from converter.graph.editor import CountedChange, Editor
from shapeinf.graph.nodes import declarations
from shapeinf.loading import Problem
from shapeinf.loading.declarations import mistyped

_CORRECTED = CountedChange("declared type", "corrected", "it was not the type that the tensor has")


def declare_types(editor: Editor, is_chosen: Callable[[Problem], bool]) -> None:
    for body in editor.inference.graph.walk():
        types = {declared.name: dtype for declared, dtype, problem in mistyped(body) if is_chosen(problem)}
        for declared in declarations(body.proto) if isinstance(body.proto, GraphProto) else ():
            if declared.name in types:
                declared.type.tensor_type.elem_type = types[declared.name]
                editor.note(_CORRECTED)
