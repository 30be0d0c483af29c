"""What `fit` would do to a model, worked out from its conditions and shapes alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from converter.passes.pad_to_fit.choices import Choices, Filling
from converter.passes.pad_to_fit.coordinates import Coordinates, coordinates
from converter.passes.pad_to_fit.countdowns import countdowns
from converter.passes.pad_to_fit.following import follow
from converter.passes.pad_to_fit.layouts import Layout, Layouts, MapAxis, layouts
from converter.passes.pad_to_fit.masks import absent_values
from converter.passes.pad_to_fit.padded_graph import PaddedGraph
from converter.passes.pad_to_fit.padded_sizes import never
from converter.passes.pad_to_fit.probe import probes
from converter.sampling.modes import PadMode
from shapeinf.dims.arithmetic import maximum
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, symbols_of
from shapeinf.dims.logic import less, negate


class Crop(NamedTuple):
    """As formulas of the sizes that are fed."""

    start: Size
    length: Size


@dataclass(frozen=True)
class Plan(PaddedGraph):
    choices: Choices = field(default_factory=Choices)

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
        spoilt: dict[str, tuple[str, list[str]]] = {}
        for name, found in self._layouts.items():
            for dim, (site, reason) in found.problems.items():
                if dim in self.padded.sizes:
                    spoilt.setdefault(str(site.node), (reason, []))[1].append(name)
        for site, reason in self.coordinates.problems.items():
            spoilt.setdefault(str(site.node), (reason, []))[1].extend(self.outputs_after(site))
        for site in countdowns(self):
            reason = "it counts positions from the end of an axis, which padding moves"
            spoilt.setdefault(str(site.node), (reason, []))[1].extend(self.outputs_after(site))
        spoilt |= {f"output {name}": (reason, [name]) for name, reason in self.coordinates.doubts.items()}
        problems = []
        for where, (reason, names) in spoilt.items():
            if options := " ".join(f"--keep {name}" for name in dict.fromkeys(names) if name not in self.choices.kept):
                problems.append((where, f"{reason}. To accept what the padded model gives, pass {options}"))
        for name, values in self._masks.items():
            if len(values) > 1:
                why = "it is a mask, and the graph does not show which value means 'not there'"
                problems.append((f"input {name}", f"{why}; pass --fill {name}=0 or --fill {name}=1"))
        return problems

    @cached_property
    def coordinates(self) -> Coordinates:
        return coordinates(self, self.choices)

    def filling(self, name: str) -> Filling:
        if name in self._masks:
            return Filling(PadMode.CONSTANT, min(self._masks[name]), is_for_mask=True)
        return self.choices.filling(name)

    def pad_steps(self, name: str) -> list[tuple[Collection[int], Filling]]:
        """A mask of pairs repeats its last row, since a query that sees no key gives NaN."""
        axes, filling, shape = self.pads[name], self.filling(name), self.shape(name)
        rows, keys = len(shape) - 2, len(shape) - 1
        images = (Counter(self.shape(other)) for other in self.pads if other not in self._masks)
        if not (filling.is_for_mask and {rows, keys} == axes.keys()) or any(Counter(shape[rows:]) <= i for i in images):
            return [(axes, filling)]
        return [([keys], filling), ([rows], Filling(PadMode.REPLICATE))]

    @cached_property
    def _masks(self) -> dict[str, set[float]]:
        """Those about which the user says nothing but, at most, that they get a constant."""
        modes, fills = self.choices.modes, self.choices.fills
        names = [n for n in self.pads if n not in fills and modes.get(n, PadMode.CONSTANT) is PadMode.CONSTANT]
        masks = {name: absent_values(self, name) for name in names}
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
        for border in (0, size.constant) if self.is_padded(size) and size not in self.joined_lengths else (0,):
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
