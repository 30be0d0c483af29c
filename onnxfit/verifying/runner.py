"""Running a model beside its reference on one set of inputs after another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from converter.passes.half.emulate import holds_half
from onnxfit.analysis.wording import shapes_text
from onnxfit.errors import RefusedError
from onnxfit.running.comparing.comparer import Comparer
from onnxfit.running.comparing.differences import Difference, difference
from onnxfit.running.sessions import Session
from onnxfit.verifying.choices import SharedChoices
from onnxfit.verifying.judging import Judge
from onnxfit.verifying.probes import CallProbe, with_outputs
from onnxfit.verifying.progress import showing
from onnxfit.verifying.references import Reference
from onnxfit.verifying.report import PYTORCH, Omission, Run, ValueComparison
from onnxfit.verifying.trials import Trial, Trials
from onnxfit.verifying.value_kinds import ValueKind
from shapeinf.values import NumpyArray

OUTPUTS, CALLS = "the outputs", "the replaced calls"
_FAILS = "the result does not run"
_USUAL_VALUES = (None, ValueKind.OTHER)


class Runner:
    """Compares the outputs with the reference's, and each probed call with PyTorch's."""

    def __init__(self, trials: Trials, reference: Reference | None, probes: Sequence[CallProbe] = ()) -> None:
        self.trials, self.reference, self._probes = trials, reference, probes
        self.model, with_half = trials.analysis.model, reference is not None and reference.is_half
        self.comparer = Comparer(self.model, trials.analysis.inference, trials.scope.tolerance, with_half)
        self._holds_half = holds_half(self.model.proto)
        self.rounds = self._holds_half or (reference is not None and reference.rounds)
        self.runs: list[tuple[Trial, Run]] = []

    @property
    def compared(self) -> list[tuple[Trial, Run]]:
        return [(trial, run) for trial, run in self.runs if run.comparisons]

    def run(self, trial: Trial) -> Run:
        self.runs.append((trial, run := self._run(trial)))
        return run

    def run_one_of(self, choices: Iterable[Trial]) -> Run | Omission | None:
        """The first on which something can be compared, or else why there is none. A size is not run twice."""
        refusal = None
        for trial in choices:
            if not trial.values and (known := [run for earlier, run in self.compared if earlier.sizes == trial.sizes]):
                return known[0]
            run = self._run(trial)
            if run.comparisons:
                self.runs.append((trial, run))
                return run
            refusal = refusal or next((Omission(trial.kind, omission.why) for omission in run.omissions), None)
        return refusal

    @cached_property
    def _session(self) -> Session:
        """With onnxruntime's defaults, as in production."""
        return Session(self.model, rounds=False)

    @cached_property
    def _rounding_session(self) -> Session:
        return Session(self.model, trust_names=False)

    @cached_property
    def _probed_session(self) -> Session:
        probed = {name for probe in self._probes for name in probe.tensors}
        return Session(with_outputs(self.model, probed), trust_names=False)

    def _run(self, trial: Trial) -> Run:
        feeds = self.trials.feeds(trial)
        run = Run({name: list(array.shape) for name, array in feeds.items()}, kind=trial.kind)
        with showing(f"verifying, run {len(self.runs) + 1}: {trial.kind}, {shapes_text(run.inputs)}"):
            judge = self._judge(trial, feeds, run)
            if not judge and not self._probes:
                return run
            try:
                got = self._session.run(feeds)
                if self._holds_half:
                    got = self._rounding_session.run(feeds)
                inside = self._probed_session.run(feeds) if self._probes else {}
            except RefusedError as error:
                _record(run, self._failure(judge, feeds, error))
                return run
            for result in self._outputs(judge, got) if judge else ():
                _record(run, result)
            for probe in self._probes:
                _record(run, _compare_call(probe, trial, inside))
        return run

    def _outputs(self, judge: Judge, got: Mapping[str, Any]) -> list[ValueComparison | Omission]:
        results = list(judge.outputs(got))
        if self._choices and not all(map(_agrees, results)):
            with suppress(RefusedError):
                if followed := self._choices.following_reference(judge.feeds):
                    again = judge.outputs({name: followed[name] for name in got})
                    pairs = zip(results, again, strict=True)
                    return [
                        old if _agrees(old) or not _agrees(new) else _as_flips(new, got, followed) for old, new in pairs
                    ]
        return results

    @cached_property
    def _choices(self) -> SharedChoices | None:
        if not self.reference or not self.rounds or self.comparer.is_asked_for:
            return None
        return SharedChoices(self.model, self.trials.analysis.inference.graph, self.comparer.decisions, self.reference)

    def _failure(
        self, judge: Judge | None, feeds: Mapping[str, NumpyArray], error: RefusedError
    ) -> ValueComparison | Omission:
        """It counts against the model only where the same inputs are known to run."""
        output, why = next((output.name for output in self.model.proto.graph.output), ""), f"{_FAILS}: {error}"
        with suppress(RefusedError):
            if self._holds_half:  # or its rounding is at fault, and not the buffers
                Session(self.model, trust_names=False, rounds=False).run(feeds)
            self._probed_session.run(feeds)
            why = f"{_FAILS} unless buffer reuse is turned off, as the file declares false shapes: {error}"
            return ValueComparison("output", output, judge.reference.name if judge else PYTORCH, Difference(fault=why))
        return judge.fault(output, why) if judge else Omission(CALLS, why)

    def _judge(self, trial: Trial, feeds: Mapping[str, NumpyArray], run: Run) -> Judge | None:
        if not self.reference:
            return None
        try:
            wanted = self.reference.run(feeds)
        except RefusedError as error:
            run.omissions.append(Omission(OUTPUTS, f"{self.reference.name} does not run on these inputs: {error}"))
            return None
        changed = [size for symbol, size in trial.sizes.items() if size != self.trials.start[symbol]]
        at_example = self._at_example() if changed and not trial.values else {}
        skips_nan = not trial.given
        return Judge(self.reference, self.comparer, feeds, wanted, skips_nan, at_example, max(changed, default=0))

    def _at_example(self) -> dict[str, Difference]:
        """For each output, the largest difference that passed at the example's size."""
        usual = (run for trial, run in self.runs if trial.sizes == self.trials.start and trial.values in _USUAL_VALUES)
        found = (found for run in usual for found in run.comparisons if not found.difference.flips)
        passed = (comparison for comparison in found if comparison.kind == "output" and comparison.outcome == "match")
        rising = sorted(passed, key=lambda comparison: comparison.difference.largest or 0)
        return {comparison.name: comparison.difference for comparison in rising}


