"""Sampling offsets that are divided by the sides which the sampled maps had when traced, as in deformable attention.

One map's sides prove nothing, as some input size gives any two numbers. Those of several maps at once do.
"""

from __future__ import annotations

from collections.abc import Iterator

from onnxfit.analysis.frozen.constant import FrozenConstant, in_order, input_dims
from onnxfit.analysis.frozen.evidence import Evidence
from onnxfit.analysis.frozen.upstream import upstream
from shapeinf.conditions.search import find_sizes
from shapeinf.dims.expr import Size, Source, sources_of
from shapeinf.dims.logic import all_of, equal
from shapeinf.sites import Site


def traced_normalisers(evidence: Evidence) -> Iterator[FrozenConstant]:
    maps: dict[Site, list[tuple[Size, ...]]] = {}
    for sampler in evidence.sites("GridSample"):
        for division in upstream(sampler, 1, "Div", through=("Add", "Sub", "Mul")):
            # A grid's coordinates run from the last axis back.
            maps.setdefault(division, []).append((sampler.shape() or ())[:1:-1])
    for division, shapes in maps.items():
        sides, divisor = [side for shape in shapes for side in shape], division.input(1)
        numbers = division.numbers(1) or []
        if divisor and len(set(shapes)) > 1 and _are_sides_at_some_size(numbers, sides, evidence):
            effect = "this node divides sampling offsets by the feature map sizes at export"
            yield from (
                FrozenConstant(
                    site=division,
                    operand=1,
                    index=index,
                    value=int(number),
                    origin=divisor.origin,
                    dim=dim,
                    stands_for=side,
                    effect=effect,
                )
                for index, (number, side) in enumerate(zip(numbers, sides, strict=True))
                for dim in in_order(input_dims(side))
            )


def _are_sides_at_some_size(numbers: list[float], sides: list[Size], evidence: Evidence) -> bool:
    are_lengths = all(isinstance(number, int | float) and 1 <= number < 2**31 and number % 1 == 0 for number in numbers)
    if len(numbers) != len(sides) or not are_lengths or any(sources_of(side) - {Source.INPUT} for side in sides):
        return False
    # More equations than dims, and not one number for all, or a match could be chance.
    if len(set(sides)) <= len(input_dims(*sides)) or len(set(numbers)) == 1:
        return False
    match = all_of(equal(side, int(number)) for side, number in zip(sides, numbers, strict=True))
    return isinstance(find_sizes(match, {}, evidence.analysis.solution.usual_sizes), dict)
