"""What operators compute on constants, in numpy. Each takes a node's inputs in order, and its attributes by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from shapeinf.values import NumpyArray


def _axes(axes: Any) -> tuple[int, ...] | None:
    return None if axes is None or not len(axes) else tuple(axes)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes=None, keepdims=1: function(x, _axes(axes), keepdims=bool(keepdims))


def _sliced(
    x: NumpyArray, starts: NumpyArray, ends: NumpyArray, axes: Any = None, steps: Sequence[int] | None = None
) -> NumpyArray:
    cuts = [slice(None)] * x.ndim
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        step = 1 if steps is None else int(steps[place])
        cuts[place if axes is None else axes[place]] = slice(int(start), int(end), step)
    return x[tuple(cuts)]


def _elements(x: NumpyArray, index: NumpyArray, axis: int = 0) -> NumpyArray:
    places: list[NumpyArray] = list(np.indices(index.shape, sparse=True))
    places[axis] = index
    return np.asarray(x[tuple(places)])


def _filled(shape: NumpyArray, value: TensorProto | None = None) -> NumpyArray:
    return np.full(shape, 0 if value is None else numpy_helper.to_array(value).item())


def _window(*coefficients: float) -> Callable[..., Any]:
    """A sum of cosines."""

    def window(size: NumpyArray, periodic: int = 1, output_datatype: int = TensorProto.FLOAT) -> NumpyArray:
        angles = 2 * np.pi * np.arange(size.item()) / (size.item() - (not periodic))
        terms = [coefficient * np.cos(order * angles) for order, coefficient in enumerate(coefficients)]
        return np.asarray(sum(terms), helper.tensor_dtype_to_np_dtype(output_datatype))

    return window


FOLDS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "BlackmanWindow": _window(0.42, -0.5, 0.08),
    "Cast": lambda x, to, **_: x.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Ceil": np.ceil,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": _filled,
    "Cos": np.cos,
    "Div": lambda a, b: (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b,
    "Equal": np.equal,
    "Exp": np.exp,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Floor": np.floor,
    "Round": np.round,
    "Gather": lambda x, index, axis=0: np.take(x, index, axis),
    "GatherElements": _elements,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "HannWindow": _window(0.5, -0.5),
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Max": lambda *parts: reduce(np.maximum, parts),
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Mod": lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": lambda base, exponent: np.power(base.astype(np.float64), exponent),
    "Range": np.arange,
    "Reciprocal": np.reciprocal,
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceSum": _reduction(np.sum),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(
        [x.shape[axis] if length == 0 and not allowzero else length for axis, length in enumerate(shape)]
    ),
    "Sin": np.sin,
    "Slice": _sliced,
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes=None: np.squeeze(x, _axes(axes)),
    "Sub": np.subtract,
    "Tile": np.tile,
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Trilu": lambda x, k=0, upper=1: (np.triu if upper else np.tril)(x, np.asarray(k).item()),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(np.ravel(axes))),
    "Where": np.where,
}


def folded(operator: str, arrays: Iterable[NumpyArray | None], attributes: Mapping[str, Any]) -> NumpyArray | None:
    """The result of a model's own node. None if it has an attribute of an old opset, which the table does not know."""
    try:
        with np.errstate(all="ignore"):
            return np.asarray(FOLDS[operator](*arrays, **attributes))
    except TypeError:
        return None
