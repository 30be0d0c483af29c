"""What is exported: a module with example inputs, or a program that was traced before."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument
from torch.utils import _pytree as pytree

from converter.conversion import Change
from onnxfit.pytorch.chatter import quietly
from onnxfit.pytorch.exported import Reference
from onnxfit.pytorch.operators import sampling_operators

_SAMPLING_FUNCTIONS = ("interpolate", "upsample", "adaptive_avg_pool", "grid_sample", "affine_grid")


@dataclass(frozen=True)
class Source:
    program: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    dynamic_shapes: Any

    def caveats(self) -> list[Change]:
        """What the user should know of the source itself."""
        if not isinstance(self.program, ExportedProgram):
            note = "dropout and batch normalisation behave as in training; call eval() before exporting"
            kinds = (torch.nn.modules.batchnorm._BatchNorm, torch.nn.modules.dropout._DropoutNd)
            is_training = any(each.training and isinstance(each, kinds) for each in self.program.modules())
            return [Change(None, "training mode", "kept", "the module is exported as it is", (note,))] * is_training
        note = (
            "run_decompositions() took it apart, so it is exported as PyTorch wrote it and may hold at the traced"
            " size only; save the program before decomposing it"
        )
        return [
            Change(None, function, "kept", "it can no longer be recognised as a sampling call", (note,))
            for function in _decomposed_calls(self.program)
        ]

    def reference(self, traced: ExportedProgram, input_names: Sequence[str]) -> Reference:
        """Runs the source itself. `traced` says how its arguments and results map to the model's."""
        in_spec, signature = traced.call_spec.in_spec, traced.graph_signature
        inputs = [spec.arg for spec in signature.input_specs if spec.kind is InputKind.USER_INPUT]
        outputs = [spec.arg for spec in signature.output_specs if spec.kind is OutputKind.USER_OUTPUT]

        @cache
        def module() -> Any:
            is_traced = isinstance(self.program, ExportedProgram)
            return self.program.module(check_guards=False) if is_traced else self.program

        def run(feeds: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
            fed = (feeds[name] for name in input_names)
            leaves = [
                each.value if isinstance(each, ConstantArgument) else _argument(each, next(fed)) for each in inputs
            ]
            args, kwargs = pytree.tree_unflatten(leaves, in_spec)
            with torch.no_grad(), quietly():
                results = zip(outputs, pytree.tree_leaves(module()(*args, **kwargs)), strict=True)
            return [_array(result) for each, result in results if not isinstance(each, ConstantArgument)]

        return run


def _argument(spec: Any, array: NDArray[Any]) -> Any:
    # A copy, as a module may change its inputs in place.
    return torch.from_numpy(np.array(array, order="C")) if isinstance(spec, TensorArgument) else array.item()


def _array(result: Any) -> NDArray[Any]:
    return result.numpy(force=True) if isinstance(result, torch.Tensor) else np.asarray(result)


def _decomposed_calls(program: ExportedProgram) -> list[str]:
    """The sampling functions of which a call has left only other operators."""
    operators = dict(sampling_operators())
    is_whole: dict[tuple[str, str], bool] = {}
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            call, function = node.meta.get("torch_fn") or ("", "")
            function = function.rpartition(".")[2].removesuffix(".default")
            if any(each in f"{function} {call}" for each in _SAMPLING_FUNCTIONS):
                is_whole[call, function] = is_whole.get((call, function), False) or node.target in operators
    return list(dict.fromkeys(function for (_, function), whole in is_whole.items() if not whole))
