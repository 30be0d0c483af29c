"""Hugging Face's image processors, as transformers 5 reads their configs."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from converter import InvalidCallError
from converter.photos.lowering import size_after
from converter.photos.modes import PhotoMode
from converter.photos.sizes import LargerMultiples, Multiples
from converter.photos.steps import Anchor, Crop, Mirror, Pad, Pipeline, Resize, ReverseChannels, Step, Table
from onnxfit.preprocessing.readers.processors import PROCESSORS, RESIZE_FLOATS, convnext_crop, fixed_size
from onnxfit.preprocessing.readers.settings import Settings
from onnxfit.preprocessing.readers.tables import UNCHANGED, fused, multiplied, normalised
from onnxfit.preprocessing.reading import Asked, Original, Reading

PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
"""By Pillow's number."""
_NAME_KEYS = ("image_processor_type", "feature_extractor_type")
_KNOWN_KEYS = {
    *_NAME_KEYS,
    *(key for processor in PROCESSORS.values() for key in processor.defaults),
    *("keep_aspect_ratio", "pad_and_return_pixel_mask", "rescale", "rescale_offset", "use_square_size"),
    # These concern labels, or how images come and go.
    *("auto_map", "data_format", "device", "disable_grouping", "do_convert_annotations", "do_convert_rgb"),
    *("do_reduce_labels", "format", "ignore_index", "image_seq_length", "input_data_format", "mask_pad_size"),
    *("mask_size", "model_input_names", "num_labels", "processor_class", "reduce_labels", "return_segmentation_masks"),
    *("return_tensors", "transformers_version"),
    # Old configs have these, and transformers no longer reads them.
    *("do_flip_channels", "size_divisibility"),
}
_EXTREME_PHOTOS = ((9000, 9000), (9000, 90), (90, 9000))


def read_config(settings: Settings, folder: Path | None, asked: Asked) -> Reading:
    if settings.has("auto_map") and settings.part("auto_map").values.keys() & {
        "AutoImageProcessor",
        "AutoFeatureExtractor",
    }:
        raise settings.refusal("auto_map names the model's own code, which cannot be read")
    name, library = _name_in(settings, folder), asked.library or "torchvision"
    pipeline = _pipeline(name, settings, library)

    def original() -> Original:
        class_name = f"{name}ImageProcessor" + "Pil" * (library == "pillow")
        processor: Any = getattr(importlib.import_module("transformers"), class_name, None)
        if not hasattr(processor, "backend"):
            raise ImportError(f"transformers 5's {class_name} is not installed", name="transformers")
        return _caller(processor(**settings.values))

    return Reading(pipeline, _origin(name, library), original)


def read_processor(processor: Any, asked: Asked) -> Reading:
    class_name = type(processor).__name__
    is_torchvision = getattr(processor, "backend", None) == "torchvision" or class_name.endswith("Fast")
    library = "torchvision" if is_torchvision else "pillow"
    if asked.library not in (None, library):
        raise InvalidCallError(f"this {class_name} runs on {library}, and not on {asked.library}")
    name = _short(class_name)
    pipeline = _pipeline(name, Settings(processor.to_dict(), class_name), library)
    return Reading(pipeline, _origin(name, library), lambda: _caller(processor))


def _origin(name: str, library: str) -> str:
    return f"transformers' {name}ImageProcessor, on {'Pillow' if library == 'pillow' else library}"


def _caller(processor: Any) -> Original:
    from PIL import Image

    return lambda photo: np.asarray(processor(Image.fromarray(photo))["pixel_values"][0])


