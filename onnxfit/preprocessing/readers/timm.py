"""timm's `pretrained_cfg`, as its transform for evaluation reads it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from converter.photos.modes import PhotoMode
from converter.photos.sizes import Fixed, ShortSide
from converter.photos.steps import Anchor, Crop, Pipeline, Resize
from onnxfit.preprocessing.readers.tables import divided, normalised
from onnxfit.preprocessing.reading import Asked, Reading
from shapeinf.values import NumpyArray


def read_timm(settings: Mapping[str, Any], asked: Asked) -> Reading:
    _, height, width = settings["input_size"]
    rows, columns = (math.floor(side / settings["crop_pct"]) for side in (height, width))
    size = Fixed(rows, columns) if settings["crop_mode"] == "squash" else ShortSide(rows)
    steps = (
        Resize(size, PhotoMode.of("pillow", settings["interpolation"])),
        Crop(Fixed(height, width), Anchor.CENTRE_TO_EVEN),
        normalised(divided(), settings["mean"], settings["std"]),
    )

    def original() -> Callable[[NumpyArray], NumpyArray]:
        from PIL import Image
        from timm.data import create_transform, resolve_data_config

        transform = create_transform(**resolve_data_config(pretrained_cfg=dict(settings)))
        return lambda photo: np.asarray(transform(Image.fromarray(photo)))

    return Reading(Pipeline(steps), "timm's transform, on Pillow", original)
