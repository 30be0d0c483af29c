"""Fixing a model's findings, and nothing else in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from onnx import ModelProto
from onnx.shape_inference import InferenceError

from converter import ConversionError
from converter.passes.unpin.readings import Answers
from onnxfit.analysis.frozen import traced_sizes
from onnxfit.editing.gate import inferable, require_loading
from onnxfit.editing.unpinning import unpinned
from onnxfit.errors import RefusedError
from onnxfit.findings import Finding, Fix
from onnxfit.linting.baseline import Entry
from onnxfit.rules.catalogue import LINT_RULES
from onnxfit.rules.registry import FixFunction, Stage
from onnxfit.rules.subject import Subject
from onnxfit.rules.tracing import frozen_dynamic_dim


def fixed(
    subject: Subject, findings: list[Finding], lint: Callable[[Subject], list[Finding]], unsafe: bool
) -> tuple[Subject, list[Finding]]:
    """The model after each kind of fix in turn, and the findings that are left.

    `lint` is asked again after each, since a converted node gives shapes to all that follows it.
    A finding whose fix fails stays, with the reason. All stay if the fixed model would not load.
    """
    allowed = (Fix.SAFE, Fix.UNSAFE) if unsafe else (Fix.SAFE,)
    failures: dict[Entry, str] = {}
    source, found = subject, findings
    for edit, rules in _steps():
        chosen = [finding for finding in findings if finding.rule in rules and finding.fix in allowed]
        if chosen and (proto := _edited(subject, chosen, edit, failures)) != subject.model.proto:
            subject = replace(subject, model=replace(subject.model, proto=proto))
            findings = lint(subject)
    try:
        if subject is not source:
            require_loading(subject.analysis, source.model)
    except ConversionError as error:
        subject, findings = source, found
        failures = {Entry.of(finding): error.lines[0] for finding in found if finding.fix in allowed} | failures
    return subject, [_with_failure(finding, failures) for finding in findings]


def _steps() -> Iterator[tuple[FixFunction, set[str]]]:
    """Each fix in its turn, with the rules that share it."""
    for stage in Stage:
        rules = [rule for rule in LINT_RULES.values() if stage in rule.fix]
        for edit in dict.fromkeys(rule.fix[stage] for rule in rules):
            yield edit, {rule.name for rule in rules if rule.fix[stage] is edit}
    # This rule cannot hold its fix, which runs the model to check the result.
    yield _unpin, {frozen_dynamic_dim.name}


def _unpin(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    frozen = {name for name, size in traced_sizes(subject.analysis).items() if size}
    dims = frozen & {dim for finding in findings for dim in finding.dims}
    declared = subject.analysis.inputs.names.declared
    shapes = {
        name: [dim if isinstance(dim, int) or dim in dims else None for dim in shape]
        for name, shape in declared.items()
    }
    return unpinned(subject.model, shapes, False, Answers()).model.proto


def _edited(subject: Subject, findings: Sequence[Finding], edit: FixFunction, failures: dict[Entry, str]) -> ModelProto:
    """The model with as many of the findings fixed as can be. `failures` learns why the others are not."""
    while findings:
        try:
            return inferable(edit(subject, findings), subject.model)[0]
        except (ConversionError, InferenceError, RefusedError) as error:
            reasons = error.at if isinstance(error, ConversionError) else {}
            placed = {finding: finding.node.address for finding in findings if finding.node}
            refused = {finding: reasons[address] for finding, address in placed.items() if address in reasons}
            # Otherwise the cause is another node, such as one that cannot move to a higher opset.
            refused = refused or dict.fromkeys(findings, "; ".join(str(error).splitlines()))
            failures |= {Entry.of(finding): reason for finding, reason in refused.items()}
            findings = [finding for finding in findings if finding not in refused]
    return subject.model.proto


def _with_failure(finding: Finding, failures: Mapping[Entry, str]) -> Finding:
    reason = failures.get(Entry.of(finding))
    return replace(finding, fix=None, details=(*finding.details, f"not fixed: {reason}")) if reason else finding
