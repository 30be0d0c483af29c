"""What two models declare of their inputs and outputs. Callers know those by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from onnx import ModelProto, TypeProto, ValueInfoProto

from onnxfit.analysis.wording import declared_text
from onnxfit.diffing.differences import Difference, Impact
from shapeinf.input_names import FIRST_IR_WITH_DEFAULTS, fed_inputs
from shapeinf.values import dtype_name

Declarations = Mapping[str, ValueInfoProto]


class Interface:
    def __init__(self, model: ModelProto) -> None:
        graph, fed = model.graph, fed_inputs(model.graph)
        self.inputs = {
            value.name: value for value in (graph.input if model.ir_version >= FIRST_IR_WITH_DEFAULTS else fed)
        }
        self.outputs = {value.name: value for value in graph.output}
        self.required = {value.name for value in fed if not value.type.HasField("optional_type")}
        self.with_defaults = self.inputs.keys() - {value.name for value in fed}

    def takes_inputs_of(self, other: Interface) -> bool:
        """Whether the inputs that the other needs are all inputs here, and enough."""
        return self.required <= other.required <= self.inputs.keys()


def interface_differences(old: Interface, new: Interface) -> Iterator[Difference]:
    yield from _by_name("input", old.inputs, new.inputs, new.required)
    for name, before in old.inputs.items():
        if (after := new.inputs.get(name)) is None:
            continue
        if name in new.required - old.required:
            yield Difference(Impact.BREAKING, "input-required", f"input '{name}' was optional, and is now required")
        elif name in old.required - new.required:
            yield Difference(Impact.NOTE, "input-optional", f"input '{name}' is now optional")
        # Inference has no input dims for these, so only their declarations speak for them.
        was, now = _content(before.type), _content(after.type)
        if (name in old.with_defaults or not before.type.HasField("tensor_type")) and _is_narrower(now, was):
            # onnxruntime does not hold a sequence's elements to their declared shape.
            impact = Impact.UNKNOWN if "sequence" in _type_text(before.type) else Impact.BREAKING
            message = f"input '{name}' took {declared_text(was)}, and now takes {declared_text(now)}"
            yield Difference(impact, "input-narrowed", message)
    yield from _by_name("output", old.outputs, new.outputs, set())


def _by_name(role: str, old: Declarations, new: Declarations, required: set[str]) -> Iterator[Difference]:
    renamed = {before: after for before, after in zip(old, new, strict=False) if before not in new and after not in old}
    for name, value in old.items():
        if name in renamed:
            yield Difference(Impact.BREAKING, f"{role}-renamed", f"{role} '{name}' is now named '{renamed[name]}'")
        elif name not in new:
            yield Difference(Impact.BREAKING, f"{role}-gone", f"{role} '{name}' is gone")
        elif (before := _type_text(value.type)) != (after := _type_text(new[name].type)):
            # onnxruntime works out the type of an output that declares none.
            impact = Impact.UNKNOWN if "?" in (before, after) else Impact.BREAKING
            yield Difference(impact, f"{role}-retyped", f"{role} '{name}' was {before}, and is now {after}")
    for name in (name for name in new if name not in old and name not in renamed.values()):
        if name in required:
            yield Difference(Impact.BREAKING, f"{role}-required", f"{role} '{name}' is new, and required")
        else:
            yield Difference(Impact.NOTE, f"{role}-added", f"{role} '{name}' is new")
    if any(name in new and name != successor for name, successor in zip_longest(old, new)):
        message = f"the {role}s have other positions, which matters to code that does not go by their names"
        yield Difference(Impact.NOTE, f"{role}s-moved", message)


def _type_text(proto: TypeProto) -> str:
    match proto.WhichOneof("value"):
        case "sequence_type":
            return f"a sequence of {_type_text(proto.sequence_type.elem_type)}"
        case "optional_type":
            return f"optional {_type_text(proto.optional_type.elem_type)}"
        case "map_type":
            return f"a map from {dtype_name(proto.map_type.key_type)} to {_type_text(proto.map_type.value_type)}"
        case "sparse_tensor_type":
            return f"sparse {dtype_name(proto.sparse_tensor_type.elem_type)}"
    return dtype_name(proto.tensor_type.elem_type) or "?"


def _content(proto: TypeProto) -> ValueInfoProto:
    """The tensor, inside any sequence or optional."""
    kind = proto.WhichOneof("value")
    is_nested = kind in ("sequence_type", "optional_type")
    return _content(getattr(proto, kind).elem_type) if kind and is_nested else ValueInfoProto(type=proto)


def _is_narrower(after: ValueInfoProto, before: ValueInfoProto) -> bool:
    old, new = before.type.tensor_type, after.type.tensor_type
    if not (old.HasField("shape") and new.HasField("shape")):
        return new.HasField("shape")
    return len(old.shape.dim) != len(new.shape.dim) or any(
        0 < now.dim_value != was.dim_value for was, now in zip(old.shape.dim, new.shape.dim, strict=True)
    )
