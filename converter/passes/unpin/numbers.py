"""Numbers in arithmetic that are simple functions of a freed length, such as a divisor or a last column."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from converter.change import change_at
from converter.graph.builder import Array
from converter.passes.unpin.factors import Axis, Factor, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.functions import (
    STRIDES,
    Function,
    functions_of_sides,
    inverse,
    negative,
    plain,
    rare_functions,
    ratio,
    usual_functions,
)
from converter.passes.unpin.positions import FEW, leads_to
from converter.passes.unpin.readings import as_constant, numbered
from shapeinf.axes import REGROUPING
from shapeinf.dims.expr import Formula, Symbol, multiply, symbols_of
from shapeinf.sites import Site

ARITHMETIC = frozenset(
    """Add Sub Mul Div Mod Pow MatMul Pad Clip Min Max Where Equal Less LessOrEqual Greater GreaterOrEqual
    Trilu""".split()  # noqa: SIM905
)
_MOST_NUMBERS, _MOST_REDUCED, _LEAST_LENGTH, _MAX_HOPS = 16, 4, 3, 4
# Code is full of these, so one is no sign of a length.
_COMMON, _FAIRLY_COMMON = {0, 1, 2, 0.5}, {3, 4, 0.25, 1.5}
_ROOTS = (0.5, -0.5, -0.25)
_SUMS = ("ReduceSum", "ReduceSumSquare", "MatMul", "Einsum", "Gemm")
_SCALING = {*REGROUPING, "Cast", "Div", "Identity", "Mul", "Transpose"}


class Numbers:
    def __init__(self, flows: Flows, batch: Symbol | None) -> None:
        self._flows, self._batch = flows, batch
        self._reduced: dict[str, Axis] = {}
        """For the output of a reduction, the factors that it ran over."""
        self._behind: dict[str, tuple[Axis, ...]] = {}
        """The last few of those on the way to a value."""
        self._known_functions: dict[tuple[tuple[Axis, ...], ...], list[Function]] = {}

    def follow(self, site: Site, reduced: Axis = ()) -> None:
        behind = [axis for name in site.node.inputs for axis in self._behind.get(name, ())]
        if is_free(reduced):
            behind.append(reduced)
            self._reduced[site.output_name()] = reduced
        if behind:
            self._behind |= dict.fromkeys(site.node.outputs, tuple(dict.fromkeys(behind))[-_MOST_REDUCED:])

    def rewrite(self, site: Site) -> None:
        flows = self._flows
        for position, name in enumerate(site.node.inputs):
            fed = flows.operands.get(site, {}).get(position)
            stored = flows.body.stored(name) if fed is None else fed.value
            if stored is None or stored.dtype.kind not in "fi" or not stored.size:
                continue
            if (site.op_type == "Pad" and position != 2) or (site.op_type == "MatMul" and stored.size > _MOST_NUMBERS):
                continue
            is_even = bool((stored == stored.flat[0]).all())
            is_table = fed is not None and stored.squeeze().ndim > 1  # such as anchor boxes, once for each cell
            if not is_even and (is_table or stored.size > _MOST_NUMBERS):
                continue
            written = stored.ravel()[: 1 if is_even else None].tolist()
            known = flows.computed(site, position) if stored.size == len(site.numbers(position) or ()) else ()
            formulas = [*known, *[None] * len(written)]
            new = [
                self._read(site, position, number, stored.dtype) if formula is None else formula
                for number, formula in zip(written, formulas, strict=False)
            ]
            if any(isinstance(number, Formula) for number in new):
                flows.feed(site, position, self._array(new, stored))

    def _array(self, numbers: Sequence[Any], like: np.ndarray) -> Array:
        targets = self._flows.targets
        vector, shape = targets.vector(numbers, like.dtype), targets.builder.array(like.shape, np.int64)
        return targets.builder.op("Reshape" if len(numbers) == like.size else "Expand", vector, shape)

    def _read(self, site: Site, position: int, number: float, dtype: np.dtype[Any]) -> Any:
        closeness = float(np.finfo(dtype).eps if dtype == np.float16 else 4 * np.finfo(np.float32).eps)

        def matching(functions: Iterable[Function]) -> list[Function]:
            near = (function for function in functions if math.isclose(abs(number), function.number, rel_tol=closeness))
            return [function if number > 0 else negative(function) for function in near]

        data = next((name for place, name in enumerate(site.node.inputs) if place != position and name), "")
        if averages := matching(self._averaging(site, data)):
            reason = "it is part of a mean or a variance over that axis"
            self._flows.changes.append(change_at(site, f"the number {number:g}", averages[0].text, reason))
            return averages[0].formula
        if abs(number) in _COMMON:
            return number
        functions = matching(self._functions(site, data))
        if self._is_stride(data, number) or _scales_unequal_sides(site, position):
            functions = [function for function in functions if function.is_close]
        if abs(number) in _FAIRLY_COMMON:
            functions = [function for function in functions if function.is_close or "sqrt" in function.text]
        if not functions or _is_idiom(self._flows, site, data, number):
            return number
        if functions[0].formula is None:
            self._flows.refuse_unless_kept(site, f"the number {number:g} is {functions[0].text} at the exported size")
            return number
        readings = numbered("size", ((function.text, function.formula) for function in _distinct(functions)))
        is_coordinate = leads_to(site, "GridSample") and not _scales_unequal_sides(site, position)
        if not (is_coordinate and functions[0].is_close and abs(number) > FEW and site.op_type in ("Mul", "Div")):
            readings.insert(len(readings) if functions[0].is_close else 0, as_constant(number))
        return self._flows.choose(site, f"the number {number:g}", readings, changes_shapes=False)

    def _averaging(self, site: Site, data: str) -> Iterator[Function]:
        """The factors that turn a sum into a mean, or a variance into an unbiased one."""
        source = next((before for before in _back_from(site, data) if before.op_type not in _SCALING), None)
        axis = self._reduced.get(source.output_name()) if source and site.op_type in ("Mul", "Div") else None
        if source is None or axis is None or not isinstance(old := old_length(axis), int) or old < 2:
            return
        count, less = plain(old, new_length(axis)), plain(old - 1, new_length(axis) - 1)
        if source.op_type == "ReduceMean":
            factors = [count, ratio(count, less), *[inverse(less)] * (old > 2)]
        else:
            channels = (size for size in source.output_shape() or () if isinstance(size, int) and size > 1)
            totals = [count, *[less] * (old > 2), *(plain(old * size, new_length(axis) * size) for size in channels)]
            factors = [inverse(total) for total in totals if source.op_type in _SUMS]
        yield from factors if site.op_type == "Mul" else map(inverse, factors)

    def _functions(self, site: Site, data: str) -> list[Function]:
        own = tuple(axis for name in site.node.inputs if name for axis in self._flows.of(name).axes)
        if (key := (own, self._behind.get(data, ()))) not in self._known_functions:
            self._known_functions[key] = list(self._functions_of(*key))
        return self._known_functions[key]

    def _functions_of(self, own: Sequence[Axis], behind: Sequence[Axis]) -> Iterator[Function]:
        flows = self._flows
        axes = [axis for axis in (*own, *flows.input_axes) if symbols_of(new_length(axis)) != {self._batch}]
        lengths = [*axes, *behind, *((factor,) for axis in (*axes, *behind) for factor in axis)]
        channels = {1, *(count for axis in own if not is_free(axis) and isinstance(count := old_length(axis), int))}
        for group in (own, flows.input_axes):
            sides = tuple(factor for axis in group if axis in axes and is_free(axis) for factor in axis)
            lengths += [(*sides, Factor(count, count)) for count in sorted(channels) if sides]
        found = [(length, axis in flows.input_axes) for axis in dict.fromkeys(lengths) if (length := _length(axis))]
        for family in (usual_functions, rare_functions):
            yield from (function for length, is_input in found for function in family(length, is_input))
        for group in (own, flows.input_axes):
            if (
                len(pair := [length for axis in dict.fromkeys(group) if axis in axes and (length := _length(axis))])
                == 2
            ):
                yield from functions_of_sides(*pair)

    def _is_stride(self, data: str, number: float) -> bool:
        """As with a detector's boxes, which go from cells to pixels."""
        inputs, own = (
            map(old_length, self._flows.input_axes),
            map(old_length, filter(is_free, self._flows.of(data).axes)),
        )
        cells = [multiply([length, int(number)]) for length in own] if number in STRIDES else []
        return not set(inputs).isdisjoint(cells)


