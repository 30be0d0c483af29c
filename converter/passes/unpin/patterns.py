"""Generating a constant again for axes of any length, if it is a regular function of its indices."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, combinations
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from converter.graph.builder import Array
from converter.passes.unpin.factors import Axis, AxisFlow, fixed, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.positions import FEW, position_readings
from converter.passes.unpin.ramps import Ramp, is_round, read_spacing
from converter.passes.unpin.readings import CONSTANT, Reading, as_constant
from converter.passes.unpin.waves import waves_of
from shapeinf.dims.expr import Size
from shapeinf.sites import Site
from shapeinf.values import NumpyArray

_MOST_EDGES = 2

Wanted = Mapping[int, Axis]


class Patterns:
    """Of one constant. Each kind of pattern gives None unless it reproduces the stored values."""

    def __init__(self, flows: Flows, reader: Site, name: str, dtype: np.dtype[Any]) -> None:
        self._flows, self._reader, self._name, self._dtype = flows, reader, name, dtype
        self._targets, self._builder = flows.targets, flows.targets.builder
        self._rounding = {"float16": 1e-3, "float32": 5e-7, "float64": 5e-7}.get(dtype.name, 0.0)
        self._closeness = max(2 * self._rounding, 1e-5)
        self.kind = ""
        """What it was taken for, in words. Empty if it is even."""

    def regenerated(self, value: NumpyArray, wanted: Wanted) -> AxisFlow | None:
        """The constant with the wanted axes. An axis along which it is even gets length 1."""
        for axis in wanted:
            if (value == _at(value, axis, 0)).all():
                value = _at(value, axis, 0)
        varying = {axis: lengths for axis, lengths in wanted.items() if value.shape[axis] > 1}
        if not varying:
            return AxisFlow(self._builder.array(value, value.dtype), _axes(value, {}))
        if value.dtype.kind not in "biuf":
            return None
        return (
            self._by_diagonals(value, varying)
            or self._affine(value, varying)
            or self._by_factors(value, varying)
            or self._by_parts(value, varying)
            or self._by_runs(value, varying)
            or self._by_waves(value, varying)
        )

    def _affine(self, value: NumpyArray, varying: Wanted) -> AxisFlow | None:
        indices = {axis: self._index(value, axis, lengths) for axis, lengths in varying.items()}
        array = self._ramps(value, varying, indices)
        return self._found("a grid of positions", array, _axes(value, varying)) if array else None

    def _by_diagonals(self, value: NumpyArray, varying: Wanted) -> AxisFlow | None:
        """A band or a table of distances. Both of its axes grow, also if only one was asked for so far."""
        for row, column in combinations(range(value.ndim), 2):
            if value.shape[row] == value.shape[column] and varying.keys() <= {row, column}:
                both = {axis: varying.get(axis) or next(iter(varying.values())) for axis in (row, column)}
                if flow := self._along_diagonals(value, both):
                    return flow
        return None

    def _along_diagonals(self, value: NumpyArray, both: Wanted) -> AxisFlow | None:
        """The matrix is even along each diagonal, of its elements or of square chunks of them."""
        (row, _), (column, lengths) = both.items()
        chunk = math.gcd(*_edges(value, row), *_edges(value, column)) or 1
        firsts = range(0, value.shape[row], chunk)
        chunks = value.take(firsts, row).take(firsts, column)
        matrices = np.moveaxis(chunks, (row, column), (0, 1))
        if len(firsts) < 3 or not np.array_equal(matrices[1:, 1:], matrices[:-1, :-1]):
            return None
        rows, columns = (self._index(value, axis, both[axis]) for axis in both)
        if chunk > 1:
            readings = position_readings(self._flows, lengths, chunk) if len(firsts) <= FEW else [as_constant(chunk)]
            size = self._targets.of(self._chosen(f"the chunk length {chunk}", readings))
            rows, columns, lengths = rows / size, columns / size, fixed(len(firsts))
        above, below = _at(chunks, row, 0), _at(chunks, column, 0).swapaxes(row, column)
        line, offset = np.concatenate([np.flip(below, column), np.delete(above, 0, column)], column), columns - rows
        if array := self._runs(line, column, lengths, offset, 1 - len(firsts)):
            return self._found("a band mask" if chunk == 1 else "a mask of chunks", array, _axes(value, both))
        if np.array_equal(above, below):
            offset = abs(offset)
        elif line.dtype.kind != "i" or np.diff(line, 2, column).any():
            return None
        array = self._ramps(above, {column: lengths}, {column: offset})
        return self._found("a table of distances", array, _axes(value, both)) if array else None

    def _by_waves(self, value: NumpyArray, varying: Wanted) -> AxisFlow | None:
        (axis, lengths), *others = varying.items()
        if others or len(lengths) > 1 or value.dtype != np.float32:
            return None
        if not (waves := waves_of(np.moveaxis(value, axis, 0).reshape(value.shape[axis], -1))):
            return None
        frequencies, is_cosine = (part.reshape(_at(value, axis, 0).shape) for part in waves)
        angles = self._index(value, axis, lengths).to(np.float32) * frequencies.astype(np.float32)
        cosines, sines = (self._builder.op(operator, angles) for operator in ("Cos", "Sin"))
        array = cosines if is_cosine.all() else sines
        if is_cosine.any() and not is_cosine.all():
            array = self._builder.array(is_cosine, bool).choose(cosines, sines)
        return self._found("a table of sines and cosines of the position", array, _axes(value, varying))

    def _by_runs(self, value: NumpyArray, varying: Wanted) -> AxisFlow | None:
        (axis, lengths), *others = varying.items()
        array = None if others else self._runs(value, axis, lengths, self._index(value, axis, lengths), 0)
        return self._found("a mask of positions", array, _axes(value, varying)) if array else None

    def _by_factors(self, value: NumpyArray, varying: Wanted) -> AxisFlow | None:
        """An axis that was merged from several, such as height and width, is taken apart again."""
        axes = _axes(value, varying)
        apart = [(factor,) for lengths in axes for factor in lengths]
        if len(apart) == len(axes):
            return None
        flow = self._in_full(value.reshape(_old_lengths(apart)), apart)
        return flow and AxisFlow(self._targets.reshaped(flow.array, flow.shape, [*map(new_length, axes)]), axes)

    def _by_parts(self, value: NumpyArray, varying: Wanted) -> AxisFlow | None:
        """An axis that was joined from several, such as the levels of a detector."""
        axes = _axes(value, varying)
        for axis, lengths in varying.items():
            for parts in self._flows.parts_of(lengths):
                pieces = list(zip(np.split(value, [*accumulate(_old_lengths(parts))][:-1], axis), parts, strict=True))
                if any(self._holds_its_size(piece, part) for piece, part in pieces):
                    continue
                flows = [self._in_full(piece, [*axes[:axis], part, *axes[axis + 1 :]]) for piece, part in pieces]
                if all(flows):
                    array = self._builder.op("Concat", *(flow.array for flow in flows if flow), axis=axis)
                    return self._found("a grid for each part of the axis", array, axes)
        return None

    def _holds_its_size(self, piece: NumpyArray, part: Axis) -> bool:
        """As the weights of a mean do, or the size of a cell as a fraction of the image."""
        numbers = np.unique(piece).astype(float)
        if not is_free(part) or len(numbers) > 2 or not np.isfinite(numbers).all():
            return False
        sides = [length for length in _old_lengths([part, *((factor,) for factor in part)]) if length > 2]
        is_inverse = np.isclose(np.outer(np.abs(numbers), sides), 1, self._closeness).any()
        return bool(is_inverse) or not is_round(numbers, self._closeness)

    def _in_full(self, value: NumpyArray, axes: Sequence[Axis]) -> AxisFlow | None:
        flow = self.regenerated(value, {axis: lengths for axis, lengths in enumerate(axes) if is_free(lengths)})
        if flow is None or any(is_free(own) and not is_free(axis) for own, axis in zip(flow.axes, axes, strict=True)):
            return None
        return AxisFlow(self._targets.expanded(flow.array, flow.shape, [*map(new_length, axes)]), tuple(axes))

    def _ramps(self, value: NumpyArray, varying: Wanted, indices: Mapping[int, Array]) -> Array | None:
        """An offset, and a ramp along each axis."""
        if value.dtype == bool or not np.isfinite(value).all():
            return None
        exact, others = value.astype(np.float64), tuple(varying)
        noise = self._rounding * np.abs(exact).max(others, keepdims=True)
        offset, slopes = _corner(exact, varying), {}
        for axis in varying:
            rise = _corner(_at(exact, axis, -1), varying) - offset
            slopes[axis] = np.where(np.abs(rise) > noise, rise, 0) / (value.shape[axis] - 1)
        places = np.indices(value.shape, sparse=True)
        if (np.abs(offset + sum(slope * places[axis] for axis, slope in slopes.items()) - exact) > noise).any():
            return None
        # Any two values lie on a line.
        if any(value.shape[axis] == 2 and not is_round(slope, self._closeness) for axis, slope in slopes.items()):
            return None
        is_whole = value.dtype.kind != "f"
        dtype: DTypeLike = np.float64 if is_whole or value.dtype == np.float64 else np.float32
        terms = []
        for axis, lengths in varying.items():
            if not slopes[axis].any():
                return None
            ramp = Ramp(offset, slopes[axis], value.shape[axis], self._closeness)
            what = f"the ramp of {ramp.length} on axis {axis} of '{self._name}'"
            spacing = read_spacing(self._flows, self._reader, what, ramp, lengths, is_whole)
            offset, scale = ramp.in_terms_of(spacing)
            length = self._targets.of(spacing.length[1] if spacing.length else new_length(lengths))
            kind = np.int64 if is_whole and spacing.key == "step" else dtype
            terms.append((spacing.at(indices[axis].to(kind), length.to(kind)), scale))
        if all(term.dtype == np.int64 for term, _ in terms):
            dtype = np.int64
        total = self._builder.array(offset, dtype)
        for term, scale in terms:
            total = total + term.to(dtype) * scale
        return total.to(value.dtype)

    def _runs(self, line: NumpyArray, axis: int, lengths: Axis, index: Array, first: int) -> Array | None:
        """A mask: two values, in a few runs along the axis. `first` is the index of the line's first place."""
        edges = _edges(line, axis)
        if len(edges) > _MOST_EDGES or len(np.unique(line)) > 2 or line.shape[axis] < 3:
            return None
        if self._holds_its_size(np.where(np.abs(line) < 1, line, 0), lengths):
            return None
        dtype = line.dtype if line.dtype.itemsize > 2 else np.float32  # onnxruntime lacks Where on narrow types
        array = self._builder.array(_at(line, axis, -1), dtype)
        for edge in reversed(edges):
            place = self._edge(lengths, edge + first, is_diagonal=first < 0)
            array = (index < self._targets.of(place)).choose(_at(line, axis, edge - 1), array)
        return array.to(line.dtype)

    def _edge(self, lengths: Axis, edge: int, is_diagonal: bool) -> Size:
        if edge <= 0:
            return 1 - self._edge(lengths, 1 - edge, is_diagonal)
        if is_diagonal and edge <= 2:
            return edge
        readings = position_readings(self._flows, lengths, edge)
        if is_diagonal:  # a band's width may or may not count its last diagonal
            inner = position_readings(self._flows, lengths, edge - 1)
            readings += [Reading(f"past-{one.key}", f"one past {one.text}", one.value + 1) for one in inner]
            readings.sort(key=lambda one: one.key != CONSTANT)  # as a window of attention usually is
        return self._chosen(f"position {edge} of {old_length(lengths)}", readings)

    def _chosen(self, what: str, readings: Sequence[Reading[Size]]) -> Size:
        return self._flows.choose(self._reader, f"{what} in '{self._name}'", readings, changes_shapes=False)

    def _index(self, value: NumpyArray, axis: int, lengths: Axis) -> Array:
        return self._targets.ramp(new_length(lengths), axis, value.ndim)

    def _found(self, kind: str, array: Array, axes: tuple[Axis, ...]) -> AxisFlow:
        self.kind = kind
        return AxisFlow(array, axes)


def _edges(value: NumpyArray, axis: int) -> list[int]:
    """The places along an axis at which something differs from the place before."""
    lines = np.moveaxis(value, axis, 0).reshape(value.shape[axis], -1)
    return list((np.flatnonzero((lines[1:] != lines[:-1]).any(1)) + 1).tolist())


def _at(value: NumpyArray, axis: int, place: int) -> NumpyArray:
    return value.take([place], axis)


def _corner(value: NumpyArray, axes: Wanted) -> NumpyArray:
    return value[tuple(slice(1 if axis in axes else None) for axis in range(value.ndim))]


def _axes(value: NumpyArray, varying: Wanted) -> tuple[Axis, ...]:
    return tuple(varying.get(axis, fixed(size)) for axis, size in enumerate(value.shape))


def _old_lengths(axes: Sequence[Axis]) -> list[int]:
    """The axes of a stored constant have plain numbers for them."""
    return cast("list[int]", [*map(old_length, axes)])
