"""The rule on dims that are declared free, and are not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import only_size
from onnxfit.analysis.offers import fit_offer
from onnxfit.analysis.witness import witness
from onnxfit.analysis.wording import Wording, are, dim_places, is_far_limit, joined
from onnxfit.findings import Finding, Severity
from onnxfit.rules.registry import rule
from onnxfit.rules.subject import Subject
from shapeinf.conditions.simplification import Condition
from shapeinf.conditions.summary import PlainRule

# Least sizes up to these are below what anyone feeds: a thumbnail, or a blink of audio.
_SMALL, _SMALL_SIGNAL = 100, 1024
_STATE_SIZES = "list the sizes that you use under `dims` in the configuration, and lint will check them"


@rule("size-condition", Severity.WARNING)
def size_condition(subject: Subject) -> Iterator[Finding]:
    """A dim is declared dynamic, but only some sizes run.

    A U-Net needs a height and width that halve evenly, and a position embedding limits the sequence length. The file
    does not declare this, so callers find out when a run fails. A condition that applies to several dims is one
    finding. A small minimum size, or a maximum that nobody reaches, is a note. A condition that no usual architecture
    explains, such as failing at a batch of 1, is listed first, as a probable export bug.

    List the sizes that you use under `dims` or `shapes` in the configuration. This rule is silent once they are proved
    to run, and `shape-mismatch` reports any that fail. If padding can meet the condition, `onnxfit fit` adds it to the
    model.
    """
    covered = [
        {*required.inputs.pinned, *(symbol.name for symbol in required.solution.ranges)}
        for required in subject.required
    ]
    seen: set[str] = set()
    for analysis in subject.required or [subject.analysis]:
        if analysis.faults or analysis.example is None:
            continue
        # A finding's summary can change with its neighbours, so baselines list the exact conditions behind it.
        keys: dict[Condition, str] = {}
        for condition in analysis.solution.conditions:
            dims, needed = [symbol.name for symbol in condition.symbols], analysis.wording.rule(condition)
            if needed not in seen and not only_size(condition) and not any(map(set(dims).issubset, covered)):
                seen.add(needed)
                keys[condition] = needed
        for rules, met in _findings_for(analysis, list(keys)):
            nodes = (condition.requirements[0].node for condition in met)
            parts = tuple((node.operator, keys[exact], node.path) for node, exact in zip(nodes, met, strict=True))
            yield subject.explained(replace(_finding(analysis, rules), parts=parts), analysis)


def _findings_for(analysis: Analysis, conditions: list[Condition]) -> Iterator[tuple[list[PlainRule], list[Condition]]]:
    """The plain rules of each finding, likely defects first, with the conditions that they stand for."""
    if conditions and analysis.common_solution is not analysis.solution and analysis.common_solution.summary:
        # The rules that suit every case are plainer than the one condition that some case runs.
        yield [replace(plain, is_exact=False) for plain in analysis.common_solution.summary], conditions
        return
    groups = _alike([plain for plain in analysis.solution.summary if set(conditions).intersection(plain.stands_for)])
    for rules in sorted(groups, key=lambda rules: _defect(analysis, rules) is None):
        yield rules, [condition for condition in conditions if any(condition in plain.stands_for for plain in rules)]


def _alike(rules: Sequence[PlainRule]) -> list[list[PlainRule]]:
    """Together go the rules that ask the same of several dims, and those that meet one condition."""

    def belong_together(first: PlainRule, second: PlainRule) -> bool:
        is_same = first.sizes is not None and first.sizes == second.sizes
        return is_same or not set(first.stands_for).isdisjoint(second.stands_for)

    groups: list[list[PlainRule]] = []
    for plain in rules:
        joining = [group for group in groups if any(belong_together(plain, other) for other in group)]
        groups = [group for group in groups if group not in joining]
        groups.append([*(other for group in joining for other in group), plain])
    return sorted(groups, key=lambda group: rules.index(group[0]))


def _finding(analysis: Analysis, rules: Sequence[PlainRule]) -> Finding:
    symbols = list(dict.fromkeys(symbol for plain in rules for symbol in plain.symbols))
    with analysis.printer.recording() as names:
        needed = "; ".join(_stated(analysis.wording, rules))
        details = [*dim_places(analysis.inference, symbols), *witness(analysis, rules[0])]
    verb = "runs only where" if all(plain.is_exact for plain in rules) else "is only guaranteed to run where"
    message = f"{are([symbol.name for symbol in symbols])} declared dynamic, but the model {verb} {needed}"
    advice, is_harmless = _STATE_SIZES, all(_is_harmless(analysis, plain) for plain in rules)
    if defect := _defect(analysis, rules):
        message = f"probably an export bug, because {defect}: {message}"
        advice = f"look for a size that was hard-coded near this node; if the limit is intended, {advice}"
    elif not is_harmless and (offer := fit_offer(analysis, rules)):
        advice += f"; or {offer}"
    severity = Severity.NOTE if is_harmless else None
    return size_condition.finding(
        rules[0].requirements[0].node, message, advice, details, key=needed, severity=severity, names=names
    )


def _stated(wording: Wording, rules: Sequence[PlainRule]) -> Iterator[str]:
    """Each rule once, with the other dims for which it holds."""
    alike: dict[object, list[PlainRule]] = defaultdict(list)
    for plain in rules:
        alike[plain.sizes or plain].append(plain)
    for first, *others in alike.values():
        likewise = f", and the same for {joined([plain.symbols[0].name for plain in others])}" if others else ""
        yield wording.rule(first) + likewise


def _is_harmless(analysis: Analysis, plain: PlainRule) -> bool:
    """Whether every size that anyone would feed meets it."""
    if not plain.sizes:
        return False
    (symbol,), pattern, usual = plain.symbols, plain.sizes.patterns[0], analysis.solution.usual
    small = 1 if symbol in usual.batches else _SMALL_SIGNAL if symbol in usual.signals else _SMALL
    return pattern.period == 1 and pattern.low <= small and (pattern.high is None or is_far_limit(pattern.high))


def _defect(analysis: Analysis, rules: Sequence[PlainRule]) -> str | None:
    """What sets the rules apart from those that strides, kernels and tables explain."""
    usual = analysis.solution.usual
    patterns = {plain.symbols[0]: plain.sizes for plain in analysis.solution.summary if plain.sizes}
    for symbol, sizes in ((plain.symbols[0], plain.sizes) for plain in rules if plain.sizes):
        pattern = sizes.patterns[0]
        if symbol in usual.batches and 1 not in sizes and pattern.period == 1:
            return "a batch of 1 fails"
        if pattern.high is not None and pattern.high < 2 * pattern.low:
            return "only a narrow range of sizes runs"
        others = [patterns[side] for sides in usual.images if symbol in sides for side in sides if side in patterns]
        if 0 not in pattern.residues and any(0 in other.patterns[0].residues for other in others):
            return "height and width have different conditions"
    return None
