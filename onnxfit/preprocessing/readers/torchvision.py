"""Transforms in hand: torchvision's, v1 and v2, its presets, and timm's own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from converter import InvalidCallError
from converter.photos.modes import PhotoMode
from converter.photos.sizes import Fixed, Grown, KeptRatio, LongSide, ShortSide, SizeRule
from converter.photos.steps import Anchor, Crop, Frame, Grey, Pad, Pipeline, Resize, Step, Table
from onnxfit.preprocessing.readers.hugging_face import PILLOW_FILTERS
from onnxfit.preprocessing.readers.settings import Settings
from onnxfit.preprocessing.readers.tables import UNCHANGED, divided, multiplied, normalised
from onnxfit.preprocessing.reading import Asked, Original, Reading

_FAMILIES = {
    "torchvision.transforms.v2.": "v2",
    "torchvision.transforms.": "v1",
    "timm.data.transforms": "timm",
    "torch.nn.modules.": "torch",
}
"""By the start of a class's module. A class from elsewhere may do anything, whatever its name or its base."""
_PRESETS = ("ImageClassification", "SemanticSegmentation", "ObjectDetection")
_TAKE_PILLOW = ("ToTensor", "PILToTensor", "ToImage", "MaybeToTensor", "MaybePILToTensor", *_PRESETS)


@dataclass(frozen=True)
class _Transform(Settings):
    """Its values are its attributes, and its source is its name."""

    family: str | None


def read_transform(transform: Any, asked: Asked) -> Reading:
    if asked.library not in (None, "pillow", "torchvision"):
        raise InvalidCallError(f"a transform does not run on {asked.library!r}; choose from pillow, torchvision")
    parts = list(_flattened(transform))
    first = next((part.source for part in parts if part.source in (*_TAKE_PILLOW, "ToPILImage")), None)
    takes_pillow = asked.library == "pillow" if asked.library else first in _TAKE_PILLOW
    image = _Image(takes_pillow)
    for part in parts:
        image.apply(part)

    def original() -> Original:
        import torch
        from PIL import Image

        def run(photo: Any) -> Any:
            result = transform(Image.fromarray(photo) if takes_pillow else torch.tensor(photo).permute(2, 0, 1))
            return np.atleast_3d(result).transpose(2, 0, 1) if isinstance(result, Image.Image) else np.asarray(result)

        return run

    origin = f"torchvision's transforms, given {'a Pillow image' if takes_pillow else 'a tensor of bytes'}"
    return Reading(Pipeline(image.steps()), origin, original)


def _flattened(transform: Any) -> Iterator[_Transform]:
    kind = type(transform)
    family = next((family for start, family in _FAMILIES.items() if kind.__module__.startswith(start)), None)
    if family and kind.__name__ in ("Compose", "Sequential"):
        for part in getattr(transform, "transforms", transform):
            yield from _flattened(part)
    else:
        yield _Transform(getattr(transform, "__dict__", {}), getattr(transform, "__name__", kind.__name__), family)