def _distinct(functions: Iterable[Function]) -> Iterable[Function]:
    """The first of each formula."""
    found: dict[object, Function] = {}
    for function in functions:
        if function.formula is not None:
            found.setdefault(function.formula, function)
    return found.values()


def _length(axis: Axis) -> Function | None:
    old = old_length(axis)
    return plain(old, new_length(axis)) if is_free(axis) and isinstance(old, int) and old >= _LEAST_LENGTH else None


def _back_from(site: Site, name: str) -> Iterator[Site]:
    """The nodes that lead to a value, along the inputs that are data."""
    for _ in range(_MAX_HOPS):
        if (producer := site.body.producer(name)) is None:
            return
        yield producer
        tensors = ((read, site.body.tensor(read)) for read in producer.node.inputs)
        name = next((read for read, tensor in tensors if tensor and tensor.from_data), "")


def _scales_unequal_sides(site: Site, position: int) -> bool:
    """One number for both coordinates of a sampling grid is not made from one of its sides."""
    match site.output_shape():
        case (_, height, width, 2) if height != width and site.shape(position) in ((), (1,)):
            return leads_to(site, "GridSample")
    return False


def _is_idiom(flows: Flows, site: Site, data: str, number: float) -> bool:
    """Whether the nodes around it give a number a meaning of its own."""
    factor = 1 / number if site.op_type == "Div" else number
    before = list(_back_from(site, data))
    after = [near for user in site.users() for near in (user, *user.users())]
    if site.dtype() in ("int32", "int64"):
        return False
    if site.op_type in ("Mul", "Div"):
        products = (near for near in (*before[:2], *after) if near.op_type in ("MatMul", "Einsum"))
        widths = [near.shape() for near in products if leads_to(near, "Softmax")]
        widths += [near.output_shape() for near in before[:1] if near.op_type == "Gather"]
        nearby = (data, *(name for near in before[:2] for name in near.node.inputs if name))
        settled = {old_length(axis) for name in nearby for axis in flows.of(name).axes if not is_free(axis)}
        lasts = [shape[-1] for shape in widths if shape and shape[-1] in settled]
        powers = [width**power for width in lasts if isinstance(width, int) for power in _ROOTS]
        if any(math.isclose(factor, power, rel_tol=1e-3) for power in powers):
            return True  # attention's scale, or an embedding's
    if any(math.isclose(size, full, rel_tol=1e-3) for size in (number, 1 / number) for full in (255, 127.5)):
        return all(near.op_type in (*_SCALING, "Sub") for near in before) and len(before) < _MAX_HOPS  # a photo's
    if site.op_type == "Clip":  # ReLU6 and hard swish
        return number == 6 and any(near.op_type in ("Add", "BatchNormalization", "Conv", "Gemm") for near in before[:1])
    if site.op_type == "Add":
        return number == 3 and any(near.op_type == "Clip" for near in after)
    return math.isclose(factor, 1 / 6, rel_tol=1e-3) and any(near.op_type == "Clip" for near in (*before[:2], *after))
