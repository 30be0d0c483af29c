"""Rules on the input sizes at which a model runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from onnx import ModelProto

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.offers import Offers, offers_for
from onnxfit.analysis.wording import Wording, bracketed, shapes_text
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.layouts import fits, transposition
from onnxfit.rules.registry import Stage, rule
from onnxfit.rules.subject import Subject
from onnxfit.rules.validity import undefined_settings
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.simplification import Condition
from shapeinf.conditions.smt import NoSizes
from shapeinf.conditions.summary import PlainRule
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.printing import Printer
from shapeinf.pairs import Requirement

_UNMET = "unmet"
"""One key for all the requirements of a node, as which fails first is a matter of chance."""


def _crop_before_convolutions(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.repair_layers import crop_before_convolutions

    return subject.edited(crop_before_convolutions)


@rule("shape-mismatch", Severity.ERROR, fix={Stage.PADS: _crop_before_convolutions})
def shape_mismatch(subject: Subject) -> Iterator[Finding]:
    """The model fails at every size, or at a size that the configuration requires.

    A node needs two dims to match, or an axis to be long enough, and that is not so. The finding gives both dims, the
    nodes that produced them, and the nearest sizes that work.

    If no size runs, the export or a later edit of the graph is at fault. Otherwise pad the input to a size that works,
    or change `shapes` and `dims` in the configuration. `--fix` writes a convolution's negative pads as a Slice.
    """
    explained = {setting.node.address for setting in undefined_settings(subject) if not setting.runs}
    findings = [subject.explained(finding) for finding in mismatches(subject.analysis)]
    for analysis in [] if findings else subject.required:
        findings += (
            subject.explained(_at_pinned_sizes(finding, analysis), analysis) for finding in mismatches(analysis)
        )
    left = unexplained(subject.analysis, findings)
    return (finding for finding in left if finding.node is None or finding.node.address not in explained)


def mismatches(analysis: Analysis) -> Iterator[Finding]:
    """Why the model runs at no size, or not at one that was asked for."""
    for conflict in analysis.inputs.conflicts:
        yield shape_mismatch.finding(None, str(conflict), _conflict_advice(analysis), key=conflict.key)
    if analysis.inputs.conflicts:
        return
    if analysis.faults:
        offers = offers_for(analysis)
        yield from (_mismatch(analysis, fault, offers) for fault in analysis.faults)
        return
    if analysis.failing_request is not None and (
        analysis.solution.broken_ranges or analysis.solution.all_conditions[0].truth is not False
    ):
        sizes = analysis.failing_request
        fault = next(
            requirement
            for requirement in analysis.solution.on_inputs
            if substitute(requirement.condition, sizes) is False
        )
        finding = _mismatch(analysis, fault, offers_for(analysis), sizes)
        where = f"{shapes_text(analysis.input_shapes(sizes))} is within the range and does not run"
        yield replace(finding, message=f"{where}: {finding.message}")
    elif analysis.solution.example is NoSizes.NONE_EXIST:
        last, *earlier = analysis.solution.first_impossible()
        rivals = [f"{rival.node} needs {Printer()(rival.condition)}" for rival in earlier[-3:]]
        with analysis.printer.recording() as names:
            details, message = (
                (*analysis.wording.origins(last), *rivals),
                f"no input size works: {analysis.wording.failure(last)}",
            )
        advice = "check that the dims are named as they should be, and export again"
        yield shape_mismatch.finding(last.node, message, advice, details, key=_UNMET, names=names)


def _conflict_advice(analysis: Analysis) -> str:
    """`unpin` is no help with another rank or layout."""
    for name, given in analysis.request.shapes.items():
        if (declared := analysis.inputs.names.declared.get(name)) is None:
            continue
        takes = f"'{name}' takes {bracketed(declared)}"
        if len(given) != len(declared):
            return takes + ("; add the batch axis" if fits([None, *given], declared) else "")
        if move := transposition(given, declared):
            return f"{takes}, which is {move.wanted}, and {bracketed(given)} looks like {move.given}"
    return "use the declared shape, or change it with `onnxfit unpin --shape`"


def _mismatch(analysis: Analysis, fault: Requirement, offers: Offers, sizes: Sizes | None = None) -> Finding:
    """`sizes` are those at which the fault arises, unless it does at all that the analysis allows."""
    from converter.passes.repair_layers import CONVOLUTIONS, has_negative_pads

    wording = Wording(analysis.printer, sizes)
    with analysis.printer.recording() as names:
        origins, message = wording.origins(fault), wording.failure(fault)
    needs = [f"the model {_verb(plain)} {Wording(Printer()).rule(plain)}" for plain in offers.broken_rules]
    needs += [offers.fit] if offers.fit else []
    finding = shape_mismatch.finding(fault.node, message, _advice(offers), origins + needs, key=_UNMET, names=names)
    if any(site.node is fault.node and has_negative_pads(site) for site in analysis.inference.sites(*CONVOLUTIONS)):
        return replace(finding, help="`onnxfit convert` crops with a Slice instead", fix=Fix.SAFE)
    return replace(finding, is_traced=True)


def _verb(condition: Condition) -> str:
    return "is only guaranteed to run where" if isinstance(condition, PlainRule) and not condition.is_exact else "needs"


def _advice(offers: Offers) -> str:
    if not offers.refused or offers.general.faults:
        if offers.general.request.values:
            return "try other input values; if these are right, fix the export"
        return "the fault is in the graph itself; fix the export"
    if not offers.nearest:
        return "choose other sizes"
    if offers.are_proved:
        return f"the nearest sizes that work are {offers}"
    return f"try {offers}; that meets the known conditions, but part of the model could not be checked"


def unexplained(analysis: Analysis, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Without those at a node that does not load, which would only say the same again."""
    refused = analysis.refused_nodes
    return (finding for finding in findings if finding.node is None or finding.node.address not in refused)


def _at_pinned_sizes(finding: Finding, analysis: Analysis) -> Finding:
    if not analysis.faults or finding.node is None:
        return finding
    sizes = shapes_text(analysis.input_shapes())
    return replace(finding, message=f"{sizes} does not run: {finding.message}", key=f"{_UNMET}: {sizes}")


@rule("dim-name-conflict", Severity.WARNING, in_lint=False)
def dim_name_conflict(analysis: Analysis) -> Iterator[Finding]:
    """Dims that have the same name in the file are pinned to different sizes.

    The operators may accept that, and the verdict depends only on them. But the shared name declares the dims equal,
    and onnxruntime relies on this when it reuses buffers. `onnxfit run` turns that reuse off.

    Give the dims different names in the export, or set `enable_mem_reuse = False` in your own sessions.
    """
    for name, sizes in analysis.inputs.pinned.items():
        if len(sizes) > 1:
            message = f"the dims named {name} are given different sizes: {', '.join(map(str, sizes))}"
            advice = "onnxruntime reuses buffers as if they were equal; rename one, or turn enable_mem_reuse off"
            yield dim_name_conflict.finding(None, message, advice, key=name)
