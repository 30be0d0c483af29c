"""What the user knows of a model that its file does not say."""

from __future__ import annotations

from dataclasses import dataclass, field

from converter.errors import InvalidCallError
from converter.target import Ranges
from shapeinf.backports import StrEnum


class UpsampleMeaning(StrEnum):
    """The call that a linear Upsample, or a linear Resize of opset 10, was exported from."""

    BILINEAR = "bilinear"
    ALIGN_CORNERS = "bilinear-align-corners"

    @classmethod
    def parse(cls, text: str) -> UpsampleMeaning:
        if text not in list(cls):
            raise InvalidCallError(f"an Upsample can be taken as {' or '.join(cls)}, not as '{text}'")
        return cls(text)


@dataclass(frozen=True)
class Declared:
    ranges: Ranges = field(default_factory=dict)
    """The result need be exact only within these."""
    upsample_as: UpsampleMeaning | None = None


NOTHING_DECLARED = Declared()
