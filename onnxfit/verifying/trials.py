"""The inputs to verify with: arrays for each kind of size, at sizes that the checker accepts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np
from onnx import TensorProto

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import shapes_text
from onnxfit.assumptions import Cause
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.running.comparing.comparer import computes_in_half
from onnxfit.running.comparing.differences import in_type
from onnxfit.running.feeds import make_feeds
from onnxfit.verifying.kinds import EXAMPLE, LARGER, Kind, Kinds
from onnxfit.verifying.memory import DEFAULT_BUDGET, Footprint, memory_text
from onnxfit.verifying.tables import table_rows
from onnxfit.verifying.value_kinds import ValueKind, Varied, is_setting, varied
from onnxfit.verifying.values import like_example, without_example
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.size_sets import SizeSet
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, differ
from shapeinf.errors import SizeError
from shapeinf.sites import sizes_of
from shapeinf.values import NumpyArray, Tensor

# The larger size takes at most so many times the example's memory, or so many bytes.
_MOST_GROWTH, _CHEAP = 8, 2**24
_MOST_TABLE_RUNS = 8
# A run with a long side takes at most so many times the example's multiply-adds, or so many; and so many bytes.
_MOST_WORK, _CHEAP_MACS, _MOST_LONG_BYTES = 4, 2e10, 2**30


@dataclass(frozen=True)
class Scope:
    """What to verify on."""

    request: SizeRequest = field(default_factory=SizeRequest)
    """What every run keeps to."""
    example: Mapping[str, NumpyArray] = field(default_factory=dict)
    start: Mapping[str, int] = field(default_factory=dict)
    """The example's sizes, for dims that its arrays do not give."""
    exported_for: Mapping[str, range] = field(default_factory=dict)
    """Only a run that is to break an assumption leaves these, as tracing may have narrowed them."""
    more_sizes: Sequence[Mapping[str, int]] = ()
    more_inputs: Sequence[Mapping[str, NumpyArray]] = ()
    memory: float = DEFAULT_BUDGET
    tolerance: float | None = None


@dataclass(frozen=True)
class Trial:
    kind: str
    sizes: Sizes
    seed: int
    given: Mapping[str, NumpyArray] = field(default_factory=dict)
    values: ValueKind | None = None
    """None for values like the example's."""
    keeps_settings: bool = False
    """Whether only the float data is of that kind."""


