"""What padding along a free axis stands for, be it a Pad's or a filled part of a Concat."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from converter.passes.unpin.factors import Axis, AxisFlow, Factor, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows, is_data, written_sizes
from converter.passes.unpin.neighbours import MAX_HOPS, frame_length, readers
from converter.passes.unpin.positions import FEW, FRACTIONS, NewSizes, with_formulas
from converter.passes.unpin.readings import Reading, as_constant
from shapeinf.axes import REGROUPING, Axes, Label, listed_axes, shape
from shapeinf.dims.arithmetic import floor_divide, remainder
from shapeinf.dims.expr import Size
from shapeinf.sites import Site

Margins = tuple[Size, Size]
"""Before the data, and after it."""

_MULTIPLES = (8, 16, 32, 64, 128, 7, 14)
_KEEPS_LENGTHS = {*REGROUPING, "Identity", "Transpose"}


def pad_widths(flows: Flows, site: Site) -> NewSizes:
    x = flows.of(site.input_name())
    if not written_sizes(site, 1):
        return {}
    pads, axes = with_formulas(flows, site, 1), listed_axes(site, 3, len(x.axes)) or range(len(x.axes))
    is_last = all(user.op_type == "Identity" and user.output_name() in site.body.output_names for user in site.users())
    is_idle_at_end = is_last and set(pads) == {0}
    for place, axis in enumerate(axes):
        before, after = pads[place :: len(axes)]
        if is_idle_at_end and is_free(x.axes[axis]):
            pads[place :: len(axes)] = _idle_margins(flows, site, x.axes[axis], axis)
        elif isinstance(before, int) and isinstance(after, int):
            pads[place :: len(axes)] = _read_margins(flows, site, x.axes[axis], axis, before, after)
    return {1: pads}


def _idle_margins(flows: Flows, site: Site, axis: Axis, place: int) -> Margins:
    """A last Pad that adds nothing at this size is there to restore a length, such as the input's, at other sizes."""
    readings = [reading for reading in _filling(flows, axis, 0, 0) if reading.key != "fixed"]
    return flows.choose(site, f"the padding of 0 on axis {place}", [*readings, as_constant((0, 0))])


def filled_parts(flows: Flows, site: Site, table: Axes, operands: Mapping[int, AxisFlow]) -> dict[Label, Axis]:
    """The fixed parts of a Concat whose lengths follow a free one, by their labels."""
    along = site.attribute("axis")
    parts = {position: x.axes[along] for position, x in operands.items()}
    found = _matching_parts(flows, site, parts) or _parts_around(flows, site, parts)
    return {table.inputs[position][along]: lengths for position, lengths in found.items()}


def _matching_parts(flows: Flows, site: Site, parts: Mapping[int, Axis]) -> dict[int, Axis]:
    """Those that are as long as a free one or as all the others, as their zeros_like() is."""
    free = {old_length(part): part for part in parts.values() if is_free(part)}
    whole = Factor(sum(map(old_length, parts.values())), sum(map(new_length, parts.values())))
    found = {}
    for position, part in parts.items() if free and not flows.is_kept(site) else ():
        length = old_length(part)
        twin = free.get(length) or ((Factor(length, whole.new - length),) if whole.old == 2 * length else None)
        if is_free(part) or length == 1 or twin is None:
            continue
        if not _is_filled(site, position):
            if not is_data(site, position) and length in free:
                name = site.input_name(position)
                flows.refuse_unless_kept(site, f"its constant part '{name}' is as long as the dynamic one")
            continue
        readings = [Reading("length", "as long as the part beside it", True)]
        readings += [as_constant(False)] * (isinstance(length, int) and length <= FEW)
        if flows.choose(site, f"the part of length {length}", readings):
            found[position] = twin
    return found


def _parts_around(flows: Flows, site: Site, parts: Mapping[int, Axis]) -> dict[int, Axis]:
    """The filled parts on either side of a free one, which are padding by hand."""
    middle = [position for position, part in parts.items() if is_free(part)]
    if len(middle) != 1 or not parts.keys() <= {middle[0] - 1, middle[0], middle[0] + 1}:
        return {}
    places = middle[0] - 1, middle[0] + 1
    before, after = (old_length(parts[place]) if place in parts and _is_filled(site, place) else 0 for place in places)
    if not isinstance(before, int) or not isinstance(after, int):
        return {}
    along = site.attribute("axis") % len(shape(site))
    sides = zip(
        places, (before, after), _read_margins(flows, site, parts[middle[0]], along, before, after), strict=True
    )
    return {place: (Factor(old, new),) for place, old, new in sides if old != new}


