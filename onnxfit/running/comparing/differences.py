"""How far one result is from another, and whether rounding explains that."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onnxfit.running.comparing.figures import Figures, figures_of
from onnxfit.running.comparing.scales import Scales
from shapeinf.values import NumpyArray

# As shares of a value's scale. Resize is 4e-4 from PyTorch on an axis of 3840, and float64 passes through float32.
TOLERANCE, HALF_PRECISION_TOLERANCE = 1e-3, 2e-2
JITTER_SHARE = 0.1
"""Of the tolerance."""
NEGLIGIBLE = 1e-6
"""onnxruntime's Sigmoid and Tanh are no closer to 0 and 1 than about this."""
# A float below this is not a whole number by accident.
_MOST_LABELS, _MOST_HALF_LABELS = 2**16, 2**6
_DARKEST_IMAGE, _BRIGHTEST_IMAGE = 32, 511
# Flips are few up to this share of an output. Of them, jitter may miss a share, as it is random.
_FEW_FLIPS, _MISSED_FLIPS = 0.1, 0.05
_HALF_OUTLIER = 10
"""The errors of 16 bits have long tails. In an output that is close as a whole, one may be so many tolerances."""
_SPARSE_SPREAD = 0.1
"""Of its range: the least spread that an output counts as having, as a mask that is nearly blank has none."""
_FEW_VALUES = 8


@dataclass(frozen=True)
class Allowance:
    """What may differ in one output."""

    share: float | None = None
    """In place of the tolerance that suits its type. It also holds for integers that measure something."""
    is_asked_for: bool = False
    """Whether the user gave the share. Then as many of the labels may differ."""
    is_label: bool = False
    is_ranked: bool = False
    skips_nan: bool = False
    """Whether a NaN in the reference only means that the inputs are not ones that it is meant for."""
    name: str = ""


@dataclass(frozen=True)
class Difference:
    largest: float | None = None
    """Among the values that are finite on both sides; None if there are none."""
    tolerance: float | None = None
    """That of the value which is off the most for its tolerance."""
    fault: str | None = None
    """How the two disagree, if they do."""
    doubt: str | None = None
    """Why these inputs show neither that they agree nor that they differ."""
    flips: int = 0
    """The values that differ only because a rounding or a tie fell the other way."""
    scale: float = 0
    """The largest of the wanted values, but for fills."""
    figures: Figures = field(default_factory=Figures)


Reruns = Iterable[Sequence[Any]]
"""Pairs of what the model gives under opposite jitter. They are run only as they are read."""

_STRICT = Allowance()


def difference(got: Any, wanted: Any, allowed: Allowance = _STRICT, reruns: Reruns = ()) -> Difference:
    if isinstance(got, list) and isinstance(wanted, list) and len(got) == len(wanted):
        parts = (difference(*pair, allowed) for pair in zip(got, wanted, strict=True))
        return max(parts, key=lambda part: (bool(part.fault), part.largest or 0), default=Difference())
    got, wanted = (np.asarray(side, None if isinstance(side, np.ndarray) else object) for side in (got, wanted))
    if got.shape != wanted.shape:
        if _is_count_at_a_tie(got, wanted, reruns):
            return Difference(doubt="its length hangs on a tie or a threshold")
        return Difference(fault=f"the shape is {list(got.shape)}, not {list(wanted.shape)}")
    if _is_halved(got.dtype, wanted.dtype) and allowed.share is not None:
        got, wanted = got.astype(np.float32), wanted.astype(np.float32)
    if got.dtype != wanted.dtype:
        return Difference(fault=f"the type is {got.dtype}, not {wanted.dtype}")
    if wanted.dtype.kind not in "fiub":
        return Difference(0.0, 0.0) if np.array_equal(got, wanted) else Difference(fault="the values differ")
    with np.errstate(all="ignore"):
        return _Comparison(got, wanted, allowed).judged(reruns) if wanted.size else Difference()


def in_type(array: NumpyArray, dtype: np.dtype[Any]) -> NumpyArray:
    """Cast between float16 and float32, as a model can have one where its reference has the other."""
    with np.errstate(over="ignore"):
        return array.astype(dtype) if _is_halved(array.dtype, dtype) else array


