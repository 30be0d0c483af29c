"""The sizes at which a model gives PyTorch's values, kept in its metadata.

The entry is JSON, laid out in docs/pytorch.md. A condition in it is a tree of lists, which is looked up in the tables
here and never evaluated as code. It names a dim by input and axis, and so outlives renaming and pinning.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, get_args

from onnx import ModelProto

from shapeinf.backports import StrEnum
from shapeinf.dims import reals
from shapeinf.dims.arithmetic import choose, floor_divide, maximum, minimum, remainder
from shapeinf.dims.expr import Expr, Formula, Size, Symbol, TooLarge, all_terms, is_too_large, multiply
from shapeinf.dims.forms import (
    Choice,
    Comparison,
    Extremum,
    Junction,
    Predicate,
    Quotient,
    Real,
    RealOperation,
    Remainder,
    Rounded,
    Truth,
)
from shapeinf.dims.logic import all_of, any_of, at_most, differ, equal
from shapeinf.inference import Inference
from shapeinf.values import Tensor

KEY = "onnxfit.assumptions"
FORMAT = 1

InputDims: TypeAlias = Mapping[tuple[str, int], Size]
"""The size of each axis of each input."""


class Cause(StrEnum):
    TRACING = "tracing"
    """The Python code branched on a size, or made an int of one."""
    RANGE = "range"
    """The user declared a range, within which one node does the work of many."""
    GUESS = "guess"
    """`unpin` took the likeliest of several readings, which `code` names."""


@dataclass(frozen=True)
class Assumption:
    truth: Truth
    """Over the input symbols. It is a bool where the dims that it concerns are fixed or pinned."""
    cause: Cause = Cause.TRACING
    source: str | None = None
    """`path:line` of the code that made it."""
    code: str | None = None
    """The text of that line."""


@dataclass(frozen=True)
class StoredAssumptions:
    entries: tuple[Assumption, ...] = ()
    problems: tuple[str, ...] = ()
    """Why the others could not be read."""


def input_dims(inference: Inference) -> InputDims:
    return {
        (name, axis): dim.size
        for name, value in inference.inputs.values.items()
        if isinstance(value, Tensor)
        for axis, dim in enumerate(value.known_shape or ())
    }


def has_assumptions(model: ModelProto) -> bool:
    return any(entry.key == KEY for entry in model.metadata_props)


def read_assumptions(model: ModelProto, dims: InputDims) -> StoredAssumptions:
    """A damaged entry costs none of the others."""
    try:
        records = [record for entry in model.metadata_props if entry.key == KEY for record in _records(entry.value)]
    except ValueError as error:
        return StoredAssumptions((), (str(error),))
    entries, problems = [], []
    for number, record in enumerate(records, 1):
        try:
            entries.append(_assumption(record, dims))
        except ValueError as error:
            problems.append(f"assumption {number} {error}")
        except (TooLarge, OverflowError, RecursionError):
            problems.append(f"assumption {number} is too large")
    return StoredAssumptions(tuple(entries), tuple(problems))


def store_assumptions(model: ModelProto, assumptions: Iterable[Assumption], dims: InputDims) -> None:
    """In place of those that the model has."""
    places = {size: ["dim", *place] for place, size in reversed(list(dims.items()))}
    records = [
        {"holds": _tree(entry.truth, places), "cause": entry.cause, "source": entry.source, "code": entry.code}
        for entry in dict.fromkeys(assumptions)
    ]
    for stale in [entry for entry in model.metadata_props if entry.key == KEY]:
        model.metadata_props.remove(stale)
    if records:
        model.metadata_props.add(key=KEY, value=json.dumps({"format": FORMAT, "assumptions": records}))


def _records(text: str) -> list[Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    match document:
        case {"format": int(version)} if version > FORMAT:
            raise ValueError(f"it has format {version}, which a newer onnxfit wrote")
        case {"format": int(), "assumptions": list(records)}:
            return records
    raise ValueError("it lacks its format or its list of assumptions")


def _assumption(record: Any, dims: InputDims) -> Assumption:
    match record:
        case {"holds": tree, "cause": cause, "source": str() | None as source, "code": str() | None as code}:
            if cause in list(Cause) and _kind(truth := _formula(tree, dims)) == "t":
                return Assumption(truth, Cause(cause), source, code)
    raise ValueError("is not a condition with its cause and source")


_ARITY = {"cast": 1, "sqrt": 1}
# The kinds of operand: i for an integer, f for a float, n for either, t for a truth. A + repeats one.
_OPERATIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    "+": ("i+", lambda *sizes: sum(sizes)),
    "*": ("i+", lambda *sizes: multiply(sizes)),
    "min": ("i+", lambda *sizes: minimum(sizes)),
    "max": ("i+", lambda *sizes: maximum(sizes)),
    "//": ("ii", floor_divide),
    "%": ("ii", remainder),
    "if": ("tii", choose),
    "floor": ("f", partial(reals.to_integer, "floor")),
    "ceil": ("f", partial(reals.to_integer, "ceil")),
    "==": ("ii", equal),
    "!=": ("ii", differ),
    "<=": ("ii", at_most),
    "and": ("t+", lambda *truths: all_of(truths)),
    "or": ("t+", lambda *truths: any_of(truths)),
    **{
        f"f{bits} {operation}": ("n" * _ARITY.get(operation, 2), partial(reals.compute, operation, bits))
        for operation in get_args(RealOperation)
        for bits in reals.PRECISIONS
    },
}


def _kind(value: Any) -> str:
    return "t" if isinstance(value, bool | Predicate) else "f" if isinstance(value, float | Real) else "i"


def _formula(tree: Any, dims: InputDims) -> Any:
    match tree:
        case int() | float():
            value: Any = tree
        case ["dim", str(name), int(axis)]:
            if (name, axis) not in dims:
                raise ValueError(f"names axis {axis} of an input '{name}', which the model does not have")
            value = dims[name, axis]
        case [str(operation), *subtrees] if operation in _OPERATIONS:
            wanted, function = _OPERATIONS[operation]
            operands = [_formula(subtree, dims) for subtree in subtrees]
            wanted = wanted[0] * max(len(operands), 1) if wanted.endswith("+") else wanted
            kinds = "".join(map(_kind, operands))
            if (kinds.replace("i", "n").replace("f", "n") if "n" in wanted else kinds) != wanted:
                raise ValueError(f"gives '{operation}' the wrong operands")
            value = function(*operands)
        case _:
            raise ValueError("holds an unknown operation")
    if is_too_large(value) or (isinstance(value, float) and not math.isfinite(value)):
        raise TooLarge
    return value


def _tree(value: Formula | float, places: Mapping[Size, list[Any]]) -> Any:
    def call(operation: str, *operands: Formula | float) -> list[Any]:
        return [operation, *(_tree(operand, places) for operand in operands)]

    match value:
        case Symbol():
            return places[value.expr]
        case Expr():
            products = [
                call("*", *factors, *[times] * (times != 1 or not factors)) for factors, times in all_terms(value)
            ]
            terms = [product[1] if len(product) == 2 else product for product in products]
            return terms[0] if len(terms) == 1 else ["+", *terms]
        case Quotient(dividend, divisor):
            return call("//", dividend, divisor)
        case Remainder(dividend, divisor):
            return call("%", dividend, divisor)
        case Extremum(function, choices):
            return call(function, *choices)
        case Choice(test, then, otherwise):
            return call("if", test, then, otherwise)
        case Rounded(rounding, real):
            return call(rounding, real)
        case Real(operation, bits, arguments):
            return call(f"f{bits} {operation}", *arguments)
        case Comparison(expr, relation):
            return call(relation.replace(">", "<"), 0, expr)
        case Junction(junction, parts):
            return call(junction, *parts)
    return value
