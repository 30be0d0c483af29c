"""Following values across the borders of subgraphs and functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shapeinf.sites import Body, Site
from shapeinf.values import Tensor


class Flow(NamedTuple):
    """A value, under the name that it has where it is made."""

    body: Body
    name: str

    @staticmethod
    def at(body: Body, name: str) -> Flow:
        """A function's inputs and outputs are only other names for values."""
        while True:
            owner, maker = body.owner, body.producer(name)
            if body.outer and not body.defines(name):
                body = body.outer
            elif owner and owner.is_function_call and name in body.input_names:
                body, name = owner.body, owner.input_name(body.input_names.index(name))
            elif maker and maker.is_function_call:
                (body,) = maker.bodies.values()
                name = body.output_names[maker.node.outputs.index(name)]
            else:
                return Flow(body, name)

    @property
    def tensor(self) -> Tensor | None:
        return self.body.tensor(self.name)

    @property
    def dtype(self) -> int:
        return tensor.dtype if (tensor := self.tensor) else 0

    @property
    def maker(self) -> Site | None:
        return self.body.producer(self.name)

    def handed_over_from(self) -> Iterator[Flow]:
        """What an If, a Loop or a Scan passes on as this value. Each lines up its lists from their ends."""
        owner, maker = self.body.owner, self.maker
        if maker:
            place = maker.node.outputs.index(self.name) - len(maker.node.outputs)
            for inner in maker.bodies.values():
                yield from (Flow.at(inner, name) for name in inner.output_names[place:][:1])
        elif owner and self.name in self.body.input_names:
            place = self.body.input_names.index(self.name) - len(self.body.input_names)
            yield from (Flow.at(owner.body, name) for name in owner.node.inputs[place:][:1] if name)


class Dataflow:
    """A model's nodes as one graph, as if its functions were written out."""

    def __init__(self, graph: Body) -> None:
        self.graph = graph
        self.sites = [site for site in _inner_first(graph) if not site.is_function_call]
        """In the order in which they finish."""
        self.inputs = {site: _flows(site.body, site.node.inputs) for site in self.sites}
        self.outputs = {site: _flows(site.body, site.node.outputs) for site in self.sites}
        """Both by position."""
        self.readers: dict[Flow, list[Site]] = defaultdict(list)
        for site, flows in self.inputs.items():
            for flow in dict.fromkeys(flows.values()):
                self.readers[flow].append(site)

    def is_square(self, site: Site) -> bool:
        """Whether a node squares its first input, and perhaps sums that."""
        if site.operator == "Mul":
            return len(set(self.inputs[site].values())) == 1
        return site.operator == "ReduceSumSquare" or (site.operator == "Pow" and site.numbers(1) == [2])


def _flows(body: Body, names: Sequence[str]) -> dict[int, Flow]:
    return {place: Flow.at(body, name) for place, name in enumerate(names) if not body.is_omitted(name)}


def _inner_first(body: Body) -> Iterator[Site]:
    for site in body.sites:
        for inner in site.bodies.values():
            yield from _inner_first(inner)
        yield site
