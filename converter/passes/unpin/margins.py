"""What padding along a free axis stands for, be it a Pad's or a filled part of a Concat."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from converter.passes.unpin.factors import Axis, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.positions import FEW, FRACTIONS, NewSizes, with_formulas
from converter.passes.unpin.readings import Reading, as_constant
from shapeinf.axes import REGROUPING, listed_axes, shape
from shapeinf.dims.arithmetic import floor_divide
from shapeinf.dims.expr import Size
from shapeinf.sites import Site

Margins = tuple[Size, Size]
"""Before the data, and after it."""

_MAX_HOPS = 4
_KEEPS_LENGTHS = {*REGROUPING, "Cast", "Identity", "Transpose"}


def pad_widths(flows: Flows, site: Site) -> NewSizes:
    x = flows.of(site.input_name())
    if not site.numbers(1):
        return {}
    pads, axes = with_formulas(flows, site, 1), listed_axes(site, 3, len(x.axes)) or range(len(x.axes))
    for place, axis in enumerate(axes):
        before, after = pads[place :: len(axes)]
        if isinstance(before, int) and isinstance(after, int):
            pads[place :: len(axes)] = read_margins(flows, site, x.axes[axis], before, after, f" on axis {axis}")
    return {1: pads}


def read_margins(flows: Flows, site: Site, axis: Axis, before: int, after: int, where: str = "") -> Margins:
    old, widest = old_length(axis), max(abs(before), abs(after))
    # Padding at the end alone is also how a length is rounded up for a window.
    if not is_free(axis) or not isinstance(old, int) or widest <= FEW or (before > 0 and _has_window(site, widest)):
        return before, after
    amount = f"{before} and {after}" if before and after else before or after
    readings = [
        as_constant((before, after)),
        *_filling(flows, axis, old, before, after),
        *_scaled(axis, old, before, after),
    ]
    return flows.choose(site, f"the padding of {amount}{where}", readings)


def _filling(flows: Flows, axis: Axis, old: int, before: int, after: int) -> Iterator[Reading[Margins]]:
    total = old + before + after
    targets = [("length", text, size) for text, size in islice(flows.lengths_of(total), 1)]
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


def _has_window(site: Site, margin: int, hops: int = _MAX_HOPS) -> bool:
    """Whether a window that is wider than the margin comes next, which is the reason for it."""
    return any(
        _span(user) > margin or (hops and user.op_type in _KEEPS_LENGTHS and _has_window(user, margin, hops - 1))
        for user in site.users()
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
