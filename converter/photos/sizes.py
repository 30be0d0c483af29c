"""The rules by which libraries choose a size. Each rounds where its library does, as one pixel moves all others."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from converter.sampling.lowering.builder import SamplingArray
from converter.sampling.lowering.integers import needs_integers, scaled_quarters
from converter.target import Form

Sides: TypeAlias = tuple[SamplingArray, SamplingArray]
"""The height and the width."""


@dataclass(frozen=True)
class Side:
    n: SamplingArray
    """Its length in the photo."""
    m: SamplingArray
    """Its length when resized."""
    wanted: SamplingArray
    """The positions below `m` that are computed, as a crop needs only some. Each is the last one or the next."""

    @property
    def everywhere(self) -> SamplingArray:
        return self.n.builder.positions(self.m, np.int64)


class SizeRule(Protocol):
    """Its text completes "resize to"."""

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides: ...


class Rounding(enum.Enum):
    DOWN = "rounded down"
    UP = "rounded up"
    TO_EVEN = "rounded"
    HALF_UP = "rounded, halves up"

    def of(self, x: SamplingArray) -> SamplingArray:
        operator = {Rounding.UP: "Ceil", Rounding.TO_EVEN: "Round"}.get(self, "Floor")
        return x.builder.op(operator, x + 0.5 if self is Rounding.HALF_UP else x).to(np.int64)

    def of_quarters(self, quarters: SamplingArray) -> SamplingArray:
        if self is Rounding.TO_EVEN:
            return (quarters + 1 + quarters / 4 % 2) / 4
        return (quarters + {Rounding.DOWN: 0, Rounding.HALF_UP: 2, Rounding.UP: 3}[self]) / 4


def real(x: SamplingArray) -> SamplingArray:
    """As Python's float, if the target has it. If not, the builder notes that the result is inexact."""
    x.builder.risks(Form.FLOAT64)
    return x.to(np.float64 if x.builder.may_write(Form.FLOAT64) else np.float32)


def _oriented(height: SamplingArray, width: SamplingArray, short: SamplingArray, long: SamplingArray) -> Sides:
    is_wide = height < width
    return is_wide.choose(short, long), is_wide.choose(long, short)


@dataclass(frozen=True)
class Fixed:
    height: int
    width: int

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        return height.builder.array(self.height, np.int64), width.builder.array(self.width, np.int64)

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


@dataclass(frozen=True)
class ShortSide:
    """torchvision's `Resize(length, max_size=longest)`."""

    length: int
    longest: int | None = None

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        if self.longest is None:
            short = height.minimum(width)
            return height * self.length / short, width * self.length / short
        long = height.maximum(width) * self.length / height.minimum(width)
        short = (height.builder.array(self.longest * self.length, np.int64) / long).minimum(self.length)
        return _oriented(height, width, short, long.minimum(self.longest))

    def __str__(self) -> str:
        return f"a short side of {self.length}" + (
            f", and a long one of at most {self.longest}" if self.longest else ""
        )


@dataclass(frozen=True)
class DetrSides(ShortSide):
    """DETR's, which keeps the unrounded short side to work out the long one."""

    longest: int
    keeps_portraits: bool = True
    """An image whose short side is already right is kept. YOLOS does so only if it is no portrait."""

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        short, long = height.minimum(width), height.maximum(width)
        unrounded, cut = (real(short * self.longest) / real(long)).minimum(self.length), short * self.longest
        new_short = ((cut * 2 + long - 1 + cut / long % 2) / (long * 2)).minimum(self.length)  # rounded to even
        is_kept = new_short.equals(short if self.keeps_portraits else height)
        new_long = is_kept.choose(long, Rounding.DOWN.of(unrounded * real(long) / real(short)))
        return _oriented(height, width, new_short, new_long)


