"""Telling a mask from an image or a signal, and which of its values means "not there"."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shapeinf.axes import REGROUPING
from shapeinf.sites import Body, Site
from shapeinf.values import dtype_name

_RESAMPLING = ("Slice", "Gather", "Split", "Resize", "MaxPool", "AveragePool", "Pad")
_KEEP_VALUES = (*REGROUPING, *_RESAMPLING, "Cast", "CastLike", "Identity", "Transpose", "Expand", "Tile")
_WITH_A_CONSTANT: dict[str, Callable[[Any, Any], Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}
_MASK_NAME = re.compile(r"mask(?!ed)|(?<!in)valid", re.IGNORECASE)
_NAME_OF_AN_ABSENCE = re.compile(r"pad|ignore|invalid", re.IGNORECASE)
_HIDING_SCORE = -100
"""A score below it has no weight after a Softmax."""
_Use = tuple[Site, int, tuple[float, float]]
"""A node, the position at which it reads a mask, and what a 0 and a 1 of the mask have become there."""


def absent_values(graph: Body, name: str) -> set[float] | None:
    """None for an input that is no mask. Otherwise the values that may mean "not there": one if that is clear."""
    tensor = graph.tensor(name)
    if tensor is None or (dtype := dtype_name(tensor.dtype)) is None:
        return None
    uses = list(_uses(graph, name))
    is_named = bool(_MASK_NAME.search(name)) or (dtype == "bool" and bool(_NAME_OF_AN_ABSENCE.search(name)))
    if "float" in dtype and any(_is_added_to_scores(site, pair, is_named) for site, _, pair in uses):
        return {-1e4 if dtype == "float16" else -1e9}
    shown = {value for use in uses for value in _absent_values(*use)}
    is_counted = any(_is_count(site) for site, _, _ in uses)
    is_weight = any(site.op_type == "Mul" for site, _, _ in uses)
    is_flag = dtype in ("bool", "int32", "int64") or _is_only_tested(uses)
    if shown and (is_named or is_flag or (is_counted and is_weight) or (dtype == "uint8" and is_counted)):
        return shown
    if is_named:
        return {float(bool(_NAME_OF_AN_ABSENCE.search(name)))}
    return {0, 1} if dtype == "bool" else None


def _uses(graph: Body, name: str) -> Iterator[_Use]:
    pending, seen = [(name, (0.0, 1.0))], {name}
    while pending:
        name, pair = pending.pop()
        for site in graph.users(name):
            if site.op_type in ("Shape", "Size") or name not in site.node.inputs:
                continue
            position = list(site.node.inputs).index(name)
            if (after := _mapped(site, position, pair)) is None:
                yield site, position, pair
                continue
            pending += [(output, after) for output in site.node.outputs if output not in seen]
            seen.update(site.node.outputs)


def _mapped(site: Site, position: int, pair: tuple[float, float]) -> tuple[float, float] | None:
    zero, one = pair
    if site.op_type in _KEEP_VALUES and position == 0:
        return pair
    if site.op_type == "Not":
        return float(not zero), float(not one)
    if site.op_type in _WITH_A_CONSTANT and (constant := _scalar(site, 1 - position)) is not None:
        with np.errstate(all="ignore"):
            zero, one = _WITH_A_CONSTANT[site.op_type](*[np.array(pair), constant][:: -1 if position else 1])
        return float(zero), float(one)
    if site.op_type == "Where" and position == 0:
        then, otherwise = _scalar(site, 1), _scalar(site, 2)
        if then is not None and otherwise is not None:
            return then if zero else otherwise, then if one else otherwise
    return None


def _scalar(site: Site, position: int) -> float | None:
    numbers = site.numbers(position)
    return float(numbers[0]) if numbers and len(numbers) == 1 else None


def _absent_values(site: Site, position: int, pair: tuple[float, float]) -> Iterator[float]:
    """Which of 0 and 1 makes a node ignore an element."""
    if site.op_type in ("Mul", "And", "MatMul", "ReduceSum", "CumSum") or "Attention" in site.op_type:
        hidden = [value <= _HIDING_SCORE for value in pair] if min(pair) <= _HIDING_SCORE else [not v for v in pair]
    elif site.op_type == "Add":
        hidden = [value <= _HIDING_SCORE for value in pair]
    elif site.op_type == "Where" and position == 0:
        is_filled = [not (tensor := site.input(branch)) or not tensor.from_data for branch in (2, 1)]
        hidden = [is_filled[bool(value)] for value in pair]
    else:
        return
    if hidden[0] != hidden[1]:
        yield float(hidden[1])


def _is_only_tested(uses: list[_Use]) -> bool:
    return all(site.op_type == "Where" and position == 0 for site, position, _ in uses)


def _is_count(site: Site) -> bool:
    """A sum that something is divided by, perhaps after a clamp."""
    if site.op_type != "ReduceSum":
        return False
    steps = [site, *(user for user in site.users() if user.op_type in (*_KEEP_VALUES, "Clip", "Max", "Add"))]
    return any(user.op_type == "Div" and user.producer(1) is step for step in steps for user in step.users())


def _is_added_to_scores(site: Site, pair: tuple[float, float], is_named: bool) -> bool:
    if pair != (0, 1):
        return False
    if "Attention" in site.op_type:
        return is_named
    has_scores = is_named or any((p := site.producer(place)) and p.op_type not in _KEEP_VALUES for place in (0, 1))
    users = [user for step in site.users() for user in (step.users() if step.op_type in _KEEP_VALUES else [step])]
    return site.op_type == "Add" and has_scores and any("Softmax" in user.op_type for user in users)
