"""Floats in shape arithmetic, rounded after each step as the runtime rounds them.

Steps that lose nothing, such as halving, go back to integer arithmetic, where bounds are sharp.
That is exact while the numbers stay below 2**24. In float16 it is done only where bounds prove it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from shapeinf.dims.arithmetic import ceil_divide, choose, floor_divide, maximum, minimum
from shapeinf.dims.bounds import ALWAYS, Bounds
from shapeinf.dims.expr import Expr, Size
from shapeinf.dims.forms import HALF_OVERFLOW, Float, Real, RealOperation, Rounded
from shapeinf.dims.logic import at_most, equal

FUNCTIONS: dict[RealOperation, Callable[..., Any]] = {
    "cast": np.asarray,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
}
PRECISIONS: dict[int, type[np.floating[Any]]] = {16: np.float16, 32: np.float32, 64: np.float64}
# A constant counts as lossless if multiplying by it needs only a few more bits.
_MAX_ODD_FACTOR = {16: 15, 32: 15, 64: 2**20}
_EXACT_IN_HALF = 2**11


def compute(operation: RealOperation, bits: int, *arguments: Float | Size) -> Float:
    if any(isinstance(argument, Real | Expr) for argument in arguments):
        return Real(
            operation, bits, tuple(each if isinstance(each, Real | Expr) else float(each) for each in arguments)
        )
    with np.errstate(all="ignore"):
        return float(FUNCTIONS[operation](*np.array(arguments, PRECISIONS[bits])))


def evaluate(operation: RealOperation, bits: int, *arguments: Any) -> Any:
    """One step of a formula, on numbers or arrays."""
    with np.errstate(all="ignore"):
        result = FUNCTIONS[operation](*(np.asarray(each, PRECISIONS[max(bits, 32)]) for each in arguments))
        if bits > 16:
            return result
        return np.clip(result.astype(np.float16).astype(np.float32), -HALF_OVERFLOW, HALF_OVERFLOW)


def to_integer(function: Literal["floor", "ceil"], value: Float) -> Size:
    if not isinstance(value, Real):
        return math.floor(value) if function == "floor" else math.ceil(value)
    ratio = as_ratio(value)
    if ratio is None and value.operation == "/" and value.bits > 16:
        # A rounded quotient is not exact, but it lies on the same side of every whole number.
        top, bottom = (as_ratio(argument, value.bits, any_whole=True) for argument in value.arguments)
        if top and bottom and ALWAYS.of(bottom[0]).low > 0:
            ratio = top[0] * bottom[1], top[1] * bottom[0]
    if ratio is None and value.operation in ("min", "max") and all(map(is_finite, arguments := _floats(value))):
        return (minimum if value.operation == "min" else maximum)(to_integer(function, side) for side in arguments)
    if ratio is None:
        return Rounded(function, value).expr
    return floor_divide(*ratio) if function == "floor" else ceil_divide(*ratio)


def _floats(value: Real) -> list[Float]:
    return [compute("cast", value.bits, side) if isinstance(side, Expr) else side for side in value.arguments]


def truncate(value: Float, known: Bounds = ALWAYS) -> Size:
    down = to_integer("floor", value)
    return choose(at_most(0, down), down, to_integer("ceil", value), known)


def nearest(value: Float) -> Size:
    """Round half to even."""
    if not isinstance(value, Real):
        return round(value)
    raised = compute("+", 64, value, 0.5)
    up = to_integer("floor", raised)
    return choose(equal(up, to_integer("ceil", raised)), 2 * floor_divide(up, 2), up)


def is_finite(value: Float) -> bool:
    return isinstance(value, Real) or math.isfinite(value)


def difference_sign(first: Float, second: Float) -> Size | None:
    """An integer with the sign of `first - second`."""
    if not (is_finite(first) and is_finite(second)):
        return None
    difference = compute("-", 64, first, second)
    if (ratio := as_ratio(difference)) is not None:
        return ratio[0]
    return to_integer("floor", difference) + to_integer("ceil", difference)


def as_whole(value: Float | Expr) -> Size | None:
    """The value as an integer, if it is known to be one."""
    ratio = as_ratio(value, any_whole=True)
    return ratio[0] if ratio and ratio[1] == 1 else None


def as_ratio(value: Float | Expr, bits: int = 64, any_whole: bool = False) -> tuple[Size, Size] | None:
    """The value as a numerator and a power of two, if no step that led to it rounded."""
    if isinstance(value, Expr):
        return value, 1
    if not isinstance(value, Real):
        if not math.isfinite(value):
            return None
        top, bottom = value.as_integer_ratio()
        is_short = not top or abs(top) // (top & -top) <= _MAX_ODD_FACTOR[bits]
        return (top, bottom) if is_short or (any_whole and bottom == 1) else None
    ratio = _before_rounding(value)
    return ratio if ratio is None or value.bits > 16 or _fits_half(*ratio) else None


def _fits_half(top: Size, bottom: Size) -> bool:
    match top.lone_atom if isinstance(top, Expr) and not top.constant else None:
        case Rounded(_, Real(bits=16)), 1 if bottom == 1:
            return True
    return all(abs(end) <= _EXACT_IN_HALF for part in (top, bottom) for end in ALWAYS.of(part))


def _before_rounding(value: Real) -> tuple[Size, Size] | None:
    scales = value.operation in ("*", "/")
    ratios = [as_ratio(argument, value.bits, any_whole=not scales) for argument in value.arguments]
    match value.operation, ratios:
        case "cast", [only]:
            return only
        case "+" | "-", [(a, b), (c, d)]:
            return a * d + c * b * (1 if value.operation == "+" else -1), b * d
        case "min" | "max", [(a, b), (c, d)]:
            return (maximum if value.operation == "max" else minimum)([a * d, c * b]), b * d
        case "*", [(a, b), (c, d)]:
            return a * c, b * d
        case "/", [(a, b), (int(c), d)] if c > 0 and c & (c - 1) == 0:
            return a * d, b * c
    return None
