"""Rules on what could not be judged, or only under an assumption."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.wording import counted
from onnxfit.findings import Finding, Severity
from onnxfit.rules.foreign import is_foreign
from onnxfit.rules.registry import rule
from onnxfit.rules.subject import Subject
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.expr import Source, sources_of, symbols_of
from shapeinf.gaps import Gap, GapKind
from shapeinf.graph.nodes import Node

# What can keep a requirement from being settled, and what to do about it. The first that applies is named.
_DOUBTS = {
    Source.UNKNOWN: (
        "values of {name} that could not be inferred",
        "if they are in a weights file, put it in the model's folder",
    ),
    Source.FED: ("the value of the input '{name}'", "give it a value with --value {name}=..."),
    Source.DATA: ("the data that reaches {name}", "only a run with real data can tell"),
    Source.POSITION: ("positions that follow no simple rule", "pin the sizes with --dim to check every position"),
    Source.ITERATION: ("the loop iteration", "pin the sizes with --dim to check every iteration"),
}


@rule("unchecked-operator", Severity.NOTE)
def unchecked_operator(subject: Subject) -> Iterator[Finding]:
    """An operator has no shape rule, so the nodes after it are not checked.

    Its output shapes are unknown, and onnxfit does not guess. The nodes downstream may have faults that are not
    reported.

    Register a rule for your own operator with `shapeinf.shape_rule`. Nodes that `unportable-node` reports are not
    reported again here.
    """
    return (
        finding for finding in unchecked_operators(subject.analysis) if not (finding.node and is_foreign(finding.node))
    )


def unchecked_operators(analysis: Analysis) -> Iterator[Finding]:
    by_operator: dict[str, list[Gap]] = defaultdict(list)
    for gap in analysis.inference.trail.gaps:
        if gap.kind is GapKind.NO_RULE and gap.node:
            by_operator[gap.node.operator].append(gap)
    for first, *others in by_operator.values():
        from converter.sampling.readers import reader_for

        assert first.node is not None
        more = f" ({len(others) + 1} nodes)" if others else ""
        advice = (
            "`onnxfit convert` replaces it" if reader_for(first.node.proto) else "register one with shapeinf.shape_rule"
        )
        message = f"{first.reason}{more}, so its outputs are unknown"
        yield unchecked_operator.finding(first.node, message, advice, key="no-shape-rule")


@rule("undecided", Severity.NOTE)
def undecided(subject: Subject) -> Iterator[Finding]:
    """onnxfit cannot tell whether the model runs at the sizes that the configuration requires.

    The answer depends on something that is not in the file: the value of an input, the data, or a constant in a missing
    weights file. Models without required sizes are not reported.

    Give small inputs a value with `values` in the configuration, or narrow the range. To fail CI unless the sizes are
    proved, raise this rule's severity.
    """
    doubts = (
        doubt for analysis in subject.required for doubt in (*open_questions(analysis), *data_dependent(analysis))
    )
    for finding in {doubt.message: doubt for doubt in doubts}.values():
        advice = "try `values` or a narrower range in the configuration; otherwise only a run can tell"
        yield undecided.finding(finding.node, finding.message, advice, key="required-sizes")


def open_questions(analysis: Analysis) -> Iterator[Finding]:
    """What could not be judged, besides unknown operators. Any of these makes the verdict unknown."""
    trail, solution = analysis.inference.trail, analysis.solution
    gaps = [gap for gap in trail.gaps if gap.kind is GapKind.UNRESOLVED]
    if all(gap.kind is GapKind.FOLLOWS_FROM_OTHERS for gap in trail.gaps):
        gaps = trail.gaps[:1]
    for gap in islice({gap.reason: gap for gap in reversed(gaps)}.values(), 10):
        yield undecided.finding(
            gap.node, gap.reason, "try concrete shapes or input values (--shape, --value)", key="gap"
        )
    seen: set[Source] = {Source.UNKNOWN} if trail.gaps or analysis.faults else set()
    for requirement in solution.unsettled:
        sources = sources_of(requirement.condition)
        source = next((source for source in _DOUBTS if source in sources), Source.ITERATION)
        if source not in seen:
            seen.add(source)
            name = min(symbol.name for symbol in symbols_of(requirement.condition) if symbol.source is source)
            cause, advice = (words.format(name=name) for words in _DOUBTS[source])
            yield undecided.finding(
                requirement.node,
                f"{requirement.reason}; whether that holds depends on {cause}",
                advice,
                key="unsettled",
            )
    if solution.example is NoSizes.NONE_FOUND:
        yield undecided.finding(
            None,
            "no size that meets all the conditions was found, but one may exist",
            "check a concrete size with --shape",
            key="no-example",
        )
    for condition in solution.unproved_ranges:
        with analysis.printer.recording() as names:
            message = f"{analysis.wording.rule(condition)} could be neither proved nor refuted over the range"
        advice = "a narrower range can be tried size by size"
        yield undecided.finding(condition.requirements[0].node, message, advice, key="unproved-range", names=names)


@rule("data-dependent", Severity.NOTE, in_lint=False)
def data_dependent(analysis: Analysis) -> Iterator[Finding]:
    """Whether a node runs depends on the input data, not only on the input sizes.

    An index may be out of range, or NonZero may find nothing for a node that needs an element. The verdict covers sizes
    only, so it does not rule these failures out.

    Test the model on real data, including data that gives empty results.
    """
    if found := [requirement for requirement in analysis.solution.undecided if requirement.is_up_to_data]:
        requirements = counted(len(found), "data-dependent requirement") + ", such as" * (len(found) > 1)
        message = f"cannot check {requirements}: {found[0].reason}"
        yield data_dependent.finding(
            found[0].node, message, "test the model on real data, including data that gives empty results", key="data"
        )


@rule("assumes-no-padding", Severity.NOTE, in_lint=False)
def assumes_no_padding(analysis: Analysis) -> Iterator[Finding]:
    """Positions are counted from a mask or from token ids, and were checked for input without padding.

    That is the worst case for a position embedding. The length limit applies to the real tokens, so a padded input can
    be longer than the conditions say.
    """
    for name, (node, _) in analysis.inference.unpadded.items():
        message = f"its indices are positions counted from '{name}'; they were checked for input without padding"
        advice = "the length limits count only real tokens, so padded input can be longer"
        yield assumes_no_padding.finding(node, message, advice, key=name)


@rule("crashed-rule", Severity.WARNING, in_lint=False)
def crashed_rule(analysis: Analysis) -> Iterator[Finding]:
    """A shape rule raised an exception. That is a bug in the rule, not in the model.

    The node and everything downstream are not checked, so the verdict cannot be `ok`. `lint` reports the same as
    a failure, with status 2.

    Report the bug, with the node's attributes and the shapes of its inputs.
    """
    by_operator: dict[str, tuple[Node, str]] = {}
    for gap in analysis.inference.trail.gaps:
        if gap.kind is GapKind.RULE_FAILED and gap.node and gap.node.address not in analysis.refused_nodes:
            by_operator.setdefault(gap.node.operator, (gap.node, gap.reason))
    advice = "this is a bug in the shape rule; the node and everything downstream are not checked"
    for node, reason in by_operator.values():
        yield crashed_rule.finding(node, reason, advice, key="crash")
