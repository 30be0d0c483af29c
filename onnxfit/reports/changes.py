"""What a conversion changed, as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from converter import Change
from onnxfit.reports.terminal import COLOURS, bold, plain


def change_lines(changes: Sequence[Change]) -> Iterator[str]:
    for change in changes:
        yield f"{bold(change.node or 'model')}: {plain(change.before)} -> {plain(change.after)}"
        yield f"  why: {plain(change.reason)}"
        yield from (f"  {bold('note', COLOURS['warning'])}: {plain(note)}" for note in change.notes)
