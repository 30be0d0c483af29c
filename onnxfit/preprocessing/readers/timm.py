"""timm's `pretrained_cfg`, as its transform for evaluation reads it."""

from __future__ import annotations

import numpy as np

from converter.photos.modes import PhotoMode
from converter.photos.sizes import Fixed, KeptRatio, ShortSide, SizeRule
from converter.photos.steps import Anchor, Crop, Grey, Pipeline, Resize, Step
from onnxfit.preprocessing.readers.hugging_face import PILLOW_FILTERS
from onnxfit.preprocessing.readers.settings import Settings
from onnxfit.preprocessing.readers.tables import IMAGENET_MEAN, IMAGENET_STD, divided, normalised
from onnxfit.preprocessing.reading import Asked, Original, Reading

_DEFAULTS = {
    "input_size": (3, 224, 224),
    "interpolation": "bicubic",
    "crop_pct": 0.875,
    "crop_mode": "center",
    "mean": IMAGENET_MEAN,
    "std": IMAGENET_STD,
}


def read_timm(config: Settings, asked: Asked) -> Reading:
    if asked.library not in (None, "pillow"):
        raise config.refusal(f"timm resizes with Pillow, and not with {asked.library}")
    given = {key: value for key, value in config.values.items() if value is not None}
    settings = Settings(given, config.source).over(_DEFAULTS)
    size_key, crop_key = "input_size", "crop_pct"
    if is_test := _takes_test_size(settings, asked):
        size_key, crop_key = "test_input_size", "test_crop_pct" if settings.has("test_crop_pct") else crop_key
    channels, height, width = settings.lengths(size_key, 3)
    if channels not in (1, 3):
        raise settings.wrong(size_key, "of 1 or 3 channels")
    mean, std = settings.numbers("mean", *{1, channels}), settings.factors("std", *{1, channels})
    rows, columns = (settings.before_crop(side, crop_key) for side in (height, width))
    rules: dict[str, SizeRule] = {
        "center": ShortSide(rows) if rows == columns else KeptRatio(rows, columns, covers=True),
        "squash": Fixed(rows, columns),
        "border": KeptRatio(rows, columns, covers=False),
    }
    crop_mode = settings.choice("crop_mode", list(rules))
    if crop_mode == "border" and not all(0 <= value <= 1 for value in mean):
        raise settings.wrong("mean", "from 0 to 1, as it is the border's colour")
    fill = tuple(round(255 * value) for value in mean) if crop_mode == "border" else (0,)
    steps: tuple[Step, ...] = (
        *[Grey()] * (channels == 1),
        Resize(rules[crop_mode], PhotoMode.of("pillow", settings.choice("interpolation", PILLOW_FILTERS))),
        Crop(Fixed(height, width), Anchor.CENTRE_TO_EVEN, fill),
        normalised(divided(), mean, std),
    )

    def original() -> Original:
        from PIL import Image
        from timm.data import create_transform, resolve_data_config

        transform = create_transform(**resolve_data_config(pretrained_cfg=given, use_test_size=is_test))
        return lambda photo: np.asarray(transform(Image.fromarray(photo).convert("L" if channels == 1 else "RGB")))

    return Reading(Pipeline(steps), "timm's transform" + " at its test size" * is_test + ", on Pillow", original)


def _takes_test_size(settings: Settings, asked: Asked) -> bool:
    if not settings.has("test_input_size"):
        return False
    return settings.lengths("test_input_size", 3)[1:] == asked.image.size != settings.lengths("input_size", 3)[1:]
