"""The stored tensors of a model that is converted to float16."""

from __future__ import annotations

import math

import numpy as np
from onnx import GraphProto, TensorProto, numpy_helper

from shapeinf.dataflow import Flow
from shapeinf.graph.nodes import Address
from shapeinf.sites import Body
from shapeinf.values import NumpyArray

LARGEST, SMALLEST = 65504, 2.0**-14
"""Below the second, float16 has fewer digits."""


class Weights:
    """Measures and converts each tensor of one model once, for all plans. A subclass reaches those in files."""

    def __init__(self) -> None:
        self._largest: dict[tuple[Address, str], float | None] = {}
        self._halves: dict[tuple[Address, str], TensorProto] = {}

    def largest(self, flow: Flow, tensor: TensorProto) -> float | None:
        """The largest finite magnitude; None if the data is not at hand."""
        if (key := _key(flow)) not in self._largest:
            self._largest[key] = self._measured(tensor)
        return self._largest[key]

    def halve(self, flow: Flow, tensor: TensorProto) -> None:
        """Make a float32 tensor float16. Its data is at hand."""
        if (key := _key(flow)) not in self._halves:
            self._halves[key] = self._converted(tensor)
        tensor.CopyFrom(self._halves[key])

    def _measured(self, tensor: TensorProto) -> float | None:
        return None if tensor.data_location else largest_of(numpy_helper.to_array(tensor))

    def _converted(self, tensor: TensorProto) -> TensorProto:
        return numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name)


def _key(flow: Flow) -> tuple[Address, str]:
    """The same in each copy of the model. Two branches can use one name."""
    owner = flow.body.owner
    return (*owner.node.address, list(owner.bodies.values()).index(flow.body)) if owner else (), flow.name


def largest_of(numbers: NumpyArray) -> float:
    largest = max(float(numbers.max(initial=0)), -float(numbers.min(initial=0)))
    return largest if math.isfinite(largest) else largest_of(numbers[np.isfinite(numbers)])


def fits(largest: float) -> bool:
    return not largest or SMALLEST <= largest <= LARGEST


def stored_floats(graph: Body) -> dict[Flow, TensorProto]:
    """The float32 initializers and Constant nodes' tensors, at any depth. One that nothing reads may be damaged."""
    found: dict[Flow, TensorProto] = {}
    for body in graph.walk():
        if isinstance(body.proto, GraphProto):
            found |= {Flow(body, tensor.name): tensor for tensor in body.proto.initializer}
        for site in (site for site in body.sites if site.operator == "Constant"):
            found |= {Flow(body, site.output_name()): value.t for value in site.node.proto.attribute}
    used = (flow for flow in found if flow.body.users(flow.name) or flow.name in flow.body.output_names)
    return {flow: found[flow] for flow in used if found[flow].data_type == TensorProto.FLOAT}
