"""The releases of TensorRT that a target stands for."""

from __future__ import annotations

import re
from dataclasses import dataclass

from converter.errors import InvalidCallError
from converter.target import UNRELEASED, Release

ALWAYS: Release = (0, 0)
_OLDEST: Release = (8, 5)
_RELEASE = re.compile(r"tensorrt[-_= ]*v?([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)*)?")
_RTX_RELEASE = re.compile(r"tensorrt[-_ ]rtx(?:[-_= ]*v?([0-9]{1,2})\.([0-9]{1,2})(?:\.[0-9]+)*)?")
_OLDEST_RTX: Release = (1, 5)
_PARSER_OF_RTX: dict[Release, Release] = {(1, 5): (11, 1), (1, 6): (11, 2)}
"""From each release of TensorRT-RTX on, the release of TensorRT whose limitations it has."""


@dataclass(frozen=True)
class Releases:
    name: str
    oldest: Release
    """Later ones only have fewer limitations."""
    rtx: Release | None = None
    """The oldest release of TensorRT-RTX, if that is meant. `oldest` is then the TensorRT that it is like."""

    @classmethod
    def named(cls, name: str) -> Releases | None:
        if name == "tensorrt":
            return cls(name, (10, 0))
        if match := _RTX_RELEASE.fullmatch(name):
            return cls._of_rtx((int(match[1]), int(match[2])) if match[1] else None)
        if not (match := _RELEASE.fullmatch(name)):
            return None
        if (oldest := (int(match[1]), int(match[2] or 0))) < _OLDEST:
            raise InvalidCallError(f"the target {name!r} is older than TensorRT 8.5, the first release with GridSample")
        return cls(f"tensorrt-{oldest[0]}" + (f".{oldest[1]}" if match[2] else ""), oldest)

    @classmethod
    def _of_rtx(cls, release: Release | None) -> Releases:
        name, rtx = "tensorrt-rtx" + (f"-{release[0]}.{release[1]}" if release else ""), release or _OLDEST_RTX
        if rtx < _OLDEST_RTX:
            raise InvalidCallError(f"the target {name!r} is older than TensorRT-RTX 1.5, the first that was measured")
        return cls(name, max(like for first, like in _PARSER_OF_RTX.items() if first <= rtx), rtx)


def releases_before(end: Release) -> str:
    return "TensorRT" if end == UNRELEASED else f"TensorRT before {end[0]}.{end[1]}"
