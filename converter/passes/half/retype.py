"""Writing a plan for float16 into the model."""

from __future__ import annotations

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from converter.graph.editor import Editor
from converter.graph.splicing import rename_values, splice
from converter.passes.half.plan import TAKES_ANY_TYPE, HalfPlan
from converter.passes.half.weights import Weights
from shapeinf.dataflow import Flow
from shapeinf.sites import Body, Site

_HALF, _SINGLE = TensorProto.FLOAT16, TensorProto.FLOAT
_SUFFIXES: dict[int, str] = {_HALF: "float16", _SINGLE: "float32"}


def drop_idle_casts(editor: Editor) -> None:
    """So that a type is written in one way only, and no cast is followed by one that undoes it."""
    for site in editor.sites("Cast", "CastLike"):
        source, result = site.input(), site.output()
        if not (source and result and result.dtype):
            continue
        if source.dtype == result.dtype == _SINGLE:
            editor.replace(site, [editor.input(site)], None)
        elif site.op_type == "CastLike" and _SINGLE in (source.dtype, result.dtype):
            cast = helper.make_node("Cast", [site.input_name()], [site.output_name()], to=result.dtype)
            editor.replace_by_nodes(site, [cast], None)


def retype(editor: Editor, plan: HalfPlan, weights: Weights) -> dict[str, str]:
    """Values keep their names, except where an output is cast. Returns the old name for each new one."""
    for flow in plan.stored:
        if flow in plan.halved:
            weights.halve(flow, plan.stored[flow])
    old_names: dict[str, str] = {}
    for body in editor.inference.graph.walk():
        casts: dict[str, NodeProto] = {}
        for site in body.sites:
            if not site.is_function_call:
                _retype_node(editor, plan, site, casts)
        splice(body.proto, {}, list(casts.values()))
        _declare(plan, body)
        if isinstance(body.proto, GraphProto):
            old_names |= _cast_outputs(editor, plan, body)
    editor.note(None)
    return old_names


def _retype_node(editor: Editor, plan: HalfPlan, site: Site, casts: dict[str, NodeProto]) -> None:
    """`casts` are those that the body has so far, by the value that they read."""
    node, places = site.node.proto, plan.half_inputs.get(site)
    if places is not None and site.operator == "Cast":
        site.node.attributes["to"].i = _HALF
    elif places is not None and site.operator == "ConstantOfShape":
        fill = numpy_helper.to_array(stored) if (stored := site.attribute("value")) else np.zeros(1)
        value = numpy_helper.from_array(fill.astype(np.float16))
        del node.attribute[:]
        node.attribute.append(helper.make_attribute("value", value))
    for place, flow in plan.dataflow.inputs[site].items() if site.operator not in TAKES_ANY_TYPE else ():
        wants_half, name = place in (places or ()), node.input[place]
        if wants_half != plan.is_half(flow):
            if name not in casts:
                dtype = _HALF if wants_half else _SINGLE
                casts[name] = _cast(editor, site.body, name, _new_name(editor, site.body, name, dtype), dtype)
            node.input[place] = casts[name].output[0]


def _declare(plan: HalfPlan, body: Body) -> None:
    graph = body.proto
    for value in (*graph.value_info, *(graph.input if isinstance(graph, GraphProto) else ())):
        if body.value(value.name) and plan.is_half(Flow.at(body, value.name)):
            value.type.tensor_type.elem_type = _HALF


def _cast_outputs(editor: Editor, plan: HalfPlan, body: Body) -> dict[str, str]:
    graph, old_names = body.proto, dict[str, str]()
    assert isinstance(graph, GraphProto)
    for output in graph.output:
        name = output.name
        wants_half, is_half = body.owner is None and name in plan.half_ends, plan.is_half(Flow.at(body, name))
        if wants_half != is_half and name not in old_names.values():
            if not body.producer(name):
                continue
            inner = _new_name(editor, body, name, _HALF if is_half else _SINGLE)
            rename_values(graph.node, {name: inner})
            graph.node.append(_cast(editor, body, inner, name, _HALF if wants_half else _SINGLE))
            for value in (value for value in graph.value_info if value.name == name):
                value.name = inner
            old_names[inner] = name
        if wants_half:
            output.type.tensor_type.elem_type = _HALF
    return old_names


def _new_name(editor: Editor, body: Body, name: str, dtype: int) -> str:
    return editor.names(body).new(f"{name}_{_SUFFIXES[dtype]}")


def _cast(editor: Editor, body: Body, source: str, result: str, dtype: int) -> NodeProto:
    return helper.make_node("Cast", [source], [result], editor.names(body).new(f"{source}_Cast"), to=dtype)
