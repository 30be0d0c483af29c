"""What was compared, and how it came out."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from onnxfit.running.comparing.differences import Difference

PYTORCH, SOURCE_MODEL = "PyTorch", "the source model"


@dataclass(frozen=True)
class ValueComparison:
    kind: Literal["output", "call"]
    name: str
    """Of the output, or of the node that stood for the call."""
    reference: str
    difference: Difference
    is_repaired: bool = False
    """Whether a repair lies on the way to this output, so that it is meant to differ from the source model's."""

    @property
    def outcome(self) -> Literal["match", "repaired", "mismatch"]:
        return "match" if not self.difference.fault else "repaired" if self.is_repaired else "mismatch"

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "reference": self.reference,
            "outcome": self.outcome,
            "largest_difference": self.difference.largest,
            "tolerance": self.difference.tolerance,
            "detail": self.difference.fault,
            "flips": self.difference.flips,
            "rms_error": self.difference.figures.rms,
            "cosine": self.difference.figures.cosine,
            "top1_agreement": self.difference.figures.top1,
        }


@dataclass(frozen=True)
class Omission:
    what: str
    why: str


@dataclass
class Run:
    inputs: dict[str, list[int]]
    comparisons: list[ValueComparison] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    kind: str = ""
    """Why these inputs were chosen."""

    @property
    def is_wrong(self) -> bool:
        return any(comparison.outcome == "mismatch" for comparison in self.comparisons)

    def to_dict(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "kind": self.kind,
            "comparisons": [comparison.to_dict() for comparison in self.comparisons],
            "not_compared": list(map(asdict, self.omissions)),
        }


@dataclass(frozen=True)
class Parting:
    """The first tensor that the model and its reference both compute, and that differs."""

    node: str
    reference: str
    """The module and line, or the value, that the node stands for."""
    inputs: dict[str, list[int]]
    detail: str


@dataclass(frozen=True)
class Verification:
    runs: list[Run]
    omissions: list[Omission]
    """What no run compared."""
    skipped: list[Omission] = field(default_factory=list)
    """The kinds of size that the model or the reference refuses, and what only a few sizes could not compare."""
    wrong_when: str | None = None
    """What sets the inputs with a mismatch apart from the others that were run."""
    parting: Parting | None = None
    is_approximate: bool = False
    """Whether the two were meant to differ a little, by a tolerance or by 16-bit floats."""
    rounds_float16: bool = False
    """Whether an ONNX model on either side holds float16, and so ran with a GPU's rounding."""

    @property
    def verdict(self) -> Literal["match", "partial", "mismatch", "unknown"]:
        """`partial`: what was compared matches, but something was left out. `unknown`: nothing was shown to match."""
        outcomes = {comparison.outcome for run in self.runs for comparison in run.comparisons}
        if "mismatch" in outcomes:
            return "mismatch"
        if "match" not in outcomes:
            return "unknown"
        return "partial" if self.omissions or any(run.omissions for run in self.runs) else "match"

    def followed_by(self, later: Verification) -> Verification:
        """Of two edits in a row. The first that went wrong explains a mismatch."""
        wrong = self if self.verdict == "mismatch" else later
        return Verification(
            [*self.runs, *later.runs],
            list(dict.fromkeys([*self.omissions, *later.omissions])),
            list(dict.fromkeys([*self.skipped, *later.skipped])),
            wrong.wrong_when,
            wrong.parting,
            self.is_approximate or later.is_approximate,
            self.rounds_float16 or later.rounds_float16,
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "runs": [run.to_dict() for run in self.runs],
            "not_compared": list(map(asdict, self.omissions)),
            "skipped": list(map(asdict, self.skipped)),
            "wrong_when": self.wrong_when,
            "first_difference": asdict(self.parting) if self.parting else None,
            "rounds_float16": self.rounds_float16,
        }
