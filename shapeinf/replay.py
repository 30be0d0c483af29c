"""Asking a node's shape rule what it would give for other inputs than the node has."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from onnx import ModelProto, TensorProto

from shapeinf.dims.expr import Formula, Size, Source, sources_of
from shapeinf.dims.handle import DimensionHandle
from shapeinf.engine.state import Scope, Symbols, Trail, Workspace
from shapeinf.engine.walk import Walker
from shapeinf.inference import Inference
from shapeinf.likeness import Likeness
from shapeinf.sites import Site, sizes_of
from shapeinf.values import Shape, Tensor, Value, formula_of, object_array

_MAX_DEPTH = 32


class Replay:
    """What each node requires is taken for granted by those that are asked after it, as in one walk."""

    def __init__(self, inference: Inference) -> None:
        self._opsets, self._trail = inference.scope.opsets, Trail()
        self._walker = Walker(ModelProto(), Workspace(Symbols(), None), None, None)
        self._likeness, self._answers = Likeness(), dict[Hashable, list[Sequence[Size]] | str]()

    def output_shapes(
        self, site: Site, shapes: Mapping[int, Sequence[Size]], values: Mapping[int, Sequence[Size]]
    ) -> list[Sequence[Size]] | str:
        """For inputs with these shapes, and vectors of these sizes. A string says why the node cannot take them."""
        given = (tuple((position, *sizes) for position, sizes in part.items()) for part in (shapes, values))
        if (key := (self._likeness.key(site), *given)) not in self._answers:
            self._answers[key] = self._asked(site, shapes, values)
        return self._answers[key]

    def _asked(
        self, site: Site, shapes: Mapping[int, Sequence[Size]], values: Mapping[int, Sequence[Size]]
    ) -> list[Sequence[Size]] | str:
        scope = Scope(site.body.proto, self._opsets, site.body.scope)
        for position, name in enumerate(site.node.inputs):
            dtype = tensor.dtype if (tensor := site.input(position)) else TensorProto.UNDEFINED
            if position in values:
                scope.values[name] = Tensor(
                    Shape([len(values[position])]), dtype, object_array(map(DimensionHandle, values[position]))
                )
            elif position in shapes and tuple(shapes[position]) != site.shape(position):
                scope.values[name] = Tensor(Shape(map(DimensionHandle, shapes[position])), dtype)
        self._walker.node(site.node, scope, self._trail)
        outputs = [scope.values.get(name) for name in site.node.outputs]
        found = [sizes_of(output) if isinstance(output, Tensor) else () for output in outputs]
        if self._trail.failure:
            return self._trail.failure.reason
        if None in found:
            return "its shape cannot be inferred with a dynamic axis"
        return [sizes or () for sizes in found]


class SizeReplay:
    """What a graph computes from shapes, if its tensors had other ones."""

    def __init__(self, inference: Inference, shape_of: Callable[[str], Sequence[Size] | None]) -> None:
        """`shape_of` gives None for a tensor that keeps its shape."""
        self._graph, self._shape_of = inference.graph, shape_of
        self._scope = Scope(inference.graph.proto, inference.scope.opsets, inference.scope)
        self._walker = Walker(ModelProto(), Workspace(Symbols(), None), None, None)
        self._changed: dict[str, Value | None] = {}

    def formulas(self, name: str) -> list[Any] | None:
        """For each element of a small tensor, its formula or None. None also if no element has one."""
        value = self._value(name, _MAX_DEPTH)
        elements = map(formula_of, value.symbolic_elements if isinstance(value, Tensor) else ())
        found = [
            part if isinstance(part, Formula) and sources_of(part) == {Source.INPUT} else None for part in elements
        ]
        return found if any(part is not None for part in found) else None

    def shape(self, name: str) -> tuple[Size, ...] | None:
        """That of a tensor which is made from sizes. None if they stay as they are."""
        value = self._value(name, _MAX_DEPTH)
        return sizes_of(value) if isinstance(value, Tensor) else None

    def _value(self, name: str, depth: int) -> Value | None:
        site, tensor = self._graph.producer(name), self._graph.tensor(name)
        if name in self._changed or not (site and tensor and depth) or tensor.from_data or site.bodies:
            return self._changed.get(name)
        if site.operator in ("Shape", "Size"):
            shape = self._shape_of(site.input_name())
            inputs: dict[str, Value] = (
                {site.input_name(): Tensor(Shape(map(DimensionHandle, shape)), TensorProto.FLOAT)} if shape else {}
            )
        else:
            inputs = {read: value for read in site.node.inputs if (value := self._value(read, depth - 1))}
        scope = Scope(self._scope.proto, self._scope.opsets, self._scope, values=inputs)
        if inputs:
            self._walker.node(site.node, scope, Trail())
        self._changed |= {output: scope.values.get(output) for output in site.node.outputs}
        return self._changed[name]
