"""Two models under the same inputs: one's symbols stand for the other's dims, matched by input and axis."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TypeVar

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.assumptions import input_dims
from onnxfit.checking.report import Assessment
from onnxfit.diffing.differences import Feed
from onnxfit.diffing.twins import Digests
from onnxfit.files import ModelFile
from shapeinf.conditions.search import Sizes, find_sizes
from shapeinf.conditions.smt import NoSizes, solve
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, Symbol, sources_of, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, at_most, equal, negate
from shapeinf.input_names import DimNames

_SizeOrTruth = TypeVar("_SizeOrTruth", Size, Truth)
_MAX_TESTS = 2
_CACHE = re.compile("past|cache", re.IGNORECASE)


class Version:
    """One of the two models."""

    def __init__(self, analysis: Analysis) -> None:
        self.model: ModelFile = analysis.model
        self.assessment = Assessment(analysis)
        self.declared = DimNames(self.model.proto.graph.input).declared
        self._assessments = {repr((SizeRequest(), True)): self.assessment}

    def assessed(self, request: SizeRequest, given: Truth = True) -> Assessment:
        if (key := repr((request, given))) not in self._assessments:
            self._assessments[key] = Assessment(Analysis(self.model, request, given))
        return self._assessments[key]

    @property
    def cases(self) -> list[Truth]:
        """Cases that take the same sizes may still give other shapes, so any test of a small input parts them."""
        analysis = self.assessment.analysis
        if analysis.cases:
            return [case.given for case in analysis.cases]
        forks = analysis.inference.trail.forks
        tests = list(dict.fromkeys(fork.test for fork in forks if sources_of(fork.test) == {Source.FED}))[:_MAX_TESTS]
        return [all_of(sides) for sides in product(*((test, negate(test)) for test in tests))]

    @cached_property
    def digests(self) -> Digests:
        return Digests(self.model)


class Pairing:
    """The sizes that `leader` runs, put to `follower`, for one case of the inputs that steer them."""

    def __init__(self, leader: Version, follower: Version, given: Truth, values: Mapping[str, int]) -> None:
        self.leader, self.follower = leader, follower
        self.values = {name: value for name, value in values.items() if name in leader.model.input_names}
        self.borrowed_ranks = {
            name: [None] * len(follower.declared[name])
            for name in leader.model.input_names
            if name not in leader.declared and name in follower.declared
        }
        """The shapes of the inputs for which only the follower declares a rank."""
        self.leading = leader.assessed(SizeRequest(self.borrowed_ranks), given)
        self.following = follower.assessed(self._request(), given)
        dims = input_dims(self.leading.analysis.inference)
        self._axes = {
            place: (dims[place], size)
            for place, size in input_dims(self.following.analysis.inference).items()
            if place in dims
        }
        self.symbols: dict[Symbol, Size] = {
            symbol: theirs for theirs, own in self._axes.values() for symbol in symbols_of(own)
        }
        """The leader's size for each of the follower's symbols."""

    @staticmethod
    def by_case(leader: Version, follower: Version) -> Iterator[Pairing]:
        """One for each case in which the leader may run."""
        for given in dict.fromkeys(map(all_of, product(leader.cases, follower.cases))):
            if (values := solve(given, symbols_of(given))) is not NoSizes.NONE_EXIST:
                named = {} if isinstance(values, NoSizes) else {symbol.name: value for symbol, value in values.items()}
                pairing = Pairing(leader, follower, given, named)
                analysis = pairing.leading.analysis
                if not analysis.faults and analysis.solution.example is not NoSizes.NONE_EXIST:
                    yield pairing

    def _request(self) -> SizeRequest:
        """Pins what the leader fixes, and parts the axes that share a name in the follower alone."""
        names = DimNames(self.follower.model.proto.graph.input)
        meanings: dict[str, object] = {}

        def asked(own: int | str, theirs: int | str | None) -> int | str | None:
            if isinstance(own, int):
                return None
            is_first = meanings.setdefault(own, theirs) == theirs
            return theirs if isinstance(theirs, int) else None if is_first else names.new(own)

        shapes: dict[str, Sequence[int | str | None]] = {}
        for name, theirs in self.feed({}).shapes.items():
            if theirs is None:
                continue
            if (own := names.declared.get(name)) is None:
                shapes[name] = [size if isinstance(size, int) else None for size in theirs]
            elif len(own) == len(theirs):
                shape = list(map(asked, own, theirs))
                if name not in self.follower.model.input_names or any(size is not None for size in shape):
                    shapes[name] = shape
        return SizeRequest(shapes)

    def are_twins(self, places: Iterable[int]) -> bool:
        """Whether the leader, too, has these nodes of the follower's main graph."""
        return {self.follower.digests.nodes[place] for place in places} <= set(self.leader.digests.nodes)

    def translated(self, formula: _SizeOrTruth) -> _SizeOrTruth:
        """One of the follower's formulas, in the leader's symbols."""
        return substitute(formula, self.symbols)

    @cached_property
    def declarations(self) -> dict[str, Truth]:
        """What the follower's inputs demand by their ranks and fixed dims, each under its own words."""
        demands: dict[str, Truth] = {}
        for name, theirs in self.feed({}).shapes.items():
            if theirs is not None and len(own := self.follower.declared.get(name, theirs)) != len(theirs):
                demands[f"input '{name}' has rank {len(own)}"] = False
        for (name, axis), (theirs_size, size) in self._axes.items():
            if isinstance(size, int):
                demands[f"axis {axis} of input '{name}' is fixed at {size}"] = equal(theirs_size, size)
        return {words: truth for words, truth in demands.items() if truth is not True}

    @cached_property
    def conditions(self) -> list[Truth]:
        """Those of the follower's nodes that the leader does not state in the same form."""
        if self.following.analysis.faults:
            return [False]
        solution = self.leading.analysis.solution
        stated = {substitute(condition.truth, {}) for condition in solution.all_conditions}
        stated |= {True, *(requirement.condition for requirement in solution.on_inputs)}
        own = (self.translated(condition.truth) for condition in self.following.analysis.solution.all_conditions)
        return [truth for truth in dict.fromkeys(own) if truth not in stated]

    @cached_property
    def failures(self) -> dict[Truth, Sizes | NoSizes]:
        """For each demand that the leader's conditions do not imply, sizes that break it."""
        found = {truth: self.sizes_where(negate(truth)) for truth in (*self.declarations.values(), *self.conditions)}
        return {truth: sizes for truth, sizes in found.items() if sizes is not NoSizes.NONE_EXIST}

    def sizes_where(self, truth: Truth) -> Sizes | NoSizes:
        """Ordinary sizes that the leader runs, and if possible is not frozen at."""
        solution, fidelity = self.leading.analysis.solution, self.leading.fidelity.truth
        if not symbols_of(truth) <= solution.usual_sizes.keys():
            return NoSizes.NONE_FOUND
        found = solution.sizes_near(solution.starting_sizes, truth)
        if isinstance(found, NoSizes) or isinstance(fidelity, bool):
            return found
        better = solution.sizes_near(found, all_of([truth, fidelity]))
        return found if isinstance(better, NoSizes) else better

    def shared_sizes(self, also: Truth = True) -> Sizes | NoSizes:
        """Sizes that both run."""
        return self.sizes_where(all_of([also, *self.failures]))

    def feed_where(self, truth: Truth) -> Feed | NoSizes:
        """Inputs that both run. `truth` may also speak of the values of inputs that hold one number."""
        fed = {symbol for symbol in symbols_of(truth) if symbol.source is Source.FED and not symbol.index}
        if not fed:
            return sizes if isinstance(sizes := self.shared_sizes(truth), NoSizes) else self.feed(sizes)
        if isinstance(usual := self.shared_sizes(), NoSizes):
            return usual
        in_case = all_of([truth, self.leading.analysis.given])
        wishes = all_of(at_most(1, symbol.expr) for symbol in fed)  # 0 and less are seldom valid
        for wanted in (all_of([in_case, wishes]), in_case):
            if not isinstance(found := solve(substitute(wanted, usual), fed), NoSizes):
                values = {symbol.name: value for symbol, value in found.items() if symbol in fed}
                return replace(self.feed(usual), values=self.values | values)
        return NoSizes.NONE_EXIST if solve(in_case, ()) is NoSizes.NONE_EXIST else NoSizes.NONE_FOUND

    def empty_cache(self) -> Feed | None:
        """A decoder's first step. Conditions speak of sizes from 1 up, so it has to be tried by itself."""
        solution = self.leading.analysis.solution
        lengths = solution.usual_sizes.keys() - solution.usual.batches
        # A mask's "past + 1" is named after the cache, but is never empty.
        names = self.leading.analysis.inputs.names.identifiers
        sums = {identifier for name, identifier in names.items() if "+" in name}
        empty = {dim: 0 for dim in lengths if _CACHE.search(dim.name) and dim.name not in sums}
        rest = all_of(substitute(condition.truth, empty) for condition in solution.all_conditions)
        if not empty or isinstance(sizes := find_sizes(rest, {}, solution.starting_sizes), NoSizes):
            return None
        return self.feed(solution.starting_sizes | sizes | empty)

    def feed(self, sizes: Sizes) -> Feed:
        shapes = self.leading.analysis.input_shapes(sizes)
        ranked = self.leader.declared.keys() | self.borrowed_ranks.keys()
        return Feed({name: shape if name in ranked else None for name, shape in shapes.items()}, self.values)

    def pinned(self, feed: Feed) -> tuple[Assessment, Assessment]:
        """The two judged again from the start, so that no claim rests on the translation alone."""
        return self.leader.assessed(feed.request), self.follower.assessed(feed.request)
