"""How image libraries resize bytes."""

from __future__ import annotations

from converter.errors import InvalidCallError
from shapeinf.backports import StrEnum

RELEASES = {"pillow": "Pillow 13.0", "torchvision": "torchvision 0.29", "opencv": "OpenCV 5.1"}
"""Those whose pixels are matched."""


class PhotoMode(StrEnum):
    PILLOW_NEAREST = "pillow-nearest"
    PILLOW_BOX = "pillow-box"
    PILLOW_BILINEAR = "pillow-bilinear"
    PILLOW_HAMMING = "pillow-hamming"
    PILLOW_BICUBIC = "pillow-bicubic"
    PILLOW_LANCZOS = "pillow-lanczos"
    TORCHVISION_NEAREST = "torchvision-nearest"
    TORCHVISION_NEAREST_EXACT = "torchvision-nearest-exact"
    TORCHVISION_BILINEAR = "torchvision-bilinear"
    TORCHVISION_BICUBIC = "torchvision-bicubic"
    TORCHVISION_LANCZOS = "torchvision-lanczos"
    OPENCV_NEAREST = "opencv-nearest"
    OPENCV_LINEAR = "opencv-linear"
    OPENCV_AREA = "opencv-area"

    @classmethod
    def of(cls, library: str, filter_name: str) -> PhotoMode:
        offered = [mode.filter for mode in cls if mode.library == library]
        if not offered:
            raise InvalidCallError(f"{library!r} is not an image library; choose from {', '.join(RELEASES)}")
        if library == "opencv" and filter_name in ("cubic", "bicubic"):
            raise InvalidCallError("OpenCV's cubic gives other pixels in each build, so nothing can match it")
        if filter_name not in offered:
            raise InvalidCallError(
                f"{library} has no {filter_name!r} that is matched; choose from {', '.join(offered)}"
            )
        return cls(f"{library}-{filter_name}")

    @property
    def library(self) -> str:
        return self.value.partition("-")[0]

    @property
    def filter(self) -> str:
        return self.value.partition("-")[2]
