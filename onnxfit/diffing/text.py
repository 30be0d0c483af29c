"""The report for a terminal."""

from __future__ import annotations

from onnxfit.diffing.report import DiffReport
from onnxfit.diffing.words import MEANINGS, statements, tables
from onnxfit.terminal import COLOURS, bold, columns, paragraphs, plain

_COLOURS = COLOURS | {"compatible": COLOURS["ok"], "breaking": COLOURS["error"]}


def diff_text(report: DiffReport) -> str:
    differences = [f"{bold(impact, _COLOURS[impact])}: {plain(words)}" for impact, words in statements(report)]
    blocks = (
        [bold(table.title), *columns(filter(None, [table.heading, *table.rows]), "  ")] for table in tables(report)
    )
    verdict = f"{bold(report.verdict, _COLOURS[report.verdict])}: {MEANINGS[report.verdict]}"
    return paragraphs([differences, *blocks, [verdict]])
