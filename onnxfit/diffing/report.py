"""The result of `diff`."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

from onnxfit.diffing.differences import Difference, Impact
from onnxfit.diffing.facts import Facts
from onnxfit.diffing.sizes import GAINED, LOST
from onnxfit.findings import Finding
from onnxfit.verifying.report import Verification

FORMAT = 1


@dataclass(frozen=True, repr=False)
class DiffReport:
    """What `onnxfit.diff` found. `verdict` and `to_dict` are public; the fields serve the command."""

    names: tuple[str | None, str | None]
    differences: list[Difference]
    old: Facts
    new: Facts
    target: str
    new_findings: list[Finding]
    gone_findings: list[Finding]
    verification: Verification | None

    @property
    def verdict(self) -> Literal["compatible", "breaking", "unknown"]:
        impacts = {difference.impact for difference in self.differences}
        return "breaking" if Impact.BREAKING in impacts else "unknown" if Impact.UNKNOWN in impacts else "compatible"

    @property
    def new_operators(self) -> list[str]:
        return [operator for operator in self.new.operators if operator not in self.old.operators]

    @property
    def gone_operators(self) -> list[str]:
        return [operator for operator in self.old.operators if operator not in self.new.operators]

    def to_dict(self) -> dict[str, Any]:
        """The report as `onnxfit diff --format json` prints it."""
        old_name, new_name = self.names
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "lost_size": self._size(LOST),
            "gained_size": self._size(GAINED),
            "differences": [difference.to_dict() for difference in self.differences],
            "old": {"file": old_name, **asdict(self.old)},
            "new": {"file": new_name, **asdict(self.new)},
            "new_operators": self.new_operators,
            "gone_operators": self.gone_operators,
            "target": self.target,
            "new_findings": [finding.to_dict(new_name) for finding in self.new_findings],
            "gone_findings": [finding.to_dict(old_name) for finding in self.gone_findings],
            **({"verification": self.verification.to_dict()} if self.verification else {}),
        }

    def _size(self, kind: str) -> dict[str, Any] | None:
        return next((found.feed.shapes for found in self.differences if found.kind == kind and found.feed), None)

    def __repr__(self) -> str:
        return f"<DiffReport: {self.verdict}>"
