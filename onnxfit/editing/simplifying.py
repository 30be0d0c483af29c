"""Simplifying a model, and saying what became of its nodes and its conditions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeAlias

from onnx import ModelProto

from converter import Change
from converter.graph.editor import Editor, apply
from converter.passes.remove_dead import remove_dead
from converter.passes.write_shapes import refresh_shapes
from converter.pipelines.simplify import Pins, Simplified, simplify_model
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import silent_constants
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import Wording, counted
from onnxfit.editing.converting import Converted
from onnxfit.files import ModelFile
from shapeinf.conditions.simplification import Condition
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.logic import negate
from shapeinf.dims.printing import Printer
from shapeinf.graph.nodes import nested_nodes

_Edit: TypeAlias = Callable[[ModelProto, Path | None, Pins, Collection[str]], Simplified]


def simplified(source: ModelFile) -> Converted:
    proto, changes = keeping_conditions(simplify_model, source, Pins())
    analysis = Analysis(ModelFile(proto, source.path), SizeRequest())
    proto, corrections = _with_true_shapes(analysis)
    changes = [*changes, *corrections, *node_count_change(source.proto, proto)]
    return Converted.of(source, proto, changes, analysis=analysis)


def _with_true_shapes(analysis: Analysis) -> tuple[ModelProto, list[Change]]:
    """Declarations that reveal a frozen dim stay, as they do with `lint --fix`."""
    model = analysis.model
    names = {claim.declared.name for claim in analysis.stale_claims}
    if not names or silent_constants(analysis):
        return model.proto, []
    editor = Editor(model.proto, model.folder, Pins().infer)
    refresh_shapes(editor, names)
    reason = "onnxruntime trusts declared shapes, and could fail over these"
    editor.note(Change(None, counted(len(names), "false declared shape"), "the inferred shapes", reason))
    return editor.finish()


def keeping_conditions(edit: _Edit, source: ModelFile, pins: Pins) -> tuple[ModelProto, list[Change]]:
    """A size that the source refuses stays refused, unless no output depends on the node that refuses it."""
    checks: set[str] = set()
    while True:
        proto, changes, may_accept_more = edit(source.proto, source.folder, pins, checks)
        lifted = list(_lifted_conditions(source, pins, proto)) if may_accept_more else []
        if not lifted:
            return proto, changes
        # A dead node can be the first to demand what a live one needs too.
        live = ModelFile(apply(source.proto, [remove_dead], source.folder)[0], source.path)
        nodes = [need.node for condition in _lifted_conditions(live, pins, proto) for need in condition.requirements]
        outputs = {name for node in nodes for name in node.outputs if name}
        if outputs <= checks:
            return proto, [*changes, *map(_gone, lifted)]
        checks |= outputs


def node_count_change(before: ModelProto, after: ModelProto) -> list[Change]:
    old, new = _node_count(before), _node_count(after)
    return [
        Change(None, counted(old, "node"), counted(new, "node"), "the changes above; Constant nodes are not counted")
    ] * (old != new)


def _node_count(model: ModelProto) -> int:
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    return sum(node.op_type != "Constant" for nodes in bodies for node in nested_nodes(nodes))


def _lifted_conditions(source: ModelFile, pins: Pins, result: ModelProto) -> Iterator[Condition]:
    before = Analysis(source, SizeRequest(pins.shapes, pins.dims)).solution
    after = Analysis(ModelFile(result, source.path), SizeRequest()).solution
    if {old.condition for old in before.on_inputs} <= {new.condition for new in after.on_inputs}:
        return
    kept = {condition.truth for condition in after.all_conditions}
    for condition in before.all_conditions:
        if condition.truth in kept:
            continue
        if not isinstance(after.sizes_near(after.usual_sizes, also=negate(condition.truth)), NoSizes):
            yield condition


def _gone(condition: Condition) -> Change:
    reason = f"{condition.requirements[0].node} caused it, and no output depends on that node"
    return Change(None, f"the condition {Wording(Printer()).rule(condition)}", "gone", reason)
