"""The sizes at which a model computes what it was traced from. At others it may run, and be wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import FrozenConstant, right_sizes
from onnxfit.rules.assumed import breaches
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.expr import symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of


@dataclass(frozen=True)
class Fidelity:
    truth: Truth
    """Over the dims that are not pinned. False where the file does not show the traced size."""
    dims: list[str]
    """Those along which it does not hold for every size in question."""
    is_broken: bool
    is_broken_as_asked: bool
    """Whether a size that is pinned or in a range breaks it, and not only one that was left open."""

    @staticmethod
    def of(analysis: Analysis, constants: Sequence[FrozenConstant]) -> Fidelity:
        parts = [([dim], truth) for dim, truth in right_sizes(analysis, constants).items()]
        found = list(breaches(analysis))
        broken = [breach for breach in found if not breach.is_mild]
        parts += [(sorted(dim.name for dim in symbols_of(breach.general)), breach.asked.truth) for breach in broken]
        ranged = analysis.solution.ranges.keys()
        asked = {*analysis.inputs.pinned, *(dim.name for dim in ranged)}
        return Fidelity(
            all_of([*(truth for _, truth in parts), *(breach.asked.truth for breach in found)]),
            list(dict.fromkeys(dim for dims, _ in parts for dim in dims)),
            bool(parts),
            any(
                asked.issuperset(dims) if truth is False else not ranged.isdisjoint(symbols_of(truth))
                for dims, truth in parts
            ),
        )

    def narrowed(self, analysis: Analysis) -> Analysis:
        """With open dims pinned to sizes at which the model is right, if there are any."""
        if self.truth is True or analysis.example is None:
            return analysis
        if isinstance(sizes := analysis.solution.sizes_near(analysis.example, self.truth), NoSizes):
            return analysis
        pins = {dim.name: sizes[dim] for dim in symbols_of(self.truth)}
        return Analysis(analysis.model, replace(analysis.request, dims={**analysis.request.dims, **pins}))
