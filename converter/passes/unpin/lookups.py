"""Constant indices into a free axis: they run over all of it, slide a window along it, or pick a few places."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from converter.change import change_at
from converter.passes.unpin.factors import Axis, AxisFlow, Factor, fixed, is_free, new_length, old_length, regrouped
from converter.passes.unpin.flows import Flows, is_data
from converter.passes.unpin.positions import FEW, NewSizes, read_position
from converter.passes.unpin.readings import Reading
from shapeinf.axes import Axes, Label, shape
from shapeinf.dims.arithmetic import floor_divide
from shapeinf.sites import Site
from shapeinf.values import NumpyArray


class _Slide(NamedTuple):
    """Along one of their axes, the indices move by a fixed step for as long as the data lasts."""

    axis: int
    step: int


def regenerate_indices(flows: Flows, site: Site) -> NewSizes:
    """For a Gather whose indices are no plain count, which `indexed_axes` would follow."""
    x, indices, axis = flows.of(site.input_name()), flows.body.stored(site.input_name(1)), site.attribute("axis", 0)
    if indices is not None and site.op_type == "GatherND":  # as torch.export writes `x[indices]`
        indices = indices[..., 0] if indices.shape[-1] == 1 and not site.attribute("batch_dims") else None
    axis %= len(x.axes)
    length = old_length(lengths := x.axes[axis])
    if indices is None or not is_free(lengths) or not isinstance(length, int) or flows.is_kept(site):
        return {}
    is_count = any(_counts_up(indices, place, length) for place in range(indices.ndim))
    if is_count or indices.size <= FEW or indices.min() < 0:
        return {}
    count = flows.targets.ramp
    if len(lengths) > 1 and _counts_up(indices.ravel(), 0, length) and (axes := _apart(lengths, indices.shape)):
        new = flows.targets.reshaped(count(new_length(lengths), 0, 1), [new_length(lengths)], [*map(new_length, axes)])
    elif len(lengths) > 1:
        return {}
    elif indices.ndim == 1 and _counts_up(indices[::-1], 0, length):
        new, axes = flows.targets.of(new_length(lengths) - 1) - count(new_length(lengths), 0, 1), (lengths,)
    elif readings := list(_slides(indices, length)):
        along, step = flows.choose(site, f"the windows {list(indices.shape)}", readings)
        first = indices.take([0], along)
        windows = floor_divide(new_length(lengths) - 1 - int(first.max()), step) + 1
        new = count(windows, along, indices.ndim) * step + first.astype(np.int64)
        axes = tuple(
            (Factor(size, windows),) if place == along else fixed(size) for place, size in enumerate(indices.shape)
        )
    else:
        return {}
    flows.changes.append(change_at(site, "its indices", "computed at run time", "they run over the whole axis"))
    gathered = x.array.builder.op("Gather", x.array, new, axis=axis)
    flows.replacements[site] = AxisFlow(gathered, (*x.axes[:axis], *axes, *x.axes[axis + 1 :]))
    return {}


def _apart(merged: Axis, lengths: Sequence[int]) -> tuple[Axis, ...] | None:
    """None unless each free factor stays whole."""
    outer, inner = regrouped([merged], lengths, lambda *_: True), regrouped([merged], lengths, lambda *_: False)
    return outer if outer == inner else None


def _slides(indices: NumpyArray, length: int) -> Iterator[Reading[_Slide]]:
    """As `unfold` writes them."""
    for axis in np.argsort(indices.shape)[::-1].tolist() if indices.ndim <= 2 else ():
        count, steps = indices.shape[axis], np.unique(np.diff(indices, axis=axis)).tolist()
        if len(steps) != 1 or indices.min() >= (step := steps[0]) or indices.max() + step < length:
            continue
        is_kernel = count <= FEW and step <= FEW and count < max(indices.shape)
        may_be_linspace = indices.ndim == 1 and (indices[0], indices[-1]) == (0, length - 1)
        if not is_kernel and not may_be_linspace:
            yield Reading(f"axis{axis}", f"more of them along axis {axis}, {step} apart", _Slide(axis, step))


def indexed_axes(flows: Flows, site: Site, table: Axes, free: Mapping[Label, Axis]) -> dict[Label, Axis]:
    """The axes of the indices that count through a free axis of the data, and so have to grow with it."""
    indices = flows.value(name := site.input_name(1))
    indexed = [axis for axis, label in enumerate(table.inputs[0]) if label in table.mixed and label in free]
    if indices is None:
        if indexed and not is_data(site, 1) and not flows.is_free(name) and not any(flows.computed(site, 1)):
            flows.refuse_unless_kept(site, f"its indices '{name}' do not follow the dynamic axis")
        return {}
    found = _filled_axes(site, table, free, indices) if site.op_type == "ScatterND" else {}
    first = site.attribute("batch_dims", 0)
    for axis in indexed:
        lengths = free[table.inputs[0][axis]]
        length, column = old_length(lengths), indices[..., axis - first] if site.op_type.endswith("ND") else indices
        if along := [place for place in range(column.ndim) if _counts_up(column, place, length)]:
            found[table.inputs[1][along[0]]] = lengths
        elif site.op_type.startswith("Scatter") and (inner := _all_but_a_border(column, lengths, table, free)):
            found |= inner
        elif column.size == 1 and site.op_type == "Gather":
            (known,) = flows.computed(site, 1)
            place = known or read_position(flows, site, lengths, column.item(), changes_shapes=False)
            index = flows.targets.vector([place], column.dtype)
            if place != column.item():
                flows.feed(site, 1, flows.targets.reshaped(index, [1], column.shape))
        elif isinstance(length, int) and _were_computed(column, length):
            flows.refuse_unless_kept(site, f"its indices '{name}' were computed for a length of {length}")
    return found


def _filled_axes(site: Site, table: Axes, free: Mapping[Label, Axis], indices: NumpyArray) -> dict[Label, Axis]:
    """The fixed axes of a ScatterND's data, such as zeros, that free axes of its updates fill from end to end."""
    return {
        table.inputs[0][axis]: free[label]
        for axis in range(indices.shape[-1])
        for place, label in enumerate(table.inputs[1][:-1])
        if table.inputs[0][axis] not in free
        and label in free
        and _counts_up(indices[..., axis], place, shape(site)[axis])
    }


