"""Measuring a float16 model against its source, with float16's rounding, at a small and a large size."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from converter.passes.half.weights import largest_of
from converter.pipelines.half import Halved
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.running.comparing.decisions import Decisions
from onnxfit.running.comparing.differences import share_of_spread
from onnxfit.running.feeds import named_arrays
from onnxfit.running.sessions import Session
from onnxfit.verifying.choices import with_inputs
from onnxfit.verifying.kinds import Kind, past_half
from onnxfit.verifying.probes import with_outputs
from onnxfit.verifying.tables import table_rows
from onnxfit.verifying.trials import Scope, Trial, Trials
from onnxfit.verifying.value_kinds import ValueKind
from shapeinf.conditions.search import Sizes
from shapeinf.dims.logic import at_most
from shapeinf.positions import MOVERS
from shapeinf.sites import Body
from shapeinf.values import NumpyArray

_MOST_BYTES, _LEAST_VOCABULARY = 2**30, 1000
_LEAST_PROBABILITY = 0.02
"""A probability that varies less is judged against this. Its logits are judged too."""
_ROUNDING = ("Ceil", "Floor", "Mod", "Round")


class Error(NamedTuple):
    share: float
    """The RMS difference, as a share of the value's standard deviation."""
    value: str
    shapes: Mapping[str, Sequence[int]]


@dataclass(frozen=True, eq=False)
class _Sample:
    trial: Trial
    feeds: Mapping[str, NumpyArray]
    wanted: Mapping[str, Any]


class Gauge:
    """Raises RefusedError if the source cannot be run.

    A last bit can change a ranking or a rounding by a whole step. So the values before such a node are compared, and
    the nodes after it go on from the source's choice.
    """

    def __init__(self, source: ModelFile, scope: Scope) -> None:
        self._source = source
        self._trials = Trials(source, scope)
        self.inference = self._trials.analysis.inference
        graph = self.inference.graph
        self._logits = dict(_logits(graph))
        before_steps, self._choices = _steps(graph)
        self._watched = list(dict.fromkeys([*graph.output_names, *self._logits.values(), *before_steps]))
        session = Session(with_outputs(source, [*self._watched, *self._choices]), trust_names=False, optimise=False)
        self._samples, refusal = list[_Sample](), "it gives no finite value"
        for choices in self._choices_of_trials(bool(scope.example)):
            for trial, feeds in self._with_feeds(choices):
                try:
                    sample = _Sample(trial, feeds, session.run(feeds))
                except RefusedError as error:
                    if trial.given:
                        raise
                    refusal = str(error)
                    continue
                if any(array.size and np.isfinite(array).any() for array in self._floats(sample.wanted).values()):
                    self._samples.append(sample)
                    break
        if not self._samples:
            raise RefusedError(refusal)

    @property
    def sizes(self) -> Sizes:
        return self._trials.start

    @property
    def shapes(self) -> list[dict[str, list[int]]]:
        found = [_shapes(sample) for sample in self._samples]
        return [shapes for place, shapes in enumerate(found) if shapes not in found[:place]]

    def largest(self, names: Collection[str]) -> dict[str, float]:
        """The largest finite magnitude that each of the main graph's values has in float32."""
        ordered = [name for name in self.inference.graph.values if name in names]
        runs = 1 + max(self._trials.footprint.total(sample.trial.sizes) for sample in self._samples) // _MOST_BYTES
        found = dict.fromkeys(ordered, 0.0)
        for some in filter(None, (ordered[start::runs] for start in range(runs))):
            session = Session(with_outputs(self._source, some), trust_names=False, optimise=False)
            for sample in self._samples:
                values = session.run(sample.feeds)
                found |= {name: max(found[name], largest_of(values[name])) for name in some}
        return found

    def error(self, halved: Halved, enough: float = math.inf) -> Error:
        """The largest. One above `enough` ends the runs."""
        new_names = {old: new for new, old in halved.old_names.items()}
        choices = {new_names.get(name, name): name for name in self._choices}
        dtypes = {new: self._samples[0].wanted[old].dtype for new, old in choices.items()}
        model = replace(self._source, proto=with_inputs(halved.model, dtypes))
        session = Session(with_outputs(model, self._watched), trust_names=False, optimise=False)
        worst = Error(0, "", {})
        for sample in self._samples:
            with np.errstate(over="ignore"):
                ends = {name: x.astype(np.float16) for name, x in sample.feeds.items() if name in halved.plan.half_ends}
            try:
                got = session.run({**sample.feeds, **ends, **{new: sample.wanted[old] for new, old in choices.items()}})
            except RefusedError:
                return Error(math.inf, self._watched[0], _shapes(sample))
            floats = self._floats(got)
            for name, wanted in self._floats(sample.wanted).items():
                share = share_of_spread(floats.get(name), wanted, _LEAST_PROBABILITY if name in self._logits else 0)
                worst = max(worst, Error(share, name, _shapes(sample)), key=lambda error: error.share)
            if worst.share > enough:
                self._samples.sort(key=lambda other: other is not sample)
                break
        return worst

    def _with_feeds(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, dict[str, NumpyArray]]]:
        """Tokens that are made up are like text, if the source takes that."""
        for trial in trials:
            feeds = self._trials.feeds(trial)
            made_up = feeds.keys() - trial.given.keys() - self._trials.scope.request.values.keys()
            rows = {name: table_rows(self.inference.graph, name) or 0 for name in made_up}
            if tokens := [name for name in made_up if rows[name] >= _LEAST_VOCABULARY]:
                yield trial, feeds | {name: _like_text(feeds[name], rows[name], trial.seed) for name in tokens}
            yield trial, feeds

    def _floats(self, values: Mapping[str, Any]) -> dict[str, NumpyArray]:
        arrays = named_arrays({name: values[name] for name in self._watched})
        return {name: array for name, array in arrays if array.dtype.kind == "f"}

    def _choices_of_trials(self, has_inputs: bool) -> Iterator[Sequence[Trial]]:
        """Of each list, the first that the source runs is taken."""
        trials = self._trials
        yield from ([trial] for trial in trials.asked())
        yield from () if has_inputs else trials.of_values([ValueKind.OTHER])
        if large := self._large():
            yield [large] if has_inputs else [replace(large, values=ValueKind.OTHER), large]

    def _large(self) -> Trial | None:
        """One side grows, as a strip has large positions and is still cheap."""
        trials = self._trials
        for symbol in reversed([symbol for symbol in trials.start if symbol not in trials.kinds.batches]):
            size = past_half(trials.start[symbol])
            while size > trials.start[symbol]:
                for trial in trials.of_kind(Kind("a large size", at_most(size, symbol.expr), [{symbol: size}])):
                    if trials.is_affordable(trial):
                        return trial
                size = size * 2 // 3
        return None


