"""Spell an Einsum's equation without capitals."""

from __future__ import annotations

from string import ascii_lowercase

from converter.graph.opsets.operations import Operation
from converter.graph.opsets.writer import Rewritten, Writer


def in_small_letters(w: Writer, op: Operation) -> Rewritten:
    """The letters keep their order, as that orders the axes of an output which the equation leaves out."""
    letters = "".join(sorted(set(filter(str.isalpha, op["equation"]))))
    return op.with_attributes(
        equation=op["equation"].translate(str.maketrans(letters, ascii_lowercase[: len(letters)]))
    )
