"""What the steps of `convert` share. Each looks at one site, and they all work from one inference."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from onnx import NodeProto

from converter.change import Change
from converter.graph.editor import Editor
from converter.sampling.declared import NOTHING_DECLARED, Declared
from converter.sampling.readers import Reading
from converter.target import Target
from converter.tensorrt.annotations import remove_annotations
from shapeinf.graph.nodes import Address, Node
from shapeinf.sites import Site


@dataclass(frozen=True)
class ConvertJob:
    editor: Editor
    readings: Mapping[Address, Reading]
    opset: int
    changes_opset: bool
    target: Target
    native: bool
    is_skipped: Callable[[Node], bool]
    declared: Declared = NOTHING_DECLARED

    def names_under(self, site: Site) -> Callable[[str], str]:
        return self.editor.names(site.body).under(site.node.name)

    def replace(self, site: Site, nodes: list[NodeProto], change: Change) -> None:
        self.editor.replace_by_nodes(site, nodes, change)
        for node in nodes:
            remove_annotations(node)  # they were the old node's
