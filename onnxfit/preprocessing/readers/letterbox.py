"""The letterbox of ultralytics' detectors."""

from __future__ import annotations

import re
from importlib.util import find_spec

import numpy as np

from converter import InvalidCallError
from converter.photos.model_input import ImageInput
from converter.photos.modes import PhotoMode
from converter.photos.sizes import Fixed, Multiples, Rounding, Within
from converter.photos.steps import Anchor, Pad, Pipeline, Resize
from onnxfit.preprocessing.readers.settings import Settings
from onnxfit.preprocessing.readers.tables import divided
from onnxfit.preprocessing.reading import Asked, Original, Reading
from shapeinf.values import NumpyArray

LETTERBOX_OPTIONS = ("size", "stride")
_GREY = 114


def read_letterbox(options: Settings, asked: Asked) -> Reading:
    if asked.library not in (None, "opencv"):
        raise options.refusal(f"it resizes with OpenCV, and not with {asked.library}")
    texts = {entry.key: entry.value for entry in asked.metadata}
    if texts.get("task") == "classify":
        raise options.refusal("ultralytics' classifiers have none; use --resize N --crop N --mode pillow-bilinear")
    if re.search("rt-?detr", texts.get("description", ""), re.IGNORECASE):
        raise options.refusal("ultralytics' RT-DETR has none; use --resize HxW --mode opencv-linear")
    numbers = {key: list(map(int, re.findall(r"-?\d{1,9}", texts[key]))) for key in texts.keys() & {"imgsz", "stride"}}
    size, stride = _size_and_stride(options, Settings(numbers, "the model's metadata"), asked.image)
    steps = (
        Resize(Within(*size, Rounding.TO_EVEN), PhotoMode.OPENCV_LINEAR),
        Pad(Multiples(stride) if stride else Fixed(*size), Anchor.CENTRE, (_GREY,)),
        divided(),
    )

    def original() -> Original:
        letterbox = (_with_ultralytics if find_spec("ultralytics") else _with_opencv)(size, stride)
        return lambda photo: np.asarray(letterbox(photo).transpose(2, 0, 1).astype(np.float32) / 255)

    return Reading(Pipeline(steps, tells_placement=True), "ultralytics' letterbox, on OpenCV", original)


def _size_and_stride(options: Settings, metadata: Settings, image: ImageInput) -> tuple[tuple[int, int], int | None]:
    """With a stride, the padding ends at its next multiple. ultralytics does so if the model's size is free."""
    if options.has("size"):
        size = options.sides("size")
    elif image.size or metadata.has("imgsz"):
        size = image.size or metadata.sides("imgsz")
    else:
        raise InvalidCallError(f"input '{image.name}' has no fixed size for the letterbox; give one with --size")
    if options.has("stride"):
        [stride] = options.lengths("stride", 1, least=0)
    else:
        stride = metadata.length("stride") if metadata.has("stride") and not image.size else 0
    if stride and (size[0] % stride or size[1] % stride):
        raise options.refusal(f"its size, {size[0]}x{size[1]}, is no multiple of the stride, {stride}")
    return size, stride or None


def _with_ultralytics(size: tuple[int, int], stride: int | None) -> Original:
    from ultralytics.data.augment import LetterBox

    letterbox = LetterBox(size, auto=stride is not None, stride=stride)
    return lambda photo: np.asarray(letterbox(image=photo))


def _with_opencv(size: tuple[int, int], stride: int | None) -> Original:
    import cv2

    def letterbox(photo: NumpyArray) -> NumpyArray:
        scale = min(size[0] / photo.shape[0], size[1] / photo.shape[1])
        height, width = (max(round(side * scale), 1) for side in photo.shape[:2])
        spares = [-side % stride if stride else whole - side for side, whole in zip((height, width), size, strict=True)]
        margins = [(spare // 2, spare - spare // 2) for spare in spares]
        return np.pad(cv2.resize(photo, (width, height)), [*margins, (0, 0)], constant_values=_GREY)

    return letterbox
