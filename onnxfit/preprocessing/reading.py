"""What a reader of pipelines takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from onnx import StringStringEntryProto

from converter.photos.model_input import ImageInput
from converter.photos.steps import Pipeline
from shapeinf.values import NumpyArray

Original: TypeAlias = Callable[[NumpyArray], NumpyArray]
"""A real pipeline, which takes an RGB photo of [height, width, 3] and gives [channels, height, width]."""


@dataclass(frozen=True)
class Asked:
    image: ImageInput
    library: str | None = None
    """Whose arithmetic is meant, where the pipeline leaves that open."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those that describe a pipeline, such as `resize`. None stands for one that is not given."""
    metadata: Sequence[StringStringEntryProto] = ()
    """The model's."""


@dataclass(frozen=True)
class Reading:
    pipeline: Pipeline
    origin: str
    """For the report, such as "transformers' ViTImageProcessor, on torchvision"."""
    original: Callable[[], Original]
    """Loads the real pipeline. Raises ImportError if its library is not installed."""
