"""Exporting a whole model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx_ir as ir
import torch

from converter.change import Change
from converter.graph.imports import lowest_ir_version
from converter.graph.opset_range import checked_opset
from converter.target import Target
from onnxfit.errors import FileError
from onnxfit.files import ModelFile
from onnxfit.pytorch.caveats import caveats, lost_dims
from onnxfit.pytorch.dim_names import declared_ranges, given_names, name_dims, untie_dims
from onnxfit.pytorch.exporter import run_exporter
from onnxfit.pytorch.guards import Guard, Replacement, guards_of_program
from onnxfit.pytorch.source import ExportSource
from onnxfit.ranges import convert_within, ranges_of

LARGEST_INLINE_WEIGHTS = 2**31 - 2**27
"""Bytes. A protobuf ends at 2 GiB, and the graph needs some of that."""
_LOWEST_EXPORTER_OPSET, _HIGHEST_EXPORTER_OPSET = 18, 23


@dataclass(frozen=True)
class Exported:
    model: ModelFile
    changes: list[Change]
    source: ExportSource
    traced: torch.export.ExportedProgram
    ranges: dict[str, range]
    """Those that the user declared."""
    guards: list[Guard]
    replacements: list[Replacement]
    scratch: TemporaryDirectory[str] | None
    """Where weights too large for one file lie, for as long as this object lives."""


def export_source(source: ExportSource, opset: int | None, target: Target, native: bool) -> Exported:
    opset = None if opset is None else checked_opset(opset)
    written = min(max(opset or target.default_opset, _LOWEST_EXPORTER_OPSET), _HIGHEST_EXPORTER_OPSET)
    program, log, remarks = run_exporter(source, written)
    traced = program.exported_program
    names = given_names(source, traced)
    name_dims(program.model, names)
    ranges = declared_ranges(program.model, source, traced)
    untie_dims(program.model, names, {tie.axis for tie in log.replacements if tie.line and not tie.size.is_number})
    remarks += [*caveats(source.program), *lost_dims(program.model.graph.inputs, names, log.replacements)]
    if source.options.get("keep_initializers_as_inputs"):
        program.model.graph.inputs.extend(program.model.graph.initializers.values())
    scratch = _set_weights_aside(program.model, 0 if source.options.get("external_data") else LARGEST_INLINE_WEIGHTS)
    folder = Path(scratch.name) if scratch else None
    proto = ir.to_proto(program.model)
    ranges = ranges_of(proto, ranges) | ranges_of(proto, source.dims)
    proto, changes = convert_within(proto, opset, target, native, folder, ranges)
    proto.ir_version = lowest_ir_version(proto)
    model = ModelFile(proto, folder and folder / "model.onnx")
    guards = guards_of_program(traced, log) if log.is_of_program else log.guards(traced)
    return Exported(model, [*_news(changes), *remarks], source, traced, ranges, guards, log.replacements, scratch)


def _news(changes: Sequence[Change]) -> list[Change]:
    """The exporter's ATen nodes and its opset were only steps on the way, which the user never saw."""
    return [
        replace(change, before=re.sub(r"\w+/", "", change.before), reason="it is a sampling call")
        if change.call
        else change
        for change in changes
        if change.call or change.notes
    ]


def _set_weights_aside(model: ir.Model, most_inline: int) -> TemporaryDirectory[str] | None:
    tensors = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
    if sum(tensor.nbytes for tensor in tensors if tensor is not None) <= most_inline:
        return None
    scratch = TemporaryDirectory(prefix="onnxfit-")
    try:
        ir.external_data.unload_from_model(model, scratch.name, "weights.data", size_threshold_bytes=1024)
    except OSError as error:
        raise FileError(f"cannot write the weights to {scratch.name}: {error.strerror or error}") from error
    return scratch
