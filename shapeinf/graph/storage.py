"""Where a tensor's data lies when it is not in the proto: in a weights file, or still in the model's own file."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

LFS_POINTER = b"version https://git-lfs"
LEFT_ON_DISK = f"#{os.urandom(16).hex()}"
"""The location of inline data that was not read. No file can guess it, and onnx's checker looks for no file after #."""
HOME = "home"
"""A marker with this entry is written as external data, in place of the file at that location."""

_BLOCK = 2**20


@cache
def element_bits(dtype: int) -> int:
    name = TensorProto.DataType.Name(dtype)
    packed = re.fullmatch(r"(?:U?INT|FLOAT)([246])(?:E\dM\d)?", name)
    return int(packed[1]) if packed else 8 * helper.tensor_dtype_to_np_dtype(dtype).itemsize


def bytes_needed(tensor: TensorProto, dims: Sequence[int]) -> int:
    """The length of a tensor's raw data."""
    return -(-math.prod(dims) * element_bits(tensor.data_type) // 8)


def path_at(folder: Path, location: str) -> Path:
    """A location is UTF-8, whatever the locale takes file names for."""
    return folder / os.fsdecode(location.encode(errors="surrogateescape"))


def stays_inside(folder: Path, location: str) -> bool:
    """Whether an external-data location keeps to the model's folder, also when links are followed."""
    if "\0" in location or PurePath(location).anchor or ".." in PurePath(location).parts:
        return False
    home, target = Path(os.path.realpath(folder)), Path(os.path.realpath(path_at(folder, location)))
    # In a Hugging Face cache, the files under `snapshots` are links into `blobs`.
    blobs = (each.with_name("blobs") for each in home.parents if each.name == "snapshots")
    return any(map(target.is_relative_to, (home, *blobs)))


def weights_file(folder: Path, location: str) -> Path | None:
    """The file at an external-data location, if it may be read, is there, and is not just a Git LFS pointer."""
    path = path_at(folder, location)
    try:
        if not stays_inside(folder, location) or not path.is_file():
            return None
        with path.open("rb") as stream:
            return None if stream.read(len(LFS_POINTER)) == LFS_POINTER else path
    except OSError:
        return None


def version_of(descriptor: int) -> str:
    """Tells an open file from whatever later takes its place."""
    status = os.fstat(descriptor)
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


class Extent(NamedTuple):
    """One field of a TensorProto, as it is encoded in a model's file."""

    path: str
    version: str
    field: int
    start: int
    end: int
    is_halved: bool = False
    """Whether the file holds float32 numbers there, which are read as float16."""
    header: Sequence[int] = ()
    """Bytes that come first, and are not in the file."""

    @property
    def size(self) -> int:
        return len(self.header) + (self.end - self.start) // (1 + self.is_halved)

    def blocks(self) -> Iterator[bytes]:
        yield bytes(self.header)
        with Path(self.path).open("rb") as stream:
            stream.seek(self.start)
            for position in range(self.start, self.end, _BLOCK):
                block = stream.read(min(_BLOCK, self.end - position))
                yield np.frombuffer(block, "<f4", len(block) // 4).astype("<f2").tobytes() if self.is_halved else block
            if version_of(stream.fileno()) != self.version:
                raise OSError(f"{self.path} has changed since it was read")


def marker(path: str, version: str) -> Callable[[list[list[Any]]], bytes]:
    """Encodes what takes the place of a tensor's fields in a file, given what `Extent` holds for each.

    To onnx, the tensor is then external data.
    """
    entries = [{"key": "location", "value": LEFT_ON_DISK}, {"key": "file", "value": json.dumps([path, version])}]
    tensor = TensorProto(external_data=entries, data_location=TensorProto.EXTERNAL)
    places = tensor.external_data.add(key="fields")

    def encoded(fields: list[list[Any]]) -> bytes:
        places.value = json.dumps(fields)
        return tensor.SerializeToString()

    return encoded


def is_left_on_disk(tensor: TensorProto) -> bool:
    return bool(tensor.external_data) and tensor.external_data[0].value == LEFT_ON_DISK


def home_of(tensor: TensorProto) -> str | None:
    last = tensor.external_data[-1] if is_left_on_disk(tensor) else None
    return last.value if last and last.key == HOME else None


def extents_of(tensor: TensorProto) -> list[Extent]:
    """Where the fields of a tensor that was left on disk lie."""
    (path, version), fields = (json.loads(entry.value) for entry in tensor.external_data[1:3])
    return [Extent(path, version, *field) for field in fields]


def take_marker(tensor: TensorProto) -> list[Extent]:
    """Remove the marker from a tensor that was left on disk, and say what it stood for."""
    extents = extents_of(tensor)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return extents


def load_from_disk(tensor: TensorProto) -> None:
    """Make a tensor that was left on disk what it is in the file."""
    tensor.MergeFromString(b"".join(block for extent in take_marker(tensor) for block in extent.blocks()))
