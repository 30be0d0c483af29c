"""Indices that are computed in floats, for a runtime whose optimiser changes the last bit of such arithmetic."""

from __future__ import annotations

import itertools
import math

import numpy as np
from onnx import TensorProto

from converter.change import change_at
from converter.graph.builder import Array
from converter.target import Edit, Job, Violation
from shapeinf.sites import Site

_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)
_ARITHMETIC = ("Add", "Cast", "Ceil", "Clip", "Div", "Floor", "Greater", "Max", "Min", "Mul", "Neg", "Sub", "Where")


def reordered_steps(cast: Site) -> list[Site]:
    """If the node turns a scaled ramp into indices, the steps before it that would be rounded otherwise."""
    if cast.dtype() != "float32" or cast.attribute("to") not in _INDEX_TYPES or len(cast.shape() or ()) != 1:
        return []
    steps = [cast]
    for step in steps:
        sources = map(step.producer, range(len(step.node.inputs))) if step.operator in _ARITHMETIC else ()
        steps += [source for source in dict.fromkeys(sources) if source and source not in steps]
    return [step for step in steps if _is_reordered(step)] if any(map(_reads_ramp, steps)) else []


def _reads_ramp(site: Site) -> bool:
    table = site.numbers(0) or ()
    return site.operator == "Range" or (len(table) > 1 and bool((np.diff(table) == 1).all()))


def _is_reordered(site: Site) -> bool:
    """x / y becomes x * (1 / y), and for constants, (x + b) * c becomes x * c + b * c. A power of two survives both."""
    if site.operator not in ("Div", "Mul") or site.dtype() != "float32":
        return False
    constants, before = site.numbers(1), site.producer()
    if constants is not None and (site.numbers(0) or all(abs(math.frexp(c)[0]) == 0.5 for c in constants)):
        return False
    is_shifted = before is not None and before.operator in ("Add", "Sub") and before.numbers(1) is not None
    return site.operator == "Div" or (is_shifted and constants is not None)


def keep_order(violation: Violation) -> Edit:
    def make(job: Job) -> None:
        for step in (step for step in reordered_steps(violation.site) if not job.editor.has_replaced(step)):
            x, y = job.editor.input(step), job.editor.input(step, 1)
            result = _rounded_quotient(x, y) if step.operator == "Div" else x * (y + (x - x))  # no longer a constant
            job.editor.replace(step, [result], change_at(step, step.op_type, "exact arithmetic", violation.reason))

    return Edit(make)


def _rounded_quotient(x: Array, y: Array) -> Array:
    """An estimate, corrected by its remainder. That is exact, as the product of two halves fits in float32."""
    inverse = y.builder.op("Reciprocal", y)
    estimate, rest = x * inverse, x
    for first, second in itertools.product(_halves(estimate), _halves(y)):
        rest = rest - first * second
    return estimate + rest * inverse


def _halves(x: Array) -> tuple[Array, Array]:
    """Veltkamp's split into the upper and the lower 12 bits."""
    spread = x * (2**12 + 1)
    upper = spread - (spread - x)
    return upper, x - upper
