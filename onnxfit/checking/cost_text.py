"""The cost of a model as text."""

from __future__ import annotations

import math
from collections.abc import Iterator

from onnxfit.analysis.wording import shapes_text
from onnxfit.checking.cost import CostAtSize
from onnxfit.checking.report import Assessment
from onnxfit.checking.words import case_headlines
from onnxfit.terminal import bold, columns, paragraphs, plain
from shapeinf.cost.macs import RULES
from shapeinf.cost.tally import Count
from shapeinf.dims.intervals import Interval
from shapeinf.dims.printing import Printer

# What keeps the report to one screen without --all.
_LONGEST_FORMULA = 240
_MAX_INPUTS = 3
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def cost_text(assessment: Assessment, everything: bool = False) -> str:
    cases = [(f"cost {label}", case) for label, case, *_ in case_headlines(assessment)] or [("cost", assessment)]
    return paragraphs(block for title, case in cases for block in _blocks(title, case, everything))


def scaled(number: float, unit: str = "") -> str:
    """Three digits and a decimal prefix: `1.23 GB`."""
    rounded = float(f"{number:.3g}")
    power = min((len(f"{rounded:.0f}") - 1) // 3, len(_PREFIXES) - 1)
    return f"{rounded / 1000**power:.3g} {_PREFIXES[power]}{unit}".rstrip()


def why_open(operator: str, count: Count) -> str:
    """Why an operator's multiply-adds are no number."""
    if count is not None:
        return "depends on the input data"
    return "its shapes or loop counts are unknown" if operator in RULES else "onnxfit has no cost formula for it"


def _blocks(title: str, assessment: Assessment, everything: bool) -> Iterator[list[str]]:
    analysis = assessment.analysis
    if (cost := CostAtSize.of(analysis)) is None:
        yield [f"{bold(title)}: not counted; give a size at which the model runs"]
        return
    shapes = analysis.input_shapes(cost.sizes)
    sizes = ", ".join(f"{dim.name} = {size}" for dim, size in (analysis.pinned_sizes | cost.sizes).items())
    where = sizes if sizes and len(shapes) > _MAX_INPUTS else shapes_text(shapes)
    yield [f"{bold(title)} at {plain(where or 'its one size')}", *columns(_numbers(cost), "  ")]
    if cost.heaviest:
        rows = ((_amount(cost.span(count)), _share(cost, count), site.node) for site, count in cost.heaviest)
        yield ["heaviest nodes", *columns(rows, "  ")]
    if (general := cost.unpinned()).sizes:
        yield ["formulas", *(f"  {line}" for line in formula_lines(general, everything))]


def _numbers(cost: CostAtSize) -> Iterator[tuple[str, ...]]:
    formulas, peak = cost.formulas, cost.peak
    yield "multiply-adds", _amount(cost.macs_span())
    for operator in sorted(formulas.macs, key=lambda operator: -cost.macs_span(operator).low):
        count = formulas.macs[operator]
        remark = why_open(operator, count) if cost.number(count) is None else _share(cost, count)
        yield f"  {operator}", _amount(cost.macs_span(operator)), remark
    yield "weights", scaled(formulas.weight_bytes, "B")
    where = f"at {peak.moment.site.node}; " if peak.moment else ""
    yield "peak live tensors", scaled(peak.live_bytes, "B"), f"{where}a lower bound: a runtime needs more"


def _amount(span: Interval) -> str:
    if span.high == math.inf:
        return f"at least {scaled(span.low)}" if span.low else "not counted"
    return scaled(span.low) if span.low == span.high else f"{scaled(span.low)} to {scaled(span.high)}"


def _share(cost: CostAtSize, count: Count) -> str:
    part, whole = cost.number(count), cost.number(cost.formulas.total_macs)
    return f"{part / whole:4.0%}" if part is not None and whole else ""


def formula_lines(cost: CostAtSize, everything: bool) -> Iterator[str]:
    """The peak is given by the moment that is greatest at this size, which is a lower bound at every size."""
    taken = cost.analysis.printer
    printer = Printer([*cost.analysis.inputs.symbols, *taken.definitions, *taken.data_symbols], _LONGEST_FORMULA)
    counts = cost.by_weight(cost.formulas.macs.items())
    counts += [("live bytes", cost.peak.moment.live_bytes)] if cost.peak.moment else []
    rows, names = [], set[str]()
    for label, count in counts:
        if count is not None:
            with printer.recording() as used:
                text = printer(count)
            is_shown = everything or len(text) + sum(map(len, printer.legend(used))) <= _LONGEST_FORMULA
            rows.append((label, text if is_shown else "a long formula (--all prints it)"))
            names |= used if is_shown else set()
    yield from columns(rows)
    yield from (f"where {plain(line)}" for line in printer.legend(names))
