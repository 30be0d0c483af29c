"""Where a model departs from the standard, and onnxruntime does not mind."""

from __future__ import annotations

import re
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

from onnx import FunctionProto, GraphProto, ModelProto, checker, helper

from onnxfit.analysis.analysis import Analysis
from onnxfit.files.model_file import location_entries
from shapeinf.graph.nodes import canonical_domain, nested_nodes
from shapeinf.graph.order import reads_of
from shapeinf.graph.storage import LEFT_ON_DISK
from shapeinf.loading import Problem
from shapeinf.loading.forms import Form
from shapeinf.loading.header import unimported as unimported_domain
from shapeinf.loading.registry import registry
from shapeinf.loading.signatures import standard_versions
from shapeinf.sites import Site

UNSORTED = "unsorted"
_NODE_CONTEXT = re.compile(r"\s*==> Context: Bad node spec for node\. Name: (.*?) OpType: (\S+)", re.DOTALL)
# The checker passes these, but says so on standard output, in the middle of a report.
_EXPERIMENTAL = (
    *("ATen", "Affine", "ConstantFill", "Crop", "DynamicSlice", "GRUUnit", "GivenTensorFill", "ImageScaler"),
    *("ParametricSoftplus", "Scale", "ScaledTanh"),
)
_UNCHECKED = helper.make_opsetid("onnxfit.unchecked", 1)


def departures(analysis: Analysis) -> Iterator[Problem]:
    """The common ones by name. The checker stops at its first complaint, so it is asked only about the rest."""
    sites = analysis.inference.sites()
    own = {site.operator: site for site in reversed(sites) if _is_runtimes_own(site)}
    unimported = {site.domain: site for site in reversed(sites) if site.domain not in site.body.opsets}
    yield from _undeclared(analysis.model.proto.graph)
    yield from map(_own_operator, own.values())
    for domain in unimported.keys() & registry()["opsets"].keys():
        yield unimported_domain(unimported[domain])
    yield from islice(_out_of_order(sites), 1)
    if all(problem.is_valid for problem in analysis.load_problems):
        yield from _complaint(_excused(analysis.model.proto, {*own, *_EXPERIMENTAL}, set(unimported)), sites)


def _undeclared(graph: GraphProto) -> Iterator[Problem]:
    for side, declarations in (("input", graph.input), ("output", graph.output)):
        advice = "`onnxfit check -o` writes it" if side == "output" else "declare its rank; its dims may be names"
        for declared in declarations:
            kind = declared.type.WhichOneof("value")
            if kind == "tensor_type" and not declared.type.tensor_type.HasField("shape"):
                missing = "shape"
            elif kind is None and side == "output":
                missing = "type"
            else:
                continue
            message = f"the {side} '{declared.name}' declares no {missing}"
            yield Problem(None, message, advice, key="undeclared")


def _out_of_order(sites: list[Site]) -> Iterator[Problem]:
    for site in sites:
        for name in reads_of(site.node):
            producer = site.body.producer(name)
            if producer and producer.body is site.body and producer.node.index > site.node.index:
                message = f"the nodes are not sorted: this one reads '{name}', which {producer.node} writes later"
                advice = "`onnxfit convert` sorts them"
                yield Problem(site.node, message, advice, key=UNSORTED)


def _is_runtimes_own(site: Site) -> bool:
    if site.domain or site.operator not in registry()["schemas"]:
        return False
    signature = Form.of(site).signature
    return signature is not None and not signature.is_standard and not signature.is_deprecated


def _own_operator(site: Site) -> Problem:
    later = [version.since for version in standard_versions("", site.op_type) if version.since > site.opset]
    advice = f"for other runtimes, export {f'at opset {min(later)} or later' if later else 'without it'}"
    message = f"at opset {site.opset} {site.op_type} exists only in onnxruntime, and is not standard"
    return Problem(site.node, message, advice, key=f"absent-operator: {site.op_type}")


def _complaint(model: ModelProto, sites: list[Site]) -> Iterator[Problem]:
    try:
        checker.check_model(model)
    except checker.ValidationError as error:
        message, culprit = " ".join(_NODE_CONTEXT.sub("", str(error)).split()), None
        if context := _NODE_CONTEXT.search(str(error)):
            named = [site.node for site in sites if (site.node.proto.name, site.op_type) == context.groups()]
            culprit = named[0] if len(named) == 1 else None
            message += "" if culprit else f" (in a {context[2]} node)"
        without_names = re.sub(r"'[^']*'|\(.*|\d+", "", message)
        yield Problem(culprit, f"onnx's checker says: {message}", key=f"checker: {without_names}")


def _excused(model: ModelProto, operators: set[str], domains: set[str]) -> ModelProto:
    """A copy without what has been reported, with its nodes in order, and with no weights file to look for."""
    from converter.passes.sort_nodes import sort_in_place

    proto = deepcopy(model)
    for entry in location_entries(proto):
        entry.value = LEFT_ON_DISK
    for declared in (*proto.graph.input, *proto.graph.output):
        if declared.type.WhichOneof("value") in (None, "tensor_type"):
            declared.type.tensor_type.shape.SetInParent()
            declared.type.tensor_type.elem_type = declared.type.tensor_type.elem_type
    outer: list[GraphProto | FunctionProto] = [proto.graph, *proto.functions]
    for node in (node for body in outer for node in nested_nodes(body.node)):
        domain = canonical_domain(node.domain)
        if domain in domains or (not domain and node.op_type in operators):
            node.domain = _UNCHECKED.domain
    for imports in (proto.opset_import, *(function.opset_import for function in proto.functions)):
        imports.extend([_UNCHECKED] if imports else [])
    sort_in_place(proto)
    return proto
