"""The weights files that onnxfit made for a model, and removing those that no model uses any more.

A model lists them in its metadata, each with its SHA-256. So neither a file of the user's nor one that has changed
since can be taken for ours.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from onnx import ModelProto

from onnxfit.errors import FileError
from onnxfit.files.atomic import is_read_only
from onnxfit.files.formats import BINARY, file_format
from onnxfit.files.model_file import location_entries
from onnxfit.files.packing import digest_of, whole_file
from onnxfit.files.reading import read_model
from shapeinf.graph.storage import path_at, weights_file

KEY = "onnxfit.copied_weights"
_MODEL_START = b"\x08"  # the tag of ir_version, which protobuf writes first


def listed_copies(model: ModelProto) -> dict[str, str]:
    """The digest of each, by its location."""
    for entry in model.metadata_props:
        with suppress(ValueError, RecursionError):
            if entry.key == KEY and isinstance(listed := json.loads(entry.value), dict):
                used = {location.value for location in location_entries(model)}
                return {name: digest for name, digest in listed.items() if name in used and isinstance(digest, str)}
    return {}


def copies_made_for(path: Path) -> dict[str, str]:
    """Those of the model at a path, if there is one."""
    with suppress(FileError):
        return listed_copies(read_model(path).proto) if path.is_file() else {}
    return {}


def list_copies(model: ModelProto, copies: Mapping[str, str]) -> None:
    for entry in [entry for entry in model.metadata_props if entry.key == KEY]:
        model.metadata_props.remove(entry)
    if copies:
        model.metadata_props.add(key=KEY, value=json.dumps(copies, sort_keys=True))


def remove_unused(copies: Mapping[str, str], folder: Path) -> None:
    """In doubt a file stays. The new model is in place by now, so a failure here is none of the command's."""
    with suppress(OSError):
        files = {file: digest for name, digest in copies.items() if (file := weights_file(folder, name))}
        used = {used for home in {file.resolve().parent for file in files} for used in _used_from(home)}
        for file, digest in files.items():
            is_free = os.path.realpath(file) not in used and not file.is_symlink() and not is_read_only(file)
            if is_free and digest_of([whole_file(file)]) == digest:
                file.unlink()


def _used_from(folder: Path) -> Iterator[str]:
    """The weights of the models in a folder, whatever they are called, and of the .onnx files in those above it."""
    above = (path for parent in folder.parents for path in parent.glob("*.onnx"))
    for path in filter(Path.is_file, (*folder.iterdir(), *above)):
        try:
            entries = location_entries(read_model(path).proto) if _may_be_model(path) else ()
        except OSError:
            if path.parent == folder and path.suffix.lower() == ".onnx":
                raise  # a Git LFS pointer, for example, hides what its model uses
            continue
        locations = {entry.value for entry in entries if "\0" not in entry.value}
        yield from (os.path.realpath(path_at(path.parent, location)) for location in locations)


def _may_be_model(path: Path) -> bool:
    with path.open("rb") as stream:
        return path.suffix.lower() == ".onnx" or file_format(path) != BINARY or stream.read(1) == _MODEL_START
