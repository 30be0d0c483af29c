"""Calls that PyTorch traces only by freezing the sizes that they are given."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from onnxfit.pytorch.patches import Function, redirecting


def is_dynamic(*numbers: Any) -> bool:
    return any(isinstance(number, torch.SymInt | torch.SymFloat) for number in numbers)


def dynamic_linspace() -> AbstractContextManager[Any]:
    def redirect(function: Function, *arguments: Any) -> Function:
        return _linspace if function is torch.linspace and is_dynamic(*arguments) else function

    return redirecting(redirect)


def _linspace(start: Any, end: Any, steps: int, *, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    """As the kernel does, it counts each half from its own end."""
    dtype = dtype or torch.get_default_dtype()
    if dtype.is_complex or options.get("out") is not None:
        return torch.linspace(start, end, steps, dtype=dtype, **options)
    device = options.get("device")
    wide = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else torch.float64

    def widened(bound: Any) -> Tensor:
        tensor = bound if isinstance(bound, Tensor) else torch.scalar_tensor(bound, dtype=wide, device=device)
        return tensor.to(dtype).to(wide)

    first, last = widened(start), widened(end)
    places = torch.arange(steps, device=device)
    step = (last - first) / torch.sym_max(steps - 1, 1)
    is_early = places < torch.sym_max(steps // 2, 1)
    return torch.where(is_early, first + step * places, last - step * (steps - 1 - places)).to(dtype)
