"""A graph's shapes, in the light of the dims that are padded."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from converter.passes.pad_to_fit.padded_sizes import PaddedSizes, padded_sizes
from converter.passes.pad_to_fit.ratios import only_rounds, ratio_of, scaled_up
from shapeinf.conditions.boxes import within
from shapeinf.conditions.solution import Solution
from shapeinf.conditions.summary import box_of
from shapeinf.dataflow import Dataflow, Flow
from shapeinf.dims.arithmetic import exact_quotient
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, multiply, symbols_of
from shapeinf.dims.logic import all_of
from shapeinf.graph.order import names_read
from shapeinf.sites import Body, Site, sizes_of


@dataclass(frozen=True)
class PaddedGraph:
    solution: Solution
    dims: Collection[Symbol]
    """Those that may be padded and cropped."""

    @property
    def graph(self) -> Body:
        return self.solution.inference.graph

    @cached_property
    def dataflow(self) -> Dataflow:
        return Dataflow(self.graph)

    @cached_property
    def padded(self) -> PaddedSizes:
        return padded_sizes(self.solution, self.dims)

    @cached_property
    def pads(self) -> dict[str, dict[int, Symbol]]:
        """The padded axes of each input that has any."""
        padded = {symbol.expr: symbol for symbol in self.padded.sizes}
        pads = {
            name: {axis: padded[size] for axis, size in enumerate(self.shape(name)) if size in padded}
            for name in self.solution.inference.inputs.values
        }
        return {name: axes for name, axes in pads.items() if axes}

    @cached_property
    def reach(self) -> set[str]:
        """The values that depend on a padded input."""
        return self.downstream(self.pads)

    def depends_on_padding(self, flow: Flow) -> bool:
        """A value inside a subgraph is taken to."""
        return flow.body is not self.graph or flow.name in self.reach

    def downstream(self, names: Collection[str]) -> set[str]:
        reached = set(names)
        for site in self.graph.sites:
            if not reached.isdisjoint(names_read(site.node.proto)):
                reached.update(site.node.outputs)
        return reached

    def outputs_after(self, site: Site) -> list[str]:
        while site.body.owner:
            site = site.body.owner
        return list(filter(self.downstream(site.node.outputs).__contains__, self.graph.output_names))

    def shape(self, name: str) -> tuple[Size, ...]:
        return tuple(map(self._untangled, sizes_of(self.graph.tensor(name)) or ()))

    def is_padded(self, formula: object) -> bool:
        return not symbols_of(formula).isdisjoint(self.padded.sizes)

    def when_padded(self, size: Size) -> Size:
        return substitute(size, self.padded.sizes)

    def matching_length(self, size: Size) -> Size | None:
        """For an axis that is a multiple or a fraction of one dim, the part that belongs to what was fed."""
        if len(symbols_of(size := self._untangled(size))) != 1:
            return None
        (symbol,) = symbols_of(size)
        if symbol not in self.dims or (ratio := ratio_of(size, symbol)) is None:
            return None
        runs = all_of(condition.truth for condition in self.padded.conditions if condition.symbols == [symbol])
        if not only_rounds(size, symbol, ratio, runs) or (ratio != 1 and size in self.joined_lengths):
            return None
        return scaled_up(symbol.expr, ratio)

    @cached_property
    def joined_lengths(self) -> set[Size]:
        """Those of axes that hold several parts end to end. Each part has its own padding, so no crop removes it."""
        sites = self.solution.inference.sites("Concat", "Tile", "Reshape", "Flatten")
        return {length for site in sites for length in _joined_lengths(site)}

    def _untangled(self, size: Size) -> Size:
        """A Reshape's -1 can name dims that cancel out at each padded size."""
        if len(symbols_of(size)) < 2 or not self.is_padded(size):
            return size
        box = {dim: pattern for dim, pattern in box_of(self.solution.all_rules).items() if dim in self.padded.sizes}
        plain = within(size, box)
        return plain if symbols_of(plain) < symbols_of(size) else size


def _joined_lengths(site: Site) -> Iterator[Size]:
    before, after = site.shape() or (), site.output_shape() or ()
    if site.op_type == "Concat":
        axis = site.attribute("axis", 0)
        shapes = (site.shape(position) or () for position in range(len(site.node.inputs)))
        if sum(-len(shape) <= axis < len(shape) and bool(symbols_of(shape[axis])) for shape in shapes) > 1:
            yield from after[axis:][:1]
    elif site.op_type == "Tile":
        yield from (new for old, new in zip(before, after, strict=False) if new != old and symbols_of(old))
    else:
        for axis, length in enumerate(after):
            sources = [place for place, size in enumerate(before) if symbols_of(size) & symbols_of(length)]
            if len(symbols_of(length)) == len(sources) == 1 and length != before[sources[0]]:
                parts = exact_quotient(multiply(before[: sources[0]]), multiply(after[:axis]))
                if isinstance(parts, int) and parts > 1:
                    yield length
