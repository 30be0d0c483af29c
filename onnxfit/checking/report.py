"""The result of `check`."""

from __future__ import annotations

from typing import Any, Literal

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import silent_constants
from onnxfit.analysis.offers import offers_for
from onnxfit.analysis.wording import Wording, dims_of, values_text
from onnxfit.checking.fidelity import Fidelity
from onnxfit.findings import Finding, Severity, said_once
from onnxfit.rules import assumed, declarations, default_session, foreign, loading, sizes, tracing, unchecked
from shapeinf.collector import collector_paused
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.simplification import Condition
from shapeinf.conditions.smt import NoSizes
from shapeinf.conditions.summary import PlainRule
from shapeinf.dims.expr import symbols_of
from shapeinf.dims.printing import Printer
from shapeinf.pairs import Requirement
from shapeinf.values import Tensor, dtype_name

FORMAT = 1
_MAX_CAUSES = 3

Verdict = Literal["ok", "conditional", "frozen", "error", "unknown"]


def graph_errors(analysis: Analysis) -> list[Finding]:
    """Faults of the graph itself, on any runtime and whatever the file declares."""
    return [*loading.load_errors(analysis), *sizes.unexplained(analysis, sizes.mismatches(analysis))]


class Assessment:
    """An analysis with its verdict and findings."""

    @collector_paused()
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.load_errors, self.missing_kernels = loading.load_errors(analysis), loading.missing_kernels(analysis)
        errors = graph_errors(analysis)
        # Past a fault, sizes are lost. What that leaves open would only bury the fault.
        questions = () if analysis.faults else unchecked.open_questions(analysis)
        self.gaps = [*unchecked.crashed_rule(analysis), *unchecked.unchecked_operators(analysis), *questions]
        self.gaps += [*loading.newer_than_runtime(analysis), *assumed.open_guesses(analysis)]
        self.conditions: list[Condition] = [
            condition for condition in analysis.solution.conditions if not analysis.faults
        ]
        cases = [] if errors else [Assessment(case) for case in analysis.cases]
        differ = any(case.errors or case.gaps or case.conditions or case.misled for case in cases)
        self.cases = cases if differ else []
        unconverted = list(foreign.unconverted_nodes(analysis))
        self.needs_only_converting = bool(unconverted) and not self.gaps and not analysis.cases
        """Whether all was judged, and the verdict is unknown just because onnxruntime lacks some kernels."""
        self.gaps = [*self.gaps, *unconverted] or [gap for case in self.cases for gap in case.gaps]
        self.errors = errors
        misled = (
            [] if errors else [*default_session.sliced_findings(analysis), *default_session.misled_runtime(analysis)]
        )
        self.misled = min(misled, key=lambda finding: finding.severity is not Severity.ERROR, default=None)
        """How a default session of onnxruntime departs from the graph. Writing the model again cures that."""
        silent = silent_constants(analysis)
        self.fidelity = Fidelity.of(analysis, silent)
        self.verdict = self._verdict()
        self.frozen_dims = self.fidelity.dims
        """The dims along which the model runs, but need not compute what it should."""
        findings: list[Finding] = [
            *errors,
            *misled,
            *self.missing_kernels,
            *loading.newer_opset(analysis),
            *sizes.dim_name_conflict(analysis),
            *tracing.frozen_findings(analysis, silent),
            *assumed.broken_assumptions(analysis),
            *assumed.unread_assumptions(analysis),
            *declarations.false_declarations(analysis, declarations.KEEP if silent else declarations.REWRITE),
            *self.gaps,
            *unchecked.assumes_no_padding(analysis),
            *unchecked.data_dependent(analysis),
        ]
        self.findings = said_once(findings)

    def _verdict(self) -> Verdict:
        if self.errors or (self._is_surely_misled and self.misled and self.misled.key == default_session.REUSED_BUFFER):
            return "error"
        if self.fidelity.is_broken_as_asked:
            return "frozen"
        if not self.is_complete:
            return "unknown"
        if self.fidelity.is_broken:
            return "frozen"
        return "conditional" if self.conditions or self.cases else "ok"

    @property
    def _is_surely_misled(self) -> bool:
        return self.misled is not None and self.misled.severity is Severity.ERROR

    @property
    def is_complete(self) -> bool:
        """Whether a size that meets the conditions is known to run in a default session on the CPU."""
        return not (self.gaps or self.missing_kernels or self.misled or any(case.misled for case in self.cases))

    @property
    def fails(self) -> bool:
        """Whether the model is at fault, or falls short of the sizes that were asked for. `check` then exits 1."""
        if self.verdict == "error" or self.fidelity.is_broken_as_asked:
            return True
        if self._is_surely_misled and self.analysis.request.pins_sizes:
            return True
        # A case that runs at no size is an input value that the model does not take.
        breaks_a_case = any(case.errors and case.analysis.solution.broken_ranges for case in self.cases)
        return bool(self.analysis.request.ranges) and (self.verdict == "unknown" or breaks_a_case)

    @property
    def rules(self) -> list[PlainRule]:
        """The plain rules that stand for `conditions`."""
        return self.analysis.solution.summary if self.conditions else []

    @property
    def steering_inputs(self) -> list[str]:
        """The small inputs whose values tell its cases apart."""
        return sorted({symbol.name for case in self.cases for symbol in symbols_of(case.analysis.given)})

    def interface(self) -> dict[str, Any]:
        """What a caller of the model needs to know, as `to_dict` has it."""
        analysis, graph = self.analysis, self.analysis.inference.graph
        conditions = [self._condition(condition) for condition in self.conditions]
        return {
            "verdict": self.verdict,
            "inputs": analysis.input_shapes(),
            "outputs": {name: analysis.shape_of(graph.values[name]) for name in graph.output_names},
            "definitions": dict(analysis.printer.definitions),
            "conditions": conditions,
        }

    def to_dict(self, cost: bool = False) -> dict[str, Any]:
        from onnxfit.checking.cost import cost_dict

        analysis = self.analysis
        graph, values = analysis.model.proto.graph, analysis.inference.graph.values
        tensors = {
            name: {
                "dtype": dtype_name(value.dtype) if isinstance(value, Tensor) else None,
                "shape": analysis.shape_of(value),
            }
            for name, value in ((name, values[name]) for node in graph.node[:] for name in node.output[:] if name)
        }
        costs = {"cost": cost_dict(analysis)} if cost else {}
        return {
            "format": FORMAT,
            "frozen": self.frozen_dims,
            **self.interface(),
            "tensors": tensors,
            "summary": self._summary(),
            "nearest": offers_for(analysis).shapes() if self.errors and not self.load_errors else [],
            "example": self._shapes(analysis.example),
            "counterexample": self._shapes(analysis.counterexample),
            **({"cases": [case._as_case(cost) for case in self.cases]} if self.cases else {}),
            **costs,
            "findings": [finding.to_dict(analysis.model.name) for finding in self.findings],
        }

    def _summary(self) -> list[str]:
        """For a refused size, the rules of the model at any size."""
        general = self.analysis.free if self.errors else self.analysis
        if self.load_errors or general.faults or general.solution.example is NoSizes.NONE_EXIST:
            return ["False"]
        return [line for rule in general.common_solution.summary for line in Wording(Printer()).short_lines(rule)]

    def _as_case(self, cost: bool) -> dict[str, Any]:
        report = self.to_dict(cost)
        kept = ("verdict", "outputs", "definitions", "conditions", "summary", "example", "counterexample", "findings")
        return {
            "when": values_text(self.analysis.given),
            **{key: report[key] for key in (*kept, "cost") if key in report},
        }

    def _shapes(self, witness: Sizes | None) -> dict[str, Any] | None:
        return None if witness is None else self.analysis.input_shapes(witness)

    def _condition(self, condition: Condition) -> dict[str, Any]:
        return {
            "expression": self.analysis.wording.expression(condition),
            "nodes": list(dict.fromkeys(requirement.node.path for requirement in condition.requirements)),
            "causes": [self._cause(requirement) for requirement in condition.requirements[:_MAX_CAUSES]],
        }

    def _cause(self, requirement: Requirement) -> dict[str, Any]:
        wording = self.analysis.wording
        return {
            "node": requirement.node.path,
            "reason": requirement.reason,
            "dims": [{"size": wording.dim(dim), "trace": wording.trace(dim)} for dim in dims_of(requirement)],
        }


class CheckReport:
    """What `onnxfit.check` found."""

    def __init__(self, assessment: Assessment, cost: bool = False) -> None:
        self._assessment, self._cost = assessment, cost

    @property
    def verdict(self) -> Verdict:
        return self._assessment.verdict

    @property
    def fails(self) -> bool:
        """Whether `onnxfit check` would exit with status 1."""
        return self._assessment.fails

    def to_dict(self) -> dict[str, Any]:
        """The report as `onnxfit check --format json` prints it."""
        return self._assessment.to_dict(self._cost)

    def __repr__(self) -> str:
        return f"<CheckReport: {self.verdict}>"
