"""The new graph while free axes are followed through it: each tensor's axes, the edits, and the readings taken."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from converter.change import Change
from converter.graph.builder import Array
from converter.graph.editor import Editor
from converter.graph.folding import FOLDS, folded
from converter.passes.unpin.factors import Axis, AxisFlow, fixed, is_free, new_length, old_length
from converter.passes.unpin.readings import CONSTANT, Answers, Doubt, Question, Reading, Topic, as_constant, numbered
from converter.passes.unpin.targets import Targets
from shapeinf.dims.expr import Expr, Size, Source, Symbol, sources_of, symbols_of
from shapeinf.graph.nodes import Node
from shapeinf.inference import Inference
from shapeinf.replay import SizeReplay
from shapeinf.sites import Body, Site, SiteError, sizes_of
from shapeinf.values import NumpyArray, formula_of, is_from_data

T = TypeVar("T")
NewAxes = Mapping[tuple[Site, int], str | None]
"""The axes that nodes add with the length of a free one, each with the one that a later node joins it to, in words."""

_MAX_DEPTH, _MOST_ELEMENTS = 50, 2**22


def is_data(site: Site, position: int) -> bool:
    return is_from_data(site.input(position))


def written_sizes(site: Site, position: int) -> list[Any]:
    """An operand's numbers, with formulas among them if the model has dynamic dims already. Empty if one is unknown."""
    if (numbers := site.numbers(position)) is not None:
        return numbers
    sizes = [*map(formula_of, tensor.symbolic_elements)] if (tensor := site.input(position)) else []
    is_known = all(isinstance(size, int | Expr) and sources_of(size) <= {Source.INPUT} for size in sizes)
    return sizes if is_known else []


