"""Where each operator puts the elements of a track. The table of axes answers for those that move none."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from converter.passes.pad_to_fit.probe import Probe
from converter.passes.pad_to_fit.sources import is_data, operand
from converter.passes.pad_to_fit.tracks import Track, require_room
from shapeinf.axes import REGROUPING, Axes, axes_of, listed_axes, sliced_axes
from shapeinf.sites import Site
from shapeinf.values import NumpyArray


@dataclass
class Step:
    """One output of a node, at the sizes of a probe."""

    site: Site
    probe: Probe
    output: int

    @cached_property
    def after(self) -> tuple[int, ...]:
        return self.probe.shape(self.site.body, self.site.output_name(self.output))

    @cached_property
    def axes(self) -> Axes:
        return axes_of(self.site)

    def before(self, position: int = 0) -> tuple[int, ...]:
        return self.probe.shape(self.site.body, self.site.input_name(position))

    @property
    def axis(self) -> int:
        return int(self.site.attribute("axis", 0)) % len(self.before())

    @property
    def has_indices_from_data(self) -> bool:
        return is_data(operand(self.site, 1))

    def numbers(self, position: int) -> NumpyArray:
        return self.probe.numbers(self.site.body, self.site.input_name(position))


_Move = Callable[[Step, int, Track], "Track | None"]
_MOVES: dict[str, _Move] = {}


def moved(step: Step, position: int, track: Track) -> Track | None:
    """The track of an input, as the output has it. None if the output's elements have no place along its side."""
    site = step.site
    if site.op_type in REGROUPING:
        return track if position == 0 else None
    if site.op_type not in _MOVES:
        return _by_labels(step, position, track)
    return _MOVES[site.op_type](step, position, track.viewed(step.before(position)))


def _for(names: str) -> Callable[[_Move], _Move]:
    def register(move: _Move) -> _Move:
        _MOVES.update(dict.fromkeys(names.split(), move))
        return move

    return register


def _by_labels(step: Step, position: int, track: Track, mixed: tuple[int, ...] = ()) -> Track | None:
    if position not in step.axes.inputs or step.output >= len(step.axes.outputs):
        return None
    before, old, new = step.before(position), list(step.axes.inputs[position]), list(step.axes.outputs[step.output])
    if old == new and before == step.after and not mixed:
        return track
    kept = {
        new.index(label): axis
        for axis, label in enumerate(old)
        if label in new and before[axis] == step.after[new.index(label)] and axis not in mixed
    }
    gone = [axis for axis in range(len(old)) if axis not in kept.values()]
    if (result := track.viewed(before).mixed(gone)) is None:
        return None
    lengths = [result.places.shape[kept[axis]] if axis in kept else 1 for axis in range(len(step.after))]
    places = result.places.transpose([*(kept[axis] for axis in sorted(kept)), *gone]).reshape(lengths)
    return replace(result, places=places, shape=step.after)


@_for("TopK")
def _sorted(step: Step, position: int, track: Track) -> Track | None:
    return _by_labels(step, position, track, (step.axis,))


@_for("DFT")
def _transformed(step: Step, position: int, track: Track) -> Track | None:
    given = step.probe.operand(step.site, 2, "axis")
    return _by_labels(step, position, track, ((-2 if given is None else int(given)) % len(track.shape),))


@_for("NonZero NonMaxSuppression RoiAlign MaxRoiPool")
def _selected(step: Step, position: int, track: Track) -> None:
    """What they select has no order along a side."""


@_for("GridSample")
def _sampled_by_grid(step: Step, position: int, track: Track) -> Track | None:
    if position == 0 or (result := track.mixed([len(track.shape) - 1])) is None:
        return None
    return replace(result, places=np.moveaxis(result.places, -1, 1), shape=step.after)


