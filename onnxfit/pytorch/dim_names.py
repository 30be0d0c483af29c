"""Names for dynamic dims, in place of PyTorch's s0 and s1."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import onnx_ir as ir
import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree as pytree

from onnxfit.pytorch.source import ExportSource

_LARGEST_DIM = 2**31 - 1
_SYMBOL = re.compile(r"\bs\d+\b")


def name_dims(model: ir.Model, given: Mapping[tuple[int, int], str]) -> None:
    """Give each dim that the exporter left unnamed the user's name for it, or else `input_axis`."""
    wanted = [
        (str(dim.value), given.get((place, axis)), f"{value.name}_{axis}")
        for place, value in enumerate(model.graph.inputs)
        for axis, dim in enumerate(value.shape or ())
        if not isinstance(dim, int) and _SYMBOL.search(str(dim.value))
    ][::-1]  # where dims share a symbol, the first names it
    names = {symbol: default for symbol, _, default in wanted} | {symbol: name for symbol, name, _ in wanted if name}

    def renamed(dim: int | ir.SymbolicDim) -> int | str | None:
        if isinstance(dim, int):
            return dim
        return dim.value and (names.get(dim.value) or _SYMBOL.sub(lambda s: names.get(s[0], s[0]), dim.value))

    graphs = [model.graph, *model.graph.subgraphs()]
    values = [value for graph in graphs for value in graph.inputs]
    for value in (*values, *(value for node in model.graph.all_nodes() for value in node.outputs)):
        if value.shape is not None:
            value.shape = ir.Shape(map(renamed, value.shape))


def untie_dims(model: ir.Model, given: Mapping[tuple[int, int], str], tied_axes: Collection[int]) -> None:
    """Where tracing found two dims equal that were not declared so, each keeps a name of its own."""
    first: dict[str, tuple[int, int]] = {}
    for place, value in enumerate(model.graph.inputs):
        names = [dim if isinstance(dim, int) else str(dim.value) for dim in value.shape or ()]
        for axis, name in enumerate(names):
            if isinstance(name, int) or (twin := first.setdefault(name, (place, axis))) == (place, axis):
                continue
            own, other = given.get((place, axis)), given.get(twin)
            is_meant = own == other if own and other else twin[0] != place
            if not is_meant and (axis in tied_axes or twin[1] in tied_axes):
                names[axis] = own if own and own != name else f"{value.name}_{axis}"
        if value.shape is not None:
            value.shape = ir.Shape(names)


def given_names(source: ExportSource, traced: ExportedProgram) -> dict[tuple[int, int], str]:
    """By input and axis. The exporter loses them when an argument is not a tensor, such as a flag."""
    dims = _given_dims(source, traced).items()
    return {place: dim if isinstance(dim, str) else dim.__name__ for place, dim in dims}


def declared_ranges(model: ir.Model, source: ExportSource, traced: ExportedProgram) -> dict[str, range]:
    """By the model's names for its dims. A program does not tell declared limits from those that tracing found."""
    if isinstance(source.program, ExportedProgram):
        nodes = {node.name: node for node in traced.graph.find_nodes(op="placeholder")}
        fed = [
            nodes[name].meta.get("val")
            for name in traced.graph_signature.user_inputs
            if isinstance(name, str) and name in nodes
        ]
        limits = {
            (place, axis): (
                bounds.lower if bounds.lower > 2 else None,
                bounds.upper if bounds.upper < _LARGEST_DIM else None,
            )
            for place, example in enumerate(fed)
            for axis, dim in enumerate(getattr(example, "shape", ()))
            if isinstance(dim, torch.SymInt) and (bounds := traced.range_constraints.get(dim.node.expr))
        }
    else:
        limits = {
            place: (dim.min, dim.max)
            for place, dim in _given_dims(source, traced, hints=True).items()
            if not isinstance(dim, str)
        }
    shapes = [value.shape or () for value in model.graph.inputs]
    ranges = {
        str(shapes[place][axis]): range(max(int(low or 1), 1), int(min(high or _LARGEST_DIM, _LARGEST_DIM)) + 1)
        for (place, axis), (low, high) in limits.items()
        if not isinstance(shapes[place][axis], int)
    }
    return {name: sizes for name, sizes in ranges.items() if sizes != range(1, _LARGEST_DIM + 1)}


def _given_dims(source: ExportSource, traced: ExportedProgram, hints: bool = False) -> dict[tuple[int, int], Any]:
    """By input and axis; with `hints`, also the likes of `Dim.AUTO`."""
    shapes = source.dynamic_shapes
    if isinstance(source.program, ExportedProgram) or not isinstance(shapes, Mapping | tuple | list):
        return {}
    # Each leaf stands as its position among the flattened inputs.
    leaves, structure = pytree.tree_flatten((source.args, source.kwargs))
    args, kwargs = pytree.tree_unflatten(range(len(leaves)), structure)
    bound = inspect.signature(source.program.forward).bind(*args, **kwargs).arguments
    specs = [spec.arg for spec in traced.graph_signature.input_specs if spec.kind is InputKind.USER_INPUT]
    fed = [leaf for leaf, spec in enumerate(specs) if not isinstance(spec, ConstantArgument)]
    return {
        (fed.index(leaf), axis): dim
        for leaf, axes in _paired({**kwargs, **bound} if isinstance(shapes, Mapping) else [*bound.values()], shapes)
        if isinstance(leaves[leaf], torch.Tensor)
        for axis, dim in _entries(axes)
        if isinstance(dim, str | Dim) or (hints and isinstance(dim, type(Dim.AUTO)))
    }


def _paired(arguments: Any, shapes: Any) -> Iterator[tuple[int, Any]]:
    if isinstance(arguments, int):
        yield arguments, shapes
        return
    inner = dict(_entries(arguments))
    for key, entry in _entries(shapes):
        if key in inner:
            yield from _paired(inner[key], entry)


def _entries(container: Any) -> list[tuple[Any, Any]]:
    if isinstance(container, Mapping):
        return list(container.items())
    return list(enumerate(container)) if isinstance(container, tuple | list) else []
