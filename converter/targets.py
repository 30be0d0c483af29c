"""The runtimes that a graph is written for, and the native nodes that it may use."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from onnx import defs

from converter.errors import InvalidCallError

OLDEST_OPSET = 11
"""The first whose Resize can place samples as PyTorch does."""


class Feature(enum.Enum):
    """What a native node can do, and the opset from which it can."""

    GRID_SAMPLE = "GridSample", 16
    ANTIALIAS = "Resize with antialias", 18
    WRAP = "Pad with mode wrap", 19
    GRID_SAMPLE_3D = "GridSample on rank 5", 20
    GRID_SAMPLE_FLOAT64 = "onnxruntime's float64 GridSample", 20
    AFFINE_GRID = "AffineGrid", 20

    def __init__(self, description: str, opset: int) -> None:
        self.description, self.opset = description, opset


@dataclass(frozen=True)
class Target:
    name: str = "onnxruntime"

    @classmethod
    def parse(cls, text: str) -> Target:
        if str(text).strip().lower() != "onnxruntime":
            raise InvalidCallError(f"{text!r} is not a target; choose onnxruntime")
        return cls()


def checked_opset(opset: int) -> int:
    if opset not in range(OLDEST_OPSET, defs.onnx_opset_version() + 1):
        raise InvalidCallError(f"the opset must be from {OLDEST_OPSET} to {defs.onnx_opset_version()}, not {opset!r}")
    return int(opset)
