"""The bytes of a weights file that tensors name, without whatever else it holds."""

from __future__ import annotations

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from onnx import TensorProto

from onnxfit.errors import FileError
from onnxfit.files.inline import Piece, blocks
from onnxfit.files.tensors import external_entries
from shapeinf.graph.storage import Extent, bytes_needed, extents_of, is_left_on_disk, version_of

_MAPPED, _MAPPED_ALIGNMENT, _ALIGNMENT = 2**20, 2**16, 64
"""Bytes. A runtime maps a large tensor into memory, so that one keeps its place within a page."""


def whole_file(path: Path) -> Extent:
    with path.open("rb") as stream:
        return Extent(str(path), version_of(stream.fileno()), 0, 0, path.stat().st_size)


def digest_of(pieces: Iterable[Piece]) -> str:
    digest = hashlib.sha256()
    for block in blocks(pieces):
        digest.update(block)
    return digest.hexdigest()


def external_data(tensor: TensorProto, file: Path) -> Extent:
    source = whole_file(file.absolute())
    start, end = _span(tensor, source)
    return source._replace(start=start, end=end)


class PackedWeights:
    """What a copy of `file` holds. Bytes that tensors share stay shared, and no tensor loses its alignment.

    Markers among the tensors stand for converted data, which comes last.
    """

    def __init__(self, file: Path, tensors: Sequence[TensorProto]) -> None:
        self.file, self._source = file, whole_file(file)
        self._tensors = [tensor for tensor in tensors if not is_left_on_disk(tensor)]
        self._spans = [_span(tensor, self._source) for tensor in self._tensors]
        self._runs = _merged(self._spans)
        self._new_starts: list[int] = []
        self.pieces: list[Piece] = []
        self.size = 0
        for start, end in self._runs:
            self._new_starts.append(self._append(self._source._replace(start=start, end=end), start))
        markers = filter(is_left_on_disk, tensors)
        self._converted = [(tensor, extents_of(tensor)[0]._replace(header=())) for tensor in markers]
        self._offsets = {data: self._append(data, 0) for data in dict.fromkeys(data for _, data in self._converted)}

    def _append(self, data: Extent, aligned_as: int) -> int:
        padding = (aligned_as - self.size) % (_MAPPED_ALIGNMENT if data.size >= _MAPPED else _ALIGNMENT)
        self.pieces += [bytes(padding), data]
        self.size += padding + data.size
        return self.size - data.size

    @cached_property
    def digest(self) -> str:
        return digest_of(self.pieces)

    def is_in(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size == self.size and digest_of([whole_file(path)]) == self.digest

    def point_tensors_at(self, location: str) -> None:
        starts = [start for start, _ in self._runs]
        is_whole = self._runs == [(0, self._source.end)] and not self._converted
        for tensor, (start, end) in zip(self._tensors, self._spans, strict=True):
            entries = external_entries(tensor) | {"location": location}
            if not is_whole:
                run = bisect_right(starts, start) - 1
                # Some readers take a length of 0 for the rest of the file.
                offset = self._new_starts[run] + start - starts[run] if end > start else self.size
                entries |= {"offset": str(offset), "length": str(end - start)}
                entries.pop("checksum", None)  # it is that of the whole file
            _point(tensor, entries)
        for tensor, data in self._converted:
            offset = self._offsets[data] if data.size else self.size
            _point(tensor, {"location": location, "offset": str(offset), "length": str(data.size)})


def _point(tensor: TensorProto, entries: Mapping[str, str]) -> None:
    del tensor.external_data[:]
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)


def _span(tensor: TensorProto, source: Extent) -> tuple[int, int]:
    """Where a tensor starts and ends. It names no more than its shape needs, whatever length it states."""
    entries, refusal = external_entries(tensor), f"cannot copy the tensor '{tensor.name}' from {source.path}"
    try:
        start, length = (int(entries.get(key) or 0) for key in ("offset", "length"))
        needed = bytes_needed(tensor, tensor.dims)
    except (ValueError, KeyError) as error:
        raise FileError(f"{refusal}: its offset, length or element type is not valid") from error
    if min(start, length, *tensor.dims) < 0:
        raise FileError(f"{refusal}: its offset, its length or a dim is negative")
    if (end := start + min(length or needed, needed)) > source.end:
        raise FileError(f"{refusal}: it ends past the file's {source.end:,} bytes")
    return start, end


def _merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if runs and start <= runs[-1][1]:
            runs[-1] = runs[-1][0], max(runs[-1][1], end)
        elif end > start:
            runs.append((start, end))
    return runs
