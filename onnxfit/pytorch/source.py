"""What is exported: a module with example inputs, or a program that was traced before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import ExportedProgram

from converter.conversion import Change
from onnxfit.pytorch.operators import SAMPLING_OPERATORS

_SAMPLING_FUNCTIONS = ("interpolate", "upsample", "adaptive_avg_pool", "grid_sample", "affine_grid")
_TRAINED_DIFFERENTLY = (torch.nn.modules.batchnorm._BatchNorm, torch.nn.modules.dropout._DropoutNd)


@dataclass(frozen=True)
class Source:
    program: torch.nn.Module | ExportedProgram
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.program, torch.nn.Module | ExportedProgram):
            raise TypeError(f"export takes a torch.nn.Module or an ExportedProgram, not {type(self.program).__name__}")

    def caveats(self) -> list[Change]:
        """What the user should know of the source itself."""
        if isinstance(self.program, ExportedProgram):
            note = (
                "run_decompositions() took it apart, so it is exported as PyTorch wrote it and may hold at the traced"
                " size only; save the program before decomposing it"
            )
            return [
                Change(None, function, "kept", "it can no longer be recognised as a sampling call", (note,))
                for function in _decomposed_calls(self.program)
            ]
        if any(each.training and isinstance(each, _TRAINED_DIFFERENTLY) for each in self.program.modules()):
            note = "dropout and batch normalisation behave as in training; call eval() before exporting"
            return [Change(None, "training mode", "kept", "the module is exported as it is", (note,))]
        return []


def _decomposed_calls(program: ExportedProgram) -> list[str]:
    """The sampling functions of which a call has left only other operators."""
    is_whole: dict[tuple[str, str], bool] = {}
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            call, function = node.meta.get("torch_fn") or ("", "")
            function = function.rpartition(".")[2].removesuffix(".default")
            if any(each in f"{function} {call}" for each in _SAMPLING_FUNCTIONS):
                is_whole[call, function] = is_whole.get((call, function), False) or node.target in SAMPLING_OPERATORS
    return list(dict.fromkeys(function for (_, function), whole in is_whole.items() if not whole))
