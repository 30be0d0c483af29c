"""What a conversion changed, as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from converter import Change
from onnxfit.editing.converting import Unfixed
from onnxfit.terminal import COLOURS, bold, plain


def change_lines(changes: Sequence[Change]) -> Iterator[str]:
    for change in changes:
        yield f"{bold(change.node or 'model')}: {plain(change.before)} -> {plain(change.after)}"
        yield f"  why: {plain(change.reason)}"
        yield from (f"  {bold('note', COLOURS['warning'])}: {plain(note)}" for note in change.notes)


def warning_lines(unresolved: Mapping[str, Unfixed]) -> Iterator[str]:
    for reason, ((first, *others), advice) in unresolved.items():
        yield f"{bold('warning', COLOURS['warning'])}: {plain(reason)}"
        yield f"  at: {plain(first)}" + (f" and {len(others)} more" if others else "")
        yield f"  help: {plain(advice)}"
