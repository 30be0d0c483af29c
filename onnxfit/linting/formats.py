"""Lint's findings for people, and in the formats that CI systems read."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from onnxfit.analysis.wording import counted
from onnxfit.checking.text import finding_lines
from onnxfit.findings import Finding, Fix, Severity, said_once
from onnxfit.linting.baseline import Entry
from onnxfit.linting.runner import IN_MEMORY, Outcome
from onnxfit.rules.catalogue import LINT_RULES
from onnxfit.terminal import COLOURS, as_json, bold, paragraphs, plain

FORMAT = 1
_MAX_SARIF_TEXT = 1024
"""GitHub's limit for a description."""
_GITHUB_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def as_text(outcomes: Sequence[Outcome]) -> str:
    return paragraphs(block for outcome in outcomes for block in _blocks(outcome))


def _blocks(outcome: Outcome) -> Iterator[list[str]]:
    yield [line for finding in outcome.fixed for line in _fixed_lines(finding, outcome.path)]
    for finding in said_once(outcome.findings):
        fix = f"   = fix: --fix{'' if finding.fix is Fix.SAFE else ' --unsafe-fixes'}"
        yield finding_lines(finding, str(outcome.path)) + ([fix] if finding.fix else [])


def _fixed_lines(finding: Finding, path: Path) -> Iterator[str]:
    where = f"{path}, node {finding.node}" if finding.node else path
    yield f"{bold(f'fixed[{finding.rule}]', COLOURS['ok'])}: {plain(where)}: {plain(finding.message)}"
    yield from (f"   |  {plain(line)}" for line in finding.details)


def summary(outcomes: Sequence[Outcome]) -> str:
    findings = [finding for outcome in outcomes for finding in outcome.findings]
    severities = Counter(finding.severity for finding in findings)
    fixes = Counter(finding.fix for finding in findings)
    found = ", ".join(counted(severities[severity], severity) for severity in Severity if severities[severity])
    remarks = {
        "fixed": sum(len(outcome.fixed) for outcome in outcomes),
        "accepted by the baseline": sum(outcome.accepted for outcome in outcomes),
        "fixable with --fix": fixes[Fix.SAFE],
        "fixable with --fix --unsafe-fixes": fixes[Fix.UNSAFE],
    }
    failed = sum(bool(outcome.problem) for outcome in outcomes)
    files = counted(len(outcomes), "file") + (f", {failed} of which could not be linted" if failed else "")
    return "; ".join([f"{found or 'no findings'} in {files}", *(f"{n} {text}" for text, n in remarks.items() if n)])


