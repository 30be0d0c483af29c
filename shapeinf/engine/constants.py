"""Stored tensors. Their data is read only when a rule asks for it, and only if it is small."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from onnx import SparseTensorProto, TensorProto, checker, numpy_helper

from shapeinf.engine.values import Array, Shape, Tensor
from shapeinf.limits import MAX_CONSTANT_ELEMENTS


def stored_tensor(proto: TensorProto | SparseTensorProto, folder: Path | None) -> Tensor:
    shape = Shape(proto.dims)
    if isinstance(proto, SparseTensorProto):
        tensor = Tensor(shape, proto.values.data_type)
    else:
        tensor = Tensor(shape, proto.data_type, partial(_read, proto, shape, folder))
    tensor.from_data = False
    return tensor


def _read(proto: TensorProto, shape: Shape, folder: Path | None) -> Array | None:
    if not shape.holds_at_most(MAX_CONSTANT_ELEMENTS):
        return None
    if proto.data_location != TensorProto.EXTERNAL:
        return numpy_helper.to_array(proto)
    if folder is None:
        return None
    copy = TensorProto()  # Loading fills in the tensor, and the caller's model must not change.
    copy.CopyFrom(proto)
    try:
        return numpy_helper.to_array(copy, str(folder))
    except (OSError, ValueError, checker.ValidationError):  # absent, or outside the model's folder
        return None
