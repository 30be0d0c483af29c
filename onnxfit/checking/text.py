"""The check report as text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.offers import fit_offer
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.witness import witness
from onnxfit.analysis.wording import dim_places, is_far_limit, shapes_text
from onnxfit.checking.report import Assessment
from onnxfit.checking.words import (
    case_advice,
    case_headlines,
    causes,
    given_rows,
    headline,
    output_row,
    rounded_outputs,
    tensor_row,
)
from onnxfit.findings import Finding
from onnxfit.terminal import COLOURS, bold, columns, paragraphs, plain
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.size_sets import Pattern
from shapeinf.conditions.summary import PlainRule
from shapeinf.pairs import Requirement

# What keeps the report to one screen without --all.
_MAX_ROWS = 6
_MAX_TRACED = 3
_MAX_RULES = 8


def check_text(assessment: Assessment, everything: bool = False, name: str | None = None) -> str:
    """`name` is that of the file, for a model that is yet to be written."""
    analysis = assessment.analysis
    graph, name = analysis.model.proto.graph, name or analysis.model.name
    sections: dict[str, Iterable[str]] = {
        "inputs": analysis.inputs.values,
        "outputs": [output.name for output in graph.output],
    }
    if everything:
        sections["tensors"] = [name for node in graph.node for name in node.output if name]
    with analysis.printer.recording() as names:
        tables = [
            line for title, rows in sections.items() for line in _table(assessment, title, list(rows), everything)
        ]
        verdict = list(_verdict(assessment, everything))
    if given := given_rows(analysis):
        tables += ["given", *columns(given, "  ")]
    blocks = [tables, *(finding_lines(finding, name) for finding in assessment.findings), verdict]
    if legend := analysis.printer.legend(names.union(*(finding.names for finding in assessment.findings))):
        blocks.append(["where", *(f"  {plain(line)}" for line in legend)])
    return f"{bold(name or 'model')}\n{paragraphs(blocks)}"


def finding_lines(finding: Finding, file: str | None) -> list[str]:
    where = [
        part
        for part in (file, finding.node and f"node {finding.node}", finding.source and f"from {finding.source}")
        if part
    ]
    return [
        f"{bold(f'{finding.severity}[{finding.rule}]', COLOURS[finding.severity])}: {plain(finding.message)}",
        *([f"  --> {plain(', '.join(where))}"] if where else []),
        *(f"   |  {plain(line)}" for line in finding.details),
        f"   = help: {plain(finding.help)}",
    ]


def _table(assessment: Assessment, title: str, names: list[str], everything: bool) -> list[str]:
    shown = names if everything or len(names) <= _MAX_ROWS else names[: _MAX_ROWS - 1]
    rest = [f"  and {len(names) - len(shown)} more (--all lists them)"] if len(shown) < len(names) else []
    row = partial(output_row, assessment) if title == "outputs" else partial(tensor_row, assessment.analysis)
    roundings = islice(rounded_outputs(assessment), _MAX_TRACED) if title == "outputs" else ()
    return [title, *columns(map(row, shown), "  "), *rest, *(f"  note: {plain(line)}" for line in roundings)]


def _verdict(assessment: Assessment, everything: bool) -> Iterator[str]:
    summary, conditions = headline(assessment)
    yield f"{bold(assessment.verdict, COLOURS[assessment.verdict])}: {plain(summary)}"
    yield from _conditions(assessment, conditions, everything)
    is_open = conditions or assessment.analysis.request == SizeRequest()
    if is_open and assessment.verdict in ("ok", "conditional", "frozen") and (offer := fit_offer(assessment.analysis)):
        yield f"  help: {plain(offer)}"
    for label, case, summary, conditions in case_headlines(assessment):
        with case.analysis.printer.recording() as names:
            lines = list(_conditions(case, conditions, everything))
        legend = case.analysis.printer.legend(names.union(*(error.names for error in case.errors[:1])))
        yield f"  {bold(label)}: {plain(summary)}"
        yield from (f"  {line}" for line in (*lines, *(f"  where {plain(line)}" for line in legend)))
    if advice := case_advice(assessment):
        yield f"  help: {plain(advice)}"


def _conditions(assessment: Assessment, conditions: list[PlainRule], everything: bool) -> Iterator[str]:
    analysis = assessment.analysis
    far = [condition for condition in conditions if _is_far_limit(condition)]
    near = [condition for condition in conditions if condition not in far] or far
    shown = near if everything or len(near) <= _MAX_RULES else near[: _MAX_RULES - 1]
    traced: set[Requirement] = set()
    for condition in shown:
        places = ", ".join(dim_places(analysis.inference, condition.symbols))
        yield f"  {bold(analysis.wording.rule(condition))}{f'  ({plain(places)})' if places else ''}"
        if not everything and (cause := condition.requirements[0]) in traced:
            yield f"      {plain(cause.node)}, as above"
            continue
        traced.add(condition.requirements[0])
        yield from (
            f"      {plain(line)}" for line in _causes(analysis, condition, everything, len(near) <= _MAX_TRACED)
        )
    if len(shown) < len(near):
        yield f"  and {len(near) - len(shown)} more (--all lists them)"
    if near is not far and far:
        yield f"  Limits far beyond any real input: {plain(', '.join(map(analysis.wording.rule, far)))}"
    yield from _other_sizes(assessment, everything) if conditions else ()
    if conditions:
        runs = "may run at" if assessment.gaps or assessment.misled else "runs at"
        witnesses = ((runs, analysis.example), ("fails at", analysis.counterexample))
        yield from columns((label, _shapes(analysis, sizes, everything)) for label, sizes in witnesses if sizes)


def _is_far_limit(condition: PlainRule) -> bool:
    pattern = condition.sizes.patterns[0] if condition.sizes else Pattern()
    return pattern == Pattern(high=pattern.high) and is_far_limit(pattern.high or 0)


def _other_sizes(assessment: Assessment, everything: bool) -> Iterator[str]:
    """What runs although the plain rules leave it out."""
    wording = assessment.analysis.wording
    if all(rule.is_exact for rule in assessment.rules):
        if not assessment.gaps and (irregular := wording.irregular_sizes(assessment.conditions)):
            yield f"  {plain(irregular)}"
    elif everything:
        yield "  Some other sizes may happen to run too. The exact conditions are"
        yield from (f"    {plain(wording.expression(condition))}" for condition in assessment.conditions)
    else:
        yield "  Some other sizes may happen to run too; --all gives the exact conditions"


def _shapes(analysis: Analysis, sizes: Sizes, everything: bool) -> str:
    if len(analysis.inputs.values) > _MAX_TRACED and not everything:
        return ", ".join(f"{symbol.name} = {size}" for symbol, size in sizes.items())
    return shapes_text(analysis.input_shapes(sizes))


def _causes(analysis: Analysis, condition: PlainRule, everything: bool, with_origins: bool) -> Iterator[str]:
    found = causes(condition)
    if not (condition.is_exact or everything) and (lines := list(witness(analysis, condition))):
        more = f" and {len(found) - 1} more" if len(found) > 1 else ""
        yield f"{found[0].node}{more}, {lines[0]}"
        yield from (f"  {line}" for line in lines[1:] if with_origins)
        return
    for cause in found if everything else found[:1]:
        more = f" and {len(found) - 1} more" if len(found) > 1 and not everything else ""
        yield f"{cause.node}{more}: {cause.reason}"
        if with_origins or everything:
            yield from (f"  {line}" for line in analysis.wording.origins(cause))
