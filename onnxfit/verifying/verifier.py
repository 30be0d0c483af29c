"""Running a model beside its reference, on each kind of size and of values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.running.comparing.comparer import Comparer
from onnxfit.running.comparing.differences import Difference, difference
from onnxfit.running.sessions import Session, import_onnxruntime
from onnxfit.verifying.diagnosis import Explanation, first_parting
from onnxfit.verifying.judging import Judge
from onnxfit.verifying.kinds import LARGER
from onnxfit.verifying.memory import memory_text
from onnxfit.verifying.probes import Probe, with_outputs
from onnxfit.verifying.progress import showing
from onnxfit.verifying.references import Reference
from onnxfit.verifying.report import PYTORCH, Omission, Parting, Run, ValueComparison, Verification
from onnxfit.verifying.trials import Scope, Trial, Trials
from onnxfit.verifying.value_kinds import ValueKind
from onnxfit.wording import shapes_text
from shapeinf.errors import SizeError
from shapeinf.values import NumpyArray

OUTPUTS, CALLS = "the outputs", "the replaced calls"
_FAILS = "the result does not run"
_MOST_FURTHER_RUNS = 8
_USUAL_VALUES = (None, ValueKind.OTHER)


@dataclass
class Verifier:
    """Compares the outputs with the reference's, and each probed call with PyTorch's. It serves once."""

    model: ModelFile
    reference: Reference | None = None
    probes: list[Probe] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    _skipped: list[Omission] = field(default_factory=list, init=False)
    _runs: list[tuple[Trial, Run]] = field(default_factory=list, init=False)
    _comparer: Comparer = field(init=False)

    def verify(self, scope: Scope) -> Verification:
        import_onnxruntime()
        if not self.reference and not self.probes:
            return Verification([], self.omissions)
        try:
            trials = Trials(self.model, scope)
            trials.refuse_huge_sizes()
            with_half = self.reference is not None and self.reference.is_half
            self._comparer = Comparer(self.model, trials.analysis.inference, scope.tolerance, with_half)
            self._run_all(trials)
            self._excuse_rare_omissions()
        except (RefusedError, SizeError) as error:
            self.omissions.append(Omission("the model", f"no inputs can be made for it: {error}"))
            return Verification([run for _, run in self._runs], self.omissions)
        is_wrong = any(run.is_wrong for _, run in self._runs)
        when, parting = (self._wrong_when(trials), self._parting(trials)) if is_wrong else (None, None)
        runs = [run for _, run in self._runs]
        return Verification(runs, self.omissions, self._skipped, when, parting, self._comparer.share is not None)

    def _run_all(self, trials: Trials) -> None:
        for trial in trials.asked():
            self._runs.append((trial, self._run(trials, trial)))
        for choices in trials.of_values():
            if refusal := self._run_one_of(trials, choices):
                self._skipped.append(refusal)
        for kind in trials.kinds:
            choices = list(trials.of_kind(kind))
            if not choices and kind.truth is not False and not trials.is_limited(kind):
                self._skipped.append(Omission(kind.name, "the model does not accept such sizes"))
            elif refusal := self._run_one_of(trials, choices):
                # Where tracing is known to have assumed something, silence would pass for a match.
                is_frozen = kind.name == LARGER and self.reference and self.reference.is_traced
                (self.omissions if kind.breaks_assumption or is_frozen else self._skipped).append(refusal)
        if not self._compared:
            self._skipped.clear()
            return
        for symbol, size in trials.start.items():
            if all(trial.sizes[symbol] == size for trial, _ in self._compared) and (other := trials.other_size(symbol)):
                refusal = self._run_one_of(trials, [other])
                if refusal and not trials.analysis.solution.broken_at(other.sizes):
                    self.omissions.append(Omission(f"{symbol.name} other than {size}", refusal.why))

    def _excuse_rare_omissions(self) -> None:
        """An output that is empty at a tiny size, say, is still verified by the other sizes."""
        counts = Counter(f"{found.kind} {found.name}" for _, run in self._runs for found in run.comparisons)
        for _, run in self._runs:
            rare = [omission for omission in run.omissions if counts[omission.what] > 1]
            self._skipped += [Omission(f"{omission.what} at {run.kind}", omission.why) for omission in rare]
            run.omissions = [omission for omission in run.omissions if omission not in rare]

    @property
    def _compared(self) -> list[tuple[Trial, Run]]:
        return [(trial, run) for trial, run in self._runs if run.comparisons]

    def _run_one_of(self, trials: Trials, choices: Iterable[Trial]) -> Omission | None:
        """Stops at the first on which something can be compared. If there is none, gives the reason."""
        refusal = None
        for trial in choices:
            if not trial.values and any(trial.sizes == earlier.sizes for earlier, _ in self._compared):
                return None
            if trials.exceeds_memory(trial):
                need = trials.footprint.peak(trial.sizes)
                self.omissions.append(Omission(trial.kind, memory_text(need, trials.scope.memory)))
                return None
            run = self._run(trials, trial)
            if run.comparisons:
                self._runs.append((trial, run))
                return None
            refusal = refusal or next((Omission(trial.kind, omission.why) for omission in run.omissions), None)
        return refusal

    @cached_property
    def _session(self) -> Session:
        """With onnxruntime's defaults, as in production."""
        return Session(self.model)

    @cached_property
    def _probed_session(self) -> Session:
        probed = {name for probe in self.probes for name in probe.tensors}
        return Session(with_outputs(self.model, probed), trust_names=False)

    def _run(self, trials: Trials, trial: Trial) -> Run:
        feeds = trials.feeds(trial)
        run = Run({name: list(array.shape) for name, array in feeds.items()}, kind=trial.kind)
        with showing(f"verifying, run {len(self._runs) + 1}: {trial.kind}, {shapes_text(run.inputs)}"):
            judge = self._judge(trials, trial, feeds, run)
            if not judge and not self.probes:
                return run
            try:
                got = self._session.run(feeds)
                inside = self._probed_session.run(feeds) if self.probes else {}
            except RefusedError as error:
                _record(run, self._failure(judge, feeds, error))
                return run
            for result in judge.outputs(got) if judge else ():
                _record(run, result)
            for probe in self.probes:
                _record(run, _compare_call(probe, trial, inside))
        return run

    def _failure(
        self, judge: Judge | None, feeds: Mapping[str, NumpyArray], error: RefusedError
    ) -> ValueComparison | Omission:
        """It counts against the model only where the same inputs are known to run."""
        output, why = next((output.name for output in self.model.proto.graph.output), ""), f"{_FAILS}: {error}"
        with suppress(RefusedError):
            self._probed_session.run(feeds)
            why = f"{_FAILS} unless buffer reuse is turned off, as the file declares false shapes: {error}"
            return ValueComparison("output", output, judge.reference.name if judge else PYTORCH, Difference(fault=why))
        return judge.fault(output, why) if judge else Omission(CALLS, why)

    def _judge(self, trials: Trials, trial: Trial, feeds: Mapping[str, NumpyArray], run: Run) -> Judge | None:
        if not self.reference:
            return None
        try:
            wanted = self.reference.run(feeds)
        except RefusedError as error:
            run.omissions.append(Omission(OUTPUTS, f"{self.reference.name} does not run on these inputs: {error}"))
            return None
        changed = [size for symbol, size in trial.sizes.items() if size != trials.start[symbol]]
        at_example = self._at_example(trials) if changed else {}
        skips_nan = not trial.given
        return Judge(self.reference, self._comparer, feeds, wanted, skips_nan, at_example, max(changed, default=0))

    def _at_example(self, trials: Trials) -> dict[str, Difference]:
        """For each output, the largest difference that passed at the example's size."""
        usual = (run for trial, run in self._runs if trial.sizes == trials.start and trial.values in _USUAL_VALUES)
        found = (found for run in usual for found in run.comparisons if not found.difference.flips)
        passed = (comparison for comparison in found if comparison.kind == "output" and comparison.outcome == "match")
        rising = sorted(passed, key=lambda comparison: comparison.difference.largest or 0)
        return {comparison.name: comparison.difference for comparison in rising}

    def _sides(self) -> tuple[list[Trial], list[Trial]]:
        """The wrong trials and the right ones."""
        wrong = [trial for trial, run in self._compared if run.is_wrong]
        return wrong, [trial for trial, run in self._compared if not run.is_wrong]

    def _wrong_when(self, trials: Trials) -> str | None:
        """A few more runs put the explanation to the test."""

        def explain() -> Explanation:
            sides = ([trial.sizes for trial in side if not trial.values] for side in self._sides())
            return Explanation(trials.kinds, *sides)

        wrong, right = ([trial for trial in side if trial.sizes == trials.start] for side in self._sides())
        if wrong and right and all(trial.values for trial in wrong):
            return f"it is fed {', or '.join(dict.fromkeys(trial.kind for trial in wrong))}"
        tried = [trial.sizes for trial, _ in self._runs]
        for _ in range(_MOST_FURTHER_RUNS):
            tests = (trial for kind in explain().doubts() for trial in trials.of_kind(kind))
            trial = next((test for test in tests if test.sizes not in tried and not trials.exceeds_memory(test)), None)
            if trial is None:
                break
            tried.append(trial.sizes)
            self._run_one_of(trials, [trial])
        return explain().text

    def _parting(self, trials: Trials) -> Parting | None:
        (wrong, *_), rights = self._sides()
        right = next((trial for trial in rights if trial.values is ValueKind.OTHER), next(iter(rights), None))
        # Every tensor of both sides is held at once.
        need = 2 * max(trials.footprint.total(trial.sizes) for trial in (wrong, right) if trial)
        if self.reference and not self.reference.repaired and need <= trials.scope.memory:
            with showing("verifying: looking for the first difference"), suppress(RefusedError):
                return first_parting(trials, self.reference, wrong, right, self._comparer.share)
        return None


def _compare_call(probe: Probe, trial: Trial, got: Mapping[str, Any]) -> ValueComparison | Omission:
    from onnxfit.pytorch.functional import call_function

    sizes = {symbol.name: size for symbol, size in trial.sizes.items()}
    try:
        wanted = call_function(probe.call.function, probe.arguments(got, sizes))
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
