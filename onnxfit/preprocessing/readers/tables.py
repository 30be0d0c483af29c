"""Rescaling and normalising, in each library's order and types."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.photos.steps import Table
from shapeinf.values import NumpyArray

BYTES = np.arange(256, dtype=np.float32)[None]


def by_channel(numbers: Sequence[float] | float) -> NumpyArray:
    return np.array(numbers, np.float32).reshape(-1, 1)


def normalised(table: Table, mean: Sequence[float], std: Sequence[float]) -> Table:
    formula = f"({table.formula} - {_text(mean)}) / {_text(std)}"
    return Table((table.values - by_channel(mean)) / by_channel(std), formula)


def divided() -> Table:
    """As torchvision's ToTensor."""
    return Table(BYTES / np.float32(255), "pixel / 255")


def _text(numbers: Sequence[float]) -> str:
    texts = [f"{number:.4g}" for number in numbers]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
