"""What rules look at: a model, what inference found in it, and where it is meant to run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from onnx import ModelProto, TensorProto

from converter.sampling.spec import SAMPLING_OPERATORS
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.files import ModelFile
from onnxfit.findings import Finding
from shapeinf.dataflow import Dataflow
from shapeinf.graph.nodes import Address
from shapeinf.sites import Site
from shapeinf.values import Tensor

if TYPE_CHECKING:
    from converter.graph.editor import Pass
    from converter.sampling.nodes import StandardNode
    from converter.sampling.readers import Reading
    from converter.target import Target


@dataclass(frozen=True, eq=False)
class Subject:
    """One model. Where its graph cannot be walked, all that needs inference raises MalformedModelError."""

    model: ModelFile
    target: Target
    device: str
    requests: Sequence[SizeRequest]
    """The sizes that must run."""

    @cached_property
    def analysis(self) -> Analysis:
        """With every size free."""
        return Analysis(self.model, SizeRequest())

    @cached_property
    def required(self) -> list[Analysis]:
        return [Analysis(self.model, request) for request in self.requests]

    @cached_property
    def sites(self) -> list[Site]:
        """Every node but the calls of the model's own functions, whose bodies stand for them."""
        return sorted(self.analysis.inference.sites(), key=lambda site: site.node.address)

    @cached_property
    def by_operator(self) -> dict[str, list[Site]]:
        groups: dict[str, list[Site]] = {}
        for site in self.sites:
            groups.setdefault(site.node.operator, []).append(site)
        return groups

    @cached_property
    def never_run(self) -> set[Address]:
        """The nodes in branches that no input takes."""
        return {
            inner.node.address
            for site in self.analysis.inference.sites("If")
            if any(branch.guard is not False for branch in site.bodies.values())
            for branch in site.bodies.values()
            if branch.guard is False
            for inner in branch.nested_sites()
        }

    @cached_property
    def half_dataflow(self) -> Dataflow | None:
        """None unless the model holds float16, and its nodes are well formed."""
        graph = self.analysis.inference.graph
        values = (value for body in graph.walk() for value in body.values.values())
        has_half = any(isinstance(value, Tensor) and value.dtype == TensorProto.FLOAT16 for value in values)
        return Dataflow(graph) if has_half and not self.analysis.refused_nodes else None

    def standard(self, *operators: str) -> Iterator[StandardNode]:
        """The nodes of some standard operators. Sampling nodes come even where their shapes are not known."""
        from converter.sampling.nodes import ResizeNode, StandardNode

        for site in (site for operator in operators for site in self.by_operator.get(operator, ())):
            if site.operator in SAMPLING_OPERATORS:
                yield from filter(None, [StandardNode.of(site)])
            else:
                op = (ResizeNode if site.operator == "Upsample" else StandardNode)(site.node, site.body)
                if op.shape() is not None and op.output_shape() is not None:
                    yield op

    def edited(self, edit: Pass) -> ModelProto:
        from converter.graph.editor import apply

        return apply(self.model.proto, [edit], self.model.folder)[0]

    def explained(self, finding: Finding, analysis: Analysis | None = None) -> Finding:
        """A finding with the meaning of the short names that stand for long expressions in it."""
        names = (analysis or self.analysis).printer.legend(finding.names)
        return replace(finding, details=(*finding.details, *(f"where {line}" for line in names)))

    @cached_property
    def readings(self) -> dict[Address, Reading]:
        """The PyTorch call behind each node that is not standard, by its address."""
        from converter.sampling.readers import read_calls

        return read_calls(self.model.proto, self.model.folder)[1]
