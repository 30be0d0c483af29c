"""Rules on whether a model's sampling nodes are standard, and compute what PyTorch does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx import ModelProto

from converter.graph.opset_range import OLDEST_OPSET
from converter.pipelines.convert import convert_model
from converter.sampling.export_faults import first_difference
from converter.sampling.meanings import meaning_of
from converter.sampling.nodes import ResizeNode, StandardNode
from converter.sampling.readers import lost_steps, reader_for
from converter.sampling.readers.dynamo import ExportFault, export_fault
from converter.sampling.readers.pool_divisors import pool_without_divisor
from onnxfit.analysis.analysis import Analysis
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.registry import Stage, rule
from onnxfit.rules.subject import Subject
from shapeinf.dims.logic import all_of
from shapeinf.gaps import GapKind
from shapeinf.graph.nodes import Node, canonical_domain
from shapeinf.sites import Site

_PLUGIN_DOMAINS = ("mmdeploy", "trt", "trt.plugins", "tensorrt")
_FRAMEWORK_DOMAINS = ("mmcv", "prim", "prims", "org.pytorch.prim", "org.pytorch._caffe2")
_UPSAMPLE_REMOVED = 10

_LARGEST_USUAL_SIZE = 4096
_CONVERT = "`onnxfit convert` rewrites it to match PyTorch"


def convert_nodes(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    chosen = {finding.node.address for finding in findings if finding.node}
    skipped = {site.node.address for site in subject.analysis.inference.sites()} - chosen
    model = subject.model
    return convert_model(model.proto, None, subject.target, False, model.folder, skipped)[0]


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


@rule("unportable-node", Severity.ERROR, at_load=True, fix={Stage.FOREIGN_NODES: convert_nodes})
def unportable_node(subject: Subject) -> Iterator[Finding]:
    """A node is an ATen fallback, an operator of mmcv, mmdeploy or a TensorRT plugin, or the deprecated Upsample.

    A stock runtime does not load such a model. The finding is a warning where onnxruntime runs the node, as with
    Upsample up to opset 9 and `com.microsoft::GridSample`, and for a plugin when the target is TensorRT.

    `--fix` replaces the nodes for interpolate, grid_sample, pad, affine_grid, roi_align and deform_conv2d with standard
    ones. The finding lists any assumptions that this needs. If the node's own kernel differs from PyTorch, the fix
    needs `--unsafe-fixes`.
    """
    for site in (site for sites in subject.by_operator.values() if is_foreign(sites[0].node) for site in sites):
        if site.operator == "Upsample":
            severity = Severity.WARNING if site.opset < _UPSAMPLE_REMOVED else None
            advice = "replace it by a Resize"
            yield unportable_node.finding(
                site.node, "Upsample is deprecated", advice, key="Upsample", severity=severity, fix=Fix.SAFE
            )
        else:
            yield _foreign(subject, site)


def _foreign(subject: Subject, site: Site) -> Finding:
    node, attributes = site.node, site.attributes
    name = f"aten::{attributes.get('operator', '?')}" if node.proto.op_type == "ATen" else node.operator
    runs = node.operator == "com.microsoft::GridSample"
    severity = Severity.WARNING if runs or (subject.target.runtime == "tensorrt" and _is_plugin(node)) else None
    message, reading = f"{name} is not standard ONNX", reader_for(node.proto) and subject.readings.get(node.address)
    if not reading or not reading.call:
        advice = "rewrite the call in operators that the exporter translates, or ship its kernel with the model"
        details = [reading.problem] if reading else []
        return unportable_node.finding(node, message, advice, details, key=name, severity=severity)
    meaning = meaning_of("GridSample", attributes, 4) if runs else None
    notes = [*reading.notes, *([meaning.caveat] if meaning and meaning.caveat else [])]
    # These two have kernels of their own, which a note says differ from the call.
    fix = Fix.UNSAFE if notes and (runs or node.proto.op_type == "TRTBicubicInterpolate") else Fix.SAFE
    package = reading.call.library.partition(".")[0]
    owner = "PyTorch" if package == "torch" else package
    advice = f"it is {owner}'s {reading.call}; `onnxfit convert` replaces it with standard nodes"
    return unportable_node.finding(node, message, advice, notes, key=name, severity=severity, fix=fix)


def unconverted_nodes(analysis: Analysis) -> Iterator[Finding]:
    """For `check`, a note on each operator that was seen through. Its kernel may ship with the model."""
    unread = {gap.node.address for gap in analysis.inference.trail.gaps if gap.node and gap.kind is GapKind.NO_RULE}
    by_operator: dict[str, list[Node]] = {}
    for address, node in analysis.nodes_to_convert.items():
        if address not in unread:
            by_operator.setdefault(node.operator, []).append(node)
    for operator, (first, *others) in by_operator.items():
        more = f" ({len(others) + 1} nodes)" if others else ""
        message = f"onnxruntime has no {operator}{more}; its shapes were checked as those of the PyTorch call"
        yield unportable_node.finding(
            first, message, "`onnxfit convert` replaces it", key=operator, severity=Severity.NOTE
        )


def is_foreign(node: Node) -> bool:
    return (
        reader_for(node.proto) is not None
        or node.operator == "Upsample"
        or node.proto.domain in _FRAMEWORK_DOMAINS
        or _is_plugin(node)
    )


def _is_plugin(node: Node) -> bool:
    op_type = node.proto.op_type
    return (
        canonical_domain(node.proto.domain).lower() in _PLUGIN_DOMAINS
        or op_type.endswith("_TRT")
        or op_type == "GridSample3D"
    )
