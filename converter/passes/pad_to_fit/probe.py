"""A model's shapes and index tensors as numbers, at one set of sizes that runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from converter.passes.pad_to_fit.padded_sizes import PaddedSizes
from converter.passes.pad_to_fit.tracks import CannotFollow, require_room
from shapeinf.conditions.search import find_sizes
from shapeinf.conditions.solution import Solution
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Size, Symbol, symbols_of
from shapeinf.dims.logic import all_of
from shapeinf.sites import Body, Site, sizes_of
from shapeinf.values import NumpyArray, formula_of

_LENGTHS = {1: (4033, 773, 1558, 1), 2: (193, 37, 22, 1), 3: (65, 13, 14, 1)}
"""By the number of sides: a first length that is well past common strides, and steps to other remainders.

The last goes to the very next size that runs, so that the remainders cannot all be the same.
"""
_DATA_DEPENDENT_LENGTH = 3


class Probe:
    def __init__(self, sizes: Mapping[Symbol, int]) -> None:
        self.sizes, self._sweep = sizes, Sweep(sizes)
        self._lengths: dict[Size, int] = {}
        self._numbers: dict[tuple[Body, str], NumpyArray] = {}

    def length(self, size: Size) -> int:
        if size not in self._lengths:
            others = {s: int(min(max(_DATA_DEPENDENT_LENGTH, s.low), s.high)) for s in symbols_of(size)}
            sweep = self._sweep if others.keys() <= self.sizes.keys() else Sweep({**others, **self.sizes})
            self._lengths[size] = int(sweep(size))
        return self._lengths[size]

    def shape(self, body: Body, name: str) -> tuple[int, ...]:
        if (sizes := sizes_of(body.tensor(name))) is None:
            raise CannotFollow(f"the shape of '{name}' is not known")
        return tuple(map(self.length, sizes))

    def operand(self, site: Site, position: int, attribute: str = "") -> NumpyArray | None:
        """The values of an input, or of the attribute that older opsets have in its place."""
        if name := site.input_name(position):
            return self.numbers(site.body, name)
        return np.array(site.attribute(attribute)) if site.attribute(attribute) is not None else None

    def numbers(self, body: Body, name: str) -> NumpyArray:
        if (body, name) not in self._numbers:
            self._numbers[body, name] = self._computed(body, name)
        return self._numbers[body, name]

    def _computed(self, body: Body, name: str) -> NumpyArray:
        from onnx import helper
        from onnx.reference import ReferenceEvaluator  # slow to import, and few models need it

        tensor, site = body.tensor(name), body.producer(name)
        if (stored := body.stored(name)) is not None:
            return stored
        elements = [formula_of(element) for element in tensor.symbolic_elements] if tensor else []
        if tensor and elements and all(e is not None and symbols_of(e) <= self.sizes.keys() for e in elements):
            values = np.array([self._sweep(element) for element in elements])  # type: ignore[arg-type]
            return values.astype(helper.tensor_dtype_to_np_dtype(tensor.dtype)).reshape(self.shape(body, name))
        if tensor is None or tensor.from_data or site is None or site.bodies:
            raise CannotFollow(f"'{name}' does not follow from the sizes")
        require_room(self.shape(body, name))
        feeds = {read: self.numbers(site.body, read) for read in site.node.inputs if read}
        try:
            results = ReferenceEvaluator(site.node.proto, opsets=dict(body.opsets)).run([name], feeds)
        except Exception as error:  # its errors share no base class
            raise CannotFollow(f"'{name}' cannot be worked out") from error
        return np.asarray(next(iter(results)))


def probes(solution: Solution, padded: PaddedSizes, dims: Collection[Symbol]) -> list[Probe]:
    """At which each of `dims` has four lengths."""
    inference = solution.inference
    shapes = [sizes_of(inference.graph.tensor(name)) or () for name in inference.inputs.values]
    sides = max(max(sum(dim.expr == size for dim in dims for size in shape), len(shape) - 3) for shape in shapes)
    is_image = any(len(shape) > 3 for shape in shapes)
    sizes, found = {**solution.starting_sizes, **dict.fromkeys(dims, 0)}, []
    leaders = {dim: size for dim, size in padded.sizes.items() if dim not in padded.followers}
    for step in _LENGTHS[min(max(sides, 1 + is_image), 3)]:
        sizes = sizes | {dim: sizes[dim] + step for dim in dims}
        for formulas in (leaders, padded.followers):
            sizes = sizes | {dim: Probe(sizes).length(size) for dim, size in formulas.items()}
        if solution.broken_at(sizes):
            runs = all_of(condition.truth for condition in solution.all_conditions)
            nearest = find_sizes(runs, solution.ranges, sizes)
            sizes = sizes | nearest if isinstance(nearest, dict) else sizes
        found.append(Probe(sizes))
    return found