def as_dict(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    def file(outcome: Outcome) -> str | None:
        return None if outcome.path == IN_MEMORY else str(outcome.path)

    findings = [
        finding.to_dict(file(outcome)) | {"fix": finding.fix and finding.fix.value}
        for outcome in outcomes
        for finding in outcome.findings
    ]
    failures = [{"file": file(outcome), "message": outcome.problem} for outcome in outcomes if outcome.problem]
    return {"format": FORMAT, "findings": findings, "failures": failures}


def _description(finding: Finding) -> str:
    where = f"node {finding.node}: " if finding.node else ""
    source = [f"from {finding.source}"] if finding.source else []
    return "\n".join(map(plain, (where + finding.message, *finding.details, *source, f"help: {finding.help}")))


def from_here(path: Path) -> Path:
    """CI systems place a finding by its path from the checkout."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def as_github(outcomes: Sequence[Outcome]) -> str:
    def command(level: str, path: Path, title: str, message: str) -> str:
        file = plain(from_here(path).as_posix()).translate(
            {ord(character): f"%{ord(character):02X}" for character in "%:,"}
        )
        return f"::{level} file={file},title={title}::" + message.replace("%", "%25").replace("\n", "%0A")

    lines = [
        command("error", outcome.path, "onnxfit", plain(outcome.problem)) for outcome in outcomes if outcome.problem
    ]
    lines += [
        command(_GITHUB_LEVELS[finding.severity], outcome.path, f"onnxfit {finding.rule}", _description(finding))
        for outcome in outcomes
        for finding in outcome.findings
    ]
    return "\n".join(lines)


def as_junit(outcomes: Sequence[Outcome], fail_on: Severity) -> str:
    """A suite for each file and a case for each finding. Those that do not fail the run pass, with their text."""
    root = ElementTree.Element("testsuites", name="onnxfit lint")
    for outcome in outcomes:
        name = plain(outcome.path)
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        seen = Counter[str]()
        for finding in outcome.findings:
            title = plain(finding.rule + (f" at {finding.node.path}" if finding.node else f": {finding.message}"))
            seen[title] += 1  # GitLab keeps only the first of two cases with one name
            title += f" ({seen[title]})" if seen[title] > 1 else ""
            case = ElementTree.SubElement(suite, "testcase", name=title, classname=name, file=name)
            if finding.severity.reaches(fail_on):
                body = ElementTree.SubElement(case, "failure", message=plain(finding.message), type=finding.severity)
            else:
                body = ElementTree.SubElement(case, "system-out")
            body.text = _description(finding)
        if outcome.problem or not outcome.findings:
            case = ElementTree.SubElement(suite, "testcase", name="lint", classname=name, file=name)
            if outcome.problem:
                ElementTree.SubElement(case, "error", message=plain(outcome.problem))
    for element in (root, *root):
        for count, tag in {"tests": "testcase", "failures": "failure", "errors": "error"}.items():
            element.set(count, str(len(list(element.iter(tag)))))
    ElementTree.indent(root)
    return ElementTree.tostring(root).decode("ascii")


def as_sarif(outcomes: Sequence[Outcome]) -> str:
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": _sarif_text(rule.explanation),
            "help": {**_sarif_text(rule.explanation), "markdown": rule.explanation},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in LINT_RULES.values()
    ]
    notifications = [
        {"level": "error", "message": _sarif_text(plain(outcome.problem)), "locations": [_sarif_location(outcome.path)]}
        for outcome in outcomes
        if outcome.problem
    ]
    run = {
        "tool": {"driver": {"name": "onnxfit", "version": version("onnxfit"), "rules": rules}},
        "invocations": [{"executionSuccessful": not notifications, "toolExecutionNotifications": notifications}],
        "results": [result for outcome in outcomes for result in _sarif_results(outcome)],
    }
    return as_json({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def _sarif_results(outcome: Outcome) -> Iterator[dict[str, Any]]:
    seen = Counter[Entry]()
    for finding in outcome.findings:
        entry, location = Entry.all_of([finding])[0]._replace(node=""), _sarif_location(outcome.path)
        seen[entry] += 1
        digest = hashlib.sha256(json.dumps([from_here(outcome.path).as_posix(), entry]).encode()).hexdigest()[:16]
        if finding.node:
            location["logicalLocations"] = [{"name": finding.node.name, "fullyQualifiedName": finding.node.path}]
        yield {
            "ruleId": finding.rule,
            "ruleIndex": list(LINT_RULES).index(finding.rule),
            "level": finding.severity,
            "message": _sarif_text(_description(finding)),
            "locations": [location],
            # Not primaryLocationLineHash: GitHub's upload computes that itself, and warns of any other value.
            "partialFingerprints": {"onnxfitFinding/v2": f"{digest}:{seen[entry]}"},
        }


def _sarif_location(path: Path) -> dict[str, Any]:
    path = from_here(path)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}


def _sarif_text(text: str) -> dict[str, str]:
    """In SARIF's plain text, `[a](b)` is a link and `{0}` a placeholder."""
    pieces = [character * 2 if character in "{}" else character for character in text.replace("](", "] (")]
    if sum(map(len, pieces)) > _MAX_SARIF_TEXT:
        ends = accumulate(map(len, pieces))
        pieces = [*(piece for piece, end in zip(pieces, ends, strict=True) if end <= _MAX_SARIF_TEXT - 3), "..."]
    return {"text": "".join(pieces)}


def rendered(outcomes: Sequence[Outcome], form: str, fail_on: Severity) -> str:
    writers: dict[str, Callable[[Sequence[Outcome]], str]] = {
        "text": as_text,
        "json": lambda outcomes: as_json(as_dict(outcomes)),
        "sarif": as_sarif,
        "github": as_github,
        "junit": lambda outcomes: as_junit(outcomes, fail_on),
    }
    return writers[form](outcomes)
