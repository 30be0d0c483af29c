"""From the shapes that a user asks `unpin` for to the dims that it must free."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from converter import ConversionError
from converter.pipelines.unpin import FreedDim
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import traced_sizes
from shapeinf import SizeError
from shapeinf.input_names import Shapes

_BATCH = re.compile(r"batch.*|.*_batch|b|bs", re.IGNORECASE)


@dataclass
class UnpinPlan:
    dims: list[FreedDim] = field(default_factory=list)
    traced: dict[str, int] = field(default_factory=dict)
    """The declared dims that are first fixed at the size that they were traced at."""
    resized: dict[str, int] = field(default_factory=dict)
    """The dims that get a fixed size in the end."""

    @property
    def batch(self) -> FreedDim | None:
        """The dim along which the result can be compared with the fixed model, part by part."""
        apart = [dim for dim in self.dims if dim.is_batch] or [dim for dim in self.dims if dim.exported == 1]
        return next(iter(apart), None)


def plan_unpin(analysis: Analysis, shapes: Shapes, batch: bool) -> UnpinPlan:
    names, plan = analysis.inputs.names, UnpinPlan()
    declared, frozen = names.declared, traced_sizes(analysis)
    wanted = _wanted(declared, shapes, batch)
    places: dict[str, list[tuple[str, int]]] = {}
    exported: dict[str, int] = {}
    made_up: dict[tuple[int, int | None], str] = {}

    def free(dim: str, place: tuple[str, int], size: int) -> None:
        if exported.setdefault(dim, size) != size:
            raise SizeError(f"{dim} names axes of different sizes, {exported[dim]} and {size}; use two names")
        if place not in places.setdefault(dim, []):
            places[dim].append(place)

    for (name, axis), size in wanted.items():
        own = declared[name][axis]
        if isinstance(own, int) and size != own:
            if not isinstance(size, str):
                key = own, size if size is not None else -1 - axis
                fresh = made_up.get(key) or names.new("batch" if axis == 0 else f"{name}_{axis}")
                plan.resized |= {} if size is None else {fresh: size}
                size = made_up[key] = fresh
            free(size, (name, axis), own)
        elif isinstance(own, str) and size is not None:
            if isinstance(size, str) and names.identifiers.get(size, size) != own:
                raise SizeError(f"axis {axis} of '{name}' is already dynamic; use its name, {own}")
            plan.resized |= {own: size} if isinstance(size, int) else {}
            if own in frozen and (traced := frozen[own]) is None:
                reason = f"tracing froze {own}, and the file does not show at which size; pin it to that size first"
                raise ConversionError([("the model", reason)], "unpin")
            plan.traced |= {own: traced} if own in frozen and traced else {}
    # A fixed axis can join a dim that is dynamic elsewhere. That dim is then followed from the same size.
    plan.traced |= {dim: size for dim, size in exported.items() if dim in names.dynamic}
    for name, shape in declared.items():
        for axis, own in enumerate(shape):
            if isinstance(own, str) and own in plan.traced:
                free(own, (name, axis), plan.traced[own])
    for dim, axes in places.items():
        by_input = {name: tuple(axis for other, axis in axes if other == name) for name, _ in axes}
        if exported[dim] == 1 and len(by_input) < len(axes):
            reason = f"{dim} was exported at size 1 on two axes of one input; export it larger"
            raise ConversionError([("the model", reason)], "unpin")
        is_first = any(axis == 0 for _, axis in axes)
        if dim in made_up.values():  # above 1, the graph shows it if a first axis is no batch
            is_batch = is_first and (batch or exported[dim] > 1)
        else:
            is_batch = bool(_BATCH.fullmatch(dim)) or (is_first and (dim in ("n", "N") or batch))
        is_batch &= not any(other.is_batch for other in plan.dims)
        plan.dims.append(FreedDim(dim, exported[dim], by_input, is_batch))
    return plan


def _wanted(
    declared: dict[str, list[int | str]], shapes: Shapes, batch: bool
) -> dict[tuple[str, int], int | str | None]:
    wanted: dict[tuple[str, int], int | str | None] = {}
    if batch:
        ranked = [shape for shape in declared.values() if len(shape) > 1] or [*filter(None, declared.values())]
        if not ranked:
            raise SizeError("no input has an axis that could be the batch")
        first = ranked[0][0]
        name = first if isinstance(first, str) else "batch"
        wanted = {(input_name, 0): name for input_name, shape in declared.items() if shape[:1] == [first]}
    for name, shape in shapes.items():
        if name not in declared:
            raise SizeError(f"the model has no input '{name}' with a rank; its inputs are: {', '.join(declared)}")
        if len(shape) != len(declared[name]):
            raise SizeError(f"input '{name}' has rank {len(declared[name])}, not {len(shape)}")
        for axis, size in enumerate(shape):
            if isinstance(size, int) and size < 1:
                raise SizeError(f"axis {axis} of '{name}' must be a name, or a size of 1 or more")
            if size != declared[name][axis] or (name, axis) not in wanted:
                wanted[name, axis] = size
    if not wanted:
        raise SizeError("say which axes to make dynamic: the batch, or a shape with names in it")
    return wanted
