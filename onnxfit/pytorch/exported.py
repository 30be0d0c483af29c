"""The result of an export."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from numpy.typing import NDArray
from onnx import ModelProto

from converter.conversion import Change
from onnxfit.files import ModelFile, write_model

Reference: TypeAlias = Callable[[Mapping[str, NDArray[Any]]], list[NDArray[Any]]]


@dataclass(frozen=True)
class Exported:
    model: ModelProto = field(repr=False)
    changes: list[Change]
    reference: Reference = field(repr=False)
    """What PyTorch computes from feeds by ONNX input name, in the order of the model's outputs."""
    _weights: TemporaryDirectory[str] | None = field(default=None, repr=False)
    """Where weights too large for one file lie, for as long as this object lives."""

    @property
    def folder(self) -> Path | None:
        """The folder that the model's external data is relative to, if it has any."""
        return Path(self._weights.name) if self._weights else None

    def save(self, path: str | os.PathLike[str]) -> None:
        write_model(ModelFile(self.model, self.folder and self.folder / "model.onnx"), Path(path))
