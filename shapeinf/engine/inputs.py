"""A model's inputs: a symbol for each dynamic dim, or the size that the caller pinned."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto, helper

from shapeinf.dims.expr import Source, Symbol
from shapeinf.dims.handle import DimensionHandle
from shapeinf.engine.state import Symbols
from shapeinf.engine.walk import stamped
from shapeinf.errors import MalformedModelError, SizeError
from shapeinf.input_names import FIRST_IR_WITH_DEFAULTS, DimNames, Shapes, fed_inputs
from shapeinf.values import NumpyArray, OptionalValue, Shape, Tensor, TensorSequence, Value, dtype_name


@dataclass(frozen=True)
class Conflict:
    """A request that contradicts a fixed dim of an input or, if there is no axis, its rank."""

    name: str
    axis: int | None
    declared: int
    requested: int | str

    @property
    def key(self) -> str:
        place = f"rank: {self.name}" if self.axis is None else f"axis: {self.name}[{self.axis}]"
        return f"{place} {self.declared} != {self.requested}"

    def __str__(self) -> str:
        if self.axis is None:
            return f"input '{self.name}' has rank {self.declared}, not {self.requested}"
        denial = "so it cannot be the dim" if isinstance(self.requested, str) else "not"
        return f"axis {self.axis} of input '{self.name}' is fixed at {self.declared}, {denial} {self.requested}"


@dataclass
class Inputs:
    names: DimNames
    values: dict[str, Value] = field(default_factory=dict)
    symbols: dict[str, Symbol] = field(default_factory=dict)
    """The dims that are still free."""
    pinned: dict[str, list[int]] = field(default_factory=dict)
    """The sizes given to each dynamic dim. More than one means that its name was contradicted."""
    conflicts: list[Conflict] = field(default_factory=list)
    optional: set[str] = field(default_factory=set)
    """The inputs whose stored defaults were not relied on."""


def read_inputs(
    graph: GraphProto, symbols: Symbols, shapes: Shapes, dims: Mapping[str, int], values: Mapping[str, Any]
) -> Inputs:
    by_name = {each.name: each for each in graph.input}
    if len(by_name) < len(graph.input):
        ((name, count),) = Counter(each.name for each in graph.input).most_common(1)
        raise MalformedModelError(f"{count} inputs are named '{name}'")
    for name in (*shapes, *values):
        if name not in by_name:
            known = ", ".join(each.name for each in fed_inputs(graph)) or "none"
            raise SizeError(f"the model has no input '{name}'; its inputs are: {known}")
    needed = {each.name for each in fed_inputs(graph)} | {*shapes, *values}
    declared = [each for each in by_name.values() if each.name in needed]
    inputs = Inputs(DimNames(declared))
    arrays = {name: _as_array(by_name[name], value) for name, value in values.items()}
    implied = {name: _shape_of_value(array, inputs.names.declared.get(name)) for name, array in arrays.items()}
    requested = {name: shape for name, shape in implied.items() if shape is not None} | dict(shapes)
    wanted = {name: _merged(inputs, name, shape) for name, shape in requested.items()}
    for name, size in dims.items():
        sizes = inputs.pinned.setdefault(inputs.names.resolve(name), [_checked_size(size, f"dim '{name}'")])
        if sizes != [size]:
            raise SizeError(
                f"dim '{name}' is given as {size}, but a shape makes it {next(s for s in sizes if s != size)}"
            )
    for each in declared:
        if each.name not in wanted and each.name not in inputs.names.declared:
            value = _value_of_type(each.type, each.name, symbols)
        else:
            shape = wanted.get(each.name, inputs.names.declared.get(each.name, []))
            value = Tensor(Shape(_handle(inputs, dim, symbols) for dim in shape), each.type.tensor_type.elem_type)
        if isinstance(value, Tensor):
            value.from_data = True
            value.values = _filled(each.name, arrays[each.name], value.shape) if each.name in arrays else None
            stamped(value, None, each.name)
        inputs.values[each.name] = value
    return inputs


def add_optional_inputs(inputs: Inputs, model: ModelProto, symbols: Symbols) -> None:
    """Take each input that has a default for data. Its dims are its own, as the default need not match the others."""
    for declared in model.graph.input if model.ir_version >= FIRST_IR_WITH_DEFAULTS else ():
        if declared.name not in inputs.values:
            value = inputs.values[declared.name] = _value_of_type(declared.type, declared.name, symbols)
            inputs.optional.add(declared.name)
            if isinstance(value, Tensor):
                stamped(value, None, declared.name)


def _checked_size(size: Any, what: str) -> int:
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or not 0 <= size < 2**63:
        raise SizeError(f"{what} must be a whole number from 0 up, not {size!r}")
    return int(size)


def _merged(inputs: Inputs, name: str, requested: Sequence[int | str | None]) -> list[int | str]:
    """An input's shape with the requested sizes, which also pin the dims that it shares with other inputs."""
    declared = inputs.names.declared.get(name)
    if declared is not None and len(declared) != len(requested):
        inputs.conflicts.append(Conflict(name, None, len(declared), len(requested)))
        return declared
    shape: list[int | str] = []
    for axis, wanted in enumerate(requested):
        own = inputs.names.new(f"{name}_{axis}") if declared is None else declared[axis]
        if wanted is None:
            shape.append(own)
        elif isinstance(wanted, str) and isinstance(own, int):
            inputs.conflicts.append(Conflict(name, axis, own, wanted))
            shape.append(own)
        elif isinstance(wanted, str):
            if wanted not in inputs.names.identifiers and wanted not in inputs.names.dynamic:
                inputs.names.identifiers[wanted] = inputs.names.new(wanted)
            shape.append(inputs.names.resolve(wanted))
        else:
            size = _checked_size(wanted, f"axis {axis} of '{name}'")
            if isinstance(own, str) and size not in inputs.pinned.setdefault(own, []):
                inputs.pinned[own].append(size)
            elif isinstance(own, int) and own != size:
                inputs.conflicts.append(Conflict(name, axis, own, size))
            shape.append(size if isinstance(own, str) else own)
    return shape


