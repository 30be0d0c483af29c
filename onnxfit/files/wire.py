"""Just enough of protobuf's wire format to step over a field without reading it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from google.protobuf.message import DecodeError

VARINT, DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_LONGEST_HEADER = 15

Field: TypeAlias = tuple[int, int, int, int, int]
"""A field's number and wire type, and where it starts, where its content starts and where it ends."""


def fields(stream: BinaryIO, start: int, end: int) -> Iterator[Field]:
    """The fields of the message between two positions. The caller may move in the stream between them."""
    while start < end:
        stream.seek(start)
        header = stream.read(_LONGEST_HEADER)
        if len(header) < 2:
            raise DecodeError("a field is cut short")
        tag, used = (header[0], 1) if header[0] < 0x80 else _varint(header, 0, 5)
        number, kind = tag >> 3, tag & 7
        if kind == DELIMITED:
            length, used = (header[1], 2) if used == 1 and header[1] < 0x80 else _varint(header, used, 5)
        elif kind == VARINT:
            length = _varint(header, used, 10)[1] - used
        elif kind in _FIXED_WIDTHS:
            length = _FIXED_WIDTHS[kind]
        else:
            raise DecodeError(f"wire type {kind} is not used in ONNX")
        stop = start + used + length
        if stop > end or not 0 < number < 2**29:
            raise DecodeError("a field has no valid number, or runs past the end of its message")
        yield number, kind, start, start + used, stop
        start = stop


def _varint(data: bytes, position: int, longest: int) -> tuple[int, int]:
    value = shift = 0
    for byte in data[position : position + longest]:
        value |= (byte & 0x7F) << shift
        position += 1
        if byte < 0x80:
            return value, position
        shift += 7
    raise DecodeError("a number does not end")


def header_of(number: int, length: int) -> bytes:
    """What precedes the content of a delimited field."""
    encoded = bytearray()
    for value in (number << 3 | DELIMITED, length):
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def between(stream: BinaryIO, start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(end - start)
