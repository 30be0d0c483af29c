"""What a rewrite builds with, and the tables in which rewrites are found."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError, as_attributes, without_trailing_gaps
from shapeinf.graph.schemas import find_schema
from shapeinf.values import Tensor

REWRITE_OPSET = 13
"""The opset in which rewrites are written. What they write is moved to the target in turn."""
END = 2**63 - 1


class Writer:
    def __init__(self, target: int, write: Callable[[Operation], Sequence[GraphValue]]) -> None:
        self.target = target
        self.write = write
        """Add an operation of any opset, and return its outputs."""

    def op(self, op_type: str, *inputs: GraphValue | float | None, **attributes: Any) -> GraphValue:
        """One node with one output. Python numbers take the type of the last wire."""
        like = next(operand for operand in reversed(inputs) if isinstance(operand, GraphValue))
        wires = [
            self.constant(operand, like.required_dtype()) if isinstance(operand, int | float) else operand
            for operand in inputs
        ]
        schema = find_schema("", op_type, REWRITE_OPSET)
        assert schema is not None
        bound = {name or "": wire.dtype for name, wire in zip(schema.input_types, wires, strict=False) if wire}
        output = Tensor(None, schema.output_dtype(0, bound))
        return self.write(
            Operation(op_type, REWRITE_OPSET, without_trailing_gaps(wires), as_attributes(attributes), [output])
        )[0]

    def constant(self, value: Any, dtype: int = TensorProto.INT64) -> GraphValue:
        """Numbers and tuples recur in every layer of a model, so their tensors are built once."""
        build = _repeated_constant if isinstance(value, Hashable) else _constant
        return self.write(build(value, dtype, self.target))[0]

    def cast(self, x: GraphValue, dtype: int) -> GraphValue:
        if x.dtype == dtype:
            return x
        output = Tensor(x.tensor.known_shape, dtype)
        return self.write(Operation("Cast", self.target, [x], as_attributes({"to": dtype}), [output]))[0]

    def slice(
        self, x: GraphValue, start: GraphValue | int, stop: GraphValue | int, axis: int = 0, step: int = 1
    ) -> GraphValue:
        """A bound that is a graph value has the shape [1]."""
        bounds = [bound if isinstance(bound, GraphValue) else self.constant([bound]) for bound in (start, stop, axis)]
        return self.op("Slice", x, *bounds, None if step == 1 else self.constant([step]))

    def length(self, x: GraphValue, axis: int) -> GraphValue:
        """The length of an axis, as a scalar."""
        return self.op("Gather", self.op("Shape", x), self.constant(axis))

    def unsqueeze(self, x: GraphValue, *axes: int) -> GraphValue:
        return self.op("Unsqueeze", x, self.constant(axes)) if axes else x

    def refusal(self, op: Operation, why: str) -> OpsetError:
        return OpsetError(f"{op.op_type} at opset {self.target} {why}")

    def refusing(self, op: Operation, name: str, *values: str) -> Operation:
        """The node, unless its attribute has one of these values."""
        if op[name] in values:
            raise self.refusal(op, f"has no {name}={op[name]}")
        return op


def _constant(value: Any, dtype: int, opset: int) -> Operation:
    with np.errstate(all="ignore"):  # a faulty model can put any number here
        array = np.asarray(value).astype(helper.tensor_dtype_to_np_dtype(dtype))
    return Operation(
        "Constant", opset, (), as_attributes({"value": numpy_helper.from_array(array)}), [Tensor.of(array)]
    )


_repeated_constant = lru_cache(maxsize=256)(_constant)

Rewritten: TypeAlias = Operation | GraphValue | Sequence[GraphValue]
"""The node as the other side writes it, or the values that stand for its outputs."""
Rewrite: TypeAlias = Callable[[Writer, Operation], Rewritten]

REWRITES: dict[Hashable, Rewrite] = {}


def down(version: int, *op_types: str) -> Callable[[Rewrite], Rewrite]:
    """Register how a node of the version that came with this opset is written in the version before."""
    return _registering([("down", op_type, version) for op_type in op_types])


def up(version: int, *op_types: str) -> Callable[[Rewrite], Rewrite]:
    """Register how a node of the version before this opset is written in the version that came with it."""
    return _registering([("up", op_type, version) for op_type in op_types])


def expansion(*op_types: str) -> Callable[[Rewrite], Rewrite]:
    """Register how an operator is written at an opset that lacks it."""
    return _registering([("expansion", op_type) for op_type in op_types])


def experimental(*op_types: str) -> Callable[[Rewrite], Rewrite]:
    """Register how an operator is written that onnx has no schema for at the node's own opset."""
    return _registering([("experimental", op_type) for op_type in op_types])


def retyping(*op_types: str) -> Callable[[Rewrite], Rewrite]:
    """Register how a node is written when the target's version does not take its element types."""
    return _registering([("retyping", op_type) for op_type in op_types])


def _registering(keys: Sequence[Hashable]) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        REWRITES.update(dict.fromkeys(keys, rewrite))
        return rewrite

    return register
