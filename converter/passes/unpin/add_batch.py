"""Turn a model for one sample into one for a batch, as `vmap` does for a function.

A batch of 1 leaves no trace: exporters and simplifiers move it about, or drop it. So nothing is guessed about where
it was. Each tensor gets the batch wherever that is cheapest, and it is moved before a node that would mix the samples.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import helper

from converter.graph.builder import Array
from converter.graph.editor import Editor, Routine
from converter.graph.formulas import OutOfReach
from converter.graph.splicing import delete_named
from converter.passes.unpin.batched import FRONT, Batched, Mover, Place
from converter.passes.unpin.batched_lookups import LOOKUPS
from shapeinf.axes import REGROUPING, Axes, Label, axes_of, output_shape, reduced_axes, shape, sliced_axes
from shapeinf.dims.expr import Size, Symbol, multiply
from shapeinf.graph.order import names_read
from shapeinf.sites import Site, SiteError, sizes_of
from shapeinf.values import formula_of

_TARGETS = Routine("shape operand", "rewritten", "a batch of 1 was hard-coded there")


def add_batch(editor: Editor, name: str, axes: Mapping[str, int]) -> None:
    """`axes` gives the batch axis of each input that gets one. Each graph output must come from an Identity."""
    _Batching(editor, Symbol(name, 0).expr, axes).run()
    for declared in editor.model.graph.input:
        if declared.name in axes:
            declared.type.tensor_type.shape.dim[axes[declared.name]].dim_param = name
    editor.note(None)


class _Batching:
    def __init__(self, editor: Editor, batch: Size, axes: Mapping[str, int]) -> None:
        self._editor, self._body = editor, editor.inference.graph
        self._usual_axis = next(iter(axes.values()))
        shapes = {name: sizes_of(self._body.tensor(name)) or () for name in self._body.input_names}
        self._batched = {
            name: Batched(editor.value(self._body, name), shapes[name], Place(axis)) for name, axis in axes.items()
        }
        shapes |= {name: value.stored_shape(batch) for name, value in self._batched.items()}
        self._mover = Mover(editor, shapes, batch)

    def run(self) -> None:
        for site in self._body.sites:
            if not self._batched.keys().isdisjoint(names_read(site.node.proto)):
                try:
                    self._visit(site)
                except OutOfReach as error:
                    raise SiteError(
                        site, "its shape is data-dependent, and can differ from sample to sample"
                    ) from error

    def _visit(self, site: Site) -> None:
        if site.bodies:
            raise SiteError(site, "its subgraph would have to run for each sample on its own")
        if site.output_name() in self._body.output_names:
            x = self._operand(site, 0)
            self._feed(site, 0, self._mover.moved(x, self._place_in_output(x)).array)
        elif site.operator in ("Shape", "Size"):
            self._keep_sizes(site)
        elif site.operator in REGROUPING:
            self._regroup(site)
        elif not self._on_one_axis(site, axes := axes_of(site)):
            self._with_batch_in_front(site, axes)

    def _operand(self, site: Site, position: int) -> Batched:
        plain = Batched(self._editor.input(site, position), shape(site, position), None)
        return self._batched.get(site.input_name(position), plain)

    def _feed(self, site: Site, position: int, array: Array, why: Routine | None = None) -> None:
        if array.value is not None or array.name != site.input_name(position):
            self._editor.set_input(site, position, array, why)

    def _gives(self, site: Site, position: int, place: Place) -> None:
        name = site.output_name(position)
        self._batched[name] = Batched(self._editor.value(self._body, name), output_shape(site, position), place)

    def _place_in_output(self, x: Batched) -> Place:
        """On an axis of length 1, if possible where the inputs have it. Otherwise the samples follow one another."""
        assert x.place is not None
        wanted = (self._usual_axis, x.place.axis, *range(len(x.shape)))
        axis = next((axis for axis in wanted if axis is not None and x.shape[axis : axis + 1] == (1,)), 0)
        return Place(axis) if x.shape else FRONT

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
        if (place := _place_after_reshape(x, after)) is None:
            x = self._mover.moved(x, Place(0))
            place = _place_after_reshape(x, after) or FRONT
        batch, targets = self._mover.batch, self._mover.targets
        before, wanted = x.stored_shape(batch), x._replace(shape=after, place=place).stored_shape(batch)
        if site.op_type == "Reshape":
            self._feed(site, 0, x.array)
            self._feed(site, 1, targets.for_reshape(before, wanted), _TARGETS)
            delete_named(site.node.proto.attribute, {"allowzero"})
        elif x.place == place == Place(0) and _leaves_first_axis(site):
            self._feed(site, 0, x.array)
        else:
            self._editor.replace(site, [targets.reshaped(x.array, before, wanted)], None)
        self._gives(site, 0, place)

    def _on_one_axis(self, site: Site, axes: Axes) -> bool:
        """Put the batch on an axis that the node only passes through. False if it has none."""
        for position, name in enumerate(site.node.inputs):
            if name in self._batched and position not in axes.inputs:
                raise SiteError(site, f"its input '{name}' would differ from sample to sample")
        operands = {position: self._operand(site, position) for position in axes.inputs}
        choices = _choices(site, axes, operands)
        if (
            choice := next((choice for choice in choices if _can_carry(site, axes, operands, choice[0])), None)
        ) is None:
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
        for position in range(len(axes.outputs)):
            if site.output_name(position):
                self._gives(site, position, FRONT)
        self._rewrite_sizes(site)

    def _shift_axes(self, site: Site) -> None:
        proto, rank, builder = site.node.proto, len(shape(site)), self._mover.targets.builder

        def set_attribute(name: str, value: int | list[int]) -> None:
            delete_named(proto.attribute, {name})
            proto.attribute.append(helper.make_attribute(name, value))

        def set_axes(position: int, axes: Sequence[int]) -> None:
            if site.schema and "axes" in site.schema.attribute_types:
                set_attribute("axes", [axis + 1 for axis in axes])
            else:
                self._feed(site, position, builder.array([axis + 1 for axis in axes], np.int64))

        if site.op_type.startswith("Reduce"):
            set_axes(1, reduced_axes(site))
        elif site.op_type == "Slice":
            set_axes(3, sliced_axes(site))
        elif site.op_type == "CumSum" and (axis := site.numbers(1)):
            self._feed(site, 1, builder.array(axis[0] % rank + 1, np.int64))
        elif site.op_type == "Tile":
            self._feed(site, 1, builder.joined([builder.array([1], np.int64), self._editor.input(site, 1)]))
        elif site.attribute("axis") is not None:
            set_attribute("axis", site.attribute("axis") % rank + 1)
        elif site.op_type != "Trilu":
            raise SiteError(site, "it has no axis left to use as the batch")

    def _rewrite_sizes(self, site: Site) -> None:
        targets, batch = self._mover.targets, self._mover.batch
        result = self._batched[site.output_name()] if site.output_name() else None
        if result is None:
            return
        after = result.stored_shape(batch)
        if site.op_type == "Expand":
            kept = [1] * (len(result.shape) - len(shape(site))) + [*shape(site)]
            grown = [1 if old == new else new for old, new in zip(kept, result.shape, strict=True)]
            self._feed(site, 1, targets.vector([1] * (len(after) - len(grown)) + grown), _TARGETS)
        elif site.op_type == "Resize" and site.input_name(3) and shape(site, 3) != (0,):
            if 0 in (axes := [axis % len(after) for axis in site.attribute("axes") or range(len(after))]):
                self._feed(site, 3, targets.vector([after[axis] for axis in axes]), _TARGETS)
        elif site.op_type == "AffineGrid":
            self._feed(site, 1, targets.vector([after[0], 1, *after[1:-1]]), _TARGETS)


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
        if own != length if x.place is not None else axes.broadcasts and own not in (None, 1):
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


def _leaves_first_axis(site: Site) -> bool:
    if site.op_type == "Flatten":
        return site.attribute("axis") not in (0, -len(shape(site)))
    rank = max(len(shape(site)), len(output_shape(site)))
    axes = site.numbers(1) or site.attribute("axes")
    return bool(axes) and all(axis % rank for axis in axes)
