"""Sampling calls that wait, as opaque nodes, until PyTorch has optimised the rest of the graph.

Its optimiser folds constants with onnx's reference kernels and takes a number close to 1 for 1, and neither is exact.
Waiting also lets the calls decide the opset.
"""

from __future__ import annotations

from collections.abc import Mapping

import onnx_ir as ir

from converter.calls import Call
from converter.conversion import Change
from converter.lowering import lower
from converter.names import Names
from converter.operands import Operand
from converter.targets import Target
from onnxfit.pytorch.replay import OUTPUT, replayed

_DOMAIN = "onnxfit"


class DeferredCalls:
    def __init__(self) -> None:
        self._calls: list[tuple[Call, list[Operand]]] = []

    def write(self, call: Call, inputs: Mapping[Operand, ir.Value], output: ir.Value, _: int) -> list[ir.Node]:
        self._calls.append((call, list(inputs)))
        number = ir.AttrInt64("number", len(self._calls) - 1)
        return [ir.Node(_DOMAIN, "Call", inputs.values(), [number], outputs=[output], version=1)]

    def left_in(self, model: ir.Model) -> list[Call]:
        return [call for _, call, _ in self._waiting(model)]

    def lower_all(self, model: ir.Model, opset: int, target: Target, native: bool) -> list[Change]:
        changes, names = [], Names()
        for node, call, operands in self._waiting(model):
            name = names.new(node.name or call.function)
            lowered = lower(call, OUTPUT, opset, target, native, names.under(name))
            inputs = {operand: value for operand, value in zip(operands, node.inputs, strict=True) if value}
            output = ir.Value()
            nodes = replayed(call, lowered.nodes, opset, inputs, output)
            nodes[-1].name = name
            nodes[-1].metadata_props.update(node.metadata_props)
            assert node.graph is not None
            ir.convenience.replace_nodes_and_values(node.graph, node, [node], nodes, node.outputs, [output])
            changes.append(Change(name, str(call), lowered.summary, "it is a sampling call", lowered.notes))
        model.opset_imports.pop(_DOMAIN, None)
        return changes

    def _waiting(self, model: ir.Model) -> list[tuple[ir.Node, Call, list[Operand]]]:
        nodes = (node for node in model.graph.all_nodes() if node.domain == _DOMAIN)
        return [(node, *self._calls[node.attributes["number"].as_int()]) for node in nodes]
