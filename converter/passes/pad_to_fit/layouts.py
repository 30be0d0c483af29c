"""Where the real data lies in each output, from the tracks that reach it at several sizes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from converter.passes.pad_to_fit.following import Found
from converter.passes.pad_to_fit.probe import Probe
from converter.passes.pad_to_fit.ratios import is_flat, ratio_of, scaled_up
from converter.passes.pad_to_fit.sources import COPIES, makers
from converter.passes.pad_to_fit.tracks import CannotFollow, Lost, Side, Track, largest, spread
from shapeinf.axes import is_elementwise, sliced_axes
from shapeinf.dataflow import Flow
from shapeinf.dims.arithmetic import floor_divide, maximum
from shapeinf.dims.expr import Size, Symbol, symbols_of
from shapeinf.sites import Site

_ROUNDING = 0.25
"""Offsets that differ by less than this share of an input pixel are the same."""
_MOST_GROWTH = 1.2
"""Cells that grow by more from probe to probe are shares of the side, as after a Resize to a fixed size."""


class Layout(NamedTuple):
    """How the data of the padded input lies along an axis."""

    is_reversed: bool = False
    margin: Size = 0
    """What the model itself adds before the input's first element, as a formula of the padded sizes."""


class MapAxis(NamedTuple):
    """An axis that is a multiple or a fraction of one dim, plus a constant."""

    dim: Symbol
    border: int


@dataclass
class Layouts:
    """Of one output."""

    axes: dict[int, Layout] = field(default_factory=dict)
    problems: dict[Symbol, tuple[Site, str]] = field(default_factory=dict)


def layouts(
    producer: Site, shape: tuple[Size, ...], maps: Mapping[int, MapAxis], runs: Sequence[tuple[Probe, Found]]
) -> Layouts:
    result = Layouts()
    for lost in (each for _, found in runs for each in found if isinstance(each, Lost)):
        result.problems.setdefault(lost.side.dim, (lost.site, lost.reason))
    probes = [probe for probe, _ in runs]
    for tracks in _alike([found for _, found in runs]):
        dim = tracks[0].side.dim
        try:
            viewed = [
                track.viewed(tuple(map(probe.length, shape))) for probe, track in zip(probes, tracks, strict=True)
            ]
            varying = set().union(*(track.axes for track in viewed))
            axis = next((axis for axis in maps if maps[axis].dim is dim and axis in varying), None)
            if axis is None:
                _require_fixed_start(shape, viewed)
                continue
            layout = _layout(shape[axis] - maps[axis].border, axis, probes, viewed)
            if maps[axis].border > 0 and _has_own_end(producer, viewed[0], axis, layout):
                raise CannotFollow(f"the model adds values of its own behind the padding of {dim.name}")
            if layout.is_reversed and _skips_elements(tracks[0].moved_by, axis):
                raise CannotFollow(f"it counts its stride from the padded end of {dim.name}")
            if result.axes.setdefault(axis, layout) != layout:
                raise CannotFollow(f"the output holds {dim.name} laid out in two ways")
        except CannotFollow as error:
            result.problems.setdefault(dim, (tracks[-1].moved_by or producer, str(error)))
    return result


def _alike(runs: Sequence[Found]) -> Iterator[list[Track]]:
    """Each track, as it is at each probe. One that some probe lacks was mixed over most of its side."""
    by_side: dict[tuple[Symbol, int], list[list[Track]]] = {}
    for run, found in enumerate(runs):
        for track in (each for each in found if isinstance(each, Track)):
            by_side.setdefault(track.side[:2], [[] for _ in runs])[run].append(track)
    for lists in by_side.values():
        for place in range(max(map(len, lists)) if all(lists) else 0):
            yield [tracks[min(place, len(tracks) - 1)] for tracks in lists]


