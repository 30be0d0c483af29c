"""The kinds of input values at which a wrong model shows, whatever its size."""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

from onnxfit.verifying.values import is_mask
from shapeinf.values import NumpyArray

# So few numbers may be a scale, a length or a rate, for which the model has its own demands.
_MOST_SETTINGS = 4
_LARGE, _SMALL, _MOST_INTEGER = 8, 1e-3, 9
_FLIPPED_SHARE = 0.3


class ValueKind(enum.Enum):
    OTHER = "other values"
    NEGATIVE = "negative values"
    ZEROS = "all zeros"
    LARGE = "large values"
    SMALL = "small values"
    IDS = "other ids"


@dataclass(frozen=True)
class Varied:
    name: str
    usual: NumpyArray
    rows: int | None
    """Of the table that it indexes."""
    has_example: bool
    is_alone: bool


def is_setting(array: NumpyArray) -> bool:
    return array.size <= _MOST_SETTINGS or array.dtype.kind != "f"


def varied(one: Varied, kind: ValueKind, rng: np.random.Generator) -> NumpyArray | None:
    """None if the input has no values of this kind."""
    usual, type_kind = one.usual, one.usual.dtype.kind
    if not usual.size or type_kind not in "fiub":
        return None
    if one.rows and not is_mask(one.name):
        values = _ids(usual, one.rows, rng) if kind in (ValueKind.OTHER, ValueKind.IDS) else None
    elif type_kind == "b" or (is_mask(one.name) and (one.has_example or type_kind != "f" or usual.ndim == 2)):
        values = _other_mask(usual, rng) if kind is ValueKind.OTHER else None
    elif type_kind == "f":
        values = None if _is_transform(one) else _floats(usual, kind, rng)
    else:
        values = _integers(usual, kind, rng) if usual.size > _MOST_SETTINGS else None
    return None if values is None else np.asarray(values, usual.dtype)


def _is_transform(one: Varied) -> bool:
    """A homography or a camera matrix that acts on another input. A random one maps it to nowhere."""
    shape = one.usual.shape[-2:]
    is_matrix = len(shape) == 2 and 2 <= shape[0] <= shape[1] <= min(shape[0] + 1, 4)
    return is_matrix and one.has_example and not one.is_alone and np.ptp(one.usual) > 0


def _floats(usual: NumpyArray, kind: ValueKind, rng: np.random.Generator) -> NumpyArray | None:
    if kind is ValueKind.IDS or (kind is ValueKind.LARGE and is_setting(usual)):
        return None
    spread = max(float(np.abs(usual[np.isfinite(usual)], dtype=np.float64).mean()), 1) if usual.any() else 1
    noise = np.asarray(rng.standard_normal(usual.shape, np.float32)) * spread
    factors = {ValueKind.OTHER: 1, ValueKind.ZEROS: 0, ValueKind.LARGE: _LARGE, ValueKind.SMALL: _SMALL}
    return -np.abs(noise) if kind is ValueKind.NEGATIVE else noise * factors[kind] + 0.0  # which is never -0


def _integers(usual: NumpyArray, kind: ValueKind, rng: np.random.Generator) -> NumpyArray | None:
    """Bytes and samples of sound take their whole range."""
    limits = np.iinfo(usual.dtype)
    most = limits.max if limits.bits <= 16 else max(int(usual.max()), _MOST_INTEGER)
    ranges = {ValueKind.OTHER: (0, most), ValueKind.ZEROS: (0, 0), ValueKind.NEGATIVE: (-most, -1)}
    if kind not in ranges or ranges[kind][0] < limits.min:
        return None
    return rng.integers(*ranges[kind], usual.shape, usual.dtype, endpoint=True)


def _ids(usual: NumpyArray, rows: int, rng: np.random.Generator) -> NumpyArray:
    """One from each equal part of the table, with its first and last rows."""
    rows = min(rows, np.iinfo(usual.dtype).max + 1) if usual.dtype.kind in "iu" else rows
    ids = ((np.arange(usual.size) + rng.random(usual.size)) * rows / usual.size).astype(np.int64)
    if rng.random() < 1 / 2 or usual.size > _MOST_SETTINGS:
        ids[0], ids[-1] = 0, rows - 1
    return rng.permutation(ids).reshape(usual.shape)


def _other_mask(usual: NumpyArray, rng: np.random.Generator) -> NumpyArray:
    """Rows get padding, and other ranks holes. A row's start stays, and with that something to attend to."""
    first = usual.flat[0]
    other = next(iter(usual[usual != first]), not first)
    if usual.ndim == 0 or usual.shape[-1] == 1:
        return np.where(usual == first, other, first)
    places = np.arange(length := usual.shape[-1])
    if usual.ndim == 2:
        is_flipped = places >= rng.integers(max(length // 2, 1), length, (len(usual), 1))
    else:
        is_flipped = (rng.random(usual.shape) < _FLIPPED_SHARE) & (places > 0)
        is_flipped.flat[-1] = usual.flat[-1] == first
    return np.where(is_flipped, other, usual)
