"""Converting a model from any source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from onnx import ModelProto

from converter.change import Change
from converter.sampling.declared import UpsampleMeaning
from converter.target import Target
from converter.tensorrt.annotations import NodeLayer, layers_of
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.editing.gate import through_gate
from onnxfit.files import ModelFile
from onnxfit.ranges import convert_within, ranges_of
from onnxfit.verifying.conversions import verify_conversion
from onnxfit.verifying.report import Verification
from onnxfit.verifying.trials import Scope
from shapeinf import infer


class Unfixed(NamedTuple):
    nodes: list[str]
    help: str


@dataclass(frozen=True)
class Converted:
    model: ModelFile
    changes: list[Change]
    target: Target
    source: ModelFile
    request: SizeRequest = field(default_factory=SizeRequest)
    """What verification must keep to."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the JSON report."""

    @classmethod
    def of(
        cls,
        source: ModelFile,
        result: ModelProto,
        changes: list[Change],
        target: Target | None = None,
        request: SizeRequest | None = None,
        analysis: Analysis | None = None,
    ) -> Converted:
        """Raises ConversionError for a result that would not load."""
        analysis, more = through_gate(result, source, analysis=analysis)
        return cls(analysis.model, [*changes, *more], target or Target(), source, request or SizeRequest())

    @property
    def scope(self) -> Scope:
        """What to run the model on."""
        return Scope(self.request)

    def verify(self) -> Verification:
        return verify_conversion(self.model, self.source, self.changes, self.request)

    @property
    def layers(self) -> list[NodeLayer]:
        return layers_of(self.model.proto) if self.target.has_layers else []

    @cached_property
    def unresolved(self) -> dict[str, Unfixed]:
        """What the target still objects to, with the nodes that each reason concerns."""
        found: dict[str, Unfixed] = {}
        for site in infer(self.model.proto, folder=self.model.folder).sites() if self.target.limitations else ():
            for violation in self.target.review(site):
                found.setdefault(violation.reason, Unfixed([], violation.help)).nodes.append(site.node.path)
        return found

    def to_dict(self) -> dict[str, Any]:
        report = {"format": 1, "changes": [change.to_dict() for change in self.changes], **self.details}
        if self.target.has_layers:
            report["layers"] = [layer.to_dict() for layer in self.layers]
        if self.target.limitations:
            report["unresolved"] = [{"reason": reason, **left._asdict()} for reason, left in self.unresolved.items()]
        return report


def converted(
    source: ModelFile,
    opset: int | None,
    target: Target,
    native: bool,
    dims: Mapping[str, int | range],
    upsample_as: str | None,
) -> Converted:
    ranges, meaning = ranges_of(source.proto, dims), UpsampleMeaning.parse(upsample_as) if upsample_as else None
    proto, changes = convert_within(source.proto, opset, target, native, source.folder, ranges, meaning)
    return Converted.of(source, proto, changes, target, SizeRequest(dims=ranges))
