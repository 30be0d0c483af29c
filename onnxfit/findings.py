"""A finding: one thing that `check` or `lint` has to say about a model."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from onnx import NodeProto

from converter.sampling.labels import TRACE_KEY
from shapeinf.backports import StrEnum
from shapeinf.graph.nodes import Node

_MAX_REPEATS = 3
_STACK_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)|^([^\n()]+\.py)\((\d+)\): ', re.MULTILINE)


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    def reaches(self, other: Severity) -> bool:
        """Whether it is at least as grave."""
        return list(Severity).index(self) <= list(Severity).index(other)


class Fix(StrEnum):
    """That `lint --fix` can fix a finding."""

    SAFE = "safe"
    UNSAFE = "unsafe"
    """The fix changes the computed values."""


@dataclass(frozen=True)
class Finding:
    rule: str
    key: str
    """What baselines know it by, beside its rule and operator. See `Rule.finding`."""
    severity: Severity
    node: Node | None
    message: str
    help: str
    details: tuple[str, ...] = ()
    """Lines that back the message up, such as where two dims came from."""
    fix: Fix | None = None
    names: frozenset[str] = frozenset()
    """Those in its text that the analysis's printer made up for long expressions."""
    parts: tuple[tuple[str, str, str], ...] = ()
    """For one that stands for several things, the operator, key and node of each, as a baseline lists them."""
    dims: tuple[str, ...] = ()
    """The input dims that its fix concerns."""
    is_traced: bool = False
    """Whether its details only trace its dims back, so that one node's can stand for those of its like."""
    line: str | None = None
    """`path:line` of the code behind a finding that has no node."""

    def to_dict(self, file: str | None) -> dict[str, Any]:
        return {
            "file": file,
            "rule": self.rule,
            "severity": self.severity.value,
            "node": self.node.path if self.node else None,
            "message": self.message,
            "help": self.help,
            "details": list(self.details),
            "source": self.source,
        }

    @property
    def source(self) -> str | None:
        """`path:line` of the PyTorch code behind the node, where the exporter recorded it."""
        return source_of(self.node.proto) if self.node else self.line


def said_once(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for those that differ only in their node, as those of a repeated layer do."""
    groups: dict[Finding, list[Finding]] = {}
    for finding in findings:
        fault = replace(finding, details=(), names=frozenset()) if finding.is_traced else finding
        groups.setdefault(replace(fault, node=None), []).append(finding)
    return [replace(first, details=(*first.details, *_also(others))) for first, *others in groups.values()]


def _also(repeats: list[Finding]) -> list[str]:
    lines = [
        f"also node {repeat.node}" + (f", from {repeat.source}" if repeat.source else "")
        for repeat in repeats[:_MAX_REPEATS]
        if repeat.node
    ]
    return lines + [f"and {len(repeats) - _MAX_REPEATS} more"] * (len(repeats) > _MAX_REPEATS)


def source_of(node: NodeProto) -> str | None:
    """`path:line` of the innermost frame outside PyTorch."""
    trace = next((entry.value for entry in node.metadata_props if entry.key == TRACE_KEY), None)
    frames = [(match[1] or match[3], match[2] or match[4]) for match in _STACK_FRAME.finditer(trace or node.doc_string)]
    # The dynamo exporter lists the innermost frame last, the TorchScript one first.
    own = [frame for frame in (frames[::-1] if trace else frames) if not re.search(r"[/\\]torch[/\\]", frame[0])]
    return ":".join(own[0]) if own else None


def without_folder(source: str) -> str:
    """`net.py:12`, whichever system wrote the path."""
    return re.split(r"[/\\]", source)[-1]
