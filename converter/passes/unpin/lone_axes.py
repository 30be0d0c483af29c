"""Axes that get their length from a constant, and that no node joins to the free axis of that length.

Such are a detector's anchors as an output, a mask from `arange(n) < lengths`, and the zeros that a Scatter writes into.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from converter.passes.unpin.factors import Axis, AxisFlow, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows, is_data
from converter.passes.unpin.positions import FEW
from converter.passes.unpin.readings import as_constant, numbered
from converter.passes.unpin.widening import Widener
from shapeinf.axes import Axes, Label, is_elementwise, output_shape, shape
from shapeinf.dims.expr import Size
from shapeinf.sites import Site, SiteError

_CLOSENESS = 2e-3
"""Enough for float16."""


def may_add_axes(site: Site) -> bool:
    """Whether the node gives data a shape that none of its data has."""
    if not (is_elementwise(site) or site.op_type.startswith("Scatter")) or not (y := site.output()) or not y.from_data:
        return False
    shapes = [site.shape(place) for place in range(len(site.node.inputs)) if is_data(site, place)]
    is_canvas = site.op_type.startswith("Scatter") and not is_data(site, 0)
    return y.known_shape is not None and None not in shapes and (is_canvas or site.output_shape() not in shapes)


def added_axes(flows: Flows, site: Site, table: Axes, operands: Mapping[int, AxisFlow]) -> dict[Label, Axis]:
    """Those that constants give the data here, and that stand for a free axis."""
    found, is_scatter = {}, site.op_type.startswith("Scatter")
    for axis, (label, length) in enumerate(zip(table.outputs[0], output_shape(site), strict=True)):
        places = ((position, labels.index(label)) for position, labels in table.inputs.items() if label in labels)
        holders = [(position, own) for position, own in places if old_length(operands[position].axes[own]) == length]
        if not isinstance(length, int) or length <= FEW or flows.is_kept(site):
            continue
        is_followed = any(is_free(operands[position].axes[own]) for position, own in holders)
        if is_followed or not all(_is_regular(flows, site, position, own) for position, own in holders):
            continue
        if alike := _alike(flows, length):
            # That a Scatter's indices cannot be written again does not show that its zeros were fixed.
            found[label] = flows.new_axis(site, axis, alike, changes_shapes=not is_scatter)
        elif is_scatter and any(
            _is_near(length, part) for part in operands[2].axes if not flows.is_batch(new_length(part))
        ):
            flows.refuse_unless_kept(site, f"it writes a dynamic axis into a constant of length {length}")
    return {label: lengths for label, lengths in found.items() if lengths}


def _is_regular(flows: Flows, site: Site, position: int, axis: int) -> bool:
    """Whether an operand is a constant that is even or evenly spaced along an axis, as no weights are."""
    value, source = flows.value(site.input_name(position)), site.producer(position)
    if value is None and source and source.op_type in ("ConstantOfShape", "Expand") and not is_data(site, position):
        # It has a dynamic dim beside this axis.
        own = axis - len(output_shape(source)) + len(shape(source))
        is_filled = source.op_type == "ConstantOfShape" or own < 0 or shape(source)[own] == 1
        return is_filled or _is_regular(flows, source, 0, own)
    if value is None or value.dtype.kind not in "biuf":
        return False
    numbers = np.nan_to_num(value).astype(np.float64)
    return bool(np.abs(np.diff(numbers, 2, axis)).max() <= _CLOSENESS * np.abs(numbers).max())


def _is_near(length: int, axis: Axis) -> bool:
    """As for a border around it, or every other place."""
    old = old_length(axis)
    if not is_free(axis) or not isinstance(old, int):
        return False
    return old < length <= old + 2 * FEW or length in (2 * old, 2 * old - 1)


def widen_output(flows: Flows, widener: Widener, site: Site) -> None:
    """`site` is the Identity before the output."""
    if is_data(site, 0):
        return
    lengths = flows.of(site.input_name()).shape
    options = {axis: found for axis, length in enumerate(lengths) if (found := _alike(flows, length))}
    if not options or flows.is_kept(site):
        return
    fixed_lengths = {old_length(axis) for axes in flows.shapes for axis in axes if not is_free(axis)}
    wanted = {}
    for axis, found in options.items():
        length = lengths[axis]
        may_be_chance = length in fixed_lengths or (isinstance(length, int) and length <= FEW)
        readings = [*numbered("length", found), *[as_constant(())] * may_be_chance]
        if chosen := flows.choose(site, f"axis {axis} of the output '{site.output_name()}'", readings, False):
            wanted[axis] = chosen
    try:
        flow = widener.widened(site, 0, wanted)
    except SiteError as error:
        flows.refuse_unless_kept(site, f"the output '{site.output_name()}' has a dynamic length, but {error.reason}")
    else:
        flows.feed(site, 0, flow.array)


def _alike(flows: Flows, length: Size) -> list[tuple[str, Axis]]:
    """The free axes that had this length, also those that a tensor's last axes would merge into."""
    found = {new_length(axis): (text, axis) for text, axis in flows.axes_of_length(length)}
    for axes, name in flows.shapes.items():
        area = tuple(factor for axis in axes[-2:] for factor in axis)
        if all(map(is_free, axes[-2:])) and old_length(area) == length:
            found.setdefault(new_length(area), (f"the area of '{name}'", area))
    return list(found.values()) if length != 1 else []
