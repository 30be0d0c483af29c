"""Text for a terminal. What comes from a model passes through `plain`, so it cannot move the cursor."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import click
from rich.cells import cell_len

COLOURS = {
    "ok": "green",
    "conditional": "yellow",
    "frozen": "yellow",
    "unknown": "cyan",
    "error": "red",
    "warning": "yellow",
    "note": "cyan",
}
# GitHub's runner obeys a line that starts with ::, and like Azure's one that holds ##[ or ##vso[ anywhere.
_CI_COMMAND = re.compile(r"^\s*::|##(?:vso)?\[")


def plain(text: object) -> str:
    """Text with its control and formatting characters, and the start of a CI command, written as escapes."""
    text = _CI_COMMAND.sub(lambda start: rf"{start[0][:-1]}\x{ord(start[0][-1]):x}", str(text))
    return (
        text
        if text.isprintable()
        else "".join(character if _is_text(character) else ascii(character)[1:-1] for character in text)
    )


def as_json(document: object) -> str:
    """Only a string can hold ##, and no line starts with a string's own text."""
    return json.dumps(document, indent=2).replace("##", r"#\u0023")


def _is_text(character: str) -> bool:
    """Wide and unbreakable spaces are text, and so are the joiners that Persian and Indic scripts are spelt with."""
    return character.isprintable() or unicodedata.category(character) == "Zs" or character in "\u200c\u200d"


def bold(text: object, colour: str | None = None) -> str:
    return click.style(plain(text), fg=colour, bold=True)


def columns(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    """Aligned rows. Nothing is wrapped or cut, so that a name can be searched for."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [min(max(map(cell_len, column)), 60) for column in zip_longest(*cells, fillvalue="")]
    return [
        indent
        + "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)).rstrip()
        for row in cells
    ]


def paragraphs(blocks: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)
