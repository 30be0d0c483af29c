"""The limits that TensorRT's builder sets on sizes at which a model runs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from converter.targets.tensorrt.nodes import LARGEST_K
from onnxfit.analysis.analysis import Analysis
from shapeinf.conditions.search import Sizes
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, sources_of, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, at_most
from shapeinf.sites import Site

_STEPS = 4096


def within_limits(analysis: Analysis) -> Truth:
    """Those that a choice of sizes can meet."""
    return all_of(at_most(count, LARGEST_K) for _, count in _top_counts(analysis) if not isinstance(count, int))


def shrunk(analysis: Analysis, sizes: Sizes, floor: Sizes) -> Sizes:
    """Moves all limited dims towards the floor alike, so that an image does not become a strip."""
    limits = within_limits(analysis)

    def part_way(step: int) -> Sizes:
        return sizes | {dim: sizes[dim] - (sizes[dim] - floor[dim]) * step // _STEPS for dim in symbols_of(limits)}

    return part_way(bisect_left(range(_STEPS), True, key=lambda step: substitute(limits, part_way(step)) is True))


def excesses(analysis: Analysis, sizes: Sizes) -> Iterator[str]:
    """How these sizes break the limits."""
    for site, formula in _top_counts(analysis):
        if isinstance(count := substitute(formula, sizes), int) and count > LARGEST_K:
            yield f"k is {count} in node {site.node}, and TensorRT takes up to {LARGEST_K}"


def _top_counts(analysis: Analysis) -> Iterator[tuple[Site, Size]]:
    """The k of each TopK that can run, where the inputs' dims decide it."""
    for site in analysis.inference.sites("TopK"):
        if (shape := site.output_shape()) and site.body.guard is not False:
            count = shape[site.attribute("axis") % len(shape)]
            if sources_of(count) <= {Source.INPUT}:
                yield site, count
