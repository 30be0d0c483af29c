"""The simple functions of a length that code computes, each with the number that it leaves in a static file."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from converter.passes.unpin.positions import is_power_of_two
from converter.passes.unpin.ramps import is_round
from shapeinf.dims import reals
from shapeinf.dims.forms import Real
from shapeinf.dims.printing import show

STRIDES = (4, 8, 16, 32, 64)
_USUAL_SIDES = (224, 256, 384, 512, 640, 1024)
_LEAST_TELLING = 8
"""The neighbours and multiples of a shorter length are everyday numbers."""


class Function(NamedTuple):
    number: float
    formula: Any
    """None for one that formulas have no operation for."""
    text: str
    is_close: bool = True
    """Whether it is the length itself, or nearly."""


def plain(old: float, new: Any) -> Function:
    return Function(old, new, show(new))


def usual_functions(length: Function, is_input: bool) -> Iterator[Function]:
    less, two = _plus(length, -1), plain(2, 2)
    far = [ratio(length, two), _root(length), *(ratio(length, plain(n, n)) for n in STRIDES if is_input)]
    functions = [length, less, ratio(less, two), ratio(length, less), *(one._replace(is_close=False) for one in far)]
    yield from (*functions, *(inverse(function) for function in functions if function.number > 1))


def rare_functions(length: Function, is_input: bool) -> Iterator[Function]:
    if (old := length.number) < _LEAST_TELLING:
        return
    scales = [ratio(length, plain(side, side)) for side in _USUAL_SIDES if is_input]
    yield from _with_inverses(
        [
            *(_plus(length, offset) for offset in (1, 0.5, -0.5, -1.001)),
            plain(2 * old, 2 * length.formula),
            _square(length),
            *(ratio(length, Function(n * math.pi, n * math.pi, text)) for n, text in ((1, "pi"), (2, "2 pi"))),
            *(scale for scale in scales if not is_round(scale.number) and not is_round(1 / scale.number)),
        ]
    )
    yield from (fourth := _root(_root(length)), inverse(fourth))  # attention's scale, shared by two operands
    for name, number in (("log", math.log(old)), ("log2", math.log2(old))):
        if not number.is_integer():
            text = f"{name}({length.text})"
            yield from (Function(number, None, text, False), Function(1 / number, None, f"1 / {text}", False))


def functions_of_sides(height: Function, width: Function) -> Iterator[Function]:
    if min(height.number, width.number) >= _LEAST_TELLING:
        aspects = ratio(height, width), ratio(_plus(height, -1), _plus(width, -1))
        yield from _with_inverses([*aspects, _sum(height, width), _root(_sum(_square(height), _square(width)))])


def ratio(top: Function, bottom: Function) -> Function:
    top_text, bottom_text = (f"({part.text})" if " " in part.text else part.text for part in (top, bottom))
    formula = reals.compute("/", 32, top.formula, bottom.formula)
    return Function(
        top.number / bottom.number, formula, f"{top_text} / {bottom_text}", top.is_close and bottom.is_close
    )


def inverse(function: Function) -> Function:
    number, formula, text, is_close = function
    if isinstance(formula, Real) and formula.operation == "/" and formula.arguments[0] == 1:
        return Function(1 / number, formula.arguments[1], text.removeprefix("1 / "), is_close)
    return ratio(plain(1, 1), function)


def negative(function: Function) -> Function:
    number, formula, text, is_close = function
    if formula is not None:
        formula = reals.compute("*", 32, formula, -1) if isinstance(formula, Real) else -formula
    return Function(-number, formula, f"-({text})", is_close)


def _with_inverses(functions: Iterable[Function]) -> Iterator[Function]:
    for function in functions:
        if not is_power_of_two(function.number) and not (function.number > 10 and _is_power_of_ten(function.number)):
            yield from (far := function._replace(is_close=False), inverse(far))


def _is_power_of_ten(number: float) -> bool:
    """As a mask's -10000 and an epsilon are."""
    return math.log10(number).is_integer()


def _plus(length: Function, offset: float) -> Function:
    if isinstance(offset, int):
        return plain(length.number + offset, length.formula + offset)
    text = f"{length.text} {'-+'[offset > 0]} {abs(offset)}"
    return Function(length.number + offset, reals.compute("+", 32, length.formula, offset), text)


def _sum(first: Function, second: Function) -> Function:
    return plain(first.number + second.number, first.formula + second.formula)


def _square(length: Function) -> Function:
    return plain(length.number**2, length.formula * length.formula)


def _root(function: Function) -> Function:
    return Function(function.number**0.5, reals.compute("sqrt", 32, function.formula), f"sqrt({function.text})", False)
