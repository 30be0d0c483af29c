"""Sizes that a graph scales in float64 and then rounds, such as `math.ceil(height / 14)`, in whole numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper

from converter.change import change_at
from converter.photos.sizes import Rounding
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.integers import scaled_quarters
from converter.sampling.lowering.lengths import LONGEST_AXIS, Staircase, quotient
from converter.target import Edit, Job, Violation
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Expr
from shapeinf.sites import Site
from shapeinf.values import formula_of

ROUNDINGS = ("Ceil", "Floor", "Round", "Cast")
_FUNCTIONS: dict[str, Any] = {"Ceil": np.ceil, "Floor": np.floor, "Round": np.round, "Cast": np.trunc}
_ARITHMETIC: dict[str, Any] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_MOST_RUNS = 64

Writer: TypeAlias = Callable[[SamplingBuilder], SamplingArray]
Steps: TypeAlias = tuple[tuple[str, float], ...]
"""Operators, each with its constant second operand."""


@dataclass(frozen=True)
class _Whole:
    """A float64 that holds sizes, or a whole constant."""

    write: Writer
    least: int


def integer_form(rounding: Site, has_int64: bool) -> Writer | None:
    """What gives the node's result if that is constant, or rounds a line in a size, a quotient or their product."""
    if (result := rounding.output()) and (known := result.numbers) is not None:
        return lambda builder: builder.array(known, known.dtype)
    if rounding.dtype() != "float64" or rounding.op_type not in ROUNDINGS:
        return None
    if line := _line(rounding):
        size, steps = line
        stairs = _staircase(steps, rounding.op_type, size.least)
        return None if stairs is None else lambda builder: stairs.at(size.write(builder) - size.least)
    mode = {"Ceil": Rounding.UP, "Round": Rounding.TO_EVEN}.get(rounding.op_type, Rounding.DOWN)
    if (last := rounding.producer()) and (parts := _quotient(last)):
        return lambda builder: _divided(parts[0].write(builder), parts[1].write(builder), mode)
    if has_int64 and last and (factors := _scaled(last, 0) or _scaled(last, 1)):
        return lambda builder: mode.of_quarters(scaled_quarters(*(factor.write(builder) for factor in factors)))
    return None


def is_same_in_float32(rounding: Site) -> bool:
    """Whether it rounds one product that float32 gets right at every length. Optimisers rearrange longer formulas."""
    match _line(rounding):
        case size, [("Mul", _)] as steps:
            return _agrees(tuple(steps), rounding.op_type, size.least)
    return False


def in_integers(violation: Violation) -> Edit:
    site = violation.site

    def make(job: Job) -> None:
        write, result = integer_form(site, job.target.divides_integers_exactly), site.output()
        assert write and result
        builder = SamplingBuilder(site.opset, job.target, job.editor.names(site.body).under(site.node.name))
        last = users[0] if _is_only_cast(site, users := site.users()) else site
        length = write(builder).to(helper.tensor_dtype_to_np_dtype(last.attribute("to", result.dtype)))
        change = change_at(last, "a length in float64", "integer arithmetic", violation.reason)
        job.editor.replace_by_nodes(last, builder.finish(length, last.output_name()), change)

    return Edit(make)


def _is_only_cast(site: Site, users: list[Site]) -> bool:
    is_returned = site.output_name() in site.body.output_names
    return site.op_type != "Cast" and [user.operator for user in users] == ["Cast"] and not is_returned


def _whole(site: Site, position: int) -> _Whole | None:
    if (number := _scalar(site, position)) is not None:
        is_whole = number.is_integer() and abs(number) <= LONGEST_AXIS
        return _Whole(lambda builder: builder.array(number, np.int64), int(number)) if is_whole else None
    cast = site.producer(position)
    source = cast.input() if cast and cast.operator == "Cast" else None
    if not cast or not source or source.dtype not in (TensorProto.INT32, TensorProto.INT64):
        return None
    if source.known_shape is None or not source.known_shape.holds_at_most(_MOST_RUNS):
        return None
    sizes = map(formula_of, source.symbolic_elements)
    least = min((bounds(size).low if isinstance(size, Expr | int) else -np.inf for size in sizes), default=0)
    if least < -LONGEST_AXIS:
        return None
    return _Whole(lambda builder: builder.named(cast.input_name(), source.dtype).to(np.int64), int(least))