@dataclass
class _Image:
    """What the transforms so far have made of the photo."""

    is_pillow: bool
    channels: int = 3
    on_bytes: list[Step] = field(default_factory=list)
    table: Table | None = None
    """None while the pixels are bytes."""
    on_floats: list[Step] = field(default_factory=list)

    def steps(self) -> tuple[Step, ...]:
        table = self.table
        if self.channels == 3 and Grey() in self.on_bytes:  # the table repeats the channel
            table = table or UNCHANGED
            table = replace(table, values=np.broadcast_to(table.values, (3, 256)))
        return (*self.on_bytes, *([table] if table else []), *self.on_floats)

    def apply(self, step: _Transform) -> None:
        match step.family and step.source:
            case "Resize":
                self._resize(step, _resized_to(step, "size"))
            case "ResizeKeepRatio":
                for key in ("random_scale_prob", "random_aspect_prob"):
                    step.choice(key, [0])
                self._resize(step, KeptRatio(*step.sides("size"), covers=step.choice("longest", [0, 1]) == 0))
            case "CenterCrop" | "CenterCropOrPad":
                self._frame(step, Crop(Fixed(*step.sides("size")), Anchor.CENTRE_TO_EVEN))
            case "Pad":
                self._frame(step, _padding(step))
            case "Grayscale":
                if not self.is_pillow:
                    raise step.refusal("it is matched on a Pillow image, and gets a tensor")
                self.on_bytes += [Grey()] * (Grey() not in self.on_bytes)
                self.channels = step.choice("num_output_channels", [1, 3])
            case "RGB":
                self.channels = 3
            case "ToPILImage" if self.table is None and not step.has("mode"):
                self.is_pillow = True
            case "ToImage" | "MaybePILToTensor":
                self.is_pillow = False
            case "MaybeToTensor" if not self.is_pillow:
                pass
            case "ToTensor" | "MaybeToTensor" | "PILToTensor":
                self._leave_pillow(step)
            case "ToDtype" | "ConvertImageDtype":
                self._convert(step)
            case "Normalize":
                self._normalise(step)
            case name if name in _PRESETS:
                self._preset(step)
            case "Identity" | "ToPureTensor" | "SanitizeBoundingBoxes":
                pass
            case _:
                raise InvalidCallError(f"the transform {step.source} is not known, or is random")

    def _resize(self, step: _Transform, size: SizeRule) -> None:
        given = step.values["interpolation"]
        name = PILLOW_FILTERS[given] if isinstance(given, int) else str(getattr(given, "value", given))
        if self.is_pillow:
            self.on_bytes.append(Resize(size, PhotoMode.of("pillow", name.removesuffix("-exact"))))
            return
        # The nearest pixel is the same one before the table as after it.
        if self.on_floats or not name.startswith("nearest"):
            if self.table or step.family != "v2":
                cause = "the pixels are floats by then" if self.table else "only v2 resizes a tensor as bytes"
                raise step.refusal(f"a {name} resize of floats is not matched, and {cause}")
            if not step.flag("antialias"):
                raise step.refusal(f"a {name} resize of a tensor without antialias is not matched")
        self.on_bytes.append(Resize(size, PhotoMode.of("torchvision", name)))

    def _frame(self, step: Settings, frame: Frame) -> None:
        step = step.over({"padding_mode": "constant", "fill": 0})
        step.choice("padding_mode", ["constant"])
        frame = replace(frame, fill=step.numbers("fill", *{1, self.channels}))
        if Grey() in self.on_bytes and len(frame.fill) > 1:
            raise step.wrong("fill", "one number, as the image is grey")
        if self.table is None and not all(value in range(256) for value in frame.fill):
            raise step.wrong("fill", "whole numbers from 0 to 255")
        is_black = self.table is not None and not (any(frame.fill) or self.table.values[:, 0].any() or self.on_floats)
        (self.on_bytes if self.table is None or is_black else self.on_floats).append(frame)

    def _leave_pillow(self, step: _Transform) -> None:
        if not self.is_pillow:
            raise step.refusal("it takes a Pillow image, and gets a tensor")
        self.is_pillow = False
        if (step.family, step.source) == ("timm", "ToTensor"):
            self._convert(step)
        elif step.source != "PILToTensor":
            self.table = divided()

    def _convert(self, step: _Transform) -> None:
        if self.is_pillow:
            raise step.refusal("it takes a tensor, and gets a Pillow image")
        dtype = str(step.values["dtype"])
        if dtype != "torch.float32" and (dtype != "torch.uint8" or self.table):
            raise step.wrong("dtype", "torch.float32")
        if dtype == "torch.float32" and self.table is None:
            rescaled = multiplied(1 / 255) if step.family == "v2" else divided()
            self.table = rescaled if step.source == "ConvertImageDtype" or step.flag("scale") else UNCHANGED

    def _normalise(self, step: _Transform) -> None:
        if self.table is None:
            raise step.refusal("it takes floats, and gets bytes")
        if self.on_floats:
            raise step.refusal("it follows padding of floats, which is not matched")
        counts = {1, self.channels}
        self.table = normalised(self.table, step.numbers("mean", *counts), step.factors("std", *counts))

    def _preset(self, step: _Transform) -> None:
        if step.has("resize_size"):
            self._resize(step, _resized_to(step, "resize_size"))
        if step.has("crop_size"):
            self._frame(step, Crop(Fixed(*step.sides("crop_size")), Anchor.CENTRE_TO_EVEN))
        self.is_pillow, self.table = False, self.table or divided()
        if step.has("mean"):
            self._normalise(step)


def _resized_to(step: Settings, key: str) -> SizeRule:
    longest = step.length("max_size") if step.has("max_size") else None
    if longest and not step.has(key):
        return LongSide(longest)
    lengths = step.lengths(key, 1, 2)
    if longest and (len(lengths) == 2 or longest <= lengths[0]):
        raise step.wrong("max_size", "above the short side, given as one number")
    return ShortSide(lengths[0], longest) if len(lengths) == 1 else Fixed(*lengths)


def _padding(step: Settings) -> Pad:
    left, top, right, bottom = (step.lengths("padding", 1, 2, 4, least=0) * 4)[:4]
    if (left, top) not in ((0, 0), (right, bottom)):
        raise step.wrong("padding", "the same on opposite sides, or only on the right and at the bottom")
    return Pad(Grown(top + bottom, left + right), Anchor.CENTRE if left or top else Anchor.CORNER)
