"""Exporting a whole model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx_ir as ir
import torch
from onnx import helper
from onnxscript import version_converter

from converter.conversion import convert_model
from converter.errors import ConversionError
from converter.lowering import native_opset
from converter.single_call import DEFAULT_OPSET
from converter.targets import Target
from onnxfit.errors import FileError
from onnxfit.pytorch.chatter import cause_of, quietly
from onnxfit.pytorch.deferred import DeferredCalls
from onnxfit.pytorch.dim_names import name_dims
from onnxfit.pytorch.exported import Exported
from onnxfit.pytorch.replay import EXPORTER_OPSET
from onnxfit.pytorch.source import Source
from onnxfit.pytorch.table import table_for

LARGEST_INLINE_WEIGHTS = 2**31 - 2**27
"""Bytes. A protobuf ends at 2 GiB, and the graph needs some of that."""
_NEWEST_EXPORTER_OPSET = 23


def export(
    source: Source,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    opset: int | None,
    target: Target,
    native: bool,
) -> Exported:
    calls = DeferredCalls()
    written = min(max(opset or DEFAULT_OPSET, EXPORTER_OPSET), _NEWEST_EXPORTER_OPSET)
    program = _run_exporter(source, calls, input_names=input_names, output_names=output_names, opset_version=written)
    model = program.model
    if opset is None:
        opset = max([DEFAULT_OPSET, *(native_opset(call, target, native) for call in calls.left_in(model))])
        if opset != written:
            version_converter.convert_version(model, written := opset)
    changes = calls.lower_all(model, min(opset, written), target, native)
    name_dims(model, source, program.exported_program)
    model.ir_version = max(model.ir_version, helper.find_min_ir_version_for([helper.make_opsetid("", written)]))
    reference = source.reference(program.exported_program, [value.name for value in model.graph.inputs])
    weights = _set_large_weights_aside(model)
    folder = Path(weights.name) if weights else None
    proto, moves = convert_model(ir.to_proto(model), opset, target, native, folder)
    # The exporter's opset is only a step on the way, so leaving it is news only where that comes with a note.
    return Exported(proto, [*changes, *(each for each in moves if each.notes), *source.caveats()], reference, weights)


def _run_exporter(source: Source, calls: DeferredCalls, **options: Any) -> Any:
    if not isinstance(source.program, torch.nn.Module | torch.export.ExportedProgram):
        kind = type(source.program).__name__
        raise ConversionError([("the program", f"it must be a torch.nn.Module or an ExportedProgram, not {kind}")])
    # Without keywords, the exporter would take a last argument that is a dict for them.
    args = source.args if source.kwargs else (*source.args, {})
    try:
        with quietly():
            return torch.onnx.export(
                source.program,
                args,
                kwargs=source.kwargs,
                dynamic_shapes=source.dynamic_shapes,
                custom_translation_table=table_for(calls.write),
                dynamo=True,
                verbose=False,
                **options,
            )
    except Exception as error:  # tracing runs the user's code
        raise ConversionError([("the program", cause_of(error))]) from error


def _set_large_weights_aside(model: ir.Model) -> TemporaryDirectory[str] | None:
    tensors = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
    if sum(tensor.nbytes for tensor in tensors if tensor is not None) <= LARGEST_INLINE_WEIGHTS:
        return None
    folder = TemporaryDirectory(prefix="onnxfit-")
    try:
        ir.external_data.unload_from_model(model, folder.name, "weights.data", size_threshold_bytes=1024)
    except OSError as error:
        raise FileError(f"cannot write the weights to {folder.name}: {error.strerror or error}") from error
    return folder