def _scalar(site: Site, position: int) -> float | None:
    """A constant of one element that adds no axis to the result."""
    adds_none = site.shape(position) == () or (
        site.shape(position) == (1,) and site.shape(1 - position) == site.output_shape()
    )
    numbers = site.numbers(position) if adds_none else None
    return float(numbers[0]) if numbers and np.isfinite(numbers[0]) else None


def _line(rounding: Site) -> tuple[_Whole, Steps] | None:
    site, position, steps = rounding, 0, list[tuple[str, float]]()
    while (step := site.producer(position)) and step.operator in _ARITHMETIC:
        position = int(step.operator in ("Add", "Mul") and _scalar(step, 1) is None)
        constant = _scalar(step, 1 - position)
        if constant is None or (step.operator in ("Mul", "Div") and not 1 / LONGEST_AXIS < constant < LONGEST_AXIS):
            return None
        site, steps = step, [(step.operator, constant), *steps]
    size = _whole(site, position)
    return (replace(size, least=min(size.least, 0)), tuple(steps)) if size else None


def _table(steps: Steps, rounding: str, least: int, dtype: type) -> Any:
    values: Any = np.arange(least, LONGEST_AXIS + 1).astype(dtype)
    for operator, constant in steps:
        values = _ARITHMETIC[operator](values, dtype(constant))
    return _FUNCTIONS[rounding](values)


@lru_cache(maxsize=256)
def _agrees(steps: Steps, rounding: str, least: int) -> bool:
    return np.array_equal(*(_table(steps, rounding, least, dtype) for dtype in (np.float32, np.float64)))


@lru_cache(maxsize=256)
def _staircase(steps: Steps, rounding: str, least: int) -> Staircase | None:
    """Over the size less its least value."""
    ends = np.array([Fraction(least), Fraction(least + 1)])
    for operator, constant in steps:
        ends = _ARITHMETIC[operator](ends, Fraction(constant).limit_denominator(LONGEST_AXIS))
    slope = (ends[1] - ends[0]).limit_denominator(LONGEST_AXIS)
    if not 0 < slope < 2**10 or abs(ends[0]) > 2**30:
        return None
    start = (ends[0] + Fraction(rounding == "Round", 2)) * slope.denominator
    start = -(-start // 1) + slope.denominator - 1 if rounding == "Ceil" else start // 1
    period = slope.denominator * (2 if rounding == "Round" else 1)  # every other half is rounded down
    stairs = Staircase.through(_table(steps, rounding, least, np.float64), slope, start, period)
    return stairs if sum(map(len, stairs.misses.values())) <= _MOST_RUNS else None


def _quotient(site: Site | None) -> tuple[_Whole, _Whole] | None:
    if site is None or site.operator != "Div":
        return None
    top, bottom = _whole(site, 0), _whole(site, 1)
    return (top, bottom) if top and bottom and min(top.least, bottom.least) >= 0 else None


def _scaled(site: Site, position: int) -> tuple[_Whole, _Whole, _Whole] | None:
    """The size at this input of a product, and the parts of the quotient at the other."""
    if site.operator != "Mul":
        return None
    length, scale = _whole(site, position), _quotient(site.producer(1 - position))
    return (length, *scale) if length and scale and length.least >= 0 else None


def _divided(top: SamplingArray, bottom: SamplingArray, mode: Rounding) -> SamplingArray:
    """A correctly rounded quotient lies on the same side of each half as the exact one."""

    def over(x: SamplingArray) -> SamplingArray:
        if x.builder.target.divides_integers_exactly:
            return x / bottom
        return quotient(x, x.to(np.float32) / bottom.to(np.float32), bottom)

    if mode is not Rounding.TO_EVEN:
        return over(top + bottom - 1 if mode is Rounding.UP else top)
    halves = over(top * 2)
    return mode.of_quarters(halves * 2 + (top * 2 - halves * bottom).minimum(1))
