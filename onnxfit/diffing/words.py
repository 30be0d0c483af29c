"""The report's tables, as plain cells that the terminal and Markdown lay out in their own ways."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from onnxfit.analysis.wording import shapes_text
from onnxfit.checking.cost_text import scaled
from onnxfit.diffing.report import DiffReport
from onnxfit.diffing.sizes import located
from onnxfit.verifying.report import Verification
from onnxfit.verifying.text import worst_figures

MEANINGS = {
    "compatible": "the new model runs every size that the old one did, with the same output shapes",
    "breaking": "the new model cannot replace the old one",
    "unknown": "nothing is known to break, but not all could be proved",
}
_MOST_ALIKE = 8


class Table(NamedTuple):
    title: str
    rows: list[list[str]]
    heading: list[str] | None = None


def statements(report: DiffReport) -> Iterator[tuple[str, str]]:
    """Each difference's impact and words. A model can have hundreds of inputs, so a long run of one kind is cut."""
    totals, seen = Counter(difference.kind for difference in report.differences), Counter[str]()
    for difference in report.differences:
        seen[difference.kind] += 1
        if seen[difference.kind] <= _MOST_ALIKE:
            yield difference.impact, difference.message
        elif seen[difference.kind] == _MOST_ALIKE + 1:
            yield difference.impact, f"and {totals[difference.kind] - _MOST_ALIKE} more like that; the JSON lists all"


def tables(report: DiffReport) -> list[Table]:
    operators = [[label, ", ".join(names)] for label, names in _operators(report) if names]
    findings = [
        [label, f"{finding.severity}[{finding.rule}]", located(finding)]
        for label, found in (("new", report.new_findings), ("gone", report.gone_findings))
        for finding in found
    ]
    found = [
        Table(_cost_title(report), list(_figures(report)), ["", "old", "new", ""]),
        Table("operators", operators),
        Table(f"findings for {report.target}", findings),
        Table("how far the values moved, at worst", _moves(report.verification) if report.verification else []),
    ]
    return [table for table in found if table.rows]


def _operators(report: DiffReport) -> list[tuple[str, list[str]]]:
    return [("new", report.new_operators), ("gone", report.gone_operators)]


def _cost_title(report: DiffReport) -> str:
    old, new = (shapes_text(facts.cost_at or {}) for facts in (report.old, report.new))
    if old and new and old != new:
        return f"the old model at {old}, and the new one at {new}"
    return f"at {old or new}" if old or new else "the files"


def _figures(report: DiffReport) -> Iterator[list[str]]:
    old, new = report.old, report.new
    for label, unit, before, after in (
        ("multiply-adds", "", old.macs, new.macs),
        ("weights", "B", old.weight_bytes, new.weight_bytes),
        ("peak live tensors", "B", old.peak_live_bytes, new.peak_live_bytes),
    ):
        change = f"{after / before - 1:+.1%}" if before and after is not None and after != before else ""
        yield [label, *("not counted" if count is None else scaled(count, unit) for count in (before, after)), change]
    yield ["nodes", *(str(sum(facts.operators.values())) for facts in (old, new)), ""]
    for domain in old.opsets | new.opsets:
        label = "opset" if domain == "ai.onnx" else f"opset of {domain}"
        yield [label, *(str(facts.opsets.get(domain, "none")) for facts in (old, new)), ""]
    yield ["IR version", str(old.ir_version), str(new.ir_version), ""]


def _moves(verification: Verification) -> list[list[str]]:
    rows = [[name, ", ".join(figures)] for name, *figures in worst_figures(verification.runs)]
    comparisons = (comparison for run in verification.runs for comparison in run.comparisons)
    faults = {f"output {found.name}": found.difference for found in comparisons if found.difference.figures.rms is None}
    rows += [[name, difference.fault or "the same"] for name, difference in faults.items()]
    omissions = [*verification.omissions, *(omission for run in verification.runs for omission in run.omissions)]
    omissions += [] if rows else verification.skipped[:1]
    return rows + [["not compared", f"{omission.what}; {omission.why}"] for omission in dict.fromkeys(omissions)]
