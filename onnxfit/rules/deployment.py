"""Rules for one target or device. They are silent unless it is chosen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from onnx import ModelProto

from converter.passes.put_channels_first import put_channels_first
from converter.sampling.readers.dynamo import export_fault
from converter.target import Effect, Target
from converter.targets.providers import PROVIDERS, Limitation, SamplingNode, cuda_misreading, webgpu_misreading
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.registry import Rule, Stage, rule
from onnxfit.rules.sampling import convert_nodes
from onnxfit.rules.subject import Subject
from shapeinf.sites import Site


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
    return _limitations(subject, tensorrt_misread, {Effect.MISREAD: Severity.ERROR, Effect.UNVERIFIED: Severity.NOTE})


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

    A case that is only suspected is a note. The rule serves each `--target` that has no rule in its own name.

    `--fix` rewrites the node so that onnxruntime and the target compute the same.
    """
    return _limitations(subject, target_misread, {Effect.MISREAD: Severity.ERROR, Effect.UNVERIFIED: Severity.NOTE})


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


def _limitations(subject: Subject, reporter: Rule[Subject], severities: dict[Effect, Severity]) -> Iterator[Finding]:
    for site in subject.sites:
        for violation in subject.target.review(site):
            if severity := severities.get(violation.effect):
                edit, advice = violation.edit, violation.help
                # Converting a node also makes it compute the call that it was exported from.
                fix = (Fix.UNSAFE if edit.unsafe or export_fault(site) else Fix.SAFE) if edit else None
                if edit and not edit.unsafe:
                    command = f"onnxfit convert --target {subject.target.name}"
                    advice = f"`{command}` rewrites it in a form that {subject.target.label} handles correctly"
                key = violation.limitation.name
                yield reporter.finding(site.node, violation.reason, advice, key=key, severity=severity, fix=fix)


@rule("cpu-fallback", Severity.WARNING, applies=lambda target, device: device in PROVIDERS)
def cpu_fallback(subject: Subject) -> Iterator[Finding]:
    """onnxruntime's GPU provider does not support a sampling node.

    A node with no GPU kernel for its opset and type runs on the CPU, with a copy each way and no warning. A few nodes
    are assigned to the GPU and then fail. If only older releases of onnxruntime lack the kernel, the finding is a note.
    The rule needs `--device cuda`, `tensorrt` or `webgpu`.

    The finding names an opset at which the node stays on the GPU, if there is one.
    """
    provider = PROVIDERS[subject.device]
    for site in subject.sites:
        sampling = SamplingNode.of(site)
        if sampling and (limitation := provider.limitation(sampling)) and _is_offered(subject, site):
            outcome = "fails there" if limitation.harm is Effect.FAILS else "runs on the CPU"
            message = f"{limitation.reason}, so the node {outcome}"
            if limitation.harm is not Effect.FAILS and _lacks_cpu_kernel(subject, site):
                message = f"{limitation.reason}, and neither has the CPU, so the model does not load"
            severity = Severity.NOTE if limitation.harm is Effect.ONCE_REFUSED else None
            yield cpu_fallback.finding(
                site.node, message, limitation.help, key=limitation.harm.value, severity=severity
            )


def _is_offered(subject: Subject, site: Site) -> bool:
    """Whether the node gets as far as CUDA or WebGPU. TensorRT keeps those that it takes."""
    return subject.device != "tensorrt" or any(found.effect is Effect.REFUSED for found in subject.target.review(site))


def _lacks_cpu_kernel(subject: Subject, site: Site) -> bool:
    problems = subject.analysis.load_problems
    return any(problem.is_valid and problem.node and problem.node.address == site.node.address for problem in problems)


def _put_channels_first(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    nodes = {finding.node.address for finding in findings if finding.node}
    return subject.edited(partial(put_channels_first, nodes=nodes))


def _misreadings(
    subject: Subject, reporter: Rule[Subject], judge: Callable[[Site], Limitation | None]
) -> Iterator[Finding]:
    for site in subject.sites:
        if (misreading := judge(site)) and _is_offered(subject, site):
            fix = Fix.SAFE if misreading.is_fixable else None
            yield reporter.finding(site.node, misreading.reason, misreading.help, key=misreading.harm.value, fix=fix)


@rule(
    "cuda-misread",
    Severity.WARNING,
    applies=lambda target, device: device in ("cuda", "tensorrt"),
    fix={Stage.STANDARD_NODES: _put_channels_first},
)
def cuda_misread(subject: Subject) -> Iterator[Finding]:
    """onnxruntime's CUDA provider runs a sampling node, but its values differ from the CPU's.

    It accepts a channels-last linear or cubic Resize, as in a model from TensorFlow, and launches the channels-first
    kernel on it. With antialias, older releases fail instead. The rule needs `--device cuda`, or `tensorrt` for a node
    that TensorRT leaves to CUDA.

    `--fix` transposes the input to channels first, and the output back.
    """
    return _misreadings(subject, cuda_misread, cuda_misreading)


@rule(
    "webgpu-misread",
    Severity.WARNING,
    applies=lambda target, device: device == "webgpu",
    fix={Stage.STANDARD_NODES: _put_channels_first},
)
def webgpu_misread(subject: Subject) -> Iterator[Finding]:
    """onnxruntime's WebGPU provider runs a sampling node, but its values differ from the CPU's.

    That happens with a channels-last linear or cubic Resize, a Resize whose scale changes no size, and a wrapping Pad
    that crops one end of an axis and pads the other. It can happen with a nearest Resize in which an output lies on the
    boundary of two pixels, because a GPU's division is not exact. The rule needs `--device webgpu`.

    `onnxfit run --device webgpu --compare` shows how far off the model's outputs are. `--fix` transposes a
    channels-last Resize's input to channels first, and its output back.
    """
    return _misreadings(subject, webgpu_misread, webgpu_misreading)
