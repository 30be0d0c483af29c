"""Writing a small graph as array arithmetic. What is constant is computed on the spot.

One piece of code thus serves static shapes, where it leaves a table, and dynamic ones, where it leaves nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import NodeProto, TensorProto, helper
from typing_extensions import Self

from converter.errors import InvalidCallError
from converter.graph.folding import FOLDS

_AXES_ARE_INPUT_FROM = {"Unsqueeze": 13, "Squeeze": 13, "ReduceSum": 13, "ReduceMax": 18, "ReduceMean": 18}
_LONGEST_TABLE = 2**26
"""Index tables for a longer axis would not fit in an ONNX file."""
_FILLS = ("ConstantOfShape", "Expand", "Tile")
"""These stay nodes, as their results would take more room."""

Like: TypeAlias = "Array | float | Sequence[float] | NDArray[Any]"
A = TypeVar("A", bound="Array")


class Array:
    """A tensor of the graph being built. Python numbers take its type. Integer `/` is for positive numbers."""

    def __init__(
        self, builder: Builder[Any], dtype: DTypeLike, name: str = "", value: NDArray[Any] | None = None
    ) -> None:
        self.builder: Builder[Self] = builder
        self.dtype, self.name, self.value = np.dtype(dtype), name, value

    def _with(self, op_type: str, other: Like, dtype: DTypeLike | None = None) -> Self:
        return self.builder.op(op_type, self, self._like(other), dtype=dtype)

    def _like(self, other: Like) -> Self:
        return self.builder.array(other, self.dtype)

    def __add__(self, other: Like) -> Self:
        return self if isinstance(other, int | float) and other == 0 else self._with("Add", other)

    def __sub__(self, other: Like) -> Self:
        return self if isinstance(other, int | float) and other == 0 else self._with("Sub", other)

    def __mul__(self, other: Like) -> Self:
        return self if isinstance(other, int | float) and other == 1 else self._with("Mul", other)

    def __truediv__(self, other: Like) -> Self:
        return self if isinstance(other, int | float) and other == 1 else self._with("Div", other)

    def __mod__(self, other: Like) -> Self:
        return self._with("Mod", other)

    def __rsub__(self, other: float) -> Self:
        return self._like(other) - self

    def __rtruediv__(self, other: float) -> Self:
        return self._like(other) / self

    def __neg__(self) -> Self:
        return self.builder.op("Neg", self)

    def __abs__(self) -> Self:
        return self.builder.op("Abs", self)

    def __lt__(self, other: Like) -> Self:
        return self._with("Less", other, bool)

    def __gt__(self, other: Like) -> Self:
        return self._like(other) < self

    def __and__(self, other: Array) -> Self:
        return self._with("And", other)

    def __or__(self, other: Array) -> Self:
        return self._with("Or", other)

    def __invert__(self) -> Self:
        return self.builder.op("Not", self)

    def equals(self, other: Like) -> Self:
        return self._with("Equal", other, bool)

    def minimum(self, other: Like) -> Self:
        return self._with("Min", other) if self._has_extremes else (self < other).choose(self, other)

    def maximum(self, other: Like) -> Self:
        return self._with("Max", other) if self._has_extremes else (self > other).choose(self, other)

    @property
    def _has_extremes(self) -> bool:
        return self.dtype.kind == "f" or self.builder.opset >= 12

    def clip(self, low: Like, high: Like) -> Self:
        return self.maximum(low).minimum(high)

    def floor(self) -> Self:
        return self.builder.op("Floor", self)

    def choose(self, then: Like, otherwise: Like) -> Self:
        """`then` where this is true. At least one of the two must be an Array."""
        dtype = next(side.dtype for side in (then, otherwise) if isinstance(side, Array))
        first, second = self.builder.array(then, dtype), self.builder.array(otherwise, dtype)
        if self.value is not None and not self.value.ndim:
            return first if self.value else second
        return self.builder.op("Where", self, first, second, dtype=dtype)

    def to(self, dtype: DTypeLike) -> Self:
        if self.dtype == np.dtype(dtype):
            return self
        return self.builder.op("Cast", self, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def take(self, index: Like, axis: int = 0) -> Self:
        return self.builder.op("Gather", self, self.builder.array(index, np.int64), axis=axis)

    def length(self, axis: int) -> Self:
        if self.value is not None:
            return self.builder.array(self.value.shape[axis], np.int64)
        return self.builder.op("Shape", self, dtype=np.int64).take(axis)

    def lengths(self, axes: range, rank: int) -> Self:
        """A part of its shape."""
        if len(axes) == rank or self.builder.opset < 15:
            shape = self.builder.op("Shape", self, dtype=np.int64)
            return shape if len(axes) == rank else shape.take(list(axes))
        return self.builder.op("Shape", self, dtype=np.int64, start=axes.start, end=axes.stop)

    def unsqueeze(self, *axes: int) -> Self:
        return self.along("Unsqueeze", axes) if axes else self

    def sum(self, axis: int, keepdims: bool = False) -> Self:
        return self.along("ReduceSum", [axis], keepdims=int(keepdims))

    def along(self, op_type: str, axes: Iterable[int], **attributes: Any) -> Self:
        """An operator whose axes are an attribute or an input, depending on the opset."""
        if self.builder.opset < _AXES_ARE_INPUT_FROM[op_type]:
            return self.builder.op(op_type, self, axes=list(axes), **attributes)
        return self.builder.op(op_type, self, self.builder.array(list(axes), np.int64), **attributes)

    def transpose(self, order: Iterable[int]) -> Self:
        perm = list(order)
        return self if perm == sorted(perm) else self.builder.op("Transpose", self, perm=perm)

    def reshape(self, *lengths: Array | int) -> Self:
        """A length may be 0. Before opset 14, only on an axis that was empty already."""
        shape = self.builder.vector(lengths)
        if self.builder.opset >= 14 and (shape.value is None or not shape.value.all()):
            return self.builder.op("Reshape", self, shape, allowzero=1)
        # Without the Abs, onnxruntime's optimiser writes one length as -1, which an empty batch leaves undecided.
        return self.builder.op("Reshape", self, shape if shape.value is not None else abs(shape))


class Builder(Generic[A]):
    """Collects new nodes in an onnx-graphsurgeon graph. Equal ones are made once."""

    def __init__(self, opset: int, new_name: Callable[[str], str], array_type: type[A]) -> None:
        self.opset, self._new_name, self._array_type = opset, new_name, array_type
        self._nodes: list[Any] = []
        self._variables: dict[str, Any] = {}
        self._made: dict[tuple[Hashable, ...], list[str]] = {}
        """The names of the results so far, by what computes them."""

    def array(self, value: Like, dtype: DTypeLike) -> A:
        if isinstance(value, Array):
            assert isinstance(value, self._array_type)
            return value
        return self._array_type(self, dtype, value=np.asarray(value).astype(dtype))

    def named(self, name: str, dtype: int) -> A:
        """A tensor that the graph has already, with its ONNX type."""
        return self._array_type(self, helper.tensor_dtype_to_np_dtype(dtype or TensorProto.FLOAT), name)

    def vector(self, scalars: Iterable[Array | float], dtype: DTypeLike = np.int64) -> A:
        return self.op("Concat", *(self.array(scalar, dtype).unsqueeze(0) for scalar in scalars), axis=0)

    def joined(self, vectors: Sequence[A]) -> A:
        return vectors[0] if len(vectors) == 1 else self.op("Concat", *vectors, axis=0)

    def positions(self, count: Array | int, dtype: DTypeLike) -> A:
        """0, 1, ..., count - 1."""
        start, end, step = (self.array(number, np.int64) for number in (0, count, 1))
        if end.value is not None and end.value > _LONGEST_TABLE:
            raise InvalidCallError(f"an axis of fixed length {end.value} is too long; the limit is {_LONGEST_TABLE}")
        return self.op("Range", start, end, step).to(dtype)

    def all(self, tests: Iterable[A]) -> A:
        return reduce(lambda first, second: first & second, tests)

    def op(self, op_type: str, *inputs: Array | None, dtype: DTypeLike | None = None, **attributes: Any) -> A:
        """One node. Its output has the type of its first input unless `dtype` says otherwise."""
        given = [array for array in inputs if array is not None]
        dtype = given[0].dtype if dtype is None else dtype
        if op_type in FOLDS and op_type not in _FILLS and all(array.value is not None for array in given):
            with np.errstate(all="ignore"):
                return self.array(FOLDS[op_type](*(array and array.value for array in inputs), **attributes), dtype)
        return self.ops(op_type, inputs, [dtype], **attributes)[0]

    def ops(
        self, op_type: str, inputs: Sequence[Array | None], dtypes: Sequence[DTypeLike], **attributes: Any
    ) -> list[A]:
        """One node with an output of each of these types."""
        names = ["" if array is None else self.name_of(array) for array in inputs]
        while names and not names[-1]:
            names.pop()
        key = (op_type, len(dtypes), *names, repr(attributes))
        if key not in self._made:
            self._made[key] = self._add(op_type, names, attributes, len(dtypes))
        return [self._array_type(self, dtype, name) for dtype, name in zip(dtypes, self._made[key], strict=True)]

    def branch(self, test: A, then: Callable[[], A], otherwise: Callable[[], A]) -> A:
        """`then() if test else otherwise()`, decided at run time if it must be."""
        if test.value is not None:
            return then() if test.value else otherwise()
        graphs, outer = {}, (self._nodes, self._made)
        for name, build in (("then_branch", then), ("else_branch", otherwise)):
            self._start_subgraph(outer[1])
            result = self._as_last(build())
            self._variable(result.name).dtype = result.dtype
            graphs[name] = self._graph([result], self._new_name(name))
        self._nodes, self._made = outer
        return self._array_type(self, result.dtype, self._add("If", [test.name], graphs)[0])

    def stacked(self, count: A, build: Callable[[A], A]) -> A:
        """`build(0)` to `build(count - 1)` on a new first axis, by a Loop. What they share is computed before it."""
        counter, flag = self.named(self._new_name("trip"), TensorProto.INT64), self._new_name("goes_on")
        outer = self._nodes, self._made
        self._start_subgraph(self._made)
        result = self._as_last(build(counter))
        (goes_on,) = self._add("Identity", [flag], {})
        written, (self._nodes, self._made) = self._nodes, outer
        constants = {node.outputs[0].name: node.attrs["value"].values for node in written if node.op == "Constant"}
        varying, body = {counter.name, flag}, []
        for node in written:
            if node.op == "Constant":
                body.append(node)
            elif varying.intersection(tensor.name for tensor in node.inputs):
                varying.update(tensor.name for tensor in node.outputs)
                body.append(node)
            else:
                for place, tensor in enumerate(node.inputs):
                    if (value := constants.get(tensor.name)) is not None:
                        node.inputs[place] = self._variable(self.name_of(self.array(value, value.dtype)))
                self._nodes.append(node)
        for name, dtype in ((counter.name, np.int64), (flag, bool), (goes_on, bool)):
            self._variable(name).dtype, self._variable(name).shape = np.dtype(dtype), ()
        self._variable(result.name).dtype = result.dtype
        inputs, outputs = ([*map(self._variable, names)] for names in ((counter.name, flag), (goes_on, result.name)))
        graph = self._gs.Graph(body, inputs, outputs, name=self._new_name("body"), opset=self.opset).cleanup()
        limits = [self.name_of(count), self.name_of(self.array(True, bool))]
        return self._array_type(self, result.dtype, self._add("Loop", limits, {"body": graph})[0])

    def name_last(self, name: str) -> None:
        """Name the newest node, for the sake of the error that a runtime gives there."""
        self._nodes[-1].name = name

    def name_of(self, array: Array) -> str:
        if array.value is None:
            return array.name
        key = ("Constant", array.dtype, array.value.shape, array.value.tobytes())
        if key not in self._made:
            self._made[key] = self._add("Constant", [], {"value": self._gs.Constant("", array.value)})
        return self._made[key][0]

    def steps_to(self, arrays: Iterable[Array], counted: set[str] | frozenset[str] = frozenset()) -> set[str]:
        """The names of the nodes, Constants aside, that the arrays need beyond those that are `counted`."""
        found, pending = set(), [self._variables[array.name] for array in arrays if array.name in self._variables]
        while pending:
            for node in pending.pop().inputs:
                if node.op != "Constant" and node.name not in found and node.name not in counted:
                    found.add(node.name)
                    pending += node.inputs
        return found

    def nodes_for(self, arrays: Sequence[Array]) -> list[NodeProto]:
        """The nodes that the arrays need, in the order in which they were made. This ends the builder's work."""
        if not any(name in self._variables for name in list(map(self.name_of, arrays))):
            return []
        return list(self._gs.export_onnx(self._graph(arrays, "fragment"), do_type_check=False).graph.node)

    def finish(self, result: A, output: str) -> list[NodeProto]:
        """The nodes that `result` needs, the last of which writes it to `output`."""
        nodes = self.nodes_for([self._as_last(result)])
        nodes[-1].output[0] = output
        return nodes

    @cached_property
    def _gs(self) -> Any:
        import onnx_graphsurgeon  # a builder that only computes numbers, as for `lint`, does not pay for the import

        return onnx_graphsurgeon

    def _start_subgraph(self, outside: dict[tuple[Hashable, ...], list[str]]) -> None:
        # onnx's checker takes a constant from outside a subgraph for an empty one, so each has its own.
        self._nodes, self._made = [], {key: made for key, made in outside.items() if key[0] != "Constant"}

    def _as_last(self, result: A) -> A:
        name = self.name_of(result)
        if not self._nodes or name != self._nodes[-1].outputs[0].name:
            (name,) = self._add("Identity", [name], {})
        return self._array_type(self, result.dtype, name)

    def _graph(self, results: Sequence[Array], name: str) -> Any:
        outputs = [self._variable(output) for output in dict.fromkeys(map(self.name_of, results))]
        graph = self._gs.Graph(self._nodes, [], outputs, name=name, opset=self.opset)
        return graph.cleanup(recurse_subgraphs=False)

    def _variable(self, name: str) -> Any:
        if name not in self._variables:
            self._variables[name] = self._gs.Variable(name)
        return self._variables[name]

    def _add(self, op_type: str, inputs: list[str], attributes: dict[str, Any], count: int = 1) -> list[str]:
        name, outputs = self._new_name(op_type), [self._new_name(f"{op_type}_output") for _ in range(count)]
        tensors = ([*map(self._variable, names)] for names in (inputs, outputs))
        self._nodes.append(self._gs.Node(op_type, name, attributes, *tensors))
        return outputs