def _is_halved(one: np.dtype[Any], other: np.dtype[Any]) -> bool:
    return {one.name, other.name} == {"float16", "float32"}


def share_of_spread(got: NumpyArray | None, wanted: NumpyArray, least_spread: float = 0) -> float:
    """The RMS difference as a share of the standard deviation, or for a few values of the largest."""
    finite = np.isfinite(wanted)
    if got is None or got.shape != wanted.shape or not np.isfinite(got[finite]).all():
        return math.inf
    exact = wanted[finite].astype(np.float64)
    if not (squares := float(np.square(got[finite] - exact).sum())):
        return 0
    spread = exact.std() if exact.size > _FEW_VALUES and np.ptp(exact) else np.abs(exact).max()
    return math.sqrt(squares / exact.size) / max(float(spread), least_spread, 1e-30)


def _is_count_at_a_tie(got: NumpyArray, wanted: NumpyArray, reruns: Reruns) -> bool:
    shapes = [got.shape, *(np.shape(rerun) for pair in reruns for rerun in pair if np.ndim(rerun) == got.ndim)]
    least, most = np.min(shapes, 0), np.max(shapes, 0)
    spread = most - least
    return got.ndim == wanted.ndim and bool(((least - spread <= wanted.shape) & (wanted.shape <= most + spread)).all())


def _gaps(ours: NumpyArray, theirs: NumpyArray) -> NumpyArray:
    """0 where either is not finite."""
    if theirs.dtype.kind == "f":
        gaps = np.abs(np.subtract(ours, theirs, dtype=np.float64))
        return np.where(np.isfinite(gaps), gaps, 0)
    # The greater less the lesser, so that integers neither wrap nor round.
    greater, lesser = (np.asarray(pick(ours, theirs)).astype(np.uint64) for pick in (np.maximum, np.minimum))
    return np.asarray(greater - lesser, np.float64)


