"""What a reviewer wants to know of a model besides its sizes: versions, operators and cost."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from onnx import ModelProto

from onnxfit.checking.cost import CostAtSize
from shapeinf.graph.nodes import Node, nested_nodes, opset_versions


@dataclass(frozen=True)
class Facts:
    ir_version: int
    opsets: dict[str, int]
    operators: dict[str, int]
    """The number of nodes of each."""
    cost_at: dict[str, list[int | str | None] | None] | None = None
    macs: int | None = None
    weight_bytes: int | None = None
    peak_live_bytes: int | None = None

    @staticmethod
    def of(model: ModelProto, cost: CostAtSize | None) -> Facts:
        nodes = nested_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)])
        operators = dict(sorted(Counter(Node(node, 0).operator for node in nodes).items()))
        opsets = {domain or "ai.onnx": version for domain, version in opset_versions(model.opset_import).items()}
        if cost is None:
            return Facts(model.ir_version, opsets, operators)
        figures = cost.number(cost.formulas.total_macs), cost.formulas.weight_bytes, cost.peak.live_bytes
        return Facts(model.ir_version, opsets, operators, cost.analysis.input_shapes(cost.sizes), *figures)
