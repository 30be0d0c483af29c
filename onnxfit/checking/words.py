"""What the text and the HTML report both say."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.wording import bracketed, joined, values_text
from onnxfit.checking.report import Assessment
from onnxfit.rules.default_session import sliced_gather
from shapeinf.conditions.boxes import Box, within
from shapeinf.conditions.simplification import Condition
from shapeinf.conditions.size_sets import Pattern
from shapeinf.conditions.summary import PlainRule, box_of
from shapeinf.dims.arithmetic import ceil_divide, floor_divide
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Expr, Size, Source
from shapeinf.dims.printing import show
from shapeinf.pairs import Requirement
from shapeinf.values import OptionalValue, Tensor, Value, dtype_name

THIS_SIZE = "this size"


class TensorRow(NamedTuple):
    name: str
    dtype: str
    shape: str


def tensor_row(analysis: Analysis, name: str) -> TensorRow:
    return value_row(analysis, name, analysis.inference.graph.values[name])


def value_row(analysis: Analysis, name: str, value: Value) -> TensorRow:
    if not isinstance(value, Tensor):
        return TensorRow(name, "optional" if isinstance(value, OptionalValue) else "sequence", "")
    shape = analysis.shape_of(value)
    return TensorRow(name, dtype_name(value.dtype) or "?", "unknown" if shape is None else bracketed(shape))


def output_row(assessment: Assessment, name: str) -> TensorRow:
    """With each dim as it can be written where the plain rules hold."""
    analysis = assessment.analysis
    value, dims = analysis.inference.graph.values[name], _plain_dims(assessment, name)
    if dims is None or not isinstance(value, Tensor):
        return tensor_row(analysis, name)
    shape = bracketed(None if dim is None else analysis.printer(dim) for dim in dims)
    return TensorRow(name, dtype_name(value.dtype) or "?", shape)


def _plain_dims(assessment: Assessment, name: str) -> list[Size | None] | None:
    value = assessment.analysis.inference.graph.values[name]
    if not isinstance(value, Tensor) or value.known_shape is None:
        return None
    box = {} if assessment.errors else box_of(assessment.rules)
    return [within(dim.size, box) if dim.is_known else None for dim in value.shape]


def rounded_outputs(assessment: Assessment) -> Iterator[str]:
    """A line for each output that has an input's size only at some sizes, as when it is rounded to a stride."""
    solution = assessment.analysis.solution
    allowed = {**box_of(assessment.rules), **{dim: sizes.patterns[0] for dim, sizes in solution.ranges.items()}}
    for output in [] if assessment.errors else assessment.analysis.model.proto.graph.output:
        dims = _plain_dims(assessment, output.name) or ()
        roundings = [words for dim in dims if isinstance(dim, Expr) and (words := _rounding(dim, allowed))]
        if roundings:
            yield f"'{output.name}' is not always the size of the input: {', '.join(dict.fromkeys(roundings))}"


def _rounding(size: Expr, allowed: Box) -> str | None:
    (symbol, *others), lone = size.symbols, size.lone_atom
    if others or symbol.source is not Source.INPUT or lone is None:
        return None
    step, pattern = lone[1], allowed.get(symbol, Pattern())
    roundings = {"down": floor_divide(symbol.expr, step) * step, "up": ceil_divide(symbol.expr, step) * step}
    way = next((way for way, rounded in roundings.items() if step > 1 and size is rounded), None)
    changed = (member for member in islice(pattern.from_size(step, 1), 64) if member % step)
    if way is None or (member := next(changed, None)) is None:
        return None
    example = f"{member} gives {substitute(size, {symbol: member})}"
    return f"{symbol.name} is rounded {way} to a multiple of {step} ({example})"


def given_rows(analysis: Analysis) -> list[tuple[str, str]]:
    """The ranges and values that were asked for. Pinned sizes show in the inputs' shapes."""
    ranges = [
        (name, f"{sizes[0]}..{sizes[-1]}{f':{sizes.step}' if sizes.step > 1 else ''}")
        for name, sizes in analysis.request.ranges.items()
    ]
    return ranges + [(name, str(value)) for name, value in analysis.request.values.items()]


def headline(assessment: Assessment, size: str = THIS_SIZE) -> tuple[str, list[PlainRule]]:
    """The verdict in words, and the conditions that complete the sentence. `size` names the one that was pinned."""
    summary, conditions = _whether_it_runs(assessment, size)
    if not assessment.fidelity.is_broken or assessment.verdict == "error":
        return summary, conditions
    warning = _what_froze(assessment)
    return f"{warning}; {summary}" if conditions else f"{summary}, but {warning}", conditions


