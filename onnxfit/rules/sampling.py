"""Rules on whether a model's sampling nodes compute what PyTorch does."""

from __future__ import annotations

from collections.abc import Iterator

from converter.graph.opset_range import OLDEST_OPSET
from converter.sampling.nodes import ResizeNode, StandardNode
from converter.sampling.readers import lost_steps
from converter.sampling.readers.dynamo import ExportFault, export_fault
from converter.sampling.readers.pool_divisors import pool_without_divisor
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.foreign import convert_nodes
from onnxfit.rules.registry import Stage, rule
from onnxfit.rules.subject import Subject
from shapeinf.dims.logic import all_of

_LARGEST_USUAL_SIZE = 4096
_CONVERT = "`onnxfit convert` rewrites it to match PyTorch"


@rule("differs-from-pytorch", Severity.WARNING, fix={Stage.STANDARD_NODES: convert_nodes})
def differs_from_pytorch(subject: Subject) -> Iterator[Finding]:
    """A sampling node matches no PyTorch mode, or a node differs from the call that it was exported from.

    The model runs, but its values are off. Linear Resize before opset 11 shifts the image, antialiased bicubic needs a
    different coefficient from plain bicubic, and from 224 to 256 a nearest Resize picks different pixels than PyTorch.
    The dynamo exporter records each call in the file, and nodes are compared with that record.

    The records also show an average pool that lost its `divisor_override`, an epsilon deleted before a logarithm or a
    division, and `as_strided` on a permuted tensor. The last two have no fix: export again with `onnxfit.export`.

    If a recorded call differs only at some sizes, the finding names the smallest. Above 4,096 it is a note.

    If the call is recorded, `--fix --unsafe-fixes` rewrites the node to match it. Otherwise export again, from a `.pt2`
    file with `onnxfit convert` if the exporter is at fault. Ignore this rule for a model that does not come from
    PyTorch.
    """
    for op in subject.standard("Resize", "Upsample", "GridSample", "Pad"):
        if fault := export_fault(op):
            yield _export_finding(subject, op, fault)
            continue
        if (meaning := op.meaning) and meaning.mismatches:
            advice = f"the closest PyTorch call is {meaning}; export it again"
            advice += f" at opset {OLDEST_OPSET} or later" if op.opset < OLDEST_OPSET else ""
            message = f"no mode of PyTorch matches: {'; '.join(meaning.mismatches)}"
            coordinates = f" {op.coordinates}" if isinstance(op, ResizeNode) else ""
            key = f"no-mode: {op.attribute('mode')}{coordinates}"
            yield differs_from_pytorch.finding(op.node, message, advice, key=key)
        elif isinstance(op, ResizeNode) and (axis := _axis_read_at_its_start(op)) is not None:
            message = f"axis {axis} shrinks to length 1, where pytorch_half_pixel takes the first pixel"
            yield differs_from_pytorch.finding(
                op.node,
                f"{message} and PyTorch the middle",
                "use half_pixel, which is PyTorch's",
                key=f"first-pixel: {axis}",
            )
    yield from _other_export_faults(subject)


def _other_export_faults(subject: Subject) -> Iterator[Finding]:
    export_again = "export it again with `onnxfit.export`"
    for site in subject.by_operator.get("AveragePool", ()):
        if pool := pool_without_divisor(site):
            message = f"it does not compute the {pool} that it was exported from: the divisor was dropped"
            advice, fix = (_CONVERT, Fix.UNSAFE) if pool.divisor else (export_again, None)
            yield differs_from_pytorch.finding(site.node, message, advice, key=f"call: {pool}", fix=fix)
    for operator in lost_steps.OPERATORS:
        for site in subject.by_operator.get(operator, ()):
            if fault := lost_steps.lost_step(site):
                yield differs_from_pytorch.finding(site.node, fault, export_again, key="lost-step")


def _export_finding(subject: Subject, op: StandardNode, fault: ExportFault) -> Finding:
    from converter.sampling.export_faults import first_difference

    message = f"it does not compute the {fault.call} that it was exported from: {fault.mismatch}"
    runs = all_of(condition.truth for condition in subject.analysis.solution.all_conditions)
    found = first_difference(fault.call, op, runs)
    is_remote = found is not None and found.holds_up_to >= _LARGEST_USUAL_SIZE
    if found and found.failure:
        message += "; it first differs at " + ", ".join(f"{dim.name} = {size}" for dim, size in found.failure.items())
    elif found and is_remote:
        message += f"; it agrees wherever {' and '.join(dim.name for dim in found.symbols)} <= {found.holds_up_to}"
    key, severity = f"call: {fault.call}", Severity.NOTE if is_remote else None
    return differs_from_pytorch.finding(op.node, message, _CONVERT, key=key, severity=severity, fix=Fix.UNSAFE)


def _axis_read_at_its_start(resize: ResizeNode) -> int | None:
    if resize.coordinates != "pytorch_half_pixel":
        return None
    return next((axis.index for axis in resize.changed_axes if axis.output_size == 1 and axis.input_size != 1), None)
