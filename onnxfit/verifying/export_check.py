"""The few runs that every export gets, and those that test what tracing assumed."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch.export import ExportedProgram

from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.pytorch.eager import EagerModel
from onnxfit.pytorch.source import ExportSource
from onnxfit.pytorch.traced_steps import traced_steps
from onnxfit.verifying.diagnosis import first_parting
from onnxfit.verifying.exports import PyTorchReference, scope_of
from onnxfit.verifying.kinds import Kind
from onnxfit.verifying.references import Reference, Step
from onnxfit.verifying.report import Run
from onnxfit.verifying.runner import Runner
from onnxfit.verifying.trials import Scope, Trial, Trials
from onnxfit.verifying.value_kinds import ValueKind
from onnxfit.wording import shapes_text
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of
from shapeinf.values import NumpyArray

_VALUES = (ValueKind.OTHER, ValueKind.NEGATIVE, ValueKind.ZEROS)


class ExportCheck:
    def __init__(self, model: ModelFile, source: ExportSource, traced: ExportedProgram) -> None:
        eager = EagerModel(source.program, source.args, source.kwargs, model.proto, traced)
        self._is_training, self._traced = eager.is_training, _TracedProgram(traced, model)
        self._trials = Trials(model, scope_of(eager, Scope()))
        self._runner = Runner(self._trials, PyTorchReference(eager))

    @property
    def why_uncompared(self) -> str | None:
        """If no run so far could be compared."""
        omissions = (omission for _, run in self._runner.runs for omission in run.omissions)
        return None if self._runner.compared else next((omission.why for omission in omissions), "it has no outputs")

    def fault(self, within: Truth) -> tuple[str, str] | None:
        """Where and how the model differs, at the example or at a few other sizes that meet `within`."""
        for trial in self._trials.asked():
            if (run := self._runner.run(trial)).is_wrong:
                return self._explained(trial, run)
        for choices in self._further(within):
            if isinstance(found := self._runner.run_one_of(choices), Run) and found.is_wrong:
                return self._explained(self._runner.runs[-1][0], found)
        return None

    def has_sizes(self, truth: Truth) -> bool:
        return any(self._trials.of_kind(Kind("", truth)))

    def is_right_where(self, truth: Truth) -> bool:
        """False also if some of it cannot be compared."""
        trials = self._trials
        found = [trial for kind in trials.kinds.far_apart(truth) for trial in trials.of_kind(kind)]
        tried = [trial for trial in found if not trials.exceeds_memory(trial)]
        # A clamp or a rectifier on the other side may leave the example's values as they are.
        tried[1:1] = [replace(trial, values=kind) for trial in tried[:1] for kind in (ValueKind.LARGE, ValueKind.ZEROS)]
        runs = (self._runner.run_one_of([trial]) for trial in tried)
        for place, run in enumerate(runs):
            is_compared = isinstance(run, Run) and not run.omissions
            if (isinstance(run, Run) and run.is_wrong) or not (place or is_compared):
                return False
        return bool(tried)

    def _further(self, within: Truth) -> Iterator[list[Trial]]:
        trials = self._trials
        yield from trials.of_values(_VALUES)
        for kind in trials.kinds.few():
            choices = trials.of_kind(replace(kind, truth=all_of([kind.truth, within])))
            yield [trial for trial in choices if not trials.exceeds_memory(trial)]

    def _explained(self, trial: Trial, run: Run) -> tuple[str, str]:
        wrong = next(comparison for comparison in run.comparisons if comparison.outcome == "mismatch")
        inputs = f"{trial.kind} ({shapes_text(run.inputs)})" if run.inputs else trial.kind
        reason = f"on {inputs}, the output '{wrong.name}' differs from PyTorch's: {wrong.difference.fault}"
        if self._is_training:
            reason += "; the module is in training mode, so call eval() first"
        parting = first_parting(self._trials, self._traced, trial, None, self._runner.comparer.share)
        return parting.reference if parting else "the program", f"{reason}; `verify=False` exports it all the same"


@dataclass
class _TracedProgram(Reference):
    traced: ExportedProgram
    model: ModelFile
    name = "the traced program"

    def run(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any]:
        raise RefusedError("it only shows its steps")

    def steps(self, feeds: Mapping[str, NumpyArray]) -> Mapping[Hashable, Step]:
        """Without the random ones."""
        first, again = (traced_steps(self.traced, self.model.proto.graph, feeds) for _ in range(2))
        return {name: Step(*step) for name, step in first.items() if step[0].tobytes() == again[name][0].tobytes()}
