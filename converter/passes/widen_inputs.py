"""Undoing a conversion to float16 at the inputs that cannot take it, such as Resize's scales and Range's bounds."""

from __future__ import annotations

from collections.abc import Collection
from copy import deepcopy

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from converter.graph.editor import CountedChange, Editor
from converter.graph.names import Names
from shapeinf.graph.nodes import Address
from shapeinf.loading.declarations import is_stored
from shapeinf.loading.forms import Form
from shapeinf.sites import Site

_DROPPED = CountedChange("Cast", "removed", "behind it, the empty scales of a Resize counted as given")
_WIDENED = CountedChange("node", "given float32", "an input was float16, which the operator does not take there")


def widen_inputs(editor: Editor, nodes: Collection[Address]) -> None:
    """Give these nodes those inputs in float32. What follows a node sees the type that it saw before."""
    for site in editor.sites():
        if site.node.address in nodes:
            editor.replace_by_nodes(site, _widened(site, editor.names(site.body)), _WIDENED)


def has_cast_empty_scales(site: Site) -> bool:
    """A converter put a Cast before the empty constant that stands for no scales, and onnxruntime takes it for some."""
    cast = site.producer(2) if site.operator == "Resize" and site.opset >= 13 and site.input(3) else None
    return cast is not None and cast.operator == "Cast" and site.shape(2) == (0,)


def drop_empty_scales(editor: Editor) -> None:
    for site in filter(has_cast_empty_scales, editor.sites("Resize")):
        node = deepcopy(site.node.proto)
        node.input[2] = ""
        editor.replace_by_nodes(site, [node], _DROPPED)


def _widened(site: Site, names: Names) -> list[NodeProto]:
    form, node = Form.of(site), deepcopy(site.node.proto)
    signature = form.signature
    assert signature is not None
    before: list[NodeProto] = []
    after: list[NodeProto] = []
    variables = set()
    for position, parameter, dtype in form.typed_inputs(signature):
        if dtype == "float16" and dtype not in parameter.types and "float32" in parameter.types:
            node.input[position] = names.new(f"{node.input[position]}_float32")
            before.append(_in_float32(site, position, node.input[position]))
            variables.add(parameter.variable)
    for position, name in enumerate(site.node.outputs):
        declared = site.body.scope.declared.get(name)
        stays_wide = declared is not None and declared.type.tensor_type.elem_type == TensorProto.FLOAT
        if name and signature.output(position).variable in variables and not stays_wide:
            node.output[position] = names.new(f"{name}_float32")
            after.append(helper.make_node("Cast", [node.output[position]], [name], to=TensorProto.FLOAT16))
    return [*before, node, *after]


def _in_float32(site: Site, position: int, output: str) -> NodeProto:
    name, tensor, producer = site.input_name(position), site.input(position), site.producer(position)
    if tensor and is_stored(site.body, name) and tensor.numbers is not None:
        value = numpy_helper.from_array(tensor.numbers.astype(np.float32))
        return helper.make_node("Constant", [], [output], value=value)
    if producer and producer.operator == "Cast":
        name = producer.input_name()  # float16 would round a length above 2048
    return helper.make_node("Cast", [name], [output], to=TensorProto.FLOAT)
