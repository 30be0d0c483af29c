"""Numbers in arithmetic that are simple functions of a freed length, such as a divisor or a last column."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from converter.change import change_at
from converter.graph.builder import Array
from converter.passes.unpin.factors import Axis, Factor, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.positions import FEW
from converter.passes.unpin.readings import as_constant, numbered
from converter.passes.unpin.size_operands import leads_to
from shapeinf.axes import REGROUPING
from shapeinf.dims import reals
from shapeinf.dims.expr import Formula, Size, Symbol, multiply, symbols_of
from shapeinf.dims.forms import Real
from shapeinf.dims.printing import show
from shapeinf.sites import Site

ARITHMETIC = frozenset(
    "Add Sub Mul Div Mod Clip Min Max Where Equal Less LessOrEqual Greater GreaterOrEqual Trilu".split()  # noqa: SIM905
)
_MOST_NUMBERS, _MOST_REDUCED, _LEAST_LENGTH, _MAX_HOPS = 8, 4, 3, 4
_STRIDES = (4, 8, 16, 32, 64)
# Code is full of these, so one is no sign of a length.
_COMMON, _FAIRLY_COMMON = {0, 1, 2, 0.5}, {3, 4, 0.25, 1.5}
_ROOTS = (0.5, -0.5, -0.25)
_SUMS = ("ReduceSum", "ReduceSumSquare", "MatMul", "Einsum", "Gemm")
_SCALING = {*REGROUPING, "Cast", "Div", "Identity", "Mul", "Transpose"}


class _Form(NamedTuple):
    number: float
    formula: Any
    text: str
    is_close: bool = True
    """Whether it is the length itself, or nearly."""


class Numbers:
    def __init__(self, flows: Flows, batch: Symbol | None) -> None:
        self._flows, self._batch = flows, batch
        self._reduced: dict[str, Axis] = {}
        """For the output of a reduction, the factors that it ran over."""
        self._behind: dict[str, tuple[Axis, ...]] = {}
        """The last few of those on the way to a value."""
        self._known_forms: dict[tuple[tuple[Axis, ...], ...], list[_Form]] = {}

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
        closeness = 4 * float(np.finfo(dtype if dtype == np.float16 else np.float32).eps)

        def matching(forms: Iterable[_Form]) -> list[_Form]:
            near = (form for form in forms if math.isclose(abs(number), form.number, rel_tol=closeness))
            return [form if number > 0 else _negative(form) for form in near]

        data = next((name for place, name in enumerate(site.node.inputs) if place != position and name), "")
        if averages := matching(self._averaging(site, data)):
            reason = "it is part of a mean or a variance over that axis"
            self._flows.changes.append(change_at(site, f"the number {number:g}", averages[0].text, reason))
            return averages[0].formula
        if abs(number) in _COMMON:
            return number
        forms = matching(self._forms(site, data))
        if self._is_stride(data, number) or _scales_unequal_sides(site, position):
            forms = [form for form in forms if form.is_close]
        if abs(number) in _FAIRLY_COMMON:
            forms = [form for form in forms if form.is_close or "sqrt" in form.text]
        if not forms or _is_idiom(site, data, number):
            return number
        forms = list({form.formula: form for form in reversed(forms)}.values())[::-1]
        readings = numbered("size", ((form.text, form.formula) for form in forms))
        is_coordinate = leads_to(site, "GridSample") and not _scales_unequal_sides(site, position)
        if not (is_coordinate and forms[0].is_close and abs(number) > FEW and site.op_type in ("Mul", "Div")):
            readings.insert(len(readings) if forms[0].is_close else 0, as_constant(number))
        return self._flows.choose(site, f"the number {number:g}", readings, changes_shapes=False)

    def _averaging(self, site: Site, data: str) -> Iterator[_Form]:
        """The factors that turn a sum into a mean, or a variance into an unbiased one."""
        source = next((before for before in _back_from(site, data) if before.op_type not in _SCALING), None)
        axis = self._reduced.get(source.output_name()) if source and site.op_type in ("Mul", "Div") else None
        if source is None or axis is None or not isinstance(old := old_length(axis), int) or old < 2:
            return
        count, less = _plain(old, new_length(axis)), _plain(old - 1, new_length(axis) - 1)
        if source.op_type == "ReduceMean":
            factors = [count, _ratio(count, less), *[_inverse(less)] * (old > 2)]
        else:
            channels = (size for size in source.output_shape() or () if isinstance(size, int) and size > 1)
            totals = [count, *[less] * (old > 2), *(_plain(old * size, new_length(axis) * size) for size in channels)]
            factors = [_inverse(total) for total in totals if source.op_type in _SUMS]
        yield from factors if site.op_type == "Mul" else map(_inverse, factors)

    def _forms(self, site: Site, data: str) -> list[_Form]:
        own = tuple(axis for name in site.node.inputs if name for axis in self._flows.of(name).axes)
        if (key := (own, self._behind.get(data, ()))) not in self._known_forms:
            self._known_forms[key] = list(self._forms_of(*key))
        return self._known_forms[key]

    def _forms_of(self, own: Sequence[Axis], behind: Sequence[Axis]) -> Iterator[_Form]:
        flows = self._flows
        axes = [axis for axis in (*own, *flows.input_axes) if symbols_of(new_length(axis)) != {self._batch}]
        lengths = [*axes, *behind, *((factor,) for axis in (*axes, *behind) for factor in axis)]
        channels = {1, *(length for axis in own if not is_free(axis) and isinstance(length := old_length(axis), int))}
        for group in (own, flows.input_axes):
            sides = tuple(factor for axis in group if axis in axes and is_free(axis) for factor in axis)
            lengths += [(*sides, Factor(count, count)) for count in sorted(channels) if sides]
        for axis in dict.fromkeys(filter(is_free, lengths)):
            if isinstance(old := old_length(axis), int) and old >= _LEAST_LENGTH:
                forms = list(_functions(old, new_length(axis), axis in flows.input_axes))
                yield from (*forms, *(_inverse(form) for form in forms if form.number > 1))

    def _is_stride(self, data: str, number: float) -> bool:
        """As with a detector's boxes, which go from cells to pixels."""
        inputs, own = (
            map(old_length, self._flows.input_axes),
            map(old_length, filter(is_free, self._flows.of(data).axes)),
        )
        cells = [multiply([length, int(number)]) for length in own] if number in _STRIDES else []
        return not set(inputs).isdisjoint(cells)


