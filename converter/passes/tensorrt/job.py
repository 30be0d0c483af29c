"""What the passes for TensorRT share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from converter.graph.editor import Editor
from converter.sampling.lowering.ranges import Ranges
from converter.targets.target import Target
from shapeinf.graph.nodes import Node
from shapeinf.sites import Site


@dataclass(frozen=True)
class BuildJob:
    target: Target
    is_spared: Callable[[Node], bool]
    ranges: Ranges
    """The result need be exact only within these."""
    may_change_values: bool

    def sites(self, editor: Editor, *operators: str) -> Iterator[Site]:
        """Those that may be edited."""
        return (
            site for site in editor.sites(*operators) if not site.is_function_call and not self.is_spared(site.node)
        )
