"""What keeps TensorRT from building a model at sizes at which it runs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain

from converter.target import Effect, Violation
from converter.targets import target_named
from converter.targets.tensorrt.nodes import LARGEST_K
from converter.targets.tensorrt.sizes import depths, lacks_axes, lengths_differ
from onnxfit.analysis.analysis import Analysis
from onnxfit.errors import RefusedError
from shapeinf.axes import is_elementwise
from shapeinf.conditions.search import Sizes
from shapeinf.dims.bounds import Bounds
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, sources_of, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.intervals import Interval
from shapeinf.dims.logic import all_of, at_most
from shapeinf.sites import Site

_STEPS = 4096
_NEWEST = "tensorrt-99"
_OUTCOMES: dict[Effect | None, str] = {
    Effect.REFUSED: "no engine builds",
    Effect.MAY_BE_REFUSED: "no profile is known to build",
}
_PLAIN = ("Gather", "ReduceSum", "Softmax", "Unsqueeze")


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


def branches_taken(analysis: Analysis, sizes: Sizes) -> dict[Site, Truth]:
    """For each If that a profile must decide, where it takes the branch that it takes at these sizes."""
    choices = (site for site in analysis.inference.sites("If") if lengths_differ(site))
    guards = ((site, branch.guard) for site in choices for branch in site.bodies.values())
    return {site: guard for site, guard in guards if substitute(guard, sizes) is True}


def require_building(analysis: Analysis, least: Sizes, greatest: Sizes) -> None:
    """Raises unless the newest release, with no plugin for an operator that it lacks, takes these sizes."""
    free = analysis.free.inputs.symbols
    least, greatest = (
        analysis.pinned_sizes | {free[dim.name]: size for dim, size in sizes.items() if dim.name in free}
        for sizes in (least, greatest)
    )
    sites = (site for site in analysis.free.inference.sites() if site.body.guard is not False)
    for violation in chain.from_iterable(map(target_named(_NEWEST).review, sites)):
        if outcome := _OUTCOMES.get(_effect_within(violation, least, greatest)):
            advice = "run `onnxfit convert --target tensorrt` first" if violation.edit else violation.help
            raise RefusedError(f"{outcome}: {violation.reason}, in node {violation.site.node}; {advice}")


def _effect_within(violation: Violation, least: Sizes, greatest: Sizes) -> Effect | None:
    """The builder takes a dim for a constant if the profile allows it only one size. The parser does not."""
    site, only_size = violation.site, _only_sizes(least, greatest)
    match violation.limitation.name:
        case "dynamic-depth" | "dynamic-hardmax" if lengths := depths(site):
            is_refused = not all(isinstance(substitute(length, only_size), int) for length in lengths)
        case "squeeze-all":
            is_refused = any(size != 1 and substitute(size, only_size) == 1 for size in site.shape() or ())
        case "sized-branch-ranks" | "branch-lengths":
            untaken = [branch for branch in site.bodies.values() if _never_holds(branch.guard, least, greatest)]
            if not untaken:
                return violation.effect
            is_refused = not all(_can_squeeze(inner, greatest) for inner in untaken[0].sites)
        case "long-sort":  # the profile keeps within the limit
            is_refused = False
        case "sized-by-data" if _only_makes_masks(site):
            is_refused = False
        case _:
            return violation.effect
    return Effect.REFUSED if is_refused else None


def _only_sizes(least: Sizes, greatest: Sizes) -> Sizes:
    return {dim: size for dim, size in least.items() if size == greatest[dim]}


def _never_holds(truth: Truth, least: Sizes, greatest: Sizes) -> bool:
    """As far as the ends of each dim show, which is all that the builder knows."""
    known, only_size = Bounds(), _only_sizes(least, greatest)
    known.assumed = {dim: Interval(size, greatest[dim]) for dim, size in least.items()}
    return known.decide(substitute(truth, only_size)) is False


def _can_squeeze(site: Site, sizes: Sizes) -> bool:
    """The builder checks this in a branch that is not taken too."""
    shape = site.shape() or ()
    axes = (site.numbers(1) or site.attribute("axes") or ()) if site.operator == "Squeeze" else ()
    return all(substitute(shape[axis], sizes) == 1 for axis in axes if -len(shape) <= axis < len(shape))


def _only_makes_masks(site: Site) -> bool:
    """Whether a Range of integers, with a length from data, meets only nodes that the builder is known to take.

    It has no bound for such a length, and fails on some of what that sizes in turn, such as a Range of floats.
    """

    def keeps_length(user: Site) -> bool:
        shape = user.output_shape()
        return shape is None or not all(sources_of(size) <= {Source.INPUT, Source.FED} for size in shape)

    users = site.downstream(keeps_length)
    is_plain = all(is_elementwise(user) or user.operator in _PLAIN for user in users)
    return site.operator == "Range" and site.dtype() in ("int32", "int64") and site.body.owner is None and is_plain


def _top_counts(analysis: Analysis) -> Iterator[tuple[Site, Size]]:
    """The k of each TopK that can run, where the inputs' dims decide it."""
    for site in analysis.inference.sites("TopK"):
        if (shape := site.output_shape()) and site.body.guard is not False:
            count = shape[site.attribute("axis") % len(shape)]
            if sources_of(count) <= {Source.INPUT}:
                yield site, count
