"""Recognising the sines and cosines of positions, as a Transformer adds them and a rotary embedding multiplies."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shapeinf.values import NumpyArray

_LEAST_POSITIONS = 4
_ROUNDING = float(np.finfo(np.float32).eps)
_MOST_DOUBT = 0.25
"""How far a frequency may lie from its place in the series, in steps of the series."""


class Waves(NamedTuple):
    """One for each column of a table."""

    frequencies: NumpyArray
    is_cosine: NumpyArray

    def at(self, positions: NumpyArray) -> NumpyArray:
        angles = positions * self.frequencies
        return np.asarray(np.where(self.is_cosine, np.cos(angles), np.sin(angles)))


def waves_of(table: NumpyArray) -> Waves | None:
    """Its rows are the positions from 0. The frequencies must be the powers of one ratio, from 1 down.

    A slow cosine barely moves within the table. It is the series that gives its frequency well enough for longer ones.
    """
    is_cosine = table[0] == 1
    if len(table) < _LEAST_POSITIONS or not (is_cosine | (table[0] == 0)).all() or not (np.abs(table) <= 1).all():
        return None
    measured = _frequencies(table.astype(np.float64), is_cosine)
    slower = measured[measured < 1 - 1e-4]
    if not slower.size or slower.size == measured.size or measured.min() <= 0:
        return None
    ratio = slower.max()
    powers = np.log(measured) / np.log(ratio)
    if np.abs(powers - powers.round()).max() > _MOST_DOUBT:
        return None
    waves, positions = Waves(ratio ** powers.round(), is_cosine), np.arange(len(table))[:, None]
    noise = 4 * _ROUNDING * (1 + positions * waves.frequencies * (1 + powers))
    return waves if (np.abs(waves.at(positions) - table) <= noise).all() else None


def _frequencies(table: NumpyArray, is_cosine: NumpyArray) -> NumpyArray:
    """From the last row before each wave first turns, and then fitted to all rows."""
    positions = np.arange(len(table))[:, None]
    angles = np.where(is_cosine, np.arccos(table), np.arcsin(table))
    rows = np.logical_and.accumulate(angles[1:] < 0.5).sum(0).clip(1)
    frequencies = angles[rows, np.arange(table.shape[1])] / rows
    slopes = positions * np.where(is_cosine, -np.sin(positions * frequencies), np.cos(positions * frequencies))
    errors = table - Waves(frequencies, is_cosine).at(positions)
    return np.asarray(frequencies + (slopes * errors).sum(0) / (slopes**2).sum(0).clip(1e-30))
