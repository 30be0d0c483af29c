"""Converting a model from any source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from converter.change import Change
from converter.declared import UpsampleMeaning
from converter.support.tensorrt import Unresolved, limitations_by_reason
from converter.targets.target import Target
from converter.tensorrt.annotations import NodeLayer, layers_of
from onnxfit.files import ModelFile, ModelSource, is_program, model_path, read_model
from onnxfit.pytorch import require_pytorch
from onnxfit.ranges import convert_within, ranges_of
from onnxfit.request import SizeRequest
from onnxfit.verifying.conversions import verify_conversion
from onnxfit.verifying.exports import verify_export
from onnxfit.verifying.report import Verification
from onnxfit.writing.gate import through_gate

if TYPE_CHECKING:
    from onnxfit.pytorch.exporting import Exported
    from onnxfit.pytorch.source import ExportSource


@dataclass(frozen=True)
class Converted:
    model: ModelFile
    changes: list[Change]
    target: Target
    source: ModelFile | Exported
    request: SizeRequest = field(default_factory=SizeRequest)
    """What verification must keep to."""

    @classmethod
    def of(
        cls,
        source: ModelFile,
        result: ModelProto,
        changes: list[Change],
        target: Target | None = None,
        request: SizeRequest | None = None,
    ) -> Converted:
        """Raises ConversionError for a result that would not load."""
        analysis, more = through_gate(result, source)
        return cls(analysis.model, [*changes, *more], target or Target(), source, request or SizeRequest())

    def verify(self) -> Verification:
        if isinstance(self.source, ModelFile):
            return verify_conversion(self.model, self.source, self.changes, self.request)
        return verify_export(self.model, self.source.source, self.source.traced)

    @property
    def layers(self) -> list[NodeLayer]:
        return layers_of(self.model.proto) if self.target.is_tensorrt else []

    @cached_property
    def unresolved(self) -> dict[str, Unresolved]:
        """What the target still objects to, with the nodes that each reason concerns."""
        return limitations_by_reason(self.model.proto, self.target, self.model.folder)

    def to_dict(self) -> dict[str, Any]:
        report = {"format": 1, "changes": [change.to_dict() for change in self.changes]}
        if self.target.is_tensorrt:
            report["layers"] = [layer.to_dict() for layer in self.layers]
            report["unresolved"] = [{"reason": reason, **left._asdict()} for reason, left in self.unresolved.items()]
        return report


def convert_source(
    model: ModelSource,
    opset: int | None,
    target: Target,
    native: bool,
    dims: Mapping[str, int | range] | None = None,
    upsample_as: str | None = None,
) -> Converted:
    """Only this and `verify` open a .pt2 file, as loading one can run code."""
    if not isinstance(model, ModelProto) and is_program(model_path(model)):
        require_pytorch()
        from onnxfit.pytorch.archive import read_program
        from onnxfit.pytorch.source import ExportSource

        return convert_program(ExportSource(read_program(Path(model)), dims=dims or {}), opset, target, native)
    source = read_model(model)
    ranges, meaning = ranges_of(source.proto, dims or {}), UpsampleMeaning.parse(upsample_as) if upsample_as else None
    proto, changes = convert_within(source.proto, opset, target, native, source.folder, ranges, meaning)
    return Converted.of(source, proto, changes, target, SizeRequest(dims=ranges))


def convert_program(source: ExportSource, opset: int | None, target: Target, native: bool) -> Converted:
    from onnxfit.pytorch.exporting import export_source

    exported = export_source(source, opset, target, native)
    return Converted(exported.model, exported.changes, target, exported)
