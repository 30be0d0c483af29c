"""The rules on the assumptions that `export` and `convert` store in a model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from onnxfit.analysis.analysis import Analysis
from onnxfit.assumptions import KEY, Assumption, Cause
from onnxfit.findings import Finding, Severity
from onnxfit.rules.registry import rule
from onnxfit.rules.subject import Subject
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.expr import symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.printing import show


@rule("assumed-sizes", Severity.WARNING)
def assumed_sizes(subject: Subject) -> Iterator[Finding]:
    """The model runs at sizes where it may not give PyTorch's values.

    Tracing follows only one side of a branch on a size, and turns `int()` of a size into a constant. `onnxfit.export`
    stores each such assumption in the model, with its line of code. Sizes that break one still run, with no error, so
    `check` gives them the verdict `frozen`.

    Replace the branch with `torch.sym_max`, `torch.sym_min` or `torch.cond`, and `int` with `math.floor` or
    `torch.sym_int`. Or feed only sizes that meet the assumption.

    A size range that you declared so that a call stays a single Resize is stored too. That is only a note, unless you
    ask for sizes outside it.
    """
    findings = (
        finding for analysis in (subject.analysis, *subject.required) for finding in broken_assumptions(analysis)
    )
    return iter({finding.key: finding for finding in findings}.values())


@rule("guessed-sizes", Severity.WARNING)
def guessed_sizes(subject: Subject) -> Iterator[Finding]:
    """`unpin --guess` chose what a constant stands for, and the model runs at sizes where that choice matters.

    If the guess is wrong, so are the values at any size but the exported one. `check` gives those sizes the verdict
    `unknown`.

    Compare the model with its PyTorch module, using `onnxfit verify`. Then run `unpin` again with `--read` for each
    node, which stores no guess.
    """
    return open_guesses(subject.analysis)


def open_guesses(analysis: Analysis) -> Iterator[Finding]:
    for guess in analysis.assumptions.entries:
        if guess.cause is Cause.GUESS and analysis.sizes_outside(guess.truth) is not NoSizes.NONE_EXIST:
            advice = "verify the model against PyTorch, and unpin it again with --read"
            yield guessed_sizes.finding(None, f"unpin guessed that {guess.code}", advice, key=guess.code or "guess")


@rule("damaged-assumptions", Severity.WARNING)
def damaged_assumptions(subject: Subject) -> Iterator[Finding]:
    """The assumptions in the model's metadata cannot be read.

    The entry was edited, a tool renamed an input, or a newer onnxfit wrote it. The model runs as before, but onnxfit
    can no longer tell at which sizes it gives PyTorch's values.
    """
    return unread_assumptions(subject.analysis)


def unread_assumptions(analysis: Analysis) -> Iterator[Finding]:
    for problem in analysis.assumptions.problems[:1]:
        message = f"the metadata entry {KEY} cannot be read: {problem}"
        yield damaged_assumptions.finding(
            None, message, "export the model again, or remove the entry", key="unreadable"
        )


class Breach(NamedTuple):
    asked: Assumption
    """With the pinned sizes put in."""
    general: Truth
    outside: Sizes | NoSizes
    is_mild: bool
    """Whether it is a range that the user declared, and nobody asked for a size outside it."""


def breaches(analysis: Analysis) -> Iterator[Breach]:
    """The assumptions that a size which runs, among the requested ones, may break."""
    if not analysis.assumptions.entries or analysis.faults:
        return
    for asked, general in zip(analysis.assumptions.entries, analysis.free.assumptions.entries, strict=False):
        is_open = asked.truth is not True and asked.cause is not Cause.GUESS
        if is_open and (outside := analysis.sizes_outside(asked.truth)) is not NoSizes.NONE_EXIST:
            symbols = symbols_of(asked.truth)
            is_mild = asked.cause is Cause.RANGE and bool(symbols) and not symbols & analysis.solution.ranges.keys()
            yield Breach(asked, general.truth, outside, is_mild)


def broken_assumptions(analysis: Analysis) -> Iterator[Finding]:
    for asked, general, outside, is_mild in breaches(analysis):
        if general is False:
            claim = "the model's fixed sizes break an assumption, so it need not give PyTorch's values"
        else:
            claim = f"the model gives PyTorch's values only where {show(general)}"
        cause = (
            "tracing assumed it"
            if asked.cause is Cause.TRACING
            else "you declared that range, and a single Resize is exact only there"
        )
        details = [cause + (f": {asked.code}" if asked.code else "")]
        symbols = symbols_of(asked.truth)
        if symbols and not isinstance(outside, NoSizes):
            sizes = ", ".join(f"{symbol.name} = {size}" for symbol, size in outside.items() if symbol in symbols)
            details.append(f"for example, it runs at {sizes}, which breaks this")
        message = claim + ", and the requested sizes break this" * (asked.truth is False and general is not False)
        severity = Severity.NOTE if is_mild else None
        key = "fixed-sizes" if general is False else show(general)
        finding = assumed_sizes.finding(None, message, advice_on(asked), details, key=key, severity=severity)
        yield replace(finding, line=asked.source)


def advice_on(assumption: Assumption) -> str:
    if assumption.cause is Cause.RANGE:
        return "for other sizes, export or convert again with a wider range"
    return "keep the size symbolic: write math.floor() for int(), and torch.sym_max() or torch.cond() for a branch"
