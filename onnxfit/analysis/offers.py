"""What to offer in place of sizes that do not run."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from shapeinf.conditions.nearest import changed, nearest_sizes
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.simplification import Condition
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.logic import all_of, equal


@dataclass(frozen=True)
class Offers:
    general: Analysis
    """The analysis whose symbols these are."""
    refused: Sizes
    nearest: list[Sizes]
    """Each has a size for every dim of `refused`. The best is first."""
    are_proved: bool
    """If not, they meet the known conditions, and something else could not be judged."""

    @cached_property
    def broken_rules(self) -> Sequence[Condition]:
        """The plain rules that the refused sizes break, or else the exact conditions."""
        solution = self.general.solution
        if not self.refused or not (broken := solution.broken_at(self.refused)):
            return []
        return [rule for rule in solution.all_rules if substitute(rule.truth, self.refused) is False] or broken

    @cached_property
    def fit(self) -> str | None:
        return fit_offer(self.general, self.broken_rules) if self.broken_rules else None

    def shapes(self) -> list[dict[str, Any]]:
        """For each offer that is known to run, shapes for all inputs. Dims that were left free get ordinary sizes."""
        solution, general = self.general.common_solution, self.general
        wholes = []
        for offer in self.nearest if self.are_proved else []:
            held = all_of(equal(dim.expr, size) for dim, size in offer.items())
            if not isinstance(sizes := solution.sizes_near(solution.starting_sizes | offer, held), NoSizes):
                wholes.append(general.input_shapes(sizes))
        return wholes

    def __str__(self) -> str:
        changes = [changed(offer, self.refused) for offer in self.nearest]
        dims = [dim for dim in self.refused if any(dim in change for change in changes)]
        choices = {dim: sorted({offer[dim] for offer in self.nearest} - {self.refused[dim]}) for dim in dims}
        joint = ", or " if all(len(change) == 1 for change in changes) else ", with "
        if joint == ", with " and math.prod(map(len, choices.values())) != len(self.nearest):
            choices = {dim: [self.nearest[0][dim]] for dim in changes[0]}
        return joint.join(f"{dim.name} = {' or '.join(map(str, sizes))}" for dim, sizes in choices.items())


def offers_for(analysis: Analysis) -> Offers:
    """For the pinned sizes if they fail, and otherwise for those that fail within the ranges."""
    general = analysis.free if analysis.faults else analysis
    refused = analysis.pinned_sizes if analysis.faults else analysis.failing_request or {}
    nearest = [] if general.faults else nearest_sizes(general.common_solution, refused)
    # The conditions speak of one size for each name, from 1 up.
    are_regular = all(len(sizes) == 1 and sizes[0] > 0 for sizes in analysis.inputs.pinned.values())
    if not nearest or (are_regular and _is_fully_judged(general)):
        return Offers(general, refused, nearest, are_proved=True)
    trials = [(offer, _pinned(analysis, general, offer)) for offer in nearest]
    possible = [(offer, trial) for offer, trial in trials if trial.example is not None]
    proved = [offer for offer, trial in possible if _is_fully_judged(trial)]
    return Offers(general, refused, proved or [offer for offer, _ in possible], are_proved=bool(proved))


def fit_offer(analysis: Analysis, conditions: Collection[Condition] = ()) -> str | None:
    """A sentence that names `fit`, if it would succeed and meet these conditions of the model at any size."""
    general = analysis.free
    renames_dims = any(
        general.input_shapes()[name] != general.inputs.names.declared.get(name) for name in general.request.shapes
    )
    if renames_dims or general.request.values or general.example is None or general.load_problems:
        return None
    if general.nodes_to_convert or not _is_fully_judged(general):
        return None
    if (plan := general.fit_plan.possible_part) is None:
        return None
    options = "" if plan is general.fit_plan else "".join(f" --dim {symbol.name}" for symbol in plan.dims)
    padded = {symbol.name for symbol in plan.padded.sizes.keys() - plan.padded.followers}
    for names in ({symbol.name for symbol in condition.symbols} for condition in conditions):
        if not names & padded or not names <= {symbol.name for symbol in plan.dims}:
            return None
    if plan.pads:
        return f"`onnxfit fit{options}` writes a model that pads its inputs to sizes that run"
    return f"`onnxfit fit` writes a model that crops {', '.join(plan.crops)} to match the input" if plan.crops else None


def _is_fully_judged(analysis: Analysis) -> bool:
    return not (analysis.inference.trail.gaps or analysis.solution.unsettled or analysis.cases)


def _pinned(asked: Analysis, general: Analysis, offer: Sizes) -> Analysis:
    before = asked.input_shapes()
    shapes = {
        name: [new if isinstance(new, int) else old for new, old in zip(shape, before[name] or (), strict=True)]
        for name, shape in general.input_shapes(offer).items()
        if shape is not None
    }
    return Analysis(asked.model, SizeRequest(shapes, {}, asked.request.values), asked.given)
