"""`preprocess`: the order of its passes."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from onnx import ModelProto

from converter.change import Change
from converter.graph.editor import Editor
from converter.passes.legalise import legalise
from converter.passes.prepend_steps import prepend_steps
from converter.passes.write_shapes import refresh_shapes
from converter.photos.model_input import ImageInput
from converter.photos.steps import Pipeline
from converter.pipelines.convert import with_opset
from converter.target import Job, Target
from shapeinf.graph.nodes import declarations

_OPSET = 13


def preprocess_model(
    source: ModelProto, folder: Path | None, pipeline: Pipeline, image: ImageInput, target: Target
) -> tuple[ModelProto, list[Change]]:
    source, moves = with_opset(source, _OPSET, folder, "older ones lack arithmetic on integers")
    editor = Editor(source, folder)
    editor.run(partial(prepend_steps, pipeline=pipeline, old=image, target=target))
    legalise(Job(editor, target))
    refresh_shapes(editor, {value.name for value in declarations(editor.model.graph)})
    model, changes = editor.finish()
    return model, [*moves, *changes]
