"""What evenly spaced values along a free axis stand for: a fixed step, fixed ends, or a count from the other end."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from converter.passes.unpin.factors import Axis, new_length, old_length
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.positions import FEW
from converter.passes.unpin.readings import Reading, numbered
from shapeinf.dims.expr import Size
from shapeinf.sites import Site
from shapeinf.values import NumpyArray


class Spacing(NamedTuple):
    """How a ramp depends on the index `i` and the length `n`, but for a constant scale and offset."""

    key: str
    text: str
    at: Callable[[Any, Any], Any]
    """Takes numbers and graph arrays alike."""
    length: tuple[int, Size] | None = None
    """The old and the new `n`, if it is not that of the ramp's own axis."""


_STEP = Spacing("step", "a fixed step", lambda i, n: i)
_ENDS = Spacing("ends", "evenly spaced between fixed ends", lambda i, n: i / _at_least_one(n - 1))
_CENTRES = Spacing("centres", "the centres of cells between fixed ends", lambda i, n: (i + 0.5) / n)
_FRACTION = Spacing("fraction", "the index divided by the length", lambda i, n: i / n)
_SPANS = (
    _ENDS,
    _CENTRES,
    _FRACTION,
    Spacing("count", "the count divided by the length", lambda i, n: (i + 1) / n),
)
_ACROSS = (
    Spacing("across", "evenly spaced from 0 to the length", lambda i, n: i * n / _at_least_one(n - 1)),
    Spacing("about", "evenly spaced over the length, about 0", lambda i, n: i * n / _at_least_one(n - 1) - n / 2),
)
_FROM_LAST = Spacing("last", "counted from the last place", lambda i, n: i - n + 1)
_SHIFTS = (
    _FROM_LAST,
    Spacing("end", "counted from the end", lambda i, n: i - n),
    Spacing("after", "counted on from the length", lambda i, n: i + n),
    Spacing("middle", "counted from the middle", lambda i, n: i - (n - 1) / 2),
    Spacing("half", "counted from half the length", lambda i, n: i - n / 2),
    Spacing("half-down", "counted from half the length, rounded down", lambda i, n: i - _floor(n / 2)),
)
_BY_LENGTH: dict[str, Callable[[Any, Any], Any]] = {
    "the index times {}": lambda i, n: i * n,
    "the index divided by {}": _FRACTION.at,
    "the index divided by one less than {}": _ENDS.at,
    "the index divided by the root of {}": lambda i, n: i / _root(n),
}
_USUAL_ENDS = (0, 1, 255, math.pi, 2 * math.pi)
_USUAL_STEPS = (1, 0.5, 0.1, 0.01)
_STRIDES = (2, 4, 8, 16, 32, 64, 128)


class Ramp(NamedTuple):
    """`start + slope * index`, for each place on the other axes."""

    start: NumpyArray
    slope: NumpyArray
    length: int
    closeness: float

    def in_terms_of(self, spacing: Spacing) -> tuple[NumpyArray, NumpyArray]:
        """The offset and the scale with which the spacing gives these values."""
        length = spacing.length[0] if spacing.length else self.length
        first, second = (spacing.at(index, length) for index in (0, 1))
        scale = self.slope / (second - first)
        return self.start - scale * first, scale

    def is_among(self, numbers: NumpyArray, choices: Any) -> bool:
        """Signs aside."""
        found = np.isclose(np.abs(numbers)[..., None], choices, self.closeness, self.closeness)
        return bool(found.any(-1).all())

    @property
    def has_round_step(self) -> bool:
        """Of a whole series of steps, as of frequencies, only the largest is written in the code."""
        steps = np.unique(np.abs(self.slope))
        return is_round(steps[-1:] if len(steps) > FEW else steps, self.closeness)


def is_round(numbers: ArrayLike, closeness: float = 1e-6) -> bool:
    """Whole, or of at most three digits."""
    sizes = np.abs(np.extract(numbers, numbers))
    digits = sizes * 10.0 ** np.maximum(2 - np.floor(np.log10(sizes)), 0)
    return bool(np.allclose(digits, digits.round(), closeness, 0))