def _agrees(result: ValueComparison | Omission) -> bool:
    return isinstance(result, ValueComparison) and not (result.difference.fault or result.difference.doubt)


def _as_flips(
    result: ValueComparison | Omission, own: Mapping[str, Any], followed: Mapping[str, Any]
) -> ValueComparison:
    """What the model's own choices change in an output is counted, and not held against it."""
    assert isinstance(result, ValueComparison)
    ours, theirs = own[result.name], followed[result.name]
    is_alike = isinstance(ours, np.ndarray) and ours.shape == theirs.shape
    return replace(result, difference=replace(result.difference, flips=int((ours != theirs).sum()) if is_alike else 1))


def _compare_call(probe: CallProbe, trial: Trial, got: Mapping[str, Any]) -> ValueComparison | Omission:
    from onnxfit.pytorch.functional import call_function

    sizes = {symbol.name: size for symbol, size in trial.sizes.items()}
    try:
        wanted = call_function(probe.call.function, probe.arguments(got, sizes), probe.call.library)
    except RefusedError as error:
        return Omission(f"call {probe.node}", f"PyTorch refuses its arguments: {error}")
    return ValueComparison("call", probe.node, PYTORCH, difference(got[probe.output], wanted))


def _record(run: Run, result: ValueComparison | Omission) -> None:
    if isinstance(result, Omission):
        run.omissions.append(result)
    elif result.difference.doubt:
        run.omissions.append(Omission(f"{result.kind} {result.name}", result.difference.doubt))
    elif result.difference.fault or result.difference.largest is not None:
        run.comparisons.append(result)
    else:
        run.omissions.append(Omission(f"{result.kind} {result.name}", "it has no finite value on these inputs"))
