"""Each library's pipelines, read into steps. Whatever would change pixels and is not known is refused by name."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from converter import InvalidCallError
from onnxfit.errors import FileError
from onnxfit.preprocessing.readers.hugging_face import read_config, read_processor
from onnxfit.preprocessing.readers.letterbox import LETTERBOX_OPTIONS, read_letterbox
from onnxfit.preprocessing.readers.options import STEP_OPTIONS, read_options
from onnxfit.preprocessing.readers.settings import Settings
from onnxfit.preprocessing.readers.timm import read_timm
from onnxfit.preprocessing.readers.torchvision import read_transform
from onnxfit.preprocessing.reading import Asked, Reading


def read_pipeline(pipeline: Any, asked: Asked) -> Reading:
    options = {key: value for key, value in asked.options.items() if value is not None}
    is_letterbox = isinstance(pipeline, str) and pipeline == "letterbox"
    usable = STEP_OPTIONS if pipeline is None else LETTERBOX_OPTIONS if is_letterbox else ()
    for key in (key for key in options if key not in usable):
        use = (
            "is for `letterbox`" if key in LETTERBOX_OPTIONS else "describes a pipeline, and cannot change a given one"
        )
        raise InvalidCallError(f"--{key} {use}")
    if is_letterbox:
        return read_letterbox(Settings(options, "letterbox"), asked)
    if pipeline is None:
        if not options:
            raise InvalidCallError("give a pipeline: a config's path, `letterbox`, or options such as --resize")
        return read_options(Settings(options, "the options"), asked)
    if isinstance(pipeline, str | os.PathLike):
        return _read_path(Path(pipeline), asked)
    if isinstance(pipeline, Mapping):
        return _read_settings(Settings(pipeline, "the config"), None, asked)
    return _read_object(getattr(pipeline, "image_processor", pipeline), asked)


def _read_object(pipeline: Any, asked: Asked) -> Reading:
    if type(pipeline).__module__.startswith("transformers.") and hasattr(pipeline, "to_dict"):
        return read_processor(pipeline, asked)
    if callable(pipeline):
        return read_transform(pipeline, asked)
    raise InvalidCallError(f"a {type(pipeline).__name__} is not a pipeline")


def _read_path(path: Path, asked: Asked) -> Reading:
    if not path.is_dir():
        settings = Settings.read(path)
        if not _describes_only_a_model(settings):
            return _read_settings(settings, path.parent, asked)
    folder = path if path.is_dir() else path.parent
    for name in ("processor_config.json", "preprocessor_config.json", "config.json"):  # in transformers' order
        if (folder / name).exists():
            settings = Settings.read(folder / name)
            if name == "preprocessor_config.json" or settings.has("image_processor") or _is_timm(settings):
                return _read_settings(settings, folder, asked)
    raise FileError(f"{folder} has no preprocessor_config.json, and no config.json of timm's")


def _read_settings(settings: Settings, folder: Path | None, asked: Asked) -> Reading:
    if _is_timm(settings):
        return read_timm(settings.part("pretrained_cfg") if settings.has("pretrained_cfg") else settings, asked)
    return read_config(settings.part("image_processor") if settings.has("image_processor") else settings, folder, asked)


def _is_timm(settings: Settings) -> bool:
    """Old configs have no `pretrained_cfg` around their settings."""
    is_flat = settings.has("input_size") and (settings.has("architecture") or settings.has("interpolation"))
    return settings.has("pretrained_cfg") or is_flat


def _describes_only_a_model(settings: Settings) -> bool:
    return settings.has("model_type") and not _is_timm(settings)
