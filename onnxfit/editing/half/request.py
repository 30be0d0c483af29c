"""What a user asks of a conversion to float16."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from converter import InvalidCallError
from onnxfit.files import ModelFile
from shapeinf.values import NumpyArray

Inputs: TypeAlias = Callable[[ModelFile], Sequence[Mapping[str, NumpyArray]]]
"""Gives the sets of arrays to measure on, once the model that they are for exists."""


@dataclass(frozen=True)
class HalfRequest:
    inputs: Inputs | None = None
    includes_io: bool = False
    allows_unchecked: bool = False

    @classmethod
    def of(
        cls, dtype: Any, inputs: Inputs | None = None, float16_io: bool = False, unchecked: bool = False
    ) -> HalfRequest | None:
        """None if the types are to stay. `dtype` is a name, or numpy's or PyTorch's type."""
        if dtype is None:
            if inputs or float16_io or unchecked:
                raise InvalidCallError("inputs, float16 inputs and outputs, and `unchecked` need the dtype float16")
            return None
        name = str(getattr(dtype, "__name__", dtype)).strip().lower().removeprefix("torch.")
        if name not in ("float16", "fp16", "half"):
            raise InvalidCallError(f"a model can be converted to float16, and not to {name!r}")
        return cls(inputs, float16_io, unchecked)
