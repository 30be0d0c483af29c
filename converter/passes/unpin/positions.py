"""What a position or a count along a free axis can stand for, as in a Slice, a Split, a Gather or a TopK."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from converter.passes.unpin.factors import Axis, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows, written_sizes
from converter.passes.unpin.neighbours import frame_length
from converter.passes.unpin.readings import Doubt, Reading, as_constant, numbered
from shapeinf.axes import sliced_axes
from shapeinf.dims.arithmetic import ceil_divide, floor_divide
from shapeinf.dims.expr import Size, symbols_of
from shapeinf.sites import Site

FEW = 4
"""Up to this, a count is written in the code, as for a border or a class token, unless it is also half or so."""
FRACTIONS = {2: "half", 3: "third", 4: "quarter"}

NewSizes = dict[int, list[Size]]


def read_position(flows: Flows, site: Site, axis: Axis, written: int, changes_shapes: bool = True) -> Size:
    readings = position_readings(flows, axis, written)
    return flows.choose(site, f"position {written} of {old_length(axis)}", readings, changes_shapes)


def position_readings(
    flows: Flows, axis: Axis, written: int, likeliest: Sequence[Reading[Size]] = ()
) -> list[Reading[Size]]:
    """Of a place inside the axis. Like the written one, each counts from the end if it is negative."""
    length, count = old_length(axis), abs(written)
    if not is_free(axis) or not isinstance(length, int) or not 0 < count < length:
        return [as_constant(written)]
    related, unrelated = _lengths_alike(flows, axis, length, written)
    constant, from_other_end = as_constant(written), _from_other_end(axis, length, written)
    if seams := list(_seams(flows, axis, written)):
        return [*seams, *likeliest, *related, constant, *unrelated]
    is_near_end = 2 * count > length and (count > FEW or length - count <= 2) and written != -1
    exact, rounded = _fractions(axis, length, written)
    readings = [*likeliest, *related, *[from_other_end] * is_near_end, *exact, constant, *rounded]
    return [*readings, *[from_other_end] * (FEW < count <= length / 2), *unrelated]


def _lengths_alike(flows: Flows, axis: Axis, old: int, written: int) -> tuple[list[Reading[Size]], list[Reading[Size]]]:
    """The other tensors' that come from the same dims as the axis, and those that come from other dims."""
    count, sign, own = abs(written), 1 if written > 0 else -1, symbols_of(new_length(axis))
    # A piece that was cut off or pooled is short by chance.
    lengths = flows.lengths_of(count) if count > FEW or (count > 1 and 2 * count >= old) else []
    related = [(text, sign * new) for text, new in lengths if symbols_of(new) <= own]
    others = [(text, sign * new) for text, new in lengths if not symbols_of(new) <= own and not flows.is_batch(new)]
    return numbered("length", related), numbered("other", others if count > FEW else ())


def _seams(flows: Flows, axis: Axis, written: int) -> Iterator[Reading[Size]]:
    """The place where a Concat joined two parts, if there is one here."""
    sign = 1 if written > 0 else -1
    for parts in flows.parts_of(axis):
        for count in range(1, len(parts)):
            passed = parts[::sign][:count]
            if sign * sum(map(old_length, passed)) == written and abs(written) > 2:
                new = sign * sum(map(new_length, passed))
                yield as_constant(new) if new == written else Reading("seam", "where a Concat joined two parts", new)
                return


