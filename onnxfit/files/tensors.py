"""Every place where a model can store a tensor."""

from __future__ import annotations

from collections.abc import Iterator

from google.protobuf.message import Message
from onnx import TensorProto

ROUTES = {
    "ModelProto": ("graph", "functions", "training_info"),
    "GraphProto": ("node", "initializer", "sparse_initializer"),
    "FunctionProto": ("node", "attribute_proto"),
    "TrainingInfoProto": ("initialization", "algorithm"),
    "NodeProto": ("attribute",),
    "AttributeProto": ("t", "tensors", "g", "graphs", "sparse_tensor", "sparse_tensors"),
    "SparseTensorProto": ("values", "indices"),
}
"""For each kind of message, the fields that can lead to a tensor."""

DATA_FIELDS = {field.number for field in TensorProto.DESCRIPTOR.fields if field.name.endswith("_data")} - {
    TensorProto.EXTERNAL_DATA_FIELD_NUMBER
}
"""The fields of a tensor that can hold its values."""


def external_entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def stored_tensors(model: Message) -> Iterator[TensorProto]:
    pending = [model]
    while pending:
        message = pending.pop()
        if isinstance(message, TensorProto):
            yield message
            continue
        for name in ROUTES[type(message).__name__]:
            value = getattr(message, name)
            if not isinstance(value, Message):
                pending += value[::-1]
            elif message.HasField(name):
                pending.append(value)
