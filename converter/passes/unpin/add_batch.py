"""Turn a model for one sample into one for a batch, as `vmap` does for a function.

A batch of 1 leaves no trace: exporters and simplifiers move it about, or drop it. So nothing is guessed about where
it was. Each tensor gets the batch wherever that is cheapest, and it is moved before a node that would mix the samples.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from converter.graph.builder import Array
from converter.graph.editor import CountedChange, Editor
from converter.graph.formulas import OutOfReach
from converter.passes.unpin.batched import FRONT, Batched, Mover, Place
from converter.passes.unpin.batched_lookups import LOOKUPS
from converter.passes.unpin.mixing import shared_statistic
from converter.passes.unpin.noise import draws_noise
from converter.passes.unpin.quantisers import QUANTISERS
from shapeinf.axes import REGROUPING, Axes, Label, axes_of, listed_axes, output_shape, reduced_axes, shape, sliced_axes
from shapeinf.dims.expr import Size, Symbol, multiply
from shapeinf.graph.order import reads_of
from shapeinf.likeness import Likeness
from shapeinf.sites import Body, Site, SiteError, sizes_of
from shapeinf.values import formula_of

_TARGETS = CountedChange("shape operand", "rewritten", "a batch of 1 was hard-coded there")
_QUANTISED = CountedChange("quantised node", "rewritten", "each sample needs its own scale and zero point")


def add_batch(editor: Editor, name: str, axes: Mapping[str, int], is_batch: bool) -> None:
    """`axes` gives the axis of each input that grows. Each output, also of a branch, must come from an Identity.

    Unless the user said that it `is_batch`, no node may act along the axis: its entries may have been meant to meet.
    """
    graph, batch = editor.inference.graph, Symbol(name, 0).expr
    shapes = {name: sizes_of(graph.tensor(name)) or () for name in graph.input_names}
    fed = {name: Place(axis) for name, axis in axes.items()}
    shapes |= {name: place.stored_shape(shapes[name], batch) for name, place in fed.items()}
    batching = _Batching(_Job(editor, name, batch, shapes, is_batch), graph, fed)
    for site, x in batching.results().items():
        if x.place is not None:
            batching.finish(site, _place_in_output(x, next(iter(axes.values()))) if is_batch else x.place)
    for input_name, axis in axes.items():
        editor.declare_dim(input_name, axis, name)


class _Job(NamedTuple):
    editor: Editor
    name: str
    batch: Size
    inputs: Mapping[str, tuple[Size, ...]]
    is_batch: bool


class _Step(NamedTuple):
    """How a node took the batch where its operands had it."""

    places: Sequence[Place | None]
    """Of its outputs."""
    targets: Mapping[int, Array]
    """Its new shape operands."""


class _Batching:
    """Of the main graph, or of one branch."""

    def __init__(self, job: _Job, body: Body, outer: Mapping[str, Place]) -> None:
        self._job, self._editor, self._body = job, job.editor, body
        self._places = dict(outer)
        self._mover = Mover(job.editor, body, job.inputs, job.batch)
        self._likeness, self._steps = Likeness(), dict[Hashable, _Step]()
        self._targets: dict[int, Array] = {}
        """The new shape operands of the node at hand."""

    def results(self) -> dict[Site, Batched]:
        """Edits all nodes but the Identity of each output, and gives what each of those would read."""
        results = {}
        for site in self._body.sites:
            if site.output_name() in self._body.output_names:
                if site.body.owner or site.input_name() in self._places:
                    results[site] = self._operand(site, 0)
            elif not self._places.keys().isdisjoint(reads_of(site.node)) or _has_noise(site):
                try:
                    self._take(site)
                except OutOfReach as error:
                    raise SiteError(
                        site, "its shape is data-dependent, and can differ from sample to sample"
                    ) from error
        return results

    def finish(self, identity: Site, place: Place) -> None:
        self._feed(identity, 0, self._mover.moved(self._operand(identity, 0), place).array)

    def _take(self, site: Site) -> None:
        """A node that is like an earlier one fares as that did, unless it took more than new shape operands."""
        key = self._likeness.key(site), *map(self._places.get, site.node.inputs)
        if step := self._steps.get(key):
            self._places.update(
                (name, place) for name, place in zip(site.node.outputs, step.places, strict=True) if place
            )
        else:
            self._targets, edits = {}, self._editor.edit_count
            self._visit(site)
            step = _Step([*map(self._places.get, site.node.outputs)], self._targets)
            if self._editor.edit_count == edits:
                self._steps[key] = step
        for position, target in step.targets.items():
            self._editor.set_input(site, position, target, _TARGETS)

    def _visit(self, site: Site) -> None:
        if site.operator == "If" and site.input_name() not in self._places:
            self._in_each_branch(site)
        elif site.bodies:
            raise SiteError(site, "its subgraph would have to run for each sample on its own")
        elif site.operator in ("Shape", "Size"):
            self._keep_sizes(site)
        elif site.operator in REGROUPING:
            self._regroup(site)
        elif draws_noise(site) and site.input_name() not in self._places:
            self._draw_for_each(site)
        elif site.operator in QUANTISERS and self._has_batch_in(site, QUANTISERS[site.operator][0]):
            self._quantise_each(site)
        elif statistic := shared_statistic(site):
            self._require_batch(site)
            raise SiteError(site, f"all samples would share {statistic}")
        elif not self._on_one_axis(site, axes := axes_of(site)):
            self._require_batch(site)
            self._with_batch_in_front(site, axes)

    def _require_batch(self, site: Site) -> None:
        if not self._job.is_batch:
            reason = f"it acts along {self._job.name}, which was exported at size 1"
            advice = "if that is the batch, give --batch or name the axis batch; otherwise export it larger"
            raise SiteError(site, f"{reason}; {advice}")

    def _in_each_branch(self, site: Site) -> None:
        """All samples take the same branch, and the branches leave the batch in the same place."""
        read = {name: self._places[name] for name in reads_of(site.node) if name in self._places}
        branches = {body: _Batching(self._job, body, read) for body in site.bodies.values()}
        results = {identity: x for branch in branches.values() for identity, x in branch.results().items()}
        for position in range(len(site.node.outputs)):
            ends = [body.producer(body.output_names[position]) for body in branches]
            if len(identities := [end for end in ends if end in results and end]) < len(ends):
                raise SiteError(site, "one of its branches returns a value that it does not compute")
            places = {results[identity].place for identity in identities}
            if places == {None} or not site.output_name(position):
                continue
            if len(places - {None}) > 1:
                self._require_batch(site)
            place = next(filter(None, places)) if len(places - {None}) == 1 else FRONT
            for identity in identities:
                branches[identity.body].finish(identity, place)
            self._gives(site, position, place)

    def _draw_for_each(self, site: Site) -> None:
        self._require_batch(site)
        x = self._operand(site, 0)
        place = Place(0) if site.op_type == "Multinomial" or x.shape[:1] == (1,) else FRONT
        self._feed(site, 0, self._mover.moved(x, place).array)
        self._all_give(site, place)

    def _has_batch_in(self, site: Site, positions: Sequence[int]) -> bool:
        return any(site.input_name(position) in self._places for position in positions)

    def _quantise_each(self, site: Site) -> None:
        self._require_batch(site)
        operands = {position: self._operand(site, position) for position, name in enumerate(site.node.inputs) if name}
        self._editor.replace(site, QUANTISERS[site.operator][1](self._mover, site, operands), _QUANTISED)
        self._all_give(site, FRONT)

    def _all_give(self, site: Site, place: Place) -> None:
        for position, name in enumerate(site.node.outputs):
            if name:
                self._gives(site, position, place)

    def _operand(self, site: Site, position: int) -> Batched:
        place = self._places.get(site.input_name(position))
        return Batched(self._editor.input(site, position), shape(site, position), place)

    def _feed(self, site: Site, position: int, array: Array) -> None:
        if array.value is not None or array.name != site.input_name(position):
            self._editor.set_input(site, position, array, None)

    def _retarget(self, site: Site, position: int, target: Array) -> None:
        if target.value is None or target.value.tolist() != site.numbers(position):
            self._targets[position] = target

    def _gives(self, site: Site, position: int, place: Place) -> None:
        self._places[site.output_name(position)] = place

    def _keep_sizes(self, site: Site) -> None:
        """What the graph computes from a shape goes on describing one sample."""
        output, targets = site.output(), self._mover.targets
        assert output is not None
        sizes = targets.vector([formula_of(element) for element in output.symbolic_elements])
        self._editor.replace(site, [sizes if output.rank else targets.reshaped(sizes, [1], [])], None)

    def _regroup(self, site: Site) -> None:
        x, after = self._operand(site, 0), output_shape(site)
        if x.place is None:
            raise SiteError(site, "its shape is data-dependent, and can differ from sample to sample")
        if (place := _place_after_reshape(x, after) if self._job.is_batch else _same_axis_after(site, x)) is None:
            self._require_batch(site)
            x = self._mover.moved(x, Place(0))
            place = _place_after_reshape(x, after) or FRONT
        batch, targets = self._mover.batch, self._mover.targets
        before, wanted = x.stored_shape(batch), place.stored_shape(after, batch)
        if site.op_type == "Reshape":
            self._feed(site, 0, x.array)
            self._retarget(site, 1, targets.for_reshape(before, wanted))
            if site.attribute("allowzero"):
                self._editor.set_attribute(site, "allowzero", None)
        elif x.place == place == Place(0) and _leaves_first_axis(site):
            self._feed(site, 0, x.array)
        else:
            self._editor.replace(site, [targets.reshaped(x.array, before, wanted)], None)
        self._gives(site, 0, place)

    def _on_one_axis(self, site: Site, axes: Axes) -> bool:
        """Put the batch on an axis that the node only passes through. False if it has none."""
        for position, name in enumerate(site.node.inputs):
            if name in self._places and position not in axes.inputs:
                raise SiteError(site, f"its input '{name}' would differ from sample to sample")
        operands = {position: self._operand(site, position) for position in axes.inputs}
        choices = _choices(site, axes, operands)
        if not self._job.is_batch:
            held = {*choices[: sum(x.place is not None for x in operands.values())]}
            choices = [*held] if len(held) == 1 else []
        choice = next((choice for choice in choices if _can_carry(site, axes, operands, choice[0])), None)
        if choice is None:
            return False
        label, is_minor = choice
        for position, x in operands.items():
            labels = axes.inputs[position]
            if label in labels and (x.place is not None or not axes.broadcasts):
                self._feed(site, position, self._mover.moved(x, Place(labels.index(label), is_minor)).array)
        for position, labels in enumerate(axes.outputs):
            if site.output_name(position):
                self._gives(site, position, Place(labels.index(label), is_minor))
        self._rewrite_sizes(site)
        return True

    def _with_batch_in_front(self, site: Site, axes: Axes) -> None:
        operands = {position: self._operand(site, position) for position in axes.inputs}
        if site.operator in LOOKUPS and (result := LOOKUPS[site.operator](self._mover, site, operands)) is not None:
            self._editor.replace(site, [result], None)
        elif axes.broadcasts and (site.op_type != "MatMul" or min(len(x.shape) for x in operands.values()) > 1):
            rank = max(len(output_shape(site)), *(len(x.shape) for x in operands.values()))
            for position, x in operands.items():
                if x.place is not None:
                    self._feed(site, position, self._mover.moved(x, FRONT, rank).array)
        else:
            self._shift_axes(site)
            for position, x in operands.items():
                is_shared = site.op_type == "Gather" and position == 1
                self._feed(site, position, x.array if is_shared else self._mover.moved(x, FRONT).array)
        self._all_give(site, FRONT)
        self._rewrite_sizes(site)

    def _shift_axes(self, site: Site) -> None:
        editor, rank, builder = self._editor, len(shape(site)), self._mover.targets.builder

        def set_axes(position: int, axes: Sequence[int]) -> None:
            if site.schema and "axes" in site.schema.attribute_types:
                editor.set_attribute(site, "axes", [axis + 1 for axis in axes])
            else:
                self._feed(site, position, builder.array([axis + 1 for axis in axes], np.int64))

        if site.op_type.startswith("Reduce"):
            set_axes(1, reduced_axes(site))
        elif site.op_type == "Slice":
            set_axes(3, sliced_axes(site))
        elif site.op_type == "CumSum" and (axis := site.numbers(1)):
            self._feed(site, 1, builder.array(axis[0] % rank + 1, np.int64))
        elif site.op_type == "Tile":
            self._feed(site, 1, builder.joined([builder.array([1], np.int64), editor.input(site, 1)]))
        elif site.op_type == "OneHot":
            editor.set_attribute(site, "axis", site.attribute("axis") % (rank + 1) + 1)
        elif site.attribute("axis") is not None:
            editor.set_attribute(site, "axis", site.attribute("axis") % rank + 1)
        elif site.op_type != "Trilu":
            raise SiteError(site, "it has no axis left to use as the batch")

    def _rewrite_sizes(self, site: Site) -> None:
        targets, batch = self._mover.targets, self._mover.batch
        if site.op_type not in ("AffineGrid", "Expand", "Resize"):
            return
        single = output_shape(site)
        after = self._places[site.output_name()].stored_shape(single, batch)
        if site.op_type == "Expand":
            kept = [1] * (len(single) - len(shape(site))) + [*shape(site)]
            grown = [1 if old == new else new for old, new in zip(kept, single, strict=True)]
            self._retarget(site, 1, targets.vector([1] * (len(after) - len(grown)) + grown))
        elif site.op_type == "Resize" and site.input_name(3) and shape(site, 3) != (0,):
            if 0 in (axes := [axis % len(after) for axis in site.attribute("axes") or range(len(after))]):
                self._retarget(site, 3, targets.vector([after[axis] for axis in axes]))
        elif site.op_type == "AffineGrid":
            self._retarget(site, 1, targets.vector([after[0], 1, *after[1:-1]]))


def _has_noise(site: Site) -> bool:
    return draws_noise(site) or any(
        draws_noise(inner) for body in site.bodies.values() for inner in body.nested_sites()
    )


def _place_in_output(x: Batched, usual_axis: int) -> Place:
    """On an axis of length 1, if possible where the inputs have it. Otherwise the samples follow one another."""
    assert x.place is not None
    wanted = (usual_axis, x.place.axis, *range(len(x.shape)))
    axis = next((axis for axis in wanted if axis is not None and x.shape[axis : axis + 1] == (1,)), 0)
    return Place(axis) if x.shape else FRONT


def _choices(site: Site, axes: Axes, operands: Mapping[int, Batched]) -> list[tuple[Label, bool]]:
    """Where the operands have the batch now, and then the other axes, those of length 1 first."""
    held = [
        (axes.inputs[position][x.place.axis], x.place.is_minor)
        for position, x in operands.items()
        if x.place is not None and x.place.axis is not None
    ]
    position = next(position for position, labels in enumerate(axes.outputs) if site.output_name(position))
    lengths = dict(zip(axes.outputs[position], output_shape(site, position), strict=True))
    return [*held, *((label, False) for label in sorted(lengths, key=lambda label: lengths[label] != 1))]


def _can_carry(site: Site, axes: Axes, operands: Mapping[int, Batched], label: Label) -> bool:
    outputs = [(position, labels) for position, labels in enumerate(axes.outputs) if site.output_name(position)]
    if label in axes.mixed or any(label not in labels for _, labels in outputs):
        return False
    position, labels = outputs[0]
    length = output_shape(site, position)[labels.index(label)]
    for position, x in operands.items():
        own = dict(zip(axes.inputs[position], x.shape, strict=True)).get(label)
        # An operand without the batch is repeated for it, or else has to broadcast along the axis.
        fits = own == length if x.place is not None else not axes.broadcasts or own in (None, 1)
        if not fits:
            return False
    return True


def _place_after_reshape(x: Batched, after: Sequence[Size]) -> Place | None:
    """A reshape keeps the order of elements, so as many stay before the batch. None if that is inside an axis."""
    assert x.place is not None
    if not after:
        return FRONT
    outer = multiply(x.shape[: x.place.gap])
    gaps = [gap for gap in range(len(after) + 1) if multiply(after[:gap]) == outer]
    if len(gaps) > 1:
        return Place(x.place.axis if x.place.axis in gaps[:-1] else gaps[0])
    if not gaps:
        return None
    # The last axis is usually the one that the next node mixes.
    return Place(gaps[0] - 1, is_minor=True) if gaps[0] and gaps[0] >= len(after) - 1 else Place(gaps[0])


def _same_axis_after(site: Site, x: Batched) -> Place | None:
    """Where a regrouping node puts the very axis that `x` has the batch on. None if it is gone, or may be elsewhere."""
    assert x.place is not None and x.place.axis is not None
    axis, after = x.place.axis, output_shape(site)
    if site.op_type == "Flatten":
        first = len(x.shape[: site.attribute("axis")])
        is_outermost = multiply(x.shape[first * (axis >= first) : axis]) == 1
        return Place(int(axis >= first)) if is_outermost else None
    if site.op_type == "Unsqueeze":
        added = listed_axes(site, 1, len(after)) or ()
        return Place([place for place in range(len(after)) if place not in added][axis])
    if site.op_type == "Squeeze":
        gone = listed_axes(site, 1, len(x.shape)) or [place for place, size in enumerate(x.shape) if size == 1]
        return None if axis in gone else Place(axis - sum(place < axis for place in gone))
    outer = multiply(x.shape[:axis])
    places = [place for place in range(len(after)) if multiply(after[:place]) == outer]
    units = [place for place in places if after[place] == 1]
    if len(units) > 1:
        return Place(0) if axis == 0 and after[1:2] == x.shape[1:2] else None
    if units:
        return Place(units[0]) if x.shape[axis] != 1 or 1 not in x.shape[max(axis - 1, 0) : axis] else None
    return Place(places[0]) if places and (axis == 0 or x.shape[axis] != 1) else None


def _leaves_first_axis(site: Site) -> bool:
    if site.op_type == "Flatten":
        return site.attribute("axis") not in (0, -len(shape(site)))
    rank = max(len(shape(site)), len(output_shape(site)))
    axes = site.numbers(1) or site.attribute("axes")
    return bool(axes) and all(axis % rank for axis in axes)
