"""Stored tensors whose data does not fit their shape. The data is measured, not read."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path, PurePath

from onnx import GraphProto, TensorProto, helper

from shapeinf.graph.nodes import Node
from shapeinf.graph.storage import bytes_needed, element_bits, extents_of, is_left_on_disk, weights_file
from shapeinf.loading.problem import Problem
from shapeinf.loading.signatures import DTYPE_NAMES
from shapeinf.sites import Body

_EXTERNAL = TensorProto.EXTERNAL
_COPY_AGAIN = "copy the whole weights file of this export into the model's folder"
_SAVE_AGAIN = "the weights were stripped or damaged; save the model again with them"


def damaged_weights(graph: Body, folder: Path | None) -> Iterator[Problem]:
    file_size = cache(partial(_file_size, folder))
    for body, node, name, tensor in _stored(graph):
        dims = tensor.dims[:]
        if not DTYPE_NAMES.get(tensor.data_type):
            fault, advice = "has no element type", _SAVE_AGAIN
        elif dims and min(dims) < 0:
            fault, advice = "has a negative dim", _SAVE_AGAIN
        elif tensor.data_location != _EXTERNAL:
            fault, advice = _inline_fault(tensor, dims), _SAVE_AGAIN
        elif is_left_on_disk(tensor):
            fault, advice = _unread_fault(tensor, dims), _SAVE_AGAIN
        else:
            fault, advice = _external_fault(tensor, dims, file_size), _COPY_AGAIN
        # onnxruntime drops a tensor that nothing reads before it looks at its data.
        if fault and (body.users(name) or name in body.output_names):
            yield Problem(node, f"the tensor '{name}' {fault}", advice, key="tensor-data")


def _stored(graph: Body) -> Iterator[tuple[Body, Node | None, str, TensorProto]]:
    for body in graph.walk():
        if isinstance(body.proto, GraphProto):
            yield from ((body, None, tensor.name, tensor) for tensor in body.proto.initializer[:])
        for site in body.sites:
            if site.node.operator == "Constant":
                value = body.scope.attributes_of(site.node).get("value")
                if value is not None and value.HasField("t"):
                    yield body, site.node, site.output_name(), value.t


def _inline_fault(tensor: TensorProto, dims: Sequence[int]) -> str:
    if tensor.HasField("raw_data"):
        held, needed, unit = len(tensor.raw_data), bytes_needed(tensor, dims), "bytes"
    elif element_bits(tensor.data_type) < 8:
        return ""
    else:
        held, unit = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type))), "values"
        needed = math.prod(dims) * (1 + (tensor.data_type in (TensorProto.COMPLEX64, TensorProto.COMPLEX128)))
    return "" if held == needed else f"holds {held:,} {unit}, but its shape needs {needed:,}"


def _unread_fault(tensor: TensorProto, dims: Sequence[int]) -> str:
    """Data that was left in the model's file is judged by its field and its length there."""
    extents = extents_of(tensor)
    fields = {TensorProto.DESCRIPTOR.fields_by_number[extent.field].name for extent in extents}
    fields |= {field.name for field, _ in tensor.ListFields() if field.name.endswith("_data")} - {"external_data"}
    if len(fields) != 1 or fields.isdisjoint(["raw_data", helper.tensor_dtype_to_field(tensor.data_type)]):
        return "does not keep its data in one field that suits its type"
    needed = bytes_needed(tensor, dims)
    header = 1 + -(-needed.bit_length() // 7)  # the field's tag, and its length at seven bits a byte
    is_short = sum(extent.size for extent in extents) < header + needed
    return "holds too little data for its shape" * (is_short and fields <= {"raw_data", "float_data", "double_data"})


def _external_fault(tensor: TensorProto, dims: Sequence[int], file_size: Callable[[str], int | None]) -> str:
    entries = {entry.key: entry.value for entry in tensor.external_data[:]}
    location, needed = entries.get("location", ""), bytes_needed(tensor, dims)
    offset, length = entries.get("offset") or "0", entries.get("length") or "0"
    if not _is_relative(location):
        return f"lies at '{location}', which is no file in the model's folder"
    if not (offset.isascii() and offset.isdigit() and length.isascii() and length.isdigit()):
        return f"has the offset '{offset}' and the length '{length}', which must be whole numbers"
    if int(length) not in (0, needed):
        return f"has a length of {int(length):,} bytes, but its shape needs {needed:,}"
    if (size := file_size(location)) is not None and int(offset) + needed > size:
        return f"ends at byte {int(offset) + needed:,} of '{location}', which has only {size:,}"
    return ""


@lru_cache(maxsize=64)
def _is_relative(location: str) -> bool:
    return bool(location) and not PurePath(location).anchor and ".." not in PurePath(location).parts


def _file_size(folder: Path | None, location: str) -> int | None:
    file = folder and weights_file(folder, location)
    return file.stat().st_size if file else None
