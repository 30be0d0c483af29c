"""Numbers in arithmetic that are simple functions of a freed length, such as a divisor or a last column."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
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
from converter.passes.unpin.neighbours import MAX_HOPS, leads_to, readers, writers
from converter.passes.unpin.positions import FEW
from converter.passes.unpin.readings import as_constant, numbered
from shapeinf.axes import REGROUPING
from shapeinf.dims.expr import Formula, multiply, symbols_of
from shapeinf.sites import Site
from shapeinf.values import NumpyArray

ARITHMETIC = frozenset(
    """Add Sub Mul Div Mod Pow MatMul Pad Clip Min Max Where Equal Less LessOrEqual Greater GreaterOrEqual
    Trilu""".split()  # noqa: SIM905
)
_MOST_AXES_OF_LENGTHS = 3
_MOST_NUMBERS, _MOST_REDUCED, _LEAST_LENGTH = 16, 4, 3
# Code is full of these, so one is no sign of a length.
_COMMON, _FAIRLY_COMMON = {0, 1, 2, 0.5}, {3, 4, 0.25, 1.5}
_ROOTS = (0.5, -0.5, -0.25)
_SUMS = ("ReduceSum", "ReduceSumSquare", "MatMul", "Einsum", "Gemm")
_SCALING = {*REGROUPING, "Div", "Identity", "Mul", "Transpose"}


class Numbers:
    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._reduced: dict[str, Axis] = {}
        """For the output of a reduction, the factors that it ran over."""
        self._behind: dict[str, tuple[Axis, ...]] = {}
        """The last few of those on the way to a value."""
        self._known_functions: dict[tuple[tuple[Axis, ...], ...], list[Function]] = {}
        self._waiting: list[Site] = []

    def follow(self, site: Site, reduced: Axis = ()) -> None:
        behind = [axis for name in site.node.inputs for axis in self._behind.get(name, ())]
        if is_free(reduced):
            behind.append(reduced)
            self._reduced[site.output_name()] = reduced
        if behind:
            self._behind |= dict.fromkeys(site.node.outputs, tuple(dict.fromkeys(behind))[-_MOST_REDUCED:])

    def rewrite(self, site: Site) -> None:
        if site.body.owner is None and self._is_one_per_sample(site.output_name()):
            self._waiting.append(site)  # for the tensor whose length it holds
        else:
            self._rewrite(site)

    def finish(self) -> None:
        for site in self._waiting:
            self._rewrite(site)

    def _rewrite(self, site: Site) -> None:
        flows = self._flows
        for position in range(len(site.node.inputs)):
            if (stored := self._few_numbers(site, position)) is None:
                continue
            written = _without_repeats(stored)
            read = partial(self._read, site, position, stored.dtype, written)
            if new := self._new_numbers(site, position, stored, written, read):
                flows.feed(site, position, self._array(new, stored))

    def rewrite_output(self, site: Site) -> None:
        """For a constant output, which may tell a length. `site` is the Identity before it."""
        flows, stored = self._flows, self._flows.body.stored(site.input_name())
        if stored is None or stored.dtype.kind not in "fi" or stored.ndim > 2 or not stored.size:
            return
        widened = flows.operands.get(site, {}).get(0)  # such as to one length for each sample
        written = [stored.flat[0].item()] if widened and _is_even(stored) else _without_repeats(stored)
        if len(written) > (1 if widened else _MOST_NUMBERS):
            return
        new = self._new_numbers(site, 0, stored, written, partial(self._read_length, site, written))
        if new and widened:
            builder = widened.builder
            flows.feed(
                site, 0, builder.op("Expand", flows.targets.vector(new, stored.dtype), builder.op("Shape", widened))
            )
        elif new:
            flows.feed(site, 0, self._array(new, stored))

    def _new_numbers(
        self, site: Site, position: int, stored: NumpyArray, written: Sequence[float], read: Callable[[int], Any]
    ) -> list[Any]:
        """By the file's own formulas, or else by reading the number at each index. Empty if all stay."""
        is_computed = stored.size == len(site.numbers(position) or ())
        known = self._flows.computed(site, position) if is_computed else [None] * len(written)
        new = [read(index) if known[index] is None else known[index] for index in range(len(written))]
        return new if any(isinstance(number, Formula) for number in new) else []

    def _read_length(self, site: Site, written: Sequence[float], index: int) -> Any:
        number = written[index]
        lengths = self._flows.lengths_of(int(number)) if number > FEW and float(number).is_integer() else ()
        what = f"the number {number:g}{_entry(written, index) if len(lengths) > 1 else ''}"
        return self._flows.choose(site, what, [*numbered("length", lengths), as_constant(number)], changes_shapes=False)

    def _few_numbers(self, site: Site, position: int) -> NumpyArray | None:
        """An operand that is a constant, and no table or weights."""
        fed = self._flows.operands.get(site, {}).get(position)
        stored = _constant(site, position) if fed is None else fed.value
        if stored is None or stored.dtype.kind not in "fi" or not stored.size:
            return None
        if (site.op_type == "Pad" and position != 2) or (site.op_type == "MatMul" and stored.size > _MOST_NUMBERS):
            return None
        is_table = fed is not None and stored.squeeze().ndim > 1  # such as anchor boxes, once for each cell
        if _is_even(stored):
            return stored
        return None if is_table or stored.size > _MOST_NUMBERS or _is_series(stored.ravel()) else stored

    def _array(self, numbers: Sequence[Any], like: NumpyArray) -> Array:
        targets = self._flows.targets
        vector, shape = targets.vector(numbers, like.dtype), targets.builder.array(like.shape, np.int64)
        return targets.builder.op("Reshape" if len(numbers) == like.size else "Expand", vector, shape)

    def _read(self, site: Site, position: int, dtype: np.dtype[Any], written: Sequence[float], index: int) -> Any:
        number = written[index]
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
        functions = matching([*self._functions(site, data), *self._lengths_of_a_sample(data, number)])
        if self._is_stride(data, number) or _scales_unequal_sides(site, position):
            functions = [function for function in functions if function.is_close]
        if abs(number) in _FAIRLY_COMMON:
            functions = [function for function in functions if function.is_close or "sqrt" in function.text]
        if not functions or _is_idiom(self._flows, site, data, number):
            return number
        if functions[0].formula is None:
            self._flows.refuse_unless_kept(site, f"the number {number:g} is {functions[0].text} at the exported size")
            return number
        functions, what = _distinct(functions), f"the number {number:g}"
        readings = numbered("size", ((function.text, function.formula) for function in functions))
        if len(sides := self._sides_among(functions)) > 1:  # on a square, equal numbers need not stand for one side
            what += _entry(written, index)
            coordinate = index if len(written) > 1 else _place_in_pair(site)
            if coordinate is not None and len(sides) == 2:
                readings.insert(0, readings.pop(sides[1 - coordinate % 2]))  # x comes before y
        is_coordinate = leads_to(site, "GridSample") and not _scales_unequal_sides(site, position)
        if not (is_coordinate and functions[0].is_close and abs(number) > FEW and site.op_type in ("Mul", "Div")):
            readings.insert(len(readings) if functions[0].is_close else 0, as_constant(number))
        return self._flows.choose(site, what, readings, changes_shapes=False)

    def _sides_among(self, functions: Sequence[Function]) -> list[int]:
        """For each free axis of the inputs, the place of the first function that is close to it and to no other."""
        places = {
            frozenset(symbols_of(function.formula)): place
            for place, function in reversed([*enumerate(functions)])
            if function.is_close
        }
        sides = (frozenset(symbols_of(new_length(axis))) for axis in self._flows.input_axes)
        return [places[side] for side in sides if side in places]

    def _is_one_per_sample(self, name: str) -> bool:
        tensor = self._flows.body.tensor(name)
        if not tensor or not tensor.from_data or tensor.known_shape is None or tensor.rank > _MOST_AXES_OF_LENGTHS:
            return False
        return all(length == 1 for length in self._flows.of(name).shape[1:])

    def _lengths_of_a_sample(self, data: str, number: float) -> list[Function]:
        """One number for each sample may be its length, which then goes with that of any tensor."""
        flows = self._flows
        if not self._is_one_per_sample(data) or not math.isfinite(number):
            return []
        old = round(max(abs(number), 1 / abs(number)))
        lengths = [plain(old, new) for _, new in flows.lengths_of(old) if old > FEW and not flows.is_batch(new)]
        return [*lengths, *map(inverse, lengths)]

    def _averaging(self, site: Site, data: str) -> Iterator[Function]:
        """The factors that turn a sum into a mean, or a variance into an unbiased one."""
        source = next((before for before in writers(site, data) if before.op_type not in _SCALING), None)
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
        axes = [axis for axis in (*own, *flows.input_axes) if not flows.is_batch(new_length(axis))]
        lengths = [*axes, *behind, *((factor,) for axis in (*axes, *behind) for factor in axis)]
        channels = {1, *(count for axis in own if not is_free(axis) and isinstance(count := old_length(axis), int))}
        for group in (own, flows.input_axes):
            sides = tuple(factor for axis in group if axis in axes and is_free(axis) for factor in axis)
            lengths += [(*sides, Factor(count, count)) for count in sorted(channels) if sides]
        found = [(length, axis in flows.input_axes) for axis in dict.fromkeys(lengths) if (length := _length(axis))]
        for family in (usual_functions, rare_functions):
            yield from (function for length, is_input in found for function in family(length, is_input))
        for group in (own, flows.input_axes):
            pair = [length for axis in dict.fromkeys(group) if axis in axes and (length := _length(axis))]
            if len(pair) == 2:
                yield from functions_of_sides(*pair)

    def _is_stride(self, data: str, number: float) -> bool:
        """As with a detector's boxes, which go from cells to pixels."""
        if number not in STRIDES:
            return False
        pixels = {multiply([old_length(axis), int(number)]) for axis in self._flows.of(data).axes if is_free(axis)}
        return not pixels.isdisjoint(map(old_length, self._flows.input_axes))


