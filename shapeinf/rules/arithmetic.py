"""Elementwise arithmetic, comparisons and casts: the operators that shape computations are made of."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from shapeinf.dims import logic, reals
from shapeinf.dims.forms import Float, Real, RealOperation, Truth
from shapeinf.dims.handle import Dim, DimensionHandle, derived, product
from shapeinf.engine.context import Context
from shapeinf.engine.registry import shape_rule
from shapeinf.rules.everywhere import Demand, require_everywhere
from shapeinf.rules.folding import chosen, computed, picked
from shapeinf.rules.operands import require_rank
from shapeinf.rules.overflow import keeps_order, require_no_overflow, stays_finite
from shapeinf.values import FLOAT_BITS, INDEX_TYPES, NumpyArray, Tensor

_Binary = Callable[[Any, Any], Any]
_MAX_EXPONENT = 4


def _binary(
    ctx: Context, a: Tensor, b: Tensor, numeric: _Binary, on_ints: _Binary, on_floats: RealOperation | None = None
) -> Tensor:
    symbolic = on_ints if a.dtype in INDEX_TYPES else None
    if a.dtype in FLOAT_BITS and on_floats:
        symbolic = partial(_on_floats, ctx, on_floats, FLOAT_BITS[a.dtype])
    return computed(ctx, ctx.broadcast(a.shape, b.shape), a.dtype or b.dtype, (a, b), numeric, symbolic)


def _on_floats(ctx: Context, operation: RealOperation, bits: int, x: Float, y: Float) -> Float:
    if operation == "/" and isinstance(x, Real) and x is y and ctx.trail.facts.of(x).low > 0:
        return 1.0  # the ratio of two lengths that are the same, as in relative positions
    return reals.compute(operation, bits, x, y)


@shape_rule("Add")
def add(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _binary(ctx, a, b, np.add, operator.add, "+")


@shape_rule("Sub")
def subtract(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _binary(ctx, a, b, np.subtract, operator.sub, "-")


@shape_rule("Mul")
def multiply(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return _binary(ctx, a, b, np.multiply, operator.mul, "*")


def _require_divisor(ctx: Context, divisor: Tensor) -> None:
    reason = "an integer must not be divided by 0"

    def require(value: DimensionHandle, when: Truth) -> None:
        ctx.expect(logic.implies(when, value.differs(0)), reason)

    if divisor.dtype in INDEX_TYPES:
        require_everywhere(ctx, divisor, Demand(reason, lambda value: value.differs(0), require, is_interval=False))


def _quotient(a: NumpyArray, b: NumpyArray) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


@shape_rule("Div")
def divide(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    _require_divisor(ctx, b)
    return _binary(ctx, a, b, _quotient, ctx.truncated_quotient, "/")


@shape_rule("Mod")
def modulo(ctx: Context, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    _require_divisor(ctx, b)
    if fmod:
        return _binary(ctx, a, b, np.fmod, lambda x, y: x - y * ctx.truncated_quotient(x, y))
    return _binary(ctx, a, b, np.mod, operator.mod)


@shape_rule("Pow")
def power(ctx: Context, base: Tensor, exponent: Tensor) -> Tensor:
    def symbolic(x: Any, y: Any) -> Any:
        times: Any = y.constant if isinstance(y, DimensionHandle) else y
        if isinstance(x, DimensionHandle):
            return product([x] * int(times)) if times in range(_MAX_EXPONENT + 1) else None
        if times in (0.5, 2):
            bits = FLOAT_BITS[base.dtype]
            return reals.compute("sqrt", bits, x) if times == 0.5 else reals.compute("*", bits, x, x)
        return x if times == 1 else None

    def numeric(x: NumpyArray, y: NumpyArray) -> Any:
        return np.power(x.astype(np.float64), y)

    is_constant = base.shape.holds_at_most(1) and base.numbers is not None
    shape = ctx.broadcast(base.shape, exponent.shape)
    return computed(ctx, shape, base.dtype, (base, exponent), numeric, None if is_constant else symbolic)


@shape_rule("Max")
def maximum(ctx: Context, *inputs: Tensor) -> Tensor:
    return reduce(lambda a, b: _binary(ctx, a, b, np.maximum, ctx.maximum, "max"), inputs)


@shape_rule("Min")
def minimum(ctx: Context, *inputs: Tensor) -> Tensor:
    return reduce(lambda a, b: _binary(ctx, a, b, np.minimum, ctx.minimum, "min"), inputs)


@shape_rule("Sum")
def total(ctx: Context, *inputs: Tensor) -> Tensor:
    if len(inputs) > 2 and inputs[0].dtype == TensorProto.FLOAT16:  # it is rounded once, at the end
        return cast(ctx, total(ctx, *(cast(ctx, each, to=TensorProto.FLOAT) for each in inputs)), to=inputs[0].dtype)
    return reduce(lambda a, b: add(ctx, a, b), inputs)


@shape_rule("Clip")
def clip(ctx: Context, x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    require_rank(ctx, [0, 1], min=min, max=max)
    result = picked(Tensor(x.shape, x.dtype, x.values), x, lambda _, index: index)
    for limit, apply in ((min, maximum), (max, minimum)):
        if limit is not None and limit.known_shape is not None:
            ctx.equal(limit.shape.element_count, 1, "each limit must be one value")
        if limit is not None:
            result = (
                apply(ctx, result, limit) if limit.known_shape == () and limit.dtype == x.dtype else Tensor(x.shape)
            )
    return result


def _unary(
    ctx: Context, x: Tensor, numeric: Callable[[NumpyArray], Any], on_ints: Any = None, on_floats: Any = None
) -> Tensor:
    symbolic = (
        on_ints if x.dtype in INDEX_TYPES else on_floats and (lambda value: on_floats(value, FLOAT_BITS[x.dtype]))
    )
    return computed(ctx, x.shape, x.dtype, (x,), numeric, symbolic)


@shape_rule("Neg")
def negative(ctx: Context, x: Tensor) -> Tensor:
    return _unary(ctx, x, np.negative, operator.neg, lambda value, bits: reals.compute("*", bits, value, -1.0))


@shape_rule("Abs")
def absolute(ctx: Context, x: Tensor) -> Tensor:
    def on_floats(value: Float, bits: int) -> Float:
        return reals.compute("max", bits, value, reals.compute("*", bits, value, -1.0))

    return _unary(ctx, x, np.abs, lambda dim: ctx.maximum(dim, -dim, 0), on_floats)


@shape_rule("Relu")
def relu(ctx: Context, x: Tensor) -> Tensor:
    return _unary(
        ctx,
        x,
        lambda a: np.maximum(a, 0),
        lambda dim: ctx.maximum(dim, 0),
        lambda v, bits: reals.compute("max", bits, v, 0.0),
    )


@shape_rule("Sign")
def sign(ctx: Context, x: Tensor) -> Tensor:
    def on_ints(dim: DimensionHandle) -> DimensionHandle:
        return ctx.maximum(-1, ctx.minimum(dim, 1))

    def on_floats(value: Float, bits: int) -> Float | None:
        whole = reals.difference_sign(value, 0.0) if keeps_order(ctx, value, 0.0) else None
        return None if whole is None else reals.compute("cast", bits, on_ints(DimensionHandle(whole)).size)

    return _unary(ctx, x, np.sign, on_ints, on_floats)


@shape_rule("Sqrt")
def square_root(ctx: Context, x: Tensor) -> Tensor:
    return _unary(ctx, x, np.sqrt, on_floats=lambda value, bits: reals.compute("sqrt", bits, value))


@shape_rule("Reciprocal")
def reciprocal(ctx: Context, x: Tensor) -> Tensor:
    return _unary(ctx, x, np.reciprocal, on_floats=lambda value, bits: reals.compute("/", bits, 1.0, value))


@shape_rule("Floor", "Ceil", "Round")
def rounded(ctx: Context, x: Tensor) -> Tensor:
    name = ctx.node.op_type

    def on_floats(value: Float, bits: int) -> Float | None:
        if not reals.is_finite(value):
            return value
        whole = (
            reals.nearest(value) if name == "Round" else reals.to_integer("floor" if name == "Floor" else "ceil", value)
        )
        return reals.compute("cast", bits, whole)

    return _unary(ctx, x, {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}[name], on_floats=on_floats)


_COMPARISONS: dict[str, tuple[_Binary, Callable[[DimensionHandle, Dim], Truth]]] = {
    "Equal": (np.equal, DimensionHandle.equals),
    "Less": (np.less, DimensionHandle.__lt__),
    "LessOrEqual": (np.less_equal, DimensionHandle.__le__),
    "Greater": (np.greater, DimensionHandle.__gt__),
    "GreaterOrEqual": (np.greater_equal, DimensionHandle.__ge__),
}


@shape_rule(*_COMPARISONS)
def compare(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    numeric, on_ints = _COMPARISONS[ctx.node.op_type]

    def symbolic(x: Any, y: Any) -> Truth | None:
        if a.dtype == TensorProto.BOOL:
            return logic.negate(_exactly_one(x, y))
        if a.dtype in FLOAT_BITS:
            difference = reals.difference_sign(x, y) if keeps_order(ctx, x, y) else None
            return None if difference is None else on_ints(DimensionHandle(difference), 0)
        return ctx.trail.facts.simplified(on_ints(x, y))

    return computed(ctx, ctx.broadcast(a.shape, b.shape), TensorProto.BOOL, (a, b), numeric, symbolic)


def _exactly_one(a: Truth, b: Truth) -> Truth:
    return logic.all_of([logic.any_of([a, b]), logic.negate(logic.all_of([a, b]))])


_CONNECTIVES: dict[str, tuple[_Binary, _Binary]] = {
    "And": (np.logical_and, lambda a, b: logic.all_of([a, b])),
    "Or": (np.logical_or, lambda a, b: logic.any_of([a, b])),
    "Xor": (np.logical_xor, _exactly_one),
}


@shape_rule(*_CONNECTIVES)
def connective(ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    return computed(ctx, ctx.broadcast(a.shape, b.shape), TensorProto.BOOL, (a, b), *_CONNECTIVES[ctx.node.op_type])


@shape_rule("Not")
def negation(ctx: Context, x: Tensor) -> Tensor:
    return computed(ctx, x.shape, TensorProto.BOOL, (x,), np.logical_not, logic.negate)


@shape_rule("Where")
def where(ctx: Context, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    shape, dtype = ctx.broadcast(condition.shape, x.shape, y.shape), x.dtype or y.dtype
    return computed(ctx, shape, dtype, (condition, x, y), np.where, partial(chosen, ctx, dtype))


@shape_rule("Cast")
def cast(ctx: Context, x: Tensor, *, to: int) -> Tensor:
    def symbolic(element: Any) -> Any:
        if x.dtype == to:
            return element
        if x.dtype == TensorProto.BOOL:
            element = ctx.choose(element, 1, 0)
        if isinstance(element, DimensionHandle):
            if to in INDEX_TYPES:
                return element if element.constant is None else derived(_wrapped(element.constant, to), element)
            return element.differs(0) if to == TensorProto.BOOL else reals.compute("cast", FLOAT_BITS[to], element.size)
        if to in INDEX_TYPES:
            return DimensionHandle(reals.truncate(element, ctx.trail.facts)) if stays_finite(ctx, element) else None
        if to == TensorProto.BOOL:
            sign = reals.difference_sign(element, 0.0) if keeps_order(ctx, element, 0.0) else None
            return None if sign is None else DimensionHandle(sign).differs(0)
        return reals.compute("cast", FLOAT_BITS[to], element)

    if x.known_shape is None:
        return Tensor(None, to)
    if to in INDEX_TYPES:
        require_no_overflow(ctx, x)
    result = computed(ctx, x.shape, to, (x,), np.asarray if to in _PLAIN_TYPES else None, symbolic)
    if x.dtype == TensorProto.UINT8 and to in INDEX_TYPES:  # as into a table with an entry for each byte
        result.formula = lambda reader, _: reader.unknown(result, 0, 255)
    return result


_PLAIN_TYPES = frozenset(range(TensorProto.FLOAT, TensorProto.UINT64 + 1)) - {TensorProto.STRING}
"""The types to which numpy casts as ONNX does."""


def _wrapped(number: int, dtype: int) -> int:
    return (number + 2**31) % 2**32 - 2**31 if dtype == TensorProto.INT32 else number


@shape_rule("CastLike")
def cast_like(ctx: Context, x: Tensor, like: Tensor) -> Tensor:
    return cast(ctx, x, to=like.dtype)
