"""A rule is one function: its decorator names it, and its docstring is its page in the manual."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from onnx import ModelProto

from onnxfit.analysis.analysis import Analysis
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.subject import Subject
from shapeinf.graph.nodes import Node

if TYPE_CHECKING:
    from converter.target import Target

Judged = TypeVar("Judged", Subject, Analysis)
"""Lint's rules judge a Subject. The others judge the Analysis of one request."""
Applies: TypeAlias = Callable[["Target", str], bool]
"""Whether a rule has anything to say for a target and a device."""
FixFunction: TypeAlias = Callable[[Subject, Sequence[Finding]], ModelProto]
"""The model with these findings fixed, and nothing else changed."""


class Stage(enum.Enum):
    """When a fix is made. Each can uncover work for a later one."""

    NODE_ORDER = enum.auto()
    MODES = enum.auto()
    PADS = enum.auto()
    EMPTY_SCALES = enum.auto()
    MIXED_TYPES = enum.auto()
    INPUT_TYPES = enum.auto()
    DECLARED_TYPES = enum.auto()
    FOREIGN_NODES = enum.auto()
    STANDARD_NODES = enum.auto()
    INDICES = enum.auto()
    DIM_NAMES = enum.auto()
    DECLARED_SHAPES = enum.auto()


@dataclass(frozen=True)
class Rule(Generic[Judged]):
    name: str
    severity: Severity
    """The default. A rule may give a milder one to a fault that onnxruntime puts up with."""
    check: Callable[[Judged], Iterable[Finding]]
    applies: Applies
    at_load: bool
    """Whether its faults stop a runtime from loading the model, and so count in a branch that is never taken."""
    in_lint: bool
    fix: Mapping[Stage, FixFunction]

    def __call__(self, judged: Judged) -> Iterable[Finding]:
        return self.check(judged)

    @property
    def explanation(self) -> str:
        return inspect.getdoc(self.check) or ""

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]

    def finding(
        self,
        node: Node | None,
        message: str,
        advice: str,
        details: Iterable[str] = (),
        *,
        key: str,
        severity: Severity | None = None,
        fix: Fix | None = None,
        names: Iterable[str] = (),
    ) -> Finding:
        """The key names the case, with any facts that make it another one: `no-mode: linear asymmetric`.

        Users store it, so it never changes. It holds no prose, and no name that changes from one export to the next.
        For a target's limitation it is the limitation's name.
        """
        return Finding(
            self.name, key, severity or self.severity, node, message, advice, tuple(details), fix, frozenset(names)
        )


REGISTERED: list[Rule[Any]] = []


def rule(
    name: str,
    severity: Severity,
    *,
    applies: Applies = lambda target, device: True,
    at_load: bool = False,
    in_lint: bool = True,
    fix: Mapping[Stage, FixFunction] | None = None,
) -> Callable[[Callable[[Judged], Iterable[Finding]]], Rule[Judged]]:
    def register(check: Callable[[Judged], Iterable[Finding]]) -> Rule[Judged]:
        REGISTERED.append(Rule(name, severity, check, applies, at_load, in_lint, fix or {}))
        return REGISTERED[-1]

    return register
