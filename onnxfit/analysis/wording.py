"""Putting dims, requirements and conditions into words."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from onnx import ValueInfoProto

from shapeinf.conditions.simplification import Condition
from shapeinf.conditions.size_sets import listed
from shapeinf.conditions.summary import LONGEST_LINE
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, Symbol, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.handle import DimensionHandle, Origin
from shapeinf.dims.logic import conjuncts
from shapeinf.dims.printing import Printer, show
from shapeinf.inference import Inference
from shapeinf.pairs import DimensionHandlePair, Relation, Requirement
from shapeinf.values import Tensor

_MAX_SOURCES = 3
_FAR = 2**24
_OPAQUE_NAME = re.compile(r"_\d+$|^d_")
# The words between two dims that break a relation, and after them.
_RELATIONS = {
    Relation.EQUAL: (" is not ", ""),
    Relation.BROADCASTABLE: (" and ", " differ, and neither is 1"),
    Relation.AT_MOST: (" is more than ", ""),
    Relation.DIVIDES: (" does not divide ", ""),
}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def joined(texts: Sequence[str]) -> str:
    *others, last = texts
    return f"{', '.join(others)} and {last}" if others else last


def are(names: Sequence[str]) -> str:
    return f"{joined(names)} {'are' if len(names) > 1 else 'is'}"


def bracketed(dims: Iterable[object] | None) -> str:
    return "[?]..." if dims is None else f"[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"


def shapes_text(shapes: Mapping[str, Sequence[object] | None]) -> str:
    return ", ".join(f"{name} = {bracketed(shape)}" for name, shape in shapes.items())


def values_text(case: Truth) -> str:
    """A test on small inputs, each under its own name."""
    named: dict[Symbol, Size] = {
        symbol: Symbol(symbol.name, symbol.index, Source.INPUT, symbol.low, symbol.high).expr
        for symbol in symbols_of(case)
    }
    return " and ".join(_flag_text(part) or show(part) for part in conjuncts(substitute(case, named)))


def _flag_text(test: Truth) -> str | None:
    (flag, *others) = symbols_of(test)
    is_flag = not others and (flag.low, flag.high) == (0, 1)
    return f"{flag.name} == {substitute(test, {flag: 1})}" if is_flag else None


def declared_text(declared: ValueInfoProto) -> str:
    tensor = declared.type.tensor_type
    dims = (dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim)
    return bracketed(dims if tensor.HasField("shape") else None)


def is_far_limit(size: int) -> bool:
    """Whether a greatest size is one that nobody reaches, such as a stand-in for "to the end"."""
    return size >= _FAR


def dim_places(inference: Inference, symbols: Iterable[Symbol]) -> Iterator[str]:
    """Where each dim stands whose name does not say, as that of `p2o_DynamicDimension_1` does not."""
    for symbol in symbols:
        places = (
            f"{symbol.name} is axis {axis} of '{name}'"
            for name, value in inference.inputs.values.items()
            for axis, dim in enumerate(value.known_shape or () if isinstance(value, Tensor) else ())
            if dim.size is symbol.expr
        )
        yield from islice(places, int(bool(_OPAQUE_NAME.search(symbol.name))))


def place(origin: Origin) -> str:
    if origin.node and origin.node.proto.op_type != "Constant":
        return str(origin.node)
    return f"the constant '{origin.tensor}'" if origin.axis is None else f"axis {origin.axis} of '{origin.tensor}'"


def dims_of(requirement: Requirement) -> tuple[DimensionHandle, ...]:
    return (requirement.first, requirement.second) if isinstance(requirement, DimensionHandlePair) else ()


def dims_at_fault(requirement: Requirement) -> tuple[DimensionHandle, ...]:
    """Those that a failure names. Where a size must be at least 1, the 1 goes without saying."""
    is_floor = isinstance(requirement, DimensionHandlePair) and requirement.relation is Relation.AT_MOST
    dims = dims_of(requirement)
    return dims[1:] if is_floor and dims[0].size == 1 else dims


def failure_parts(requirement: Requirement) -> list[str]:
    """What goes wrong, as the words before, between and after `dims_at_fault`."""
    if not isinstance(requirement, DimensionHandlePair):
        return [requirement.reason]
    between, after = _RELATIONS[requirement.relation]
    axis = "" if requirement.axis is None else f" (axis {requirement.axis})"
    if len(dims_at_fault(requirement)) == 1:
        return [
            f"{requirement.reason}, but {'it' if requirement.reason.endswith('positive') else 'the size'} is ",
            axis,
        ]
    return [f"{requirement.reason}, but ", between, after + axis]


class Wording:
    """Words for one report. With `sizes`, dims are given as numbers at those sizes."""

    def __init__(self, printer: Printer, sizes: Mapping[Symbol, int] | None = None) -> None:
        self._printer, self._sizes = printer, sizes or {}

    def dim(self, dim: DimensionHandle) -> str:
        return self._printer(substitute(dim.size, self._sizes) if self._sizes else dim.size) if dim.is_known else "?"

    def failure(self, requirement: Requirement) -> str:
        """What goes wrong, with both dims."""
        first, *rest = failure_parts(requirement)
        dims = dims_at_fault(requirement)
        return first + "".join(self.dim(dim) + words for dim, words in zip(dims, rest, strict=True))

    def origins(self, requirement: Requirement) -> list[str]:
        """A line for each dim that says where it came from."""
        dims = dims_at_fault(requirement)
        width = max((len(self.dim(dim)) for dim in dims), default=0)
        return [f"{self.dim(dim):<{width}}  {self.origin(dim)}" for dim in dims]

    def origin(self, dim: DimensionHandle) -> str:
        if dim.origin:
            roots = _places([origin for origin in _roots(dim) if origin != dim.origin])
            return f"from {place(dim.origin)}" + (f", derived from {_joined(roots)}" if roots else "")
        parts = [(part, part.origin) for part in _ancestors(dim, beyond_origins=False) if part.origin]
        parts = [(part, origin) for part, origin in parts if part.size != 1] or parts
        if not parts:
            return "set by this node"
        if len(parts) == 1:
            part = parts[0][0]
            step = "" if self.dim(part) == self.dim(dim) else f"computed from {self.dim(part)}, "
            return step + self.origin(part)
        sizes: dict[str, list[str]] = {}
        for part, origin in parts:
            sizes.setdefault(place(origin), []).append(self.dim(part))
        sources = [f"{', '.join(lengths)} in {where}" for where, lengths in sizes.items()]
        return f"computed from {_joined(sources)}"

    def trace(self, dim: DimensionHandle) -> list[dict[str, object]]:
        """The steps that led to a dim, from the nearest back to an input or a constant."""
        return [
            {
                "size": self.dim(step),
                "node": step.origin.node and step.origin.node.path,
                "tensor": step.origin.tensor,
                "axis": step.origin.axis,
            }
            for step in dim.history()
            if step.origin
        ]

    def expression(self, condition: Condition) -> str:
        return (
            self._printer(condition.truth)
            if condition.sizes is None
            else condition.sizes.expression(condition.symbols[0].name)
        )

    def short_lines(self, condition: Condition) -> list[str]:
        """Its expression, with the stride apart from the limits if they are long together."""
        text = self.expression(condition)
        is_one_pattern = condition.sizes is not None and len(condition.sizes.patterns) == 1
        return text.split(" and ") if is_one_pattern and len(text) > LONGEST_LINE else [text]

    def rule(self, condition: Condition) -> str:
        """A condition for people: the regular rule, without its irregular sizes."""
        if condition.sizes is not None:
            return condition.sizes.regular.expression(condition.symbols[0].name, for_people=True)
        for pair in condition.requirements:
            if isinstance(pair, DimensionHandlePair) and _is_whole_broadcast(pair, condition.truth):
                return f"{self.dim(pair.first)} == {self.dim(pair.second)} or one is 1"
        return self._printer(condition.truth)

    @staticmethod
    def irregular_sizes(conditions: Iterable[Condition]) -> str | None:
        """One line on the tiny sizes that pass although the rules do not cover them, whatever the other dims are."""
        conditions = list(conditions)
        linked = {symbol for condition in conditions if not condition.sizes for symbol in condition.symbols}
        found = [
            condition
            for condition in conditions
            if condition.sizes and condition.sizes.irregular_sizes and condition.symbols[0] not in linked
        ]
        if not found:
            return None
        sizes = "; ".join(
            f"{condition.symbols[0].name} {listed(condition.sizes.irregular_sizes)}"
            for condition in found
            if condition.sizes
        )
        pairs = [
            pair for condition in found for pair in condition.requirements if isinstance(pair, DimensionHandlePair)
        ]
        how = " through broadcasting" if any(pair.relation is Relation.BROADCASTABLE for pair in pairs) else ""
        return f"These tiny sizes also run{how}: {sizes}"


def _is_whole_broadcast(pair: DimensionHandlePair, truth: Truth) -> bool:
    """Whether a condition is just that two dims broadcast, either of which can be 1."""
    either_way = all(dim.equals(1) is not False for dim in (pair.first, pair.second))
    return either_way and truth == Relation.BROADCASTABLE.between(pair.first.size, pair.second.size)


def _ancestors(dim: DimensionHandle, *, beyond_origins: bool) -> Iterator[DimensionHandle]:
    """A dim and those that it was worked out from, first operands first."""
    pending, seen = [dim], {dim}
    while pending:
        yield (step := pending.pop())
        if beyond_origins or step.origin is None:
            new = [operand for operand in dict.fromkeys(step.operands) if operand not in seen]
            seen.update(new)
            pending += reversed(new)


def _roots(dim: DimensionHandle) -> list[Origin]:
    """Where a dim starts: at one input axis for each of its symbols, or else at the end of its history."""
    wanted = {symbol.expr for symbol in symbols_of(dim.size)}
    starts: dict[Size, Origin] = {}
    for step in _ancestors(dim, beyond_origins=True) if len(wanted) > 1 else ():
        if step.origin and not step.operands and step.size in wanted:
            starts.setdefault(step.size, step.origin)
    return list(starts.values()) or [step.origin for step in dim.history() if step.origin][-1:]


def _places(origins: Sequence[Origin]) -> list[str]:
    """Several axes of one input are one place."""
    axes = sorted(origin.axis for origin in origins if origin.axis is not None and not origin.node)
    if len(axes) == len(origins) > 1 and len({origin.tensor for origin in origins}) == 1:
        return [f"axes {joined([*map(str, axes)])} of '{origins[0].tensor}'"]
    return [*map(place, origins)]


def _joined(texts: Sequence[str]) -> str:
    return joined(texts if len(texts) <= _MAX_SOURCES else [*texts[: _MAX_SOURCES - 1], "others"])
