"""Rules on what the ONNX standard allows."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import PurePath

from onnx import FunctionProto, GraphProto, ModelProto, TensorProto, checker, helper

from converter.readers.standard import StandardNode
from converter.targets import OLDEST_OPSET, Feature
from onnxfit.checking import diagnosis
from onnxfit.files import ModelFile
from onnxfit.files.model_file import location_entries
from onnxfit.files.tensors import stored_tensors
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.lint.registry import Rule, lint_rule
from onnxfit.lint.subject import Subject
from shapeinf import MalformedModelError
from shapeinf.engine.order import execution_order
from shapeinf.engine.storage import LEFT_ON_DISK, extents_of, is_left_on_disk
from shapeinf.engine.values import dtype_name
from shapeinf.nodes import Node, canonical_domain, nested_nodes, subgraphs

_NODE_CONTEXT = re.compile(r"\s*==> Context: Bad node spec for node\. Name: (.*?) OpType: (\S+)", re.DOTALL)
# The checker passes these, but says so on standard output, in the middle of a report.
_EXPERIMENTAL = (
    *("ATen", "Affine", "ConstantFill", "Crop", "DynamicSlice", "GRUUnit", "GivenTensorFill", "ImageScaler"),
    *("ParametricSoftplus", "Scale", "ScaledTanh"),
)
_UNCHECKED = helper.make_opsetid("onnxfit.unchecked", 1)
_WHOLE_BYTES = range(TensorProto.FLOAT, TensorProto.UINT4)
_EVER = range(2**63)
_NEW_GRID_NAMES = 20
_NAMES: dict[str, dict[str, dict[str, range]]] = {
    "GridSample": {
        "mode": {
            "nearest": _EVER,
            **dict.fromkeys(["bilinear", "bicubic"], _EVER[:_NEW_GRID_NAMES]),
            **dict.fromkeys(["linear", "cubic"], _EVER[_NEW_GRID_NAMES:]),
        },
        "padding_mode": dict.fromkeys(["zeros", "border", "reflection"], _EVER),
    },
    "Pad": {"mode": {**dict.fromkeys(["constant", "reflect", "edge"], _EVER), "wrap": _EVER[Feature.WRAP.opset :]}},
    "Resize": {
        "mode": {"nearest": _EVER, "linear": _EVER, "cubic": _EVER[OLDEST_OPSET:]},
        "coordinate_transformation_mode": {
            **dict.fromkeys(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"], _EVER),
            "tf_crop_and_resize": _EVER,
            "tf_half_pixel_for_nn": _EVER[:13],
            "half_pixel_symmetric": _EVER[Feature.SYMMETRIC.opset :],
        },
        "nearest_mode": dict.fromkeys(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"], _EVER),
        "keep_aspect_ratio_policy": dict.fromkeys(["stretch", "not_larger", "not_smaller"], _EVER),
    },
}
"""By operator and attribute, the opsets that define each name."""
OTHER_SPELLINGS = {"linear": "bilinear", "bilinear": "linear", "cubic": "bicubic", "bicubic": "cubic"}


@lint_rule("invalid-model", Severity.ERROR)
def invalid_model(subject: Subject, rule: Rule) -> Iterator[Finding]:
    """onnx's checker refuses the model, or its graph cannot be followed.

    This is `onnx.checker.check_model` without `full_check`, but an absent weights file and nodes that are stored
    out of order are let through. The checker stops at its first complaint, so another can appear once that is
    mended. A graph that cannot be followed, as with a cycle, is checked by no other rule.

    Mend the exporter or the script that last edited the file.
    """
    advice = "mend the exporter or the script that last edited the file"
    try:
        # In this order, the checker's copies of the graph are gone before its shapes take their room.
        complaint, sites = _complaint(subject.model), subject.sites
    except MalformedModelError as error:
        yield rule.finding(None, str(error), advice, topic="the graph")
        return
    if complaint:
        message, culprit = " ".join(_NODE_CONTEXT.sub("", complaint).split()), None
        if context := _NODE_CONTEXT.search(complaint):
            named = [node for node, _ in sites if (node.proto.name, node.proto.op_type) == context.groups()]
            culprit = named[0] if len(named) == 1 else None
            message += "" if culprit else f" (in a {context[2]} node)"
        yield rule.finding(culprit, message, advice, topic=re.sub(r"'[^']*'|\(.*|\d+", "", message))


def _complaint(model: ModelFile) -> str | None:
    try:
        checker.check_model(_excused(model))
        for tensor in filter(is_left_on_disk, stored_tensors(model.proto)):
            _check_unread(tensor)
    except checker.ValidationError as error:
        return str(error)
    return None


def _excused(model: ModelFile) -> ModelProto:
    """A copy with its nodes in order, and with no weights file for the checker to look for."""
    proto = deepcopy(model.proto)
    for entry in location_entries(proto):
        if (path := PurePath(entry.value)).parts and not path.anchor and ".." not in path.parts:
            entry.value = LEFT_ON_DISK
    outer: list[GraphProto | FunctionProto] = [proto.graph, *proto.functions]
    for body in outer:
        for node in nested_nodes(body.node):
            if node.op_type in _EXPERIMENTAL and not canonical_domain(node.domain):
                node.domain = _UNCHECKED.domain
    for imports in (proto.opset_import, *(function.opset_import for function in proto.functions)):
        imports.extend([_UNCHECKED] if imports else [])
    inner = [graph for body in outer for node in nested_nodes(body.node) for _, graph in subgraphs(node)]
    for body in (*reversed(inner), *outer):
        nodes = [Node(each, index) for index, each in enumerate(body.node)]
        if (ordered := execution_order(nodes, lambda _: True)) is not nodes:
            body.node.extend(node.proto for node in ordered)
            del body.node[: len(nodes)]
    return proto


def _check_unread(tensor: TensorProto) -> None:
    """The checker cannot see data that was left in the file, so it is judged by its field and its length."""
    extents = extents_of(tensor)
    fields = {TensorProto.DESCRIPTOR.fields_by_number[each.field].name for each in extents}
    fields |= {field.name for field, _ in tensor.ListFields() if field.name.endswith("_data")} - {"external_data"}
    suitable = ["raw_data", helper.tensor_dtype_to_field(tensor.data_type)] if dtype_name(tensor.data_type) else []
    if len(fields) != 1 or fields.isdisjoint(suitable):
        raise checker.ValidationError(f"the data of the tensor '{tensor.name}' is not in one field that suits its type")
    if tensor.data_type in _WHOLE_BYTES and fields <= {"raw_data", "float_data", "double_data"}:
        needed = math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        header = 1 + -(-needed.bit_length() // 7)  # the field's tag, and its length at seven bits a byte
        if sum(each.end - each.start for each in extents) < header + needed:
            raise checker.ValidationError(f"the tensor '{tensor.name}' holds too little data for its shape")


@lint_rule("unknown-opset", Severity.WARNING)
def unknown_opset(subject: Subject, rule: Rule) -> Iterator[Finding]:
    """The model's opset is newer than the installed onnx knows.

    Its operators are read as at the newest known opset, so any other finding may be wrong, and so may silence.

    Upgrade onnx and onnxfit, or export at a lower opset.
    """
    return diagnosis.newer_opset(subject.analysis)


@dataclass(frozen=True)
class UndefinedSetting:
    view: StandardNode
    message: str
    advice: str
    runs: bool
    """Whether onnxruntime puts up with it."""
    fix: Fix | None = None


@lint_rule("invalid-for-opset", Severity.ERROR)
def invalid_for_opset(subject: Subject, rule: Rule) -> Iterator[Finding]:
    """A sampling node has a mode name or a rank that the model's opset does not define.

    onnx's checker does not look at either. GridSample's `bilinear` and `bicubic` became `linear` and `cubic` at
    opset 20, so a script that only changes the opset number leaves a model that does not load. Where onnxruntime
    runs the node all the same, as with a rank-5 GridSample before opset 20, the finding is a warning.

    `--fix` spells GridSample's modes as the opset does. For the rest, export at an opset that has the setting.
    """
    for each in undefined_settings(subject):
        severity = Severity.WARNING if each.runs else Severity.ERROR
        yield rule.finding(each.view.node, each.message, each.advice, severity=severity, fix=each.fix)


def undefined_settings(subject: Subject) -> Iterator[UndefinedSetting]:
    for view in subject.standard(*_NAMES):
        for attribute, names in _NAMES[view.op_type].items():
            if attribute in view.stored and view.opset not in names.get(view.stored[attribute], ()):
                yield _undefined_name(view, attribute, names)
        rank, needed = len(view.shape() or view.shape(1) or ()), Feature.GRID_SAMPLE_3D.opset
        if view.op_type == "GridSample" and view.opset < needed and rank not in (0, 4):
            message = f"at opset {view.opset} GridSample takes rank 4, not {rank}"
            if rank == 5:
                runs = view.attribute("mode") != "bicubic"
                yield UndefinedSetting(view, message, f"export at opset {needed} or later", runs)
            else:
                yield UndefinedSetting(view, message, "reshape the input and the grid to rank 4", runs=False)


def _undefined_name(view: StandardNode, attribute: str, names: dict[str, range]) -> UndefinedSetting:
    name = view.stored[attribute]
    message = f"at opset {view.opset} {view.op_type} has no {attribute} '{name}'"
    if view.op_type == "GridSample" and name in names:
        is_own = any(each.name == attribute and not each.ref_attr_name for each in view.node.proto.attribute)
        advice = f"this opset spells it '{OTHER_SPELLINGS[name]}'"
        return UndefinedSetting(view, message, advice, runs=False, fix=Fix.SAFE if is_own else None)
    if name in names:
        opsets = names[name]
        where = f"{opsets.start} or later" if view.opset < opsets.start else f"{opsets.stop - 1} or earlier"
        return UndefinedSetting(view, message, f"onnxruntime runs it, but others may not; use opset {where}", runs=True)
    choices = ", ".join(each for each, opsets in names.items() if view.opset in opsets)
    is_unread = attribute == "nearest_mode" and view.attribute("mode") != "nearest"
    return UndefinedSetting(view, message, f"choose from {choices}", runs=is_unread)
