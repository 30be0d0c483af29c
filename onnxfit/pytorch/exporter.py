"""Running PyTorch's exporter."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch

from converter.change import Change
from converter.errors import ConversionError
from onnxfit.pytorch.guards import GuardLog
from onnxfit.pytorch.lines import place_of_failure
from onnxfit.pytorch.optimiser import exact_optimiser
from onnxfit.pytorch.quiet import cause_of, quietly
from onnxfit.pytorch.sizes import dynamic_linspace
from onnxfit.pytorch.source import ExportSource
from onnxfit.pytorch.table import aten_table
from onnxfit.pytorch.tracing import shapes_only
from onnxfit.pytorch.translations.stand_ins import dynamic_signals
from onnxfit.pytorch.vision import dynamic_torchvision

# Each with the one value that it may have.
_FIXED_OPTIONS = {
    "f": (None, "give the file as `path`"),
    "model": (None, "give it as `module`"),
    "opset_version": (None, "give it as `opset`"),
    "dynamo": (True, "the TorchScript exporter is not used; `convert` repairs its files"),
    "verify": (False, "call verify() on the result"),
    "export_params": (True, "the weights are always written; `keep_initializers_as_inputs` lets a caller feed others"),
}


class ExporterRun(NamedTuple):
    program: Any
    log: GuardLog
    changes: list[Change]


def run_exporter(source: ExportSource, opset: int) -> ExporterRun:
    options = _checked(source.options)
    table = aten_table() | (options.pop("custom_translation_table", None) or {})
    # Without keywords, the exporter would take a last argument that is a dict for them.
    args = source.args if source.kwargs else (*source.args, {})
    log, changes = GuardLog(isinstance(source.program, torch.export.ExportedProgram)), list[Change]()
    try:
        with (
            nullcontext() if options["verbose"] else quietly(),
            shapes_only(),
            dynamic_linspace(),
            dynamic_signals(),
            dynamic_torchvision(),
            log.recording(),
            exact_optimiser(changes),
        ):
            program = torch.onnx.export(
                source.program,
                args,
                kwargs=source.kwargs,
                dynamic_shapes=source.dynamic_shapes,
                input_names=source.input_names,
                output_names=source.output_names,
                opset_version=opset,
                custom_translation_table=table,
                dynamo=True,
                **options,
            )
    except Exception as error:  # tracing runs the user's code
        cause = cause_of(error).rstrip(".")
        raise ConversionError([("the program", cause + (place_of_failure(error) or _freezing_line(log)))]) from error
    return ExporterRun(program, log, changes)


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in options.items():
        if name not in inspect.signature(torch.onnx.export).parameters:
            raise TypeError(f"neither export nor torch.onnx.export takes the argument '{name}'")
        if name in _FIXED_OPTIONS and value != _FIXED_OPTIONS[name][0]:
            raise TypeError(f"export does not take this '{name}': {_FIXED_OPTIONS[name][1]}")
    return {"verbose": False} | {name: value for name, value in options.items() if name not in _FIXED_OPTIONS}


def _freezing_line(log: GuardLog) -> str:
    """PyTorch objects to a frozen dim only once tracing is over."""
    frozen = (
        f"; axis {axis} became {size} at {line}" for axis, size, line in log.replacements if line and size.is_number
    )
    return next(frozen, "")
