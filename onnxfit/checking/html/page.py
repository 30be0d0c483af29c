"""The check report as one HTML page that needs no other file and no network."""

from __future__ import annotations

import base64
import hashlib
from dataclasses import replace
from importlib import resources
from pathlib import PurePath
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import dims_at_fault, shapes_text
from onnxfit.checking.cost_text import formula_lines
from onnxfit.checking.html.case_data import CaseData
from onnxfit.checking.html.data import PageData
from onnxfit.checking.html.sampling import sampling_nodes
from onnxfit.checking.report import Assessment
from onnxfit.checking.words import (
    THIS_SIZE,
    case_advice,
    case_headlines,
    causes,
    given_rows,
    headline,
    output_row,
    rounded_outputs,
    tensor_row,
)
from onnxfit.findings import Finding, without_folder
from onnxfit.rules.tracing import frozen_dynamic_dim
from onnxfit.terminal import plain
from shapeinf.conditions.simplification import Condition
from shapeinf.dims.expr import symbols_of

# They become one module, so each may use what those before it define.
_SCRIPTS = (
    "dom.js",
    "formulas.js",
    "spans.js",
    "sizes.js",
    "boxes.js",
    "painter.js",
    "picture.js",
    "trace.js",
    "cost.js",
    "tensors.js",
    "main.js",
)


class _Rule(NamedTuple):
    text: str
    nodes: list[str]
    reason: str
    origins: list[tuple[str, str]]
    """The two dims at the first node, and where each came from."""
    legend: list[str]


class _Case(NamedTuple):
    label: str
    empty: list[str]
    rules: list[_Rule]
    irregular_sizes: str | None
    cost_formulas: list[str]


def check_html(assessment: Assessment, cost: bool = False) -> str:
    asked = assessment.analysis
    free = asked.free
    page = PageData(assessment, cost)
    # The boxes can move on to another size, so what is said of this one names it.
    size = _pinned_size(asked.request)
    summary, conditions = headline(assessment, size or THIS_SIZE)
    cases = [
        f"{label}: {words} {', '.join(map(case.analysis.wording.rule, needed))}"
        for label, case, words, needed in case_headlines(assessment, size or THIS_SIZE)
    ]
    with asked.printer.recording() as names:
        sections = {
            "Inputs": [tensor_row(asked, name) for name in asked.inputs.values],
            "Outputs": [output_row(assessment, output.name) for output in asked.model.proto.graph.output],
        }
        needs = [asked.wording.rule(condition) for condition in conditions]
    findings = [_without_code(finding, asked) for finding in assessment.findings]
    data = page.to_dict()
    style, script = _asset("report.css"), Markup("\n").join(map(_asset, _SCRIPTS))
    html = _template().render(
        title=PurePath(asked.model.name or "model").name,
        verdict=assessment.verdict,
        frozen=[finding for finding in findings if finding.rule == frozen_dynamic_dim.name],
        summary=summary,
        size=size,
        advice=case_advice(assessment),
        needs=[*needs, *cases],
        sections=sections,
        roundings=list(rounded_outputs(assessment)),
        given=given_rows(asked),
        top_legend=asked.printer.legend(names.union(*(finding.names for finding in assessment.findings))),
        findings=findings,
        cases=[_case(case) for case in page.cases],
        steering=sorted({symbol.name for case in page.cases for symbol in symbols_of(case.analysis.given)}),
        cost=cost,
        curve_dim=_curve_dim(page.cases),
        tensor_legend=asked.printer.legend({*asked.printer.definitions, *asked.printer.data_symbols}),
        sampling=sampling_nodes(free),
        data=data,
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'",
    )
    # In ASCII the page survives a shell that redirects it in another encoding.
    return html.encode("ascii", "xmlcharrefreplace").decode()


def _pinned_size(request: SizeRequest) -> str:
    parts = [shapes_text(request.shapes), *(f"{name} = {size}" for name, size in request.pinned_dims.items())]
    return ", ".join(filter(None, parts)) if request.pins_sizes else ""


def _without_code(finding: Finding, analysis: Analysis) -> Finding:
    """People pass the page on, so it does not quote the line behind an assumption."""
    details = finding.details
    for assumption in analysis.assumptions.entries:
        if assumption.code:
            details = tuple(line.removesuffix(f": {assumption.code}") for line in details)
    return replace(finding, details=details)


def _case(case: CaseData) -> _Case:
    analysis, conditions = case.analysis, case.conditions
    return _Case(
        case.label,
        case.empty,
        [_rule(analysis, rule) for rule in case.plain_rules],
        analysis.wording.irregular_sizes(conditions),
        list(formula_lines(case.cost, everything=True)) if case.cost and case.cost.sizes else [],
    )


def _curve_dim(cases: list[CaseData]) -> str | None:
    """The longest of the dims on which the multiply-adds depend."""
    costs = [case.cost for case in cases if case.cost]
    dims = [
        (any(dim in symbols_of(count) for count in cost.formulas.macs.values()), size, dim.name)
        for cost in costs
        for dim, size in cost.sizes.items()
    ]
    return max(dims)[-1] if dims else None


def _rule(analysis: Analysis, condition: Condition) -> _Rule:
    wording, found = analysis.wording, causes(condition)
    with analysis.printer.recording() as names:
        origins = [(wording.dim(dim), wording.origin(dim)) for dim in dims_at_fault(found[0])]
        text = wording.rule(condition)
    return _Rule(text, [str(cause.node) for cause in found], found[0].reason, origins, analysis.printer.legend(names))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("onnxfit.checking.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else plain(value),
    )
    environment.filters["without_folder"] = without_folder
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html")


def _asset(name: str) -> Markup:
    return Markup((resources.files("onnxfit.checking.html") / "templates" / name).read_text("ascii"))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
