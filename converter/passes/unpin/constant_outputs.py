"""Outputs that do not depend on the data but have the length of a free axis, as a detector's anchors can."""

from __future__ import annotations

from converter.passes.unpin.factors import Axis, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.positions import FEW
from converter.passes.unpin.readings import as_constant, numbered
from converter.passes.unpin.widening import Widener
from shapeinf.dims.expr import Size
from shapeinf.sites import Site, SiteError


def widen_output(flows: Flows, widener: Widener, site: Site) -> None:
    """`site` is the Identity before the output."""
    if (tensor := site.input()) and tensor.from_data:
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
    found: dict[Size, tuple[str, Axis]] = {}
    for axes, name in flows.shapes.items():
        sides = tuple(factor for axis in axes[-2:] for factor in axis) if all(map(is_free, axes[-2:])) else ()
        named = [(f"the length of axis {place} of '{name}'", axis) for place, axis in enumerate(axes)]
        for text, axis in (*named, (f"the area of '{name}'", sides)):
            if is_free(axis) and old_length(axis) == length != 1:
                found.setdefault(new_length(axis), (text, axis))
    return list(found.values())
