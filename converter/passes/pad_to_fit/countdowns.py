"""Positions that the model counts from the end of a padded axis. Padding gives each real place another number."""

from __future__ import annotations

from collections.abc import Iterator

from converter.passes.pad_to_fit.lengths import padded_lengths
from converter.passes.pad_to_fit.padded_graph import PaddedGraph
from converter.passes.pad_to_fit.sources import ARITHMETIC, among, makers, operand
from shapeinf.axes import is_elementwise, sliced_axes, spanned_sizes
from shapeinf.dims.expr import symbols_of
from shapeinf.sites import Site
from shapeinf.values import is_from_data

_TAKE_NUMBERS = ("Concat", "Einsum", "MatMul")


def countdowns(model: PaddedGraph) -> Iterator[Site]:
    """The nodes that make such positions, if these meet data as numbers. As indices they move it, which is followed."""
    for site in model.dataflow.sites:
        makes_positions = site.op_type in ("CumSum", "Range", "Slice") and not is_from_data(site.output())
        if makes_positions and _counts_down(model, site) and any(map(_meets_data, site.downstream(_hands_on))):
            yield site


def _hands_on(site: Site) -> bool:
    return not is_from_data(site.output()) and site.op_type not in ("Shape", "Size")


def _meets_data(site: Site) -> bool:
    return is_from_data(site.output()) and (is_elementwise(site) or site.op_type in _TAKE_NUMBERS)


def _counts_down(model: PaddedGraph, site: Site) -> bool:
    shape = site.output_shape() or ()
    if site.op_type == "Range":
        starts = padded_lengths(model, operand(site, 0))
        # Relative positions run through 0 at any length, and are about twice as many.
        is_along_a_side = bool(shape) and model.matching_length(shape[0]) is not None
        return is_along_a_side and any(symbols_of(start) & symbols_of(shape[0]) for start in starts)
    if site.op_type == "CumSum":
        return bool(site.attribute("reverse")) and any(map(model.is_padded, spanned_sizes(site)))
    steps = site.numbers(4) or ()
    is_flip = min(steps, default=1) < 0 and any(
        step < 0 and model.is_padded(shape[axis]) for axis, step in zip(sliced_axes(site), steps, strict=False)
    )
    return is_flip and any(map(among("CumSum", "Range"), makers([operand(site, 0)], among(*ARITHMETIC))))