class _Comparison:
    def __init__(self, got: NumpyArray, wanted: NumpyArray, allowed: Allowance) -> None:
        self.got, self.wanted, self.allowed = got, wanted, allowed
        usual = HALF_PRECISION_TOLERANCE if wanted.dtype == np.float16 else TOLERANCE
        self.share = usual if allowed.share is None else allowed.share
        self.gaps = _gaps(got, wanted)
        self.is_finite = np.isfinite(got) & np.isfinite(wanted)
        magnitudes = np.where(self.is_finite, np.abs(wanted.astype(np.float64)), 0)
        self.scales, self.most = Scales(magnitudes), float(magnitudes.max(initial=0))
        is_whole = np.asarray((got == np.round(got)) & (wanted == np.round(wanted)) if self._is_float else True)
        is_bright = _DARKEST_IMAGE < self.most <= _BRIGHTEST_IMAGE
        has_levels = wanted.dtype == np.uint8 or (self._is_float and bool(is_whole.all()))
        self.is_image = has_levels and is_bright and wanted.ndim > 1 and not allowed.is_label
        self.is_exact = is_whole & self._may_be_label(magnitudes)
        measured = np.maximum(self.share * self.scales.local(min(10 * self.share, 1)), NEGLIGIBLE)
        if (self.gaps > measured).any() and self._is_close_in_half():
            measured = measured * _HALF_OUTLIER
        self.tolerances = np.maximum(np.where(self.is_exact, 0, measured), self.is_image and not self._is_float)

    @property
    def _is_float(self) -> bool:
        return self.wanted.dtype.kind == "f"

    def _is_close_in_half(self) -> bool:
        if not self._is_float or self.allowed.share is None or self.allowed.is_asked_for or self.is_image:
            return False
        ordinary = self.is_finite & ~self.scales.is_fill
        got, wanted = self.got[ordinary], self.wanted[ordinary].astype(np.float64)
        return share_of_spread(got, wanted, _SPARSE_SPREAD * np.ptp(wanted) if wanted.size else 0) <= self.share

    def _may_be_label(self, magnitudes: NumpyArray) -> Any:
        if self.allowed.is_label or not self._is_float:
            return self.allowed.is_label or self.allowed.share is None
        return magnitudes < (_MOST_LABELS if self.share <= TOLERANCE else _MOST_HALF_LABELS * (not self.is_image))

    def judged(self, reruns: Reruns) -> Difference:
        is_off = self.gaps > self.tolerances
        flipped, wrong = self._explained(is_off, reruns) if is_off.any() else (is_off, is_off)
        flips, misses, size = int(np.count_nonzero(flipped)), int(np.count_nonzero(wrong)), self.wanted.size
        spare_labels = self.share * size if self.allowed.is_asked_for and self.is_exact.all() else 0
        if misses > max(_MISSED_FLIPS * flips, spare_labels):
            return self._summary(wrong)
        flips += misses
        is_few = flips <= max(_FEW_FLIPS, self.share) * size
        if not is_few and flips > 1 and not (flipped & ~self.is_exact).any() and not self.allowed.is_ranked:
            return self._summary(flipped | wrong)
        found = self._summary(np.zeros_like(is_off))
        if found.fault:
            return found
        if not is_few:
            return replace(found, doubt=f"{flips} of its {size} values hang on rounding or a tie", flips=flips)
        if 0 < self.most < NEGLIGIBLE and self.gaps.max() > self.most / 2:
            return replace(found, doubt=f"its values are below {NEGLIGIBLE:g}, which is too small to judge")
        return replace(found, flips=flips)

    def _explained(self, is_off: NumpyArray, reruns: Reruns) -> tuple[NumpyArray, NumpyArray]:
        """The values that flipped, and the wrong ones. The others are within what jitter does to them."""
        reach = np.zeros(self.gaps.shape)
        flipped, wrong = self._within(reach, is_off)
        for pair in reruns:
            if all(isinstance(rerun, np.ndarray) and rerun.shape == self.got.shape for rerun in pair):
                reach = np.maximum(reach, _gaps(*pair))
            flipped, wrong = self._within(reach, is_off)
            left, off = np.count_nonzero(wrong), np.count_nonzero(is_off)
            if not left or left > max(off / 2, 8):
                break
        return flipped, wrong

    def _within(self, reach: NumpyArray, is_off: NumpyArray) -> tuple[NumpyArray, NumpyArray]:
        jitter = JITTER_SHARE * self.share
        is_reached = self.gaps <= reach / JITTER_SHARE
        is_rounding = is_reached & (self.gaps <= self.share * self.most)
        if reach.max() <= jitter * self.scales.largest / 100:
            # Jitter shows nothing, so a small value gets the benefit of the doubt.
            is_rounding |= self.gaps <= jitter * self.scales.largest
        is_off = is_off & ~(is_rounding & ~self.is_exact)
        jumps = (reach > self.tolerances) & (is_reached | self.is_exact | self.allowed.is_ranked)
        flipped = is_off & (jumps | (self.is_image & (self.gaps == 1)))
        return flipped, is_off & ~flipped

    def _summary(self, wrong: NumpyArray) -> Difference:
        got, wanted, misses = self.got, self.wanted, np.count_nonzero(wrong)
        shown = wrong if misses else self.is_finite & (self.gaps <= self.tolerances)
        worst = np.argmax(np.where(shown, self.gaps / (self.tolerances + NEGLIGIBLE), -1))
        is_excused = np.isnan(wanted) & (self.allowed.skips_nan | np.isnan(got))
        unlike = np.count_nonzero(~self.is_finite & (got != wanted) & ~is_excused)
        faults = [f"{unlike} of {wanted.size} values differ in being NaN or infinite"] if unlike else []
        if misses:
            place = [int(index) for index in np.unravel_index(worst, wanted.shape)]
            example = f"{got.flat[worst].item():.6g}, not {wanted.flat[worst].item():.6g}"
            faults.insert(0, f"{misses} of {wanted.size} values are off; at {place} it is {example}")
        counted = self.is_finite & ~(self.scales.is_fill & (self.gaps <= self.tolerances))
        return Difference(
            float(self.gaps[counted].max(initial=0)) if self.is_finite.any() else None,
            float(self.tolerances.flat[worst]),
            "; ".join(faults) or None,
            scale=self.scales.largest,
            figures=figures_of(self.allowed.name, got, wanted, counted),
        )
