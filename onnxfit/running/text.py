"""The result of a run, as text."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from onnxfit.analysis.wording import bracketed, counted
from onnxfit.checking.report import Assessment
from onnxfit.checking.text import finding_lines
from onnxfit.findings import Finding
from onnxfit.running.assignment import Assignment
from onnxfit.running.checked_run import CheckFailed, RunPlan
from onnxfit.running.comparing.differences import Difference
from onnxfit.running.device_run import DeviceRun, RunResult
from onnxfit.running.devices import Device, provider_label
from onnxfit.terminal import bold, columns, paragraphs, plain
from shapeinf.values import NumpyArray


def refusal_text(failure: CheckFailed) -> str:
    errors = _findings(failure.assessment, failure.reasons)
    return paragraphs([*errors, [f"{bold('refused', 'red')}: the model was not run"]])


def plan_text(run: DeviceRun) -> str:
    """What is known before the model is loaded, and so is shown even if it then fails."""
    plan = run.plan
    inputs = _section("inputs", ((name, *_typed(array), _source(plan, name)) for name, array in plan.feeds.items()))
    if profile := run.profile:
        bounds = {"min": profile.least, "opt": profile.usual, "max": profile.greatest}
        rows = (
            (name, *(f"{bound} {bracketed(shapes[name])}" for bound, shapes in bounds.items()))
            for name in plan.feeds
            if name in profile.usual
        )
        inputs += _section("TensorRT profile", rows)
    return paragraphs([*_findings(plan.assessment, run.warnings()), inputs])


def outcome_text(run: DeviceRun, outcome: RunResult) -> str:
    plan, device, assignment = run.plan, run.device, outcome.assignment
    without_tf32 = outcome.differences and device in (Device.CUDA, Device.TENSORRT)
    sections = [
        *_section("outputs", ((name, *_described(plan, name, result)) for name, result in outcome.results.items())),
        *_section("nodes", _counts(device, assignment) if assignment else ()),
        *_section(
            "against the CPU", ((name, _distance(difference)) for name, difference in outcome.differences.items())
        ),
        *_section("latency, with TF32 off" if without_tf32 else "latency", _latency(*outcome.seconds)),
    ]
    if outcome.rounds_float16:
        sections.append("on the CPU, float16 was rounded after each node, as on a GPU")
    cpu_fallbacks = _findings(plan.assessment, assignment.cpu_fallbacks if assignment else ())
    return paragraphs([sections, *cpu_fallbacks, [_verdict(run, outcome)]])


def _findings(assessment: Assessment, findings: Iterable[Finding]) -> list[list[str]]:
    return [finding_lines(finding, assessment.analysis.model.name) for finding in findings]


def _section(title: str, rows: Iterable[tuple[object, ...]]) -> list[str]:
    lines = columns(rows, "  ")
    return [title, *lines] if lines else []


def _typed(array: NumpyArray) -> tuple[str, str]:
    return "string" if array.dtype.kind in "OU" else array.dtype.name, bracketed(array.shape)


def _source(plan: RunPlan, name: str) -> str:
    if name not in plan.random_inputs:
        return "given"
    return "random, 0 or 1" if plan.feeds[name].dtype.kind in "iu" else "random"


def _described(plan: RunPlan, name: str, result: Any) -> tuple[object, ...]:
    if not isinstance(result, np.ndarray):
        return type(result).__name__, "", "not a tensor"
    predicted = plan.predicted(name)
    if not plan.is_as_predicted(name, result):
        remark = f"but {bracketed(predicted)} was predicted"
    elif predicted is None:
        remark = "not predicted"
    else:
        remark = (
            "as predicted"
            if all(isinstance(dim, int) for dim in predicted)
            else "as predicted, except for data-dependent dims"
        )
    if result.dtype.kind == "f" and (count := int(np.isnan(result).sum())):
        remark += f"; NaN in {counted(count, 'element')}"
    return *_typed(result), remark


def _counts(device: Device, assignment: Assignment) -> Iterator[tuple[str, int]]:
    for provider in dict.fromkeys([device.provider, *assignment.counts]):
        yield f"on {provider_label(provider)}", assignment.counts[provider]


def _distance(difference: Difference) -> str:
    largest = f"off by up to {difference.largest:.2g}" if difference.largest else None
    flips = f"{counted(difference.flips, 'flip')} at a rounding or a tie" if difference.flips else None
    if remark := difference.fault or difference.doubt or flips:
        return "; ".join(filter(None, [largest, remark]))
    return f"{largest}, within the tolerance of {difference.tolerance:.2g}" if largest else "the same"


def _latency(first: float, *later: float) -> Iterator[tuple[str, str]]:
    if later:
        spread = f"from {_milliseconds(min(later))} to {_milliseconds(max(later))}"
        yield "first run", _milliseconds(first)
        yield f"{len(later)} more", f"median {_milliseconds(statistics.median(later))}, {spread}"


def _milliseconds(seconds: float) -> str:
    return f"{np.format_float_positional(seconds * 1000, precision=3, fractional=False, trim='-')} ms"


def _verdict(run: DeviceRun, outcome: RunResult) -> str:
    device = run.device
    if not outcome.is_as_predicted:
        return f"{bold('error', 'red')}: it ran, but not with the predicted dims"
    if outcome.overflows:
        lost = ", ".join(f"{counted(count, 'element')} of '{plain(name)}'" for name, count in outcome.overflows.items())
        cure = "`onnxfit verify` against the float32 model names the node"
        return f"{bold('error', 'red')}: it ran, but float16 gives inf or NaN in {lost}, and float32 does not; {cure}"
    if not outcome.agrees:
        return f"{bold('error', 'red')}: it ran, but {device.label} and the CPU disagree"
    if outcome.left_device_idle:
        return f"{bold('error', 'red')}: it ran, but {device.label} ran none of its nodes"
    where = f"{device.label} (with a software driver, not a GPU)" if outcome.is_emulated else device.label
    if outcome.assignment and (counts := outcome.assignment.counts).keys() - {device.provider}:
        where += f", except for {counts.total() - counts[device.provider]} of its {counts.total()} nodes"
    if run.fixed.changes:
        where += f", after {counted(len(run.fixed.changes), 'rewrite')} in memory"
    return f"{bold('ok', 'green')}: it ran on {where}{', and the CPU agrees' if outcome.differences else ''}"
