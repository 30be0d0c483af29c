"""ATen's sampling operators, and one call of one as the ATen node that the converter reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx import ModelProto, NodeProto, helper, numpy_helper

from converter.graph.names import Names
from converter.sampling.modes import PadMode
from converter.sampling.readers.aten import DOMAINS, GRID_SAMPLERS, NAMED_PADS

_UPSAMPLES = (
    *(f"{kind}{axes}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for axes in (1, 2, 3)),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"),
    *(name for kind in ("bilinear", "bicubic", "lanczos") if hasattr(torch.ops.aten, name := f"_upsample_{kind}2d_aa")),
)
_POOLS = (*(f"adaptive_avg_pool{axes}d" for axes in (1, 2, 3)), "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
_NAMES = (*_UPSAMPLES, *_POOLS, *GRID_SAMPLERS, *NAMED_PADS, "pad", "affine_grid_generator")

SAMPLING_OPERATORS: frozenset[Any] = frozenset(
    [
        *(getattr(torch.ops.aten, name).default for name in _NAMES),
        *(getattr(torch.ops.aten, name).vec for name in _UPSAMPLES),
    ]
)


class AtenCall:
    """A model of one ATen node. The exporter's values among the arguments become its inputs."""

    def __init__(self, operator: str, arguments: Mapping[str, Any], names: Names) -> None:
        name = names.new(operator.lstrip("_"))
        self._new_name = names.under(name)
        self._nodes: list[NodeProto] = []
        self.inputs: dict[str, ir.Value] = {}
        inputs = [self._argument(*named) for named in arguments.items()]
        self._nodes.append(helper.make_node(operator, inputs, [self._new_name("output")], name, domain=DOMAINS[0]))

    def model(self, opset: int) -> ModelProto:
        inputs = [ir.serde.serialize_value(value, name=name) for name, value in self.inputs.items()]
        output = helper.make_empty_tensor_value_info(self._nodes[-1].output[0])
        imports = [helper.make_opsetid("", opset), helper.make_opsetid(DOMAINS[0], 1)]
        return helper.make_model(helper.make_graph(self._nodes, "call", inputs, [output]), opset_imports=imports)

    def _argument(self, name: str, value: Any) -> str:
        match value:
            case None:
                return ""
            case ir.Value():
                self.inputs[stand_in := self._new_name(name)] = value
                return stand_in
            case str():
                return self._argument(name, PadMode.parse(value).aten)
            case list() if any(isinstance(element, ir.Value) for element in value):
                one = self._argument("one", [1])
                parts = [self._add("Reshape", "entry", self._argument("integer", element), one) for element in value]
                return self._add("Concat", name, *parts, axis=0)
            case _:
                # Python's floats stay doubles. An empty list is one of pads.
                array = np.array(value, int if value == [] else None)
                return self._add("Constant", name, value=numpy_helper.from_array(array))

    def _add(self, op_type: str, output: str, *inputs: str, **attributes: Any) -> str:
        output = self._new_name(output)
        self._nodes.append(helper.make_node(op_type, inputs, [output], self._new_name(op_type), **attributes))
        return output
