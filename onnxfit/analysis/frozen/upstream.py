"""Walking back from an operand to the nodes that computed it."""

from __future__ import annotations

from collections.abc import Iterator

from shapeinf.graph.order import reachable
from shapeinf.sites import Site

_REARRANGING = ("Cast", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")


def upstream(site: Site, operand: int, operator: str, through: tuple[str, ...]) -> Iterator[Site]:
    """The nearest nodes of an operator, behind those that only move elements and the binary ones in `through`."""

    def behind(step: Site) -> Iterator[Site]:
        positions = (1, 0) if step.operator in through else (0,) if step.operator in _REARRANGING else ()
        return filter(None, map(step.producer, () if step.operator == operator else positions))

    return (step for step in reachable(filter(None, [site.producer(operand)]), behind) if step.operator == operator)
