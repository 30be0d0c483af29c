"""Dynamic dims that a constant holds to one size. Every other size fails."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen.constant import FrozenConstant
from onnxfit.analysis.wording import dims_of
from shapeinf.conditions.simplification import Condition
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Symbol, symbols_of
from shapeinf.dims.handle import DimensionHandle
from shapeinf.pairs import Requirement
from shapeinf.sites import Site

_MAX_ANCESTORS = 200


def held_constants(analysis: Analysis) -> Iterator[FrozenConstant]:
    held = [(condition, size) for condition in analysis.solution.all_conditions if (size := only_size(condition))]
    sites = {site.node.address: site for site in analysis.inference.graph.nested_sites()} if held else {}
    for condition, size in held:
        dim, requirement = condition.symbols[0], condition.requirements[0]
        site = sites[requirement.node.address]
        # A -1 can swallow the dim long before a node objects.
        steps = (step.origin.node for side in dims_of(requirement) for step in side.history() if step.origin)
        earlier = [sites[node.address] for node in steps if node and node.address in sites]
        in_targets = (_in_place_of(dim, size, reshape) for reshape in (site, *earlier) if reshape.operator == "Reshape")
        culprit = next(filter(None, in_targets), None) or _freezing_constant(requirement, size)
        operand, index = _place_in_target(site, culprit)
        value, origin = (culprit.constant, culprit.origin) if culprit else (None, None)
        yield FrozenConstant(
            site=site,
            operand=operand,
            index=index,
            value=value or size,
            origin=origin,
            dim=dim,
            effect=f"must be {size}",
            held_at=size,
        )


def only_size(condition: Condition) -> int | None:
    """The size to which a condition holds its dim, irregular sizes aside."""
    regular = condition.sizes.regular.patterns if condition.sizes else ()
    return regular[0].low if len(regular) == 1 and regular[0].low == regular[0].high else None


def _in_place_of(dim: Symbol, size: int, reshape: Site) -> DimensionHandle | None:
    """The entry of a Reshape's target that spells out what the same axis of its input is when `dim` is `size`."""
    output = reshape.output()
    for before, after in zip(reshape.shape() or (), output.known_shape or () if output else (), strict=False):
        if dim in symbols_of(before) and after.origin and after.constant == substitute(before, {dim: size}):
            return after
    return None


def _freezing_constant(requirement: Requirement, size: int) -> DimensionHandle | None:
    pending = list(dims_of(requirement))
    for dim in islice(pending, _MAX_ANCESTORS):
        pending += dim.operands
    # A sum of stored numbers counts only if it is the size itself, as when an unrolled loop's steps are joined.
    constants = [dim for dim in pending if dim.constant and dim.origin and (not dim.operands or dim.constant == size)]

    def remoteness(dim: DimensionHandle) -> tuple[bool, bool, bool, int]:
        is_axis = dim.origin is not None and dim.origin.axis is not None
        return dim.constant != size, bool(dim.operands), is_axis, -(dim.constant or 0)

    return min(constants, key=remoteness, default=None)


def _place_in_target(site: Site, culprit: DimensionHandle | None) -> tuple[int | None, int | None]:
    output = site.output() if site.operator in ("Reshape", "Expand") else None
    lengths = list(output.known_shape or ()) if output else []
    return (1, lengths.index(culprit)) if culprit and culprit in lengths else (None, None)
