"""What is exported: a module with example inputs, or a program that was traced before."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import ExportedProgram


@dataclass(frozen=True)
class ExportSource:
    program: torch.nn.Module | ExportedProgram
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of `torch.onnx.export`."""
    dims: Mapping[str, int | range] = field(default_factory=dict)
    """The sizes that the model must be exact for, in place of those that were declared for tracing."""
    verify: bool = True
    guard: bool = True
    keep_source: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.program, torch.nn.Module | ExportedProgram):
            raise TypeError(f"export takes a torch.nn.Module or an ExportedProgram, not {type(self.program).__name__}")
