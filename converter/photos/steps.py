"""The steps that every library's pipeline is read into."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import TypeAlias

from converter.photos.modes import RELEASES, PhotoMode
from converter.photos.sizes import SizeRule
from converter.sampling.lowering.builder import SamplingArray
from shapeinf.values import NumpyArray


@dataclass(frozen=True)
class Resize:
    size: SizeRule
    mode: PhotoMode

    def __str__(self) -> str:
        return f"resize to {self.size}, by {RELEASES[self.mode.library]}'s {self.mode.filter}"


class Anchor(enum.Enum):
    """Where a frame lies. The centred ones differ when an odd pixel is left over."""

    CORNER = "from the top left"
    CENTRE = "centred, the odd pixel last"
    CENTRE_TO_EVEN = "centred, the offset rounded to even"
    CENTRE_DOWN = "centred, the offset rounded down"

    def offset(self, spare: SamplingArray) -> SamplingArray:
        """Of the frame in the image. Both are negative where the frame is the larger."""
        if self is Anchor.CORNER:
            return spare.builder.array(0, spare.dtype)
        cut, added = spare.maximum(0), (-spare).maximum(0)
        if self is Anchor.CENTRE_TO_EVEN:
            cut = cut + cut / 2 % 2
        return cut / 2 - (added + (self is Anchor.CENTRE_DOWN)) / 2


@dataclass(frozen=True)
class Frame:
    """Crops a side that is longer than the frame's, and pads one that is shorter."""

    size: SizeRule
    anchor: Anchor
    fill: tuple[float, ...] = (0,)
    """One number, or one for each channel."""


class Crop(Frame):
    def __str__(self) -> str:
        return f"crop to {self.size}, {self.anchor.value}"


class Pad(Frame):
    def __str__(self) -> str:
        return f"pad to {self.size} with {', '.join(f'{value:g}' for value in self.fill)}, {self.anchor.value}"


class Mirror(Frame):
    """Pads with the image's mirror image, which repeats the edge."""

    def __str__(self) -> str:
        return f"mirror the edges out to {self.size}, {self.anchor.value}"


@dataclass(frozen=True)
class ReverseChannels:
    def __str__(self) -> str:
        return "reverse the channels"


@dataclass(frozen=True)
class Grey:
    """Pillow's `convert("L")`."""

    def __str__(self) -> str:
        return "make grey"


@dataclass(frozen=True)
class Table:
    """Libraries rescale and normalise in different orders and types. A table of each byte's result matches any."""

    values: NumpyArray = field(compare=False, repr=False)
    """[channels, 256], or [1, 256] for all."""
    formula: str

    def __str__(self) -> str:
        return f"look up {self.formula}"


Step: TypeAlias = Resize | Frame | ReverseChannels | Grey | Table


@dataclass(frozen=True)
class Pipeline:
    """Only frames and the order of the channels may follow the table."""

    steps: tuple[Step, ...]
    tells_placement: bool = False
    """Whether the model gains an output that maps boxes back to the photo."""
