"""`as_strided`, which reads a tensor's storage. The exporter takes every tensor for the whole of a contiguous one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18
from torch.fx.experimental.symbolic_shapes import statically_known_true

_op: Any = opset18
_ARITHMETIC = {"Add": "Add", "Mul": "Mul", "Max": "Max", "Min": "Min", "FloorDiv": "Div", "Mod": "Mod"}


def strides_table() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    return {
        aten.as_strided.default: _as_strided,
        aten.as_strided_scatter.default: _as_strided_scatter,
        aten.sym_stride.int: lambda x, dim: _computed(_traced(x).stride(dim), x.graph),
        aten.sym_storage_offset.default: lambda x: _computed(_traced(x).storage_offset(), x.graph),
    }


def _as_strided(x, size, stride, storage_offset=None):  # type: ignore[no-untyped-def]  # annotations would be read as ONNX types
    view = _traced(x)
    if _reads_itself(view, list(map(_traced, size)), list(map(_traced, stride)), _offset(x, storage_offset)):
        return _op.Identity(x)
    return _op.Gather(_storage(x), _positions(x, size, stride, storage_offset))


def _as_strided_scatter(x, source, size, stride, storage_offset=None):  # type: ignore[no-untyped-def]
    positions = _op.Reshape(_positions(x, size, stride, storage_offset), [-1])
    storage = _op.ScatterElements(_storage(x), positions, _op.Reshape(source, [-1]))
    view = _traced(x)
    own_size, own_stride = ([_computed(n, x.graph) for n in numbers] for numbers in (view.shape, view.stride()))
    return _op.Gather(storage, _positions(x, own_size, own_stride, None))


def _storage(x: ir.Value) -> Any:
    base = _base(_node(x))
    return _op.Reshape(_op.Transpose(_values(x.graph)[base.name], perm=_storage_order(base.meta["val"])), [-1])


def _positions(x: ir.Value, size: Sequence[Any], stride: Sequence[Any], storage_offset: Any) -> Any:
    """Where in `_storage(x)` each element of the view lies."""
    start = _offset(x, storage_offset) - _base(_node(x)).meta["val"].storage_offset()
    if statically_known_true(start < 0):
        raise NotImplementedError("as_strided reads memory that lies before its tensor")
    positions = _computed(start, x.graph)
    for length, step in zip(size, stride, strict=True):
        positions = _op.Add(_op.Unsqueeze(positions, [-1]), _op.Mul(_op.Range(0, length, 1), step))
    return positions


def _offset(x: ir.Value, storage_offset: Any) -> Any:
    return _traced(x).storage_offset() if storage_offset is None else _traced(storage_offset)


def _reads_itself(view: torch.Tensor, size: Sequence[Any], stride: Sequence[Any], offset: Any) -> bool:
    """As in torchvision's resize, which only gives a batch of one another stride."""
    if len(size) != view.ndim:
        return False
    steps = [(step, view.stride(axis)) for axis, step in enumerate(stride) if not _same(size[axis], 1)]
    return all(_same(*pair) for pair in [(offset, view.storage_offset()), *zip(size, view.shape, strict=True), *steps])


def _base(node: torch.fx.Node) -> torch.fx.Node:
    """The tensor whose memory `node` is a view of."""
    call: Any = node.args[0] if node.target is operator.getitem else node
    if getattr(call.target, "is_view", False) and call.args[0].meta["val"].dtype == node.meta["val"].dtype:
        return _base(call.args[0])
    return node


def _storage_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the longest stride to the shortest."""
    order = [axis for axis, length in enumerate(tensor.shape) if _same(length, 1)]
    step: Any = 1
    while len(order) < tensor.ndim:
        following = (axis for axis in range(tensor.ndim) if axis not in order and _same(tensor.stride(axis), step))
        if (axis := next(following, None)) is None:
            raise NotImplementedError("as_strided reads a tensor with gaps in its memory; make the example contiguous")
        order.insert(0, axis)
        step = step * tensor.shape[axis]
    return order


def _same(a: Any, b: Any) -> bool:
    """PyTorch writes a stride with max(1, length), which is the length in any tensor that has elements."""
    difference = a - b
    if isinstance(difference, int):
        return difference == 0
    plain = difference.node.expr.replace(
        lambda term: type(term).__name__ == "Max" and len(term.args) == 2 and term.args[0] == 1,
        lambda term: term.args[1],
    )
    return bool(plain.expand() == 0)


def _computed(number: Any, graph: Any) -> Any:
    """A stride or an offset, from the shapes of the values in `graph`."""
    if isinstance(number, torch.SymInt):
        number = number.node.expr
    if isinstance(number, int) or number.is_Integer:
        return _op.Constant(value_int=int(number))
    for value in _values(graph).values():
        if str(number) in (dims := [str(dim) for dim in value.shape or ()]):
            return _op.Gather(_op.Shape(value), dims.index(str(number)))
    if number.is_Pow:
        return reduce(_op.Mul, [_computed(number.base, graph)] * int(number.exp))
    if op_type := _ARITHMETIC.get(type(number).__name__):
        return reduce(getattr(_op, op_type), [_computed(term, graph) for term in number.args])
    raise NotImplementedError("a stride does not follow from the sizes of the inputs; make the example contiguous")


def _values(graph: Any) -> dict[str | None, ir.Value]:
    """The exporter names each value after its node in the traced program."""
    return {value.name: value for value in (*graph.inputs, *(output for node in graph for output in node.outputs))}


def _node(value: ir.Value) -> Any:
    program = (value.producer() or value).meta["node"].graph
    return next(node for node in program.nodes if node.name == value.name)


def _traced(argument: Any) -> Any:
    return _node(argument).meta["val"] if isinstance(argument, ir.Value) else argument
