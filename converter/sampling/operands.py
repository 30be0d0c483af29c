"""The graph values that a call takes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from onnx import helper

from converter.errors import UnreadableError
from converter.graph.opsets.operations import GraphValue
from shapeinf import DimensionHandle, Shape, Tensor
from shapeinf.dims.expr import Size
from shapeinf.values import dtype_name


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[Size, ...]

    @staticmethod
    def of(name: str, dtype: int, shape: tuple[Size, ...] | None) -> Operand:
        """A value of a model, whose type and rank must be known."""
        if dtype_name(dtype) is None or shape is None:
            lacking = "rank" if dtype_name(dtype) else "type"
            raise UnreadableError(f"the {lacking} of '{name}' is not known; declare it in value_info")
        return Operand(name, helper.tensor_dtype_to_np_dtype(dtype), shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dims(self) -> Shape:
        return Shape(map(DimensionHandle, self.shape))

    @property
    def value(self) -> GraphValue:
        return GraphValue(Tensor(self.dims, helper.np_dtype_to_tensor_dtype(self.dtype)), self.name)


@dataclass(frozen=True)
class Computed:
    """An integer argument that is known only at run time: an element of a tensor, or the length of its axis."""

    tensor: Operand
    index: int
    size: Size
    """What shape inference knows of it."""
    is_length: bool = False

    def __repr__(self) -> str:
        return f"{self.tensor.name}{'.shape' if self.is_length else ''}[{self.index}]"


Integer: TypeAlias = int | Computed


def inferred_size(integer: Integer) -> Size:
    return integer if isinstance(integer, int) else integer.size


def has_ratio(n: Size, m: Size, scale: float) -> bool:
    """Whether m / n is the scale, within float32's rounding, at every size."""
    if not math.isfinite(scale):
        return False
    if isinstance(n, int) and isinstance(m, int):
        return math.isclose(m, n * scale, rel_tol=2**-23)
    ratio = Fraction(scale).limit_denominator(1024)
    return math.isclose(ratio, scale, rel_tol=2**-23) and m * ratio.denominator == n * ratio.numerator
