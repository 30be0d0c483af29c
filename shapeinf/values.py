"""What is known about the values in a graph: tensors, sequences and optionals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from shapeinf.dims.expr import FROM_DATA, sources_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.handle import Dim, DimensionHandle, Origin, product

NumpyArray: TypeAlias = NDArray[Any]

INDEX_TYPES = frozenset({TensorProto.INT32, TensorProto.INT64})
FLOAT_BITS: dict[int, int] = {TensorProto.FLOAT16: 16, TensorProto.FLOAT: 32, TensorProto.DOUBLE: 64}
SYMBOLIC_TYPES = frozenset({*INDEX_TYPES, *FLOAT_BITS, TensorProto.BOOL})
"""The types whose elements can be expressions."""
_OBJECT = np.dtype(object)


class UnknownInput(Exception):
    """A rule needs what an earlier node could not give. That node has been reported already."""


class Shape(tuple[DimensionHandle, ...]):
    __slots__ = ()

    def __new__(cls, dims: Iterable[Dim] = ()) -> Shape:
        if isinstance(dims, Shape):
            return dims
        return tuple.__new__(cls, [dim if isinstance(dim, DimensionHandle) else DimensionHandle(dim) for dim in dims])

    def replace(self, axis: int, *dims: Dim) -> Shape:
        """The shape with any number of dims in place of one axis."""
        axis = range(len(self))[axis]
        return Shape([*self[:axis], *dims, *self[axis + 1 :]])

    @property
    def element_count(self) -> DimensionHandle:
        return product(self)

    @property
    def static(self) -> tuple[int, ...] | None:
        sizes = [dim.size for dim in self if isinstance(dim.size, int)]
        return tuple(sizes) if len(sizes) == len(self) else None

    def holds_at_most(self, count: int) -> bool:
        """Whether the shape is static and this small, counting an empty axis as 1."""
        for dim in self:
            if not isinstance(dim.size, int):
                return False
            count //= dim.size if dim.size > 1 else 1
        return count > 0

    def __repr__(self) -> str:
        return repr(list(self))


class Tensor:
    """A tensor's type, its shape and, if it is small, its values.

    `values` is a plain array when all are numbers. Otherwise it is an object array of DimensionHandles
    (for integers), conditions (for bools), or reals (for floats, with None for an unknown one).
    `formula` gives the element at an index, for a tensor of any size: see `elements.py`.
    """

    __slots__ = ("_values", "dtype", "formula", "from_data", "known_shape", "origin", "whole")

    def __init__(
        self,
        shape: Shape | None,
        dtype: int = TensorProto.UNDEFINED,
        values: NumpyArray | Callable[[], NumpyArray | None] | None = None,
    ) -> None:
        self.known_shape = shape
        self.dtype = dtype
        self._values = values
        self.formula: Callable[..., Any] | None = None
        self.whole: Tensor | None = None
        """For a large stored tensor, a twin whose values can be read."""
        self.origin: Origin | None = None
        self.from_data: bool | None = None
        """Whether the numbers fed to the model matter to it. Left None, it follows the node's inputs."""

    @classmethod
    def of(cls, array: NumpyArray) -> Tensor:
        return cls(Shape(array.shape), helper.np_dtype_to_tensor_dtype(array.dtype), array)

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise UnknownInput
        return self.known_shape

    @property
    def rank(self) -> int:
        if self.known_shape is None:
            raise UnknownInput
        return len(self.known_shape)

    @property
    def values(self) -> NumpyArray | None:
        if callable(self._values):
            try:
                self._values = self._values()
            except (KeyError, TypeError, ValueError):  # the stored data does not fit its type or shape
                self._values = None
        return self._values

    @values.setter
    def values(self, values: NumpyArray | None) -> None:
        self._values = values

    @property
    def has_formula(self) -> bool:
        """Whether its elements can be read, without reading a stored tensor to find out."""
        return self.formula is not None or self._values is not None

    @property
    def symbolic_elements(self) -> Sequence[object]:
        """The elements of an object array, without reading a stored tensor to find out."""
        values = self._values
        if values is None or callable(values) or not values.dtype.hasobject:
            return ()
        return list(values.flat)

    @property
    def numbers(self) -> NumpyArray | None:
        """The values as a plain array, if all are constants."""
        values = self.values
        if values is None or not values.dtype.hasobject or self.dtype not in SYMBOLIC_TYPES:
            return values
        plain: list[Any] = [each.size if isinstance(each, DimensionHandle) else each for each in values.flat]
        if not all(isinstance(each, int | float) for each in plain):
            return None
        if self.dtype in INDEX_TYPES:
            plain = [(each + 2**63) % 2**64 - 2**63 for each in plain]
        return np.array(plain).astype(helper.tensor_dtype_to_np_dtype(self.dtype)).reshape(values.shape)

    def __repr__(self) -> str:
        return f"Tensor({dtype_name(self.dtype)}, {self.known_shape})"


@dataclass(frozen=True, slots=True, eq=False)
class TensorSequence:
    length: DimensionHandle
    element: Tensor
    """What all elements have in common. The axes in `ragged` differ from one to the next."""
    ragged: frozenset[int] = frozenset()
    items: tuple[Tensor, ...] | None = None
    """Each element, where the length is a constant and they are known."""


@dataclass(frozen=True, slots=True, eq=False)
class OptionalValue:
    content: Tensor | TensorSequence
    present: Truth


Value: TypeAlias = Tensor | TensorSequence | OptionalValue
"""A value of any other kind, or of unknown kind, is a Tensor with no shape."""


def object_array(elements: Iterable[object], shape: tuple[int, ...] | None = None) -> NumpyArray:
    array = np.fromiter(elements, _OBJECT)
    return array if shape is None or shape == array.shape else array.reshape(shape)


def is_from_data(value: object) -> bool:
    """Whether the numbers fed to the model matter to a value, a dim, or an element of `Tensor.values`."""
    if isinstance(value, Tensor):
        return bool(value.from_data)
    if isinstance(value, TensorSequence):
        return is_from_data(value.element) or is_from_data(value.length)
    if isinstance(value, OptionalValue):
        return is_from_data(value.content) or is_from_data(value.present)
    return not FROM_DATA.isdisjoint(sources_of(formula_of(value)))


def formula_of(element: object) -> object:
    """An element of `Tensor.values` without the handle around it."""
    return element.size if isinstance(element, DimensionHandle) else element


@cache
def dtype_name(dtype: int) -> str | None:
    """numpy's name for an ONNX element type; None if it is not known."""
    if dtype == TensorProto.STRING:
        return "string"
    return helper.tensor_dtype_to_np_dtype(dtype).name if dtype in helper.get_all_tensor_dtypes() else None
