"""Whether each output keeps its shape, at every size that both models run."""

from __future__ import annotations

from collections.abc import Iterator

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.wording import bracketed
from onnxfit.diffing.data_lengths import DataLengths
from onnxfit.diffing.differences import Difference, Feed, Impact
from onnxfit.diffing.pairing import Pairing
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.expr import Size
from shapeinf.dims.logic import differ
from shapeinf.values import OptionalValue, Tensor, TensorSequence, Value


def shape_differences(pairing: Pairing) -> Iterator[Difference]:
    if pairing.shared_sizes() is NoSizes.NONE_EXIST:
        return
    kept = {output.name for output in pairing.follower.model.proto.graph.output}
    for output in pairing.leader.model.proto.graph.output:
        if output.name in kept and (difference := _compared(pairing, output.name)):
            yield difference


def _compared(pairing: Pairing, name: str) -> Difference | None:
    old, new = (_sizes(side.analysis.inference.graph.values[name]) for side in (pairing.leading, pairing.following))
    searches = list(_searches(pairing, old, new))
    if all(feed is NoSizes.NONE_EXIST for feed in searches):
        return None
    for feed in (*searches, pairing.feed_where(True)):
        if isinstance(feed, Feed) and (difference := _confirmed(pairing, name, feed)):
            return difference
    if pairing.leader.digests.values.get(name) == pairing.follower.digests.values.get(name):
        return None
    before, after = (_shape_text(side.analysis, name) for side in (pairing.leading, pairing.following))
    message = f"output '{name}' was {before} and is now {after}, which could not be proved the same"
    return Difference(Impact.UNKNOWN, "unproved", message)


def _sizes(value: Value) -> list[Size] | None:
    """The dims, after its length if it is a sequence."""
    if isinstance(value, OptionalValue):
        return _sizes(value.content) if value.present is True else None
    if isinstance(value, TensorSequence):
        parts = [_sizes(tensor) for tensor in value.items or [value.element]]
        if None in parts or (value.ragged and not value.items):
            return None
        return [value.length.size, *(size for part in parts for size in part or ())]
    return None if value.known_shape is None else [dim.size for dim in value.shape]


def _searches(pairing: Pairing, old: list[Size] | None, new: list[Size] | None) -> Iterator[Feed | NoSizes]:
    """For each dim, inputs at which the two differ."""
    if old is None or new is None or len(old) != len(new):
        yield NoSizes.NONE_FOUND
        return
    theirs, own = DataLengths(pairing.leading.analysis, {}), DataLengths(pairing.following.analysis, pairing.symbols)
    for before, after in zip(old, new, strict=True):
        was, now = theirs.comparable(before), own.comparable(after)
        yield NoSizes.NONE_FOUND if was is None or now is None else pairing.feed_where(differ(was, now))


def _confirmed(pairing: Pairing, name: str, feed: Feed) -> Difference | None:
    old, new = pairing.pinned(feed)
    before, after = (_sizes(side.analysis.inference.graph.values[name]) for side in (old, new))
    if "error" in (old.verdict, new.verdict) or before is None or after is None:
        return None
    numbers = (pair for pair in zip(before, after, strict=False) if all(isinstance(size, int) for size in pair))
    if len(before) == len(after) and all(was == now for was, now in numbers):
        return None
    message = f"output '{name}' was {_shape_text(old.analysis, name)}, and is now {_shape_text(new.analysis, name)}"
    return Difference(Impact.BREAKING, "output-shape", f"{message}, at {feed}", feed)


def _shape_text(analysis: Analysis, name: str) -> str:
    value = analysis.inference.graph.values[name]
    if isinstance(value, TensorSequence):
        return f"a sequence of {value.length!r} times {bracketed(analysis.shape_of(value.element))}"
    return str(value.shape) if isinstance(value, Tensor) and value.known_shape is not None else "of unknown shape"
