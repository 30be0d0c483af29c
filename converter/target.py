"""A runtime that a graph is written for, as the list of what it refuses or gets wrong. This file knows no runtime."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from converter.graph.editor import Editor
    from shapeinf.graph.nodes import Node
    from shapeinf.sites import Site

Release: TypeAlias = tuple[int, int]
UNRELEASED: Release = (999, 999)
"""Later than any release."""
Ranges: TypeAlias = Mapping[str, range]
"""The sizes that the user declared for some dims, by their identifiers."""


class Effect(enum.Enum):
    MISREAD = "misread"
    """It runs, and computes something else."""
    MAY_BE_MISREAD = "may be misread"
    """Whether it does depends on the sizes."""
    REFUSED = "refused"
    """The runtime does not take the node. Its fallback, if it has one, is offered it."""
    MAY_BE_REFUSED = "may be refused"
    """Whether it takes the node depends on the sizes, or on the graph around it."""
    ONCE_REFUSED = "once refused"
    """Only older releases refuse it."""
    FAILS = "fails"
    """It takes the node, and then fails."""
    UNVERIFIED = "unverified"
    """Only a GPU could tell."""

    @property
    def is_doubt(self) -> bool:
        """Whether the node may well give the right values."""
        return self in (Effect.MAY_BE_MISREAD, Effect.UNVERIFIED)

    @property
    def is_wrong(self) -> bool:
        """Whether the runtime takes the node and gets it wrong, at least at some sizes. No fallback helps then."""
        return self in (Effect.MISREAD, Effect.MAY_BE_MISREAD, Effect.FAILS)


class Form(enum.Enum):
    """A way to write a sampling call that a lowering can do without. `sampling/forms.py` finds them in nodes."""

    LINEAR_NAME = "GridSample's mode 'linear'"
    CUBIC_NAME = "GridSample's mode 'cubic'"
    GRID_SAMPLE_3D = "GridSample on rank 5"
    GRID_SAMPLE_TYPES = "GridSample unless its input and grid have one float type"
    EDGE_REFLECTION = "reflection with align_corners=False"
    AFFINE_GRID = "AffineGrid"

    ANTIALIAS = "Resize with antialias"
    CUBIC_ANTIALIAS = "cubic Resize with antialias"
    ASPECT_RATIO = "Resize with keep_aspect_ratio_policy"
    COORDINATES = "Resize with this coordinate_transformation_mode"
    RESIZE_AXES = "Resize's axes"
    PARTIAL_AXES = "Resize's axes with run-time scales, or with a dynamic axis left out"
    EMPTY_SIZES = "Resize with an empty sizes tensor beside its scales"
    OUTER_AXES = "linear Resize beyond the last three axes, and cubic beyond the last two"
    RESIZE_TYPES = "Resize on bool and on integers other than int8"
    INTEGER_FILTER = "linear or cubic Resize on integers"
    FRACTIONAL_LENGTH = "Resize by a scale that can give a fractional length"
    NEAR_LENGTH = "Resize by a scale that can fall just short of the next length"
    KEPT_LENGTH = "Resize by a scale other than 1 that can leave a length as it is"
    NEAREST_TIE = "nearest Resize with an output on the boundary of two pixels"
    POSSIBLE_TIE = "nearest Resize with an output on the boundary of two pixels at some sizes"
    IDLE_SCALE = "Resize by a scale that changes no size"
    POSSIBLE_IDLE_SCALE = "Resize by a scale that changes no size of a small input"

    WRAP = "Pad with mode wrap"
    CROPPED_WRAP = "a wrapping Pad that also crops"
    PAD_AXES = "Pad's axes"
    COMPUTED_PAD_AXES = "Pad's axes computed at run time"
    PAD_TYPES = "Pad on uint8"

    FLOAT64 = "float64"
    ROUNDED_FLOAT64 = "float64 that is rounded to a whole number, or compared"
    INNER_BYTES = "uint8 anywhere but in the model's inputs and outputs"
    SIZE_BRANCH = "an If that chooses between two forms of a call by its sizes"


@dataclass(frozen=True)
class Job:
    """What a target's edits work with."""

    editor: Editor
    target: Target
    is_skipped: Callable[[Node], bool] = lambda _: False
    ranges: Ranges = field(default_factory=dict)
    """The result need be exact only within these."""

    @classmethod
    def only(cls, editor: Editor, target: Target, chosen: Iterable[Site]) -> Job:
        """For these nodes, and those that come to replace them."""
        kept = {name for site in editor.inference.sites() for name in site.node.outputs if name}
        kept.difference_update(name for site in chosen for name in site.node.outputs)
        return cls(editor, target, lambda node: not kept.isdisjoint(node.proto.output))

    def sites(self, *operators: str) -> Iterator[Site]:
        """Those that may be edited."""
        found = self.editor.sites(*operators)
        return (site for site in found if not site.is_function_call and not self.is_skipped(site.node))


