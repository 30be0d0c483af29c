"""Explaining a mismatch: at which sizes it shows, and where in the model it starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from onnxfit.errors import RefusedError
from onnxfit.running.comparing.differences import NEGLIGIBLE, Allowance, difference
from onnxfit.verifying.kinds import Kind, Kinds
from onnxfit.verifying.probes import inner_values
from onnxfit.verifying.progress import showing
from onnxfit.verifying.references import Reference, Step
from onnxfit.verifying.report import Parting
from onnxfit.verifying.trials import Trial, Trials
from shapeinf.conditions.search import Sizes
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.logic import all_of, any_of, negate
from shapeinf.values import NumpyArray

_MOST_PARTS = 3
_SAME = 1e-4
"""As a share of the largest value: two tensors are the same one."""
_GLANCE = 16


class Explanation:
    """A few descriptions that between them fit each wrong size, and no right one."""

    def __init__(self, kinds: Kinds, wrong: Sequence[Sizes], right: Sequence[Sizes]) -> None:
        self._truths = {
            name: truth
            for name, truth in kinds.descriptions(right)
            if right and all(substitute(truth, sizes) is False for sizes in right)
        }
        self._fits = fits = {
            name: {place for place, sizes in enumerate(wrong) if substitute(truth, sizes) is True}
            for name, truth in self._truths.items()
        }
        left, chosen = set(range(len(wrong))), list[str]()
        while fits and left and len(chosen) < _MOST_PARTS:
            chosen.append(max(fits, key=lambda name: len(fits[name] & left)))
            left -= fits[chosen[-1]]
        self._chosen = [] if left else chosen

    @property
    def text(self) -> str | None:
        return ", or ".join(self._chosen) or None

    def doubts(self) -> Iterator[Kind]:
        """Sizes that tell it from another description which fits the runs so far."""
        said = any_of(self._truths[name] for name in self._chosen)
        for rival in sorted(self._fits, key=lambda name: -len(self._fits[name])) if self._chosen else ():
            if self._fits[rival] and rival not in self._chosen:
                yield Kind(rival, all_of([self._truths[rival], negate(said)]))
                for name in (name for name in self._chosen if self._fits[name] == self._fits[rival]):
                    yield Kind(name, all_of([self._truths[name], negate(self._truths[rival])]))


def first_parting(
    trials: Trials, reference: Reference, wrong: Trial, right: Trial | None, share: float | None
) -> Parting | None:
    """Tensors that are equal in a right run stand for each other, whichever exporter wrote the model.

    Without such a run, only equal names pair them.
    """
    # Every tensor of both sides is held at once.
    if 2 * max(trials.footprint.total(trial.sizes) for trial in (wrong, right) if trial) <= trials.scope.memory:
        with showing("verifying: looking for the first difference"), suppress(RefusedError):
            return _first_parting(trials, reference, wrong, right, share)
    return None


def _first_parting(
    trials: Trials, reference: Reference, wrong: Trial, right: Trial | None, share: float | None
) -> Parting | None:
    model = trials.analysis.model
    twins: dict[Hashable, list[str]] = {}
    if right:
        feeds = trials.feeds(right)
        twins = _twins(reference.steps(feeds), inner_values(model, feeds))
    feeds = trials.feeds(wrong)
    steps = reference.steps(feeds)
    values = inner_values(model, feeds) if steps else {}
    for key, step in steps.items():
        names = twins.get(key, []) if right else [str(key)] * (key in values)
        faults = [difference(values[name], step.value, Allowance(share, skips_nan=True)).fault for name in names]
        if names and all(faults) and (site := trials.analysis.inference.graph.producer(names[0])):
            shapes = {name: list(array.shape) for name, array in feeds.items()}
            return Parting(str(site.node), step.place, shapes, str(faults[0]))
    return None


def _twins(steps: Mapping[Hashable, Step], values: Mapping[str, NumpyArray]) -> dict[Hashable, list[str]]:
    by_shape = defaultdict(list)
    for name, value in values.items():
        by_shape[value.shape].append(name)
    return {
        key: [name for name in by_shape[step.value.shape] if _is_same(values[name], step.value)]
        for key, step in steps.items()
        if step.value.size and step.value.min() < step.value.max()  # a blank tensor equals too many
    }


def _is_same(ours: NumpyArray, theirs: NumpyArray) -> bool:
    spread = np.linspace(0, ours.size - 1, _GLANCE, dtype=int)
    is_alike = np.allclose(ours.flat[spread], theirs.flat[spread], 0.1, 1e-3, equal_nan=True)
    most = _SAME * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return is_alike and np.allclose(ours, theirs, 0, max(most, NEGLIGIBLE), equal_nan=True)