def _handle(inputs: Inputs, dim: int | str, symbols: Symbols) -> DimensionHandle:
    if isinstance(dim, int):
        return DimensionHandle(dim)
    if len(inputs.pinned.get(dim, ())) == 1:
        return DimensionHandle(inputs.pinned[dim][0])
    if dim not in inputs.symbols:
        inputs.symbols[dim] = symbols.input_dim(dim)
    return DimensionHandle(inputs.symbols[dim].expr)


def _value_of_type(proto: TypeProto, name: str, symbols: Symbols) -> Value:
    """An input that is not a plain tensor. What it leaves open counts as data."""
    if proto.HasField("optional_type"):
        content = _value_of_type(proto.optional_type.elem_type, name, symbols)
        present = symbols.dim(name, Source.DATA, 0, 1) >= 1
        return content if isinstance(content, OptionalValue) else OptionalValue(content, present)
    if proto.HasField("sequence_type"):
        element = _value_of_type(proto.sequence_type.elem_type, name, symbols)
        element = element if isinstance(element, Tensor) else Tensor(None)
        ragged = frozenset(axis for axis, dim in enumerate(element.known_shape or ()) if dim.constant is None)
        return TensorSequence(symbols.dim(name, Source.DATA), element, ragged)
    tensor = Tensor(None, proto.tensor_type.elem_type)
    tensor.from_data = True
    if proto.tensor_type.HasField("shape"):
        dims = proto.tensor_type.shape.dim
        tensor.known_shape = Shape(d.dim_value if d.dim_value > 0 else symbols.dim(name, Source.DATA) for d in dims)
    return tensor


def _as_array(declared: ValueInfoProto, value: Any) -> NumpyArray:
    dtype = declared.type.tensor_type.elem_type
    if dtype_name(dtype) is None:
        raise SizeError(f"input '{declared.name}' is not a tensor, so it cannot be given a value")
    try:
        given = np.asarray(value)
        with np.errstate(invalid="ignore"):
            array = given.astype(helper.tensor_dtype_to_np_dtype(dtype))
        if array.dtype.kind in "iub" and not np.array_equal(array, given):
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        raise SizeError(f"input '{declared.name}' holds {dtype_name(dtype)}, which {value!r} is not") from None
    return array


def _shape_of_value(array: NumpyArray, declared: list[int | str] | None) -> Sequence[int] | None:
    """The shape that a value implies, where the declared shape leaves that open."""
    if declared is None or (array.ndim == len(declared) and any(isinstance(dim, str) for dim in declared)):
        return array.shape
    return [array.size] if len(declared) == 1 and isinstance(declared[0], str) else None


def _filled(name: str, array: NumpyArray, shape: Shape) -> NumpyArray:
    if shape.static is None:
        raise SizeError(f"input '{name}' has the dynamic shape {shape}; give its shape along with its value")
    if array.size == 1:
        return np.broadcast_to(array.reshape(()), shape.static)
    if array.size != math.prod(shape.static):
        raise SizeError(f"input '{name}' has shape {shape}, which {array.size} values do not fill")
    return array.reshape(shape.static)
