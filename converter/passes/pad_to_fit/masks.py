"""Telling a mask from an image or a signal, and which of its values means "not there"."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from converter.passes.pad_to_fit.padded_graph import PaddedGraph
from converter.passes.pad_to_fit.sources import COPIES, among, is_data, operand, upstream
from shapeinf.axes import spanned_sizes
from shapeinf.dataflow import Flow
from shapeinf.positions import FLOATS
from shapeinf.sites import Site
from shapeinf.values import INDEX_TYPES, NumpyArray

_KEEP_VALUES = (*COPIES, "Resize", "MaxPool", "AveragePool", "Pad", "Trilu")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Neg": np.negative,
    "Log": np.log,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Where": np.where,
}
_NEUTRAL = {"Add": 0, "Sub": 0, "Or": 0, "And": 1, "Div": 1}
"""What stands in for an operand that has nothing to do with the mask."""
_MASK_NAME = re.compile(r"mask(?!ed)|(?<!in)valid", re.IGNORECASE)
_NAME_OF_AN_ABSENCE = re.compile(r"pad|ignore|invalid", re.IGNORECASE)
_HIDING_SCORE = -100
"""A score below it has no weight after a Softmax."""


class _Use(enum.IntEnum):
    """What a node does with an input. The later, the better it shows what a mask's values mean."""

    OTHER = enum.auto()
    WEIGHS = enum.auto()
    SELECTS = enum.auto()
    COUNTS = enum.auto()
    ADDS_TO_SCORES = enum.auto()
    HIDES_SCORES = enum.auto()


def absent_values(model: PaddedGraph, name: str) -> set[float]:
    """The values that may mean "not there": one if that is clear, and none for an input that is no mask."""
    mask, uses = Flow(model.graph, name), dict[_Use, set[float]]()
    for use, values in _uses(model, mask):
        uses.setdefault(use, set()).update(values)
    is_bool, best = mask.dtype == TensorProto.BOOL, max(uses, default=_Use.OTHER)
    is_named = _MASK_NAME.search(name) or (is_bool and _NAME_OF_AN_ABSENCE.search(name))
    if best is _Use.ADDS_TO_SCORES and mask.dtype in FLOATS and (is_named or len(uses) == 1):
        return {-1e4 if mask.dtype == TensorProto.FLOAT16 else -1e9}
    only_masks = _Use.OTHER not in uses and best not in (_Use.WEIGHS, _Use.COUNTS)
    is_in_a_mean = _Use.COUNTS in uses and (_Use.WEIGHS in uses or mask.dtype == TensorProto.UINT8)
    if not (is_named or is_bool or mask.dtype in INDEX_TYPES or only_masks or is_in_a_mean):
        return set()
    if shown := uses.get(best):
        is_blend = best is _Use.WEIGHS and len(shown) > 1
        return set() if is_blend else shown
    if is_named:
        return {float(bool(_NAME_OF_AN_ABSENCE.search(name)))}
    return {0, 1} if is_bool else set()


def _uses(model: PaddedGraph, mask: Flow) -> Iterator[tuple[_Use, list[float]]]:
    """Follows the pair of numbers that a 0 and a 1 become. Each use comes with the one that it ignores, if any.

    Once other values are added to the mask, only a Softmax shows anything.
    """
    pairs, in_sums = {mask: np.array([0.0, 1.0])}, set[Flow]()
    for site in model.dataflow.sites:
        flows, outputs = model.dataflow.inputs[site], model.dataflow.outputs[site].values()
        known = {at: pairs[flow] for at, flow in flows.items() if flow in pairs}
        if not known or site.op_type in ("Shape", "Size") or (site.op_type == "CastLike" and 0 not in known):
            continue
        operands = {at: known[at] if at in known else _uniform(flow) for at, flow in flows.items()}
        is_sum = not in_sums.isdisjoint(flows.values())
        if (pair := _result(site, operands, known)) is not None:
            pairs |= dict.fromkeys(outputs, pair)
            if is_sum or (site.op_type in ("Add", "Sub") and any(value is None for value in operands.values())):
                in_sums.update(outputs)
        elif not is_sum or _takes_scores(model, site, max(known)):
            for position, pair in known.items():
                use, ignored = _use(model, site, position, pair, is_sum)
                yield use, [float(ignored[1])] if ignored[0] != ignored[1] else []


def _uniform(flow: Flow) -> float | None:
    """The number that fills a constant."""
    *_, first = upstream([flow], among(*COPIES))
    numbers = first.tensor.numbers if first.tensor else None
    if (site := first.maker) and site.op_type == "ConstantOfShape":
        numbers = np.zeros(1) if site.attribute("value") is None else numpy_helper.to_array(site.attribute("value"))
    if numbers is None or numbers.dtype.kind not in "biuf" or np.unique(numbers).size != 1:
        return None
    return float(numbers.flat[0])


def _result(site: Site, operands: Mapping[int, Any], known: Mapping[int, NumpyArray]) -> NumpyArray | None:
    """What the pairs become, if the node only passes them on."""
    if site.op_type in _KEEP_VALUES:
        is_test = (output := site.output()) and output.dtype == TensorProto.BOOL
        return (known[0] != 0).astype(float) if is_test and 0 in known else known.get(0)
    if site.op_type in ("Concat", "Max", "Clip") or (site.op_type == "Where" and 0 not in known):
        return next(iter(known.values()))
    values = [_NEUTRAL.get(site.op_type) if value is None else value for value in operands.values()]
    if site.op_type not in _FUNCTIONS or any(value is None for value in values):
        return None
    with np.errstate(all="ignore"):
        return np.asarray(_FUNCTIONS[site.op_type](*values), float)


def _takes_scores(model: PaddedGraph, site: Site, position: int) -> bool:
    if "Attention" in site.op_type:
        return position >= 3
    return "Softmax" in site.op_type and any(map(model.is_padded, spanned_sizes(site)))


def _use(model: PaddedGraph, site: Site, position: int, pair: NumpyArray, is_sum: bool) -> tuple[_Use, Any]:
    """And for each of the pair, whether the node ignores such an element."""
    neither = False, False
    if _takes_scores(model, site, position):
        if pair.min() <= _HIDING_SCORE or operand(site, position).dtype not in FLOATS:
            return _Use.HIDES_SCORES, pair <= _HIDING_SCORE if pair.min() < 0 else pair == 0
        is_added = (is_sum or "Attention" in site.op_type) and pair[0] == 0 < pair[1]
        return _Use.ADDS_TO_SCORES if is_added else _Use.OTHER, neither
    if site.op_type == "Where" and position == 0:
        return _Use.SELECTS, [not is_data(operand(site, 1 if value else 2)) for value in pair]
    if (site.op_type, position) in (("NonZero", 0), ("Compress", 1)):
        return _Use.SELECTS, pair == 0
    if site.op_type in ("ReduceSum", "ReduceMean") and _is_divisor(site):
        return _Use.COUNTS, pair == 0
    if site.op_type in ("Mul", "MatMul"):
        return _Use.WEIGHS, pair == 0 if is_data(operand(site, 1 - position)) else neither
    return (_Use.WEIGHS, pair == 0) if site.op_type in ("ReduceSum", "CumSum") else (_Use.OTHER, neither)


def _is_divisor(site: Site) -> bool:
    """Perhaps after a clamp."""
    passes = among(*COPIES, "Clip", "Max", "Add")
    steps = [site, *filter(passes, site.downstream(passes))]
    return any(user.op_type == "Div" and user.producer(1) is step for step in steps for user in step.users())
