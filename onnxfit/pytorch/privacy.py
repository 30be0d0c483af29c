"""Takes the user's source out of an exported model. Only the metadata that is listed here stays."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from onnx import ModelProto, NodeProto, TypeProto

from converter.sampling.labels import TRACE_KEY, ends_in_adaptive_pool
from converter.sampling.readers.fx_records import RECORD_KEY, parse_record
from onnxfit import assumptions
from onnxfit.findings import source_of, without_folder

_KEPT_PREFIXES = ("onnxfit.", "tensorrt.", "pkg.torch.export.graph_signature.", "pkg.torch.onnx.original_node_name")
_SCOPE_LISTS = ("pkg.torch.onnx.class_hierarchy", "pkg.torch.onnx.name_scopes")
_SCOPE_PATH = "namespace"
"""The two lists, joined by slashes."""


def strip_source(model: ModelProto) -> None:
    """Leave no folder, line of code or comment. A file's name and a line number stay, as do the records of calls."""
    for part in _parts(model):
        if notes := {entry.key: entry.value for entry in getattr(part, "metadata_props", ())}:
            kept = {key: value for key, value in notes.items() if key.startswith(_KEPT_PREFIXES)}
            if assumptions.KEY in kept:
                kept[assumptions.KEY] = _bare_assumptions(kept[assumptions.KEY])
            if isinstance(part, NodeProto):
                kept |= _origin(part, notes)
            del part.metadata_props[:]
            for key, value in kept.items():
                part.metadata_props.add(key=key, value=value)
        if hasattr(part, "doc_string"):
            part.ClearField("doc_string")


def _parts(message: Any) -> Iterator[Any]:
    """Every message in it. ListFields would copy the weights."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type not in (None, TypeProto.DESCRIPTOR) and field.name != "metadata_props":
            value = getattr(message, field.name)
            is_single = hasattr(value, "DESCRIPTOR")
            for child in [value] * message.HasField(field.name) if is_single else value:
                yield from _parts(child)


def _origin(node: NodeProto, notes: dict[str, str]) -> dict[str, str]:
    """What says where a node came from."""
    origin = {}
    # A module that was loaded from a file can have the path as its name.
    if not any(slash in notes.get(key, "") for key in _SCOPE_LISTS for slash in "/\\"):
        origin = {key: notes[key] for key in (_SCOPE_PATH, *_SCOPE_LISTS) if key in notes}
    # Other records can quote any text, such as the message of an assertion.
    if parse_record(notes.get(RECORD_KEY, "")):
        origin[RECORD_KEY] = notes[RECORD_KEY]
    if trace := _bare_trace(node, notes.get(TRACE_KEY, "")):
        origin[TRACE_KEY] = trace
    return origin


def _bare_trace(node: NodeProto, trace: str) -> str:
    lines = []
    if source := source_of(node):
        file, _, number = without_folder(source).rpartition(":")
        lines.append(f'File "{file}", line {number}')
    # PyTorch decomposes an adaptive pool before it is recorded, so that only the line of code tells what it was.
    if node.op_type.endswith("Pool") and ends_in_adaptive_pool(trace):
        lines.append("adaptive_pool")
    return "\n".join(lines)


def _bare_assumptions(text: str) -> str:
    document = json.loads(text)
    for record in document["assumptions"]:
        record.update(source=record["source"] and without_folder(record["source"]), code=None)
    return json.dumps(document)
