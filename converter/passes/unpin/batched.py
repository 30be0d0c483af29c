"""A tensor of one sample with a batch added somewhere, and moving the batch to another place."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from converter.graph.builder import Array
from converter.graph.editor import CountedChange, Editor
from converter.passes.unpin.targets import Targets
from shapeinf.dims.expr import Size
from shapeinf.sites import Body

_MOVED = CountedChange("Transpose", "added", "a batch of 1 did not need it, but larger batches do")
_REPEATED = CountedChange(
    "tensor", "repeated for each sample", "each sample needs its own copy, as with a class token or a state"
)


class Place(NamedTuple):
    axis: int | None
    """The axis that the batch is merged into; None for a new one in front."""
    is_minor: bool = False
    """Whether the samples alternate along that axis, rather than follow one another."""

    @property
    def gap(self) -> int:
        """How many of a sample's axes come before the batch."""
        return (self.axis or 0) + self.is_minor

    def stored_shape(self, single: tuple[Size, ...], batch: Size) -> tuple[Size, ...]:
        if self.axis is None:
            return (batch, *single)
        return tuple(size * batch if axis == self.axis else size for axis, size in enumerate(single))


FRONT = Place(None)


class Batched(NamedTuple):
    array: Array
    shape: tuple[Size, ...]
    """Of one sample."""
    place: Place | None
    """None for a tensor that all samples share."""

    def stored_shape(self, batch: Size) -> tuple[Size, ...]:
        return self.place.stored_shape(self.shape, batch) if self.place else self.shape


class Mover:
    def __init__(self, editor: Editor, body: Body, inputs: Mapping[str, tuple[Size, ...]], batch: Size) -> None:
        self._editor, self.batch = editor, batch
        self.targets = Targets(editor.builder(body), inputs)

    def moved(self, x: Batched, place: Place, rank: int = 0) -> Batched:
        """With `rank`, axes of length 1 go before a sample's own until it has that many."""
        if x.place == place and rank <= len(x.shape):
            return x
        result = Batched(x.array, (1,) * (rank - len(x.shape)) + x.shape, place)
        array, shape, targets = x.array, x.stored_shape(self.batch), self.targets
        if x.place is None:
            self._editor.note(_REPEATED)
            if place.axis is not None and x.shape[place.axis] == 1:
                return result._replace(array=targets.expanded(array, shape, result.stored_shape(self.batch)))
            single, shape = _with(x.shape, place.gap, 1), _with(x.shape, place.gap, self.batch)
            array = targets.expanded(array.unsqueeze(place.gap), single, shape)
        elif any(size != 1 for size in x.shape[slice(*sorted([x.place.gap, place.gap]))]):
            self._editor.note(_MOVED)
            order = [axis for axis in range(len(x.shape) + 1) if axis != x.place.gap]
            order.insert(place.gap, x.place.gap)
            array, shape = self._transposed(x, order)
        return result._replace(array=targets.reshaped(array, shape, result.stored_shape(self.batch)))

    def _transposed(self, x: Batched, order: list[int]) -> tuple[Array, tuple[Size, ...]]:
        """`order` counts the batch as an axis of its own. Axes of length 1 are left out of the move."""
        assert x.place is not None
        apart = _with(x.shape, x.place.gap, self.batch)
        kept = [axis for axis, size in enumerate(apart) if size != 1]
        array = self.targets.reshaped(x.array, x.stored_shape(self.batch), [apart[axis] for axis in kept])
        order = [axis for axis in order if axis in kept]
        return array.transpose(map(kept.index, order)), tuple(apart[axis] for axis in order)


def _with(shape: tuple[Size, ...], gap: int, size: Size) -> tuple[Size, ...]:
    return (*shape[:gap], size, *shape[gap:])
