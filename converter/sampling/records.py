"""The call that an expansion stands for, stored as JSON on its last node.

A record holds no value's name, as tools change those. It finds its operands by where the nodes read them, and is
believed only while the nodes, the operands' shapes and the record itself are as they were.
"""

from __future__ import annotations

import enum
import hashlib
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, get_args

from onnx import GraphProto, NodeProto

from converter.errors import InvalidCallError, UnreadableError
from converter.graph.fingerprint import Fingerprint, Source, fingerprint, sources_in
from converter.sampling.calls import Call, OperatorCall
from converter.sampling.operands import Computed, Operand
from shapeinf.dims.expr import Size
from shapeinf.dims.handle import DimensionHandle
from shapeinf.dims.printing import show
from shapeinf.sites import Body, Site

KEY = "onnxfit.expansion"
FORMAT = 1
_CALLS = {call.function: call for call in get_args(Call) if call is not OperatorCall}


@dataclass(frozen=True)
class RecordedCall:
    call: Call
    nodes: Fingerprint

    def is_written_as(self, nodes: Sequence[NodeProto]) -> bool:
        found = _fingerprint_of(nodes)
        return found is not None and found.digest == self.nodes.digest

    def steps(self, last: Site) -> list[Site]:
        """The nodes before the last one that serve nothing else."""
        inner = set(self.nodes.reads) - {operand.name for operand in _operands(self.call)} - {*last.body.output_names}
        own = {last}
        for site in reversed(last.body.sites):
            if all(name in inner and own.issuperset(last.body.users(name)) for name in site.node.outputs):
                own.add(site)
        return list(own - {last})


def record_call(call: Call, nodes: Sequence[NodeProto]) -> None:
    """Nothing is stored if the nodes leave an operand unread, as it could not be found again."""
    found = _fingerprint_of(nodes)
    operands = {operand.name: operand for operand in _operands(call)}
    if found is None or not operands.keys() <= set(found.reads):
        return

    def encoded(value: Any) -> Any:
        if isinstance(value, Computed):
            return {**encoded(value.tensor), "length" if value.is_length else "element": value.index}
        return {"read": found.reads.index(value.name)} if isinstance(value, Operand) else value.item()

    arguments = {field.name: value for field in fields(call) if (value := getattr(call, field.name)) != field.default}
    record = {
        "format": FORMAT,
        "function": call.function,
        "arguments": json.loads(json.dumps(arguments, default=encoded)),
        "dtype": call.input.dtype.name,
        "sizes": list(map(show, _sizes(call))),
        "reads": len(found.reads),
    }
    text = json.dumps({**record, "digest": _digest(record, found)}, separators=(",", ":"))
    nodes[-1].metadata_props.add(key=KEY, value=text)


def recorded_call(site: Site) -> RecordedCall | None:
    """None unless the node ends an expansion that still is what was recorded."""
    text = next((entry.value for entry in site.node.proto.metadata_props if entry.key == KEY), None)
    try:
        return _read(site, json.loads(text)) if text else None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, InvalidCallError, UnreadableError):
        return None  # The nodes say all that is needed to run the model.


def _read(site: Site, record: dict[str, Any]) -> RecordedCall | None:
    digest, kind = record.pop("digest"), _CALLS[record["function"]]
    entries = (entry for value in record["arguments"].values() for entry in _entries(value))
    edges = {entry["read"] for entry in entries if isinstance(entry, dict)}
    found = fingerprint(site.node.proto, partial(_source, site.body), lambda place, _: place in edges, record["reads"])
    if record["format"] != FORMAT or found is None or digest != _digest(record, found):
        return None

    def decoded(value: Any) -> Any:
        if isinstance(value, dict):
            return _argument(site.body, found.reads[value["read"]], value)
        return tuple(map(decoded, value)) if isinstance(value, list) else value

    enums = {field.name: type(field.default) for field in fields(kind) if isinstance(field.default, enum.Enum)}
    call = kind(**{name: enums.get(name, decoded)(value) for name, value in record["arguments"].items()})
    is_same = call.input.dtype.name == record["dtype"] and _still_hold(record["sizes"], list(_sizes(call)))
    return RecordedCall(call, found) if is_same else None


def _argument(body: Body, name: str, stored: dict[str, int]) -> Operand | Computed:
    if (tensor := body.tensor(name)) is None or tensor.known_shape is None:
        raise UnreadableError(f"the rank of '{name}' is not known")
    operand = Operand.of(name, tensor.dtype, tuple(dim.size for dim in tensor.known_shape))
    if (axis := stored.get("length")) is not None:
        return Computed(operand, axis, operand.shape[axis], is_length=True)
    if (index := stored.get("element")) is not None:
        if not isinstance(element := tensor.symbolic_elements[index], DimensionHandle):
            raise UnreadableError(f"'{name}' holds no sizes")
        return Computed(operand, index, element.size)
    return operand


def _still_hold(written: Sequence[str], sizes: Sequence[Size]) -> bool:
    """A lowering relies on what it knows of sizes. Only a free dim may have changed, and then everywhere alike."""
    free: dict[str, Size] = {}
    return all(
        free.setdefault(text, size) == size if text.isidentifier() else text == show(size)
        for text, size in zip(written, sizes, strict=True)
    )


def _fingerprint_of(nodes: Sequence[NodeProto]) -> Fingerprint | None:
    sources = sources_in(nodes)
    return fingerprint(nodes[-1], sources.get, lambda _, name: name not in sources, sys.maxsize)


def _digest(record: dict[str, Any], nodes: Fingerprint) -> str:
    return hashlib.sha256(json.dumps([record, nodes.digest], sort_keys=True).encode()).hexdigest()[:16]


def _source(body: Body, name: str) -> Source | None:
    if producer := body.producer(name):
        return producer.node.proto
    if not body.defines(name):
        return _source(body.outer, name) if body.outer else None
    if not isinstance(body.proto, GraphProto) or any(declared.name == name for declared in body.proto.input):
        return None
    return next((tensor for tensor in body.proto.initializer if tensor.name == name), None)


def _entries(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else [value]


def _values(call: Call) -> Iterator[Any]:
    return (entry for field in fields(call) for entry in _entries(getattr(call, field.name)))


def _operands(call: Call) -> Iterator[Operand]:
    tensors = (value.tensor if isinstance(value, Computed) else value for value in _values(call))
    return (tensor for tensor in tensors if isinstance(tensor, Operand))


def _sizes(call: Call) -> Iterator[Size]:
    for value in _values(call):
        if isinstance(value, Operand):
            yield from value.shape
        elif isinstance(value, Computed):
            yield value.size
