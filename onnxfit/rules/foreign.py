"""The rule on nodes that are not standard ONNX."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx import ModelProto

from onnxfit.analysis.analysis import Analysis
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.registry import Stage, rule
from onnxfit.rules.subject import Subject
from shapeinf.gaps import GapKind
from shapeinf.graph.nodes import Node, canonical_domain
from shapeinf.sites import Site

_PLUGIN_DOMAINS = ("mmdeploy", "trt", "trt.plugins", "tensorrt")
_FRAMEWORK_DOMAINS = ("mmcv", "prim", "prims", "org.pytorch.prim", "org.pytorch._caffe2")
_UPSAMPLE_REMOVED = 10


def convert_nodes(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.pipelines.convert import convert_model

    chosen = {finding.node.address for finding in findings if finding.node}
    skipped = {site.node.address for site in subject.analysis.inference.sites()} - chosen
    model = subject.model
    return convert_model(model.proto, None, subject.target, False, model.folder, skipped)[0]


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
    from converter.sampling.meanings import meaning_of
    from converter.sampling.readers import reader_for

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
    from converter.sampling.readers import reader_for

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
