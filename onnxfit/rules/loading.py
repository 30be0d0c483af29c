"""Rules on why onnxruntime would not load a model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from onnx import ModelProto, defs

from onnxfit.analysis.analysis import Analysis
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.foreign import is_foreign
from onnxfit.rules.registry import Stage, rule
from onnxfit.rules.subject import Subject
from onnxfit.rules.validity import undefined_settings
from shapeinf import MalformedModelError
from shapeinf.graph.nodes import opset_versions
from shapeinf.loading import Problem, ProblemKind
from shapeinf.loading.problem import FIX_THE_SOURCE
from shapeinf.loading.registry import registry, runtime_name

_FIXABLE = (ProblemKind.FLOAT16_INPUT, ProblemKind.MIXED_FLOATS, ProblemKind.DECLARED_TYPE)


def _widen_inputs(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.widen_inputs import widen_inputs

    problems = _problems(subject, findings, ProblemKind.FLOAT16_INPUT)
    nodes = {problem.node.address for problem in problems if problem.node}
    return subject.edited(partial(widen_inputs, nodes=nodes))


def _drop_empty_scales(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.widen_inputs import drop_empty_scales

    return subject.edited(drop_empty_scales)


def _match_types(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.match_float_types import match_float_types

    is_mixed = bool(_problems(subject, findings, ProblemKind.MIXED_FLOATS))
    return subject.edited(match_float_types) if is_mixed else subject.model.proto


def _declare_types(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.declare_types import declare_types

    chosen = {problem.message for problem in _problems(subject, findings, ProblemKind.DECLARED_TYPE)}
    return subject.edited(partial(declare_types, is_chosen=lambda problem: problem.message in chosen))


def _problems(subject: Subject, findings: Sequence[Finding], kind: ProblemKind) -> list[Problem]:
    """The load problems of one kind behind these findings."""
    chosen = {(finding.node, finding.message) for finding in findings}
    problems = subject.analysis.load_problems
    return [problem for problem in problems if problem.kind is kind and (problem.node, problem.message) in chosen]


@rule(
    "invalid-model",
    Severity.ERROR,
    at_load=True,
    fix={
        Stage.INPUT_TYPES: _widen_inputs,
        Stage.MIXED_TYPES: _match_types,
        Stage.EMPTY_SCALES: _drop_empty_scales,
        Stage.DECLARED_TYPES: _declare_types,
    },
)
def invalid_model(subject: Subject) -> Iterator[Finding]:
    """onnxruntime does not load the model, or a node fails whenever it runs.

    A node has a type, an attribute or an operator that its opset or its kernel does not support, a tensor is declared
    with the wrong type, or weights are shorter than their shape. The usual causes are a float16 conversion that also
    converted Resize's scales or Range's bounds, and a script that changed only the opset number. A missing weights file
    is not reported. If the graph itself is broken, as with a cycle, no other rule checks it.

    `--fix` keeps in float32 the inputs that cannot be float16, gives one type to inputs that mix the two, and corrects
    declared types. For the rest, fix the exporter or the script that last edited the file.
    """
    from converter.passes.widen_inputs import has_cast_empty_scales

    try:
        problems = subject.analysis.load_problems
    except MalformedModelError as error:
        yield invalid_model.finding(None, str(error), FIX_THE_SOURCE, key="graph")
        return
    emptied = {site.node for site in subject.by_operator.get("Resize", ()) if has_cast_empty_scales(site)}
    for problem in problems:
        if not problem.is_valid and not _has_its_own_rule(subject, problem):
            is_fixable = problem.kind in _FIXABLE or (problem.kind is ProblemKind.SETTING and problem.node in emptied)
            yield replace(_as_finding(problem), fix=Fix.SAFE if is_fixable else None)


def _has_its_own_rule(subject: Subject, problem: Problem) -> bool:
    """`invalid-for-opset` and `unportable-node` know more about these."""
    if problem.node is None:
        return False
    if problem.kind is ProblemKind.SETTING:
        refused = (setting.node.address for setting in undefined_settings(subject) if not setting.runs)
        return problem.node.address in refused
    return is_foreign(problem.node) and (
        problem.kind is ProblemKind.CUSTOM_OPERATOR or problem.node.operator == "Upsample"
    )


def load_errors(analysis: Analysis) -> list[Finding]:
    """A custom operator is left out: its kernel may ship with the model, so it makes the verdict unknown."""
    return _merged(_with_remedy(problem) for problem in analysis.load_problems if problem.is_fatal)


def _with_remedy(problem: Problem) -> Problem:
    if problem.kind in _FIXABLE:
        return replace(problem, advice=f"{problem.advice}, as `onnxfit lint --fix` does")
    if problem.better_opset:
        return replace(problem, advice=f"{problem.advice}, as `onnxfit convert --opset {problem.better_opset}` does")
    if problem.node and problem.node.operator == "Upsample":
        return replace(problem, advice="`onnxfit convert` replaces it by a Resize")
    return problem


@rule(
    "no-cpu-kernel",
    Severity.WARNING,
    applies=lambda target, device: device == "cpu" and target.needs_cpu_kernels,
    at_load=True,
)
def no_cpu_kernel(subject: Subject) -> Iterator[Finding]:
    """onnxruntime's CPU provider has no kernel for a valid node, so the model does not run there.

    Most often the type is bfloat16, float64 or a narrow integer. float16 is rarely the cause, as onnxruntime puts
    casts around such a node. A GPU may have the kernel, so the rule is silent for another `--device` or `--target`,
    and the verdict of `check` is `unknown`.

    Cast to a more common type around the node, or export the model in float32.
    """
    yield from missing_kernels(subject.analysis)


def missing_kernels(analysis: Analysis) -> list[Finding]:
    return _merged(_with_remedy(problem) for problem in analysis.load_problems if problem.is_valid)


def _merged(problems: Iterable[Problem]) -> list[Finding]:
    """One finding for all that have the same cause."""
    alike: dict[str, list[Problem]] = {}
    for problem in problems:
        alike.setdefault(problem.key or problem.message, []).append(problem)
    return [
        replace(_as_finding(first), details=(f"and {len(others)} more like it",) if others else ())
        for first, *others in alike.values()
    ]


def _as_finding(problem: Problem) -> Finding:
    reporter = no_cpu_kernel if problem.is_valid else invalid_model
    return reporter.finding(problem.node, problem.message, problem.advice, key=problem.key or "setting")


@rule("unknown-opset", Severity.WARNING)
def unknown_opset(subject: Subject) -> Iterator[Finding]:
    """The model's opset is too new for the installed onnx, or for onnxruntime.

    Operators are then read as at the newest opset that onnx knows, so other findings may be wrong or missing. onnx's
    own helpers write the newest opset and IR version, which onnxruntime often supports only in a later release.

    Upgrade onnx, onnxruntime and onnxfit, or export at a lower opset.
    """
    yield from list(newer_opset(subject.analysis)) or newer_than_runtime(subject.analysis)


def newer_opset(analysis: Analysis) -> Iterator[Finding]:
    opset, known = analysis.inference.graph.opsets.get("", 0), defs.onnx_opset_version()
    if opset > known:
        message = f"opset {opset} is newer than the installed onnx knows; its operators were read as at opset {known}"
        yield unknown_opset.finding(None, message, "upgrade onnx and onnxfit", key=f"onnx: opset {opset}")


def newer_than_runtime(analysis: Analysis) -> Iterator[Finding]:
    """A later release may load such a model, so this is no error."""
    version, newest = analysis.model.proto.ir_version, registry()["ir_version"]
    lists = [analysis.model.proto.opset_import, *(function.opset_import for function in analysis.model.proto.functions)]
    imports = dict.fromkeys(pair for listed in lists for pair in opset_versions(listed).items())
    excesses = [("IR version", version, newest)] + [
        (f"{domain} opset".lstrip(), opset, registry()["newest_imports"].get(domain, opset))
        for domain, opset in imports
    ]
    for what, version, newest in excesses:
        if version > newest:
            message = f"{runtime_name()} does not load {what} {version}; a later release may"
            advice = f"save the model with {what} {newest} or lower"
            yield unknown_opset.finding(None, message, advice, key=f"onnxruntime: {what} {version}")
