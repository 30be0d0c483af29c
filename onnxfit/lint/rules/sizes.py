"""Rules on the input sizes at which a model runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from converter.readers.standard import StandardNode
from onnxfit.checking import diagnosis
from onnxfit.checking.analysis import Analysis
from onnxfit.checking.wording import Wording, shapes_text
from onnxfit.findings import Finding, Severity
from onnxfit.lint.registry import Rule, lint_rule
from onnxfit.lint.rules.sampling import is_foreign
from onnxfit.lint.rules.validity import undefined_settings
from onnxfit.lint.subject import Subject
from shapeinf.conditions.search import find_sizes
from shapeinf.conditions.simplification import Condition
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Symbol, sort_key, symbols_of
from shapeinf.dims.logic import negate
from shapeinf.engine.values import Shape, Tensor
from shapeinf.nodes import Node


@lint_rule("shape-mismatch", Severity.ERROR)
def shape_mismatch(subject: Subject, rule: Rule) -> Iterator[Finding]:
    """The model runs at no size, or not at a size that the configuration requires.

    A node needs two dims to agree, or an axis to be long enough, and that cannot hold. The finding gives both
    dims, the nodes that made them, and the nearest sizes that work.

    Where no size runs, the export or a later edit of the graph is at fault. Otherwise pad the input to a size that
    works, or change `shapes` and `dims` in the configuration.
    """
    explained = {each.view.node.address for each in undefined_settings(subject) if not each.runs}
    findings = [subject.explained(each) for each in diagnosis.mismatches(subject.analysis)]
    for analysis in [] if findings else subject.required:
        findings += (
            subject.explained(_at_pinned_sizes(each, analysis), analysis) for each in diagnosis.mismatches(analysis)
        )
    return (each for each in findings if each.node is None or each.node.address not in explained)


def _at_pinned_sizes(finding: Finding, analysis: Analysis) -> Finding:
    if not analysis.faults or finding.node is None:
        return finding
    sizes = shapes_text(analysis.input_shapes())
    return replace(finding, message=f"{sizes} does not run: {finding.message}", topic=f"{sizes}: {finding.topic}")


@lint_rule("size-condition", Severity.WARNING)
def size_condition(subject: Subject, rule: Rule) -> Iterator[Finding]:
    """A dim is declared free, but only some sizes run.

    A U-Net needs sides that halve evenly, and a position table caps a sequence. The file says none of this, so
    callers find out when a run fails.

    State the sizes that you use as `dims` or `shapes` in the configuration. The rule is quiet once they are proved,
    and `shape-mismatch` reports any that fail.
    """
    covered = [{*each.inputs.pinned, *(symbol.name for symbol in each.solution.ranges)} for each in subject.required]
    seen = set()
    for analysis in subject.required or [subject.analysis]:
        for condition in [] if analysis.faults or analysis.example is None else analysis.solution.conditions:
            names, needed = [symbol.name for symbol in condition.symbols], analysis.wording.rule(condition)
            if needed in seen or diagnosis.only_size(condition) or any(each.issuperset(names) for each in covered):
                continue
            seen.add(needed)
            message = f"{_listed(names)} declared free, but the model runs only where {needed}"
            advice = "state the sizes that you use as `dims` in the configuration, and lint will prove them"
            finding = rule.finding(condition.requirements[0].node, message, advice, _witness(analysis, condition))
            yield subject.explained(finding, analysis)


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]} are" if len(names) > 1 else f"{names[0]} is"


def _witness(analysis: Analysis, condition: Condition) -> Iterator[str]:
    """A size that fails the condition, and how."""
    solution = analysis.solution
    found = find_sizes(negate(condition.truth), solution.ranges, solution.starting_sizes)
    if isinstance(found, dict):
        sizes = solution.starting_sizes | found
        wording = Wording(analysis.printer, sizes)
        for fault in [each for each in condition.requirements if substitute(each.condition, sizes) is False][:1]:
            where = "" if fault.node is condition.requirements[0].node else f", in {fault.node}"
            at = ", ".join(f"{symbol.name} = {sizes[symbol]}" for symbol in condition.symbols)
            yield f"at {at}{where}: {wording.failure(fault)}"
            yield from wording.origins(fault)


@lint_rule("frozen-dynamic-dim", Severity.WARNING)
def frozen_dynamic_dim(subject: Subject, rule: Rule) -> Iterator[Finding]:
    """A constant that tracing left behind fixes a dynamic dim, or swallows it.

    Tracing stores any size that passes through a Python int. In a Reshape's target, that usually makes every other
    size fail. Beside a -1, or in a Resize's `sizes`, it is worse: other sizes run, and give the wrong shape.
    A Resize to a fixed height and width is taken to be meant, unless an output declares those dims dynamic.

    Keep sizes symbolic in the PyTorch code (`x.shape[0]`, not `int(x.shape[0])` or `len(x)`), trace with a batch
    above 1, and export again. If the size really is fixed, `onnxfit pin` declares it so.
    """
    yield from diagnosis.frozen_dims(subject.analysis)
    for node, message in swallowed_dims(subject):
        advice = "other sizes give the wrong shape and no error; keep the size symbolic, and export again"
        yield rule.finding(node, message, advice)


def swallowed_dims(subject: Subject) -> Iterator[tuple[Node, str]]:
    analysis = subject.analysis
    reported = {each.symbols[0] for each in analysis.solution.all_conditions if diagnosis.only_size(each)}
    promised, batches = _promised_dims(analysis), _lost_batches(analysis)
    for view in subject.standard("Resize", "Reshape") if promised or batches else ():
        is_resize = view.op_type == "Resize"
        for axis, size, symbols in _axes_made_constant(view):
            # Axis 0 of a matrix is no batch, and a Reshape to [2, -1] no trace of one.
            holds_batch = axis == 0 and (len(view.shape() or ()) > 2 if is_resize else size == 1)
            for symbol in sorted(symbols & (promised | batches if holds_batch else promised) - reported, key=sort_key):
                reported.add(symbol)
                action = f"{'resamples' if is_resize else 'reshapes'} axis {axis} to the constant {size}"
                yield view.node, f"{symbol.name} is declared dynamic, but this node {action}"


def _axes_made_constant(view: StandardNode) -> Iterator[tuple[int, int, set[Symbol]]]:
    """Each axis that a constant target gives a fixed length, with the symbols of the length that it had."""
    if view.numbers(3 if view.op_type == "Resize" else 1):
        for axis, (before, after) in enumerate(zip(view.shape() or (), view.output_shape or (), strict=False)):
            if isinstance(after, int) and not isinstance(before, int):
                yield axis, after, set(symbols_of(before))


def _promised_dims(analysis: Analysis) -> set[Symbol]:
    """The input dims that an output declares on an axis whose length is in fact a constant."""
    inputs, promised = analysis.inputs, set()
    for output in analysis.model.proto.graph.output:
        shape = _shape(analysis.inference.scope.values.get(output.name))
        for declared, actual in zip(output.type.tensor_type.shape.dim, shape, strict=False):
            symbol = inputs.symbols.get(inputs.names.identifiers.get(declared.dim_param, ""))
            if symbol and actual.constant is not None:
                promised.add(symbol)
    return promised


def _lost_batches(analysis: Analysis) -> set[Symbol]:
    """The leading dims of inputs that lead no output."""
    values = analysis.inference.scope.values
    inputs = [shape for shape in map(_shape, analysis.inputs.values.values()) if len(shape) > 1]
    outputs = [_shape(values.get(each.name)) for each in analysis.model.proto.graph.output]
    leading = [{each for shape in side if shape for each in symbols_of(shape[0].size)} for side in (inputs, outputs)]
    return leading[0] - leading[1]


def _shape(value: object) -> Shape:
    return (value.known_shape if isinstance(value, Tensor) else None) or Shape()


@lint_rule("unchecked-operator", Severity.NOTE)
def unchecked_operator(subject: Subject, rule: Rule) -> Iterator[Finding]:
    """An operator has no shape rule, so what follows it is not checked.

    Its outputs count as unknown, and no rule reports on a guess. Silence about the nodes behind it proves nothing.

    `shapeinf.shape_rule` registers a rule for your own operator. Nodes that `unportable-node` reports are left
    to that rule.
    """
    return (
        each for each in diagnosis.unchecked_operators(subject.analysis) if not (each.node and is_foreign(each.node))
    )


@lint_rule("undecided", Severity.NOTE)
def undecided(subject: Subject, rule: Rule) -> Iterator[Finding]:
    """The sizes that the configuration requires could be neither proved nor refuted.

    Something that the file does not hold decides it: the value of an input, the data, or a constant in a weights
    file that is absent. Models without required sizes are not reported.

    Give small inputs a value with `values` in the configuration, or narrow the range. Raise the severity to make
    a proof a must.
    """
    sources = (diagnosis.open_questions, diagnosis.data_requirements)
    findings = {each.message: each for analysis in subject.required for source in sources for each in source(analysis)}
    for each in findings.values():
        advice = "`values` or a narrower range in the configuration may settle it; otherwise only a run can tell"
        yield rule.finding(each.node, each.message, advice, topic="the required sizes")