def _constant(site: Site, position: int) -> NumpyArray | None:
    """An operand's value. A quantiser keeps a constant's only number, as it takes the scale from it."""
    stored = site.body.stored
    if not (source := site.producer(position)) or source.op_type != "DequantizeLinear":
        return stored(site.input_name(position))
    if (quantiser := source.producer()) and quantiser.op_type == "QuantizeLinear":
        return stored(quantiser.input_name())
    codes, scale, zero = (stored(source.input_name(place)) for place in range(3))
    if codes is None or scale is None or scale.size != 1 or not codes.size or not _is_even(codes):
        return None
    return np.asarray((codes.astype(float) - (0 if zero is None else zero.item())) * scale.item(), scale.dtype)


def _is_even(stored: NumpyArray) -> bool:
    return bool((stored == stored.flat[0]).all())


def _is_series(numbers: NumpyArray) -> bool:
    """As positions are, with a fixed step, and frequencies, with a fixed ratio."""
    if len(numbers) > FEW and not np.diff(numbers, 2).any():
        return True
    return len(numbers) >= FEW and numbers.min() > 0 and np.allclose(np.diff(np.log(numbers), 2), 0, atol=1e-3)


def _without_repeats(stored: NumpyArray) -> list[float]:
    """One number, if they are all alike and too many to be the coordinates of a point or a box."""
    is_one = _is_even(stored) and not (stored.size in (2, 4) and stored.size in stored.shape)
    return list(stored.ravel()[: 1 if is_one else None].tolist())


