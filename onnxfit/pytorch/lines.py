"""Finding the user's line behind something that happened deep inside PyTorch."""

from __future__ import annotations

import linecache
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch
from torch._guards import TracingContext
from torch._ops import OpOverload
from torch.fx.traceback import get_current_meta

_LIBRARIES = {"", "torch", "onnxscript", "onnx_ir", "sympy", "onnxfit", *sys.stdlib_module_names}
_GENERATED = "<eval_with_key>"
_TORCH = Path(torch.__file__).parent
_RECORDED_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')


class Line(NamedTuple):
    path: str
    number: int

    @property
    def source(self) -> str:
        return f"{self.path}:{self.number}"

    @property
    def code(self) -> str | None:
        return linecache.getline(self.path, self.number).strip() or None

    def __str__(self) -> str:
        return f"{self.source} (`{self.code}`)" if self.code else self.source


def because_of(line: Line | None) -> str:
    return f", because of {line}" if line else ""


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_users(frame: FrameType) -> bool:
    return module_of(frame).partition(".")[0] not in _LIBRARIES and not frame.f_code.co_filename.startswith(_GENERATED)


def traced_line(frames: Iterable[FrameType]) -> Line | None:
    """The line that is being traced. Dynamo and the decompositions do not run it, and so keep a record of it."""
    inside = takewhile(lambda frame: module_of(frame) != "torch.onnx", frames)
    running = [Line(frame.f_code.co_filename, frame.f_lineno) for frame in inside if is_users(frame)]
    interpreted = [Line(frame.filename, frame.lineno or 0) for frame in reversed(TracingContext.extract_stack())]
    return first_of_user([*interpreted, *running, *recorded_lines(get_current_meta().get("stack_trace"))])


def first_of_user(lines: Iterable[Line]) -> Line | None:
    written = (line for line in lines if not line.path.startswith(_GENERATED))
    return next((line for line in written if not Path(line.path).is_relative_to(_TORCH)), None)


def recorded_lines(trace: str | None) -> list[Line]:
    return [Line(path, int(number)) for path, number in reversed(_RECORDED_FRAME.findall(trace or ""))]


def place_of_failure(error: BaseException) -> str:
    """The operator and the line at which an export failed, as far as they show, to follow the cause."""
    frames = [entry for link in _chain(error) for entry in traceback.walk_tb(link.__traceback__)][::-1]
    # The frames that translate or decompose an operator hold its node, and those that trace one hold the operator.
    held = [
        value for frame, _ in frames if not is_users(frame) for value in map(frame.f_locals.get, ("node", "n", "func"))
    ]
    node = next((value for value in held if isinstance(value, torch.fx.Node) and value.op == "call_function"), None)
    operator = node.target if node else next((value for value in held[::-1] if isinstance(value, OpOverload)), None)
    running = [Line(frame.f_code.co_filename, number) for frame, number in frames if is_users(frame)]
    line = first_of_user([*running, *recorded_lines(node.stack_trace if node else None)])
    return "; ".join([""] + [f"in {operator}"] * bool(operator) + [f"at {line}"] * bool(line))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