def _what_froze(assessment: Assessment) -> str:
    truth, dims = assessment.fidelity.truth, joined(assessment.frozen_dims or ["its sizes"])
    if truth is False:
        return f"tracing froze {dims}, so its results can be wrong"
    return f"tracing froze {dims}, so its results can be wrong unless {show(truth)}"


def _whether_it_runs(assessment: Assessment, size: str) -> tuple[str, list[PlainRule]]:
    conditions = assessment.rules
    is_exact = all(rule.is_exact for rule in assessment.rules)
    needs = "" if not conditions else "; it needs" if is_exact else "; its known conditions are met where"
    only_where = "only where" if is_exact else "where"
    runs = "on a device that has the missing kernels, it runs" if assessment.missing_kernels else "it runs"
    where = only_where if conditions else f"at {_scope(assessment.analysis, size)}"
    if assessment.errors:
        return _why_it_fails(assessment, needs, size)
    is_sliced = assessment.misled and assessment.misled.rule == sliced_gather.name
    if assessment.verdict == "error":
        return "onnxruntime fails with its default options, because the file declares false shapes", []
    if assessment.needs_only_converting:
        return f"onnxruntime does not load it as it is; once converted, {runs} {where}", conditions
    if assessment.gaps:
        return f"part of the model could not be checked{needs}", conditions
    if is_sliced:
        return f"onnxruntime can turn a Gather into a wrong Slice; once that is fixed, {runs} {where}", conditions
    if assessment.misled:
        return f"false declared shapes can break it in onnxruntime; once they are corrected, {runs} {where}", conditions
    if assessment.cases:
        what = (
            f"whether it runs at {size} depends"
            if assessment.analysis.request.pins_sizes
            else "the sizes that run depend"
        )
        return f"{what} on {' and '.join(map(repr, assessment.steering_inputs))}", []
    if assessment.missing_kernels:
        verb = "run" if all(problem.at_run for problem in assessment.analysis.load_problems) else "load"
        return f"onnxruntime does not {verb} it on the CPU; {runs} {where}", conditions
    return f"{runs} {where}", conditions


def refusal(assessment: Assessment) -> str | None:
    """What onnxruntime does with a model that has a fault which no size avoids."""
    if not assessment.load_errors:
        return None
    loads = all(problem.at_run for problem in assessment.analysis.load_problems)
    return "onnxruntime loads it, but a node fails whenever it runs" if loads else "onnxruntime does not load it"


def _why_it_fails(assessment: Assessment, needs: str, size: str) -> tuple[str, list[PlainRule]]:
    request, conditions = assessment.analysis.request, assessment.rules
    if assessment.analysis.inputs.conflicts:
        return f"{size} contradicts the declared inputs", []
    if refused := refusal(assessment):
        return refused, []
    if request.ranges:
        return f"it fails at some of the requested sizes{needs}", conditions
    if request.pins_sizes:
        return f"it does not run at {size}", []
    return f"it does not run at any size{' with these values' if request.values else ''}", []


def case_headlines(
    assessment: Assessment, size: str = THIS_SIZE
) -> Iterator[tuple[str, Assessment, str, list[PlainRule]]]:
    """Each case after the words that introduce it, with its own headline."""
    for case in assessment.cases:
        label = "otherwise" if case is assessment.cases[-1] else f"for {values_text(case.analysis.given)}"
        summary, conditions = headline(case, size)
        cause = f" ({case.errors[0].node}: {case.errors[0].message})" if case.errors and case.errors[0].node else ""
        yield label, case, summary + (cause if not conditions else ""), conditions


def case_advice(assessment: Assessment) -> str | None:
    if not assessment.cases:
        return None
    options = " ".join(f"--value {name}=..." for name in assessment.steering_inputs)
    return f"`{options}` checks the case that you use"


def _scope(analysis: Analysis, size: str) -> str:
    request, names = analysis.request, list(analysis.inputs.symbols)
    if request.ranges:
        return "every size in the range"
    if not names:
        return size
    return f"{size}, with any {', '.join(names)}" if request.pins_sizes else "every size"


def causes(condition: Condition) -> list[Requirement]:
    """One requirement for each node that imposes a condition, the one that says most first."""
    by_node: dict[object, Requirement] = {}
    for requirement in condition.requirements:
        by_node.setdefault(requirement.node, requirement)
    return list(by_node.values())
