"""Walking back from an operand to the nodes that computed it."""

from __future__ import annotations

from collections.abc import Iterator

from shapeinf.sites import Site

_REARRANGING = ("Cast", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")


def upstream(site: Site, operand: int, operator: str, through: tuple[str, ...]) -> Iterator[Site]:
    """The nearest nodes of an operator, behind those that only move elements and the binary ones in `through`."""
    pending, seen = [site.producer(operand)], set()
    while pending:
        step = pending.pop()
        if step is None or step in seen:
            continue
        seen.add(step)
        if step.operator == operator:
            yield step
        elif step.operator in through:
            pending += [step.producer(1), step.producer(0)]
        elif step.operator in _REARRANGING:
            pending.append(step.producer(0))