def _functions(old: int, new: Size, is_input: bool) -> Iterator[_Form]:
    count, less, two = _plain(old, new), _plain(old - 1, new - 1), _plain(2, 2)
    yield from (count, less, _ratio(less, two), _ratio(count, less), _ratio(count, two)._replace(is_close=False))
    yield _Form(old**0.5, reals.compute("sqrt", 32, new), f"sqrt({show(new)})", is_close=False)
    for stride in _STRIDES if is_input else ():
        yield _ratio(count, _plain(stride, stride))._replace(is_close=False)


def _plain(old: int, new: Size) -> _Form:
    return _Form(old, new, show(new))


def _ratio(top: _Form, bottom: _Form) -> _Form:
    top_text, bottom_text = (f"({form.text})" if " " in form.text else form.text for form in (top, bottom))
    formula = reals.compute("/", 32, top.formula, bottom.formula)
    return _Form(top.number / bottom.number, formula, f"{top_text} / {bottom_text}", top.is_close and bottom.is_close)


def _inverse(form: _Form) -> _Form:
    if isinstance(form.formula, Real) and form.formula.operation == "/" and form.formula.arguments[0] == 1:
        return _Form(1 / form.number, form.formula.arguments[1], form.text.removeprefix("1 / "), form.is_close)
    return _ratio(_plain(1, 1), form)


def _negative(form: _Form) -> _Form:
    negative = reals.compute("*", 32, form.formula, -1) if isinstance(form.formula, Real) else -form.formula
    return _Form(-form.number, negative, f"-({form.text})", form.is_close)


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


def _is_idiom(site: Site, data: str, number: float) -> bool:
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
        powers = [shape[-1] ** power for shape in widths if shape and isinstance(shape[-1], int) for power in _ROOTS]
        if any(math.isclose(factor, power, rel_tol=1e-3) for power in powers):
            return True  # attention's scale, or an embedding's
    if any(math.isclose(size, full, rel_tol=1e-3) for size in (number, 1 / number) for full in (255, 127.5)):
        return all(near.op_type in (*_SCALING, "Sub") for near in before) and len(before) < _MAX_HOPS  # a photo's
    if site.op_type == "Clip":  # ReLU6 and hard swish
        return number == 6 and any(near.op_type in ("Add", "BatchNormalization", "Conv", "Gemm") for near in before[:1])
    if site.op_type == "Add":
        return number == 3 and any(near.op_type == "Clip" for near in after)
    return math.isclose(factor, 1 / 6, rel_tol=1e-3) and any(near.op_type == "Clip" for near in (*before[:2], *after))
