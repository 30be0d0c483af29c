"""Making a model take any size, and proving that it does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from converter import Change, ConversionError
from converter.graph.editor import apply
from converter.passes.legalise import legalise_wrong_nodes
from converter.passes.pad_to_fit.choices import Choices
from converter.passes.pad_to_fit.plan import Plan
from converter.pipelines.fit import fit_model
from converter.target import Target
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import Wording
from onnxfit.checking.report import Assessment
from onnxfit.editing.assumed import restate_padded
from onnxfit.editing.converting import Converted
from onnxfit.files import ModelFile
from onnxfit.verifying.padded import verify_fit
from onnxfit.verifying.report import Verification
from shapeinf.dims.printing import Printer


@dataclass(frozen=True, kw_only=True)
class Fitted(Converted):
    plan: Plan

    def verify(self) -> Verification:
        return verify_fit(self.model, self.source, self.plan)


def fitted(source: ModelFile, dims: Sequence[str], choices: Choices, target: Target) -> Converted:
    """With no `dims`, the result takes every size. With some, the conditions on the others stay."""
    before = Assessment(Analysis(source, SizeRequest()))
    inputs, solution = before.analysis.inputs, before.analysis.solution
    named = [inputs.symbols[name] for name in dict.fromkeys(map(inputs.names.resolve, dims))]
    plan = Plan(solution, named or list(inputs.symbols.values()), choices)
    choices.validate(plan.graph)
    if problems := list(_problems(before, plan, is_partial=bool(named))):
        raise ConversionError(problems, "fit")
    is_padded = plan.pads or plan.crops
    proto, changes = fit_model(source.proto, source.folder, plan, target) if is_padded else (source.proto, [])
    if target.limitations:
        proto, more = apply(proto, [partial(legalise_wrong_nodes, target=target)], source.folder)
        changes += more
    if not is_padded:
        return Converted.of(source, proto, changes, target)
    written = Converted.of(source, proto, [*changes, *restate_padded(proto, before.analysis, plan.padded.sizes)])
    after = Assessment(Analysis(written.model, SizeRequest()))
    if problems := list(_unproved(after, plan, is_partial=bool(named))):
        raise ConversionError(problems, "fit")
    return Fitted(written.model, [*written.changes, _outcome(after)], target, source, plan=plan)


def _problems(before: Assessment, plan: Plan, is_partial: bool) -> Iterator[tuple[str, str]]:
    if before.errors:
        yield from ((str(error.node or "the model"), error.message) for error in before.errors)
        return
    if before.needs_only_converting and not is_partial:
        node = next(iter(before.analysis.nodes_to_convert.values()))
        yield str(node), "onnxruntime does not have this operator; run `onnxfit convert` first"
        return
    problems = [(str(condition.requirements[0].node), why) for condition, why in plan.padded.refusals.items()]
    if before.gaps and not is_partial:
        gap = before.gaps[0]
        problems.append(
            (str(gap.node or "the model"), f"part of the model could not be checked: {gap.message}; {gap.help}")
        )
    elif before.cases and not is_partial:
        problems = [("the model", f"its valid sizes depend on the value of {', '.join(before.steering_inputs)}")]
    yield from problems or plan.problems
    if problems and (part := plan.possible_part) and part.pads:
        options = " ".join(f"--dim {symbol.name}" for symbol in part.padded.sizes)
        yield "every dim", f"{options} pads only the dims that can be padded"


def _unproved(after: Assessment, plan: Plan, is_partial: bool) -> Iterator[tuple[str, str]]:
    for finding in after.errors or ([] if is_partial else after.gaps):
        yield str(finding.node or "the model"), f"the padded model is not proved to run: {finding.message}"
    promised, linked = {symbol.name for symbol in plan.dims}, {symbol.name for symbol in plan.padded.followers}
    for condition in after.conditions:
        names = {symbol.name for symbol in condition.symbols}
        if names <= promised and not names & linked:
            yield str(condition.requirements[0].node), "padding could not be proved to satisfy it at every size"


def _outcome(after: Assessment) -> Change:
    linked = [Wording(Printer()).rule(condition) for condition in after.conditions]
    notes = [f"it still needs {rule}" for rule in linked] + [f"not checked: {gap.message}" for gap in after.gaps[:1]]
    notes += [f"tracing froze {name}, and padding does not fix that: see `check`" for name in after.frozen_dims]
    reason = "it now runs at every size" if after.is_complete and not linked else "see `check` for the rest"
    return Change(None, "check result", after.verdict, reason, tuple(notes))
