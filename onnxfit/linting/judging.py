"""Applying the rules to one model. A rule that raises is reported, and costs no other finding."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from onnxfit.files import ModelFile
from onnxfit.findings import Finding, Severity
from onnxfit.linting.config import Config
from onnxfit.rules.catalogue import LINT_RULES
from onnxfit.rules.loading import invalid_model
from onnxfit.rules.subject import Subject
from onnxfit.rules.unchecked import crashed_rule
from shapeinf import MalformedModelError, SizeError


@dataclass
class Judgement:
    findings: list[Finding]
    problems: list[str]
    """Why the findings may not be all."""


def subject_of(model: ModelFile, config: Config) -> Subject:
    requests = [settings.request.without_idle_names(model.proto) for settings in config.models if settings.request]
    return Subject(model, config.target, config.device, requests)


def judge(subject: Subject, config: Config) -> Judgement:
    try:
        problems, names = _shape_rule_crashes(subject), config.rules
    except MalformedModelError:
        # No other rule can read a graph that cannot be followed. It must say so, whatever was selected.
        problems, names = [], [invalid_model.name]
    findings, errors = _apply(subject, sorted(names, key=lambda name: name != invalid_model.name))
    shown = (finding for finding in findings if not any(settings.hides(finding) for settings in config.models))
    rated = (replace(finding, severity=config.severity.get(finding.rule, finding.severity)) for finding in shown)
    return Judgement(
        sorted(rated, key=lambda finding: list(Severity).index(finding.severity)),
        [*problems, *_described(errors, config)],
    )


def _apply(subject: Subject, names: list[str]) -> tuple[list[Finding], dict[str, Exception]]:
    """What the rules found, also before they raised, and what each raised."""
    findings, errors = [], {}
    for name in names:
        try:
            for finding in LINT_RULES[name](subject):
                if _counts(subject, finding):
                    findings.append(finding)
        except Exception as error:
            errors[name] = error
    return findings, errors


def _counts(subject: Subject, finding: Finding) -> bool:
    """In a branch that is never taken, only what stops the model from loading does."""
    rule = LINT_RULES[finding.rule]
    stops_loading = rule.at_load and finding.severity is rule.severity
    return finding.node is None or stops_loading or finding.node.address not in subject.never_run


def _described(errors: dict[str, Exception], config: Config) -> list[str]:
    """Each cause once, as rules that read the same thing fail alike."""
    unsuited = {str(error): None for error in errors.values() if isinstance(error, SizeError)}
    rules_by_cause: dict[str, list[str]] = {}
    for name, error in errors.items():
        if not isinstance(error, SizeError):
            rules_by_cause.setdefault(f"{type(error).__name__}: {error}", []).append(name)
    return [
        *(f"the sizes in {config.path} do not match its inputs: {reason}" for reason in unsuited),
        *(
            f"the lint rule{'s' if len(names) > 1 else ''} {', '.join(names)} crashed ({cause})"
            for cause, names in rules_by_cause.items()
        ),
    ]


def _shape_rule_crashes(subject: Subject) -> list[str]:
    analyses = [subject.analysis]
    with suppress(SizeError, MalformedModelError):  # the rules that need those sizes report it
        analyses += subject.required
    crashes = (crash for analysis in analyses for crash in crashed_rule(analysis))
    return list(dict.fromkeys(f"at node {crash.node}, {crash.message}" for crash in crashes))
