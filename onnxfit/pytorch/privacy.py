"""Takes the user's source out of an exported model."""

from __future__ import annotations

from onnx import ModelProto


def strip_source(model: ModelProto) -> None:
    model.doc_string = ""