def _entry(written: Sequence[float], index: int) -> str:
    return f" at index {index}" if written.count(written[index]) > 1 else ""


def _place_in_pair(site: Site, hops: int = MAX_HOPS) -> int | None:
    """Which of two coordinates a node's result becomes."""
    for user in site.users() if hops else ():
        if user.op_type == "Concat" and len(user.node.inputs) == 2:
            return list(user.node.inputs).index(site.output_name())
        if (place := _place_in_pair(user, hops - 1)) is not None:
            return place
    return None


def _distinct(functions: Iterable[Function]) -> list[Function]:
    """The first of each formula, those that are close to a length first."""
    found: dict[object, Function] = {}
    for function in functions:
        if function.formula is not None:
            found.setdefault(function.formula, function)
    return sorted(found.values(), key=lambda function: not function.is_close)


def _length(axis: Axis) -> Function | None:
    old = old_length(axis)
    return plain(old, new_length(axis)) if is_free(axis) and isinstance(old, int) and old >= _LEAST_LENGTH else None


def _scales_unequal_sides(site: Site, position: int) -> bool:
    """One number for both coordinates of a sampling grid is not made from one of its sides."""
    match site.output_shape():
        case (_, height, width, 2) if height != width and site.shape(position) in ((), (1,)):
            return leads_to(site, "GridSample")
    return False


def _is_idiom(flows: Flows, site: Site, data: str, number: float) -> bool:
    """Whether the nodes around it give a number a meaning of its own."""
    factor = 1 / number if site.op_type == "Div" else number
    before = writers(site, data)
    after = [near for user in readers(site) for near in (user, *readers(user))]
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
        return all(near.op_type in (*_SCALING, "Sub") for near in before) and len(before) < MAX_HOPS  # a photo's
    if site.op_type == "Clip":  # ReLU6 and hard swish
        return number == 6 and any(near.op_type in ("Add", "BatchNormalization", "Conv", "Gemm") for near in before[:1])
    if site.op_type == "Add":
        return number == 3 and any(near.op_type == "Clip" for near in after)
    return math.isclose(factor, 1 / 6, rel_tol=1e-3) and any(near.op_type == "Clip" for near in (*before[:2], *after))
