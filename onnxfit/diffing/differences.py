"""One way in which two models differ, and what it means for the old one's callers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import shapes_text
from shapeinf.backports import StrEnum


class Impact(StrEnum):
    BREAKING = "breaking"
    UNKNOWN = "unknown"
    NOTE = "note"


@dataclass(frozen=True)
class Feed:
    """A shape for every input, and the values of those that steer the model."""

    shapes: dict[str, Any]
    """None for an input that is not a tensor, or has no known rank."""
    values: dict[str, int] = field(default_factory=dict)

    @property
    def request(self) -> SizeRequest:
        return SizeRequest({name: shape for name, shape in self.shapes.items() if shape is not None}, {}, self.values)

    def __str__(self) -> str:
        shapes = shapes_text({name: shape for name, shape in self.shapes.items() if name not in self.values})
        values = (f"{name} = {value}" for name, value in self.values.items())
        return ", ".join(filter(None, [shapes, *values])) or "no inputs"


@dataclass(frozen=True)
class Difference:
    impact: Impact
    kind: str
    message: str
    feed: Feed | None = None
    """At which inference of both models, with these sizes pinned, showed it."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "impact": self.impact.value,
            "kind": self.kind,
            "message": self.message,
            "size": self.feed and self.feed.shapes,
            "values": self.feed.values if self.feed else {},
        }
