"""The kinds of size at which an export tends to go wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from onnxfit.analysis.analysis import Analysis
from onnxfit.assumptions import Assumption, Cause, input_dims, read_assumptions
from shapeinf.conditions.search import Sizes
from shapeinf.dims.arithmetic import ceil_divide, divides
from shapeinf.dims.expr import Source, Symbol, sources_of, subformulas, symbols_of
from shapeinf.dims.forms import Quotient, Truth
from shapeinf.dims.logic import all_of, any_of, at_most, differ, equal, less, negate
from shapeinf.sites import sizes_of
from shapeinf.values import Tensor

EXAMPLE, LARGER = "the example", "a larger size"
# A model can have hundreds of dims. The first few get runs of their own, and the rest change with the larger size.
_MOST_DIMS, _MOST_STRIDES, _MOST_BRANCHES = 4, 4, 8
_GROWTHS = (32, 8, 4, 2, 1.5)
_ROUND, _MANY_SAMPLES, _LONG = 32, 9, 2112
_LAST_EXACT_HALF, _PAST_HALF, _LONG_GROWTH = 2048, 2304, 4


@dataclass(frozen=True)
class Kind:
    name: str
    truth: Truth
    near: Sequence[Mapping[Symbol, int]] = ({},)
    """Where to look first, and next, as changes to the example."""
    breaks_assumption: bool = False


class Kinds:
    def __init__(self, analysis: Analysis, example: Sizes) -> None:
        self._analysis, self._example = analysis, example
        self.batches = [symbol for symbol in example if analysis.solution.usual_sizes[symbol] == 1]
        self._lengths = [symbol for symbol in example if symbol not in self.batches]

    def __iter__(self) -> Iterator[Kind]:
        """Most differ from the example in one way, so that a mismatch points at its cause."""
        yield from self._assumed()
        yield from self._branches()
        yield from self._batch_sizes()
        yield from self._parities()
        yield from self._orientations()
        yield from self._residues()
        yield from self._extremes()

    def few(self) -> Iterator[Kind]:
        """Two sizes that differ from the example in many ways at once, and take less work."""
        odd = {symbol: self._example[symbol] * 3 // 4 | 1 for symbol in self._lengths}
        for first, second in self._sides:
            short, long = sorted((odd[first], odd[second] + 2))
            odd[first], odd[second] = (long, short) if self._example[first] <= self._example[second] else (short, long)
        small = {symbol: max(self._example[symbol] // 2, 2) for symbol in self._lengths}
        is_other = any_of(differ(symbol.expr, size) for symbol, size in self._example.items())
        yield Kind("another size", is_other, [odd | dict.fromkeys(self.batches, 1), dict.fromkeys(self.batches, 1)])
        yield Kind("a small size", is_other, [small | dict.fromkeys(self.batches, 3), dict.fromkeys(self.batches, 3)])

    def far_apart(self, truth: Truth) -> Iterator[Kind]:
        """Sizes that meet a truth: the nearest to the example, and then others that have little in common."""
        dims = [symbol for symbol in self._example if symbol in symbols_of(truth)][:_MOST_DIMS]
        changes: list[dict[Symbol, int]] = [{}, {dim: 2 * self._example[dim] + 1 for dim in dims}]
        changes += [{dim: max(self._example[dim] // 4, 1) for dim in dims}, dict.fromkeys(dims, 1)]
        for dim in (dim for dim in dims if dim in self._lengths):
            others = {other: min(self._example[other], _ROUND) for other in self._lengths if other is not dim}
            changes.append({**others, dim: max(_LONG, 2 * self._example[dim])})
        name, alone = self._analysis.printer(truth), {batch: 1 for batch in self.batches if batch not in dims}
        yield from (Kind(name, truth, [alone | change]) for change in changes)

    def long_sides(self) -> Iterator[Kind]:
        """Each length where float16 no longer tells positions apart. The others are short, which keeps it cheap."""
        short = {symbol: min(self._example[symbol], 2 * _ROUND) for symbol in self._lengths}
        for symbol in self._lengths[:_MOST_DIMS]:
            least = max(_LAST_EXACT_HALF, self._example[symbol])
            near = short | dict.fromkeys(self.batches, 1) | {symbol: past_half(self._example[symbol])}
            yield Kind(f"{symbol.name} is above {least}", less(least, symbol.expr), [near])

    def descriptions(self, right: Sequence[Sizes]) -> Iterator[tuple[str, Truth]]:
        """The ways to set wrong sizes apart from these right ones, the most telling first."""
        plain = (*self._assumed(), *self._branches(), *self._batch_sizes(), *self._parities(), *self._orientations())
        yield from ((kind.name, kind.truth) for kind in plain)
        for symbol in self._lengths[:_MOST_DIMS]:
            for stride in self._strides:
                yield f"{symbol.name} is not a multiple of {stride}", negate(divides(stride, symbol.expr))
                yield f"{symbol.name} is a multiple of {stride}", divides(stride, symbol.expr)
        for symbol, size in list(self._example.items())[: 2 * _MOST_DIMS]:
            seen = [sizes[symbol] for sizes in right] or [size]
            yield f"{symbol.name} is above {max(seen)}", less(max(seen), symbol.expr)
            yield f"{symbol.name} is below {min(seen)}", less(symbol.expr, min(seen))
            yield f"{symbol.name} is not {size}", differ(symbol.expr, size)

    @cached_property
    def assumptions(self) -> tuple[Assumption, ...]:
        return read_assumptions(self._analysis.model.proto, input_dims(self._analysis.inference)).entries

    def _assumed(self) -> Iterator[Kind]:
        for assumption in self.assumptions:
            if assumption.cause is Cause.TRACING and not isinstance(assumption.truth, bool):
                broken = negate(assumption.truth)
                yield Kind(self._analysis.printer(broken), broken, breaks_assumption=True)
                yield Kind(self._analysis.printer(assumption.truth), assumption.truth)

    def _branches(self) -> Iterator[Kind]:
        guards = (body.guard for site in self._analysis.inference.sites("If") for body in site.bodies.values())
        on_sizes = dict.fromkeys(guard for guard in guards if sources_of(guard) == {Source.INPUT})
        yield from (Kind(self._analysis.printer(guard), guard) for guard in list(on_sizes)[:_MOST_BRANCHES])

    def _batch_sizes(self) -> Iterator[Kind]:
        for batch in self.batches[:_MOST_DIMS]:
            size = self._example[batch]
            yield Kind(f"{batch.name} is 1", equal(batch.expr, 1))
            other = all_of([less(1, batch.expr), differ(batch.expr, size)])
            name = f"{batch.name} is above 1" if size == 1 else f"{batch.name} is not 1 or {size}"
            yield Kind(name, other, [{batch: 2 if size == 3 else 3}, {batch: 2 * size}])

    def _parities(self) -> Iterator[Kind]:
        for symbol in self._lengths[:_MOST_DIMS]:
            size, is_even = self._example[symbol], divides(2, symbol.expr)
            yield Kind(f"{symbol.name} is odd", negate(is_even), [{symbol: size | 1}])
            yield Kind(f"{symbol.name} is even", is_even, [{symbol: size + size % 2}])

    def _orientations(self) -> Iterator[Kind]:
        for first, second in self._sides:
            short, long = sorted((self._example[first], self._example[second]))
            pairs = [(long if long > short else long + (long + 1) // 2, short), (2 * long, long)]
            for longer, shorter in ((first, second), (second, first)):
                near = [{longer: more, shorter: fewer} for more, fewer in pairs]
                yield Kind(f"{longer.name} > {shorter.name}", less(shorter.expr, longer.expr), near)
            near = [{first: side, second: side} for side in (short, long)]
            yield Kind(f"{first.name} == {second.name}", equal(first.expr, second.expr), near)

    @cached_property
    def _sides(self) -> list[tuple[Symbol, Symbol]]:
        """The last two dynamic lengths of each input that has two."""
        pairs = []
        for value in self._analysis.inputs.values.values():
            shape = sizes_of(value) or () if isinstance(value, Tensor) else ()
            own = dict.fromkeys(symbol for size in shape for symbol in symbols_of(size) if symbol in self._lengths)
            if len(own) > 1:
                *_, first, second = own
                pairs.append((first, second))
        return list(dict.fromkeys(pairs))[: _MOST_DIMS // 2]

    @cached_property
    def _strides(self) -> list[int]:
        """The largest few constants by which the model divides a length, in rising order."""
        values = self._analysis.inference.graph.values.values()
        sizes = {size for value in values if isinstance(value, Tensor) for size in sizes_of(value) or ()}
        most = 2 * max((self._example[symbol] for symbol in self._lengths), default=0)
        divisors = {
            part.divisor
            for size in sizes
            for part in subformulas(size)
            if isinstance(part, Quotient) and isinstance(part.divisor, int) and 2 < part.divisor <= most
            if not part.symbols.isdisjoint(self._lengths)
        }
        return sorted(divisors)[-_MOST_STRIDES:]

    def _residues(self) -> Iterator[Kind]:
        """For each stride a multiple that the next does not divide, and a size to either side of the largest's."""
        for stride, larger in zip_longest(self._strides, self._strides[1:]):
            multiples = {symbol: -(-self._example[symbol] // stride) * stride for symbol in self._lengths}
            if larger:
                multiples = {symbol: size if size % larger else size + stride for symbol, size in multiples.items()}
            for name, offset in (("a", 0), ("one above a", 1), ("one below a", -1))[: 1 if larger else 3]:
                truth = all_of(divides(stride, symbol.expr - offset) for symbol in self._lengths)
                near = {symbol: size + offset for symbol, size in multiples.items()}
                yield Kind(f"{name} multiple of {stride}", truth, [near])

    def _extremes(self) -> Iterator[Kind]:
        sizes = {symbol: self._example[symbol] for symbol in self._lengths or self.batches}
        smaller = [{symbol: max(size // share, 1) for symbol, size in sizes.items()} for share in (4, 2)]
        yield Kind("a small size", any_of(less(symbol.expr, size) for symbol, size in sizes.items()), smaller)
        tiny = {symbol: max(size // 32, 2) for symbol, size in sizes.items()}
        yield Kind("a tiny size", any_of(at_most(8 * symbol.expr, size) for symbol, size in sizes.items()), [tiny])
        if self._lengths:
            # On small inputs, which keeps it cheap.
            many = {batch: max(2 * self._example[batch], _MANY_SAMPLES) for batch in self.batches}
            is_many = any_of(at_most(size, batch.expr) for batch, size in many.items())
            yield Kind("a large batch", is_many, [small | many for small in smaller])
        larger = [{symbol: _rounded(int(size * growth)) for symbol, size in sizes.items()} for growth in _GROWTHS]
        is_larger = any_of(at_most(ceil_divide(3 * size, 2), symbol.expr) for symbol, size in sizes.items())
        yield Kind(LARGER, is_larger, larger)


def past_half(size: int) -> int:
    """Well above a size, and past the last position that float16 tells from its neighbour."""
    return max(_PAST_HALF, _LONG_GROWTH * size)


def _rounded(size: int) -> int:
    """Code often has a path of its own for round sizes, of which a trace at another size shows nothing."""
    return -(-size // _ROUND) * _ROUND if size > _ROUND else size
