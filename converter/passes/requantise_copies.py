"""Quantise again behind each node that only moves dequantised int8 values.

onnxruntime's optimiser adds these pairs by itself. From opset 21 it marks them as int8, then gives them a uint8 zero
point, and so fails to load the model. It adds none where they already stand.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from onnx import ModelProto, TensorProto

from converter.graph.builder import Array
from converter.graph.editor import CountedChange, Editor
from shapeinf.graph.nodes import nested_nodes, opset_versions
from shapeinf.sites import Site

_FIRST_FAULTY_OPSET = 21
_REQUANTISED = CountedChange(
    "moved int8 tensor",
    "quantised again with the same scale",
    f"from opset {_FIRST_FAULTY_OPSET}, onnxruntime's optimiser does not load the model otherwise",
)
_MOVING = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_IDLE_OPERANDS = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def may_need_requantising(model: ModelProto) -> bool:
    """A quick test that spares other models an inference."""
    if opset_versions(model.opset_import).get("", 0) < _FIRST_FAULTY_OPSET:
        return False
    bodies = (model.graph.node, *(function.node for function in model.functions))
    return any(node.op_type == "DequantizeLinear" for nodes in bodies for node in nested_nodes(nodes))


def requantise_copies(editor: Editor) -> None:
    sources: dict[tuple[Site | None, str], Site] = {}

    def source_of(site: Site, position: int | None) -> Site | None:
        """The DequantizeLinear whose values an input holds."""
        return None if position is None else sources.get((site.producer(position), site.input_name(position)))

    for site in editor.sites():
        passed = 0 if site.operator in _MOVING else _passed_input(site)
        if source := site if _is_propagated(site) else source_of(site, passed):
            sources[site, site.output_name()] = source
            if site.operator in _MOVING and not _is_only_quantised(site):
                editor.follow(site, 0, partial(_requantised, editor, site, source), _REQUANTISED)
        elif (source := source_of(site, 0)) and _becomes_gemm(site):
            _flatten_layer(editor, site, source)


def _is_propagated(site: Site) -> bool:
    """Whether it dequantises int8 activations with one constant scale and zero point."""
    x = site.input()
    if site.operator != "DequantizeLinear" or x is None or x.dtype != TensorProto.INT8 or not x.from_data:
        return False
    return all(len(site.numbers(position) or ()) == 1 for position in (1, 2))


def _passed_input(site: Site) -> int | None:
    """The input that takes the node's place, if the optimiser may remove it."""
    if site.operator in _IDLE_OPERANDS:
        places = (0, 1) if site.operator in ("Add", "Mul") else (0,)
        return next((place for place in places if site.numbers(1 - place) == [_IDLE_OPERANDS[site.operator]]), None)
    if site.operator == "Dropout":
        return 0 if not site.input_name(2) or site.numbers(2) == [False] else None
    x, y = site.input(), site.output()
    return 0 if site.operator in ("Cast", "CastLike", "Expand", "Identity") and x and y and x.dtype == y.dtype else None


def _becomes_gemm(site: Site) -> bool:
    """Whether it is a static linear layer on more than a matrix, before which the optimiser puts a Reshape."""
    if site.operator != "MatMul" or [user.operator for user in site.users()] != ["Add"]:
        return False
    shape, weights, bias = site.shape(), site.shape(1) or (), site.users()[0].shape(_bias_position(site))
    if shape is None or len(shape) == 2 or len(weights) != 2 or site.output_name() in site.body.output_names:
        return False
    return bias == weights[1:] and all(isinstance(size, int) for size in (*shape, *weights))


def _flatten_layer(editor: Editor, site: Site, source: Site) -> None:
    builder, (addition,) = editor.builder(site.body), site.users()
    flat = builder.op("Reshape", editor.input(site), builder.array(np.array([-1, (site.shape() or ())[-1]]), np.int64))
    product = builder.op("MatMul", _requantised(editor, site, source, flat), editor.input(site, 1))
    layer = product + editor.input(addition, _bias_position(site))
    shape = builder.array(np.array(site.output_shape()), np.int64)
    editor.replace(addition, [builder.op("Reshape", layer, shape)], _REQUANTISED)


def _bias_position(product: Site) -> int:
    return int(product.users()[0].input_name() == product.output_name())


def _is_only_quantised(site: Site) -> bool:
    is_output = site.output_name() in site.body.output_names
    return not is_output and all(user.operator == "QuantizeLinear" for user in site.users())


def _requantised(editor: Editor, site: Site, source: Site, value: Array) -> Array:
    scale, zero = (editor.value(site.body, source.input_name(position)) for position in (1, 2))
    steps = value.builder.op("QuantizeLinear", value, scale, zero, dtype=zero.dtype)
    return value.builder.op("DequantizeLinear", steps, scale, zero, dtype=value.dtype)
