"""Settling which reading each constant has, by following the axes with each and seeing which of them run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from converter.passes.unpin.flows import Flows
from converter.passes.unpin.readings import Doubt, Question, Topic
from shapeinf.sites import SiteError

# Each trial walks the graph. Past these counts, the refusal stands and a question stays open.
_MAX_RETRIES, _MAX_TRIALS = 24, 64

Picks = Mapping[Topic, int]


@dataclass(frozen=True)
class Attempt:
    picks: Picks
    flows: Flows
    error: SiteError | None
    reached: int
    """How many nodes it got past."""

    @cached_property
    def questions(self) -> list[Question]:
        return self.flows.unanswered()


def decided(attempt: Callable[[Picks], Attempt]) -> tuple[Attempt, list[Question]]:
    """The likeliest way through the graph, and the questions that have another answer which runs as well."""
    best, budget = _through(attempt), iter(range(_MAX_TRIALS))
    while not best.error:
        rivals: dict[Topic, set[int]] = defaultdict(set)
        for change in _changes(best, rivals):
            trial = attempt({**best.picks, **change}) if next(budget, None) is not None else best
            if not trial.error and trial.flows.clashes < best.flows.clashes:
                best = trial
                break
            runs_as_well = not trial.error and trial.flows.clashes == best.flows.clashes
            for topic, pick in change.items():
                is_likelier = pick < best.picks.get(topic, 0)
                if runs_as_well or (is_likelier and isinstance(trial.error, Doubt)):
                    rivals[topic].add(pick)
        else:
            narrowed = (_narrowed(question, best, rivals[question.topic]) for question in best.questions)
            return best, [question for question in narrowed if len(question.readings) > 1]
    return best, []


def _through(attempt: Callable[[Picks], Attempt]) -> Attempt:
    """Where a node refuses, try the other readings of the nodes before it, the nearest first."""
    best, budget = attempt({}), iter(range(_MAX_RETRIES))
    while best.error:
        changes = (change for change, _ in zip(_changes(best, {}, backwards=True), budget, strict=False))
        trials = (attempt({**best.picks, **change}) for change in changes)
        if (better := next((trial for trial in trials if trial.reached > best.reached), None)) is None:
            break
        best = better
    return best


def _changes(base: Attempt, rivals: Mapping[Topic, set[int]], backwards: bool = False) -> Iterator[Picks]:
    """Other readings that are no `rivals` yet: for all questions of a kind at once, and then for each alone."""
    kinds: dict[object, list[Question]] = defaultdict(list)
    for question in reversed(base.questions) if backwards else base.questions:
        if question.changes_shapes:
            kinds[question.kind].append(question)
    for alike in kinds.values():
        groups: Sequence[list[Question]] = [alike, *([question] for question in alike if len(alike) > 1)]
        for group in groups:
            for pick in range(len(alike[0].readings)):
                change = {one.topic: pick for one in group if pick != base.picks.get(one.topic, 0)}
                if any(pick not in rivals.get(topic, ()) for topic in change):
                    yield change


def _narrowed(question: Question, best: Attempt, rivals: set[int]) -> Question:
    """With the reading that was taken first, and without those that do not run."""
    taken = best.picks.get(question.topic, 0)
    others = (place for place in range(len(question.readings)) if place in rivals or not question.changes_shapes)
    return replace(question, readings=[question.readings[place] for place in dict.fromkeys([taken, *others])])
