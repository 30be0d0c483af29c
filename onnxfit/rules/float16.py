"""The rules on what float16 cannot hold. A CPU computes such nodes in float32, so a test there shows none of it."""

from __future__ import annotations

from collections.abc import Iterator

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.half_positions import LARGEST_SIZE, HalfPositions, Limits, Loss, Onset, Use
from onnxfit.analysis.half_range import Clamped, clamped_constants, overflowing_squares
from onnxfit.analysis.wording import counted
from onnxfit.assumptions import Cause, input_dims
from onnxfit.findings import Finding, Severity
from onnxfit.rules.registry import rule
from onnxfit.rules.subject import Subject
from shapeinf.dataflow import Dataflow, Flow
from shapeinf.dims.bounds import Bounds
from shapeinf.dims.facts import Facts
from shapeinf.dims.intervals import Interval
from shapeinf.graph.nodes import Node

_FAR = 2**15
_CONVERT = "convert the float32 model with `onnxfit convert --dtype float16`"
_SUBJECTS = {
    Use.LENGTH: "a length",
    Use.POSITION: "a position or length",
    Use.DISTANCE: "a position",
    Use.ANGLE: "a position for a sine or cosine",
    Use.GRID: "a sampling grid",
    Use.INDEX: "a number that becomes an index or a size",
}


@rule("float16-position", Severity.WARNING)
def float16_position(subject: Subject) -> Iterator[Finding]:
    """A position, a length or a grid is float16, so the model goes wrong from some input size on.

    float16 holds every integer only up to 2,048, and nothing above 65,504. Fractions go sooner. Beyond 512 positions
    they are off by an eighth of a step or more, and so is a finished grid beyond 1,024 pixels. Beyond 64, one that is
    rounded is likely to give the wrong integer. The finding names the least input size at which such a limit is passed.
    Fed position ids and time steps count too, where they lead to a sine.

    Convert the float32 model with `onnxfit convert --dtype float16`, which keeps these values in float32. In PyTorch,
    compute them in float32 and cast the result. If your inputs stay smaller, `onnxfit pin` the model, or give the sizes
    in lint's configuration.
    """
    if not (dataflow := subject.half_dataflow):
        return
    half, findings = HalfPositions(dataflow), dict[Use, Finding]()
    for required in (subject.required or [subject.analysis]) if half.causes else ():
        for loss in half.losses(_limits(subject.analysis, required)):
            if subject.required or not _is_remote(subject.analysis, loss):
                findings.setdefault(loss.use, _position_finding(dataflow, loss))
    yield from findings.values()
    for flow in half.fed_angles(subject.analysis.inputs.symbols.values())[: Use.ANGLE not in findings]:
        message = "fed positions pass through float16 on their way to a sine or cosine, and are exact only up to 2,048"
        advice = f"compute the angles in float32, or {_CONVERT}"
        yield float16_position.finding(_node(dataflow, flow), message, advice, key="fed")


@rule("float16-clamped", Severity.WARNING)
def float16_clamped(subject: Subject) -> Iterator[Finding]:
    """A float16 constant lies at the value to which converters clamp what does not fit.

    onnxruntime's converter writes 65,504 for anything larger, onnxconverter-common writes 10,000, and a plain cast
    gives infinity. One clamped variance of a BatchNormalization can spoil a whole model. The converters also raise tiny
    numbers to about 1e-7, which matters for a factor, or for the floor of a logarithm. Masks, fills and bounds are not
    reported, and tensors of more than 65,536 elements are not read.

    The true value is not in the file. Convert the float32 model with `onnxfit convert --dtype float16`, which keeps
    such constants in float32.
    """
    groups: dict[str, list[Clamped]] = {}
    for clamped in clamped_constants(subject.half_dataflow) if subject.half_dataflow else ():
        groups.setdefault(f"{abs(clamped.value):g}: {clamped.reader.op_type}", []).append(clamped)
    for key, (first, *others) in groups.items():
        message = f"the float16 constant '{first.flow.name}' holds {first.value:,g}, so it was probably clamped"
        details = [f"and {counted(len(others), 'more constant')}"] if others else []
        yield float16_clamped.finding(first.reader.node, message, f"its value is lost; {_CONVERT}", details, key=key)


