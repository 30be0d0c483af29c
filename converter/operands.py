"""The graph values that a call takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from shapeinf.dims.expr import Size


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[Size, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)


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


def size_of(integer: Integer) -> Size:
    return integer if isinstance(integer, int) else integer.size
