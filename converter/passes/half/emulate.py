"""Make a CPU round as a GPU does. onnxruntime's computes runs of float16 nodes in float32, and hides their faults."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, TensorProto

from converter.graph.editor import Editor
from shapeinf.graph.nodes import nested_nodes
from shapeinf.loading.forms import Form
from shapeinf.sites import Site
from shapeinf.values import OptionalValue, TensorSequence

_HALF = TensorProto.FLOAT16
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
# The CPU runs these on float16 itself. Before any other node it puts a cast of its own, which cancels our rounding.
_COPYING = {
    *("Cast", "CastLike", "Concat", "Flatten", "Gather", "Identity", "Reshape", "Shape", "Size", "Slice", "Squeeze"),
    *("Transpose", "Unsqueeze"),
}


def holds_half(model: ModelProto) -> bool:
    """Whether anything in the file brings float16 in. It takes no inference, so any model can be asked."""
    bodies: list[GraphProto | FunctionProto] = [model.graph, *model.functions]
    return any(_HALF in _types_brought_in(body) for body in bodies)


def _types_brought_in(body: GraphProto | FunctionProto) -> Iterator[int]:
    if isinstance(body, GraphProto):
        yield from (value.type.tensor_type.elem_type for value in body.input)
        yield from (tensor.data_type for tensor in body.initializer)
    for attribute in (attribute for node in nested_nodes(body.node) for attribute in node.attribute):
        if attribute.type == AttributeProto.GRAPH:
            yield from (tensor.data_type for tensor in attribute.g.initializer)
        elif attribute.type == AttributeProto.TENSOR:
            yield attribute.t.data_type
        elif attribute.name in _TYPE_ATTRIBUTES:
            yield attribute.i


def emulate_half(editor: Editor) -> None:
    """Each float16 node computes in float32, and its result is rounded. The values keep their names and types.

    Run the result with the optimiser off. Sums inside a node stay in float32, so this is a GPU's best case.
    """
    for site in editor.sites():
        signature = Form.of(site).signature if _computes(site) else None
        if signature is None:
            continue
        inputs = {place: signature.input(place) for place, name in enumerate(site.node.inputs) if name}
        halves = [place for place in inputs if _is_half(site, site.input_name(place))]
        halves = [place for place in halves if "float32" in inputs[place].types]
        # A value of unknown type has that of the others in its group.
        groups = {inputs[place].variable for place in halves} - {""}
        for place, parameter in inputs.items():
            if place in halves or parameter.variable in groups:
                editor.set_input(site, place, editor.input(site, place).to(np.float32), None)
        for place, name in enumerate(site.node.outputs if halves else ()):
            if name and (_is_half(site, name) or signature.output(place).variable in groups):
                editor.follow(site, place, lambda exact: exact.builder.op("Cast", exact, to=_HALF), None)


def _computes(site: Site) -> bool:
    """Others hand their values on: to a body, or into a sequence, whose type must stay."""
    values = (site.body.value(name) for name in (*site.node.inputs, *site.node.outputs) if name)
    has_container = any(isinstance(value, TensorSequence | OptionalValue) for value in values)
    return not (site.bodies or site.operator in _COPYING or has_container)


def _is_half(site: Site, name: str) -> bool:
    tensor = site.body.tensor(name)
    return tensor is not None and tensor.dtype == _HALF


def widen_half(editor: Editor) -> None:
    """Nothing is rounded: the model takes, computes and gives float32 wherever it had float16."""
    for site in editor.sites():
        for name in _TYPE_ATTRIBUTES:
            if (attribute := site.node.attributes.get(name)) and attribute.i == _HALF:
                attribute.i = TensorProto.FLOAT
        for place, name in enumerate(site.node.inputs):
            if _is_half(site, name):
                wide = editor.builder(site.body).op("Cast", editor.input(site, place), to=TensorProto.FLOAT)
                editor.set_input(site, place, wide, None)
    for body in editor.inference.graph.walk():
        del body.proto.value_info[:]
        for value in (*body.proto.input, *body.proto.output) if isinstance(body.proto, GraphProto) else ():
            if value.type.tensor_type.elem_type == _HALF:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
    editor.note(None)
