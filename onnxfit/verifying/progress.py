"""What is running, on one line of a terminal that goes away."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

from onnxfit.terminal import plain

_T = TypeVar("_T")


def showing(text: str) -> AbstractContextManager[object]:
    return Console(stderr=True).status(escape(plain(text)))


def with_bar(items: Sequence[_T], text: str) -> Iterable[_T]:
    console = Console(stderr=True)
    return track(items, text, console=console, transient=True, disable=not console.is_terminal)
