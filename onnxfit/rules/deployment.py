"""Rules for one target or device. They are silent unless it is chosen."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from onnx import ModelProto

from converter.sampling.readers.dynamo import export_fault
from converter.target import Effect, Target, Violation
from converter.targets import PROVIDERS, provider_of, target_named
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.foreign import convert_nodes
from onnxfit.rules.registry import Rule, Stage, rule
from onnxfit.rules.subject import Subject
from shapeinf.sites import Site

_MISREAD = {Effect.MISREAD: Severity.ERROR, Effect.MAY_BE_MISREAD: Severity.WARNING, Effect.UNVERIFIED: Severity.NOTE}
_LEFT_TO_THE_CPU = {Effect.FAILS: Severity.ERROR, Effect.REFUSED: Severity.WARNING, Effect.ONCE_REFUSED: Severity.NOTE}


@rule(
    "tensorrt-misread",
    Severity.ERROR,
    applies=lambda target, device: target.runtime == "tensorrt",
    fix={Stage.STANDARD_NODES: convert_nodes},
)
def tensorrt_misread(subject: Subject) -> Iterator[Finding]:
    """TensorRT builds the node without a warning, but computes something else.

    The usual case is GridSample at opset 20, which both of PyTorch's exporters write by default: TensorRT's parser does
    not know the mode `linear`, and samples the nearest pixel. Cases that could only be confirmed on a GPU are notes.
    The rule needs `--target tensorrt`, or `tensorrt-X.Y` for one release.

    `--fix` rewrites the node so that onnxruntime and TensorRT compute the same.
    """
    return _limitations(subject, tensorrt_misread, _MISREAD)


@rule(
    "tensorrt-refused",
    Severity.ERROR,
    applies=lambda target, device: target.runtime == "tensorrt",
    at_load=True,
    fix={Stage.STANDARD_NODES: convert_nodes},
)
def tensorrt_refused(subject: Subject) -> Iterator[Finding]:
    """TensorRT refuses the node, so no engine can be built.

    TensorRT lacks some operators, such as Col2Im and those on sequences; some element types, such as uint8 anywhere but
    in the model's inputs and outputs; and some settings, such as Resize with antialias or TopK with k above 3840. If it
    depends on the optimisation profile, as for a Squeeze without axes, the finding is a warning. The rule needs
    `--target tensorrt`, `tensorrt-X.Y` for one release, or `tensorrt-rtx`. With `--device tensorrt` it is a warning,
    because onnxruntime runs such a node on CUDA instead.

    `--fix` rewrites the node with operators that TensorRT supports, where that is possible. The other findings say what
    to change in the PyTorch code.
    """
    severity = Severity.WARNING if subject.device == "tensorrt" else Severity.ERROR
    return _limitations(subject, tensorrt_refused, {Effect.REFUSED: severity, Effect.MAY_BE_REFUSED: Severity.WARNING})


def _has_no_rules_of_its_own(target: Target, device: str) -> bool:
    return bool(target.limitations) and target.runtime not in PROVIDERS


@rule("target-misread", Severity.ERROR, applies=_has_no_rules_of_its_own, fix={Stage.STANDARD_NODES: convert_nodes})
def target_misread(subject: Subject) -> Iterator[Finding]:
    """The target runs the node without a warning, but computes something else.

    If that depends on the sizes, the finding is a warning. A case that is only suspected is a note. The rule serves
    each `--target` that has no rule in its own name.

    `--fix` rewrites the node so that onnxruntime and the target compute the same.
    """
    return _limitations(subject, target_misread, _MISREAD)


@rule(
    "target-refused",
    Severity.ERROR,
    applies=_has_no_rules_of_its_own,
    at_load=True,
    fix={Stage.STANDARD_NODES: convert_nodes},
)
def target_refused(subject: Subject) -> Iterator[Finding]:
    """The target refuses the node, or takes it and then fails.

    If that depends on the sizes, the finding is a warning. If only older releases refuse it, it is a note. The rule
    serves each `--target` that has no rule in its own name.

    `--fix` rewrites the node with operators that the target supports, where that is possible.
    """
    severities = {
        Effect.REFUSED: Severity.ERROR,
        Effect.FAILS: Severity.ERROR,
        Effect.MAY_BE_REFUSED: Severity.WARNING,
        Effect.ONCE_REFUSED: Severity.NOTE,
    }
    return _limitations(subject, target_refused, severities)


def _limitations(subject: Subject, reporter: Rule[Subject], severities: Mapping[Effect, Severity]) -> Iterator[Finding]:
    for site in subject.sites:
        for violation in subject.target.review(site):
            if severity := severities.get(violation.effect):
                yield _finding(reporter, violation, severity)


def _finding(reporter: Rule[Subject], violation: Violation, severity: Severity) -> Finding:
    site, target, edit, advice = violation.site, violation.target, violation.edit, violation.help
    # Converting a node also makes it compute the call that it was exported from.
    fix = (Fix.UNSAFE if edit.unsafe or export_fault(site) else Fix.SAFE) if edit else None
    if edit and not edit.unsafe:
        advice = f"`onnxfit convert --target {target.name}` rewrites it in a form that {target.label} handles correctly"
    key = violation.limitation.name
    return reporter.finding(site.node, violation.reason, advice, key=key, severity=severity, fix=fix)


def finding_of(violation: Violation, severity: Severity) -> Finding:
    """For `run`, a limitation of a provider under the rule that reports it in lint."""
    misreads = {"cuda": cuda_misread, "tensorrt": tensorrt_misread, "webgpu": webgpu_misread}
    if violation.effect in _MISREAD:
        return _finding(misreads[violation.target.runtime], violation, severity)
    finding = _finding(cpu_fallback, violation, severity)
    outcome = "fails there" if violation.effect is Effect.FAILS else "runs on the CPU"
    return replace(finding, message=f"{violation.reason}, so the node {outcome}")


def _gpus(target: Target, device: str) -> dict[str, Target]:
    """CUDA and WebGPU, where they are chosen, each with the provider that is offered the nodes first."""
    first = {"cuda" if device == "tensorrt" else device: provider_of(device, target)} if device in PROVIDERS else {}
    return first | ({target.runtime: target} if target.fallback else {})


def _on_gpu(subject: Subject, gpu: str, severities: Mapping[Effect, Severity]) -> Iterator[tuple[Site, Finding]]:
    provider = _gpus(subject.target, subject.device)[gpu]
    for site in subject.sites:
        for violation in provider.review(site):
            if violation.target.runtime == gpu and (severity := severities.get(violation.effect)):
                yield site, finding_of(violation, severity)


def _convert_for(gpu: str | None, subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    gpu = gpu or next(iter(_gpus(subject.target, subject.device)))
    return convert_nodes(replace(subject, target=target_named(gpu)), findings)


@rule(
    "cpu-fallback",
    Severity.WARNING,
    applies=lambda target, device: bool(_gpus(target, device)),
    fix={Stage.STANDARD_NODES: partial(_convert_for, None)},
)
def cpu_fallback(subject: Subject) -> Iterator[Finding]:
    """onnxruntime's GPU provider does not support a sampling node.

    A node with no GPU kernel for its opset and type runs on the CPU, with a copy each way and no warning. A few nodes
    are assigned to the GPU and then fail, which is an error. If only older releases of onnxruntime lack the kernel, the
    finding is a note. The rule needs `--target cuda` or `webgpu`, or a GPU as `--device`.

    `--fix` keeps the node on the GPU: in float32, in other operators, or by moving the model to a lower opset.
    """
    for gpu in _gpus(subject.target, subject.device):
        for site, finding in _on_gpu(subject, gpu, _LEFT_TO_THE_CPU):
            if finding.severity is not Severity.ERROR and _lacks_cpu_kernel(subject, site):
                outcome = "and neither has the CPU, so the model does not load"
                yield replace(finding, message=finding.message.replace("so the node runs on the CPU", outcome))
            else:
                yield finding


def _lacks_cpu_kernel(subject: Subject, site: Site) -> bool:
    problems = subject.analysis.load_problems
    return any(problem.is_valid and problem.node and problem.node.address == site.node.address for problem in problems)


@rule(
    "cuda-misread",
    Severity.ERROR,
    applies=lambda target, device: "cuda" in _gpus(target, device),
    fix={Stage.STANDARD_NODES: partial(_convert_for, "cuda")},
)
def cuda_misread(subject: Subject) -> Iterator[Finding]:
    """onnxruntime's CUDA provider runs a sampling node, but its values differ from the CPU's.

    It accepts a channels-last linear or cubic Resize, as in a model from TensorFlow, and launches the channels-first
    kernel on it. Users also report wrong values for a cubic Resize with antialias. A nearest Resize in which an output
    lies on the boundary of two pixels is a note. The rule needs `--target cuda` or `--device cuda`, or `--device
    tensorrt` for a node that TensorRT leaves to CUDA.

    `--fix` transposes a channels-last input and its output, and writes the other nodes with gathers.
    """
    return (finding for _, finding in _on_gpu(subject, "cuda", _MISREAD))


@rule(
    "webgpu-misread",
    Severity.ERROR,
    applies=lambda target, device: "webgpu" in _gpus(target, device),
    fix={Stage.STANDARD_NODES: partial(_convert_for, "webgpu")},
)
def webgpu_misread(subject: Subject) -> Iterator[Finding]:
    """onnxruntime's WebGPU provider runs a sampling node or a Conv, but its values differ from the CPU's.

    That happens with a channels-last linear or cubic Resize, a Resize whose scale changes no size, and a wrapping Pad
    that crops one end of an axis and pads the other. It can happen with a nearest Resize in which an output lies on the
    boundary of two pixels, because a GPU's division is not exact. If dynamic sizes decide, the finding is a warning.
    A Conv goes wrong from 6, 9, 15, 18... channels to a multiple of 4, or if it is 1x1 and pads only the ends of its
    axes. The rule needs `--target webgpu` or `--device webgpu`.

    `--fix` transposes a channels-last input and its output, pads a Conv's inputs, and writes the other nodes with
    gathers.
    """
    return (finding for _, finding in _on_gpu(subject, "webgpu", _MISREAD))