def _like_text(ids: NumpyArray, rows: int, seed: int) -> NumpyArray:
    """Ids by Zipf's law. A vocabulary starts with its commonest tokens, and a transformer's outliers arise on those."""
    rng = np.random.default_rng(seed)
    rows = min(rows, np.iinfo(ids.dtype).max) if ids.dtype.kind in "iu" else rows
    ranks = rows ** ((np.arange(ids.size) + rng.random(ids.size)) / ids.size)
    return rng.permutation(np.floor(ranks) - 1).astype(ids.dtype).reshape(ids.shape)


def _logits(graph: Body) -> Iterator[tuple[str, str]]:
    """The outputs that are probabilities, each with the value that it is made from."""
    for name in graph.output_names:
        site = graph.producer(name)
        while site and site.op_type in MOVERS - {"Concat", "Where"}:
            site = site.producer()
        if site and site.operator in ("Sigmoid", "Softmax"):
            yield name, site.input_name()


def _steps(graph: Body) -> tuple[list[str], list[str]]:
    """The values that are ranked, compared or rounded; and what comes of that, or of chance."""
    decisions, before, after = Decisions(graph), list[str](), list[str]()
    for site in graph.sites:
        places = decisions.stepped_inputs(site)
        before += map(site.input_name, places)
        is_random = site.operator.startswith("Random") or site.operator in ("Bernoulli", "Multinomial")
        for place, name in enumerate(site.node.outputs if places or is_random else ()):
            output = site.output(place)
            if output and (is_random or output.dtype != TensorProto.FLOAT or site.operator in _ROUNDING):
                after.append(name)
    return before, after


def _shapes(sample: _Sample) -> dict[str, list[int]]:
    return {name: list(array.shape) for name, array in sample.feeds.items()}
