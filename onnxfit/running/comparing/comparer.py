"""Comparing a model's outputs with others, in the light of how it computes them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import tee
from typing import Any

from onnxfit.files import ModelFile
from onnxfit.running.comparing.decisions import HALF_TYPES, Decisions
from onnxfit.running.comparing.differences import (
    HALF_PRECISION_TOLERANCE,
    JITTER_SHARE,
    TOLERANCE,
    Allowance,
    Difference,
    difference,
)
from onnxfit.running.comparing.jitter import Jitter
from shapeinf.inference import Inference
from shapeinf.values import NumpyArray, Tensor


def computes_in_half(inference: Inference) -> bool:
    """Casting such a model's outputs to float32 brings no digit back."""
    values = (value for body in inference.graph.walk() for value in body.values.values())
    return any(isinstance(value, Tensor) and value.dtype in HALF_TYPES for value in values)


class Comparer:
    def __init__(
        self, model: ModelFile, inference: Inference, tolerance: float | None = None, with_half: bool = False
    ) -> None:
        """`with_half` says that what the model is compared with computes in 16 bits."""
        self.is_half = with_half or computes_in_half(inference)
        self.share = HALF_PRECISION_TOLERANCE if tolerance is None and self.is_half else tolerance
        self.is_asked_for = tolerance is not None
        self.decisions = Decisions(inference.graph)
        self.jitter_share = JITTER_SHARE * (self.share or TOLERANCE)
        self._jitter = Jitter(model, inference.graph, self.decisions, self.jitter_share)

    def differences(
        self,
        feeds: Mapping[str, NumpyArray],
        got: Mapping[str, Any],
        wanted: Mapping[str, Any],
        skips_nan: bool = False,
    ) -> dict[str, Difference]:
        """For each of the `wanted` outputs. `got` is what the model gives for the feeds, on any device."""
        return {
            name: difference(got[name], wanted[name], self._allowance(name, skips_nan), _only(name, runs))
            for name, runs in zip(wanted, tee(self._jitter.runs(feeds), len(wanted)), strict=True)
        }

    def _allowance(self, name: str, skips_nan: bool) -> Allowance:
        is_label, is_ranked = name in self.decisions.labels, name in self.decisions.ranked
        return Allowance(self.share, self.is_asked_for, is_label, is_ranked, skips_nan, name)


def _only(name: str, runs: Iterator[list[Mapping[str, Any]]]) -> Iterator[list[Any]]:
    return ([outputs[name] for outputs in pair] for pair in runs)
