"""What `convert` mends first: the faults that exporters, optimisers and float16 converters leave behind."""

from __future__ import annotations

from itertools import chain
from pathlib import Path

from onnx import ModelProto, NodeProto, TensorProto

from converter.change import Change
from converter.graph.editor import Editor, Pass
from converter.passes.declare_types import declare_types
from converter.passes.match_float_types import match_float_types
from converter.passes.repair_layers import CONVOLUTIONS, crop_before_convolutions, use_batch_statistics
from converter.passes.sort_nodes import sort_nodes, unsorted_bodies
from converter.passes.widen_inputs import drop_empty_scales, widen_inputs
from converter.sampling.readers import read_calls
from shapeinf.graph.nodes import declarations, nested_graphs, nested_nodes
from shapeinf.loading import ProblemKind, load_problems
from shapeinf.loading.problem import HALF_CONVERSION


def repaired(source: ModelProto, folder: Path | None) -> tuple[ModelProto, list[Change]]:
    """Most models need nothing, which shows without an inference."""
    nodes = list(nested_nodes(chain(source.graph.node, *(function.node for function in source.functions))))
    is_suspected: dict[Pass, bool] = {
        sort_nodes: any(unsorted_bodies(source)),
        crop_before_convolutions: any(map(_may_crop, nodes)),
        _repair_float16: _has_float16(source, nodes),
        use_batch_statistics: any(node.op_type == "BatchNormalization" and len(node.output) > 1 for node in nodes),
    }
    if not any(is_suspected.values()):
        return source, []
    editor = Editor(source, folder, lambda model, folder: read_calls(model, folder)[0])
    editor.run(*(repair for repair in is_suspected if is_suspected[repair]))
    return editor.finish()


def _may_crop(node: NodeProto) -> bool:
    return node.op_type in CONVOLUTIONS and any(
        attribute.ref_attr_name or min(attribute.ints, default=0) < 0 for attribute in node.attribute
    )


def _has_float16(model: ModelProto, nodes: list[NodeProto]) -> bool:
    types = {attribute.i or attribute.t.data_type for node in nodes if _sets_type(node) for attribute in node.attribute}
    for graph in nested_graphs(model.graph):
        types.update(tensor.data_type for tensor in graph.initializer)
        types.update(declared.type.tensor_type.elem_type for declared in declarations(graph))
    return TensorProto.FLOAT16 in types


def _sets_type(node: NodeProto) -> bool:
    return node.op_type in ("Cast", "Constant", "ConstantOfShape")


def _repair_float16(editor: Editor) -> None:
    editor.run(drop_empty_scales, _widen_inputs, match_float_types, _widen_inputs)
    declare_types(editor, lambda problem: HALF_CONVERSION in problem.advice)


def _widen_inputs(editor: Editor) -> None:
    problems = (problem for problem in load_problems(editor.inference) if problem.kind is ProblemKind.FLOAT16_INPUT)
    widen_inputs(editor, {problem.node.address for problem in problems if problem.node})
