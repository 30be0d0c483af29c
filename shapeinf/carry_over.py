"""Inference between two edits of a model, which takes the shapes of its data from before the first."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from onnx import ModelProto

from shapeinf.collector import collector_paused
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, symbols_of
from shapeinf.dims.handle import DimensionHandle
from shapeinf.engine.inputs import read_inputs
from shapeinf.engine.state import Scope, Symbols, Trail, Workspace
from shapeinf.engine.walk import Walker
from shapeinf.graph.nodes import Node
from shapeinf.inference import Inference
from shapeinf.sites import sizes_of
from shapeinf.values import Shape, Tensor, Value

NewShapes = Mapping[str, tuple[Size, ...]]


@collector_paused()
def carry_over(before: Inference, reshaped: NewShapes, model: ModelProto, folder: Path | None) -> Inference:
    """`model` is that of `before`, edited in place. `reshaped` has the inputs and tensors whose shapes that changed.

    Only new nodes, subgraphs and whatever may hold sizes go through their rules. So the result has shapes and values,
    but not all that the nodes require: it serves the next edit, and proves nothing.
    """
    workspace = Workspace(Symbols(), folder)
    inputs = read_inputs(model.graph, workspace.symbols, {}, {}, {})
    scope, trail = Scope(model.graph, before.scope.opsets, values=dict(inputs.values)), Trail()
    _Carrier(model, workspace, before, reshaped, inputs.values).graph(model.graph, scope, trail)
    return Inference(model, inputs, scope, trail, workspace.unpadded)


class _Carrier(Walker):
    def __init__(
        self, model: ModelProto, workspace: Workspace, before: Inference, reshaped: NewShapes, fed: Mapping[str, Value]
    ) -> None:
        super().__init__(model, workspace, None, None)
        self._old_values, self._reshaped = before.scope.values, reshaped
        # By the message, since an edit can rename an output, and give a new one the name of one that is gone.
        self._old_nodes = {id(node.proto): node for node in before.scope.nodes if not node.has_subgraphs}
        self._symbols: dict[Symbol, Size] = {}
        for name, new in fed.items():
            if isinstance(new, Tensor) and isinstance(old := self._old_values.get(name), Tensor):
                for was, now in zip(reshaped.get(name) or sizes_of(old) or (), sizes_of(new) or (), strict=False):
                    self._symbols |= {symbol: now for symbol in symbols_of(was) if symbol.expr == was}
        self._shapes: dict[tuple[Size, ...], Shape | None] = {}

    def node(self, node: Node, scope: Scope, trail: Trail) -> None:
        old = self._old_nodes.get(id(node.proto))
        if old and all(outputs := list(map(self._carried, old.outputs))):
            scope.values.update(zip(node.outputs, filter(None, outputs), strict=True))
        else:
            super().node(node, scope, trail)

    def _carried(self, name: str) -> Tensor | None:
        old = self._old_values.get(name)
        if not isinstance(old, Tensor) or not old.from_data or old.has_formula:
            return None
        sizes = self._reshaped.get(name) or sizes_of(old)
        if sizes is None or (shape := self._shape(sizes)) is None:
            return None
        tensor = Tensor(shape, old.dtype)
        tensor.from_data = True
        return tensor

    def _shape(self, sizes: tuple[Size, ...]) -> Shape | None:
        """In the symbols of this inference. None if one of them is no input's dim."""
        if sizes not in self._shapes:
            is_known = all(symbols_of(size) <= self._symbols.keys() for size in sizes)
            dims = (DimensionHandle(substitute(size, self._symbols)) for size in sizes)
            self._shapes[sizes] = Shape(dims) if is_known else None
        return self._shapes[sizes]
