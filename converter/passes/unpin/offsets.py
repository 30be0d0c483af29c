"""Flat offsets: `arange(rows) * length`, added to indices so that one Gather reads from every row."""

from __future__ import annotations

import numpy as np

from converter.change import change_at
from converter.passes.unpin.factors import Axis, AxisFlow, fixed, is_free, new_length, regrouped
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.neighbours import MAX_HOPS
from converter.passes.unpin.readings import as_constant, numbered
from shapeinf.axes import REGROUPING, shape
from shapeinf.sites import Site

_KEEPS_INDICES = {*REGROUPING, "Add", "Cast", "Expand", "Identity"}


def flat_offsets(flows: Flows, site: Site, position: int, x: AxisFlow, wanted: dict[int, Axis]) -> AxisFlow | None:
    """An operand of an Add for the new length of a row, if it holds such offsets."""
    name = site.input_name(position)
    value = flows.body.stored(name) if site.op_type == "Add" else None
    if value is None or value.dtype.kind != "i" or not 1 < value.size == max(value.shape):
        return None
    rows, step, axis = value.size, int(value.flat[1]), value.shape.index(value.size)
    if not np.array_equal(value.ravel(), np.arange(rows) * step) or not (gather := _reader(site, rows * step)):
        return None
    if (row := _row(flows, gather, rows, step)) is not None:
        length = new_length(row)
    else:
        readings = [*numbered("length", flows.lengths_of(step)), as_constant(step)]
        length = flows.choose(site, f"the offset {step} between rows", readings, changes_shapes=False)
    axes = (*x.axes[:axis], wanted.get(axis, fixed(rows)), *x.axes[axis + 1 :])
    if length == step and not is_free(axes[axis]):
        return None
    flows.changes.append(change_at(site, f"the constant '{name}'", "computed at run time", "it is where rows start"))
    offsets = flows.targets.ramp(new_length(axes[axis]), axis, value.ndim) * flows.targets.of(length)
    return AxisFlow(offsets.to(value.dtype), axes)


def _reader(site: Site, length: int, hops: int = MAX_HOPS) -> Site | None:
    """The Gather that takes the node's result as indices into an axis of this length."""
    for user in site.users() if hops else ():
        if user.op_type == "Gather" and user.input_name(1) == site.output_name():
            if shape(user)[user.attribute("axis")] == length:
                return user
        elif user.op_type in _KEEPS_INDICES and (found := _reader(user, length, hops - 1)):
            return found
    return None


def _row(flows: Flows, gather: Site, rows: int, step: int) -> Axis | None:
    """What a row is made of. None if the walk has not come to the Gather's data yet."""
    name, axis = gather.input_name(), gather.attribute("axis") % len(shape(gather))
    while not flows.is_free(name) and (producer := flows.body.producer(name)) and producer.operator in REGROUPING:
        name = producer.input_name()
    lengths = [*shape(gather)[:axis], rows, step, *shape(gather)[axis + 1 :]]
    axes = regrouped(flows.of(name).axes, lengths, lambda *_: True) if flows.is_free(name) else None
    return axes[axis + 1] if axes else None
