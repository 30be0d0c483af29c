"""What `fit` would do to a model, worked out from its conditions and shapes alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from converter.passes.pad_to_fit.choices import Choices, Filling
from converter.passes.pad_to_fit.coordinates import Coordinates, coordinates
from converter.passes.pad_to_fit.following import follow
from converter.passes.pad_to_fit.layouts import Layout, Layouts, MapAxis, layouts
from converter.passes.pad_to_fit.masks import absent_values
from converter.passes.pad_to_fit.padded_sizes import PaddedSizes, never, padded_sizes
from converter.passes.pad_to_fit.probe import probes
from converter.passes.pad_to_fit.ratios import only_rounds, ratio_of, scaled_up
from converter.sampling.modes import PadMode
from shapeinf.conditions.solution import Solution
from shapeinf.dims.arithmetic import exact_quotient, maximum
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, multiply, symbols_of
from shapeinf.dims.logic import all_of, less, negate
from shapeinf.graph.order import names_read
from shapeinf.sites import Body, Site, sizes_of


class Crop(NamedTuple):
    """As formulas of the sizes that are fed."""

    start: Size
    length: Size


@dataclass(frozen=True)
class Plan:
    solution: Solution
    dims: Collection[Symbol]
    """Those that may be padded and cropped."""
    choices: Choices = field(default_factory=Choices)

    @property
    def graph(self) -> Body:
        return self.solution.inference.graph

    @cached_property
    def padded(self) -> PaddedSizes:
        return padded_sizes(self.solution, self.dims)

    @cached_property
    def possible_part(self) -> Plan | None:
        """The plan itself if nothing is refused, or else one for the dims that padding does set free."""
        if not self.padded.refusals:
            return None if self.problems else self
        dims = self.padded.sizes.keys()
        part = replace(self, dims=list(dims))
        # A refused condition may name a padded dim without limiting it, as one on the batch times the area does.
        for condition in self.padded.refusals if dims else ():
            symbols, example = {*condition.symbols}, self.solution.starting_sizes
            if symbols & dims:
                at_example = substitute(condition.truth, {symbol: example[symbol] for symbol in symbols - dims})
                if symbols <= dims or not never(negate(substitute(at_example, part.padded.sizes))):
                    return None
        return part if part.pads and not part.padded.refusals and not part.problems else None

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
    def crops(self) -> dict[str, dict[int, Crop]]:
        """The part of each output that belongs to what was fed, where the output can be longer."""
        crops: dict[str, dict[int, Crop]] = {}
        for name, lengths in self._lengths.items():
            shape, found = self.shape(name), self._layouts[name]
            for axis, length in lengths.items():
                is_placed = axis in found.axes or self.matching_length(shape[axis])
                if is_placed and symbols_of(length).isdisjoint(found.problems):
                    is_reversed, margin = found.axes.get(axis, Layout())
                    start = self.when_padded(margin)
                    if is_reversed:
                        start = maximum([self.when_padded(shape[axis]) - start - length, 0])
                    crops.setdefault(name, {})[axis] = Crop(start, length)
        return crops

    @cached_property
    def problems(self) -> list[tuple[str, str]]:
        """What padding would get wrong, or may: each with the node, input or output."""
        problems = [
            (str(site.node), f"{reason}, so the padding cannot be kept out of output '{name}'")
            for name, found in self._layouts.items()
            for dim, (site, reason) in found.problems.items()
            if dim in self.padded.sizes
        ]
        for name, values in self._masks.items():
            if len(values) > 1:
                why = "it is a mask, and the graph does not show which value means 'not there'"
                problems.append((f"input {name}", f"{why}; pass --fill {name}=0 or --fill {name}=1"))
        return [*problems, *self.coordinates.problems]

    @cached_property
    def coordinates(self) -> Coordinates:
        return coordinates(self, self.choices.coordinates)

    @cached_property
    def reach(self) -> set[str]:
        """The values that depend on a padded input."""
        return self.downstream(self.pads)

    def downstream(self, names: Collection[str]) -> set[str]:
        reached = set(names)
        for site in self.graph.sites:
            if not reached.isdisjoint(names_read(site.node.proto)):
                reached.update(site.node.outputs)
        return reached

    def filling(self, name: str) -> Filling:
        if name in self._masks:
            return Filling(PadMode.CONSTANT, min(self._masks[name]), is_for_mask=True)
        return self.choices.filling(name)

    def is_padded(self, formula: object) -> bool:
        return not symbols_of(formula).isdisjoint(self.padded.sizes)

    def shape(self, name: str) -> tuple[Size, ...]:
        return sizes_of(self.graph.tensor(name)) or ()

    def when_padded(self, size: Size) -> Size:
        return substitute(size, self.padded.sizes)

    def matching_length(self, size: Size) -> Size | None:
        """For an axis that is a multiple or a fraction of one dim, the part that belongs to what was fed."""
        if len(symbols_of(size)) != 1:
            return None
        (symbol,) = symbols_of(size)
        if symbol not in self.dims or (ratio := ratio_of(size, symbol)) is None:
            return None
        runs = all_of(condition.truth for condition in self.solution.all_conditions if condition.symbols == [symbol])
        if not only_rounds(size, symbol, ratio, runs) or (ratio != 1 and size in self._joined_lengths):
            return None
        return scaled_up(symbol.expr, ratio)

    @cached_property
    def _masks(self) -> dict[str, set[float]]:
        """Those about which the user says nothing but, at most, that they get a constant."""
        modes, fills = self.choices.modes, self.choices.fills
        names = [n for n in self.pads if n not in fills and modes.get(n, PadMode.CONSTANT) is PadMode.CONSTANT]
        masks = {name: absent_values(self.graph, name) or set() for name in names}
        return {name: values for name, values in masks.items() if len(values) == 1 or (values and name not in modes)}

    @cached_property
    def _lengths(self) -> dict[str, dict[int, Size]]:
        """For each computed output, the lengths of the axes that need a crop."""
        crop, names = cache(self._crop), filter(self.graph.producer, self.graph.output_names)
        return {name: {axis: n for axis, size in enumerate(self.shape(name)) if (n := crop(size))} for name in names}

    @cached_property
    def _layouts(self) -> dict[str, Layouts]:
        cropped = {dim for axes in self._lengths.values() for length in axes.values() for dim in symbols_of(length)}
        if not (dims := [dim for dim in self.dims if dim in cropped or dim in self.padded.sizes]):
            return {name: Layouts() for name in self._lengths}
        inputs = self.solution.inference.inputs.values
        runs = [(probe, follow(self.graph, probe, dims, inputs)) for probe in probes(self.solution, self.padded, dims)]
        found = {}
        for name in self._lengths:
            shape, producer = self.shape(name), self.graph.producer(name)
            assert producer is not None
            maps = {axis: found_axis for axis, size in enumerate(shape) if (found_axis := self._map_axis(size))}
            found[name] = layouts(producer, shape, maps, [(probe, outputs[name]) for probe, outputs in runs])
        return found

    def _map_axis(self, size: Size) -> MapAxis | None:
        if isinstance(size, int):
            return None
        for border in (0, size.constant) if self.is_padded(size) and size not in self._joined_lengths else (0,):
            if self.matching_length(size - border):
                return MapAxis(next(iter(size.symbols)), border)
        return None

    def _crop(self, size: Size) -> Size | None:
        padded, axis = self.when_padded(size), self._map_axis(size)
        if axis is None or (length := self.matching_length(size - axis.border)) is None:
            return None
        if axis.border:
            length = maximum([length + axis.border, 1])
            return None if never(less(length, padded)) else length
        # A crop that removes nothing still gives the output a shape that reads as a plain fraction of the input's.
        is_tidier = padded not in (size, length) and never(less(padded, length))
        return length if is_tidier or not never(less(length, padded)) else None

    @cached_property
    def _joined_lengths(self) -> set[Size]:
        """Those of axes that hold several parts end to end. Each part has its own padding, so no crop removes it."""
        sites = self.solution.inference.sites("Concat", "Tile", "Reshape", "Flatten")
        return {length for site in sites for length in _joined_lengths(site)}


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
