"""Whether every size that the old model runs still runs, and is not frozen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from onnxfit.analysis.wording import joined
from onnxfit.checking.report import Assessment
from onnxfit.diffing.differences import Difference, Feed, Impact
from onnxfit.diffing.pairing import Pairing
from onnxfit.findings import Finding
from onnxfit.linting.baseline import Entry, not_accepted
from shapeinf.conditions.smt import NoSizes
from shapeinf.default_session import hazards
from shapeinf.dims.expr import symbols_of
from shapeinf.dims.logic import all_of, differ, negate
from shapeinf.dims.printing import show
from shapeinf.values import Tensor

LOST, GAINED = "size-lost", "size-gained"
_MAX_TRIALS = 4


def size_differences(pairing: Pairing) -> Iterator[Difference]:
    if lost := _lost(pairing):
        yield lost
    yield from _frozen(pairing)
    if not lost or lost.impact is not Impact.BREAKING:
        for doubt in (*_unchecked(pairing), *_nested_sizes(pairing), *_shared_names(pairing)):
            yield Difference(Impact.UNKNOWN, "unchecked", doubt)


def gained_size(backwards: Pairing) -> Difference | None:
    """The new model leads this pairing."""
    feed = next((feed for feed, _ in _refusals(backwards) if runs(backwards.pinned(feed)[0])), None)
    return Difference(Impact.NOTE, GAINED, f"{feed} now runs", feed) if feed else None


def runs(assessment: Assessment) -> bool:
    return assessment.verdict != "error" and assessment.is_complete and not (assessment.conditions or assessment.cases)


def located(finding: Finding) -> str:
    return f"node {finding.node}: {finding.message}" if finding.node else finding.message


def _lost(pairing: Pairing) -> Difference | None:
    unconfirmed = None
    for feed, cause in _refusals(pairing):
        old, new = pairing.pinned(feed)
        if runs(old):
            return Difference(Impact.BREAKING, LOST, f"{feed} no longer runs: {cause}", feed)
        if old.verdict != "error" and not unconfirmed:
            # A narrower declaration takes back a promise, whatever the unchecked nodes made of it.
            impact = Impact.BREAKING if new.analysis.inputs.conflicts else Impact.UNKNOWN
            message = f"{feed} passed all that could be checked of the old model, and no longer runs: {cause}"
            unconfirmed = Difference(impact, "size-refused", message)
    if empty := pairing.empty_cache():
        old, new = pairing.pinned(empty)
        if runs(old) and new.verdict == "error":
            return Difference(Impact.BREAKING, LOST, f"{empty} no longer runs: {located(new.findings[0])}", empty)
    if unconfirmed or not (pairing.failures or pairing.borrowed_ranks):
        return unconfirmed
    demands = [show(truth) for truth in pairing.failures if truth is not False]
    demands += [f"the rank that it declares for '{name}'" for name in pairing.borrowed_ranks]
    message = f"the new model needs {demands[0]}" if demands else "the new model runs none of the old one's sizes"
    return Difference(Impact.UNKNOWN, "unproved", f"{message}; whether the old one ran without that is not known")


def _refusals(pairing: Pairing) -> Iterator[tuple[Feed, str]]:
    """Sizes that meet the leader's conditions and that the follower refuses, with the cause."""
    feeds = [pairing.feed(sizes) for sizes in pairing.failures.values() if not isinstance(sizes, NoSizes)]
    # What formulas leave open, numbers often settle.
    is_open = not pairing.following.is_complete or pairing.following.errors or pairing.borrowed_ranks
    if is_open and not isinstance(sizes := pairing.sizes_where(True), NoSizes):
        feeds.append(usual := pairing.feed(sizes))
        ranks = ({name: [1, *usual.shapes[name]]} for name in pairing.borrowed_ranks)
        feeds += [replace(usual, shapes=usual.shapes | shapes) for shapes in ranks]
    for feed in list({str(feed): feed for feed in feeds}.values())[:_MAX_TRIALS]:
        if (follower := pairing.follower.assessed(feed.request)).verdict == "error":
            yield feed, "the model does not load" if follower.load_errors else located(follower.findings[0])


