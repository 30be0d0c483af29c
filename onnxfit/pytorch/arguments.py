"""Which of a module's arguments each input of its ONNX model stands for."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from onnx import ValueInfoProto
from torch.utils import _pytree as pytree

from onnxfit.analysis.wording import declared_text
from onnxfit.pytorch.functional import as_tensor
from shapeinf.errors import SizeError
from shapeinf.values import NumpyArray, dtype_name


class Arguments:
    def __init__(
        self,
        module: torch.nn.Module,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        inputs: Sequence[ValueInfoProto],
    ) -> None:
        """Without an example, the module takes the model's inputs in their order."""
        self._device = next((parameter.device for parameter in module.parameters()), None)
        has_example = bool(args or kwargs)
        self._leaves, self._structure = pytree.tree_flatten(
            (args if has_example else (None,) * len(inputs), dict(kwargs))
        )
        self.places = {declared.name: place for place, declared in enumerate(inputs)}
        """Of each input, among the flattened arguments."""
        if has_example:
            self.places = _places(inputs, self._leaves, self._names(module), by_name=bool(kwargs))

    @property
    def fed(self) -> dict[str, Any]:
        """The example's argument for each input."""
        return {name: self._leaves[place] for name, place in self.places.items()}

    def with_feeds(self, feeds: Mapping[str, NumpyArray]) -> Any:
        """The `args` and `kwargs` for a call."""
        leaves = list(self._leaves)
        for name, place in self.places.items():
            example = leaves[place]
            if isinstance(example, int | float):
                leaves[place] = type(example)(feeds[name].item())
            else:
                tensor = as_tensor(feeds[name]).to(getattr(example, "device", self._device))
                leaves[place] = tensor if example is None else _laid_out_like(example, tensor)
        return pytree.tree_unflatten(leaves, self._structure)

    def _names(self, module: torch.nn.Module) -> dict[str, int]:
        """The place of each argument that is one value and has a name."""
        args, named = pytree.tree_unflatten(range(len(self._leaves)), self._structure)
        with suppress(TypeError, ValueError):  # the call will say what is wrong
            named |= inspect.signature(module.forward).bind(*args, **named).arguments
        return {name: place for name, place in named.items() if isinstance(place, int)}


def _laid_out_like(example: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    """With its axes in the example's order in memory, which as_strided sees."""
    if example.is_complex():
        return torch.view_as_complex(tensor)
    if example.layout != torch.strided or example.is_contiguous() or example.ndim != tensor.ndim:
        return tensor
    order = example.dim_order()
    return tensor.permute(order).contiguous().permute(*map(order.index, range(tensor.ndim)))


def _places(
    inputs: Sequence[ValueInfoProto], leaves: list[Any], names: Mapping[str, int], by_name: bool
) -> dict[str, int]:
    """Exporters keep the order, but drop constants, and the TorchScript one also the arguments that go unused."""
    tensors = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    in_order = dict(zip((declared.name for declared in inputs), tensors, strict=False))
    if not by_name and len(tensors) == len(inputs) and all(_suits(leaves[in_order[one.name]], one) for one in inputs):
        return in_order
    named = {one.name: names[one.name] for one in inputs if one.name in names and _suits(leaves[names[one.name]], one)}
    rest = [declared for declared in inputs if declared.name not in named]
    free = [place for place in range(len(leaves)) if place not in named.values()]
    earliest, latest = _in_order(rest, leaves, free), _in_order(rest[::-1], leaves, free[::-1])
    for name in (name for name in earliest if earliest[name] != latest[name]):
        raise SizeError(f"more than one argument could be the input '{name}'; export it under its argument's name")
    places = named | earliest
    return {declared.name: places[declared.name] for declared in inputs}


def _in_order(inputs: Sequence[ValueInfoProto], leaves: list[Any], free: list[int]) -> dict[str, int]:
    left, places = iter(free), {}
    for declared in inputs:
        place = next((place for place in left if _suits(leaves[place], declared)), None)
        if place is None:
            kind = f"{dtype_name(declared.type.tensor_type.elem_type)} {declared_text(declared)}"
            raise SizeError(f"the example has no argument for the input '{declared.name}', which is {kind}")
        places[declared.name] = place
    return places


def _suits(leaf: Any, declared: ValueInfoProto) -> bool:
    tensor_type = declared.type.tensor_type
    dtype, dims = dtype_name(tensor_type.elem_type) or "", tensor_type.shape.dim
    if not isinstance(leaf, torch.Tensor):
        is_single = all(dim.dim_value == 1 for dim in dims)
        return isinstance(leaf, int | float) and dtype.startswith(type(leaf).__name__) and is_single
    leaf = torch.view_as_real(leaf) if leaf.is_complex() else leaf
    fits = len(dims) == leaf.ndim and all(
        dim.dim_value <= 0 or dim.dim_value == size for dim, size in zip(dims, leaf.shape, strict=True)
    )
    is_halved = dtype == "float16" and leaf.dtype == torch.float32
    return (is_halved or str(leaf.dtype) == f"torch.{dtype}") and (fits or not tensor_type.HasField("shape"))
