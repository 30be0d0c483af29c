"""The result of a run, as text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxfit.checking.report import Assessment
from onnxfit.checking.wording import bracketed
from onnxfit.findings import Severity
from onnxfit.reports.check_text import finding_lines
from onnxfit.reports.terminal import bold, columns, paragraphs
from onnxfit.running.checked_run import Plan


def refusal_text(assessment: Assessment) -> str:
    findings = [
        finding_lines(each, assessment.analysis.model.name)
        for each in assessment.findings
        if each.severity is Severity.ERROR
    ]
    return paragraphs([*findings, [f"{bold('refused', 'red')}: the model was not run"]])


def run_text(plan: Plan, results: Mapping[str, Any]) -> str:
    name = plan.assessment.analysis.model.name
    warnings = [finding_lines(each, name) for each in plan.assessment.findings if each.severity is Severity.WARNING]
    inputs = columns(((name, array.dtype, bracketed(array.shape)) for name, array in plan.feeds.items()), "  ")
    outputs = columns(((name, *_described(plan, name, result)) for name, result in results.items()), "  ")
    if all(plan.is_as_predicted(name, result) for name, result in results.items()):
        verdict = f"{bold('ok', 'green')}: it ran on the CPU"
    else:
        verdict = f"{bold('error', 'red')}: it ran, but not with the predicted dims"
    return paragraphs([*warnings, ["inputs", *inputs, "outputs", *outputs], [verdict]])


def _described(plan: Plan, name: str, result: Any) -> tuple[object, ...]:
    if not isinstance(result, np.ndarray):
        return type(result).__name__, "", "not a tensor"
    predicted = plan.predicted(name)
    if not plan.is_as_predicted(name, result):
        remark = f"but {bracketed(predicted)} was predicted"
    elif predicted is None:
        remark = "not predicted"
    else:
        remark = (
            "as predicted" if all(isinstance(dim, int) for dim in predicted) else "as predicted, where shapes decide"
        )
    return result.dtype, bracketed(result.shape), remark