def _frozen(pairing: Pairing) -> Iterator[Difference]:
    old, new = pairing.leading.fidelity, pairing.following.fidelity
    if new.truth is True:
        return
    if new.truth is False or old.truth is False:
        yield from _frozen_dims(pairing)
        return
    sizes = pairing.shared_sizes(all_of([old.truth, negate(pairing.translated(new.truth))]))
    if sizes is NoSizes.NONE_EXIST:
        return
    if not isinstance(sizes, NoSizes):
        before, after = pairing.pinned(feed := pairing.feed(sizes))
        if before.verdict not in ("error", "frozen") and after.verdict == "frozen":
            message = f"{feed} still runs, but is now frozen: the new model is right only where {show(new.truth)}"
            yield Difference(Impact.BREAKING, "size-frozen", message, feed)
            return
    message = f"the new model is right only where {show(new.truth)}, which may not cover the old one's sizes"
    yield Difference(Impact.UNKNOWN, "unproved", message)


def _frozen_dims(pairing: Pairing) -> Iterator[Difference]:
    """Where a file does not show at which size it was traced, only the dims can be compared."""
    old, new, symbols = pairing.leading.fidelity, pairing.following.fidelity, pairing.following.analysis.inputs.symbols
    if isinstance(usual := pairing.shared_sizes(), NoSizes) or (old.truth is False and not old.dims):
        return
    for name in new.dims:
        dims = symbols_of(pairing.symbols.get(symbols[name])) if name in symbols else frozenset()
        if any(dim.name in old.dims for dim in dims) or (old.truth is False and not dims):
            continue
        # Of two sizes, at most one is the traced one.
        if any(isinstance(pairing.shared_sizes(differ(dim.expr, usual[dim])), dict) for dim in dims):
            yield Difference(Impact.BREAKING, "size-frozen", f"{name} is now frozen: only its traced size is right")
        else:
            yield Difference(Impact.UNKNOWN, "unproved", f"{name} is now frozen, perhaps at another size than was used")
    if not new.dims:
        yield Difference(Impact.BREAKING, "size-frozen", "the new model's fixed sizes break one of its assumptions")


def _unchecked(pairing: Pairing) -> Iterator[str]:
    """Why sizes that meet the new model's conditions may still fail, unless the old one has the same parts."""
    old, new = pairing.leading, pairing.following
    if new.cases:
        yield f"the sizes that the new model takes depend on {joined(new.steering_inputs)} in too many ways"
    if new.is_complete:
        return
    doubts = [*new.gaps, *new.missing_kernels, *filter(None, (case.misled for case in (new, *new.cases)))]
    if pairing.are_twins(range(len(new.analysis.model.proto.graph.node)) if new.misled else _unjudged_nodes(new)):
        doubts = not_accepted(doubts, Entry.all_of(old.findings))
    for doubt in doubts[:_MAX_TRIALS]:
        yield f"part of the new model could not be checked: {located(doubt)}"


def _unjudged_nodes(assessment: Assessment) -> set[int]:
    """The places in the main graph of the nodes that inference could not follow in full."""
    inference = assessment.analysis.inference
    nodes = [gap.node for gap in inference.trail.gaps if gap.node]
    nodes += [requirement.node for requirement in assessment.analysis.solution.unsettled]
    for site in inference.sites():
        values = (site.body.value(name) for name in site.node.inputs if name)
        shapes = (value.known_shape if isinstance(value, Tensor) else None for value in values)
        if not all(shape is not None and all(dim.is_known for dim in shape) for shape in shapes):
            nodes.append(site.node)
    return {int(node.address[0]) for node in nodes}


def _nested_sizes(pairing: Pairing) -> Iterator[str]:
    """The sizes inside a sequence or an optional input count as data, which the conditions leave out."""
    analysis = pairing.following.analysis
    nested = {name for name, value in analysis.inputs.values.items() if not isinstance(value, Tensor)}
    for need in analysis.solution.undecided if nested else ():
        names = sorted(nested & {symbol.name for symbol in symbols_of(need.condition)})
        if names and not pairing.are_twins([int(need.node.address[0])]):
            yield f"node {need.node}: {need.reason}; whether that holds depends on the sizes inside '{names[0]}'"
            return


def _shared_names(pairing: Pairing) -> Iterator[str]:
    """onnxruntime does not check that dims with one name are equal, but lends buffers as if they were."""
    analysis = pairing.following.analysis
    parted = [
        str(own)
        for name, shape in analysis.request.shapes.items()
        for own, asked in zip(pairing.follower.declared.get(name, ()), shape, strict=False)
        if isinstance(asked, str) or len(analysis.inputs.pinned.get(str(own), ())) > 1
    ]
    for hazard in hazards(analysis.model.proto, analysis.inference.graph) if parted else ():
        if pairing.shared_sizes(negate(pairing.translated(hazard.is_harmless))) is not NoSizes.NONE_EXIST:
            names = joined(list(dict.fromkeys(parted)))
            yield f"dims that could differ now share the name {names}, and onnxruntime reuses buffers by such names"
            return