@_for("Slice")
def _sliced(step: Step, position: int, track: Track) -> Track | None:
    axes = sliced_axes(step.site)
    if position or track.axes.isdisjoint(axes):
        return None if position else replace(track, shape=step.after)
    starts, strides = step.probe.operand(step.site, 1, "starts"), step.probe.operand(step.site, 4)
    assert starts is not None
    for place, axis in enumerate(axes):
        stride = 1 if strides is None else int(strides[place])
        first, _, _ = slice(int(starts[place]), None, stride).indices(track.shape[axis])
        track = track.sampled(axis, max(first, 0) + stride * np.arange(step.after[axis]))
    return replace(track, moved_by=step.site)


@_for("Split")
def _split(step: Step, position: int, track: Track) -> Track:
    axis = step.axis
    first = sum(replace(step, output=earlier).after[axis] for earlier in range(step.output))
    part = track.sampled(axis, first + np.arange(step.after[axis]))
    return replace(part, moved_by=step.site) if axis in track.axes else part


@_for("Pad")
def _padded(step: Step, position: int, track: Track) -> Track | None:
    if position:
        return None
    pads, rank = step.probe.operand(step.site, 1, "pads"), len(track.shape)
    assert pads is not None
    for axis, before in zip(listed_axes(step.site, 3, rank) or range(rank), pads, strict=False):
        at = np.arange(step.after[axis]) - before
        track = track.sampled(axis, at % track.shape[axis] if step.site.attribute("mode") == "wrap" else at)
    return replace(track, moved_by=track.moved_by or step.site)