def _short(class_name: str) -> str:
    return re.sub(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", class_name)


def _name_in(settings: Settings, folder: Path | None) -> str:
    if key := next(filter(settings.has, _NAME_KEYS), None):
        return _short(settings.text(key))
    if folder is None or not (folder / "config.json").exists():
        raise settings.refusal("it has no image_processor_type, and no config.json beside it tells the model's type")
    model = Settings.read(folder / "config.json")
    if model.has("image_processor_type"):
        return _short(model.text("image_processor_type"))
    model_type = model.text("model_type")
    for name, processor in PROCESSORS.items():
        if model_type in processor.model_types.split():
            return name
    raise settings.refusal(f"it has no image_processor_type, and that of model type {model_type!r} is not known")


def _pipeline(name: str, given: Settings, library: str) -> Pipeline:
    if library not in ("pillow", "torchvision"):
        raise InvalidCallError(f"transformers does not run on {library!r}; choose from pillow, torchvision")
    if name in RESIZE_FLOATS:
        raise given.refusal(f"{name}ImageProcessor resizes floats, and only resizes of bytes are matched")
    if name not in PROCESSORS:
        raise given.refusal(f"the processor {name!r} is not known; these are: {', '.join(PROCESSORS)}")
    if library == "pillow" and not PROCESSORS[name].has_pillow:
        raise given.refusal(f"{name}ImageProcessor runs only on torchvision")
    for key, value in given.values.items():
        if key not in _KNOWN_KEYS and not key.startswith("_") and value is not None and value is not False:
            raise given.refusal(f"the setting {key!r} is not known, and may change pixels; remove it if it does not")
    settings = _in_effect(name, given, library)
    steps = list(_steps(name, settings, library))
    return Pipeline((*steps, *_padding(name, settings, steps)))


def _in_effect(name: str, given: Settings, library: str) -> Settings:
    """The class's defaults filled in, its old names translated, and the switches that it ignores turned off."""
    processor = PROCESSORS[name]
    values = dict(given.over(processor.defaults).values)
    if "max_size" in processor.defaults:
        if "pad_and_return_pixel_mask" in values and "do_pad" not in given.values:
            values["do_pad"] = values["pad_and_return_pixel_mask"]
        if not given.has("size"):
            values |= {key: processor.defaults[key] for key in ("size", "max_size")}
    if name == "OwlViT" and "rescale" in values:
        values["do_rescale"] = values["rescale"]
    if name in ("Mask2Former", "MaskFormer"):
        values["do_pad"] = True
    if name == "CLIP" and given.flag("use_square_size"):
        values["size"] = (224, 224)
    for switch in processor.ignores.split():
        values.pop(switch.removesuffix(f":{library}"), None)
    return Settings(values, given.source)


def _steps(name: str, settings: Settings, library: str) -> Iterator[Step]:
    centre = Anchor.CENTRE_DOWN if library == "pillow" else Anchor.CENTRE
    if settings.flag("do_resize"):
        yield Resize(PROCESSORS[name].size(settings), _mode(settings, library))
        if name == "ConvNext" and (size := convnext_crop(settings)):
            yield Crop(size, centre)
    if settings.flag("do_center_crop"):
        yield Crop(fixed_size(settings, "crop_size"), centre)
    if name == "MobileViT" and settings.flag("do_flip_channel_order"):
        yield ReverseChannels()
    if (table := _table(name, settings, library)) is not UNCHANGED:
        yield table


def _mode(settings: Settings, library: str) -> PhotoMode:
    number = settings.choice("resample", range(len(PILLOW_FILTERS)))
    name = PILLOW_FILTERS[int(number)]
    if library == "torchvision" and name in ("box", "hamming"):
        raise settings.refusal(f"resample is {number}, {name}, which only Pillow has; add --library pillow")
    return PhotoMode.of(library, "nearest-exact" if (library, name) == ("torchvision", "nearest") else name)


def _table(name: str, settings: Settings, library: str) -> Table:
    table, is_efficientnet = UNCHANGED, name == "EfficientNet"
    may_fuse = library == "torchvision" and settings.flag("do_rescale")
    if settings.flag("do_rescale"):
        [factor] = settings.factors("rescale_factor", 1)
        table = multiplied(factor, np.float64 if library == "pillow" else np.float32)
        if is_efficientnet and settings.flag("rescale_offset"):
            table, may_fuse = Table(table.values - 1, f"{table.formula} - 1"), False
    if settings.flag("do_normalize"):
        mean, std = settings.numbers("image_mean", 1, 3), settings.factors("image_std", 1, 3)
        table = fused(factor, mean, std) if may_fuse else normalised(table, mean, std)
    if is_efficientnet and settings.flag("include_top"):
        table = normalised(table, [0], settings.factors("image_std", 1, 3))
    return table


def _padding(name: str, settings: Settings, earlier: list[Step]) -> Iterator[Pad | Mirror]:
    """Without a size, images are padded to the largest of their batch, and here all are of one size."""
    if not settings.flag("do_pad"):
        return
    if name == "Swin2SR":
        # Old files call the divisor `pad_size`.
        key = next((key for key in ("size_divisor", "pad_size") if settings.has(key)), None)
        yield Mirror(LargerMultiples(settings.length(key) if key else 8), Anchor.CORNER)
    elif name == "DPT":
        if settings.has("size_divisor"):
            yield Pad(Multiples(settings.length("size_divisor")), Anchor.CENTRE)
    elif settings.has("pad_size"):
        size = fixed_size(settings, "pad_size")
        for photo in _EXTREME_PHOTOS:
            height, width = size_after(earlier, *photo)
            if height > size.height or width > size.width:
                raise settings.refusal(f"pad_size is {size}, too small for photos that become {height}x{width}")
        yield Pad(size, Anchor.CORNER)