def _is_filled(site: Site, position: int) -> bool:
    """Whether a part is the same all along the Concat's axis."""
    stored, axis = site.body.stored(site.input_name(position)), site.attribute("axis")
    producer = site.producer(position)
    if producer and producer.op_type in ("ConstantOfShape", "Expand", "Tile"):
        return True
    return stored is not None and stored.shape[axis] > 0 and bool((stored == stored.take([0], axis)).all())


def _read_margins(flows: Flows, site: Site, axis: Axis, place: int, before: int, after: int) -> Margins:
    old, widest = old_length(axis), max(abs(before), abs(after))
    # Padding at the end alone is also how a length is rounded up for a window.
    if not is_free(axis) or not isinstance(old, int) or (before > 0 and _has_window(site, widest)):
        return before, after
    if not before and (frame := frame_length(site, place)) and (readings := [*_rounding_up(axis, after, [frame])]):
        return readings[0].value  # wherever a constant would let the Reshape run, it is the same
    # Up to 2 is what a kernel with a stride of 2 needs.
    multiples = _MULTIPLES if after > 2 and not before else ()
    readings = [as_constant((before, after)), *_rounding_up(axis, after, multiples)]
    if widest > FEW:
        readings += [*_filling(flows, axis, before, after), *_scaled(axis, old, before, after)]
    amount = f"{before} and {after}" if before and after else before or after
    return flows.choose(site, f"the padding of {amount} on axis {place}", readings)


def _rounding_up(axis: Axis, after: int, multiples: Iterable[int]) -> Iterator[Reading[Margins]]:
    for multiple in multiples:
        if remainder(-old_length(axis), multiple) == after != 0:
            missing = remainder(-new_length(axis), multiple)
            yield Reading(f"multiple{multiple}", f"what is missing from a multiple of {multiple}", (0, missing))


def _filling(flows: Flows, axis: Axis, before: int, after: int) -> Iterator[Reading[Margins]]:
    total = old_length(axis) + before + after
    targets = [("length", text, size) for text, size in flows.lengths_of(total)[:1]]
    for key, text, size in (*targets, ("fixed", f"the length {total}", total)):
        missing = size - new_length(axis)
        if not before or not after:
            yield Reading(key, f"what is missing from {text}", (missing, 0) if before else (0, missing))
        elif abs(before - after) <= 1:
            first = floor_divide(missing + int(before > after), 2)
            yield Reading(key, f"what is missing from {text}, on both sides", (first, missing - first))


def _scaled(axis: Axis, old: int, before: int, after: int) -> Iterator[Reading[Margins]]:
    new = new_length(axis)
    forms = [("double", "the length itself", old, new), ("less", "one less than the length", old - 1, new - 1)]
    forms += [(name, f"1/{n} of the length", old // n, floor_divide(new, n)) for n, name in FRACTIONS.items()]
    for key, text, was, now in forms:
        if {abs(before), abs(after)} <= {0, was}:
            yield Reading(key, text, (before // was * now, after // was * now))


def _has_window(site: Site, margin: int, hops: int = MAX_HOPS) -> bool:
    """Whether a window that is wider than the margin comes next, which is the reason for it."""
    return any(
        _span(user) > margin or (hops and user.op_type in _KEEPS_LENGTHS and _has_window(user, margin, hops - 1))
        for user in readers(site)
    )


def _span(site: Site) -> int:
    if site.op_type == "STFT":
        lengths = [*(site.numbers(3) or ()), *(site.shape(2) or ())]
    elif "Conv" in site.op_type or site.op_type.endswith("Pool"):
        weights = 3 if site.op_type == "QLinearConv" else 1
        kernel = site.attribute("kernel_shape") or (shape(site, weights)[2:] if site.input_name(weights) else ())
        lengths = [
            (size - 1) * step + 1
            for size, step in zip(kernel, site.attribute("dilations") or [1] * len(kernel), strict=True)
        ]
    else:
        lengths = []
    return max((length for length in lengths if isinstance(length, int)), default=0)
