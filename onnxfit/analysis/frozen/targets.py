"""A Resize or a Reshape whose target has a constant where its input has a dynamic axis."""

from __future__ import annotations

from collections.abc import Iterator

from onnxfit.analysis.frozen.constant import FrozenConstant, in_order, in_target, input_dims
from onnxfit.analysis.frozen.evidence import Evidence
from shapeinf.dims.expr import Symbol
from shapeinf.sites import Site

_COLOUR_CHANNELS = (1, 3, 4)


def constant_targets(evidence: Evidence) -> Iterator[FrozenConstant]:
    for operator, operand, verb, traced in (
        ("Resize", 3, "resamples", _resized),
        ("Reshape", 1, "reshapes", _reshaped),
    ):
        for site in evidence.sites(operator):
            for axis, (before, after) in enumerate(zip(site.shape() or (), site.output_shape() or (), strict=False)):
                if isinstance(after, int) and (dims := input_dims(before)):
                    effect = f"this node {verb} axis {axis} to the constant {after}"
                    for dim in in_order(dims & traced(site, axis, evidence)):
                        is_own_place = before == dim.expr or (axis, after) == (0, 1)
                        yield in_target(site, operand, axis, dim, effect, dim.expr if is_own_place else None)


def _resized(site: Site, axis: int, evidence: Evidence) -> set[Symbol]:
    before, after = site.shape() or (), site.output_shape() or ()
    # Nobody resamples a batch. But a matrix has none, nor has one image with its channels last.
    is_image = len(before) == 3 and before[2] == after[2] and before[2] in _COLOUR_CHANNELS
    holds_batch = axis == 0 and len(before) > 2 and not is_image
    return evidence.promised | (evidence.batches if holds_batch else set())


def _reshaped(site: Site, axis: int, evidence: Evidence) -> set[Symbol]:
    before, after, bound = site.shape() or (), site.output_shape() or (), evidence.bound_at(site)
    # Where a -1 takes the dim in, as in [-1, 160], the constant may be the length of a frame or a window.
    traced = bound - input_dims(*after)
    if after[axis] not in before:
        traced |= evidence.promised
    if axis == 0 and site.numbers(1):
        traced |= bound
        # From [K, 4] to [1, K, 4], the dim only moves.
        traced |= {dim for dim in evidence.lost_batches if after[0] == 1 and dim.expr not in after}
    return traced
