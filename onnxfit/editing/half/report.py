"""What a conversion to float16 did."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from converter import Change
from converter.passes.half.keeping import Kept
from onnxfit.analysis.wording import shapes_text
from onnxfit.checking.cost_text import scaled

_MOST_NAMED = 3


@dataclass(frozen=True)
class HalfReport:
    converted: int
    kept: Mapping[Kept, Sequence[str]]
    """The nodes that stay in float32."""
    share_of_macs: float | None
    bytes_before: int
    bytes_after: int
    error: float | None
    """None if nothing was run."""
    shapes: Sequence[Mapping[str, Sequence[int]]]
    why_unchecked: str = ""
    missing_weights: int = 0

    def changes(self) -> Iterator[Change]:
        share = "" if self.share_of_macs is None else f"they do {self.share_of_macs:.1%} of the multiply-adds; "
        reason = f"{share}the model goes from {scaled(self.bytes_before, 'B')} to {scaled(self.bytes_after, 'B')}"
        if self.error is not None:
            sizes = " and ".join(map(shapes_text, self.shapes))
            reason += f"; with float16's rounding its error is {self.error:.2g} of the spread, at {sizes}"
        notes = (f"nothing was run, so it may overflow: {self.why_unchecked}",) if self.why_unchecked else ()
        if self.converted:
            yield Change(None, _counted(self.converted), "float16", reason, notes)
        elif self.kept:
            yield Change(None, "no node", "float16", "each must stay in float32", ("the model is still float32",))
        if self.missing_weights:
            tensors = f"{self.missing_weights:,} stored tensor{'s' * (self.missing_weights != 1)}"
            yield Change(None, tensors, "kept in float32 behind a Cast", "their weights file is missing")
        for why, nodes in self.kept.items():
            more = f" and {len(nodes) - _MOST_NAMED} more" if len(nodes) > _MOST_NAMED else ""
            yield Change(
                None, _counted(len(nodes)), "kept in float32", f"{why.value}: {', '.join(nodes[:_MOST_NAMED])}{more}"
            )

    def to_dict(self) -> dict[str, Any]:
        return {
            "nodes": self.converted,
            "kept": [
                {"cause": why.name.lower(), "reason": why.value, "nodes": list(nodes)}
                for why, nodes in self.kept.items()
            ],
            "share_of_macs": self.share_of_macs,
            "bytes_before": self.bytes_before,
            "bytes_after": self.bytes_after,
            "missing_weights": self.missing_weights,
            "error": self.error,
            "inputs": list(self.shapes),
        }


def _counted(count: int) -> str:
    return f"{count:,} node{'s' * (count != 1)}"
