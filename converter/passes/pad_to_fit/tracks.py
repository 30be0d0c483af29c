"""A track says, for each element of a tensor, at which place along one side of the input it lies."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapeinf.dims.expr import Symbol
from shapeinf.sites import Site
from shapeinf.values import NumpyArray

MOST_ELEMENTS = 2**23
_WIDEST_WINDOW = 0.4
"""An element that mixes a larger share of a side lies nowhere in particular."""


class Side(NamedTuple):
    """An axis of the inputs."""

    dim: Symbol
    occurrence: int
    """A square image has one dim twice."""
    length: int


class Lost(NamedTuple):
    """Why there is no track along a side."""

    side: Side
    site: Site
    reason: str
    is_lasting: bool = False
    """Whether it also spoils values that no longer have the side, as after a global pool."""


class CannotFollow(Exception):
    """The message says why."""


@dataclass(frozen=True, eq=False)
class Track:
    side: Side
    places: NumpyArray
    """They broadcast to `shape`. An element that comes from elsewhere has NaN."""
    shape: tuple[int, ...]
    """The tensor's, or one that it had before it was reshaped."""
    moved_by: Site | None = None
    """The last node that cut or reordered the elements."""
    blur: float = 1
    """By how much a place may be off: the coarsest stride or window on the way."""

    @property
    def axes(self) -> set[int]:
        """Those along which the place changes."""
        return {axis for axis, length in enumerate(self.places.shape) if length > 1}

    def viewed(self, shape: tuple[int, ...]) -> Track:
        """After a Reshape. The axes that hold no part of the side are never spelt out."""
        if shape == self.shape:
            return self
        if math.prod(shape) != math.prod(self.shape):
            raise CannotFollow("the lengths of its input are not known")
        old = {axis: (math.prod(self.shape[axis + 1 :]), self.shape[axis]) for axis in self.axes}
        steps = []
        for axis, length in enumerate(shape):
            stride = math.prod(shape[axis + 1 :])
            matters = any(stride % (step * count) and step % (stride * length) for step, count in old.values())
            steps.append(np.arange(length if matters else 1, dtype=np.int64) * stride)
        require_room(map(len, steps))
        flat = sum(np.ix_(*steps), np.zeros((1,) * len(shape), np.int64))
        index = tuple(flat // old[axis][0] % old[axis][1] if axis in old else 0 for axis in range(len(self.shape)))
        return self.with_places(np.broadcast_to(self.places[index], flat.shape), shape)

    def transposed(self, order: Sequence[int]) -> Track:
        return replace(self, places=self.places.transpose(order), shape=tuple(self.shape[axis] for axis in order))

    def with_places(self, places: NumpyArray, shape: tuple[int, ...]) -> Track:
        for axis in range(places.ndim):
            first = places[(slice(None),) * axis + (slice(1),)]
            if places.shape[axis] > 1 and np.all((places == first) | (np.isnan(places) & np.isnan(first))):
                places = first
        return replace(self, places=places, shape=shape)

    def spelt_out(self, axes: Collection[int]) -> NumpyArray:
        """The places, with these axes at their full lengths."""
        shape = [self.shape[axis] if axis in axes else length for axis, length in enumerate(self.places.shape)]
        require_room(shape)
        return np.broadcast_to(self.places, shape)

    def sampled(self, axis: int, at: NumpyArray) -> Track:
        """At indices that may lie between elements, or past the ends."""
        shape = (*self.shape[:axis], len(at), *self.shape[axis + 1 :])
        if axis not in self.axes:
            return replace(self, shape=shape)
        nearest = np.clip(np.rint(at), 0, self.shape[axis] - 1).astype(np.int64)
        step, rest = self._step(axis), (at - nearest).reshape(-1, *[1] * (len(shape) - axis - 1))
        stride = abs(step * (at[1] - at[0])) if len(at) > 1 else 0
        places = self.places.take(nearest, axis) + (rest * step).astype(np.float32)
        return replace(self, places=places, shape=shape, blur=max(self.blur, stride))

    def mixed(self, axes: Collection[int]) -> Track | None:
        """After the elements along these axes meet in one. None if they span the side."""
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(self.shape))
        if not (along := tuple(self.axes.intersection(axes))):
            return replace(self, shape=shape)
        low, high = (extreme.reduce(self.places, along, keepdims=True) for extreme in (np.fmin, np.fmax))
        if (width := largest(high - low)) > _WIDEST_WINDOW * self.side.length:
            return None
        return replace(self.with_places((low + high) / 2, shape), blur=max(self.blur, width + 1))

    def is_in_order(self, axis: int) -> bool:
        """Whether it starts at its lowest place and mostly rises, as the rows of a flattened image do."""
        steps = np.diff(self.places, axis=axis)
        starts_low = largest(self.places.take([0], axis) - self.places) <= 2 * self.blur
        return starts_low and bool(np.sum(steps > 0) >= 1.5 * np.sum(steps < 0))

    def _step(self, axis: int) -> float:
        """From one element to the next, leaving out the seam of a roll."""
        steps = np.diff(self.places, axis=axis)
        usual = steps[np.abs(steps) <= (0.6 * spread(self.places) if self.shape[axis] > 3 else np.inf)]
        return float(usual.mean()) if usual.size else 0


def joined(first: Track, second: Track, slack: float) -> Track | None:
    """One track for two of one shape, if they differ by little more than a shift of at most `slack`."""
    fine, coarse = sorted((first, second), key=lambda track: (track.blur, -track.places.size))
    if not (fine.axes <= coarse.axes or coarse.axes <= fine.axes):
        return None
    apart, blur = fine.places - coarse.places, fine.blur + coarse.blur
    if spread(apart) > blur or largest(np.abs(apart)) > blur + slack:
        return None
    gaps = np.isnan(fine.places)
    return fine.with_places(np.where(gaps, coarse.places, fine.places), fine.shape) if gaps.any() else fine


def are_opposed(first: Track, second: Track) -> bool:
    """Whether one is the other's mirror image."""
    if not first.axes or first.axes != second.axes:
        return False
    return 4 * spread(first.places + second.places) < spread(first.places - second.places)


def concatenated(parts: Sequence[Track | None], shapes: Sequence[tuple[int, ...]], axis: int) -> Track:
    known = [part for part in parts if part]
    shape = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    common: Track | None = known[0]
    for part in known:
        common = joined(common, part, 0) if common and axis not in part.axes else None
    if common and common.axes:
        return replace(common, shape=shape)
    varying = {axis}.union(*(part.axes for part in known))
    require_room(shape[place] for place in varying)
    blocks = [
        np.broadcast_to(
            part.places if part else np.float32("nan"), [n if place in varying else 1 for place, n in enumerate(own)]
        )
        for part, own in zip(parts, shapes, strict=True)
    ]
    return max(known, key=lambda part: part.blur).with_places(np.concatenate(blocks, axis), shape)


def largest(values: NumpyArray) -> float:
    """Of those that are not NaN, and at least 0."""
    return float(np.fmax.reduce(values, None, initial=0))


def spread(values: NumpyArray) -> float:
    return largest(values - np.fmin.reduce(values, None, initial=np.inf))


def require_room(lengths: Iterable[int]) -> None:
    if math.prod(lengths) > MOST_ELEMENTS:
        raise CannotFollow("it spreads the places over too many elements")
