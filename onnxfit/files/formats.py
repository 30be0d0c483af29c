"""From bytes to a model and back, in each of onnx's formats, or to the reason why that cannot be done."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

import onnx
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format
from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, serialization

from onnxfit.files.sameness import first_difference
from shapeinf.graph.storage import LFS_POINTER

BINARY = "protobuf"

EXPORT_FIRST = "export the model to ONNX first"
_OTHER_FILES = {
    rb"\Z": "it is empty",
    LFS_POINTER: "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"(\xef\xbb\xbf)?\s*<(?i:[!?]|html|head|body|error)": "it is an HTML or XML page, probably from a failed download",
    rb"PK\x03\x04": f"it is a zip archive, such as a PyTorch checkpoint; {EXPORT_FIRST}",
    rb"\x80[\x02-\x05]": f"it is a pickle, such as a PyTorch checkpoint; {EXPORT_FIRST}",
    rb'....\0\0\0\0\{"': f"it is a safetensors checkpoint; {EXPORT_FIRST}",
    rb".\0\0\0ORTM": "it is in onnxruntime's own .ort format; use the ONNX file that it was made from",
    rb"\x1f\x8b": "it is compressed with gzip; unpack it first",
}
_TOO_DEEP = "its graphs or types are nested deeper than protobuf allows"


class NotAModelError(ValueError):
    """The message is the cause, to follow the file's name."""


class LossyFormatError(ValueError):
    """The message says what the format would lose."""


def file_format(path: Path) -> str:
    return serialization.registry.get_format_from_file_extension(path.suffix.lower()) or BINARY


def other_kind_of_file(start: bytes) -> str | None:
    """What a file that is no model is instead, if its first bytes tell."""
    return next((cause for pattern, cause in _OTHER_FILES.items() if re.match(pattern, start, re.DOTALL)), None)


def undecodable(start: bytes, error: DecodeError | None) -> str:
    if "depth" in str(error).lower():
        return _TOO_DEEP
    if re.fullmatch(rb"(\xef\xbb\xbf)?[\s -~]+", start):
        return "it is text; a model in one of onnx's text formats needs the suffix .onnxtxt, .textproto or .json"
    return "it is truncated, or is not an ONNX model"


def from_text(data: bytes, form: str) -> bytes:
    """A model in a text format, encoded as the binary one, so that both meet the same guards."""
    try:
        text = data.decode("utf-8-sig")
        if form == "onnxtxt":  # onnx's serializer for it would print a warning
            return onnx.parser.parse_model(text).SerializeToString()
        return serialization.registry.get(form).deserialize_proto(text, ModelProto()).SerializeToString()
    except onnx.parser.ParseError as error:
        place, *_, reason = error.args[0].decode(errors="replace").splitlines()  # between them is the whole line
        raise _unparsable(form, f"{place} {reason}") from error
    except (text_format.ParseError, json_format.ParseError, ValueError, IndexError, RecursionError) as error:
        raise _unparsable(form, str(error)) from error


def to_text(model: ModelProto, form: str) -> bytes:
    """A model in a text format, if that reads back as the same model. onnx's printer drops what it cannot spell."""
    refusal = f"the {form} format cannot hold this model"
    try:
        text: bytes = serialization.registry.get(form).serialize_proto(model)
        encoded = from_text(text, form)
    except (ValueError, RuntimeError, DecodeError, json_format.Error) as error:
        usual = "4-bit and sparse tensors, or with a Constant's external data or quoted name"
        raise LossyFormatError(f"{refusal}: onnx cannot read its own text back, as happens with {usual}") from error
    if encoded != model.SerializeToString() and (place := first_difference(model, ModelProto.FromString(encoded))):
        raise LossyFormatError(f"{refusal}: it would lose or change {place}")
    return text


def _unparsable(form: str, reason: str) -> NotAModelError:
    if re.search("recursion depth|nesting depth", reason):
        return NotAModelError(_TOO_DEEP)
    return NotAModelError(f"it is not a model in the {form} format ({' '.join(reason.split())[:200]})")


def decoded(data: bytes) -> ModelProto:
    try:
        _strict_model().FromString(data)
    except DecodeError:
        if place := _text_that_is_not_utf8(ModelProto.FromString(data)):
            raise NotAModelError(f"{place} is not valid UTF-8") from None
    return ModelProto.FromString(data)


@cache
def _strict_model() -> type[Message]:
    """ModelProto under proto3's rules, which check text. Under its own, a name can turn out to be `bytes`."""
    schema = descriptor_pb2.FileDescriptorProto.FromString(ModelProto.DESCRIPTOR.file.serialized_pb)
    schema.syntax = "proto3"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(ModelProto.DESCRIPTOR.full_name))


def _text_that_is_not_utf8(message: Message, path: str = "") -> str | None:
    for field, value in message.ListFields():
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE):
            continue
        for index, item in enumerate([value] if field.has_presence else value):
            place = path + (field.name if field.has_presence else f"{field.name}[{index}]")
            if isinstance(item, bytes):
                return f"{place}, {repr(item[:60])[1:]},"
            if isinstance(item, Message) and (found := _text_that_is_not_utf8(item, f"{place}.")):
                return found
    return None
