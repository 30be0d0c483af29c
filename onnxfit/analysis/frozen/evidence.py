"""What a file shows of how its dynamic dims are meant to behave."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen.constant import input_dims
from shapeinf.dims.expr import Size, Symbol
from shapeinf.graph.nodes import Address
from shapeinf.sites import Site
from shapeinf.values import Shape, Tensor


class OutputAxis(NamedTuple):
    """An axis of a graph output that is declared with a name."""

    output: str
    shape: Shape
    """As the graph computes it."""
    axis: int
    label: str
    dim: Symbol | None
    """The input dim with that name."""


class Evidence:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis

    def sites(self, *operators: str) -> Iterator[Site]:
        """The nodes that can run, and whose first input and output have known ranks."""
        for site in self.analysis.inference.sites(*operators):
            if site.body.guard is not False and site.shape() is not None and site.output_shape() is not None:
                yield site

    @cached_property
    def batches(self) -> set[Symbol]:
        """The dims that lead an input of several axes."""
        shapes = map(_shape, self.analysis.inputs.values.values())
        return input_dims(*(shape[0].size for shape in shapes if len(shape) > 1))

    @cached_property
    def lost_batches(self) -> set[Symbol]:
        """Those that lead no output."""
        return self.batches - input_dims(*self.output_leads)

    @cached_property
    def output_leads(self) -> list[Size]:
        """The length of each output's first axis."""
        graph = self.analysis.inference.graph
        shapes = (_shape(graph.value(name)) for name in graph.output_names)
        return [shape[0].size for shape in shapes if shape]

    def is_sure_batch(self, dim: Symbol) -> bool:
        """A dim that leads an input may also count boxes or rows. Its name, or an output that it leads, settles it."""
        return "batch" in dim.name.lower() or dim in self.batches - self.lost_batches

    @cached_property
    def output_axes(self) -> list[OutputAxis]:
        inputs, axes = self.analysis.inputs, []
        for output in self.analysis.model.proto.graph.output:
            shape, declared = _shape(self.analysis.inference.graph.value(output.name)), output.type.tensor_type.shape
            for axis, label in enumerate(dim.dim_param for dim in declared.dim[: len(shape)]):
                if label:
                    dim = inputs.symbols.get(inputs.names.identifiers.get(label, ""))
                    axes.append(OutputAxis(output.name, shape, axis, label, dim))
        return axes

    @cached_property
    def promised(self) -> set[Symbol]:
        """The dims that an output declares on an axis whose length is a constant."""
        return {named.dim for named in self.output_axes if named.dim and named.shape[named.axis].constant is not None}

    def bound_at(self, site: Site) -> set[Symbol]:
        """The dims on which a node imposes a condition."""
        # Simplifying the conditions is slow, and most nodes have none.
        return self._bound.get(site.node.address, set()) if site.node.address in self._demanding else set()

    @cached_property
    def _demanding(self) -> set[Address]:
        return {requirement.node.address for requirement in self.analysis.solution.on_inputs}

    @cached_property
    def _bound(self) -> dict[Address, set[Symbol]]:
        bound: dict[Address, set[Symbol]] = {}
        for condition in self.analysis.solution.all_conditions:
            for requirement in condition.requirements:
                bound.setdefault(requirement.node.address, set()).update(condition.symbols)
        return bound

    @cached_property
    def examples(self) -> list[dict[Symbol, int]]:
        """A few sizes that run."""
        return list(self.analysis.solution.other_examples())


def _shape(value: object) -> Shape:
    return (value.known_shape if isinstance(value, Tensor) else None) or Shape()
