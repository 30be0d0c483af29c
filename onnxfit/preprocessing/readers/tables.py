"""Rescaling and normalising, in each library's order and types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.photos.steps import Table
from shapeinf.values import NumpyArray

UNCHANGED = Table(np.arange(256, dtype=np.float32)[None], "pixel")
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def normalised(table: Table, mean: Sequence[float], std: Sequence[float]) -> Table:
    formula = f"({table.formula} - {_text(mean)}) / {_text(std)}"
    return Table((table.values - _by_channel(mean)) / _by_channel(std), formula)


def divided() -> Table:
    """As torchvision's ToTensor."""
    return Table(UNCHANGED.values / np.float32(255), "pixel / 255")


def multiplied(factor: float, dtype: type[np.floating[Any]] = np.float32) -> Table:
    values = (UNCHANGED.values.astype(dtype) * dtype(factor)).astype(np.float32)
    return Table(values, f"pixel * {factor:.4g}" if factor >= 1 else f"pixel * 1/{1 / factor:.4g}")


def fused(factor: float, mean: Sequence[float], std: Sequence[float]) -> Table:
    """Rescales the mean and the deviation instead of the pixels."""
    mean, std = ((_by_channel(numbers) * np.float32(1 / factor)).ravel().tolist() for numbers in (mean, std))
    return normalised(UNCHANGED, mean, std)


def _by_channel(numbers: Sequence[float]) -> NumpyArray:
    return np.array(numbers, np.float32).reshape(-1, 1)


def _text(numbers: Sequence[float]) -> str:
    texts = [f"{number:.4g}" for number in numbers]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
