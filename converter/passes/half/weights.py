"""The stored tensors of a model that is converted to float16."""

from __future__ import annotations

import numpy as np
from onnx import GraphProto, TensorProto, numpy_helper

from shapeinf.dataflow import Flow
from shapeinf.sites import Body
from shapeinf.values import NumpyArray

LARGEST, SMALLEST = 65504, 2.0**-14
"""Below the second, float16 has fewer digits."""


class Weights:
    """Reads and converts those that are in the proto. A subclass can reach those in files."""

    def largest(self, tensor: TensorProto) -> float | None:
        """The largest finite magnitude; None if the data is not at hand."""
        return None if tensor.data_location else largest_of(numpy_helper.to_array(tensor))

    def halve(self, tensor: TensorProto) -> None:
        """Make a float32 tensor float16. Its data is at hand."""
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))


def largest_of(numbers: NumpyArray) -> float:
    return float(np.abs(numbers).max(initial=0, where=np.isfinite(numbers)))


def fits(largest: float) -> bool:
    return not largest or SMALLEST <= largest <= LARGEST


def stored_floats(graph: Body) -> dict[Flow, TensorProto]:
    """The float32 initializers and Constant nodes' tensors, at any depth."""
    found: dict[Flow, TensorProto] = {}
    for body in graph.walk():
        if isinstance(body.proto, GraphProto):
            found |= {Flow(body, tensor.name): tensor for tensor in body.proto.initializer}
        for site in (site for site in body.sites if site.operator == "Constant"):
            found |= {Flow(body, site.output_name()): value.t for value in site.node.proto.attribute}
    return {flow: tensor for flow, tensor in found.items() if tensor.data_type == TensorProto.FLOAT}
