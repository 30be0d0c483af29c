"""The cost of a model as `check --cost` reports it: formulas, and their numbers at one size."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from onnxfit.analysis.analysis import Analysis
from shapeinf.conditions.search import Sizes
from shapeinf.cost import Cost
from shapeinf.cost.memory import Moment
from shapeinf.cost.tally import Count
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.intervals import Interval
from shapeinf.sites import Site

HEAVIEST = 5


class Peak(NamedTuple):
    live_bytes: int
    moment: Moment | None


class CostAtSize:
    """The size is the one that was pinned, with the example's for any dim that is still free."""

    def __init__(self, analysis: Analysis, sizes: Sizes) -> None:
        self.analysis, self.sizes, self.formulas = analysis, sizes, Cost(analysis.inference)

    @staticmethod
    def of(analysis: Analysis) -> CostAtSize | None:
        """None if no size that was asked for is known to run."""
        return None if analysis.example is None else CostAtSize(analysis, analysis.example)

    def unpinned(self) -> CostAtSize:
        """The same size, with formulas of the pinned dims too. Those do not cover a size of 0, or two for one name."""
        free, sizes = self.analysis.free, self.analysis.pinned_sizes | self.sizes
        by_name = {dim.name: size for dim, size in sizes.items() if size > 0}
        if free is self.analysis or not by_name.keys() >= free.inputs.symbols.keys():
            return self
        return CostAtSize(free, {dim: by_name[name] for name, dim in free.inputs.symbols.items()})

    def span(self, count: Count) -> Interval:
        """The least and the most that a count can be. They differ where data decides, or nothing is known."""
        known = self.analysis.inference.trail.facts
        low, high = (0, math.inf) if count is None else known.of(substitute(count, self.sizes))
        return Interval(max(low, 0), high)

    def macs_span(self, operator: str | None = None) -> Interval:
        """That of one operator, or of all. Where the sum is open, the nodes that are known still bound it."""
        low, high = self.span(self.formulas.total_macs if operator is None else self.formulas.macs[operator])
        nodes = (count for site, count in self.formulas.node_macs.items() if operator in (None, site.operator))
        return Interval(low if low == high else max(low, sum(self.span(count).low for count in nodes)), high)

    def number(self, count: Count) -> int | None:
        low, high = self.span(count)
        return int(low) if low == high else None

    @cached_property
    def peak(self) -> Peak:
        peaks = (Peak(self.number(moment.live_bytes) or 0, moment) for moment in self.formulas.certain_peaks)
        return max(peaks, key=lambda peak: peak.live_bytes, default=Peak(0, None))

    @cached_property
    def heaviest(self) -> list[tuple[Site, Count]]:
        return [pair for pair in self.by_weight(self.formulas.node_macs.items()) if self._weight(pair[1])][:HEAVIEST]

    def by_weight(self, counts: Iterable[tuple[Any, Count]]) -> list[tuple[Any, Count]]:
        return sorted(counts, key=lambda pair: -self._weight(pair[1]))

    def _weight(self, count: Count) -> float:
        low, high = self.span(count)
        return low if high == math.inf else high

    def to_dict(self) -> dict[str, Any]:
        formulas, moment = self.formulas, self.peak.moment
        peaks = [self._expression(moment.live_bytes) for moment in formulas.peaks] or [0]
        return {
            "macs": {operator: self._expression(count) for operator, count in formulas.macs.items()},
            "total_macs": self._expression(self.formulas.total_macs),
            "weight_bytes": formulas.weight_bytes,
            "peak_live_bytes": peaks[0] if len(peaks) == 1 else f"max({', '.join(map(str, peaks))})",
            "at": {
                "inputs": self.analysis.input_shapes(self.sizes),
                "macs": {operator: self.number(count) for operator, count in formulas.macs.items()},
                "total_macs": self.number(self.formulas.total_macs),
                "peak_live_bytes": self.peak.live_bytes,
                "peak_node": moment and moment.site.node.path,
                "heaviest": [
                    {"node": site.node.path, "operator": site.operator, "macs": self.number(count)}
                    for site, count in self.heaviest
                ],
            },
        }

    def _expression(self, count: Count) -> int | str | None:
        return count if count is None or isinstance(count, int) else self.analysis.printer(count)


def cost_dict(analysis: Analysis) -> dict[str, Any] | None:
    cost = CostAtSize.of(analysis)
    return cost.to_dict() if cost else None
