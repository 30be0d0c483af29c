"""Running PyTorch on arrays. This needs torch alone, not its exporter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import torch

from onnxfit.errors import RefusedError
from onnxfit.pytorch.half_precision import SamplingInFloat32
from onnxfit.pytorch.quiet import cause_of, quietly
from shapeinf.values import NumpyArray


def call_function(function: str, arguments: Mapping[str, Any], library: str = "torch.nn.functional") -> NumpyArray:
    """A library's function, given a call's fields with arrays for its operands."""
    with running():
        x, *rest = (
            as_tensor(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments.values()
        )
        # affine_grid has another name for its input.
        return as_array(getattr(import_module(library), function)(x, **dict(zip([*arguments][1:], rest, strict=True))))


@contextmanager
def running() -> Iterator[None]:
    try:
        with torch.no_grad(), quietly(), SamplingInFloat32():
            yield
    except Exception as error:  # this runs the user's code
        raise RefusedError(cause_of(error)) from error


@contextmanager
def buffers_kept(module: torch.nn.Module) -> Iterator[None]:
    """A module may update its buffers as it runs."""
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        yield
    finally:
        for buffer, kept in buffers:
            buffer.data = kept


def as_tensor(array: NumpyArray) -> torch.Tensor:
    return torch.from_numpy(np.array(array, order="C"))  # a copy, as a module may change its inputs in place


def as_array(result: Any) -> NumpyArray:
    if not isinstance(result, torch.Tensor):
        return np.asarray(result)
    return (torch.view_as_real(result) if result.is_complex() else result).numpy(force=True)
