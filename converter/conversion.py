"""Converting a model: each call that it holds is lowered, and spliced in where its node stood."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnx import FunctionProto, ModelProto, NodeProto, helper

from converter.calls import Call
from converter.errors import ConversionError
from converter.lowering import lower, native_opset
from converter.readers import reader_for
from converter.reading import Reading, read_calls
from converter.rewriting.bodies import Body, bodies_of, inherit, remove_unread
from converter.rewriting.functions import FunctionCopies
from converter.rewriting.opsets import Move, OpsetError, moved
from converter.targets import OLDEST_OPSET, Target, checked_opset
from shapeinf.engine.state import Scope
from shapeinf.engine.walk import opset_versions
from shapeinf.nodes import Node, canonical_domain, nested_nodes


@dataclass(frozen=True)
class Change:
    """One thing that a conversion did."""

    node: str | None
    """The node's name, after those of the nodes that enclose it; None for a change to the whole model."""
    before: str
    after: str
    reason: str
    notes: tuple[str, ...] = ()
    """What had to be assumed, and how the result can differ from PyTorch's."""
    changes_values: bool = False
    """Whether the node computed something else before: it was exported wrongly."""
    call: Call | None = field(default=None, repr=False, compare=False)
    """The PyTorch call that was lowered. Its type is not public."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "node": self.node,
            "before": self.before,
            "after": self.after,
            "reason": self.reason,
            "notes": list(self.notes),
            "changes_values": self.changes_values,
        }


def convert_model(
    source: ModelProto, opset: int | None, target: Target, native: bool, folder: Path | None
) -> tuple[ModelProto, list[Change]]:
    model = ModelProto()
    model.CopyFrom(source)
    conversion = _Conversion(model, target, native, folder)
    return model, conversion.run(None if opset is None else checked_opset(opset))


def _is_upsample(node: NodeProto) -> bool:
    return node.op_type == "Upsample" and not canonical_domain(node.domain)


class _Conversion:
    def __init__(self, model: ModelProto, target: Target, native: bool, folder: Path | None) -> None:
        self._model, self._target, self._native = model, target, native
        self._functions = FunctionCopies(model)
        inference, self._readings = read_calls(model, folder)
        self._bodies = bodies_of(model, inference.scope)
        self._changes: list[Change] = []
        self._problems: list[tuple[str, str]] = []
        self._suspects: dict[Scope, set[str]] = defaultdict(set)

    def run(self, requested: int | None) -> list[Change]:
        old = opset_versions(self._model.opset_import).get("")
        opset, reason = (requested, "it was asked for") if requested else self._lowest_opset(old)
        if opset != old and opset is not None:
            self._changes.append(Change(None, f"opset {old}" if old else "no opset", f"opset {opset}", reason))
        domains = self._domains_in_use()
        for body in self._bodies:
            for node in body.nodes:
                self._convert(body, node, opset or OLDEST_OPSET, opset != old)
        if self._problems:
            raise ConversionError(list(dict.fromkeys(self._problems)))
        for body in self._bodies:
            body.apply_replacements()
        remove_unread(self._bodies, self._suspects)
        self._functions.merge(self._unusable_functions(opset != old))
        if self._changes and opset is not None:
            self._update_imports(opset, domains - self._domains_in_use())
        return self._changes

    def _lowest_opset(self, old: int | None) -> tuple[int | None, str]:
        needs = [
            (native_opset(each.call, self._target, self._native), each.call)
            for each in self._readings.values()
            if each.call
        ]
        if (
            any(_is_upsample(node.proto) for body in self._bodies for node in body.nodes)
            and (old or 0) < OLDEST_OPSET
            and not needs
        ):
            return OLDEST_OPSET, "it is the lowest whose Resize says how it places samples"
        needed, call = max(needs, key=lambda need: need[0], default=(0, None))
        return (
            (needed, f"it is the lowest with the nodes for {call.function}")
            if call and needed > (old or 0)
            else (old, "")
        )

    def _convert(self, body: Body, node: Node, opset: int, opset_changes: bool) -> None:
        is_function_call = (node.index, node.proto.op_type) in body.scope.children
        if reader_for(node.proto) and not is_function_call:
            reading = self._readings.get(node.address, Reading(None, "its inputs are not what this operator takes"))
            if reading.call is None:
                self._problems.append((str(node), reading.problem))
            else:
                self._lower(body, node, reading.call, reading.notes, opset)
        elif _is_upsample(node.proto) or (opset_changes and not canonical_domain(node.proto.domain)):
            self._move(body, node, opset)

    def _lower(self, body: Body, node: Node, call: Call, notes: tuple[str, ...], opset: int) -> None:
        lowered = lower(call, node.proto.output[0], opset, self._target, self._native, body.names.under(node.name))
        self._replace(body, node, lowered.nodes)
        reason = f"{node.operator} is not standard ONNX"
        self._changes.append(Change(node.path, str(call), lowered.summary, reason, notes + lowered.notes, call=call))

    def _move(self, body: Body, node: Node, opset: int) -> None:
        try:
            nodes = moved(Move(node, body.scope, body.scope.opsets[""], opset, body.names.under(node.name)))
        except OpsetError as error:
            self._problems.append((str(node), str(error)))
            return
        if nodes is None:
            return
        self._replace(body, node, nodes)
        after = ", ".join(each.op_type for each in nodes if each.op_type != "Constant") or "Constant"
        reason, notes = f"opset {opset} writes it differently", tuple[str, ...]()
        if _is_upsample(node.proto):
            reason = "Upsample is deprecated"
            if any(each.name == "mode" and each.s != b"nearest" for each in nodes[-1].attribute):
                notes = (
                    "it computes what Upsample did, which no linear mode of PyTorch does; export again to match one",
                )
        self._changes.append(Change(node.path, node.proto.op_type, after, reason, notes))

    def _replace(self, body: Body, node: Node, nodes: list[NodeProto]) -> None:
        inherit(node.proto, nodes)
        body.replacements[node.index] = nodes
        self._suspects[body.scope].update(node.proto.input)

    def _unusable_functions(self, opset_changes: bool) -> list[FunctionProto]:
        """Functions that nothing calls cannot be converted, as nothing says what they take."""
        uncalled = self._functions.uncalled
        if not opset_changes and not any(
            reader_for(node) or _is_upsample(node) for each in uncalled for node in nested_nodes(each.node)
        ):
            return []
        self._changes += [
            Change(None, f"function {each.name}", "removed", "nothing calls it, so it cannot be converted")
            for each in uncalled
        ]
        return uncalled

    def _domains_in_use(self) -> set[str]:
        bodies = [self._model.graph.node, *(function.node for function in self._model.functions)]
        return {node.domain for nodes in bodies for node in nested_nodes(nodes)}

    def _update_imports(self, opset: int, unused: set[str]) -> None:
        model, old = self._model, opset_versions(self._model.opset_import).get("")
        for imports in (model.opset_import, *(function.opset_import for function in model.functions)):
            entries = [each for each in imports if each.domain not in unused - {""}]
            if all(canonical_domain(each.domain) for each in entries):
                entries.insert(0, helper.make_opsetid("", opset))
            for entry in entries:
                entry.version = entry.version if canonical_domain(entry.domain) else opset
            del imports[:]
            imports.extend(entries)
        if opset != old:
            model.ir_version = max(model.ir_version, helper.find_min_ir_version_for([helper.make_opsetid("", opset)]))
