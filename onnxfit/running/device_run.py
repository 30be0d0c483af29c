"""A checked run on a device: its outputs, where its nodes ran, its speed, and its distance from the CPU."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from converter.passes.half.emulate import holds_half
from onnxfit.errors import RefusedError
from onnxfit.findings import Finding, Severity
from onnxfit.running.assignment import Assignment, SamplingNodes, merged
from onnxfit.running.checked_run import RunPlan
from onnxfit.running.comparing.comparer import Comparer
from onnxfit.running.comparing.differences import Difference
from onnxfit.running.devices import Device, is_emulated, start
from onnxfit.running.fixes import FixedPlan, fixed_for
from onnxfit.running.overflow import overflows
from onnxfit.running.sessions import Session
from onnxfit.running.tensorrt_profile import derive_profile


@dataclass(frozen=True)
class RunResult:
    results: dict[str, Any]
    seconds: list[float]
    """Of each run. The first also compiles kernels and claims memory."""
    is_as_predicted: bool
    is_emulated: bool
    assignment: Assignment | None
    differences: dict[str, Difference]
    """From the CPU's outputs, if those were asked for."""
    rounds_float16: bool
    """Whether the CPU was made to round as a GPU does, for the results or for those that they are compared with."""
    overflows: dict[str, int]
    """By output, the elements that are infinite or NaN, and would not be in float32."""

    @property
    def agrees(self) -> bool:
        return not any(difference.fault for difference in self.differences.values())

    @property
    def left_device_idle(self) -> bool:
        return self.assignment is not None and self.assignment.left_device_idle

    @property
    def is_fine(self) -> bool:
        return self.is_as_predicted and self.agrees and not self.left_device_idle and not self.overflows


class DeviceRun:
    """Everything but `run` works without onnxruntime."""

    def __init__(self, plan: RunPlan, device: Device, *, fixes: bool = True) -> None:
        """Raises CheckFailed if the device would get a node wrong. Only a test of the device goes without `fixes`."""
        self.plan, self.device = plan, device
        is_gpu, has_profile = device is not Device.CPU, device is Device.TENSORRT
        self.fixed = fixed_for(plan, device.target, has_profile) if is_gpu and fixes else FixedPlan(plan)
        self._sampling = SamplingNodes(self.fixed.plan.assessment.analysis, device) if is_gpu else None
        self.profile = derive_profile(self.fixed.plan) if has_profile else None

    def warnings(self) -> list[Finding]:
        """With the check's notes where it could not judge the model, as they may explain a failure."""
        checked = self.plan.assessment
        doubts = [finding for finding in checked.findings if finding.severity.reaches(Severity.WARNING) or checked.gaps]
        return [*doubts, *merged(self.fixed.findings)]

    def run(self, *, repeat: int = 0, compare: bool = False, tolerance: float | None = None) -> RunResult:
        plan, sampling = self.plan, self._sampling
        options = self.profile.provider_options() if self.profile else {}
        providers = start(self.device, tf32=not compare, tensorrt_options=options)
        model = sampling.tagged_model() if sampling else plan.assessment.analysis.model
        session = Session(model, trust_names=plan.names_hold, rounds=False, providers=providers)
        results, seconds = self._timed(session)
        source, is_cpu = plan.assessment.analysis.model, self.device is Device.CPU
        is_half = holds_half(source.proto)
        if is_half and is_cpu:
            results = plan.session().run(plan.feeds)
        return RunResult(
            results,
            [seconds, *(self._timed(session)[1] for _ in range(repeat))],
            all(plan.is_as_predicted(name, result) for name, result in results.items()),
            is_emulated(providers),
            sampling.assignment(session.assignment()) if sampling else None,
            self._differences(results, tolerance) if compare else {},
            is_half and (is_cpu or compare),
            overflows(source, plan.feeds, results) if is_half else {},
        )

    def _timed(self, session: Session) -> tuple[dict[str, Any], float]:
        started = time.perf_counter()
        try:
            results = session.run(self.plan.feeds)
        except RefusedError as error:
            if (misled := self.plan.assessment.misled) is None:
                raise
            raise RefusedError(f"{error} The file declares false shapes; {misled.help}") from error
        return results, time.perf_counter() - started

    def _differences(self, results: dict[str, Any], tolerance: float | None) -> dict[str, Difference]:
        plan, analysis = self.plan, self.plan.assessment.analysis
        wanted = plan.session().run(plan.feeds)
        return Comparer(analysis.model, analysis.inference, tolerance).differences(plan.feeds, results, wanted)
