"""Where one walk cannot judge a model that branches, each side of the branch is walked on its own.

The sides of a test on sizes are joined again into exact conditions. Those of a test on a small input, such as a
sample rate, stay apart as cases, since a condition speaks of sizes alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from shapeinf.dims.expr import Source, sources_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, any_of, negate
from shapeinf.engine.state import Fork, Trail
from shapeinf.gaps import GapKind
from shapeinf.inference import Inference
from shapeinf.pairs import Requirement

_MAX_TESTS = 3
"""Tests that are assumed at once, on values and again on sizes."""

InferGiven: TypeAlias = Callable[[Truth], Inference]


class _Case(NamedTuple):
    when: Truth
    """What the values of small inputs are."""
    inference: Inference


def split_into_cases(infer: InferGiven) -> tuple[Inference, list[Truth]]:
    """What holds whatever the small inputs are, and the cases of their values, if those accept different sizes."""
    whole = infer(True)
    cases = _by_values(infer, True, whole, _MAX_TESTS)
    if len(cases) == 1:
        return cases[0].inference, []
    trails = [case.inference.trail for case in cases]
    shared, own = _shared(trails)
    needs = [[requirement for requirement in requirements if _is_on_sizes(requirement)] for requirements in own]
    unsettled = [requirement for requirements in own for requirement in requirements if not _is_on_sizes(requirement)]
    if all(needs):
        fork = next(fork for fork in whole.trail.forks if _is_on_values(fork))
        claim = any_of(all_of(requirement.condition for requirement in requirements) for requirements in needs)
        shared.append(Requirement(node=fork.node, reason="one of its branches must run at these sizes", claim=claim))
    joined = _with(whole, [*shared, *unsettled], [case.inference for case in cases])
    return joined, [case.when for case in cases if any(needs)]


def _by_values(infer: InferGiven, given: Truth, inference: Inference, tests: int) -> list[_Case]:
    fork = next(filter(_is_on_values, inference.trail.forks), None)
    if fork is None or not tests or not _is_open(inference):
        return [_Case(given, _by_sizes(infer, given, inference, _MAX_TESTS))]
    sides = [all_of([given, side]) for side in (fork.test, negate(fork.test))]
    return [case for side in sides for case in _by_values(infer, side, infer(side), tests - 1)]


def _by_sizes(infer: InferGiven, given: Truth, inference: Inference, tests: int) -> Inference:
    forks = [fork for fork in inference.trail.forks if not _is_on_values(fork)]
    if not forks or not tests or not _is_open(inference):
        return inference
    test = max(forks, key=lambda fork: fork.is_in_the_way).test
    guards = test, negate(test)
    sides = [_by_sizes(infer, side, infer(side), tests - 1) for side in (all_of([given, guard]) for guard in guards)]
    shared, own = _shared([side.trail for side in sides])
    for guard, requirements in zip(guards, own, strict=True):
        shared += [replace(requirement, guard=all_of([guard, requirement.guard])) for requirement in requirements]
    return _with(inference, shared, sides)


def _is_open(inference: Inference) -> bool:
    """Whether something is left that knowing a test's answer might settle."""
    trail = inference.trail
    if trail.failure or any(gap.kind is GapKind.NO_RULE for gap in trail.gaps):
        return False
    left = (requirement for requirement in trail.requirements if requirement.is_unsettled)
    return bool(trail.gaps) or any({Source.FED, Source.UNKNOWN} & sources_of(each.condition) for each in left)


def _shared(trails: Sequence[Trail]) -> tuple[list[Requirement], list[list[Requirement]]]:
    """The requirements that all the trails have, and those that each has besides."""

    def key(requirement: Requirement) -> object:
        return requirement.node.address, requirement.condition

    def matters(requirement: Requirement, trail: Trail) -> bool:
        """What a trail leaves open does not, if it fails anyway."""
        return requirement.condition is not True and (not trail.failure or _is_on_sizes(requirement))

    lists = [[each for each in trail.requirements if matters(each, trail)] for trail in trails]
    common = set.intersection(*({*map(key, requirements)} for requirements in lists))
    shared = [requirement for requirement in lists[0] if key(requirement) in common]
    return shared, [[each for each in requirements if key(each) not in common] for requirements in lists]


def _with(whole: Inference, requirements: Iterable[Requirement], parts: Sequence[Inference]) -> Inference:
    """The shapes of the whole, with what its parts need. What a part leaves open past its failure does not matter."""
    gaps = [gap for part in parts if not part.trail.failure for gap in part.trail.gaps]
    trail = replace(whole.trail, requirements=list(requirements), gaps=gaps)
    return replace(whole, trail=trail, unpadded={name: use for part in parts for name, use in part.unpadded.items()})


def _is_on_values(fork: Fork) -> bool:
    return Source.FED in sources_of(fork.test)


def _is_on_sizes(requirement: Requirement) -> bool:
    return sources_of(requirement.condition) <= {Source.INPUT}
