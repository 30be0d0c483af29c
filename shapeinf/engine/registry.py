"""Shape rules: how one is registered, found and called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from onnx import AttributeProto

from shapeinf.engine.context import Context
from shapeinf.graph.nodes import attribute_value, canonical_domain
from shapeinf.values import OptionalValue, Shape, Tensor, TensorSequence, Value

Output: TypeAlias = Shape | Value
RuleFunction: TypeAlias = Callable[..., Output | Sequence[Output]]
_Function = TypeVar("_Function", bound=RuleFunction)
_ONE_OUTPUT = (Tensor, Shape, TensorSequence, OptionalValue)
_REQUIRED = inspect.Parameter.empty
_ANNOTATED = {"int": AttributeProto.INT, "list[int]": AttributeProto.INTS, "str": AttributeProto.STRING}


class ShapeRule:
    """A function of a Context, a node's inputs (by position) and its attributes (by keyword)."""

    def __init__(self, function: RuleFunction) -> None:
        self.function = function
        parameters = list(inspect.signature(function).parameters.values())[1:]
        self._inputs = [(each.name, each.default) for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        self._attributes = [(each.name, each.default) for each in parameters if each.kind is each.KEYWORD_ONLY]
        self._is_variadic = any(each.kind is each.VAR_POSITIONAL for each in parameters)
        self.attribute_types = {
            each.name: kind
            for each in parameters
            if each.kind is each.KEYWORD_ONLY and (kind := _ANNOTATED.get(str(each.annotation).removesuffix(" | None")))
        }
        """What the annotations ask for, to check a node that onnx has no schema for."""

    def __call__(self, ctx: Context, defaults: Mapping[str, AttributeProto]) -> Sequence[Output]:
        is_plain = len(ctx.inputs) == len(self._inputs) and None not in ctx.inputs
        inputs, attributes = ctx.inputs if is_plain else self._completed_inputs(ctx), {}
        for name, default in self._attributes:
            if (attribute := ctx.attributes.get(name) or defaults.get(name)) is not None:
                attributes[name] = attribute_value(attribute)
            elif default is _REQUIRED:
                ctx.fail(f"it needs the attribute '{name}'")
        result = self.function(ctx, *inputs, **attributes)
        return [result] if isinstance(result, _ONE_OUTPUT) else result

    def _completed_inputs(self, ctx: Context) -> list[Any]:
        inputs: list[Any] = []
        for position, (name, default) in enumerate(self._inputs):
            value: Any = ctx.inputs[position] if position < len(ctx.inputs) else None
            if value is None and name in ctx.attributes:
                value = _as_input(ctx.attributes[name])
            if value is None and default is _REQUIRED:
                ctx.fail(f"it needs the input '{name}'")
            inputs.append(default if value is None else value)
        if self._is_variadic:
            inputs += ctx.inputs[len(inputs) :]
        return inputs


_RULES: dict[tuple[str, str], list[tuple[int, RuleFunction]]] = {}
"""Each with its first opset, the newest first. A signature is read only when a model needs its rule."""


def shape_rule(*op_types: str, domain: str = "", since: int = 1) -> Callable[[_Function], _Function]:
    """Register a function as the shape rule of these operators, from opset `since` of their domain.

    The function takes a Context, then the node's inputs, then its attributes as keyword-only arguments.
    It returns a Shape or a Tensor for each output. An attribute that later opsets turned into an input
    of the same name arrives as a constant Tensor, so one rule serves both.
    """

    def register(function: _Function) -> _Function:
        for op_type in op_types:
            versions = _RULES.setdefault((canonical_domain(domain), op_type), [])
            versions[:] = sorted([(since, function), *versions], key=lambda version: -version[0])
        find_rule.cache_clear()
        return function

    return register


@lru_cache(maxsize=4096)
def find_rule(domain: str, op_type: str, opset: int) -> ShapeRule | None:
    for since, function in _RULES.get((domain, op_type), ()):
        if since <= opset:
            return ShapeRule(function)
    return None


def _as_input(attribute: AttributeProto) -> Tensor:
    is_float = attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS)
    return Tensor.of(np.array(attribute_value(attribute), np.float32 if is_float else np.int64))
