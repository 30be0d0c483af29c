"""PyTorch's sampling modes."""

from __future__ import annotations

from typing_extensions import Self

from converter.sampling.spelling import parse_member
from shapeinf.backports import StrEnum


class _Mode(StrEnum):
    @classmethod
    def parse(cls, given: object) -> Self:
        """A mode from its Python, C++ or Java name, in any letter case, or from ATen's integer."""
        numbers = {mode.aten: mode for mode in cls if mode.aten is not None}
        what = "padding mode" if "Pad" in cls.__name__ else "mode"
        return parse_member(cls, given, numbers, [mode.value for mode in cls], what)

    @property
    def aten(self) -> int | None:
        """ATen's integer for this mode. Members are declared in its order."""
        return list(type(self)).index(self)


class InterpolateMode(_Mode):
    NEAREST = "nearest"
    LINEAR = "linear"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    TRILINEAR = "trilinear"
    AREA = "area"
    NEAREST_EXACT = "nearest-exact"
    LANCZOS = "lanczos"

    @property
    def aten(self) -> None:
        """ATen has an operator for each of these modes, not an integer."""
        return None


NEAREST_MODES = (InterpolateMode.NEAREST, InterpolateMode.NEAREST_EXACT)


def cubic_coefficient(antialias: bool) -> float:
    return -0.5 if antialias else -0.75


class GridSampleMode(_Mode):
    BILINEAR = "bilinear"
    NEAREST = "nearest"
    BICUBIC = "bicubic"


class GridSamplePaddingMode(_Mode):
    ZEROS = "zeros"
    BORDER = "border"
    REFLECTION = "reflection"


class PadMode(_Mode):
    REFLECT = "reflect"
    REPLICATE = "replicate"
    CIRCULAR = "circular"
    CONSTANT = "constant"
