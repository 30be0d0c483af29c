"""Padded lengths that the model computes with. Some stand for the size that is fed."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from converter.passes.pad_to_fit.padded_graph import PaddedGraph
from converter.passes.pad_to_fit.ratios import is_flat
from converter.passes.pad_to_fit.sources import (
    ARITHMETIC,
    COPIES,
    PICKS,
    among,
    holds_indices,
    indexed_axes,
    is_data,
    is_fed,
    makers,
    operand,
    sources,
    upstream,
)
from shapeinf.axes import REGROUPING, spanned_sizes
from shapeinf.dataflow import Flow
from shapeinf.dims import reals
from shapeinf.dims.expr import Expr, subformulas, symbols_of
from shapeinf.dims.forms import Real
from shapeinf.positions import FLOATS
from shapeinf.sites import Site
from shapeinf.values import formula_of

_WEIGHTED = (*ARITHMETIC, "ReduceSum", "ReduceMin", "ReduceMax", "ReduceMean", "MatMul")
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_LIMITS = ("Clip", "Min", "Max")


def padded_lengths(model: PaddedGraph, flow: Flow) -> list[Any]:
    """The elements of a value that is computed from lengths alone, if one of those is padded."""
    tensor = flow.tensor
    elements = list(map(formula_of, tensor.symbolic_elements)) if tensor and not tensor.from_data else []
    return elements if None not in elements and any(map(model.is_padded, elements)) else []


@dataclass
class Lengths:
    model: PaddedGraph
    settled: Collection[str]

    def standing_for_fed(self) -> Iterator[tuple[Site, int, list[Any] | str]]:
        """Each such operand, with its elements at the fed sizes, or the reason why they cannot take its place."""
        for site in self.model.dataflow.sites:
            if site.op_type not in ("Add", "Sub", "Mul", "Div", *_LIMITS, *_COMPARISONS):
                continue
            flows = self.model.dataflow.inputs[site]
            lengths = {at: found for at, flow in flows.items() if (found := padded_lengths(self.model, flow))}
            other = next((flow for at, flow in flows.items() if at not in lengths), None)
            if not lengths or other is None or padded_lengths(self.model, Flow.at(site.body, site.output_name())):
                continue
            if self._means_fed(site, other) and not self.flat_index_in(other):
                for position, elements in lengths.items():
                    at_fed = [self._at_fed_sizes(length) for length in elements]
                    yield site, position, self._obstacle(site, other, at_fed) or at_fed

    def _means_fed(self, site: Site, other: Flow) -> bool:
        """It does where it meets what the caller feeds or gets back. What the model sums or predicts is padded."""
        if self._divides(site):
            if self._holds_positions(other):
                return site in self._returned_in_sums
            ends = [flow.maker for flow in sources(other, among(*ARITHMETIC)) if flow.maker]
            is_mean = any(self.model.is_padded(size) for end in ends for size in spanned_sizes(end))
            return site in self._returned and not is_mean
        if site.op_type in ("Mul", "Div"):
            is_fraction = other.dtype in FLOATS and self._is_fed_unpadded(other)
            return self._multiplies(site) and is_fraction and not self._steps_over_rows(site)
        if self._is_fed_unpadded(other) and (site.op_type in _COMPARISONS or site in self._compared):
            return True
        return site in (self._returned_in_sums if self._holds_positions(other) else self._returned)

    def _obstacle(self, site: Site, other: Flow, at_fed: list[Any]) -> str | None:
        if None in at_fed:
            return "it computes with a padded length that has no counterpart as fed"
        if site.op_type in ("Add", "Sub") and not (self._is_fed_unpadded(other) or self._holds_positions(other)):
            return "it shifts values by a length, and the graph does not show whether that is the fed or the padded one"
        if site in self._in_grids_and_ranges and not self._multiplies(site) and site.op_type not in _LIMITS:
            return "the model needs its result at the padded size, and returns it too"
        return "it computes with a padded length, which cannot be changed in a subgraph" if site.body.owner else None

    def scales(self, site: Site) -> bool:
        """Whether it turns pixels into fractions, or back."""
        return self._divides(site) or self._multiplies(site)

    def _factor(self, site: Site) -> list[Any]:
        positions = {"Mul": (0, 1), "Div": (1,)}.get(site.op_type, ())
        return [length for at in positions for length in padded_lengths(self.model, operand(site, at))]

    def _divides(self, site: Site) -> bool:
        factor = self._factor(site)
        return bool(factor) and (site.op_type == "Div") != any(map(_is_reciprocal, factor))

    def _multiplies(self, site: Site) -> bool:
        return bool(self._factor(site)) and not self._divides(site)

    def _holds_positions(self, flow: Flow) -> bool:
        ends = sources(flow, among(*_WEIGHTED))
        return any(holds_indices(end) or (end.maker and end.maker.op_type == "Range") for end in ends)

    def _is_fed_unpadded(self, flow: Flow) -> bool:
        ends = sources(flow, among(*ARITHMETIC))
        return bool(ends) and all(is_fed(end) and end.name not in (*self.model.pads, *self.settled) for end in ends)

    def _makers(self, flows: list[Flow], op_types: tuple[str, ...] = ARITHMETIC) -> set[Site]:
        """A fraction that is multiplied by a padded length is a fraction of that, so the walk ends there."""
        return makers(flows, lambda site: site.op_type in op_types and not self._multiplies(site))

    def _operands(self, positions: dict[str, tuple[int, ...]]) -> list[Flow]:
        sites = self.model.dataflow.sites
        return [operand(site, at) for site in sites for at in positions.get(site.op_type, ())]

    @cached_property
    def outputs(self) -> dict[str, Flow]:
        """Those that are not settled."""
        graph = self.model.graph
        return {name: Flow.at(graph, name) for name in graph.output_names if name not in self.settled}

    @cached_property
    def _returned(self) -> set[Site]:
        return self._makers(list(self.outputs.values()))

    @cached_property
    def _returned_in_sums(self) -> set[Site]:
        return self._makers(list(self.outputs.values()), _WEIGHTED)

    @cached_property
    def _compared(self) -> set[Site]:
        flows = self._operands(dict.fromkeys(_COMPARISONS, (0, 1)))
        return makers(flows, lambda site: site.op_type in ARITHMETIC and not self.scales(site))

    @cached_property
    def _in_grids_and_ranges(self) -> set[Site]:
        return makers(self._operands({"GridSample": (1,), "Range": (0, 1, 2)}), among(*ARITHMETIC))

    @cached_property
    def _flat_picks(self) -> list[Site]:
        """The nodes that pick from a flattened image."""
        return [site for site in self.model.dataflow.sites if site.op_type in PICKS and self._indexes_flat_axis(site)]

    @cached_property
    def _in_flat_indices(self) -> set[Site]:
        return self._makers([operand(site, 1) for site in self._flat_picks])

    def _steps_over_rows(self, site: Site) -> bool:
        """As the product in `y * width + x` does."""
        sums = (user for user in site.downstream(among(*REGROUPING, "Expand")) if user.op_type == "Add")
        return site in self._in_flat_indices and any(is_data(operand(s, 0)) and is_data(operand(s, 1)) for s in sums)

    def picks_by_fed_indices(self) -> Iterator[Site]:
        return (site for site in self._flat_picks if self._is_fed_unpadded(operand(site, 1)))

    def flat_index_in(self, flow: Flow) -> Site | None:
        """A node whose indices into a flattened image the value holds, not yet taken apart into rows and columns."""

        def passes(site: Site) -> bool:
            if site.op_type == "Mod":
                return any(map(is_flat, padded_lengths(self.model, operand(site, 1))))
            is_remainder = site.op_type == "Sub" and any(map(among("Mul"), makers([operand(site, 1)], among(*COPIES))))
            return site.op_type in ARITHMETIC and not is_remainder and not self._divides(site)

        givers = (value.maker for value in upstream([flow], passes) if holds_indices(value))
        return next((site for site in givers if site and self._indexes_flat_axis(site)), None)

    def _indexes_flat_axis(self, site: Site) -> bool:
        """A MaxPool flattens the axes itself."""
        shape = site.shape() or ()
        padded = [shape[axis] for axis in indexed_axes(site) if self.model.is_padded(shape[axis])]
        return any(site.op_type == "MaxPool" or is_flat(size) for size in padded)

    def _at_fed_sizes(self, length: Any) -> Any:
        if not self.model.is_padded(length):
            return length
        if isinstance(length, Real):
            arguments = list(map(self._at_fed_sizes, length.arguments))
            return None if None in arguments else reals.compute(length.operation, length.bits, *arguments)
        for border in (0, length.constant) if isinstance(length, Expr) else ():
            if (fed := self.model.matching_length(length - border)) is not None:
                return fed + border
        return None


def _is_reciprocal(length: Any) -> bool:
    quotients = (part for part in subformulas(length) if isinstance(part, Real) and part.operation == "/")
    return any(symbols_of(quotient.arguments[1]) for quotient in quotients)
