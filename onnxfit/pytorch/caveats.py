"""What went wrong before onnxfit saw the program, and that the user should know of."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import onnx_ir as ir
import torch
from torch.export import ExportedProgram

from converter.change import Change
from onnxfit.pytorch.guards import Replacement
from onnxfit.pytorch.lines import because_of
from onnxfit.pytorch.operators import SAMPLING_OPERATORS

_SAMPLING_FUNCTIONS = ("interpolate", "upsample", "adaptive_avg_pool", "grid_sample", "affine_grid")
_TRAINED_DIFFERENTLY = (torch.nn.modules.batchnorm._BatchNorm, torch.nn.modules.dropout._DropoutNd)


def caveats(source: torch.nn.Module | ExportedProgram) -> Iterator[Change]:
    if isinstance(source, ExportedProgram):
        note = (
            "run_decompositions() split it up, so it is exported as PyTorch wrote it and may be correct at the traced"
            " size only; save the program before decomposing it"
        )
        for function in _decomposed_calls(source):
            yield Change(None, function, "kept", "it can no longer be recognised as a sampling call", (note,))
    elif any(module.training and isinstance(module, _TRAINED_DIFFERENTLY) for module in source.modules()):
        note = "dropout and batch normalisation behave as in training; call eval() before exporting"
        yield Change(None, "training mode", "kept", "the module is exported as it is", (note,))


def lost_dims(
    inputs: Sequence[ir.Value], names: Mapping[tuple[int, int], str], replacements: Sequence[Replacement]
) -> Iterator[Change]:
    """The dims that the user named, and that tracing fixed."""
    dims = {(place, axis): dim for place, value in enumerate(inputs) for axis, dim in enumerate(value.shape or ())}
    for (place, axis), name in names.items():
        if isinstance(dim := dims[place, axis], int):
            line = next((frozen.line for frozen in replacements if (frozen.axis, frozen.size) == (axis, dim)), None)
            note = f"tracing froze it at {dim}{because_of(line)}; the model takes no other size"
            yield Change(None, f"the dim {name}", str(dim), "the traced code needs a number", (note,))


def _decomposed_calls(program: ExportedProgram) -> list[str]:
    """The sampling functions of which a call has left only other operators."""
    is_whole: dict[tuple[str, str], bool] = {}
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            call, function = node.meta.get("torch_fn") or ("", "")
            function = function.rpartition(".")[2].removesuffix(".default")
            if any(name in f"{function} {call}" for name in _SAMPLING_FUNCTIONS):
                is_whole[call, function] = is_whole.get((call, function), False) or node.target in SAMPLING_OPERATORS
    return list(dict.fromkeys(function for (_, function), whole in is_whole.items() if not whole))
