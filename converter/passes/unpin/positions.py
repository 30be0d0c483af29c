"""What a position or a count along a free axis can stand for, as in a Slice, a Split, a Gather or a TopK."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from converter.passes.unpin.factors import Axis, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.readings import Reading, as_constant, numbered
from shapeinf.axes import sliced_axes
from shapeinf.dims.arithmetic import ceil_divide, floor_divide
from shapeinf.dims.expr import Size, symbols_of
from shapeinf.sites import Site, SiteError

FEW = 4
"""Up to this, a count is written in the code, as for a border or a class token, unless it is also half or so."""
_MAX_HOPS = 4
FRACTIONS = {2: "half", 3: "third", 4: "quarter"}

NewSizes = dict[int, list[Size]]


def read_position(flows: Flows, site: Site, axis: Axis, written: int, changes_shapes: bool = True) -> Size:
    """A place inside the axis. Like the written one, it counts from the end if it is negative."""
    length = old_length(axis)
    if not isinstance(length, int) or not 0 < abs(written) < length:
        return written
    readings = [*_others(flows, axis, length, written), as_constant(written)]
    if FEW < abs(written) <= length / 2:  # possible, but less likely than the constant
        readings.append(_from_other_end(axis, length, written))
    return flows.choose(site, f"position {written} of {length}", readings, changes_shapes)


def _others(flows: Flows, axis: Axis, old: int, written: int) -> Iterator[Reading[Size]]:
    new, count, sign = new_length(axis), abs(written), 1 if written > 0 else -1
    # A piece that was cut off or pooled is short by chance.
    others = flows.lengths_of(count) if count > FEW or (count > 1 and 2 * count >= old) else ()
    alike = ((text, sign * length) for text, length in others if symbols_of(length) <= symbols_of(new))
    yield from numbered("length", alike)
    if 2 * count > old and (count > FEW or old - count <= 2) and written != -1:
        yield _from_other_end(axis, old, written)
    for parts, name in FRACTIONS.items():
        if count <= FEW and (parts > (3 if written > 0 else 2) or (count == 1 and old > 2) or written == -1):
            continue
        for times in (times for times in range(1, parts) if math.gcd(times, parts) == 1):
            text = f"{times}/{parts} of the length"
            if count == times * old // parts:
                yield Reading(name, f"{text}, rounded down", sign * floor_divide(times * new, parts))
            if written == times * -(-old // parts):
                yield Reading(f"{name}-up", f"{text}, as chunk() rounds it", sign * times * ceil_divide(new, parts))


def _from_other_end(axis: Axis, old: int, written: int) -> Reading[Size]:
    side, sign, rest = "end" if written > 0 else "start", 1 if written > 0 else -1, old - abs(written)
    return Reading(side, f"{rest} from the {side}", sign * (new_length(axis) - rest))


def slice_bounds(flows: Flows, site: Site) -> NewSizes:
    x, cut = flows.of(site.input_name()), sliced_axes(site)
    starts, ends = site.numbers(1), site.numbers(2)
    if not starts or not ends:
        return {}
    for place, axis in enumerate(cut):
        known = flows.computed(site, 1)[place], flows.computed(site, 2)[place]
        start, end = starts[place], ends[place]
        if is_free(x.axes[axis]) and isinstance(length := old_length(x.axes[axis]), int):
            if end == length and (site.numbers(4) or [1] * len(cut))[place] > 0:
                end = np.iinfo(site.dtype(2) or "int64").max
            open_bounds = [bound for bound, formula in zip((start, end), known, strict=True) if formula is None]
            if len(x.axes[axis]) > 1 and (bound := max(open_bounds, key=lambda bound: 0 < bound < length, default=0)):
                _refuse_merged(site, axis, bound, length)
            if len(open_bounds) == 2 and 0 < start < end < length and abs(length - end - start) <= 1:
                start, end = _around_centre(flows, site, x.axes[axis], start, end)
            else:
                start = start if known[0] is not None else read_position(flows, site, x.axes[axis], start)
                end = end if known[1] is not None else read_position(flows, site, x.axes[axis], end)
            _refuse_long_step(flows, site, x.axes[axis], length, (site.numbers(4) or [1] * len(cut))[place])
        starts[place] = start if known[0] is None else known[0]
        ends[place] = end if known[1] is None else known[1]
    return {1: starts, 2: ends}


def _refuse_merged(site: Site, axis: int, bound: int, length: int) -> None:
    if 0 < bound < length:
        raise SiteError(site, f"it slices axis {axis}, which is merged from several, at the constant {bound}")


def _refuse_long_step(flows: Flows, site: Site, axis: Axis, length: int, step: int) -> None:
    """As for both ends, a column or a diagonal of a flat image, or a few evenly spread samples."""
    near = {length - 1, *(factor.old + more for factor in axis[1:] if factor.old != factor.new for more in (0, 1))}
    parts = {length // count for count in FRACTIONS if not is_power_of_two(step)}
    if step > FEW and step in near | parts:
        flows.refuse_unless_kept(site, f"its step {step} may have been computed from the length {length}")


def _around_centre(flows: Flows, site: Site, axis: Axis, start: int, end: int) -> tuple[Size, Size]:
    old, new, width = old_length(axis), new_length(axis), end - start
    first = floor_divide(new - width + int(2 * start + width != old and 2 * start + width - 1 == old), 2)
    centre = Reading("centre", f"a centre crop of {width}", (first, first + width))
    border = Reading("border", f"all but a border of {start}", (start, end - old))
    readings: list[Reading[tuple[Size, Size]]] = [border, centre] if start <= FEW else [centre, border]
    return flows.choose(site, f"the slice {start}:{end} of {old}", [*readings, as_constant((start, end))])


def split_lengths(flows: Flows, site: Site) -> NewSizes:
    axis, parts = flows.of(site.input_name()).axes[site.attribute("axis")], site.numbers(1)
    if (
        is_free(axis)
        and not site.input_name(1)
        and "split" not in site.node.attributes
        and len(site.node.outputs) >= FEW
    ):
        flows.refuse_unless_kept(
            site, f"its {len(site.node.outputs)} equal parts may have been meant to keep their length"
        )
    if not is_free(axis) or not parts:
        return {}
    for joined in (joined for joined in flows.parts_of(axis) if [*map(old_length, joined)] == parts):
        return {1: [*map(new_length, joined)]}
    if any(formula is not None for formula in flows.computed(site, 1)):
        return {1: with_formulas(flows, site, 1)}
    new, count, total = new_length(axis), len(parts), sum(parts)
    readings: list[Reading[list[Size]]] = []
    if set(parts[:-1]) <= {-(-total // count)}:
        part = ceil_divide(new, count)
        readings.append(Reading("chunks", f"{count} chunks", [*[part] * (count - 1), new - part * (count - 1)]))
        if count >= FEW and parts[0] > 1:  # split() gives more of them for a longer axis, which one node cannot
            readings.append(as_constant(parts))
    for place, part in enumerate(parts):
        # A few special tokens, and the rest.
        if total - part <= FEW or (part == max(parts) > total / 2 and sorted(parts)[-2] <= FEW):
            lengths = [new - (total - part) if other == place else size for other, size in enumerate(parts)]
            readings.append(Reading(f"part{place + 1}", f"fixed parts beside part {place + 1}, which grows", lengths))
    if not readings:
        raise SiteError(site, f"it splits a dynamic axis into the constant lengths {parts}")
    if max(parts) > 2 * (total - max(parts)):
        readings = [reading for reading in readings if reading.key == f"part{parts.index(max(parts)) + 1}"] or readings
    return {1: flows.choose(site, f"the split into {parts}", readings)}


def top_count(flows: Flows, site: Site) -> NewSizes:
    axis, counts = flows.of(site.input_name()).axes[site.attribute("axis", -1)], site.numbers(1)
    if not is_free(axis) or not counts:
        return {}
    if (formula := flows.computed(site, 1)[0]) is not None:
        return {1: [formula]}
    if counts[0] != old_length(axis):
        return {1: [read_position(flows, site, axis, counts[0])]}
    readings = [Reading("sort", "a sort of the whole axis", new_length(axis))]
    return {1: [flows.choose(site, f"k = {counts[0]}", readings + [as_constant(counts[0])] * (counts[0] <= FEW))]}


def with_formulas(flows: Flows, site: Site, position: int) -> list[Size]:
    """An operand's numbers, or the formulas by which the file computes them."""
    pairs = zip(site.numbers(position) or (), flows.computed(site, position), strict=True)
    return [number if formula is None else formula for number, formula in pairs]


def leads_to(site: Site, operator: str, hops: int = _MAX_HOPS) -> bool:
    return bool(hops) and any(user.op_type == operator or leads_to(user, operator, hops - 1) for user in site.users())


def is_power_of_two(number: float) -> bool:
    """Such a number is more likely a stride or a scale than computed from a length."""
    return math.frexp(abs(number))[0] == 0.5
