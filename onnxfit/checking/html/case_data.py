"""One case of a model as plain data: its rules, its requirements and its shapes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from onnxfit.analysis.wording import dims_at_fault, failure_parts, values_text
from onnxfit.checking.cost import CostAtSize
from onnxfit.checking.cost_text import why_open
from onnxfit.checking.html.formulas import FormulaTable
from onnxfit.checking.html.spans import SpanTable
from onnxfit.checking.html.steps import StepTable
from onnxfit.checking.html.tensors import Listed, TensorKey, listed_tensors
from onnxfit.checking.report import Assessment
from onnxfit.checking.words import refusal
from onnxfit.terminal import plain
from shapeinf.conditions.periodic import period_of
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.simplification import Condition
from shapeinf.dims.expr import subformulas
from shapeinf.dims.forms import Quotient, Truth
from shapeinf.graph.nodes import Address
from shapeinf.pairs import Requirement, Status
from shapeinf.sites import sizes_of


class CaseData:
    """`rows` are those of the page's table. A case with dims pinned to 0 stands in when the boxes hold those."""

    def __init__(
        self, assessment: Assessment, formulas: FormulaTable, rows: Mapping[TensorKey, Listed], cost: bool
    ) -> None:
        self.assessment, self.analysis = assessment, assessment.analysis
        self.empty = list(self.analysis.request.pinned_dims)
        self.label = "" if self.analysis.given is True else f"for {values_text(self.analysis.given)}"
        self.cost = CostAtSize.of(self.analysis) if cost else None
        self._formulas, self._rows, self._steps = formulas, rows, StepTable(formulas)
        self._first_rows: dict[Address, int] = {}
        for row, tensor in enumerate(rows.values()):
            if tensor.needs:
                self._first_rows.setdefault(tensor.needs.address, row)

    @property
    def conditions(self) -> list[Condition]:
        found = () if self.analysis.faults else self.analysis.solution.all_conditions
        return [condition for condition in found if condition.symbols]

    @property
    def plain_rules(self) -> list[Condition]:
        """They are enough for a size to run, and leave out those that run by accident."""
        return [rule for rule in self.analysis.solution.all_rules if rule.symbols] if self.conditions else []

    def to_dict(self) -> dict[str, Any]:
        analysis, tensors = self.analysis, listed_tensors(self.analysis.inference.graph)
        return {
            "label": plain(self.label),
            "empty": self.empty,
            "example": self._witness(analysis.example),
            "counterexample": self._witness(analysis.counterexample),
            "isComplete": self.assessment.is_complete and not self.assessment.cases,
            "isRight": self._formulas.add(self.assessment.fidelity.truth),
            "refusal": refusal(self.assessment),
            "rules": [self._rule(condition) for condition in self.conditions],
            "plainRules": [self._plain_rule(rule) for rule in self.plain_rules],
            "requirements": [self._requirement(requirement) for requirement in self._deciding_requirements()],
            "shapes": [self._shape(tensors.get(key)) for key in self._rows],
            "guards": self._guards(tensors),
            "steps": self._steps.rows,
            "cost": self._cost(self.cost) if self.cost else None,
        }

    def _witness(self, sizes: Sizes | None) -> dict[str, str]:
        return {} if sizes is None else named(sizes) | dict.fromkeys(self.empty, "0")

    def _rule(self, condition: Condition) -> dict[str, Any]:
        return {"dims": [symbol.name for symbol in condition.symbols], "holds": self._formulas.add(condition.truth)}

    def _plain_rule(self, rule: Condition) -> dict[str, Any]:
        """With what guides a search for sizes that meet it."""
        if not rule.sizes:
            return self._rule(rule) | {"period": _period(rule)}
        largest = rule.sizes.patterns[0]
        return self._rule(rule) | {
            "low": next(rule.sizes.from_size(1, 1)),
            "high": largest.high,
            "period": largest.period,
        }

    def _deciding_requirements(self) -> Iterator[Requirement]:
        """Those that can be the first to fail, in the order in which they are met."""
        seen: set[Truth] = set()
        on_inputs = set(self.analysis.solution.on_inputs)
        for requirement in self.analysis.inference.trail.requirements:
            if (requirement in on_inputs or requirement.status is Status.REFUTED) and requirement.condition not in seen:
                seen.add(requirement.condition)
                yield requirement

    def _requirement(self, requirement: Requirement) -> dict[str, Any]:
        return {
            "holds": self._formulas.add(requirement.condition),
            "node": plain(requirement.node),
            "words": [plain(words) for words in failure_parts(requirement)],
            "dims": [
                {"size": self._formulas.add(dim.size), "steps": self._steps.leading_to(dim)}
                for dim in dims_at_fault(requirement)
            ],
            "row": self._first_rows.get(requirement.node.address, len(self._rows)),
        }

    def _shape(self, tensor: Listed | None) -> list[int | None] | None:
        shape = sizes_of(tensor.body.tensor(tensor.name)) if tensor else None
        return None if shape is None else [self._formulas.add(size) for size in shape]

    def _guards(self, tensors: Mapping[TensorKey, Listed]) -> dict[int, int | None]:
        """For each row in a branch, when that is taken."""
        guards = (tensors[key].body.guard if key in tensors else False for key in self._rows)
        return {row: self._formulas.add(guard) for row, guard in enumerate(guards) if guard is not True}

    def _cost(self, cost: CostAtSize) -> dict[str, Any]:
        add, formulas = self._formulas.add, cost.formulas
        spans = SpanTable(self._formulas, self.analysis.inference.trail.facts)
        return {
            "weights": formulas.weight_bytes,
            "total": spans.add(formulas.total_macs),
            "operators": [
                [plain(operator), spans.add(count), why_open(operator, count)]
                for operator, count in formulas.macs.items()
            ],
            "nodes": [
                [plain(site.node), spans.add(count), plain(site.operator)] for site, count in formulas.node_macs.items()
            ],
            "spans": spans.rows,
            "peaks": [[plain(site.node), add(size)] for site, size in formulas.certain_peaks],
        }


def named(sizes: Sizes | None) -> dict[str, str]:
    """Sizes as they stand in the page's boxes."""
    return {symbol.name: str(size) for symbol, size in (sizes or {}).items()}


def _period(condition: Condition) -> int:
    """A step that is likely to lead from one size that passes to another."""
    quotients = (part for part in subformulas(condition.truth) if isinstance(part, Quotient))
    divisors = (quotient.divisor for quotient in quotients if isinstance(quotient.divisor, int))
    return period_of(condition.truth, condition.symbols[0]) or min(math.lcm(*divisors), 2**31)
