"""A pipeline that options describe: channels, resize, crop, scale, normalise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from converter.photos.lowering import size_after
from converter.photos.modes import PhotoMode
from converter.photos.sizes import Fixed, ShortSide
from converter.photos.steps import Anchor, Crop, Grey, Pipeline, Resize, ReverseChannels, Step, Table
from onnxfit.preprocessing.readers.settings import Settings
from onnxfit.preprocessing.readers.tables import divided, multiplied, normalised
from onnxfit.preprocessing.reading import Asked, Original, Reading
from shapeinf.values import NumpyArray

STEP_OPTIONS = ("resize", "mode", "crop", "channels", "scale", "mean", "std")


def read_options(options: Settings, asked: Asked) -> Reading:
    if asked.library:
        raise options.refusal("--mode names the library, so --library has no use")
    steps = tuple(_steps(options, asked))
    return Reading(Pipeline(steps), "the steps that the options give", lambda: _with_libraries(steps))


def _steps(options: Settings, asked: Asked) -> Iterator[Step]:
    channels = options.over({"channels": "rgb"}).choice("channels", ["rgb", "bgr", "grey"])
    if channels == "grey":
        yield Grey()
    mode = None
    if options.has("resize") or options.has("mode"):
        if not options.has("mode"):
            raise options.refusal(f"--resize needs the --mode of training: {', '.join(PhotoMode)}")
        library, _, filter_name = options.text("mode").partition("-")
        lengths = options.lengths("resize", 1, 2)
        yield Resize((ShortSide if len(lengths) == 1 else Fixed)(*lengths), mode := PhotoMode.of(library, filter_name))
    if options.has("crop"):
        yield Crop(
            Fixed(*options.sides("crop")), Anchor.CENTRE if mode and mode.library == "opencv" else Anchor.CENTRE_TO_EVEN
        )
    if channels == "bgr":
        yield ReverseChannels()
    table = multiplied(options.factors("scale", 1)[0]) if options.has("scale") else divided()
    if options.has("mean") or options.has("std"):
        counts, options = (1,) if channels == "grey" else (1, 3), options.over({"mean": 0, "std": 1})
        yield normalised(table, options.numbers("mean", *counts), options.factors("std", *counts))
    elif options.has("scale") or asked.image.dtype.kind == "f":
        yield table


def _with_libraries(steps: Sequence[Step]) -> Original:
    """There is no code of the user's to compare with, so each step is a call of the library that it names."""

    def run(photo: NumpyArray) -> NumpyArray:
        for step in steps:
            photo = np.atleast_3d(_after(step, photo))
        return np.moveaxis(photo, 2, 0)

    run(np.zeros((1, 1, 3), np.uint8))  # so that a missing library shows now
    return run


def _after(step: Step, photo: NumpyArray) -> NumpyArray:
    size = size_after([step], *photo.shape[:2])
    match step:
        case Resize():
            return _resized(np.ascontiguousarray(photo), size, step.mode)
        case Crop():
            spares = [max(wanted - side, 0) for wanted, side in zip(size, photo.shape[:2], strict=True)]
            photo = np.pad(photo, [*((spare // 2, spare - spare // 2) for spare in spares), (0, 0)])
            rounded = round if step.anchor is Anchor.CENTRE_TO_EVEN else int
            top, left = (rounded((side - wanted) / 2) for wanted, side in zip(size, photo.shape[:2], strict=True))
            return photo[top : top + size[0], left : left + size[1]]
        case Grey():
            from PIL import Image

            return np.asarray(Image.fromarray(photo).convert("L"))
        case Table(values):
            return np.asarray(values[np.arange(len(values)), photo])
    return photo[..., ::-1]


def _resized(photo: NumpyArray, size: tuple[int, int], mode: PhotoMode) -> NumpyArray:
    filter_name = mode.filter.upper().replace("-", "_")
    if mode.library == "opencv":
        import cv2

        return np.asarray(cv2.resize(photo, size[::-1], interpolation=getattr(cv2, f"INTER_{filter_name}")))
    if mode.library == "pillow":
        from PIL import Image

        image = Image.fromarray(photo[..., 0] if photo.shape[2] == 1 else photo)
        return np.asarray(image.resize(size[::-1], Image.Resampling[filter_name]))
    from torchvision.transforms.v2 import InterpolationMode, functional

    resized = functional.resize(functional.to_image(photo), list(size), InterpolationMode[filter_name])
    return np.moveaxis(np.asarray(resized), 0, 2)
