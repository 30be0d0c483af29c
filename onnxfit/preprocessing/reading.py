"""What a reader of pipelines takes and gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from converter.photos.model_input import ImageInput
from converter.photos.steps import Pipeline
from shapeinf.values import NumpyArray


@dataclass(frozen=True)
class Asked:
    image: ImageInput
    library: str | None = None
    """Whose arithmetic is meant, where the pipeline leaves that open."""


@dataclass(frozen=True)
class Reading:
    pipeline: Pipeline
    origin: str
    """For the report, such as "transformers' ViTImageProcessor, on torchvision"."""
    original: Callable[[], Callable[[NumpyArray], NumpyArray]]
    """Loads the real pipeline, which takes an RGB photo of [height, width, 3] and gives [channels, height, width].

    Raises ImportError if its library is not installed.
    """
