"""Rules on what the ONNX standard allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from onnx import ModelProto

from converter.sampling.spec import MODE_NAMES, Feature, grid_mode_name
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.nonstandard import UNSORTED, departures
from onnxfit.rules.registry import Stage, rule
from onnxfit.rules.subject import Subject
from shapeinf.graph.nodes import Node

if TYPE_CHECKING:
    from converter.sampling.nodes import StandardNode


def _sort_nodes(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.sort_nodes import sort_nodes

    return subject.edited(sort_nodes)


@rule("nonstandard-model", Severity.WARNING, fix={Stage.NODE_ORDER: _sort_nodes})
def nonstandard_model(subject: Subject) -> Iterator[Finding]:
    """onnxruntime loads the model, but onnx's checker rejects it.

    An input or output declares no shape, the nodes are out of order, a domain such as `com.microsoft` is used but not
    imported, or an operator exists only in onnxruntime, such as the LayerNormalization that its optimiser writes below
    opset 17. Other tools may refuse the model. Any other error of `onnx.checker.check_model` is quoted, one at a time.

    `--fix` sorts the nodes. Ignore this rule for a model that only onnxruntime will read.
    """
    for problem in departures(subject.analysis):
        fix = Fix.SAFE if problem.key == UNSORTED else None
        yield nonstandard_model.finding(problem.node, problem.message, problem.advice, fix=fix, key=problem.key)


@dataclass(frozen=True)
class UndefinedSetting:
    node: Node
    key: str
    message: str
    advice: str
    runs: bool
    """Whether onnxruntime puts up with it."""
    fix: Fix | None = None


def _respell_modes(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.respell_modes import respell_modes

    nodes = {finding.node.address for finding in findings if finding.node}
    return subject.edited(partial(respell_modes, nodes=nodes))


@rule("invalid-for-opset", Severity.ERROR, at_load=True, fix={Stage.MODES: _respell_modes})
def invalid_for_opset(subject: Subject) -> Iterator[Finding]:
    """A sampling node has a mode name or a rank that the model's opset does not define.

    onnx's checker does not look at either. GridSample's `bilinear` and `bicubic` became `linear` and `cubic` at
    opset 20, so a script that only changes the opset number leaves a model that does not load. Where onnxruntime
    runs the node anyway, as with a rank-5 GridSample before opset 20, the finding is a warning.

    `--fix` renames GridSample's mode to match the opset. For the rest, export at an opset that has the setting.
    """
    for setting in undefined_settings(subject):
        severity = Severity.WARNING if setting.runs else Severity.ERROR
        yield invalid_for_opset.finding(
            setting.node, setting.message, setting.advice, key=setting.key, severity=severity, fix=setting.fix
        )


def undefined_settings(subject: Subject) -> Iterator[UndefinedSetting]:
    for op in subject.standard(*MODE_NAMES):
        for attribute, names in MODE_NAMES[op.op_type].items():
            if attribute in op.attributes and op.opset not in names.get(op.attributes[attribute], ()):
                yield _undefined_name(op, attribute, names)
        rank, needed = len(op.shape() or op.shape(1) or ()), Feature.GRID_SAMPLE_3D.opset
        if op.op_type == "GridSample" and op.opset < needed and rank not in (0, 4):
            key = f"rank: {rank}"
            message = f"at opset {op.opset} GridSample takes rank 4, not {rank}"
            if rank == 5:
                runs = op.attribute("mode") != "bicubic"
                yield UndefinedSetting(op.node, key, message, f"export at opset {needed} or later", runs)
            else:
                yield UndefinedSetting(op.node, key, message, "reshape the input and the grid to rank 4", runs=False)


def _undefined_name(op: StandardNode, attribute: str, names: dict[str, range]) -> UndefinedSetting:
    name = op.attributes[attribute]
    key = f"{attribute}: {name}"
    message = f"at opset {op.opset} {op.op_type} has no {attribute} '{name}'"
    if op.op_type == "GridSample" and name in names:
        is_own = any(stored.name == attribute and not stored.ref_attr_name for stored in op.node.proto.attribute)
        advice = f"this opset spells it '{grid_mode_name(name, op.opset)}'"
        return UndefinedSetting(op.node, key, message, advice, runs=False, fix=Fix.SAFE if is_own else None)
    if name in names:
        opsets = names[name]
        where = f"{opsets.start} or later" if op.opset < opsets.start else f"{opsets.stop - 1} or earlier"
        return UndefinedSetting(
            op.node, key, message, f"onnxruntime runs it, but others may not; use opset {where}", runs=True
        )
    choices = ", ".join(choice for choice, opsets in names.items() if op.opset in opsets)
    is_unread = attribute == "nearest_mode" and op.attribute("mode") != "nearest"
    return UndefinedSetting(op.node, key, message, f"choose from {choices}", runs=is_unread)
