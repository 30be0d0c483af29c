"""Whether one run's outputs equal the reference's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from onnxfit.errors import RefusedError
from onnxfit.running.comparing.comparer import Comparer
from onnxfit.running.comparing.differences import NEGLIGIBLE, Difference, difference
from onnxfit.running.comparing.jitter import jittered
from onnxfit.verifying.references import Reference
from onnxfit.verifying.report import Omission, ValueComparison
from shapeinf.values import NumpyArray

# Inputs are moved by a few units in their last place. What stays within some times the effect of that is rounding.
_NUDGE, _TIMES_NUDGED = 4e-7, 10
# Against the example: so many times its difference, a share of the largest value, and one for each step along an axis.
_TIMES_EXAMPLE, _LEAST_SHARE, _SHARE_PER_STEP = 100, 2e-5, 4e-7


@dataclass
class Judge:
    reference: Reference
    comparer: Comparer
    feeds: Mapping[str, NumpyArray]
    wanted: Mapping[str, Any]
    skips_nan: bool = False
    at_example: Mapping[str, Difference] = field(default_factory=dict)
    """For the outputs that agreed there."""
    changed_length: int = 0
    """The longest dim that is not the example's."""

    def outputs(self, got: Mapping[str, Any]) -> Iterator[ValueComparison | Omission]:
        wanted = {name: self.reference.aligned(value, got[name]) for name, value in self.wanted.items() if name in got}
        for name, found in self.comparer.differences(self.feeds, got, wanted, self.skips_nan).items():
            is_exact = self.comparer.share is None and getattr(got[name], "dtype", None) in (np.float32, np.float64)
            if is_exact and name in self.at_example and not (found.fault or found.doubt or found.flips):
                found = self._against_example(name, found)
            if found.doubt and found.flips and self._is_firm(name, found):
                found = replace(found, fault=f"{found.doubt}, and those of {self.reference.name} do not", doubt=None)
            if (found.fault or found.flips) and self._is_random(name, found):
                yield Omission(f"output {name}", f"it is random: two runs of {self.reference.name} differ")
            else:
                yield ValueComparison("output", name, self.reference.name, found, name in self.reference.repaired)
        for name in self.wanted:
            if name not in got:
                yield self.fault(name, "the model lacks this output")
        for name in got:
            if name not in self.wanted:
                yield self.fault(name, f"{self.reference.name} has no such output")

    def fault(self, output: str, why: str) -> ValueComparison:
        return ValueComparison("output", output, self.reference.name, Difference(fault=why))

    def _against_example(self, name: str, found: Difference) -> Difference:
        """With small weights a wrong model stays within the tolerance, but not near its difference at the example."""
        example, largest = self.at_example[name], found.largest or 0
        scale = max(example.scale, found.scale)
        grown = _TIMES_EXAMPLE * (example.largest or 0) * (scale / example.scale if example.scale else 1)
        limit = max(grown, (_LEAST_SHARE + _SHARE_PER_STEP * self.changed_length) * scale, NEGLIGIBLE)
        if largest > limit and self._nudged:
            nudged = difference(self._nudged[name], self.wanted[name])
            limit = max(limit, _TIMES_NUDGED * (nudged.largest or 0))
        fault = f"it is off by {largest:.2g}, where the example was off by {example.largest:.2g}"
        return replace(found, fault=fault, tolerance=limit) if largest > limit else found

    def _is_firm(self, name: str, found: Difference) -> bool:
        """Whether the reference's result is firm where the model's is not, as when the model clips its scores."""
        feeds = [jittered(self.feeds, sign * self.comparer.jitter_share) for sign in (1, -1)]
        if name in self.comparer.decisions.sorted or all(feeds[0][key] is self.feeds[key] for key in self.feeds):
            return False
        with suppress(RefusedError):
            moves = (difference(self.reference.run(moved)[name], self.wanted[name]).largest for moved in feeds)
            return all(move is not None and _TIMES_NUDGED * move < (found.largest or 0) for move in moves)
        return False

    def _is_random(self, name: str, found: Difference) -> bool:
        again = difference(self._again[name], self.wanted[name])
        if found.largest is None:  # a wrong shape or type is not put down to random values
            return bool(again.fault) and again.largest is None
        return bool(again.fault) or 0 < found.largest <= _TIMES_NUDGED * (again.largest or 0)

    @cached_property
    def _again(self) -> Mapping[str, Any]:
        return self.reference.run(self.feeds)

    @cached_property
    def _nudged(self) -> Mapping[str, Any]:
        try:
            return self.reference.run(jittered(self.feeds, _NUDGE))
        except RefusedError:
            return {}
