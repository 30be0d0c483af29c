"""PyTorch's sympy expressions as formulas over a model's input dims."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import sympy

from shapeinf.dims import reals
from shapeinf.dims.arithmetic import choose, floor_divide, maximum, minimum, remainder
from shapeinf.dims.expr import Size, TooLarge, multiply
from shapeinf.dims.forms import Real, RealOperation, Truth
from shapeinf.dims.logic import all_of, any_of, at_most, differ, equal, less, negate


class _NoFormula(Exception):
    """The expression has a function or a symbol that formulas lack."""


def formula_of(expr: Any, sizes: Mapping[Any, Size]) -> Any:
    """A size or a truth; None if there is none. `sizes` gives the size that each of PyTorch's symbols stands for."""

    def formula(part: Any) -> Any:
        if part in sizes:
            return sizes[part]
        if part is sympy.true or part is sympy.false:
            return bool(part)
        if part.is_Number:
            return int(part) if part.is_Integer else float(part)
        if type(part).__name__ not in _FUNCTIONS:
            raise _NoFormula
        return _FUNCTIONS[type(part).__name__](*map(formula, part.args))

    try:
        return formula(expr)
    except (_NoFormula, TooLarge):
        return None


def _is_float(value: Any) -> bool:
    return isinstance(value, float | Real)


def _float(value: Any) -> Any:
    return value if _is_float(value) else reals.compute("cast", 64, value)


def _arithmetic(operation: RealOperation, on_integers: Callable[[Any], Size]) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        if any(map(_is_float, operands)):
            return reduce(partial(reals.compute, operation, 64), operands)
        return on_integers(operands)

    return compute


def _comparison(relate: Callable[[Size, Size], Truth], swapped: bool = False) -> Callable[[Any, Any], Truth]:
    def compare(*sides: Any) -> Truth:
        left, right = map(_uncast, sides[::-1] if swapped else sides)
        if not (_is_float(left) and _is_float(right)):
            (left_low, left_high), (right_low, right_high) = _between(left), _between(right)
            if relate in (equal, differ):
                return relate(left_low + left_high, right_low + right_high)
            return less(left_low, right_high) if relate is less else at_most(left_high, right_low)
        if (sign := reals.difference_sign(left, right)) is None:
            raise _NoFormula
        return relate(sign, 0)

    return compare


def _uncast(value: Any) -> Any:
    return value.arguments[0] if isinstance(value, Real) and value.operation == "cast" else value


def _between(value: Any) -> tuple[Size, Size]:
    """The whole numbers on either side, which is all that a comparison with a whole number needs."""
    return (reals.to_integer("floor", value), reals.to_integer("ceil", value)) if _is_float(value) else (value, value)


def _power(base: Any, exponent: Any) -> Any:
    if exponent == 0.5:
        return reals.compute("sqrt", 64, base)
    if _is_float(base) or not isinstance(exponent, int) or exponent < 0:
        raise _NoFormula
    return multiply([base] * exponent)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": _arithmetic("+", sum),
    "Mul": _arithmetic("*", multiply),
    "Min": _arithmetic("min", minimum),
    "Max": _arithmetic("max", maximum),
    "Abs": lambda value: _FUNCTIONS["Max"](value, _FUNCTIONS["Mul"](value, -1)),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), _power),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), floor_divide),
    **dict.fromkeys(("Mod", "PythonMod"), remainder),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), partial(reals.compute, "/", 64)),
    "OpaqueUnaryFn_sqrt": partial(reals.compute, "sqrt", 64),
    "ToFloat": _float,
    "FloorToInt": lambda value: reals.to_integer("floor", _float(value)),
    "CeilToInt": lambda value: reals.to_integer("ceil", _float(value)),
    "TruncToInt": lambda value: reals.truncate(_float(value)),
    "RoundToInt": lambda value: reals.nearest(_float(value)),
    "Where": choose,
    "Equality": _comparison(equal),
    "Unequality": _comparison(differ),
    "LessThan": _comparison(at_most),
    "StrictLessThan": _comparison(less),
    "GreaterThan": _comparison(at_most, swapped=True),
    "StrictGreaterThan": _comparison(less, swapped=True),
    "And": lambda *truths: all_of(truths),
    "Or": lambda *truths: any_of(truths),
    "Not": negate,
}
