"""Optional inputs stay optional, unless the result relies on their stored values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from onnx import ModelProto

from converter.graph.editor import Editor
from converter.passes.store_constants import drop_overrides
from shapeinf.graph.nodes import initializers, nested_nodes
from shapeinf.sites import Site
from shapeinf.size_operands import SIZE_OPERANDS

# The positions of the operands whose values decide a shape, an axis or a branch.
_SETTINGS = {
    **SIZE_OPERANDS,
    **dict.fromkeys(["CumSum", "Reduce", "Squeeze", "Unsqueeze"], (1,)),
    **dict.fromkeys(["Pad", "STFT"], (1, 3)),
    "DFT": (1, 2),
    "Dropout": (2,),
    "If": (0,),
    "Loop": (0, 1),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}


class Defaults:
    """Made before the edits. A default whose readers they change has been looked into."""

    def __init__(self, editor: Editor) -> None:
        graph = editor.model.graph
        self._kept = {value.name for value in graph.input} & initializers(graph).keys()
        self._sources: dict[str, set[str]] = defaultdict(set, {name: {name} for name in self._kept})
        """For each value that is computed from constants alone, the optional inputs among them."""
        for site in editor.sites() if self._kept else ():
            self._follow(site)
        self._reads = set(self._reads_in(editor.model))
        drop_overrides(editor, self._kept)

    def _follow(self, site: Site) -> None:
        settings = _SETTINGS.get("Reduce" if site.op_type.startswith("Reduce") else site.op_type, ())
        for position, name in enumerate(site.node.inputs):
            if name not in self._sources or site.operator in ("Shape", "Size"):
                continue
            if position in settings:
                self._kept -= self._sources[name]
            elif (output := site.output()) and not output.from_data:
                for written in filter(None, site.node.outputs):
                    self._sources[written] |= self._sources[name]

    def _reads_in(self, model: ModelProto) -> Iterator[tuple[str, int, str]]:
        for node in nested_nodes(model.graph.node) if self._kept else ():
            if node.op_type not in ("Shape", "Size"):
                yield from ((node.name, place, name) for place, name in enumerate(node.input) if name in self._sources)

    def can_fold(self, site: Site) -> bool:
        return self._kept.isdisjoint(self._sources.get(site.output_name(), ()))

    def drop_rewritten(self, editor: Editor) -> None:
        for _, _, name in self._reads.difference(self._reads_in(editor.model)):
            self._kept -= self._sources[name]
        drop_overrides(editor, self._kept)