@_for("Tile")
def _tiled(step: Step, position: int, track: Track) -> Track:
    repeats = [step.after[axis] // length if axis in track.axes else 1 for axis, length in enumerate(track.shape)]
    require_room([track.places.size, *repeats])
    return replace(track, places=np.tile(track.places, repeats), shape=step.after)


@_for("Gather")
def _gathered(step: Step, position: int, track: Track) -> Track | None:
    if position or step.axis not in track.axes or step.has_indices_from_data:
        return _by_labels(step, position, track, () if position else (step.axis,))
    indices = step.numbers(1)
    require_room([track.places.size // track.shape[step.axis], indices.size])
    return _reordered(step, track, track.places.take(indices, step.axis, mode="wrap"))


@_for("GatherElements")
def _gathered_by_element(step: Step, position: int, track: Track) -> Track | None:
    if position or step.axis not in track.axes or step.has_indices_from_data:
        return _by_labels(step, position, track)
    indices = step.numbers(1)
    part = tuple(slice(None if axis == step.axis else length) for axis, length in enumerate(indices.shape))
    return _reordered(step, track, np.take_along_axis(track.places[part], indices, step.axis))


@_for("GatherND")
def _gathered_by_coordinates(step: Step, position: int, track: Track) -> Track | None:
    depth = step.before(1)[-1]
    if position or step.has_indices_from_data or step.site.attribute("batch_dims"):
        return _by_labels(step, position, track)
    indices = step.numbers(1)
    require_room([*indices.shape[:-1], *track.places.shape[depth:]])
    return _reordered(step, track, track.spelt_out(range(depth))[tuple(np.moveaxis(indices, -1, 0))])


@_for("ScatterND ScatterElements")
def _scattered(step: Step, position: int, track: Track) -> Track | None:
    if position != 2 or step.has_indices_from_data:
        return track if position == 0 else None
    indices = step.numbers(1)
    if step.site.op_type == "ScatterND":
        where, rows = tuple(np.moveaxis(indices, -1, 0)), indices.ndim - 1
    else:
        grid, rows = np.indices(indices.shape, sparse=True), indices.ndim
        where = (*grid[: step.axis], indices, *grid[step.axis + 1 :])
    require_room(shape := (*step.after[: len(where)], *track.places.shape[rows:]))
    places = np.full(shape, np.nan, np.float32)
    places[where] = track.places
    return _reordered(step, track, places)


def _reordered(step: Step, track: Track, places: NumpyArray) -> Track:
    return replace(track.with_places(np.asarray(places), step.after), moved_by=step.site)


@_for("Resize Upsample")
def _resized(step: Step, position: int, track: Track) -> Track | None:
    if position or step.site.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        return None
    return _stretched(step, track)


def _stretched(step: Step, track: Track) -> Track | None:
    result: Track | None = track
    for axis, (old, new) in enumerate(zip(track.shape, step.after, strict=True)):
        if result and old != new:
            result = (
                result.mixed([axis]) if new == 1 else result.sampled(axis, (np.arange(new) + 0.5) * old / new - 0.5)
            )
    return result and replace(result, moved_by=result.moved_by or step.site)


@_for("DepthToSpace SpaceToDepth")
def _in_blocks(step: Step, position: int, track: Track) -> Track | None:
    if step.site.op_type == "DepthToSpace" and 1 in track.axes:
        (count, channels, *_), block = step.after, (step.site.attribute("blocksize"),) * 2
        is_channel_first = step.site.attribute("mode") == "CRD"
        parts = (count, *((channels, *block) if is_channel_first else (*block, channels)), *track.shape[2:])
        return track.viewed(parts).transposed((0, 1, 4, 2, 5, 3) if is_channel_first else (0, 3, 4, 1, 5, 2))
    result = track.mixed([1])
    return result and _stretched(step, replace(result, shape=(*step.after[:2], *track.shape[2:])))


@_for("Conv ConvInteger QLinearConv FusedConv DeformConv ConvTranspose AveragePool LpPool MaxPool QLinearAveragePool")
def _under_kernel(step: Step, position: int, track: Track) -> Track | None:
    site = step.site
    if position:
        return None
    result = track.mixed([1]) if "Conv" in site.op_type else track
    kernel = site.attribute("kernel_shape") or step.before(3 if site.op_type == "QLinearConv" else 1)[2:]
    for axis, (stride, centre) in enumerate(_windows(site, kernel), 2):
        at = np.arange(step.after[axis])
        if result and len(at) == 1:
            result = result.mixed([axis])
        elif result and (stride, centre, len(at)) != (1, 0, result.shape[axis]):
            result = result.sampled(
                axis, (at - centre) / stride if "Transpose" in site.op_type else at * stride + centre
            )
    return result and replace(result, shape=step.after)


@_for("Col2Im")
def _folded(step: Step, position: int, track: Track) -> Track | None:
    if position or (result := track.mixed([1])) is None:
        return None
    site, sides = step.site, step.after[2:]
    windows = list(_windows(site, tuple(step.numbers(2))))
    pads = site.attribute("pads") or [0] * 2 * len(sides)
    counts = [
        int(side + pads[len(sides) + axis] - pads[axis] - 2 * centre - 1) // stride + 1
        for axis, (side, (stride, centre)) in enumerate(zip(sides, windows, strict=True))
    ]
    result = result.viewed((step.after[0], 1, *counts))
    for axis, (stride, centre) in enumerate(windows, 2):
        result = result.sampled(axis, (np.arange(step.after[axis]) - centre) / stride)
    return replace(result, shape=step.after)


def _windows(site: Site, kernel: tuple[int, ...]) -> Iterator[tuple[int, float]]:
    """For each spatial axis, the stride and the centre of the first window."""
    ones = [1] * len(kernel)
    strides, dilations, pads = (site.attribute(name) for name in ("strides", "dilations", "pads"))
    for axis, (length, stride, dilation) in enumerate(zip(kernel, strides or ones, dilations or ones, strict=True)):
        is_same = site.attribute("auto_pad", "").startswith("SAME")
        yield stride, (stride - 1) / 2 if is_same else (length - 1) * dilation / 2 - (pads[axis] if pads else 0)


@_for("STFT")
def _framed(step: Step, position: int, track: Track) -> Track | None:
    if position:
        return None
    hop = int(step.numbers(1).item())
    frames = track.sampled(1, np.arange(step.after[1]) * hop)
    return replace(frames, places=frames.places.reshape(*frames.places.shape[:2], -1, 1)[:, :, :1], shape=step.after)
