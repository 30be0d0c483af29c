"""The shapes of sampling calls, for tracing.

PyTorch learns some of them by decomposing the call. That freezes affine_grid's size, and takes seconds for each
grid_sample. The calls stay whole, so their shapes are all that is needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from torch import Tensor, ops

from onnxfit.pytorch.patches import Function, decomposing


def shapes_only() -> AbstractContextManager[Any]:
    shapes: dict[Any, Function] = {
        ops.aten.affine_grid_generator.default: _affine_grid,
        ops.aten.grid_sampler_2d.default: _grid_sample,
    }
    return decomposing(shapes)


def _affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool) -> Tensor:
    return theta.new_empty((size[0], *size[2:], len(size) - 2))


def _grid_sample(x: Tensor, grid: Tensor, *settings: Any) -> Tensor:
    return x.new_empty((*x.shape[:2], *grid.shape[1:3]))
