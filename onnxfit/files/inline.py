"""Leaving a model's inline weights in its file, and streaming them into another.

Both directions edit the encoded model: they walk down to some tensors, swap their data for a marker or the marker
for their data, and correct the lengths on the way back up. All else is carried over as it is, for protobuf to judge.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Any, BinaryIO, TypeAlias, cast

from google.protobuf.message import DecodeError
from onnx import AttributeProto, ModelProto, TensorProto

from onnxfit.files.tensors import DATA_FIELDS, ROUTES
from onnxfit.files.wire import DELIMITED, between, fields, header_of
from shapeinf.graph.storage import LEFT_ON_DISK, Extent, marker, take_marker

Piece: TypeAlias = bytes | Extent

LEAST_TENSOR = 2**12
"""Bytes. A smaller tensor is read: onnx's own inference needs the values of shapes, axes and pads."""

_MAX_DEPTH = 100  # protobuf's own limit
_LISTS = {AttributeProto.FLOATS_FIELD_NUMBER, AttributeProto.INTS_FIELD_NUMBER, AttributeProto.STRINGS_FIELD_NUMBER}


def without_weights(stream: BinaryIO, size: int, path: str, version: str, least: int = LEAST_TENSOR) -> bytes:
    """The model in a file, encoded, with a marker for the data of each tensor of at least `least` bytes."""
    marker_for = marker(path, version)

    def leave_on_disk(start: int, end: int) -> list[Piece] | None:
        kept: list[bytes] = []
        runs: list[list[int]] = []
        for number, kind, first, _, last in fields(stream, start, end):
            if number == TensorProto.EXTERNAL_DATA_FIELD_NUMBER or (number in DATA_FIELDS and kind != DELIMITED):
                return None  # its data is elsewhere, or in single numbers that are too slow to step over
            if number not in DATA_FIELDS and number != TensorProto.DATA_LOCATION_FIELD_NUMBER:
                kept.append(between(stream, first, last))
            elif runs and runs[-1][0] == number and runs[-1][2] == first:
                runs[-1][2] = last
            else:
                runs.append([number, first, last])
        return [b"".join([*kept, marker_for(runs)])] if runs else None

    editor = _Editor(stream, lambda start, end: end - start >= least, leave_on_disk)
    return b"".join(cast("list[bytes]", editor.model(size)))


def with_weights(encoded: bytes) -> list[Piece]:
    """An encoded model, with each marker replaced by the place of the data that it stands for."""
    mark = LEFT_ON_DISK.encode()

    def put_back(start: int, end: int) -> list[Piece]:
        tensor = TensorProto.FromString(encoded[start:end])
        numbered: list[tuple[int, Piece]] = [(extent.field, extent) for extent in take_marker(tensor)]
        rest = tensor.SerializeToString()
        numbered += [(number, rest[first:last]) for number, _, first, _, last in fields(BytesIO(rest), 0, len(rest))]
        return [piece for _, piece in sorted(numbered, key=lambda pair: pair[0])]  # the order that protobuf writes

    if mark not in encoded:
        return [encoded]
    editor = _Editor(BytesIO(encoded), lambda start, end: encoded.find(mark, start, end) >= 0, put_back)
    return editor.model(len(encoded))


def byte_count(pieces: Iterable[Piece]) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else piece.size for piece in pieces)


def blocks(pieces: Iterable[Piece]) -> Iterator[bytes]:
    for piece in pieces:
        yield from [piece] if isinstance(piece, bytes) else piece.blocks()


@cache
def _routes(descriptor: Any) -> dict[int, Any]:
    return {field.number: field for field in map(descriptor.fields_by_name.get, ROUTES[descriptor.name])}


@dataclass(frozen=True)
class _Editor:
    stream: BinaryIO
    wanted: Callable[[int, int], bool]
    """Whether the message between two positions can hold a tensor to edit."""
    tensor: Callable[[int, int], list[Piece] | None]
    """What takes the place of the tensor between two positions; None if it stays."""

    def model(self, size: int) -> list[Piece]:
        return self._message(ModelProto.DESCRIPTOR, 0, size, 0) or [between(self.stream, 0, size)]

    def _message(self, descriptor: Any, start: int, end: int, depth: int) -> list[Piece] | None:
        if depth > _MAX_DEPTH:
            raise DecodeError("past the greatest depth")
        if descriptor.name == "TensorProto":
            return self.tensor(start, end)
        routes = _routes(descriptor)
        lists = _LISTS if descriptor.name == "AttributeProto" else ()
        pieces: list[Piece] = []
        singles: set[int] = set()
        for number, kind, first, content, last in fields(self.stream, start, end):
            if number in lists:
                return None  # a list has a field for each of its entries, and no tensor
            if kind != DELIMITED or number not in routes:
                continue
            if routes[number].has_presence:
                if number in singles:
                    return None  # protobuf merges the two, which a marker would not survive
                singles.add(number)
            if self.wanted(content, last) and (
                inner := self._message(routes[number].message_type, content, last, depth + 1)
            ):
                pieces += [between(self.stream, start, first), header_of(number, byte_count(inner)), *inner]
                start = last
        return [*pieces, between(self.stream, start, end)] if pieces else None