@rule("float16-norm", Severity.WARNING)
def float16_norm(subject: Subject) -> Iterator[Finding]:
    """A norm is written out in float16, where its square overflows for any value of 256 or more.

    Trained transformers have such values, and the norm then gives zeros or NaN. A runtime that fuses the nodes into one
    kernel hides the fault, and another does not.

    Convert the float32 model with `onnxfit convert --dtype float16`, which keeps norms in float32. In PyTorch, call
    `.float()` before the square. From opset 17, `nn.LayerNorm` is exported as one node.
    """
    if subject.half_dataflow and (squares := list(overflowing_squares(subject.half_dataflow))):
        message = "a norm squares its input in float16, which overflows for any value of 256 or more"
        details = [f"and {counted(len(squares) - 1, 'more norm')}"] if squares[1:] else []
        advice = f"compute the norm in float32, or {_CONVERT}"
        yield float16_norm.finding(squares[0].node, message, advice, details, key="square")


def _limits(free: Analysis, required: Analysis) -> Limits:
    """The largest sizes that are asked for, that run, and that the model was converted for."""
    declared, asked = Facts(), Bounds()
    for assumption in free.assumptions.entries:
        declared.assume(assumption.truth if assumption.cause is Cause.RANGE else True)
    for name, sizes in required.request.ranges.items():
        asked.assumed[required.inputs.symbols[required.inputs.names.resolve(name)]] = Interval(sizes[0], sizes[-1])
    free_dims, required_dims = input_dims(free.inference), input_dims(required.inference)
    limits = {}
    for symbol in free.inputs.symbols.values():
        sizes_asked = (required_dims.get(axis, dim) for axis, dim in free_dims.items() if dim == symbol.expr)
        ends = [asked.of(size).high for size in sizes_asked]
        ends += [declared.of(symbol).high, free.inference.trail.facts.of(symbol).high]
        limits[symbol] = max(1, int(min(LARGEST_SIZE, *ends)))
    return limits


def _is_remote(analysis: Analysis, loss: Loss) -> bool:
    """A length that overflows only on tens of thousands of tokens or rows. Audio does get so long."""
    is_far = loss.use is Use.LENGTH and loss.onset.size > _FAR
    return is_far and analysis.solution.usual.signals.isdisjoint(loss.onset.dims)


def _position_finding(dataflow: Dataflow, loss: Loss) -> Finding:
    if loss.use is Use.LENGTH:
        effect = "passes 65,504"
    elif loss.onset.is_counted:
        effect = "stops being exact" if loss.onset.dims else "is inexact"
    else:
        effect = "can give the wrong integer" if loss.use is Use.INDEX else "can be off by an eighth of a step or more"
    message = f"{_SUBJECTS[loss.use]} is float16, and {effect} {_when(loss.onset)}"
    if loss.counted:
        message += f"; whole numbers stop being exact {_when(loss.counted)}"
    details = [f"'{loss.onset.flow.name}' is the first of {loss.count} such values"] if loss.count > 1 else []
    advice = f"compute it in float32, or {_CONVERT}"
    advice += "; if inputs stay smaller, pin or configure their sizes" if loss.onset.dims else ""
    node = _node(dataflow, loss.onset.flow)
    return float16_position.finding(node, message, advice, details, key=loss.use.name.lower())


def _when(onset: Onset) -> str:
    names = (" = " if onset.needs_all else " or ").join(dim.name for dim in onset.dims)
    return f"from {names} = {onset.size:,}" if names else "at every input size"


def _node(dataflow: Dataflow, flow: Flow) -> Node:
    return (flow.maker or dataflow.readers[flow][0]).node