class Flows:
    def __init__(
        self,
        editor: Editor,
        unfolded: Inference,
        inputs: Mapping[str, Sequence[Axis]],
        batch: Symbol | None,
        answers: Answers,
        picks: Mapping[Topic, int],
        earlier: NewAxes,
    ) -> None:
        """`unfolded` is of the graph before its sizes became constants. `picks` says which readings to try."""
        self.editor, self.body, self.batch = editor, editor.inference.graph, batch
        self._unfolded, self._answers, self._picks = unfolded, answers, picks
        self.axes: dict[str, tuple[Axis, ...]] = {}
        """Those of each tensor that has a free one."""
        self._merges: dict[tuple[Size, Size], Axis] = {}
        self._parts: dict[tuple[Size, Size], list[tuple[Axis, ...]]] = {}
        self._sizes = SizeReplay(unfolded, self._new_shape)
        self.shapes: dict[tuple[Axis, ...], str] = {}
        """The first tensor of each shape that has a free axis."""
        self.operands: dict[Site, dict[int, Array]] = {}
        """What nodes read in place of their old inputs."""
        self.replacements: dict[Site, AxisFlow] = {}
        self.changes: list[Change] = []
        self.taken: dict[Topic, tuple[Question, Reading[Any]]] = {}
        self.answered = set[Topic]()
        """Those of them that the user decided."""
        self._offered: dict[Site, set[str]] = {}
        self._asked: dict[Site, dict[str, int]] = {}
        """The number of each question about a node."""
        self.clashes = 0
        """How often a node joins free axes whose lengths have different formulas."""
        self.new_axes: dict[tuple[Site, int], str | None] = {}
        self._options: dict[tuple[Site, int], Sequence[tuple[str, Axis]]] = {}
        self._earlier = earlier
        self._values: dict[str, NumpyArray | None] = {}
        identities = filter(None, map(self.body.producer, self.body.output_names))
        self._outputs = {identity.input_name(): identity.output_name() for identity in identities}
        """The names by which the user knows the values that were renamed for an Identity."""
        for name, axes in inputs.items():
            self.record(name, axes)
        self.input_axes = list(dict.fromkeys(axis for axes in inputs.values() for axis in axes if is_free(axis)))
        self._inputs = {name: self.of(name).shape for name in self.body.input_names}
        self.targets = Targets(editor.builder(self.body), self._inputs)

    @contextmanager
    def inside(self, branch: Body) -> Iterator[None]:
        """New nodes go into the branch, and its tensors are forgotten afterwards."""
        outer = self.body, self.targets, self.axes, self.shapes
        self.body, self.targets = branch, Targets(self.editor.builder(branch), self._inputs)
        self.axes, self.shapes = dict(self.axes), dict(self.shapes)
        yield
        self.body, self.targets, self.axes, self.shapes = outer

    def of(self, name: str) -> AxisFlow:
        axes = self.axes.get(name) or tuple(map(fixed, sizes_of(self.body.tensor(name)) or ()))
        return AxisFlow(self.editor.value(self.body, name), axes)

    def is_free(self, name: str) -> bool:
        return name in self.axes

    def _new_shape(self, name: str) -> Sequence[Size] | None:
        """By the name from before the outputs got their Identities."""
        name = next((inner for inner, output in self._outputs.items() if output == name), name)
        return self.of(name).shape if self.is_free(name) else None

    def record(self, name: str, axes: Sequence[Axis]) -> None:
        if any(map(is_free, axes)):
            self.axes[name] = merged = tuple(map(self._as_merged, axes))
            self.shapes.setdefault(merged, self._outputs.get(name, name))

    def _as_merged(self, axis: Axis) -> Axis:
        """An axis that is cut down to what a merge gave, such as the patches after a class token, has its factors."""
        if len(axis) > 1:
            self._merges[old_length(axis), new_length(axis)] = axis
            return axis
        return self._merges.get(axis[0], axis) if is_free(axis) else axis

    def record_parts(self, whole: Axis, parts: tuple[Axis, ...]) -> None:
        known = self._parts.setdefault((old_length(whole), new_length(whole)), [])
        if parts not in known and any(map(is_free, parts)) and len(parts) > 1:
            known.insert(0, parts)

    def parts_of(self, axis: Axis) -> Sequence[tuple[Axis, ...]]:
        """The ways in which a Concat has made an axis of this length, the latest first."""
        return self._parts.get((old_length(axis), new_length(axis)), ())

    def axes_of_length(self, old: Size) -> list[tuple[str, Axis]]:
        """The free axes so far that had this length, each with its name in words. Each formula comes once."""
        found: dict[Size, tuple[str, Axis]] = {}
        for axes, name in self.shapes.items():
            for place, axis in enumerate(axes):
                if is_free(axis) and old_length(axis) == old:
                    found.setdefault(new_length(axis), (f"the length of axis {place} of '{name}'", axis))
        return list(found.values())

    def lengths_of(self, old: Size) -> list[tuple[str, Size]]:
        return [(text, new_length(axis)) for text, axis in self.axes_of_length(old)]

    def is_batch(self, length: Size) -> bool:
        return symbols_of(length) == {self.batch}

    def computed(self, site: Site, position: int) -> Sequence[Any]:
        """For each element of an operand, the formula by which the file computes it from a free axis, or else None."""
        before = self._unfolded_nodes.get(id(site.node.proto))
        name = before.inputs[position] if before else self._outputs.get(site.input_name(position), "")
        return self._sizes.formulas(name) or [None] * len(written_sizes(site, position))

    def computed_shape(self, site: Site) -> Sequence[Size] | None:
        """That of a node's output, if the file computes it from the length of a free axis."""
        before = self._unfolded_nodes.get(id(site.node.proto))
        return self._sizes.shape(before.outputs[0]) if before else None

    @cached_property
    def _unfolded_nodes(self) -> dict[int, Node]:
        """They have the names from before folding, which gives equal numbers one."""
        return {id(site.node.proto): site.node for site in self._unfolded.sites()}

    def value(self, name: str, depth: int = _MAX_DEPTH) -> NumpyArray | None:
        """That of a constant, also if it was too large to be folded."""
        if name not in self._values:
            stored = self.body.stored(name)
            self._values[name] = self._folded(name, depth) if stored is None and depth else stored
        return self._values[name]

    def _folded(self, name: str, depth: int) -> NumpyArray | None:
        site, tensor = self.body.producer(name), self.body.tensor(name)
        if not site or site.operator not in FOLDS or not tensor or tensor.from_data or self.is_free(name):
            return None
        if tensor.known_shape is None or not tensor.shape.holds_at_most(_MOST_ELEMENTS):
            return None
        given = [self.value(read, depth - 1) for read in site.node.inputs]
        value = folded(site.operator, given, site.attributes) if all(array is not None for array in given) else None
        with np.errstate(all="ignore"):
            return None if value is None else value.astype(self.of(name).array.dtype)

    def new_axis(self, site: Site, axis: int, alike: Sequence[tuple[str, Axis]], changes_shapes: bool = True) -> Axis:
        """What an axis that the node adds stands for; nothing if it is fixed. The first walk waits for a later node."""
        if (site, axis) not in self._earlier:
            self.new_axes[site, axis], self._options[site, axis] = None, alike
            return ()
        if (joined := self._earlier[site, axis]) is not None:
            return dict(alike).get(joined, ())
        lengths = site.output_shape() or ()
        # Of two sides of one length, the likelier is the one that lies as far from the last axis.
        in_place = {axes[axis - len(lengths)] for axes in self.shapes if len(axes) >= len(lengths) - axis}
        readings = [*numbered("length", sorted(alike, key=lambda option: option[1] not in in_place)), as_constant(())]
        what = f"the length {lengths[axis]} of axis {axis}"
        return self.choose(site, what, readings, changes_shapes)

    def join(self, site: Site, axis: int, lengths: Axis) -> None:
        """A later node has shown what a new axis is. If it is one of data, its other readers must get that too."""
        if (site, axis) in self.new_axes:
            del self.new_axes[site, axis]
            for text, option in self._options[site, axis] if is_from_data(site.output()) else ():
                if new_length(option) == new_length(lengths):
                    self.new_axes[site, axis] = text

    def feed(self, site: Site, position: int, array: Array) -> None:
        self.operands.setdefault(site, {})[position] = array

    def feed_sizes(self, site: Site, position: int, sizes: Sequence[Any]) -> None:
        vector = self.targets.vector(sizes, site.dtype(position) or np.int64)
        self.feed(site, position, vector if site.shape(position) else self.targets.reshaped(vector, [1], []))

    def operand(self, site: Site, position: int) -> Array:
        return self.operands.get(site, {}).get(position) or self.editor.input(site, position)

    def choose(self, site: Site, what: str, readings: Sequence[Reading[T]], changes_shapes: bool = True) -> T:
        """The reading that the user gave, or else the one to try. Their values must compare with `==`."""
        offered = self._offered.setdefault(site, {CONSTANT})
        offered.update(reading.key for reading in readings)
        distinct: list[Reading[T]] = []
        for reading in readings:
            if all(reading.value != other.value for other in distinct):
                distinct.append(reading)
        if len(distinct) == 1:
            return distinct[0].value
        numbers = self._asked.setdefault(site, {})
        question = Question(site, what, distinct, changes_shapes, numbers.setdefault(what, len(numbers) + 1))
        offered.update(map(question.own_key, readings))
        keys = self._answers.read.get(site.node.name, ())
        given = [reading for reading in readings if question.own_key(reading) in keys]
        given += [reading for reading in readings if reading.key in keys]
        taken = given[0] if given else distinct[min(self._picks.get(question.topic, 0), len(distinct) - 1)]
        self.taken[question.topic] = question, taken
        if given:
            self.answered.add(question.topic)
        return taken.value

    def unanswered(self) -> list[Question]:
        questions = (question for topic, (question, _) in self.taken.items() if topic not in self.answered)
        return [replace(question, is_alone=len(self._asked[question.site]) == 1) for question in questions]

    def refuse_unknown_keys(self) -> None:
        for site, keys in self._offered.items():
            for key in sorted(set(self._answers.read.get(site.node.name, ())) - keys):
                listed = sorted(known for known in keys if ("@" in known) == ("@" in key)) or sorted(keys)
                raise SiteError(site, f"it has no reading '{key}'; choose from {', '.join(listed)}")

    def is_kept(self, site: Site) -> bool:
        return CONSTANT in self._answers.read.get(site.node.name, ())

    def refuse_unless_kept(self, site: Site, reason: str) -> None:
        """For a constant whose other reading cannot be written."""
        if not self.is_kept(site):
            raise Doubt(site, f"{reason}; if it should stay fixed, give --keep {shlex.quote(site.node.name)}")
