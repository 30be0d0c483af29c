"""`fit`: the order of its passes."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from pathlib import Path

from onnx import ModelProto

from converter.change import Change
from converter.graph.editor import Editor
from converter.graph.opset_range import OLDEST_OPSET
from converter.passes.pad_to_fit.edit import pad_to_fit
from converter.passes.pad_to_fit.plan import Plan
from converter.passes.write_shapes import refresh_shapes
from converter.pipelines.convert import with_opset
from converter.target import Target
from shapeinf.graph.nodes import declarations, nested_graphs


def fit_model(source: ModelProto, folder: Path | None, plan: Plan, target: Target) -> tuple[ModelProto, list[Change]]:
    source, moves = with_opset(source, OLDEST_OPSET, folder, "an older Pad takes only constant pads")
    editor = Editor(source, folder)
    editor.run(partial(pad_to_fit, plan=plan, target=target))
    padded, identifiers = (
        {symbol.name for symbol in plan.padded.sizes},
        plan.solution.inference.inputs.names.identifiers,
    )
    _unname_dims(editor.model, kept={name for name, identifier in identifiers.items() if identifier not in padded})
    refresh_shapes(editor, {value.name for value in declarations(editor.model.graph)})
    model, changes = editor.finish()
    return model, [*moves, *changes]


def _unname_dims(model: ModelProto, kept: Collection[str]) -> None:
    """Inside the model a padded dim's name is no longer true, and onnxruntime reuses buffers by such names."""
    fed = {value.name for value in model.graph.input}
    declared = [value for graph in nested_graphs(model.graph) for value in declarations(graph) if value.name not in fed]
    for value in (*declared, *(value for function in model.functions for value in function.value_info)):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param and dim.dim_param not in kept:
                dim.ClearField("dim_param")
