"""What was compared, as text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from onnxfit.analysis.wording import counted, shapes_text
from onnxfit.running.comparing.differences import Difference
from onnxfit.terminal import COLOURS, bold, columns, plain
from onnxfit.verifying.report import Omission, Run, ValueComparison, Verification

_COLOURS = {"match": COLOURS["ok"], "mismatch": COLOURS["error"]}


def verification_lines(verification: Verification) -> Iterator[str]:
    """A line for each run, and the comparisons of the first wrong one or else of the first."""
    runs = verification.runs
    if references := dict.fromkeys(comparison.reference for run in runs for comparison in run.comparisons):
        yield plain(f"largest difference from {' and '.join(references)}:")
        yield from columns(map(_run_row, runs), "  ")
    shown = next((run for run in runs if run.is_wrong), runs[0] if runs else None)
    if shown and (shown.is_wrong or [comparison.kind for comparison in shown.comparisons] not in ([], ["output"])):
        yield plain(f"at {_inputs(shown)}:")
        yield from columns(map(_comparison_row, shown.comparisons), "  ")
    if verification.is_approximate or verification.verdict == "mismatch":
        yield from _figures(runs)
    omissions = [*(omission for run in runs for omission in run.omissions), *verification.omissions]
    yield from map(_omitted, dict.fromkeys(omissions))
    yield from _skipped(verification.skipped)
    if verification.rounds_float16:
        yield "float16 was rounded after each node, as on a GPU"
    yield from _explanation(verification)
    verdict = bold(verification.verdict, _COLOURS.get(verification.verdict, COLOURS["warning"]))
    yield f"{verdict}: {_summary(runs)}"


def _inputs(run: Run) -> str:
    return shapes_text(run.inputs) or "no inputs"


def _run_row(run: Run) -> list[str]:
    differences = [comparison.difference.largest for comparison in run.comparisons if comparison.outcome != "repaired"]
    largest = max((number for number in differences if number is not None), default=None)
    outcome = "MISMATCH" if run.is_wrong else "ok" if run.comparisons else "not compared"
    if flips := sum(comparison.difference.flips for comparison in run.comparisons):
        outcome += f", with {counted(flips, 'flip')} at a rounding or a tie"
    return [run.kind, _inputs(run), "" if largest is None else f"{largest:.2g}", outcome]


def _comparison_row(comparison: ValueComparison) -> list[str]:
    largest, fault = comparison.difference.largest, comparison.difference.fault
    outcome = {"match": "ok", "repaired": f"changed by the repair: {fault}", "mismatch": f"MISMATCH: {fault}"}
    return [
        f"{comparison.kind} {comparison.name}",
        f"against {comparison.reference}",
        "" if largest is None else f"largest difference {largest:.2g}",
        outcome[comparison.outcome],
    ]


def _figures(runs: list[Run]) -> Iterator[str]:
    if rows := worst_figures(runs):
        yield "at worst:"
        yield from columns(rows, "  ")


def worst_figures(runs: list[Run]) -> list[list[str]]:
    """A row for each output that has figures."""
    outputs = defaultdict(list)
    for run in runs:
        for comparison in run.comparisons:
            if comparison.kind == "output" and comparison.difference.figures.rms is not None:
                outputs[comparison.name].append(comparison.difference)
    return [[f"output {name}", *_worst(found)] for name, found in outputs.items()]


def _worst(found: list[Difference]) -> Iterator[str]:
    yield f"largest error {max(one.largest or 0 for one in found):.2g}"
    yield f"RMS error {max(one.figures.rms or 0 for one in found):.2g}"
    if cosines := [one.figures.cosine for one in found if one.figures.cosine is not None]:
        yield f"cosine {min(cosines):.6g}"
    if shares := [one.figures.top1 for one in found if one.figures.top1 is not None]:
        yield f"top-1 agreement {min(shares):.1%} ({sum(shares) / len(shares):.1%} on average)"


def _omitted(omission: Omission) -> str:
    return f"{bold('not compared', COLOURS['warning'])}: {plain(omission.what)}; {plain(omission.why)}"


def _skipped(skipped: list[Omission]) -> Iterator[str]:
    """Reasons that start alike often differ only in their numbers, so the first stands for them."""
    groups = defaultdict(list)
    for omission in skipped:
        groups[omission.why.partition(":")[0]].append(omission)
    for group in groups.values():
        yield plain(f"skipped: {', '.join(omission.what for omission in group)}; {group[0].why}")


def _explanation(verification: Verification) -> Iterator[str]:
    compared = [run for run in verification.runs if run.comparisons]
    if verification.wrong_when:
        yield plain(f"wrong when {verification.wrong_when}")
    elif len(compared) > 1 and all(run.is_wrong for run in compared):
        yield "wrong in every run"
    if parting := verification.parting:
        yield plain(f"first difference: node {parting.node}; {parting.detail}")
        yield plain(f"  it corresponds to {parting.reference}")


def _summary(runs: list[Run]) -> str:
    outcomes = Counter(comparison.outcome for run in runs for comparison in run.comparisons)
    if not outcomes:
        return "nothing was compared"
    sizes = len({str(run.inputs) for run in runs if run.comparisons})
    repaired = f", and the repair changed {outcomes['repaired']}" if outcomes["repaired"] else ""
    return f"{outcomes['match']} of {outcomes.total()} comparisons agree{repaired}, at {counted(sizes, 'size')}"