def read_spacing(flows: Flows, site: Site, what: str, ramp: Ramp, axis: Axis, is_whole: bool) -> Spacing:
    start, slope = np.broadcast_arrays(ramp.start, ramp.slope)
    moving = ramp._replace(start=start[slope != 0], slope=slope[slope != 0])
    spacings = _spacings(moving, is_whole)
    readings = [Reading(spacing.key, spacing.text, spacing) for spacing in spacings]
    is_grid = _STEP not in spacings and _is_grid(moving, spacings[0])
    lengths = () if is_grid else _by_other_lengths(flows, moving, axis, is_whole)
    # Of two sides of one length, a grid runs along its own.
    others = numbered("length", ((text, one) for text, one, old in lengths if _STEP in spacings or old != ramp.length))
    is_likelier = spacings[0] is _STEP and (is_whole or not moving.has_round_step)
    readings = [*others, *readings] if is_likelier else [*readings, *others]
    return flows.choose(site, what, readings, changes_shapes=False)


def _spacings(ramp: Ramp, is_whole: bool) -> list[Spacing]:
    """Those that need no odd numbers, the likeliest first."""
    spans = [] if is_whole else [spacing for spacing in _SPANS if _has_usual_ends(ramp, spacing)]
    spans[:0] = [spacing for spacing in _ACROSS if _is_unscaled(ramp, spacing)]
    if not ramp.has_round_step:
        return spans or [_STEP, *_SPANS]
    if grids := [spacing for spacing in spans if _is_grid(ramp, spacing)]:
        return grids
    lead = ramp.start / ramp.slope
    if ramp.is_among(lead, (0, 0.5, 1)) and (lead > -0.25).all():  # as arange() gives it, or cell centres
        return [*spans, _STEP]
    shifts = [spacing for spacing in _SHIFTS if ramp.is_among(ramp.in_terms_of(spacing)[0] / ramp.slope, [0])]
    is_falling = bool(((ramp.slope < 0) & (ramp.start > 0)).all())
    if shifts and (lead < 0).all() and ramp.length > (2 if is_falling else FEW):  # it comes to 0 at no place of chance
        return [*spans, *shifts]
    return [*spans, *(shifts or [_FROM_LAST] * is_falling), _STEP]


def _is_unscaled(ramp: Ramp, spacing: Spacing) -> bool:
    offset, scale = ramp.in_terms_of(spacing)
    return ramp.length > FEW and ramp.is_among(offset, [0]) and ramp.is_among(scale, [1])


def _is_grid(ramp: Ramp, spacing: Spacing) -> bool:
    """From -1 or 0 to 1, unless `arange() * step` is as likely to have given it."""
    offset, scale = ramp.in_terms_of(spacing)
    steps = _USUAL_STEPS if ramp.is_among(ramp.start, [0]) else [1]
    has_unit_ends = ramp.is_among(np.stack([offset, offset + scale]), (0, 1))
    return spacing in (_ENDS, _CENTRES) and has_unit_ends and not ramp.is_among(ramp.slope, steps)


def _has_usual_ends(ramp: Ramp, spacing: Spacing) -> bool:
    offset, scale = ramp.in_terms_of(spacing)
    ends = np.stack([offset, offset + scale])
    if ramp.is_among(ends, _USUAL_ENDS):
        return True
    is_even_about_zero = ramp.is_among(2 * offset / scale + 1, [0])
    if not is_even_about_zero and ramp.is_among(ramp.slope - ramp.slope.round(), [0]):
        return False
    return ramp.is_among(ends, (0, 0.5, 2)) or (spacing is _ENDS and ramp.is_among(ends - ends.round(), [0]))


def _by_other_lengths(flows: Flows, ramp: Ramp, axis: Axis, is_whole: bool) -> Iterator[tuple[str, Spacing, int]]:
    step = float(np.abs(ramp.slope).max())
    if not is_whole and (step in _STRIDES or step == 0.5):
        return
    for (text, at), length in zip(_BY_LENGTH.items(), (step, 1 / step, 1 / step + 1, step**-2), strict=True):
        old = round(length)
        if step != 1 and old > 1 and math.isclose(length, old, rel_tol=ramp.closeness):
            for name, new in flows.lengths_of(old):
                if at not in (_FRACTION.at, _ENDS.at) or (old, new) != (old_length(axis), new_length(axis)):
                    yield text.format(name), Spacing("length", text, at, (old, new)), old


def _at_least_one(count: Any) -> Any:
    return max(count, 1) if isinstance(count, int) else count.maximum(1)


def _root(count: Any) -> Any:
    return math.sqrt(count) if isinstance(count, int) else count.builder.op("Sqrt", count)


def _floor(number: Any) -> Any:
    return math.floor(number) if isinstance(number, float) else number.floor()
