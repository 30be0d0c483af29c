"""The check report as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import click

from onnxfit.checking.analysis import Analysis
from onnxfit.checking.report import Assessment
from onnxfit.checking.wording import bracketed, shapes_text
from onnxfit.findings import Finding
from onnxfit.reports.terminal import COLOURS, bold, columns, paragraphs, plain
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.simplification import Condition
from shapeinf.engine.values import OptionalValue, Tensor, dtype_name

# What keeps the report to one screen without --all.
_MAX_ROWS = 6
_MAX_TRACED = 3


def check_text(assessment: Assessment, everything: bool = False) -> str:
    analysis = assessment.analysis
    graph = analysis.model.proto.graph
    sections: dict[str, Iterable[str]] = {
        "inputs": analysis.inputs.values,
        "outputs": [each.name for each in graph.output],
    }
    if everything:
        sections["tensors"] = [name for node in graph.node for name in node.output if name]
    tables = [line for title, names in sections.items() for line in _table(analysis, title, list(names), everything)]
    verdict = list(_verdict(assessment, everything))
    findings = [finding_lines(each, analysis.model.name) for each in assessment.findings]
    legend = _legend(analysis, [*tables, *verdict, *(line for lines in findings for line in lines)])
    return paragraphs([[bold(analysis.model.name or "model"), *tables], *findings, verdict, legend])


def finding_lines(finding: Finding, file: str | None) -> list[str]:
    where = [
        each
        for each in (file, finding.node and f"node {finding.node}", finding.source and f"from {finding.source}")
        if each
    ]
    return [
        f"{bold(f'{finding.severity}[{finding.rule}]', COLOURS[finding.severity])}: {plain(finding.message)}",
        *([f"  --> {plain(', '.join(where))}"] if where else []),
        *(f"   |  {plain(line)}" for line in finding.details),
        f"   = help: {plain(finding.help)}",
    ]


def _table(analysis: Analysis, title: str, names: list[str], everything: bool) -> list[str]:
    shown = names if everything or len(names) <= _MAX_ROWS else names[: _MAX_ROWS - 1]
    rows = []
    for name in shown:
        value = analysis.inference.scope.values[name]
        if isinstance(value, Tensor):
            shape = analysis.shape_of(value)
            rows.append((name, dtype_name(value.dtype) or "?", "unknown" if shape is None else bracketed(shape)))
        else:
            rows.append((name, "optional" if isinstance(value, OptionalValue) else "sequence", ""))
    rest = [f"  and {len(names) - len(shown)} more (--all lists them)"] if len(shown) < len(names) else []
    return [title, *columns(rows, "  "), *rest]


def _verdict(assessment: Assessment, everything: bool) -> Iterator[str]:
    analysis, conditions = assessment.analysis, assessment.conditions
    is_asked = analysis.request.pins_sizes or analysis.request.ranges
    scope = (
        "every size in the range"
        if analysis.request.ranges
        else "every size"
        if analysis.inputs.symbols
        else "this size"
    )
    summary = {
        "ok": f"it runs at {scope}",
        "conditional": "it runs only where",
        "error": "it does not run at every size that was asked for" if is_asked else "it runs at no size",
        "unknown": "not all of it could be judged",
    }[assessment.verdict]
    if assessment.verdict == "error" and not analysis.request.ranges:
        summary, conditions = "it does not run at this size" if is_asked else summary, []
    needs = "; it needs" if conditions and assessment.verdict != "conditional" else ""
    yield f"{bold(assessment.verdict, COLOURS[assessment.verdict])}: {summary}{needs}"
    for condition in conditions:
        yield f"  {bold(analysis.wording.rule(condition))}"
        yield from (
            f"      {plain(line)}" for line in _causes(analysis, condition, everything, len(conditions) <= _MAX_TRACED)
        )
    if strays := analysis.wording.strays(conditions):
        yield f"  {plain(strays)}"
    if conditions:
        witnesses = (("runs at", analysis.example), ("fails at", analysis.counterexample))
        yield from columns((label, _shapes(analysis, sizes, everything)) for label, sizes in witnesses if sizes)


def _shapes(analysis: Analysis, sizes: Sizes, everything: bool) -> str:
    if len(analysis.inputs.values) > _MAX_TRACED and not everything:
        return ", ".join(f"{symbol.name} = {size}" for symbol, size in sizes.items())
    return shapes_text(analysis.input_shapes(sizes))


def _causes(analysis: Analysis, condition: Condition, everything: bool, with_origins: bool) -> Iterator[str]:
    by_node = {each.node: each for each in reversed(condition.requirements)}
    nodes = list(dict.fromkeys(each.node for each in condition.requirements))
    for node in nodes if everything else nodes[:1]:
        more = f" and {len(nodes) - 1} more" if len(nodes) > 1 and not everything else ""
        yield f"{node}{more}: {by_node[node].reason}"
        if with_origins or everything:
            yield from (f"  {line}" for line in analysis.wording.origins(by_node[node]))


def _legend(analysis: Analysis, lines: list[str]) -> list[str]:
    """The meaning of each made-up name that the report uses."""
    printer = analysis.printer
    used = set(re.findall(r"\w+", " ".join(map(click.unstyle, lines))))
    for name, definition in reversed(printer.definitions.items()):
        used |= set(re.findall(r"\w+", definition)) if name in used else set()
    rows = [f"{name} = {definition}" for name, definition in printer.definitions.items() if name in used]
    rows += [
        f"{name} depends on the data at {symbol.name}" for name, symbol in printer.data_symbols.items() if name in used
    ]
    return ["where", *(f"  {plain(row)}" for row in rows)] if rows else []
