"""The letterbox of ultralytics' detectors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter import InvalidCallError
from converter.photos.modes import PhotoMode
from converter.photos.sizes import Fixed, Rounding, Within
from converter.photos.steps import Anchor, Pad, Pipeline, Resize
from onnxfit.preprocessing.readers.tables import divided
from onnxfit.preprocessing.reading import Asked, Reading
from shapeinf.values import NumpyArray

_GREY = 114


def read_letterbox(asked: Asked) -> Reading:
    if not (size := asked.image.size):
        raise InvalidCallError(f"input '{asked.image.name}' has no fixed size for the letterbox; give one with --size")
    steps = (
        Resize(Within(*size, Rounding.TO_EVEN), PhotoMode.OPENCV_LINEAR),
        Pad(Fixed(*size), Anchor.CENTRE, (_GREY,)),
        divided(),
    )

    def original() -> Callable[[NumpyArray], NumpyArray]:
        from ultralytics.data.augment import LetterBox

        letterbox = LetterBox(size)
        return lambda photo: np.asarray(letterbox(image=photo).transpose(2, 0, 1).astype(np.float32) / 255)

    return Reading(Pipeline(steps, tells_placement=True), "ultralytics' letterbox, on OpenCV", original)