Step: TypeAlias = Callable[[Job], None]


@dataclass(frozen=True)
class Edit:
    """Equal edits are made once, so one may serve many nodes."""

    make: Step
    then: Step | None = None
    """For the graph that it leaves."""
    unsafe: str = ""
    """If it changes values: why it needs the user's word, and how to give that."""


@dataclass(frozen=True, eq=False)
class Limitation:
    """One thing that a runtime refuses or gets wrong, and how to avoid it."""

    name: str
    """It never changes, as a baseline knows findings by it."""
    effect: Effect
    text: str | Callable[[Site], str]
    help: str | Callable[[Site], str]
    """What to do where there is no fix."""
    operators: Collection[str] | None
    """None for every operator."""
    affects: Callable[[Site], object]
    fix: Callable[[Violation], Edit | None] | None = None
    form: Form | None = None
    """Set if lowerings are to avoid it."""


@dataclass(frozen=True)
class Violation:
    site: Site
    limitation: Limitation
    target: Target
    ranges: Ranges

    @property
    def effect(self) -> Effect:
        return self.limitation.effect

    @property
    def reason(self) -> str:
        text = self.limitation.text
        return text if isinstance(text, str) else text(self.site)

    @property
    def help(self) -> str:
        advice = self.limitation.help
        return advice if isinstance(advice, str) else advice(self.site)

    @cached_property
    def edit(self) -> Edit | None:
        """The one that `convert` makes; None if it has none."""
        return self.limitation.fix(self) if self.limitation.fix else None


@dataclass(frozen=True)
class Target:
    """With no arguments it is onnxruntime on the CPU, by which the others are judged."""

    name: str = "onnxruntime"
    """As the user gives it, with its release."""
    runtime: str = "onnxruntime"
    """Its name without the release."""
    label: str = "onnxruntime"
    limitations: tuple[Limitation, ...] = field(default=(), compare=False)
    """In the order in which they are fixed."""
    prepare: tuple[Step, ...] = field(default=(), compare=False)
    """Edits that suit it, and that cure no limitation by themselves."""
    finish: tuple[Step, ...] = field(default=(), compare=False)
    fallback: Target | None = None
    """It is offered the nodes that this one refuses."""
    default_opset: int = 19
    """For a new model. 19 is the newest at which TensorRT reads every GridSample mode right."""
    last_opsets: Mapping[str, int] = field(default_factory=dict, compare=False)
    """For the operators that it has only up to some opset. Unless the user names one, a model moves down to that."""
    sums_taps: bool = False
    """Whether it resamples by Gather, Mul and ReduceSum, in place of GatherElements and MatMul."""
    works_in_strips: bool = True
    """Whether a photo is resized in a Loop over strips of it, which saves memory."""
    picks_nearest_exactly: bool = False
    """Whether its nearest Resize finds a pixel in whole numbers, and not by a division of floats."""
    divides_integers_exactly: bool = True
    """If not, it divides them as float32, which holds whole numbers up to 2**24."""
    has_layers: bool = False
    """Whether reports list its layers' settings."""
    needs_cpu_kernels: bool = True
    """Whether a node must have a kernel in onnxruntime's CPU provider."""

    def limitation_of(self, form: Form) -> Limitation | None:
        return self._by_form.get(form)

    def forbids(self, form: Form) -> bool:
        """Whether the form is known to go wrong, and the user has not accepted that."""
        return (row := self.limitation_of(form)) is not None and not row.effect.is_doubt

    def inexact(self) -> Target:
        """For a user who accepts that float32 stands in for float64. What stopped a command is then only reported."""
        rounding = self.limitation_of(Form.ROUNDED_FLOAT64)
        rows = (replace(row, effect=Effect.UNVERIFIED) if row is rounding else row for row in self.limitations)
        return replace(self, limitations=tuple(rows))

    def review(self, site: Site, ranges: Ranges | None = None) -> Iterator[Violation]:
        """Those of a call of a function are found inside it."""
        rows = () if site.is_function_call else self._by_operator.get(site.operator, self._by_operator[None])
        found = [Violation(site, row, self, ranges or {}) for row in rows if row.affects(site)]
        yield from found
        if self.fallback and any(violation.effect is Effect.REFUSED for violation in found):
            yield from self.fallback.review(site, ranges)

    @cached_property
    def _by_form(self) -> dict[Form, Limitation]:
        return {row.form: row for row in reversed(self.limitations) if row.form}

    @cached_property
    def _by_operator(self) -> dict[str | None, list[Limitation]]:
        operators = {None, *(operator for row in self.limitations for operator in row.operators or ())}
        return {
            operator: [row for row in self.limitations if row.operators is None or operator in row.operators]
            for operator in operators
        }
