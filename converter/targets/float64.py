"""The rows of a runtime that computes float64 as float32. That tells where a value is then rounded or compared."""

from __future__ import annotations

from dataclasses import replace

from onnx import TensorProto

from converter.target import Effect, Form, Limitation
from converter.targets.rounded_sizes import ROUNDINGS, in_integers, integer_form, is_same_in_float32
from converter.targets.rows import COMPARE, on_form
from shapeinf.positions import MOVERS
from shapeinf.sites import Site
from shapeinf.values import dtype_name

_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_JUMPING = (*ROUNDINGS, *_COMPARISONS, "GridSample")
_SELECTIONS = MOVERS | {"Abs", "Cast", "Clip", "Max", "Min", "Neg", "ReduceMax", "ReduceMin"}
_ARITHMETIC = ("Add", "CumSum", "Mod", "Mul", "Range", "ReduceSum", "Sub")
_NARROW_INTEGERS = ("bool", "int8", "int16", "uint8", "uint16")
_PLAIN_DIVISORS = {2**power for power in range(11)}
_LARGEST_PLAIN = 2**12


def limitations(label: str, note: str, has_int64: bool, advice: str = COMPARE) -> tuple[Limitation, ...]:
    """`note` is for float64 that loses only its last digits."""
    return (
        Limitation(
            "float64-length",
            Effect.MISREAD,
            f"{label} computes this length in float32, so it can be one off",
            advice,
            _JUMPING,
            lambda site: _can_jump(site) and integer_form(site, has_int64),
            in_integers,
        ),
        Limitation(
            "float64-rounding",
            Effect.MISREAD,
            f"{label} computes float64 as float32, so a value that is rounded or compared here can go the other way",
            "compute it in integers, or convert with --inexact",
            _JUMPING,
            lambda site: _can_jump(site) and not integer_form(site, has_int64),
            form=Form.ROUNDED_FLOAT64,
        ),
        replace(on_form(Form.FLOAT64, Effect.UNVERIFIED, note, advice), fix=None),
    )


def _can_jump(site: Site) -> bool:
    """Whether its result changes by a whole step if the last digits of a float64 do."""
    if site.op_type == "GridSample":
        return site.attribute("mode") == "nearest" and _is_narrowed(site, 1)
    if site.op_type in _COMPARISONS:  # sizes meet a threshold exactly, where data only comes near it
        is_on_sizes = (result := site.output()) and not result.from_data and [0] not in map(site.numbers, (0, 1))
        return bool(is_on_sizes) and (_is_narrowed(site, 0) or _is_narrowed(site, 1))
    if site.op_type == "Cast":
        if "int" not in (dtype_name(site.attribute("to")) or ""):
            return False
    elif site.dtype() == "float32" and (cast := site.producer()) and cast.operator == "Cast":
        return _is_narrowed(cast, 0)
    return _is_narrowed(site, 0) and not is_same_in_float32(site)


def _is_narrowed(site: Site, position: int) -> bool:
    """Whether an input is float64 that float32 may not hold."""
    if site.dtype(position) != "float64":
        return False
    if not (last := _maker(site, position)):
        return not _is_plain(site, position)
    steps = list(filter(_is_step, (last, *last.upstream(_is_step)))) if _is_step(last) else []
    computes = any(step.operator not in _SELECTIONS for step in steps)
    return not all(_is_exact(step, computes) for step in steps)


def _maker(site: Site, position: int) -> Site | None:
    """None for an input of the graph, and for a stored constant."""
    return maker if (maker := site.producer(position)) and maker.operator != "Constant" else None


def _is_step(site: Site) -> bool:
    """Whether it gives float64. A rounding is judged by itself, and gives whole numbers."""
    is_float64 = (result := site.output()) is not None and result.dtype == TensorProto.DOUBLE
    return is_float64 and site.operator not in ("Ceil", "Constant", "Floor", "Round")


def _is_exact(step: Site, computes: bool) -> bool:
    """Whether the step loses nothing in float32, if those before it lose nothing."""
    if step.operator == "Cast" and (source := step.input()) and step.dtype() != "float64":
        if "float" in (step.dtype() or ""):
            return not computes or _is_plain(step, 0)
        return step.dtype() in _NARROW_INTEGERS or not source.from_data
    is_halving = step.operator == "Div" and set(step.numbers(1) or [0]) <= _PLAIN_DIVISORS
    is_known = is_halving or step.operator in _SELECTIONS or step.operator in _ARITHMETIC
    places = (place for place in range(len(step.node.inputs)) if step.dtype(place) == "float64")
    return is_known and all(_maker(step, place) or _is_plain(step, place) for place in places)


def _is_plain(site: Site, position: int) -> bool:
    """Whether it holds constants with so few bits that their products with sizes are exact in float32."""
    numbers = site.numbers(position)
    return numbers is not None and all(abs(x) <= _LARGEST_PLAIN and (x * 16).is_integer() for x in numbers)
