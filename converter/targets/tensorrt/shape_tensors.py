"""What TensorRT calls shape tensors: those whose values give sizes. A profile bounds their values, not their dims."""

from __future__ import annotations

import math

from onnx import TensorProto

from shapeinf.graph.order import reachable
from shapeinf.inference import Inference
from shapeinf.sites import Body
from shapeinf.size_operands import SIZE_OPERANDS

_MAX_ELEMENTS = 64


def shape_tensors(inference: Inference) -> list[str]:
    """Those of the main graph that a profile can give values to. Its inputs come first."""
    operands = [
        (site.body, site.input_name(position))
        for site in inference.sites(*SIZE_OPERANDS)
        for position in SIZE_OPERANDS[site.operator]
    ]
    places = reachable(operands, lambda place: _sources(*place) if _is_small(*place) else ())
    reached = {place for place in places if _is_small(*place)}
    graph = inference.graph
    constants = set(graph.constant_names)
    return [
        name
        for name in graph.values
        if (graph, name) in reached and name not in constants and _holds_integers(graph, name)
    ]


def shape_inputs(inference: Inference) -> list[str]:
    return [name for name in shape_tensors(inference) if name in inference.inputs.values]


def _sources(body: Body, name: str) -> list[tuple[Body, str]]:
    """The values that this one is computed from. A tensor that is only measured is not one of them."""
    if not body.defines(name):
        return [(body.outer, name)] if body.outer else []
    if (site := body.producer(name)) is None:
        if body.owner and body.owner.is_function_call and name in body.input_names:
            return [(body.owner.body, body.owner.input_name(body.input_names.index(name)))]
        return []
    if site.is_function_call or site.operator == "If":
        position = list(site.node.outputs).index(name)
        return [(inner, output) for inner in site.bodies.values() for output in inner.output_names[position:][:1]]
    return [] if site.operator in ("Shape", "Size") else [(body, source) for source in site.node.inputs]


def _is_small(body: Body, name: str) -> bool:
    """Sizes that come out of a larger tensor depend on data, and TensorRT learns them only as it runs."""
    tensor = body.tensor(name)
    shape = tensor.shape.static if tensor and tensor.known_shape is not None else None
    return shape is not None and 0 < math.prod(shape) <= _MAX_ELEMENTS


def _holds_integers(body: Body, name: str) -> bool:
    tensor = body.tensor(name)
    return tensor is not None and tensor.dtype in (TensorProto.INT32, TensorProto.INT64)
