"""Each library's pipelines, read into steps. Whatever would change pixels and is not known is refused by name."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from converter import InvalidCallError
from onnxfit.errors import FileError, cause_of
from onnxfit.preprocessing.readers.letterbox import read_letterbox
from onnxfit.preprocessing.readers.timm import read_timm
from onnxfit.preprocessing.reading import Asked, Reading


def read_pipeline(pipeline: Any, asked: Asked) -> Reading:
    if pipeline == "letterbox":
        return read_letterbox(asked)
    if isinstance(pipeline, str | os.PathLike):
        return read_timm(_settings(Path(pipeline))["pretrained_cfg"], asked)
    raise InvalidCallError(f"a {type(pipeline).__name__} is not a pipeline")


def _settings(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise FileError(f"cannot read {path}: {cause_of(error)}") from error