def _layout(size: Size, axis: int, probes: Sequence[Probe], tracks: Sequence[Track]) -> Layout:
    """Of those that a length allows, the one under which the input starts at the same place at each size."""
    side = tracks[0].side
    ratio = ratio_of(size, side.dim)
    assert ratio is not None
    spare = maximum([size - scaled_up(side.dim.expr, ratio), 0])
    margins = dict.fromkeys([0, spare, floor_divide(spare, 2), spare - floor_divide(spare, 2)])
    tolerance = 2 * max(*(track.blur for track in tracks), float(1 / ratio))
    best, least = None, tolerance
    for layout in (Layout(is_reversed, margin) for is_reversed in (False, True) for margin in margins):
        offsets = np.array([_offsets(t, axis, ratio, layout, probe) for probe, t in zip(probes, tracks, strict=True)])
        drift = max(spread(offsets[:, 0]), spread(offsets[:, 1]))
        is_straight = largest(offsets[:, 2]) <= max(tolerance, _longest_bend(side))
        if is_straight and drift <= least and (best is None or least > _ROUNDING):
            best, least = layout, drift / 2
    if best is None:
        raise CannotFollow(f"after it, no crop of axis {axis} holds just the real part of {side.dim.name}")
    return best


def _has_own_end(producer: Site, track: Track, axis: int, layout: Layout) -> bool:
    """Whether a crop would put padding in the place of a border or a token. A kernel's overhang is only an edge."""
    last = largest(track.places.take(0 if layout.is_reversed else -1, axis))
    output = Flow(producer.body, producer.output_name())
    last_steps = makers([output], lambda site: is_elementwise(site) or site.op_type in COPIES)
    is_border = last >= track.side.length - 0.5 and any(site.op_type == "Pad" for site in last_steps)
    return is_border or last < track.side.length / 2


def _skips_elements(site: Site | None, axis: int) -> bool:
    if site is None or site.op_type != "Slice":
        return False
    return any(
        abs(stride) > 1 for at, stride in zip(sliced_axes(site), site.numbers(4) or (), strict=False) if at == axis
    )


def _longest_bend(side: Side) -> float:
    """Convolutions without padding, and then a Resize to the input's size, stretch it by a few pixels at any size."""
    return side.length / 4


def _offsets(track: Track, axis: int, ratio: Fraction, layout: Layout, probe: Probe) -> tuple[float, float, float]:
    """How far the elements lie from where a layout has them: the least, the most, and the widest range in a row.

    That range is infinite if some are out of order, as in blocks that are each flipped.
    """
    places = np.moveaxis(track.places, axis, -1)[..., :: -1 if layout.is_reversed else 1]
    places = places[..., probe.length(layout.margin) :][..., : int(track.side.length * ratio)]
    offsets = places - np.arange(places.shape[-1]) / float(ratio)
    low, high = np.fmin.reduce(offsets, -1, initial=np.inf), np.fmax.reduce(offsets, -1, initial=-np.inf)
    turns_back = largest(-np.diff(places)) >= track.blur
    return float(low.min()), float(high.max()), np.inf if turns_back else largest(high - low)


def _require_fixed_start(shape: tuple[Size, ...], tracks: Sequence[Track]) -> None:
    """An output that is not cropped must hold each real value where the padding at the end does not move it."""
    name, dynamic = tracks[0].side.dim.name, {axis for axis, size in enumerate(shape) if symbols_of(size)}
    for track in tracks:
        for axis in track.axes & dynamic:
            starts_again = largest(-np.diff(track.places, axis=axis)) > 2 * track.blur
            has_parts = not is_flat(shape[axis]) and (starts_again or len(symbols_of(shape[axis])) > 1)
            if has_parts or not track.is_in_order(axis):
                where = "among" if has_parts else "before"
                raise CannotFollow(f"after it, the padding of {name} lies {where} real values, and no crop removes it")
    corner = tuple(slice(1 if axis in dynamic else None) for axis in range(len(shape)))
    first, *others = (track.places[corner] for track in tracks)
    blurs = [track.blur for track in tracks]
    is_squeezed = dynamic.isdisjoint(tracks[0].axes) and max(blurs) > _MOST_GROWTH * min(blurs)
    if is_squeezed or any(largest(np.abs(other - first)) > 2 * max(blurs) for other in others):
        raise CannotFollow(f"it takes values from places that move with the padded length of {name}")
