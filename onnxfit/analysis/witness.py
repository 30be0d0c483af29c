"""A size that breaks a rule, and how: the explanation where formulas would explain nothing."""

from __future__ import annotations

from collections.abc import Iterator

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.wording import Wording
from shapeinf.conditions.search import find_sizes
from shapeinf.conditions.summary import PlainRule
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.logic import all_of, negate


def witness(analysis: Analysis, rule: PlainRule) -> Iterator[str]:
    """The sizes and what fails there, then where each of the two dims came from."""
    solution, start, lead = analysis.solution, analysis.solution.starting_sizes, rule.requirements[0]
    others = {symbol: size for symbol, size in start.items() if symbol not in rule.symbols}
    # Half a stride off, a size passes the earlier nodes and stops at the one that needs the whole stride.
    half = rule.sizes.patterns[0].period // 2 if rule.sizes and not rule.is_exact else 0
    near = start | {symbol: start[symbol] + half for symbol in rule.symbols}
    for needed in (lead.condition, all_of(condition.truth for condition in rule.stands_for)):
        broken = substitute(all_of([negate(rule.truth), negate(needed)]), others)
        if isinstance(found := find_sizes(broken, solution.ranges, near), dict):
            sizes = start | found
            for fault in (need for need in rule.requirements if substitute(need.condition, sizes) is False):
                wording = Wording(analysis.printer, sizes)
                where = "" if fault.node is lead.node else f", in {fault.node}"
                at = ", ".join(f"{symbol.name} = {sizes[symbol]}" for symbol in rule.symbols)
                yield f"at {at}{where}: {wording.failure(fault)}"
                yield from wording.origins(fault)
                return
