"""Reading one element of a tensor of any size, at a position that is itself a symbol.

A rule can give its result a `formula`, which says what the element at an index is: `first + step * index[0]` for a
Range, the sum of two elements for an Add. Nothing is worked out until a node asks, as a Gather does about its indices.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import TensorProto

from shapeinf.dims import reals
from shapeinf.dims.evaluation import Sweep, substitute
from shapeinf.dims.expr import Size, Source, Symbol, TooLarge, is_too_large, sources_of, symbols_of
from shapeinf.dims.handle import DimensionHandle, derived, handle_of, product
from shapeinf.engine.context import Context
from shapeinf.limits import MAX_ELEMENT_DEPTH, MAX_ELEMENT_READS
from shapeinf.values import FLOAT_BITS, INDEX_TYPES, SYMBOLIC_TYPES, NumpyArray, Shape, Tensor, formula_of

Index: TypeAlias = tuple[DimensionHandle, ...]
Element: TypeAlias = Any
"""As in `Tensor.values`: a DimensionHandle, a condition, or a real. None for a type that is not followed."""

_MAX_CHOICES = 16


class Lookup(NamedTuple):
    """An element of a constant whose values follow no formula."""

    table: NumpyArray
    places: tuple[Size, ...]


class ElementReader:
    """One question about elements, with the symbols that were made to answer it."""

    def __init__(self, ctx: Context, max_depth: int = MAX_ELEMENT_DEPTH) -> None:
        self._ctx, self._max_depth = ctx, max_depth
        self.positions: dict[Symbol, DimensionHandle] = {}
        """The length of the axis along which each runs."""
        self.lookups: dict[Symbol, Lookup] = {}
        self.fed: dict[Symbol, str] = {}
        """The symbols for elements of inputs that can be masks or token ids, with the input's name."""
        self.unpadded: dict[str, int] = {}
        """Inputs that are taken to hold one value throughout, the one that does not mark padding."""
        self._split: dict[Symbol, tuple[Shape, Index]] = {}
        self._read: dict[tuple[Tensor, tuple[Size, ...]], Element] = {}
        self._depth = 0

    def position(self, length: DimensionHandle) -> DimensionHandle:
        """Any position on an axis."""
        most = self._ctx.trail.facts.of(length.size).high - 1
        if most <= 0:
            return handle_of(0)
        symbol = self._symbol(Source.POSITION, 0, most)
        self.positions[symbol] = length
        return DimensionHandle(symbol.expr, [length])

    def anywhere(self, shape: Shape) -> Index:
        return tuple(map(self.position, shape))

    def element(self, tensor: Tensor, index: Sequence[DimensionHandle]) -> Element:
        key = tensor, tuple(position.size for position in index)
        if key not in self._read:
            element = None
            if self._depth < self._max_depth and len(self._read) < MAX_ELEMENT_READS:
                self._depth += 1
                try:
                    element = self._element(tensor, tuple(index))
                except TooLarge:
                    element = None
                finally:
                    self._depth -= 1
            if element is None or is_too_large(formula_of(element)):
                element = self.unknown(tensor)
            self._read[key] = handle_of(element) if tensor.dtype in INDEX_TYPES else element
        return self._read[key]

    def broadcast(self, tensor: Tensor, shape: Shape, index: Index) -> Element:
        """The element of a tensor that broadcasting to `shape` puts at `index`."""
        ctx, skipped = self._ctx, len(shape) - tensor.rank
        own = [
            position
            if ctx.same(length, full) or ctx.decide(length.equals(1)) is False
            else ctx.minimum(position, length - 1)
            for length, full, position in zip(tensor.shape, shape[skipped:], index[skipped:], strict=True)
        ]
        return self.element(tensor, own)

    def unravelled(self, position: DimensionHandle, lengths: Sequence[DimensionHandle]) -> Index:
        """The index on several axes of a position on the axis that merges them."""
        if len(lengths) < 2:
            return (position,) * len(lengths)
        for symbol, length in self.positions.items():
            if position.size == symbol.expr and self._ctx.same(length, product(lengths)):
                # One position for each axis says the same with no division, and so stays monotonic.
                if symbol not in self._split:
                    self._split[symbol] = Shape(lengths), self.anywhere(Shape(lengths))
                axes, index = self._split[symbol]
                if [axis.size for axis in axes] == [axis.size for axis in lengths]:
                    return index
                break
        inner = self._ctx.maximum(product(lengths[1:]), 1)  # a condition must be defined where the tensor is empty
        return (position // inner, *self.unravelled(position % inner, lengths[1:]))

    def unknown(self, tensor: Tensor, low: float = -math.inf, high: float = math.inf) -> Element:
        """An element of which nothing is known but its bounds, and whether the data has a say in it."""
        source = Source.DATA if tensor.from_data else Source.UNKNOWN
        name = str(tensor.origin.node or tensor.origin.tensor) if tensor.origin else str(self._ctx.node)
        if tensor.dtype == TensorProto.BOOL:
            return self._ctx.workspace.symbols.dim(name, source, 0, 1) >= 1
        if tensor.dtype in FLOAT_BITS:  # any fraction
            top, bottom = (self._ctx.workspace.symbols.new(name, source, least).expr for least in (low, 1))
            return reals.compute("/", FLOAT_BITS[tensor.dtype], top, bottom)
        return self._ctx.workspace.symbols.dim(name, source, low, high) if tensor.dtype in INDEX_TYPES else None

    def unknown_whole(self, low: float = -math.inf) -> Size:
        return self._symbol(Source.UNKNOWN, low, math.inf).expr

    def looked_up(self, table: NumpyArray, index: Index) -> Element:
        """An element of a constant."""
        if not table.size:
            return None
        # An index on the side of a choice that is not taken can lie outside.
        places = [
            slice(None) if position.constant is None else min(max(position.constant, 0), length - 1)
            for position, length in zip(index, table.shape, strict=True)
        ]
        leading = (*places, ...)
        part, free = table[leading], [position for position in index if position.constant is None]
        if table.dtype == object:
            return part.item() if not free else self._chosen(part, free)
        if table.dtype.kind != "f":
            whole = self._whole_numbers(part.astype(np.int64), free)
            return whole >= 1 if table.dtype == bool else whole
        if (part == part.flat[0]).all():
            return float(part.flat[0])
        if (part == np.rint(part)).all() and np.abs(part).max() <= 2**24:
            return reals.compute("cast", table.itemsize * 8, self._whole_numbers(part.astype(np.int64), free).size)
        return None

    def resolved(self, size: Size) -> Size:
        """A size that was read, with what has been settled since: split positions, and unpadded inputs."""
        for symbol, (lengths, index) in self._split.items():
            size = substitute(size, {symbol: ravelled(index, lengths).size})
        taken: dict[Symbol, Size] = {
            symbol: self.unpadded[name] for symbol, name in self.fed.items() if name in self.unpadded
        }
        return substitute(size, taken, self._ctx.trail.facts) if taken else size

    def lookups_in(self, size: Size) -> dict[Symbol, Lookup]:
        """The table entries that a resolved size uses, each after those that its own index uses."""
        symbols, found = set(symbols_of(size)), {}
        for symbol, (table, places) in reversed(self.lookups.items()):
            if symbol in symbols:
                found[symbol] = Lookup(table, tuple(map(self.resolved, places)))
                symbols.update(*map(symbols_of, found[symbol].places))
        return dict(reversed(found.items()))

    def _element(self, tensor: Tensor, index: Index) -> Element:
        if tensor.dtype not in SYMBOLIC_TYPES:
            return None
        if (numbers := (tensor.whole if tensor.whole and tensor.dtype in INDEX_TYPES else tensor).numbers) is not None:
            return self.looked_up(numbers, index)
        if can_mark_padding(tensor):
            return self._fed(tensor)
        values = tensor.values
        if values is not None and (tensor.formula is None or follows_sizes(tensor)):
            element = self.looked_up(values, index)
            if element is not None:
                return element
        return tensor.formula and tensor.formula(self, index)

    def _fed(self, tensor: Tensor) -> Element:
        assert tensor.origin is not None
        is_bool = tensor.dtype == TensorProto.BOOL
        symbol = self._symbol(Source.DATA, *((0, 1) if is_bool else (-math.inf, math.inf)))
        self.fed[symbol] = tensor.origin.tensor
        if tensor.dtype in FLOAT_BITS:
            return reals.compute("cast", FLOAT_BITS[tensor.dtype], symbol.expr)
        return DimensionHandle(symbol.expr) >= 1 if is_bool else DimensionHandle(symbol.expr)

    def _whole_numbers(self, table: NumpyArray, index: Sequence[DimensionHandle]) -> DimensionHandle:
        steps = [np.diff(table, axis=axis) for axis in range(table.ndim)]
        if all(not step.size or (step == step.flat[0]).all() for step in steps):
            rises = (position * int(step.flat[0]) for position, step in zip(index, steps, strict=True) if step.size)
            return handle_of(sum(rises, int(table.flat[0])))
        symbol = self._symbol(Source.POSITION, int(table.min()), int(table.max()))
        self.lookups[symbol] = Lookup(table, tuple(position.size for position in index))
        return derived(symbol.expr, *index)

    def _chosen(self, table: NumpyArray, index: Sequence[DimensionHandle]) -> DimensionHandle | None:
        """An element of a short list of sizes, as a chain of choices."""
        if table.size > _MAX_CHOICES or not isinstance(table.flat[0], DimensionHandle):
            return None
        position, chosen = ravelled(index, Shape(table.shape)), handle_of(table.flat[-1])
        for place in reversed(range(table.size - 1)):
            chosen = self._ctx.choose(position <= place, table.flat[place], chosen)
        return chosen

    def _symbol(self, source: Source, low: float, high: float) -> Symbol:
        return self._ctx.workspace.symbols.new(str(self._ctx.node), source, low, high)


def sweep_over(lengths: Mapping[Symbol, int], lookups: Mapping[Symbol, Lookup]) -> Sweep:
    """Evaluates at every position, with an axis for each."""
    arrays = dict(zip(lengths, np.ix_(*map(range, lengths.values())), strict=True))
    for symbol, (table, places) in lookups.items():
        index = np.broadcast_arrays(*map(Sweep(arrays), places))
        arrays[symbol] = table.ravel()[np.ravel_multi_index(index, table.shape, mode="clip")]
    return Sweep(arrays)


def ravelled(index: Sequence[DimensionHandle], lengths: Sequence[DimensionHandle]) -> DimensionHandle:
    position = handle_of(0)
    for own, length in zip(index, lengths, strict=True):
        position = position * length + own
    return position


def follows_sizes(tensor: Tensor) -> bool:
    """Whether each of a small tensor's values is a formula of the input sizes and of loop counters."""
    return tensor.values is not None and all(
        element is not None and sources_of(formula_of(element)) <= {Source.INPUT, Source.ITERATION}
        for element in tensor.symbolic_elements
    )


def can_mark_padding(tensor: Tensor) -> bool:
    """Whether it is a graph input that can be a mask or a batch of token ids. A list of lengths is neither."""
    if tensor.origin is None or tensor.origin.node or not tensor.from_data or tensor.known_shape is None:
        return False
    if tensor.dtype == TensorProto.BOOL or "mask" in tensor.origin.tensor.lower():
        return tensor.rank >= 1
    return tensor.dtype in INDEX_TYPES and tensor.rank >= 2