@dataclass(frozen=True)
class Within:
    """Both sides by the one scale at which they fit."""

    height: int
    width: int
    rounding: Rounding
    enlarges: bool = True

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        if needs_integers(height.builder):
            is_tall = width * self.height < height * self.width
            bottom = is_tall.choose(height, width)
            top = is_tall.choose(height.builder.array(self.height, np.int64), self.width)
            top = top if self.enlarges else top.minimum(bottom)
            first, second = (self.rounding.of_quarters(scaled_quarters(side, top, bottom)) for side in (height, width))
            return first, second
        scale = (self.height / real(height)).minimum(self.width / real(width))
        scale = scale if self.enlarges else scale.minimum(1)
        return self.rounding.of(real(height) * scale), self.rounding.of(real(width) * scale)

    def __str__(self) -> str:
        return f"fit within {self.height}x{self.width}, {self.rounding.value}" + ", never enlarged" * (
            not self.enlarges
        )


@dataclass(frozen=True)
class LeastChange:
    """DPT's: both sides by whichever scale is nearer 1, and then to a multiple."""

    height: int
    width: int
    multiple: int

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        by_width = abs(1 - self.width / real(width)) < abs(1 - self.height / real(height))
        wanted = by_width.choose(width.builder.array(self.width, np.int64), self.height)
        scale = real(wanted) / real(by_width.choose(width, height))  # `check` follows a choice only between integers
        first, second = (Rounding.TO_EVEN.of(scale * real(side) / self.multiple) for side in (height, width))
        return first * self.multiple, second * self.multiple

    def __str__(self) -> str:
        return f"a height of {self.height} or a width of {self.width}, whichever is nearer, in steps of {self.multiple}"


@dataclass(frozen=True)
class Multiples:
    multiple: int
    rounds_up: bool = True

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        first, second = ((side + (self.multiple - 1) * self.rounds_up) / self.multiple for side in (height, width))
        return first * self.multiple, second * self.multiple

    def __str__(self) -> str:
        return f"the {'next' if self.rounds_up else 'last'} multiples of {self.multiple}"


@dataclass(frozen=True)
class LargerMultiples:
    """A side that is a multiple grows too."""

    multiple: int

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        return Multiples(self.multiple)(height + 1, width + 1)

    def __str__(self) -> str:
        return f"the next larger multiples of {self.multiple}"


@dataclass(frozen=True)
class Square:
    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        return height.maximum(width), height.maximum(width)

    def __str__(self) -> str:
        return "a square on the long side"


@dataclass(frozen=True)
class Then:
    first: SizeRule
    second: SizeRule

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        return self.second(*self.first(height, width))

    def __str__(self) -> str:
        return f"{self.first}, then to {self.second}"


@dataclass(frozen=True)
class LongSide:
    """torchvision's `Resize(None, max_size=length)`."""

    length: int

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        long = height.maximum(width)
        return height * self.length / long, width * self.length / long

    def __str__(self) -> str:
        return f"a long side of {self.length}"


@dataclass(frozen=True)
class KeptRatio:
    """timm's, which divides by a ratio where `Within` multiplies by a scale, and so rounds some halves otherwise."""

    height: int
    width: int
    covers: bool

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        down, across = real(height) / self.height, real(width) / self.width
        ratio = down.minimum(across) if self.covers else down.maximum(across)
        return Rounding.TO_EVEN.of(real(height) / ratio), Rounding.TO_EVEN.of(real(width) / ratio)

    def __str__(self) -> str:
        return f"{'cover' if self.covers else 'fit within'} {self.height}x{self.width}, rounded"


@dataclass(frozen=True)
class NearestMultiples:
    """DPT's without the aspect ratio. Halfway between two multiples, the error of scaling the photo's side decides."""

    height: int
    width: int
    multiple: int

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        return self._nearest(self.height, height), self._nearest(self.width, width)

    def _nearest(self, wanted: int, side: SamplingArray) -> SamplingArray:
        if 2 * (wanted % self.multiple) != self.multiple:
            return side.builder.array(round(wanted / self.multiple) * self.multiple, np.int64)
        return Rounding.TO_EVEN.of(wanted / real(side) * real(side) / self.multiple) * self.multiple

    def __str__(self) -> str:
        return f"the multiples of {self.multiple} nearest {self.height}x{self.width}"


@dataclass(frozen=True)
class Grown:
    rows: int
    columns: int

    def __call__(self, height: SamplingArray, width: SamplingArray) -> Sides:
        return height + self.rows, width + self.columns

    def __str__(self) -> str:
        return f"{self.rows} more rows and {self.columns} more columns"
