"""Whether two models say the same, however each encodes it."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import TensorProto, numpy_helper

from onnxfit.files.tensors import DATA_FIELDS


def first_difference(one: Message, other: Message, path: str = "") -> str | None:
    """The first field that differs, as in `graph.node[3].metadata_props`. One that is not set equals its default."""
    if len(UnknownFieldSet(one)) != len(UnknownFieldSet(other)):
        return f"{path}<a field of a newer ONNX>"
    fields = dict.fromkeys(field for message in (one, other) for field, _ in message.ListFields())
    if isinstance(one, TensorProto) and isinstance(other, TensorProto):
        if not _same_values(one, other):
            return f"{path.removesuffix('.')} (the values of '{one.name}')"
        fields = dict.fromkeys(field for field in fields if field.number not in DATA_FIELDS)
    for field in fields:
        place, ours, theirs = path + field.name, getattr(one, field.name), getattr(other, field.name)
        name: Any = field.name
        if (field.containing_oneof or isinstance(ours, Message)) and one.HasField(name) != other.HasField(name):
            return place
        if not field.has_presence and len(ours) != len(theirs):
            return place
        for index, (left, right) in enumerate(
            [(ours, theirs)] if field.has_presence else zip(ours, theirs, strict=True)
        ):
            if not isinstance(left, Message):
                if repr(left) != repr(right):  # so NaN equals NaN, and -0.0 differs from 0.0
                    return place
            elif found := first_difference(left, right, f"{place}." if field.has_presence else f"{place}[{index}]."):
                return found
    return None


def _same_values(one: TensorProto, other: TensorProto) -> bool:
    if _data(one) == _data(other):
        return True
    if TensorProto.EXTERNAL in (one.data_location, other.data_location) or one.data_type == TensorProto.STRING:
        return False
    try:
        return _bits(one) == _bits(other)
    except (ValueError, TypeError, KeyError):  # the data does not fit the shape or the type
        return False


def _data(tensor: TensorProto) -> bytes:
    data = {field.name: value for field, value in tensor.ListFields() if field.number in DATA_FIELDS}
    return TensorProto(**data).SerializeToString()


def _bits(tensor: TensorProto) -> bytes:
    """Text has only one way to spell NaN."""
    values = numpy_helper.to_array(tensor)
    return (np.where(np.isnan(values), np.nan, values) if values.dtype.kind == "f" else values).tobytes()
