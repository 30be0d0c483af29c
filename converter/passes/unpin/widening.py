"""Freeing an axis after the fact: a node joins a free axis to a fixed one, which constants must have given."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product

import numpy as np

from converter.change import change_at
from converter.passes.unpin.factors import Axis, AxisFlow, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows, written_sizes
from converter.passes.unpin.patterns import Patterns
from shapeinf.axes import REGROUPING, axes_of, shape, sliced_axes
from shapeinf.dims.expr import multiply
from shapeinf.replay import Replay
from shapeinf.sites import Site, SiteError
from shapeinf.values import NumpyArray

_MAX_DEPTH = 50
_WINDOWS = ("AveragePool", "Conv", "ConvTranspose", "MaxPool")


class Widener:
    """Makes a wider copy of a tensor, back to the constants that it comes from. Others may still read the old one."""

    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        self._made: dict[object, AxisFlow] = {}
        self._depth = 0

    def widened(self, reader: Site, position: int, wanted: Mapping[int, Axis], may_broadcast: bool = False) -> AxisFlow:
        name = reader.input_name(position)
        flow = self._flows.of(name)
        missing = {
            axis: new
            for axis, new in wanted.items()
            if not is_free(flow.axes[axis]) and old_length(flow.axes[axis]) == old_length(new)
            if not (may_broadcast and old_length(new) == 1)
        }
        if not missing:
            return flow
        key = name, *sorted(missing.items())
        if key not in self._made:
            self._depth += 1
            self._made[key] = self._copied(reader, name, missing)
            self._depth -= 1
        flow = self._made[key]
        axes = tuple(missing.get(axis, own) for axis, own in enumerate(flow.axes))
        if may_broadcast:
            return flow
        return AxisFlow(self._flows.targets.expanded(flow.array, flow.shape, [*map(new_length, axes)]), axes)

    def _copied(self, reader: Site, name: str, wanted: Mapping[int, Axis]) -> AxisFlow:
        flows = self._flows
        tensor, producer = flows.body.tensor(name), flows.body.producer(name)
        assert tensor is not None
        axis, lengths = next(iter(wanted.items()))
        if producer is not None and producer.op_type != "Constant" and self._depth < _MAX_DEPTH:
            try:
                return self._recomputed(producer, wanted)
            except SiteError:
                if (value := flows.value(name)) is None:
                    raise
                sources = {producer, *producer.upstream()}
                flows.new_axes = {key: axis for key, axis in flows.new_axes.items() if key[0] not in sources}
                return self._regenerated(reader, name, value, wanted)
        if producer is None and name in flows.body.input_names:
            raise SiteError(reader, f"axis {axis} of the input '{name}' must have the same length; make it dynamic too")
        value = flows.body.stored(name)
        if value is None:
            raise SiteError(reader, f"the constant '{name}' {tensor.shape} {_made_for(axis, lengths)}")
        return self._regenerated(reader, name, value, wanted)

    def _regenerated(self, reader: Site, name: str, value: NumpyArray, wanted: Mapping[int, Axis]) -> AxisFlow:
        patterns = Patterns(self._flows, reader, name, value.dtype)
        if (flow := patterns.regenerated(value, wanted)) is None:
            places = "x".join(str(value.shape[axis]) for axis in sorted(wanted))
            raise SiteError(
                reader,
                f"the constant '{name}' {list(value.shape)} {_made_for(*next(iter(wanted.items())))}: it is a learned"
                f" or precomputed table of {places} positions, and no regular grid. Resize the table in PyTorch and"
                " export again, or keep this axis fixed",
            )
        if patterns.kind:
            change = change_at(reader, f"the constant '{name}'", "computed at run time", f"it is {patterns.kind}")
            self._flows.changes.append(change)
        return flow

    def _recomputed(self, site: Site, wanted: Mapping[int, Axis]) -> AxisFlow:
        flows, targets = self._flows, self._flows.targets
        axes = [wanted.get(axis, own) for axis, own in enumerate(flows.of(site.output_name()).axes)]
        if len(site.node.outputs) > 1:
            raise _fixed_by(site, wanted)
        if site.op_type == "ConstantOfShape":
            fill = site.attribute("value")
            return AxisFlow(targets.filled([*map(new_length, axes)], fill), tuple(axes))
        if site.op_type == "EyeLike":
            rows, columns = (length if isinstance(length, int) else 0 for length in shape(site))
            eye = np.eye(rows, columns, site.attribute("k", 0), flows.of(site.output_name()).array.dtype)
            return self._regenerated(site, site.output_name(), eye, wanted)
        if site.operator in REGROUPING:
            x = self.widened(site, 0, {_axis_before(site, axis, wanted): lengths for axis, lengths in wanted.items()})
            return AxisFlow(targets.reshaped(x.array, x.shape, [*map(new_length, axes)]), tuple(axes))
        for axis, lengths in wanted.items():
            flows.join(site, axis, lengths)
        table = axes_of(site)
        by_label = {table.outputs[0][axis]: lengths for axis, lengths in wanted.items()}
        if site.op_type == "Trilu" and old_length(axes[-1]) == old_length(axes[-2]):
            both = next(lengths for lengths in axes[-2:] if is_free(lengths))
            by_label |= dict.fromkeys(table.outputs[0][-2:], both)
        elif site.op_type == "Slice" and by_label.keys() & {*table.mixed}:
            return self._longer_slice(site, wanted, axes)
        elif site.op_type == "Tile" and all(shape(site)[axis] in (1, old_length(axes[axis])) for axis in wanted):
            return self._longer_tile(site, wanted, axes)
        elif site.operator in _WINDOWS and min(wanted) >= 2:
            return self._longer_window(site, wanted, axes)
        elif by_label.keys() & {*table.mixed} and site.op_type not in ("CumSum", "GatherElements"):
            raise _fixed_by(site, wanted)
        operands = [flows.operand(site, place) if name else None for place, name in enumerate(site.node.inputs)]
        for position, labels in table.inputs.items():
            own = {axis: by_label[label] for axis, label in enumerate(labels) if label in by_label}
            x = self.widened(site, position, {**self._joined_at(site, position), **own}, site.op_type == "Expand")
            operands[position] = x.array
            by_label |= {label: lengths for label, lengths in zip(labels, x.axes, strict=True) if is_free(lengths)}
        axes = [by_label.get(label, own) for label, own in zip(table.outputs[0], axes, strict=True)]
        if site.op_type == "Expand":
            operands[1] = targets.vector([*map(new_length, axes)])
        dtype = flows.of(site.output_name()).array.dtype
        return AxisFlow(targets.builder.op(site.op_type, *operands, dtype=dtype, **site.attributes), tuple(axes))

    def _joined_at(self, site: Site, position: int) -> dict[int, Axis]:
        """The axes that the node's output has free already."""
        table = axes_of(site)
        free = dict(zip(table.outputs[0], self._flows.of(site.output_name()).axes, strict=True))
        labels = enumerate(table.inputs[position])
        return {
            axis: free[label] for axis, label in labels if label not in table.mixed and is_free(free.get(label, ()))
        }

    def _longer_tile(self, site: Site, wanted: Mapping[int, Axis], axes: list[Axis]) -> AxisFlow:
        """An axis of length 1 is repeated more often, and one that is not repeated grows before the Tile."""
        before = shape(site)
        x = self.widened(site, 0, {axis: lengths for axis, lengths in wanted.items() if before[axis] != 1})
        counts = enumerate(written_sizes(site, 1))
        repeats = [new_length(axes[axis]) if before[axis] == 1 else count for axis, count in counts]
        return AxisFlow(x.array.builder.op("Tile", x.array, self._flows.targets.vector(repeats)), tuple(axes))

    def _longer_window(self, site: Site, wanted: Mapping[int, Axis], axes: list[Axis]) -> AxisFlow:
        """As when ones go through a kernel to count its overlaps. They get the lengths that give the wanted ones."""
        flows, new_shape = self._flows, [*map(new_length, axes)]
        options = ([lengths for _, lengths in flows.axes_of_length(shape(site)[axis])] for axis in wanted)
        for option in product(*options):
            sides = dict(zip(wanted, option, strict=True))
            given = [new_length(sides.get(axis, own)) for axis, own in enumerate(flows.of(site.input_name()).axes)]
            found = Replay(flows.editor.inference).output_shapes(site, {0: given}, {})
            if not isinstance(found, str) and [*found[0]] == new_shape:
                x = self.widened(site, 0, sides).array
                weights = (flows.operand(site, place) for place, name in enumerate(site.node.inputs) if place and name)
                return AxisFlow(x.builder.op(site.op_type, x, *weights, **site.attributes), tuple(axes))
        raise _fixed_by(site, wanted)

    def _longer_slice(self, site: Site, wanted: Mapping[int, Axis], axes: list[Axis]) -> AxisFlow:
        """The first rows of a table of positions, as many as there are tokens."""
        cut, starts, ends = sliced_axes(site), site.numbers(1), site.numbers(2)
        table = self._flows.of(site.input_name())
        is_cut_from_fixed = all(axis in cut and not is_free(table.axes[axis]) for axis in wanted)
        if not starts or not ends or min(starts) < 0 or set(site.numbers(4) or [1]) != {1} or not is_cut_from_fixed:
            raise _fixed_by(site, wanted)
        targets, builder = self._flows.targets, self._flows.targets.builder
        new = [
            start + new_length(wanted[axis]) if axis in wanted else end
            for axis, start, end in zip(cut, starts, ends, strict=True)
        ]
        bounds = (targets.vector(sizes) for sizes in (starts, new, cut))
        return AxisFlow(builder.op("Slice", self._flows.operand(site, 0), *bounds), tuple(axes))


def _axis_before(site: Site, axis: int, wanted: Mapping[int, Axis]) -> int:
    """The input axis that a reshape passes on, whole, as this one."""
    before, after = shape(site), site.output_shape() or ()
    for place, length in enumerate(before):
        if length == after[axis] and multiply(before[:place]) == multiply(after[:axis]):
            return place
    raise _fixed_by(site, wanted)


def _made_for(axis: int, lengths: Axis) -> str:
    return f"was made for a length of {old_length(lengths)} on axis {axis}"


def _fixed_by(site: Site, wanted: Mapping[int, Axis]) -> SiteError:
    axis, lengths = next(iter(wanted.items()))
    return SiteError(site, f"it fixes axis {axis} at {old_length(lengths)}, but a later node needs it dynamic")
