"""What keeps TensorRT from building a model at sizes at which it runs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain

from converter.target import Effect, Violation
from converter.targets import target_named
from converter.targets.tensorrt.nodes import LARGEST_K
from converter.targets.tensorrt.sizes import depths, lacks_axes
from onnxfit.analysis.analysis import Analysis
from onnxfit.errors import RefusedError
from shapeinf.conditions.search import Sizes
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, sources_of, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, at_most
from shapeinf.sites import Site

_STEPS = 4096
_NEWEST = "tensorrt-99"


def within_limits(analysis: Analysis) -> Truth:
    """Those that a choice of sizes can meet."""
    return all_of([_within_top_limit(analysis), *(at_most(2, length) for length in _squeezed_lengths(analysis))])


def _within_top_limit(analysis: Analysis) -> Truth:
    return all_of(at_most(count, LARGEST_K) for _, count in _top_counts(analysis) if not isinstance(count, int))


def _squeezed_lengths(analysis: Analysis) -> Iterator[Size]:
    """Those that a Squeeze without axes would drop at 1. An engine keeps them, or does not build."""
    for site in analysis.inference.sites("Squeeze"):
        if lacks_axes(site) and site.body.guard is True:
            yield from (length for length in site.shape() or () if sources_of(length) == {Source.INPUT})


def shrunk(analysis: Analysis, sizes: Sizes, floor: Sizes) -> Sizes:
    """Moves all limited dims towards the floor alike, so that an image does not become a strip."""
    limits = _within_top_limit(analysis)

    def part_way(step: int) -> Sizes:
        return sizes | {dim: sizes[dim] - (sizes[dim] - floor[dim]) * step // _STEPS for dim in symbols_of(limits)}

    return part_way(bisect_left(range(_STEPS), True, key=lambda step: substitute(limits, part_way(step)) is True))


def excesses(analysis: Analysis, sizes: Sizes) -> Iterator[str]:
    """How these sizes break the limits."""
    for site, formula in _top_counts(analysis):
        if isinstance(count := substitute(formula, sizes), int) and count > LARGEST_K:
            yield f"k is {count} in node {site.node}, and TensorRT takes up to {LARGEST_K}"
    if any(substitute(length, sizes) == 1 for length in _squeezed_lengths(analysis)):
        yield "a Squeeze without axes would drop a dynamic axis; `onnxfit convert --target tensorrt` names its axes"


def build_warnings(analysis: Analysis, least: Sizes, greatest: Sizes) -> list[str]:
    """What may keep a profile between these sizes from building. Raises if not even the newest release builds it."""
    only_size = analysis.pinned_sizes | {dim: size for dim, size in least.items() if size == greatest[dim]}
    target, warnings = target_named(_NEWEST), []
    sites = (site for site in analysis.free.inference.sites() if site.body.guard is not False)
    for violation in chain.from_iterable(map(target.review, sites)):
        effect = _effect_within(violation, only_size)
        if effect is Effect.MAY_BE_REFUSED:
            warnings.append(f"this profile may not build: {violation.reason}")
        elif effect is Effect.REFUSED:
            advice = "run `onnxfit convert --target tensorrt` first" if violation.edit else violation.help
            raise RefusedError(f"no engine builds: {violation.reason}, in node {violation.site.node}; {advice}")
    return list(dict.fromkeys(warnings))


def _effect_within(violation: Violation, only_size: Sizes) -> Effect | None:
    """The builder takes a dim for a constant if the profile allows it only one size. The parser does not."""
    site = violation.site
    match violation.limitation.name:
        case "dynamic-depth" | "dynamic-hardmax" if lengths := depths(site):
            is_refused = not all(isinstance(substitute(length, only_size), int) for length in lengths)
        case "squeeze-all":
            is_refused = any(size != 1 and substitute(size, only_size) == 1 for size in site.shape() or ())
        case "long-sort":  # the profile keeps within the limit
            is_refused = False
        case "operator" if not violation.edit:  # a plugin can supply it
            return Effect.MAY_BE_REFUSED
        case _:
            return violation.effect
    return Effect.REFUSED if is_refused else None


def _top_counts(analysis: Analysis) -> Iterator[tuple[Site, Size]]:
    """The k of each TopK that can run, where the inputs' dims decide it."""
    for site in analysis.inference.sites("TopK"):
        if (shape := site.output_shape()) and site.body.guard is not False:
            count = shape[site.attribute("axis") % len(shape)]
            if sources_of(count) <= {Source.INPUT}:
                yield site, count
