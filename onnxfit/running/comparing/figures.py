"""The numbers by which people judge a model that is meant to differ a little."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from shapeinf.values import NumpyArray

_SCORES = re.compile(r"logit|score|prob|class|pred", re.IGNORECASE)


@dataclass(frozen=True)
class Figures:
    rms: float | None = None
    cosine: float | None = None
    """None if a side is all zero."""
    top1: float | None = None
    """The share of rows or pixels whose best class is the same; None unless the output looks like scores."""


def figures_of(name: str, got: NumpyArray, wanted: NumpyArray, counted: NumpyArray) -> Figures:
    """The RMS error and the cosine are over the `counted` elements."""
    ours, theirs = got[counted].astype(np.float64), wanted[counted].astype(np.float64)
    if not ours.size:
        return Figures()
    norms = float(np.linalg.norm(ours) * np.linalg.norm(theirs))
    axis = _class_axis(name, wanted)
    return Figures(
        float(np.linalg.norm(ours - theirs)) / ours.size**0.5,
        min(max(float(ours @ theirs) / norms, -1), 1) if 0 < norms < np.inf else None,
        None if axis is None else float(np.mean(got.argmax(axis) == wanted.argmax(axis))),
    )


def _class_axis(name: str, scores: NumpyArray) -> int | None:
    """Scores add up to 1, are named so, or are one row for each sample."""
    if scores.dtype.kind != "f":
        return None
    axes = [axis for axis in ((1, -1) if scores.ndim > 3 else (-1,)) if scores.ndim and scores.shape[axis] > 1]
    summing = [axis for axis in axes if scores.min() >= 0 and np.allclose(scores.sum(axis, np.float64), 1, atol=0.01)]
    return next(iter(summing or (axes if scores.ndim == 2 or _SCORES.search(name) else ())), None)