class Trials:
    def __init__(self, model: ModelFile | Analysis, scope: Scope) -> None:
        request, self.scope = scope.request, scope
        self.analysis = model.for_request(request) if isinstance(model, Analysis) else Analysis(model, request)
        analysis, self._seeds = self.analysis, count(1)
        if analysis.example is None and not (scope.example or scope.request.pins_sizes):
            raise RefusedError("no size was found at which the model runs")
        self.footprint = Footprint(analysis.inference)
        self._shapes = {
            name: sizes_of(value) for name, value in analysis.inputs.values.items() if isinstance(value, Tensor)
        }
        shown = self._sizes_in(scope.example)
        wanted = analysis.solution.starting_sizes | self._by_symbol(scope.start) | shown
        self._within = self._exported_ranges(Kinds(analysis, wanted))
        # The example is run even where the checker refuses it, unless the request rules it out.
        kept = {symbol: size for symbol, size in shown.items() if size in analysis.solution.ranges.get(symbol, [size])}
        found = analysis.solution.sizes_near(wanted, self._within)
        self.start = (wanted if isinstance(found, NoSizes) else found) | kept
        self.kinds = Kinds(analysis, self.start)
        self._rows = {name: table_rows(analysis.inference.graph, name) for name in self._shapes}

    def refuse_huge_sizes(self) -> None:
        """Arrays that the user gave are in memory already."""
        scope = self.scope
        asked = [self.start | self._by_symbol(sizes) for sizes in scope.more_sizes]
        if not self._example or self._example.keys() < scope.example.keys():
            asked.insert(0, self.start)
        for sizes in asked:
            if (need := self.footprint.peak(sizes)) > scope.memory:
                shapes = shapes_text({name: shape or () for name, shape in self.analysis.input_shapes(sizes).items()})
                raise SizeError(f"{shapes} is too large to verify: {memory_text(need, scope.memory)}")

    def asked(self) -> Iterator[Trial]:
        """The example, and what the user added."""
        yield Trial(EXAMPLE, self.start, 0, self._example)
        for sizes in self.scope.more_sizes:
            asked = self._by_symbol(sizes)
            yield Trial("a given size", self.start | asked, next(self._seeds))
        for arrays in self.scope.more_inputs:
            yield Trial("given inputs", self.start | self._sizes_in(arrays), next(self._seeds), arrays)

    def of_values(self, only: Collection[ValueKind] = tuple(ValueKind)) -> Iterator[list[Trial]]:
        """For each kind of values that the inputs can have, at the example's size: a trial, and one to fall back on."""
        usual = self.feeds(Trial(EXAMPLE, self.start, 0, self._example))
        lookups = [-(-rows // array.size) for name, array in usual.items() if (rows := self._rows[name]) and array.size]
        kinds = [*ValueKind, *[ValueKind.IDS] * (min(max(lookups, default=0), _MOST_TABLE_RUNS) - 1)]
        if computes_in_half(self.analysis.inference):  # what 16 bits cannot hold is no fault of the model's
            kinds = [kind for kind in kinds if kind not in (ValueKind.LARGE, ValueKind.SMALL)]
        for kind in (kind for kind in kinds if kind in only):
            seed = next(self._seeds)
            choices = [Trial(kind.value, self.start, seed, {}, kind, keeps) for keeps in (False, True)]
            changed = [self._varied(trial, usual).keys() for trial in choices]
            if changed[0]:
                yield choices if changed[1] and changed[1] != changed[0] else choices[:1]

    def of_kind(self, kind: Kind) -> Iterator[Trial]:
        """Those after the first serve where the reference refuses it."""
        truth = kind.truth if kind.breaks_assumption else all_of([kind.truth, self._within])
        if truth is False:
            return
        tried: list[Sizes] = []
        for changes in kind.near:
            sizes = self.analysis.solution.sizes_near({**self.start, **changes}, truth)
            if isinstance(sizes, NoSizes):
                return
            is_costly = kind.name == LARGER and changes is not kind.near[-1] and not self._is_cheap(sizes)
            if sizes not in tried and not is_costly:
                tried.append(sizes)
                yield Trial(kind.name, sizes, next(self._seeds))

    def is_limited(self, kind: Kind) -> bool:
        """Whether a range that was asked for bears on it."""
        return not symbols_of(kind.truth).isdisjoint({*self.analysis.solution.ranges, *symbols_of(self._within)})

    def other_size(self, symbol: Symbol) -> Trial | None:
        """The example with one dim changed: to a size that the model accepts if there is one, or else to any."""
        size, solution = self.start[symbol], self.analysis.solution
        is_other = all_of([differ(symbol.expr, size), self._within])
        sizes = solution.sizes_near(self.start | {symbol: 2 * size}, is_other)
        if isinstance(sizes, NoSizes):
            sizes = self.start | {symbol: 2 * size}
            if 2 * size not in solution.ranges.get(symbol, SizeSet()) or substitute(is_other, sizes) is False:
                return None
        return Trial(f"another {symbol.name}", sizes, next(self._seeds))

    def exceeds_memory(self, trial: Trial) -> bool:
        return self.footprint.peak(trial.sizes) > max(self.scope.memory, self.footprint.peak(self.start))

    def is_affordable(self, trial: Trial) -> bool:
        footprint = self.footprint
        most_macs = max(_MOST_WORK * footprint.macs(self.start), _CHEAP_MACS)
        most_bytes = min(_MOST_LONG_BYTES, self.scope.memory)
        return footprint.macs(trial.sizes) <= most_macs and footprint.peak(trial.sizes) <= most_bytes

    def feeds(self, trial: Trial) -> dict[str, NumpyArray]:
        """The same arrays on each call, so that a trial need not hold them."""
        unranked = {name: array for name, array in self.scope.example.items() if self._shapes.get(name) is None}
        given = {name: self._as_declared(name, array) for name, array in {**unranked, **trial.given}.items()}
        feeds = make_feeds(self.analysis, given, trial.seed, trial.sizes)
        for name, noise in feeds.items():
            if name not in given and name not in self.scope.request.values:
                feeds[name] = noise = without_example(name, noise, trial.seed)
                if (example := self.scope.example.get(name)) is not None:
                    feeds[name] = like_example(
                        name, self._as_declared(name, example), noise, self._batch_axis(name), trial.seed
                    )
        return feeds | self._varied(trial, feeds)

    def _as_declared(self, name: str, array: NumpyArray) -> NumpyArray:
        """The example can be that of a float32 reference."""
        value = self.analysis.inputs.values.get(name)
        is_half = isinstance(value, Tensor) and value.dtype == TensorProto.FLOAT16
        return in_type(array, np.dtype(np.float16)) if is_half else array

    def _varied(self, trial: Trial, usual: Mapping[str, NumpyArray]) -> dict[str, NumpyArray]:
        if trial.values is None:
            return {}
        rng = np.random.default_rng(trial.seed)
        inputs = [
            Varied(name, array, self._rows[name], name in self.scope.example, is_alone=len(usual) == 1)
            for name, array in usual.items()
            if name not in self.scope.request.values and not (trial.keeps_settings and is_setting(array))
        ]
        return {one.name: array for one in inputs if (array := varied(one, trial.values, rng)) is not None}

    @cached_property
    def _example(self) -> dict[str, NumpyArray]:
        return {name: array for name, array in self.scope.example.items() if self._fits(name, array)}

    def _exported_ranges(self, kinds: Kinds) -> Truth:
        ranges = [
            SizeSet.of_range(sizes).truth(symbol)
            for name, sizes in self.scope.exported_for.items()
            if (symbol := self.analysis.inputs.symbols.get(name)) and symbol not in self.analysis.solution.ranges
        ]
        declared = [assumption.truth for assumption in kinds.assumptions if assumption.cause is Cause.RANGE]
        return all_of([*ranges, *(truth for truth in declared if truth is not False)])

    def _is_cheap(self, sizes: Sizes) -> bool:
        most = max(_MOST_GROWTH * self.footprint.peak(self.start), _CHEAP)
        return self.footprint.peak(sizes) <= min(most, self.scope.memory)

    def _by_symbol(self, sizes: Mapping[str, int]) -> Sizes:
        inputs = self.analysis.inputs
        return {inputs.symbols[inputs.names.resolve(name)]: size for name, size in sizes.items()}

    def _sizes_in(self, arrays: Mapping[str, NumpyArray]) -> Sizes:
        symbols: dict[Size, Symbol] = {symbol.expr: symbol for symbol in self.analysis.inputs.symbols.values()}
        axes = (
            pair
            for name, array in arrays.items()
            for pair in zip(self._shapes.get(name) or (), array.shape, strict=False)
        )
        return {symbols[size]: length for size, length in axes if size in symbols and length}

    def _fits(self, name: str, array: NumpyArray) -> bool:
        """Whether the request leaves an array of the example as it is."""
        pinned = self.analysis.inputs.pinned or self.analysis.solution.ranges
        shape = tuple(substitute(size, self.start) for size in self._shapes.get(name) or ())
        return name not in self.scope.request.values and (not pinned or shape == array.shape)

    def _batch_axis(self, name: str) -> int | None:
        batches = {symbol.expr for symbol in self.kinds.batches}
        return next((axis for axis, size in enumerate(self._shapes[name] or ()) if size in batches), None)
