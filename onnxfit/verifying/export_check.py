"""The few runs that every export gets, and those that test what tracing assumed."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch.export import ExportedProgram

from onnxfit.analysis.wording import shapes_text
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.pytorch.eager import EagerModel
from onnxfit.pytorch.source import ExportSource
from onnxfit.pytorch.traced_steps import traced_steps
from onnxfit.verifying.exports import PyTorchReference, scope_of
from onnxfit.verifying.kinds import Kind
from onnxfit.verifying.parting import first_parting
from onnxfit.verifying.references import Reference, Step
from onnxfit.verifying.report import Run
from onnxfit.verifying.runner import Runner
from onnxfit.verifying.trials import Scope, Trial, Trials
from onnxfit.verifying.value_kinds import ValueKind
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of
from shapeinf.values import NumpyArray

_VALUES = (ValueKind.OTHER, ValueKind.NEGATIVE, ValueKind.ZEROS)
_CHEAP = 2**27
"""The bytes of all tensors of a run that takes next to no time beside the export."""


class ExportCheck:
    def __init__(self, model: ModelFile, source: ExportSource, traced: ExportedProgram) -> None:
        eager = EagerModel(source.program, source.args, source.kwargs, model.proto, traced)
        self._is_training, self._traced = eager.is_training, _TracedProgram(traced, model)
        self._ignores_statistics = eager.ignores_running_statistics
        self._trials = Trials(model, scope_of(eager, Scope()))
        self._runner = Runner(self._trials, PyTorchReference(eager))

    @property
    def why_uncompared(self) -> str | None:
        """If no run so far could be compared."""
        omissions = (omission for _, run in self._runner.runs for omission in run.omissions)
        return None if self._runner.compared else next((omission.why for omission in omissions), "it has no outputs")

    def fault(self, within: Truth) -> tuple[str, str] | None:
        """Where and how the model differs, at the example or at a few other sizes that meet `within`."""
        if self._ignores_statistics:  # it would match the module as it stands, which is next to never what is meant
            reason = "it is in training mode, and ignores its running statistics, so call eval() first"
            return "the module", f"{reason}; `verify=False` exports it all the same"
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
        most = max(_CHEAP, 1.5 * trials.footprint.total(trials.start))
        affordable = [trial for trial in found if trials.footprint.total(trial.sizes) <= most] or found[:1]
        tried = [trial for trial in affordable if not trials.exceeds_memory(trial)]
        # A clamp or a rectifier on the other side may leave the example's values as they are.
        smallest = sorted(tried, key=lambda trial: trials.footprint.total(trial.sizes))[:1]
        varied = tried[:1] if self._is_cheap else smallest
        tried += [replace(trial, values=kind) for trial in varied for kind in (ValueKind.LARGE, ValueKind.ZEROS)]
        runs = (self._runner.run_one_of([trial]) for trial in tried)
        for place, run in enumerate(runs):
            is_compared = isinstance(run, Run) and not run.omissions
            if (isinstance(run, Run) and run.is_wrong) or not (place or is_compared):
                return False
        return bool(tried)

    def _further(self, within: Truth) -> Iterator[list[Trial]]:
        trials = self._trials
        kinds = (replace(kind, truth=all_of([kind.truth, within])) for kind in trials.kinds.few())
        sizes = [[trial for trial in trials.of_kind(kind) if not trials.exceeds_memory(trial)] for kind in kinds]
        if self._is_cheap:
            yield from (*trials.of_values(_VALUES), *sizes)
            return
        # Two runs do for all: each has other values, and less work than the example if any size does.
        work = trials.footprint.total
        lighter = [choices[0].sizes for choices in sizes if choices and work(choices[0].sizes) < work(trials.start)]
        places = itertools.cycle(lighter or [trials.start])
        for choices, place in zip(trials.of_values((ValueKind.OTHER, ValueKind.ZEROS)), places, strict=False):
            yield [replace(trial, sizes=place) for trial in choices]

    @property
    def _is_cheap(self) -> bool:
        return self._trials.footprint.total(self._trials.start) <= _CHEAP

    def _explained(self, trial: Trial, run: Run) -> tuple[str, str]:
        wrong = next(comparison for comparison in run.comparisons if comparison.outcome == "mismatch")
        inputs = f"{trial.kind} ({shapes_text(run.inputs)})" if run.inputs else trial.kind
        reason = f"on {inputs}, the output '{wrong.name}' differs from PyTorch's: {wrong.difference.fault}"
        if self._is_training:
            reason += "; the module is in training mode, so call eval() first"
        parting = first_parting(self._trials, self._traced, trial, None, self._runner.comparer)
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
