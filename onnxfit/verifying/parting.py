"""Where in a model a mismatch starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np

from onnxfit.errors import RefusedError
from onnxfit.running.comparing.comparer import Comparer
from onnxfit.running.comparing.differences import NEGLIGIBLE, Allowance, difference, share_of_spread
from onnxfit.verifying.probes import inner_values
from onnxfit.verifying.progress import showing
from onnxfit.verifying.references import Reference, Step
from onnxfit.verifying.report import Parting
from onnxfit.verifying.trials import Trial, Trials
from shapeinf.sites import Body, Site
from shapeinf.values import NumpyArray

_SAME, _SAME_IN_HALF = 1e-4, 1e-2
"""As a share of the largest value: two tensors are the same one."""
_GLANCE = 16
_WRONG_IN_HALF = 0.05
"""As a share of the spread."""
_LEAST_FILL, _LEAST_HALF_FILL = 1e9, 1e4

_Test: TypeAlias = Callable[[str, NumpyArray], "str | None"]
"""How one of the model's values differs from the reference's, if it does."""


def first_parting(
    trials: Trials, reference: Reference, wrong: Trial, right: Trial | None, comparer: Comparer
) -> Parting | None:
    """Tensors that are equal in a right run stand for each other, whichever exporter wrote the model.

    Without such a run, only the names of the values or of their nodes pair them.
    """
    # Every tensor of both sides is held at once.
    if 2 * max(trials.footprint.total(trial.sizes) for trial in (wrong, right) if trial) <= trials.scope.memory:
        with showing("verifying: looking for the first difference"), suppress(RefusedError):
            return _first_parting(trials, reference, wrong, right, comparer)
    return None


def _first_parting(
    trials: Trials, reference: Reference, wrong: Trial, right: Trial | None, comparer: Comparer
) -> Parting | None:
    model, graph = trials.analysis.model, trials.analysis.inference.graph
    # Rounding makes many tensors look alike, and a converter to float16 keeps most names.
    theirs = reference.nodes
    trusts_names = comparer.is_half and 2 * len(theirs.keys() & graph.values.keys()) > len(theirs)
    twins = None
    if right and not trusts_names:
        feeds, share = trials.feeds(right), _SAME_IN_HALF if comparer.is_half else _SAME
        twins = _twins(reference.steps(feeds), graph, inner_values(model, feeds), share)
    feeds = trials.feeds(wrong)
    steps = reference.steps(feeds)
    values = inner_values(model, feeds) if steps else {}
    twins = _namesakes(steps, graph, values) if twins is None else twins

    def differs(name: str, wanted: NumpyArray) -> str | None:
        return difference(values[name], wanted, Allowance(comparer.share, comparer.is_asked_for, skips_nan=True)).fault

    for test in (partial(_fault_in_half, graph, values), differs) if comparer.is_half else (differs,):
        for key, step in steps.items():
            names = twins.get(key, [])
            if names and all(test(name, step.value) for name in names) and (site := graph.producer(names[0])):
                detail, shapes = test(names[0], step.value), {name: list(x.shape) for name, x in feeds.items()}
                return Parting(str(_before_casts(site, step, values, test).node), step.place, shapes, str(detail))
    return None


def _fault_in_half(graph: Body, values: Mapping[str, NumpyArray], name: str, wanted: NumpyArray) -> str | None:
    """Only what rounding does not explain, as every value is a little off."""
    got, tensor = values[name], graph.tensor(name)
    if got.shape != wanted.shape:
        return difference(got, wanted).fault
    got, wanted = got.astype(np.float32), wanted.astype(np.float32)
    # A mask's fill does its job at any large value.
    got = np.where((wanted <= -_LEAST_FILL) & (got <= -_LEAST_HALF_FILL), wanted, got)
    if tensor and not tensor.from_data and (wanted == np.round(wanted)).all():
        return difference(got, wanted, Allowance(is_label=True)).fault
    if (share := share_of_spread(got, wanted, NEGLIGIBLE)) <= _WRONG_IN_HALF:
        return None
    fault = difference(got, wanted, Allowance(_SAME_IN_HALF, is_asked_for=True, skips_nan=True)).fault
    return f"it is off by {share:.2g} of its spread: {fault}" if fault and np.isfinite(share) else fault


def _before_casts(site: Site, step: Step, values: Mapping[str, NumpyArray], test: _Test) -> Site:
    """A converter gives a node's name for its result to the cast after it, which only hands the fault on."""
    while site.operator == "Cast" and site.input_name() in values and (producer := site.producer()):
        if (step.node and site.node.proto.name == step.node) or not test(site.input_name(), step.value):
            break
        site = producer
    return site


def _namesakes(
    steps: Mapping[Hashable, Step], graph: Body, values: Mapping[str, NumpyArray]
) -> dict[Hashable, list[str]]:
    by_node = {site.node.proto.name: site.output_name() for site in graph.sites if site.node.outputs}
    by_node.pop("", None)
    names = {key: str(key) if key in values else by_node.get(step.node) for key, step in steps.items()}
    return {key: [name] for key, name in names.items() if name and name in values}


def _twins(
    steps: Mapping[Hashable, Step], graph: Body, values: Mapping[str, NumpyArray], share: float
) -> dict[Hashable, list[str]]:
    by_shape = defaultdict(list)
    for name, value in values.items():
        by_shape[value.shape].append(name)
    namesakes = _namesakes(steps, graph, values)

    def candidates(key: Hashable, value: NumpyArray) -> list[str]:
        """A blank tensor equals too many, so there the name must agree too."""
        alike = by_shape[value.shape]
        return alike if value.min() < value.max() else [name for name in namesakes.get(key, ()) if name in alike]

    return {
        key: [name for name in candidates(key, step.value) if _is_same(values[name], step.value, share)]
        for key, step in steps.items()
        if step.value.size
    }


def _is_same(ours: NumpyArray, theirs: NumpyArray, share: float) -> bool:
    spread = np.linspace(0, ours.size - 1, _GLANCE, dtype=int)
    if not np.allclose(ours.flat[spread], theirs.flat[spread], 0.1, 10 * share, equal_nan=True):
        return False
    most = share * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    return np.allclose(ours, theirs, 0, max(most, NEGLIGIBLE), equal_nan=True)
