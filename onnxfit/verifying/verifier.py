"""Comparing a model with its reference on each kind of size and of values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from onnxfit.analysis.analysis import Analysis
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.running.sessions import import_onnxruntime
from onnxfit.verifying.diagnosis import Explanation
from onnxfit.verifying.kinds import LARGER
from onnxfit.verifying.memory import memory_text
from onnxfit.verifying.parting import first_parting
from onnxfit.verifying.probes import CallProbe
from onnxfit.verifying.references import Reference
from onnxfit.verifying.report import Omission, Parting, Verification
from onnxfit.verifying.runner import Runner
from onnxfit.verifying.trials import Scope, Trial, Trials
from onnxfit.verifying.value_kinds import ValueKind
from shapeinf.errors import SizeError

_MOST_FURTHER_RUNS = 8


def verify_with(
    model: ModelFile | Analysis,
    reference: Reference | None,
    scope: Scope,
    probes: Sequence[CallProbe] = (),
    omissions: Sequence[Omission] = (),
) -> Verification:
    """`omissions` are known beforehand."""
    import_onnxruntime()
    if not reference and not probes:
        return Verification([], [*omissions])
    try:
        trials = Trials(model, scope)
        trials.refuse_huge_sizes()
        return _Verifier(Runner(trials, reference, probes), omissions).verify()
    except (RefusedError, SizeError) as error:
        return Verification([], [*omissions, Omission("the model", f"no inputs can be made for it: {error}")])


class _Verifier:
    def __init__(self, runner: Runner, omissions: Sequence[Omission]) -> None:
        self._runner, self._trials = runner, runner.trials
        self._omissions, self._skipped = [*omissions], list[Omission]()

    def verify(self) -> Verification:
        self._run_all()
        self._excuse_rare_omissions()
        is_wrong = any(run.is_wrong for _, run in self._runner.runs)
        when, parting = (self._wrong_when(), self._parting()) if is_wrong else (None, None)
        runs, is_approximate = [run for _, run in self._runner.runs], self._runner.comparer.share is not None
        return Verification(runs, self._omissions, self._skipped, when, parting, is_approximate, self._runner.rounds)

    def _run_all(self) -> None:
        trials, reference = self._trials, self._runner.reference
        for trial in trials.asked():
            self._runner.run(trial)
        self._skipped += filter(None, map(self._refusal, trials.of_values()))
        for kind in trials.kinds:
            choices = list(trials.of_kind(kind))
            if not choices and kind.truth is not False and not trials.is_limited(kind):
                self._skipped.append(Omission(kind.name, "the model does not accept such sizes"))
            elif refusal := self._refusal(choices):
                # Where tracing is known to have assumed something, silence would pass for a match.
                is_frozen = kind.name == LARGER and reference and reference.is_traced
                (self._omissions if kind.breaks_assumption or is_frozen else self._skipped).append(refusal)
        for kind in trials.kinds.long_sides() if self._runner.rounds else ():
            choices = list(trials.of_kind(kind))
            if not all(map(trials.is_affordable, choices)):
                self._skipped.append(Omission(kind.name, "such a run is costly, so add one with `also`"))
            elif refusal := self._refusal(choices):
                self._skipped.append(refusal)
        if not self._runner.compared:
            self._skipped.clear()
            return
        for symbol, size in trials.start.items():
            is_unvaried = all(trial.sizes[symbol] == size for trial, _ in self._runner.compared)
            other = trials.other_size(symbol) if is_unvaried else None
            if other and (refusal := self._refusal([other])) and not trials.analysis.solution.broken_at(other.sizes):
                self._omissions.append(Omission(f"{symbol.name} other than {size}", refusal.why))

    def _refusal(self, choices: Sequence[Trial]) -> Omission | None:
        """Runs one of them. Gives the reason if none could be compared, unless that is the memory limit."""
        omitted = len(self._omissions)
        outcome = self._runner.run_one_of(self._within_memory(choices))
        return outcome if isinstance(outcome, Omission) and len(self._omissions) == omitted else None

    def _within_memory(self, choices: Sequence[Trial]) -> Iterator[Trial]:
        trials = self._trials
        for trial in choices:
            if trials.exceeds_memory(trial):
                why = memory_text(trials.footprint.peak(trial.sizes), trials.scope.memory)
                self._omissions.append(Omission(trial.kind, why))
                return
            yield trial

    def _excuse_rare_omissions(self) -> None:
        """An output that is empty at a tiny size, say, is still verified by the other sizes."""
        runs = [run for _, run in self._runner.runs]
        counts = Counter(f"{found.kind} {found.name}" for run in runs for found in run.comparisons)
        for run in runs:
            rare = [omission for omission in run.omissions if counts[omission.what] > 1]
            self._skipped += [Omission(f"{omission.what} at {run.kind}", omission.why) for omission in rare]
            run.omissions = [omission for omission in run.omissions if omission not in rare]

    def _sides(self) -> tuple[list[Trial], list[Trial]]:
        """The wrong trials and the right ones."""
        compared = self._runner.compared
        return [trial for trial, run in compared if run.is_wrong], [t for t, run in compared if not run.is_wrong]

    def _wrong_when(self) -> str | None:
        """A few more runs put the explanation to the test."""
        trials = self._trials

        def explain() -> Explanation:
            sides = ([trial.sizes for trial in side if not trial.values] for side in self._sides())
            return Explanation(trials.kinds, *sides)

        wrong, right = ([trial for trial in side if trial.sizes == trials.start] for side in self._sides())
        if wrong and right and all(trial.values for trial in wrong):
            return f"it is fed {', or '.join(dict.fromkeys(trial.kind for trial in wrong))}"
        tried = [trial.sizes for trial, _ in self._runner.runs]
        for _ in range(_MOST_FURTHER_RUNS):
            tests = (trial for kind in explain().doubts() for trial in trials.of_kind(kind))
            trial = next((test for test in tests if test.sizes not in tried and not trials.exceeds_memory(test)), None)
            if trial is None:
                break
            tried.append(trial.sizes)
            self._runner.run_one_of([trial])
        return explain().text

    def _parting(self) -> Parting | None:
        (wrong, *_), rights = self._sides()
        right = next((trial for trial in rights if trial.values is ValueKind.OTHER), next(iter(rights), None))
        reference = self._runner.reference
        if not reference or reference.repaired:
            return None
        return first_parting(self._trials, reference, wrong, right, self._runner.comparer)
