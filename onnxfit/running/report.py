"""What `onnxfit.run` returns."""

from __future__ import annotations

from typing import Any

from onnxfit.running.device_run import DeviceRun, RunResult
from onnxfit.running.feeds import named_arrays
from shapeinf.values import NumpyArray

FORMAT = 1


class RunReport:
    def __init__(self, run: DeviceRun, result: RunResult) -> None:
        self._run, self._result = run, result

    @property
    def inputs(self) -> dict[str, NumpyArray]:
        """What was fed, the random inputs included."""
        return self._run.plan.feeds

    @property
    def outputs(self) -> dict[str, Any]:
        return self._result.results

    @property
    def verdict(self) -> str:
        """`error` if a dim is not as predicted, float16 overflows or the device ran none of its nodes; else `ok`."""
        return "ok" if self._result.is_fine else "error"

    def to_dict(self) -> dict[str, Any]:
        assignment, file = self._result.assignment, self._run.plan.assessment.analysis.model.name
        findings = [*self._run.warnings(), *(assignment.cpu_fallbacks if assignment else ())]
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "device": self._run.device.name.lower(),
            "inputs": {name: list(array.shape) for name, array in self.inputs.items()},
            "outputs": {name: list(array.shape) for name, array in named_arrays(self.outputs)},
            "nodes": dict(assignment.counts) if assignment else None,
            "changes": [change.to_dict() for change in self._run.fixed.changes],
            "rounds_float16": self._result.rounds_float16,
            "float16_overflows": self._result.overflows,
            "findings": [finding.to_dict(file) for finding in findings],
        }

    def __repr__(self) -> str:
        return f"RunReport(verdict={self.verdict!r}, outputs={self.to_dict()['outputs']!r})"
