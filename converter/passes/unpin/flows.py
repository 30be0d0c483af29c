"""The new graph while free axes are followed through it: each tensor's axes, the edits, and the readings taken."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from converter.change import Change
from converter.graph.builder import Array
from converter.graph.editor import Editor
from converter.passes.unpin.factors import Axis, AxisFlow, fixed, is_free, new_length, old_length
from converter.passes.unpin.readings import CONSTANT, Answers, Question, Reading, Topic
from converter.passes.unpin.targets import Targets
from shapeinf.dims.expr import Size
from shapeinf.inference import Inference
from shapeinf.replay import SizeReplay
from shapeinf.sites import Body, Site, SiteError, sizes_of

T = TypeVar("T")


class Flows:
    def __init__(
        self,
        editor: Editor,
        unfolded: Inference,
        inputs: Mapping[str, Sequence[Axis]],
        answers: Answers,
        picks: Mapping[Topic, int],
        unjoined: Collection[tuple[Site, int]],
    ) -> None:
        """`unfolded` is of the graph before its sizes became constants. `picks` says which readings to try."""
        self.editor, self.body = editor, editor.inference.graph
        self._answers, self._picks = answers, picks
        self.axes: dict[str, tuple[Axis, ...]] = {}
        """Those of each tensor that has a free one."""
        self._merges: dict[tuple[Size, Size], Axis] = {}
        self._parts: dict[tuple[Size, Size], list[tuple[Axis, ...]]] = {}
        self._sizes = SizeReplay(unfolded, lambda name: self.of(name).shape if self.is_free(name) else None)
        self.shapes: dict[tuple[Axis, ...], str] = {}
        """The first tensor of each shape that has a free axis."""
        self.operands: dict[Site, dict[int, Array]] = {}
        """What nodes read in place of their old inputs."""
        self.replacements: dict[Site, AxisFlow] = {}
        self.changes: list[Change] = []
        self.taken: dict[Topic, tuple[Question, Reading[Any]]] = {}
        self.answered = set[Topic]()
        """Those of them that the user decided."""
        self.offered: dict[Site, set[str]] = {}
        self.clashes = 0
        """How often a node joins free axes whose lengths have different formulas."""
        self.repeated = set[tuple[Site, int]]()
        """The axes that an Expand or a Tile gives the length of a free one, until a later node frees them."""
        self.unjoined = unjoined
        """Those of them that an earlier walk found no such node for."""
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

    def record(self, name: str, axes: Sequence[Axis]) -> None:
        if any(map(is_free, axes)):
            self.axes[name] = merged = tuple(map(self._as_merged, axes))
            self.shapes.setdefault(merged, name)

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

    def lengths_of(self, old: Size) -> Iterator[tuple[str, Size]]:
        """The free axes so far that had this length, in words and with their formulas. Each formula comes once."""
        found: dict[Size, str] = {}
        for axes, name in self.shapes.items():
            for place, axis in enumerate(axes):
                if is_free(axis) and old_length(axis) == old:
                    found.setdefault(new_length(axis), f"the length of axis {place} of '{name}'")
        return ((text, length) for length, text in found.items())

    def computed(self, site: Site, position: int) -> Sequence[Any]:
        """For each element of an operand, the formula by which the file computes it from a free axis, or else None."""
        return self._sizes.formulas(site.input_name(position)) or [None] * len(site.numbers(position) or ())

    def feed(self, site: Site, position: int, array: Array) -> None:
        self.operands.setdefault(site, {})[position] = array

    def operand(self, site: Site, position: int) -> Array:
        return self.operands.get(site, {}).get(position) or self.editor.input(site, position)

    def choose(self, site: Site, what: str, readings: Sequence[Reading[T]], changes_shapes: bool = True) -> T:
        """The reading that the user gave, or else the one to try. Their values must compare with `==`."""
        keys = self._answers.read.get(site.node.name, ())
        self.offered.setdefault(site, {CONSTANT}).update(reading.key for reading in readings)
        asked = next((reading for reading in readings if reading.key in keys), None)
        distinct: list[Reading[T]] = []
        for reading in readings:
            if all(reading.value != other.value for other in distinct):
                distinct.append(reading)
        if len(distinct) == 1:
            return distinct[0].value
        question = Question(site, what, distinct, changes_shapes)
        taken = asked or distinct[min(self._picks.get(question.topic, 0), len(distinct) - 1)]
        self.taken[question.topic] = question, taken
        if asked:
            self.answered.add(question.topic)
        return taken.value

    def refuse_unknown_keys(self) -> None:
        for site, keys in self.offered.items():
            for key in sorted(set(self._answers.read.get(site.node.name, ())) - keys):
                raise SiteError(site, f"it has no reading '{key}'; choose from {', '.join(sorted(keys))}")

    def is_kept(self, site: Site) -> bool:
        return CONSTANT in self._answers.read.get(site.node.name, ())

    def refuse_unless_kept(self, site: Site, reason: str) -> None:
        """For a constant whose other reading cannot be written."""
        if not self.is_kept(site):
            raise SiteError(site, f"{reason}; if it should stay fixed, give --keep {site.node.name}")
