"""Freeing a model's fixed axes, and checking the result before anyone gets it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from converter import Change, ConversionError
from converter.passes.unpin.readings import Answers
from converter.pipelines.simplify import Pins, pin_model
from converter.pipelines.unpin import unpin_model
from converter.target import Target
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import only_size
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import bracketed
from onnxfit.checking.report import Assessment, graph_errors
from onnxfit.editing.assumed import left_on_freed_dims, with_guesses
from onnxfit.editing.converting import Converted
from onnxfit.editing.gate import through_gate
from onnxfit.editing.pinning import assess_pins, pinned
from onnxfit.editing.unpin_plan import UnpinPlan, plan_unpin
from onnxfit.files import ModelFile
from onnxfit.findings import Finding
from onnxfit.verifying.report import Verification
from onnxfit.verifying.samples import verify_samples
from shapeinf.collector import collector_paused
from shapeinf.input_names import Shapes


@dataclass(frozen=True, kw_only=True)
class Unpinned(Converted):
    verification: Verification
    assessment: Assessment

    def verify(self) -> Verification:
        return self.verification

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self.assessment.interface() | {"verification": self.verification.to_dict()}


@collector_paused()
def unpinned(source: ModelFile, shapes: Shapes, batch: bool, answers: Answers) -> Unpinned:
    analysis = Analysis(replace(source, proto=deepcopy(source.proto)), SizeRequest())  # the copy is edited in the end
    plan = plan_unpin(analysis, shapes, batch)
    fixed = Analysis(source, SizeRequest(dims=plan.traced)) if plan.traced else analysis
    _refuse_errors(graph_errors(fixed), "the source model does not run")
    old_shapes = analysis.input_shapes()
    model, changes, verification = source, list[Change](), Verification([], [])
    if plan.dims:
        freed, changes = _freed(source, analysis, plan, answers)
        model = freed.model
        _require_other_sizes(assessment := Assessment(freed), plan)
        verification = _verified(freed, source, plan)
        changes += left_on_freed_dims(freed, {dim.name for dim in plan.dims})
    else:
        assessment = Assessment(fixed)
    if plan.resized:
        resized = pinned(assess_pins(model, SizeRequest(dims=plan.resized)), verb="resize")
        model, changes = resized.model, [*changes, *resized.changes]
        assessment = Assessment(Analysis(model, SizeRequest()))
    result = Unpinned(model, changes, Target(), source, verification=verification, assessment=assessment)
    changes[:0] = _input_changes(old_shapes, result)
    return result


def _freed(source: ModelFile, of_copy: Analysis, plan: UnpinPlan, answers: Answers) -> tuple[Analysis, list[Change]]:
    proto = pin_model(source.proto, source.folder, Pins(dims=plan.traced))[0] if plan.traced else source.proto
    known = None if plan.traced or of_copy.nodes_to_convert else of_copy.inference
    proto, changes, guesses, inferred = unpin_model(proto, source.folder, plan.dims, plan.batch, answers, known)
    analysis, more = through_gate(proto, source, inferred)
    if guesses:
        analysis = with_guesses(analysis, guesses, [dim for dim in plan.dims if dim is not plan.batch] or plan.dims)
    return analysis, [*changes, *more]


def _refuse_errors(errors: Sequence[Finding], preface: str) -> None:
    for error in errors[:1]:
        raise ConversionError([(str(error.node or "the model"), f"{preface}: {error.message}")], "unpin")


def _require_other_sizes(result: Assessment, plan: UnpinPlan) -> None:
    _refuse_errors(result.errors, "the result would not run")
    freed = {dim.name for dim in plan.dims}
    for condition in result.conditions:
        if (size := only_size(condition)) and (name := condition.symbols[0].name) in freed:
            cause = condition.requirements[0]
            raise ConversionError([(str(cause.node), f"{name} must stay {size}, because {cause.reason}")], "unpin")


def _verified(result: Analysis, source: ModelFile, plan: UnpinPlan) -> Verification:
    verification = verify_samples(result, source, plan.dims, plan.batch)
    for comparison in (comparison for run in verification.runs for comparison in run.comparisons):
        if fault := comparison.difference.fault:
            reason = f"the result would differ from {comparison.reference}: {fault}"
            if plan.batch and plan.batch.exported > 1:
                reason += "; if the batch is on another axis, as in [length, batch, width], give a shape that names it"
            raise ConversionError([(f"the output '{comparison.name}'", reason)], "unpin")
    return verification


def _input_changes(old: Mapping[str, Any], result: Unpinned) -> list[Change]:
    new = result.assessment.analysis.input_shapes()
    omissions = () if result.verification.runs else result.verification.omissions
    notes = tuple(f"{omission.what} was not checked: {omission.why}" for omission in omissions)
    changed = [name for name in old if old[name] != new[name]] or [*old][: bool(result.changes)]
    return [
        Change(
            None,
            f"input {name} {bracketed(old[name])}",
            bracketed(new[name]),
            "you asked for it",
            notes * (name == changed[-1]),
        )
        for name in changed
    ]
