"""Follow where each free axis lies through the graph, and rewrite the constants that stand for its length.

Nothing is matched by value: a height of 8 and 8 channels are told apart by where their factors lie.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from converter.change import Change, change_at
from converter.graph.builder import Array
from converter.graph.editor import CountedChange, Editor
from converter.graph.formulas import OutOfReach
from converter.passes.unpin.branches import follow_branches
from converter.passes.unpin.deciding import Attempt, Picks, decided
from converter.passes.unpin.factors import Axis, AxisFlow, Factor, fixed, is_free, new_length, old_length, regrouped
from converter.passes.unpin.flows import Flows, NewAxes, is_data
from converter.passes.unpin.folding import FROM_SIZES
from converter.passes.unpin.lone_axes import added_axes, may_add_axes, widen_output
from converter.passes.unpin.lookups import indexed_axes
from converter.passes.unpin.margins import filled_parts
from converter.passes.unpin.numbers import ARITHMETIC, Numbers
from converter.passes.unpin.offsets import flat_offsets
from converter.passes.unpin.positions import FEW, NewSizes
from converter.passes.unpin.readings import CONSTANT, Answers, Doubt, OpenQuestions, Question, Reading
from converter.passes.unpin.size_operands import REWRITES
from converter.passes.unpin.widening import Widener
from converter.sampling.lowering.builder import SamplingBuilder
from converter.target import Target
from shapeinf.axes import REGROUPING, Axes, Label, axes_of, output_shape
from shapeinf.carry_over import NewShapes
from shapeinf.dims.arithmetic import exact_quotient
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, multiply, symbols_of
from shapeinf.graph.order import reads_of
from shapeinf.inference import Inference
from shapeinf.likeness import Likeness
from shapeinf.replay import Replay
from shapeinf.sites import Site, SiteError, sizes_of

_REWRITTEN = CountedChange("operand", "rewritten", "the exported size was hard-coded there")
_MAX_WALKS = 4
_LARGE_SIZES = (20_011, 20_160, 30_026, 40_961)
_MAKES_AXES = ("AffineGrid", "Expand", "Resize", "Tile")


class FreedAxes(NamedTuple):
    shapes: NewShapes
    guesses: list[Question]


def free_axes(
    editor: Editor, unfolded: Inference, names: Mapping[str, Mapping[int, str]], batch: str | None, answers: Answers
) -> FreedAxes:
    """`names` gives the dim that each freed axis of each input becomes."""
    for body in editor.inference.graph.walk():
        editor.use_builder(body, SamplingBuilder(body.opsets.get("", 1), Target(), editor.namer(body)))
    flows, questions = _followed(editor, unfolded, names, batch, answers)
    if questions and not answers.guess:
        raise OpenQuestions(questions)
    for site, flow in flows.replacements.items():
        editor.replace(site, [flow.array], None)
    for site, operands in flows.operands.items():
        for position, array in operands.items():
            editor.set_input(site, position, array, _REWRITTEN)
        if "allowzero" in site.node.attributes:
            editor.set_attribute(site, "allowzero", None)
    for change in (*flows.changes, *_readings_taken(flows, questions)):
        editor.note(change)
    for input_name, dims in names.items():
        for axis, dim in dims.items():
            editor.declare_dim(input_name, axis, dim)
    shapes = {axes: tuple(map(new_length, axes)) for axes in flows.shapes}
    return FreedAxes({name: shapes[axes] for name, axes in flows.axes.items()}, questions)


def _readings_taken(flows: Flows, guessed: Sequence[Question]) -> Iterator[Change]:
    guesses = {question.topic: question for question in guessed}
    for topic, (question, reading) in flows.taken.items():
        if topic in guesses:
            yield change_at(question.site, question.what, reading.text, "it is a guess", (str(guesses[topic]),))
        else:
            reason = "you said so" if topic in flows.answered else "a later node rules out the other readings"
            yield change_at(question.site, question.what, reading.text, reason)


def _followed(
    editor: Editor, unfolded: Inference, names: Mapping[str, Mapping[int, str]], batch: str | None, answers: Answers
) -> tuple[Flows, list[Question]]:
    body, dims = editor.inference.graph, dict.fromkeys(dim for axes in names.values() for dim in axes.values())
    symbols = {name: Symbol(name, place) for place, name in enumerate(dims)} | editor.inference.inputs.symbols
    inputs = {
        name: [
            (Factor(old, symbols[axes[axis]].expr if axis in axes else old),)
            for axis, old in enumerate(sizes_of(body.tensor(name)) or ())
        ]
        for name, axes in names.items()
    }

    def attempt(earlier: NewAxes, picks: Picks) -> Attempt:
        flows = Flows(editor, unfolded, inputs, symbols.get(batch or ""), answers, picks, earlier)
        walk = _Walk(flows)
        reached = 0
        try:
            for site in body.sites:
                walk.visit(site)
                reached += 1
            walk.numbers.finish()
        except SiteError as error:
            return Attempt(picks, flows, error, reached)
        return Attempt(picks, flows, None, reached + 1)

    # A walk leaves the axes that nodes add to the nodes after them. The next one asks about those that none joined.
    earlier: NewAxes = {}
    for _ in range(_MAX_WALKS):
        best, questions = decided(partial(attempt, earlier))
        if not best.flows.new_axes:
            break
        earlier = {**earlier, **best.flows.new_axes}
    if best.error:
        raise best.error
    best.flows.refuse_unknown_keys()
    return best.flows, questions


class _Step(NamedTuple):
    """What a node makes of the free axes."""

    outputs: Sequence[Sequence[Axis]]
    is_routine: bool
    """Whether that follows from its operands alone, and so holds for each node that is like it."""
    reduced: Axis = ()
    clashes: int = 0
    target: Array | None = None
    """The new shape operand of a Reshape."""


class _Walk:
    def __init__(self, flows: Flows) -> None:
        self.flows, self._widener, self._replay = flows, Widener(flows), Replay(flows.editor.inference)
        self.numbers, self._likeness = Numbers(flows), Likeness()
        self._routine_steps: dict[Hashable, _Step] = {}

    def visit(self, site: Site) -> None:
        is_reached = any(map(self.flows.is_free, reads_of(site.node)))
        if site.operator in ("Shape", "Size"):
            return
        if is_reached and site.bodies:
            follow_branches(self.flows, site, self.visit)
            return
        try:
            if site.operator in FROM_SIZES and not is_reached:
                self._make_from_sizes(site)
            elif is_reached or site.operator in _MAKES_AXES or may_add_axes(site):
                self._take(site, self._step(site))
            else:
                self.numbers.follow(site)
                if site.operator == "Identity" and site.output_name() in site.body.output_names:
                    widen_output(self.flows, self._widener, site)
                    self.numbers.rewrite_output(site)
            if site.operator in ARITHMETIC:
                self.numbers.rewrite(site)
        except OutOfReach as error:
            raise SiteError(site, "it has a data-dependent dim next to the dynamic one") from error

    def _make_from_sizes(self, site: Site) -> None:
        flows = self.flows
        if (lengths := flows.computed_shape(site)) is None:
            return
        flows.record(site.output_name(), [(Factor(*pair),) for pair in zip(output_shape(site), lengths, strict=True)])
        if site.op_type == "ConstantOfShape":
            flows.feed_sizes(site, 0, lengths)
            return
        for position in range(len(site.node.inputs)):
            formulas = flows.computed(site, position)
            if any(formula is not None for formula in formulas):
                flows.feed_sizes(site, position, formulas)

    def _step(self, site: Site) -> _Step:
        key = self._likeness.key(site), *map(self.flows.axes.get, site.node.inputs)
        if (step := self._routine_steps.get(key)) is None:
            step = self._regroup(site) if site.operator in REGROUPING else self._apply(site, axes_of(site))
            if step.is_routine:
                self._routine_steps[key] = step
        return step

    def _take(self, site: Site, step: _Step) -> None:
        self.numbers.follow(site, step.reduced)
        self.flows.clashes += step.clashes
        if step.target:
            self.flows.feed(site, 1, step.target)
        for name, axes in zip(site.node.outputs, step.outputs, strict=False):
            self.flows.record(name, axes)

    def _regroup(self, site: Site) -> _Step:
        flows, lengths, written = self.flows, output_shape(site), site.numbers(1) if site.op_type == "Reshape" else None
        x = flows.of(site.input_name())
        is_routine = not any(old == 1 != new for axis in x.axes for old, new in axis)
        if not is_routine:
            flows.refuse_unless_kept(
                site, "the dynamic axis has length 1 here and cannot be tracked; export at a larger size"
            )

        def outer_is_free(axis: int, rest: Size) -> bool:
            nonlocal is_routine
            wildcard = written.index(-1) if written and -1 in written else -1
            if wildcard == axis:
                return True
            if wildcard > axis and exact_quotient(rest, multiply(lengths[axis + 1 : wildcard + 1])):
                return False  # the -1 lies within the rest
            is_routine, known = False, flows.computed(site, 1) if written else []
            if any(formula is not None for formula in known[axis:]):
                return known[axis] is not None
            if isinstance(rest, int) and isinstance(outer := lengths[axis], int) and _is_block(site, rest, outer):
                return True
            readings = [
                Reading("parts", f"any number of parts of {rest}", True),
                Reading(CONSTANT, f"{lengths[axis]} parts of any length", False),
            ]
            return flows.choose(site, f"the split into {lengths[axis]}x{rest}", readings)

        if (axes := regrouped(x.axes, lengths, outer_is_free)) is None:
            raise Doubt(site, f"its target shape {list(lengths)} splits the dynamic axis")
        target = flows.targets.for_reshape(x.shape, [*map(new_length, axes)]) if site.op_type == "Reshape" else None
        return _Step([axes], is_routine, target=target)

    def _apply(self, site: Site, table: Axes) -> _Step:
        flows = self.flows
        sizes = REWRITES[site.operator](flows, site) if site.operator in REWRITES else {}
        for position, values in sizes.items():
            if values != site.numbers(position):
                flows.feed_sizes(site, position, values)
        if site in flows.replacements:
            return _Step([flows.replacements[site].axes], is_routine=False)
        operands = {position: flows.of(site.input_name(position)) for position in table.inputs}
        free = _free_labels(table, operands)
        adds_axes = may_add_axes(site)
        if needs_joining := adds_axes or _needs_joining(site, table, operands, free):
            added = added_axes(flows, site, table, operands) if adds_axes else {}
            free = self._joined(site, table, operands, free | added, table.broadcasts and not added)
        grown = [axis for axis, size in enumerate(sizes.get(1, ())) if site.op_type in _MAKES_AXES and symbols_of(size)]
        mixed = {*table.mixed, *(table.outputs[0][axis] for axis in grown if site.op_type != "AffineGrid")}
        needs_rule = mixed and (sizes or any(map(flows.is_free, site.node.inputs)))
        shapes = self._new_shapes(site, operands, sizes) if needs_rule else None
        outputs = [
            _output_axes(site, position, labels, free, mixed, shapes[position] if shapes else None)
            for position, labels in enumerate(table.outputs)
        ]
        if site.op_type == "Concat":
            along = site.attribute("axis")
            flows.record_parts(outputs[0][along], tuple(x.axes[along] for x in operands.values()))
        is_routine = not needs_joining and site.operator not in REWRITES
        return _Step(outputs, is_routine, _reduced(site, table, operands), _clashes(table, operands))

    def _joined(
        self, site: Site, table: Axes, operands: dict[int, AxisFlow], free: dict[Label, Axis], may_broadcast: bool
    ) -> dict[Label, Axis]:
        """Gives each of the operands all the free axes, and returns those by label."""
        flows = self.flows
        if site.op_type.startswith(("Gather", "Scatter")):
            free |= indexed_axes(flows, site, table, free)
        if site.op_type == "Concat":
            free |= filled_parts(flows, site, table, operands)
        for _ in operands:  # a triangular mask frees its other axis, which the operands before it then need
            known = len(free)
            for position, labels in table.inputs.items():
                wanted = {axis: free[label] for axis, label in enumerate(labels) if label in free}
                if "inner" in free and "inner" in labels and not is_data(site, position):
                    x = self._weights(site, position, wanted, labels.index("inner"))
                else:
                    x = flat_offsets(flows, site, position, operands[position], wanted) or self._widener.widened(
                        site, position, wanted, may_broadcast
                    )
                operands[position] = x
                if x.array.value is not None or x.array.name != site.input_name(position):
                    flows.feed(site, position, x.array)
            free = _free_labels(table, operands) | free
            if len(free) == known:
                break
        return free

    def _weights(self, site: Site, position: int, wanted: Mapping[int, Axis], inner: int) -> AxisFlow:
        """A constant that a product sums over. Only a pattern, such as a ramp or a triangle, is more than weights."""
        name = site.input_name(position)
        if is_free(self.flows.of(name).axes[inner]):
            return self._widener.widened(site, position, wanted, True)
        length = old_length(wanted[inner])
        with suppress(SiteError):
            x = self._widener.widened(site, position, {inner: wanted[inner]}, True)
            is_long = isinstance(length, int) and length > FEW
            if is_free(x.axes[inner]) and (is_long or sum(map(is_free, x.axes)) > 1):
                return x
        raise SiteError(site, f"its weights '{name}' take exactly {length} features, so the axis must stay fixed")

    def _new_shapes(self, site: Site, operands: Mapping[int, AxisFlow], sizes: NewSizes) -> list[Sequence[Size]]:
        shapes = {
            position: self.flows.of(name).shape
            for position, name in enumerate(site.node.inputs)
            if self.flows.is_free(name)
        }
        found = self._replay.output_shapes(
            site, shapes | {position: x.shape for position, x in operands.items()}, sizes
        )
        if isinstance(found, str):
            raise SiteError(site, found)
        return found


def _output_axes(
    site: Site,
    position: int,
    labels: Sequence[Label],
    free: Mapping[Label, Axis],
    mixed: Collection[Label],
    by_rule: Sequence[Size] | None,
) -> list[Axis]:
    """An axis keeps its factors, unless the node mixes it and its shape rule gives another length."""
    if not labels or not site.output_name(position):
        return []
    axes = []
    for axis, (label, old) in enumerate(zip(labels, output_shape(site, position), strict=True)):
        lengths = free[label] if label in free and old_length(free[label]) == old else fixed(old)
        if by_rule and label in mixed and by_rule[axis] != new_length(lengths):
            lengths = (Factor(old, by_rule[axis]),)
        axes.append(lengths)
    return axes


def _free_labels(table: Axes, operands: Mapping[int, AxisFlow]) -> dict[Label, Axis]:
    free: dict[Label, Axis] = {}
    for position, x in operands.items():
        for label, lengths in zip(table.inputs[position], x.axes, strict=True):
            if is_free(lengths) and (label not in free or old_length(free[label]) == 1):
                free[label] = lengths
    return free


def _needs_joining(site: Site, table: Axes, operands: Mapping[int, AxisFlow], free: Mapping[Label, Axis]) -> bool:
    """Whether an operand may hold a length or a position that has to follow a free axis."""
    if site.op_type.startswith(("Gather", "Scatter", "Concat")) or (site.op_type == "Add" and _is_integer(site)):
        return True
    return any(
        label in free and not is_free(axis) and (old_length(axis) != 1 or not table.broadcasts or label == "inner")
        for position, x in operands.items()
        for label, axis in zip(table.inputs[position], x.axes, strict=True)
    )


def _is_integer(site: Site) -> bool:
    return "int" in (site.dtype() or "")


def _is_block(site: Site, inner: int, outer: int) -> bool:
    """As in a pixel unshuffle or a pool by hand: two free sides are each cut into many parts of one small length."""
    after = output_shape(site)
    return inner <= FEW and inner < outer and len(after) >= len(site.shape() or ()) + 2 and after.count(inner) >= 2


def _clashes(table: Axes, operands: Mapping[int, AxisFlow]) -> int:
    lengths: dict[Label, set[Size]] = defaultdict(set)
    for position, x in operands.items():
        for label, axis in zip(table.inputs[position], x.axes, strict=True):
            if is_free(axis):
                lengths[label].add(new_length(axis))
    return sum(len(_at_large_sizes(found)) - 1 for found in lengths.values() if len(found) > 1)


def _at_large_sizes(lengths: Collection[Size]) -> set[tuple[Size, ...]]:
    """Formulas that differ only where an axis is too short for a slice stand for one length."""
    symbols = sorted({symbol for length in lengths for symbol in symbols_of(length)}, key=lambda symbol: symbol.name)
    samples = [{symbol: size + place * size // 3 for place, symbol in enumerate(symbols)} for size in _LARGE_SIZES]
    return {tuple(substitute(length, sample) for sample in samples) for length in lengths}


def _reduced(site: Site, table: Axes, operands: Mapping[int, AxisFlow]) -> Axis:
    """The factors of the axes that a node turns into one value."""
    if not operands or not site.output_name() or not table.outputs[0]:
        return ()
    kept = {label for label, size in zip(table.outputs[0], output_shape(site), strict=True) if size != 1}
    position = min(operands)
    axes = zip(table.inputs[position], operands[position].axes, strict=True)
    return tuple(factor for label, axis in axes if label not in kept and old_length(axis) != 1 for factor in axis)