def _fractions(axis: Axis, old: int, written: int) -> tuple[list[Reading[Size]], list[Reading[Size]]]:
    """Those that are likelier than a constant, and the thirds and quarters that fit only when they are rounded."""
    new, count, sign = new_length(axis), abs(written), 1 if written > 0 else -1
    exact: list[Reading[Size]] = []
    rounded: list[Reading[Size]] = []
    for parts, name in FRACTIONS.items():
        if count <= FEW and (parts > (3 if written > 0 else 2) or (count == 1 and old > 2) or written == -1):
            continue
        readings = rounded if parts > 2 and old % parts else exact
        for times in (times for times in range(1, parts) if math.gcd(times, parts) == 1):
            text = f"{times}/{parts} of the length"
            if count == times * old // parts:
                readings.append(Reading(name, f"{text}, rounded down", sign * floor_divide(times * new, parts)))
            if written == times * -(-old // parts):
                readings.append(Reading(f"{name}-up", f"{text}, as chunk() rounds it", times * ceil_divide(new, parts)))
    return exact, rounded


def _from_other_end(axis: Axis, old: int, written: int) -> Reading[Size]:
    side, sign, rest = "end" if written > 0 else "start", 1 if written > 0 else -1, old - abs(written)
    return Reading(side, f"{rest} from the {side}", sign * (new_length(axis) - rest))


def slice_bounds(flows: Flows, site: Site) -> NewSizes:
    x, cut = flows.of(site.input_name()), sliced_axes(site)
    starts, ends, steps = written_sizes(site, 1), written_sizes(site, 2), site.numbers(4) or [1] * len(cut)
    if not starts or not ends:
        return {}
    for place, (axis, step) in enumerate(zip(cut, steps, strict=True)):
        known = flows.computed(site, 1)[place], flows.computed(site, 2)[place]
        bounds = starts[place], ends[place]
        length = old_length(x.axes[axis])
        if is_free(x.axes[axis]) and isinstance(length, int) and all(isinstance(bound, int) for bound in bounds):
            bounds = _Cut(flows, site, axis, x.axes[axis], length).bounds(*bounds, step, known)
        starts[place], ends[place] = (
            bound if formula is None else formula for bound, formula in zip(bounds, known, strict=True)
        )
    return {1: starts, 2: ends}


class _Cut(NamedTuple):
    """A Slice along one free axis."""

    flows: Flows
    site: Site
    place: int
    axis: Axis
    length: int

    def bounds(self, start: int, end: int, step: int, known: Sequence[Size | None]) -> tuple[Size, Size]:
        """`known` has the formulas of those that the file computes."""
        start_is_open, end_is_open = (formula is None for formula in known)
        for bound in compress((start, end), (start_is_open, end_is_open)):
            self._refuse_merged(bound)
        self._refuse_long_step(step)
        is_inside = start_is_open and end_is_open and 0 < start < end < self.length
        if is_inside and abs(self.length - end - start) <= 1:
            return self._around_centre(start, end)
        first = self._position(start, self._last_ones(start) if end >= self.length else ()) if start_is_open else start
        if not end_is_open:
            return first, end
        if end == self.length and step > 0:
            return first, self._end_of_axis(is_whole=start == 0 and step == 1)
        windows = self._windows(first, end - start) if is_inside else self._whole_frames(end)
        return first, self._position(end, windows)

    def _position(self, written: int, likeliest: Sequence[Reading[Size]] = ()) -> Size:
        readings = position_readings(self.flows, self.axis, written, likeliest)
        return self.flows.choose(self.site, f"position {written} of {self.length} on axis {self.place}", readings)

    def _lengths_of(self, count: int) -> list[tuple[str, Size]]:
        """Those that come from the same dims as the axis."""
        own = symbols_of(new_length(self.axis))
        return [(text, new) for text, new in self.flows.lengths_of(count) if count > FEW and symbols_of(new) <= own]

    def _last_ones(self, start: int) -> list[Reading[Size]]:
        """For the start of a slice that runs to the end, and is as long as another tensor."""
        lengths = self._lengths_of(self.length - start) if FEW < start < self.length else []
        starts = [(f"as far from the end as {text}", new_length(self.axis) - new) for text, new in lengths]
        return [as_constant(start) if one.value == start else one for one in numbered("last", starts)]

    def _windows(self, start: Size, width: int) -> list[Reading[Size]]:
        """For the end of a slice that is as long as another tensor."""
        return numbered("window", ((f"the start plus {text}", start + new) for text, new in self._lengths_of(width)))

    def _whole_frames(self, end: int) -> list[Reading[Size]]:
        """For an end that drops a remainder, so that a Reshape can cut the rest into frames."""
        frame = frame_length(self.site, self.place)
        if not frame or not 0 < self.length - end < frame or self.site.numbers(1) != [0]:
            return []
        whole = floor_divide(new_length(self.axis), frame) * frame
        return [Reading("frames", f"the length, rounded down to a multiple of {frame}", whole)]

    def _end_of_axis(self, is_whole: bool) -> Size:
        """A slice that takes everything at this size is there to cut the axis to another one at other sizes."""
        open_end: Size = int(np.iinfo(self.site.dtype(2) or "int64").max)
        lengths = self._lengths_of(self.length) if is_whole else []
        others = [(text, new) for text, new in lengths if new != new_length(self.axis)]
        readings = [*numbered("length", others), Reading("whole", "the end of the axis", open_end)]
        return self.flows.choose(self.site, f"the end {self.length} on axis {self.place}", readings)

    def _around_centre(self, start: int, end: int) -> tuple[Size, Size]:
        width, leans_back = end - start, start + end > self.length
        first = floor_divide(new_length(self.axis) - width + int(leans_back), 2)
        centre = Reading("centre", f"a centre crop of {width}", (first, first + width))
        border = Reading("border", f"all but a border of {start}", (start, end - self.length))
        lengths, inner = self._lengths_of(width), new_length(self.axis) - (self.length - width)
        windows = numbered(
            "window", ((f"{text}, from {start} on", (start, start + new)) for text, new in lengths if new != inner)
        )
        is_border = start <= FEW or any(new == inner for _, new in lengths)
        readings = [*windows, *([border, centre] if is_border else [centre, border]), as_constant((start, end))]
        return self.flows.choose(self.site, f"the slice {start}:{end} of {self.length} on axis {self.place}", readings)

    def _refuse_merged(self, bound: int) -> None:
        if is_free(self.axis[1:]) and 0 < bound < self.length:
            reason = f"it slices axis {self.place}, which is merged from several, at the constant {bound}"
            raise Doubt(self.site, reason)

    def _refuse_long_step(self, step: int) -> None:
        """As for both ends, a column or a diagonal of a flat image, or a few evenly spread samples."""
        rows = {factor.old + more for factor in self.axis[1:] if factor.old != factor.new for more in (0, 1)}
        parts = {self.length // count for count in FRACTIONS if not is_power_of_two(step)}
        if step > FEW and step in {self.length - 1, *rows, *parts}:
            reason = f"its step {step} may have been computed from the length {self.length}"
            self.flows.refuse_unless_kept(self.site, reason)


def split_lengths(flows: Flows, site: Site) -> NewSizes:
    axis, parts = flows.of(site.input_name()).axes[site.attribute("axis")], site.numbers(1)
    count, has_lengths = len(site.node.outputs), site.input_name(1) or "split" in site.node.attributes
    if is_free(axis) and not has_lengths and count >= FEW:
        flows.refuse_unless_kept(site, f"its {count} equal parts may have been meant to keep their length")
    if not is_free(axis) or not parts:
        return {}
    for joined in (joined for joined in flows.parts_of(axis) if [*map(old_length, joined)] == parts):
        return {1: [*map(new_length, joined)]}
    if any(formula is not None for formula in flows.computed(site, 1)):
        return {1: with_formulas(flows, site, 1)}
    new, total = new_length(axis), sum(parts)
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
        raise Doubt(site, f"it splits a dynamic axis into the constant lengths {parts}")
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
    pairs = zip(written_sizes(site, position), flows.computed(site, position), strict=True)
    return [number if formula is None else formula for number, formula in pairs]


def is_power_of_two(number: float) -> bool:
    """Such a number is more likely a stride or a scale than computed from a length."""
    return math.frexp(abs(number))[0] == 0.5
