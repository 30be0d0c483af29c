"""Running the module or program that a model was exported from."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from onnx import ModelProto
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from onnxfit.pytorch.arguments import Arguments
from onnxfit.pytorch.functional import as_array, buffers_kept, running
from onnxfit.pytorch.steps import StepRecorder
from shapeinf.input_names import DimNames, fed_inputs
from shapeinf.values import NumpyArray

_LARGEST_DIM = 2**31 - 1


class EagerModel:
    """A module or a program, fed like an ONNX model that any exporter wrote from it."""

    def __init__(
        self,
        source: torch.nn.Module | ExportedProgram,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        model: ModelProto,
        traced: ExportedProgram | None = None,
    ) -> None:
        """`traced` is the program that a module was traced to, which knows the ranges of its dims."""
        self._module: torch.nn.Module
        self.is_program = isinstance(source, ExportedProgram)
        if isinstance(source, ExportedProgram):
            traced, self._module = source, source.module()
            if not args and not kwargs:
                args, kwargs = source.example_inputs or _blank_example(source)
        elif isinstance(source, torch.nn.Module):
            self._module = source
        else:
            kind = type(source).__name__
            raise TypeError(f"a reference is a torch.nn.Module, an ExportedProgram, a ModelProto or a path, not {kind}")
        inputs = fed_inputs(model.graph)
        self._outputs = [output.name for output in model.graph.output]
        self._arguments = Arguments(self._module, args, kwargs, inputs)
        fed = self._arguments.fed
        self.example = {name: as_array(leaf) for name, leaf in fed.items() if _has_array(leaf)}
        self.integers = {name: leaf for name, leaf in fed.items() if isinstance(leaf, int | float)}
        """The Python numbers that the model takes as inputs. They keep their values."""
        self.ranges = dict(self._ranges(traced, DimNames(inputs))) if traced else {}
        """The sizes that the dims were exported for."""

    @property
    def is_training(self) -> bool:
        return not self.is_program and any(module.training for module in self._module.modules())

    @property
    def ignores_running_statistics(self) -> bool:
        """Whether a normalisation has running statistics, but normalises by the batch as `eval()` was not called."""
        layers = self._module.modules() if self.is_training else ()
        return any(layer.training and getattr(layer, "track_running_stats", False) for layer in layers)

    @property
    def is_half(self) -> bool:
        return any(weights.dtype in (torch.float16, torch.bfloat16) for weights in self._module.parameters())

    def run(
        self, feeds: Mapping[str, NumpyArray], watching: AbstractContextManager[Any] | None = None
    ) -> dict[str, NumpyArray]:
        with running(), buffers_kept(self._module):
            args, kwargs = self._arguments.with_feeds(feeds)
            with watching or nullcontext():
                returned = self._module(*args, **kwargs)
            return {name: as_array(result).copy() for name, result in self._results(returned).items()}

    def steps(self, feeds: Mapping[str, NumpyArray]) -> dict[Hashable, tuple[NumpyArray, str]]:
        recorder = StepRecorder(self._module)
        self.run(feeds, recorder)
        return recorder.steps

    def _results(self, returned: Any) -> dict[str, Any]:
        """By the model's names. Exporters leave out None and objects, and some leave out Python numbers."""
        leaves = {
            pytree.keystr(path).strip("[].'"): leaf
            for path, leaf in pytree.tree_flatten_with_path(returned)[0]
            if isinstance(leaf, torch.Tensor | int | float)
        }
        if len(leaves) != len(self._outputs):
            leaves = {key: leaf for key, leaf in leaves.items() if isinstance(leaf, torch.Tensor)}
        if leaves.keys() >= set(self._outputs) and not all(map(str.isdigit, self._outputs)):
            return leaves
        names = [*self._outputs, *(f"{place} of the module" for place in range(len(self._outputs), len(leaves)))]
        return dict(zip(names, leaves.values(), strict=False))

    def _ranges(self, traced: ExportedProgram, names: DimNames) -> Iterator[tuple[str, range]]:
        placeholders = _placeholders(traced)
        for name, place in self._arguments.places.items():
            for declared, dim in zip(
                names.declared.get(name, ()), getattr(placeholders[place], "shape", ()), strict=False
            ):
                if (
                    isinstance(declared, str)
                    and isinstance(dim, torch.SymInt)
                    and (sizes := _sizes(dim.node.expr, traced))
                ):
                    yield declared, sizes


def _has_array(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor) and leaf.dtype != torch.bfloat16


def _placeholders(traced: ExportedProgram) -> list[Any]:
    """A fake value for each of the flattened arguments."""
    values = {node.name: node.meta.get("val") for node in traced.graph.find_nodes(op="placeholder")}
    return [values[spec.arg.name] for spec in traced.graph_signature.input_specs if spec.kind is InputKind.USER_INPUT]


def _blank_example(traced: ExportedProgram) -> Any:
    """For a program that was saved without its example."""

    def traced_value(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return torch.ones(list(map(traced_value, value.shape)), dtype=value.dtype, device=value.device)
        return value.node.hint if isinstance(value, torch.SymInt) else value

    return pytree.tree_unflatten(map(traced_value, _placeholders(traced)), traced.call_spec.in_spec)


def _sizes(dim: Any, traced: ExportedProgram) -> range | None:
    """The sizes of a dim such as `8*k + 1`. PyTorch derives a dim from one symbol, and linearly."""
    if dim not in traced.range_constraints or len(dim.free_symbols) != 1:
        return None
    (symbol,), bounds = dim.free_symbols, traced.range_constraints[dim]
    # Tracing takes any dim to be at least 2, and the program still runs at 1.
    least = 1 if dim == symbol and bounds.lower == 2 else int(bounds.lower)
    sizes = range(least, int(min(bounds.upper, _LARGEST_DIM)) + 1, int(dim.coeff(symbol)))
    return sizes if sizes.start > 0 else sizes[1:]
