"""Rewriting, for one run, the nodes that a device would get wrong or fail on."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from converter.change import Change
from converter.errors import ConversionError
from converter.graph.editor import Editor
from converter.graph.opset_range import OLDEST_OPSET
from converter.passes.legalise import make_fixes
from converter.pipelines.convert import convert_model
from converter.target import Effect, Job, Target, Violation
from onnxfit.analysis.analysis import Analysis
from onnxfit.checking.report import Assessment
from onnxfit.findings import Finding, Severity
from onnxfit.rules.deployment import finding_of
from onnxfit.running.checked_run import CheckFailed, RunPlan
from shapeinf import infer
from shapeinf.inference import Inference

_WRONG = (Effect.MISREAD, Effect.FAILS)


@dataclass(frozen=True)
class FixedPlan:
    plan: RunPlan
    """With the model that the device is given. It computes what the file does on the CPU."""
    findings: tuple[Finding, ...] = ()
    changes: tuple[Change, ...] = ()


def fixed_for(plan: RunPlan, provider: Target, keeps_ranges: bool) -> FixedPlan:
    """Raises CheckFailed for a node that has no fix. Without `keeps_ranges`, the result suits this run's sizes only."""
    if not (found := _violations(plan, provider, (*_WRONG, Effect.MAY_BE_MISREAD))):
        return FixedPlan(plan)
    fixed, changes = plan, list[Change]()
    with suppress(ConversionError):  # what is left is refused below
        if any(violation.site.opset < OLDEST_OPSET for violation in found):
            fixed = _at_oldest_opset(fixed)
        for target in dict.fromkeys(violation.target for violation in found):
            fixed, more = _legalised(fixed, provider, target, keeps_ranges)
            changes += more
    if left := _violations(fixed, provider, _WRONG):
        raise CheckFailed(plan.assessment, [finding_of(violation, Severity.ERROR) for violation in left])
    doubts = _violations(fixed, provider, (Effect.MAY_BE_MISREAD,))
    in_doubt = {violation.site.output_name() for violation in doubts}
    findings = (
        finding_of(violation, Severity.WARNING) if violation.site.output_name() in in_doubt else _rewritten(violation)
        for violation in found
    )
    return FixedPlan(fixed, tuple(findings), tuple(change for change in changes if change.node))


def _violations(plan: RunPlan, provider: Target, effects: Collection[Effect]) -> list[Violation]:
    sites = plan.assessment.analysis.inference.sites()
    running = (site for site in sites if site.body.guard is not False)
    return [violation for site in running for violation in provider.review(site) if violation.effect in effects]


def _rewritten(violation: Violation) -> Finding:
    command = f"onnxfit convert --target {violation.target.runtime}"
    advice = f"the node was rewritten in memory, for this run only; `{command}` fixes the file"
    return replace(finding_of(violation, Severity.WARNING), help=advice)


def _at_oldest_opset(plan: RunPlan) -> RunPlan:
    """The fixes need it."""
    analysis = plan.assessment.analysis
    model, every_node = analysis.model, {site.node.address for site in analysis.inference.sites()}
    return _with_model(plan, convert_model(model.proto, OLDEST_OPSET, Target(), False, model.folder, every_node)[0])


def _legalised(plan: RunPlan, provider: Target, target: Target, keeps_ranges: bool) -> tuple[RunPlan, list[Change]]:
    analysis = plan.assessment.analysis
    model, request = analysis.model, analysis.request
    found = _violations(plan, provider, (*_WRONG, Effect.MAY_BE_MISREAD))
    chosen = {violation.site for violation in found if violation.target == target}

    def infer_for_run(proto: ModelProto, folder: Path | None) -> Inference:
        if keeps_ranges:
            return infer(proto, folder=folder)
        shapes = {name: array.shape for name, array in plan.feeds.items()}
        return infer(proto, shapes=shapes, values=request.values, folder=folder)

    editor = Editor(model.proto, model.folder, infer_for_run)
    make_fixes(Job.only(editor, target, chosen))
    proto, changes = editor.finish()
    return _with_model(plan, proto), changes


def _with_model(plan: RunPlan, proto: ModelProto) -> RunPlan:
    pinned = plan.assessment.analysis
    model = replace(pinned.model, proto=proto)
    return replace(
        plan, assessment=Assessment(Analysis(model, pinned.request)), asked=Analysis(model, plan.asked.request)
    )