def _all_but_a_border(indices: NumpyArray, lengths: Axis, table: Axes, free: Mapping[Label, Axis]) -> dict[Label, Axis]:
    """For those of a slice such as `1:-1` or `::2`: their axis that it runs along, with its length."""
    length, first = old_length(lengths), int(indices.flat[0])
    for axis, (label, count) in enumerate(zip(table.inputs[1], indices.shape, strict=False)):
        step = int(indices.take([1], axis).flat[0]) - first if count > FEW else 0
        is_evenly_spaced = step > 0 and (np.moveaxis(indices, axis, -1) == first + step * np.arange(count)).all()
        if not is_evenly_spaced or not isinstance(length, int):
            continue
        gap = length - 1 - int(indices.max())
        if first >= 0 and (first <= FEW or label in free) and gap < (step if step > 1 else FEW + 1):
            last = new_length(lengths) - 1 - (gap if step == 1 else 0)
            return {label: free.get(label, (Factor(count, floor_divide(last - first, step) + 1),))}
    return {}


def _were_computed(indices: NumpyArray, length: int) -> bool:
    farthest = int(np.abs(indices).max(initial=0))
    return farthest > FEW or (2 * farthest >= length and farthest > 0 and indices.min() >= 0)


def _counts_up(indices: NumpyArray, axis: int, length: object) -> bool:
    count = indices.shape[axis]
    return 1 < count == length and bool((np.moveaxis(indices, axis, -1) == np.arange(count)).all())
