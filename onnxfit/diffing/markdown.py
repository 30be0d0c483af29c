"""The report for a pull request's summary."""

from __future__ import annotations

import re
from collections.abc import Iterator

from onnxfit.diffing.report import DiffReport
from onnxfit.diffing.words import MEANINGS, Table, statements, tables
from onnxfit.terminal import paragraphs, plain

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def diff_markdown(report: DiffReport) -> str:
    title = f"### {escaped(report.names[1] or 'The model')}: {report.verdict}"
    differences = [f"- **{impact}**: {escaped(words)}" for impact, words in statements(report)]
    blocks = (block for table in tables(report) for block in _blocks(table))
    return paragraphs([[title], [f"{MEANINGS[report.verdict].capitalize()}."], differences, *blocks])


def escaped(text: str) -> str:
    """Text that stays text: no markup, HTML or link. GitHub finds mentions after escapes, so a joiner parts those."""
    return _MARKUP.sub(lambda mark: f"\\{mark[0]}" + "&#8288;" * (mark[0] in "@#"), plain(text))


def _blocks(table: Table) -> Iterator[list[str]]:
    yield [f"**{escaped(table.title[0].upper() + table.title[1:])}**"]
    if table.heading:
        heading, *rows = (f"| {' | '.join(map(escaped, row))} |" for row in (table.heading, *table.rows))
        yield [heading, "|---" * len(table.heading) + "|", *rows]
    else:
        yield [f"- {': '.join(map(escaped, row))}" for row in table.rows]
