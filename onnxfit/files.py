"""Reading models, and writing files so that a failure loses nothing."""

from __future__ import annotations

import filecmp
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeAlias

import onnx
from google.protobuf import json_format, message, text_format
from onnx import ModelProto, StringStringEntryProto, TensorProto, serialization

from onnxfit.errors import FileError
from shapeinf.engine.inputs import fed_inputs
from shapeinf.nodes import nested_graphs, nested_nodes

ModelSource: TypeAlias = str | os.PathLike[str] | ModelProto

_OTHER_FILES = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    b"<": "it is an HTML or XML page, as a failed download leaves",
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint; export the model to ONNX first",
    b"\x80": "it is a pickle, such as a PyTorch checkpoint; export the model to ONNX first",
}
_PARSE_ERRORS = (
    message.DecodeError,
    text_format.ParseError,
    json_format.ParseError,
    onnx.parser.ParseError,
    UnicodeDecodeError,
)


@dataclass(frozen=True)
class ModelFile:
    """A model, without the weights that it keeps in other files."""

    proto: ModelProto
    path: Path | None = None

    @property
    def folder(self) -> Path | None:
        return self.path.parent if self.path else None

    @property
    def name(self) -> str | None:
        return str(self.path) if self.path else None

    @property
    def input_names(self) -> list[str]:
        return [each.name for each in fed_inputs(self.proto.graph)]

    def weight_files(self) -> dict[str, Path | None]:
        """Each external-data location, and its file if that is there."""
        found = {}
        for location in dict.fromkeys(entry.value for entry in _locations(self.proto)):
            if Path(location).is_absolute() or ".." in Path(location).parts:
                raise FileError(f"{self.name or 'the model'} keeps weights outside its own folder, at '{location}'")
            found[location] = self.folder / location if self.folder and (self.folder / location).is_file() else None
        return found


def file_format(path: Path) -> str:
    return serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def read_model(source: ModelSource) -> ModelFile:
    if isinstance(source, ModelProto):
        return ModelFile(source)
    path = Path(source)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {'it is a folder' if path.is_dir() else error.strerror}") from error
    kind = file_format(path)
    try:
        proto = serialization.registry.get(kind).deserialize_proto(
            data if kind == "protobuf" else data.decode("utf-8-sig"), ModelProto()
        )
    except _PARSE_ERRORS as error:
        raise FileError(f"cannot read {path}: {_what_is_wrong(data, kind, error)}") from error
    if not proto.HasField("graph"):
        raise FileError(f"cannot read {path}: {_what_is_wrong(data, kind, None)}")
    return ModelFile(proto, path)


def _what_is_wrong(data: bytes, kind: str, error: Exception | None) -> str:
    if not data:
        return "it is empty"
    if kind != "protobuf" and error:
        return f"it is not a model in the {kind} format ({' '.join(str(error).split())[:200]})"
    start = data[:200].lstrip()
    known = (reason for magic, reason in _OTHER_FILES.items() if start.startswith(magic))
    return next(known, "it is cut short, or is not an ONNX model")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file in full under another name, then put it in place in one step."""
    final = path.resolve()
    temporary = final.with_name(f".onnxfit-{uuid.uuid4().hex}")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
            with path.open("wb") as stream:
                yield stream
            return
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if final.exists():
                shutil.copymode(final, temporary)
            temporary.replace(final)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error


def write_model(model: ModelFile, path: Path) -> list[str]:
    """Write a model, with a copy of its external weights if they lie in another folder.

    Returns the locations of the weights that were not there to be copied.
    """
    files = model.weight_files()
    moves = {location: _place_weights(file, location, path) for location, file in files.items() if file}
    proto = model.proto
    if any(old != new for old, new in moves.items()):
        proto = ModelProto()
        proto.CopyFrom(model.proto)
        for entry in _locations(proto):
            entry.value = moves.get(entry.value, entry.value)
    with replacing(path) as stream:
        stream.write(serialization.registry.get(file_format(path)).serialize_proto(proto))
    return [location for location, file in files.items() if file is None]


def _place_weights(file: Path, location: str, model_path: Path) -> str:
    """Put weights beside a model, under their own name unless that would overwrite another file."""
    number = 1
    while (wanted := model_path.parent / location).exists() or wanted == model_path:
        if wanted != model_path and (wanted.samefile(file) or filecmp.cmp(wanted, file, shallow=False)):
            return location
        location, number = f"{model_path.name}.{number}.data", number + 1
    with file.open("rb") as source, replacing(wanted) as target:
        shutil.copyfileobj(source, target)
    return location


def _locations(model: ModelProto) -> Iterator[StringStringEntryProto]:
    nodes = list(nested_nodes(chain(model.graph.node, *(each.node for each in model.functions))))
    tensors: list[TensorProto] = [tensor for graph in nested_graphs(model.graph) for tensor in graph.initializer]
    tensors += [tensor for node in nodes for each in node.attribute for tensor in (each.t, *each.tensors)]
    for tensor in tensors:
        if tensor.data_location == TensorProto.EXTERNAL:
            yield from (entry for entry in tensor.external_data if entry.key == "location")
