"""Photos in files, as a model's input."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto

from onnxfit.errors import FileError, SetupError, cause_of
from shapeinf.input_names import fed_inputs
from shapeinf.values import NumpyArray

CHANNEL_ORDER = "onnxfit.channel_order"
"""A model's metadata, which is BGR if it was made with `--bgr`."""
_SUFFIXES = {".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def photos_in(folder: Path) -> list[Path]:
    """Subfolders count, as a dataset has one for each class."""
    found = [folder] if folder.is_file() else sorted(filter(is_photo, folder.rglob("[!.]*")))
    if not found:
        raise FileError(
            f"{folder} holds no photos" if folder.exists() else f"cannot read {folder}: there is no such folder"
        )
    return found


def read_photo(path: Path) -> NumpyArray:
    """RGB, as [height, width, 3]."""
    try:
        from PIL import Image
    except ImportError as error:
        raise SetupError("Pillow is not installed; install onnxfit's `photos` extra") from error
    try:
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise FileError(f"cannot read {path}: {cause_of(error)}") from error


def photo_feed(model: ModelProto, photo: NumpyArray) -> dict[str, NumpyArray]:
    """An RGB photo, as the model takes it."""
    is_bgr = any(entry.key == CHANNEL_ORDER and entry.value == "BGR" for entry in model.metadata_props)
    for value in fed_inputs(model.graph):
        tensor = value.type.tensor_type
        dims = [dim.dim_value for dim in tensor.shape.dim]
        if tensor.elem_type == TensorProto.UINT8 and len(dims) == 4 and dims[3] == 3:
            return {value.name: np.repeat(photo[None, ..., :: -1 if is_bgr else 1], max(dims[0], 1), 0)}
    raise FileError("the model takes no uint8 photo; `onnxfit preprocess` writes one that does")
