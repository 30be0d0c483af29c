"""Every tensor of a model as a row of the page's table: in branches, loops and functions too, and the weights."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from shapeinf.graph.nodes import Address, Node
from shapeinf.sites import Body

TensorKey: TypeAlias = tuple[Address, str]
"""The place of a body, and a name in it. It is the same in every inference of a model."""


class Listed(NamedTuple):
    body: Body
    name: str
    maker: Node | str
    needs: Node | None = None
    """The node that must be reached for it to exist. Inputs and weights have none."""


def listed_tensors(graph: Body) -> dict[TensorKey, Listed]:
    """In the order in which they come to be, and then the weights."""
    computed, weights = list[tuple[TensorKey, Listed]](), list[tuple[TensorKey, Listed]]()
    for key, tensor in _tensors(graph, ()):
        (weights if tensor.maker == "weight" else computed).append((key, tensor))
    return dict(computed + weights)


def _tensors(body: Body, place: Address) -> Iterator[tuple[TensorKey, Listed]]:
    owner = body.owner.node if body.owner else None
    made = {name for site in body.sites for name in site.node.outputs}
    constants = set(body.constant_names)
    for name in (name for name in body.values if name not in made):
        maker = "weight" if name in constants else f"input of {owner}" if owner else "input"
        yield (place, name), Listed(body, name, maker, None if name in constants else owner)
    for site in body.sites:
        for label, inner in site.bodies.items():
            yield from _tensors(inner, (*site.node.address, label))
        for name in filter(body.defines, filter(None, site.node.outputs)):
            yield (place, name), Listed(body, name, site.node, site.node)
