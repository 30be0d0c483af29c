"""Valid int8 models that onnxruntime's optimiser breaks as it loads them, on x86 processors.

It turns a pair of QuantizeLinear and DequantizeLinear from int8 to uint8, and leaves the attribute `output_dtype` as it
was. From opset 21 it also adds such pairs itself, with that attribute, behind nodes that only move values.
"""

from __future__ import annotations

from collections.abc import Iterator

from onnx import TensorProto

from shapeinf.loading.declarations import is_stored
from shapeinf.loading.demands import demand
from shapeinf.loading.problem import Problem, ProblemKind
from shapeinf.loading.registry import runtime_name
from shapeinf.sites import Site

FIRST_FAULTY_OPSET = 21
MOVING = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_MAY_VANISH = (
    *MOVING,
    *("Cast", "CastLike", "Clip", "Dropout", "Expand", "Identity", "Relu"),
    *("Add", "Sub", "Mul", "Div", "Shape"),
)
"""The optimiser may remove or merge these first."""


@demand("QuantizeLinear")
def _marked_pair(site: Site) -> Iterator[Problem]:
    if site.attribute("output_dtype") != TensorProto.INT8 or not _is_converted(site):
        return
    (reader, *_), source = site.users() or [site], site.producer()
    is_pair = reader.operator == "DequantizeLinear" and _is_converted(reader) and reader.numbers(2) == site.numbers(2)
    may_follow_a_pair = source is not None and source.operator in ("DequantizeLinear", *_MAY_VANISH)
    if is_pair and not may_follow_a_pair and _is_settled(reader) and _is_used_once(site) and _is_used_once(reader):
        yield _broken(
            site, "output-dtype", "an int8 QuantizeLinear with output_dtype", "remove the attribute, which is redundant"
        )


@demand("DequantizeLinear")
def _moved_values(site: Site) -> Iterator[Problem]:
    if site.opset < FIRST_FAULTY_OPSET or not _is_converted(site):
        return
    for user in site.users():
        is_moved = user.operator in MOVING and user.shape() != user.output_shape() and user.producer() is site
        if is_moved and _is_settled(user) and _is_used_once(user) and not _may_cancel(user):
            remedy = f"quantise its output again with the same scale, or use opset {FIRST_FAULTY_OPSET - 1}"
            yield _broken(user, f"dequantised: {user.operator}", f"{user.operator} on dequantised int8 values", remedy)


def _is_converted(site: Site) -> bool:
    """Whether it works on activations, with one stored scale and int8 zero point."""
    x = site.input()
    if site.body.guard is not True or x is None or not x.from_data or site.dtype(2) != "int8":
        return False
    return all(len(site.numbers(place) or ()) == 1 and is_stored(site.body, site.input_name(place)) for place in (1, 2))


def _is_settled(site: Site) -> bool:
    """Whether its readers stay as they are, and none quantises."""
    return not any(user.operator in ("QuantizeLinear", *_MAY_VANISH) for user in site.users())


def _may_cancel(site: Site) -> bool:
    """A Transpose is pushed through other nodes, until it meets another one."""
    others = (other for other in site.body.sites if other is not site)
    return site.operator == "Transpose" and any(other.operator == "Transpose" for other in others)


def _is_used_once(site: Site) -> bool:
    """For several uses the DequantizeLinear is copied, and such a pair is left alone."""
    name = site.output_name()
    return sum(user.node.inputs.count(name) for user in site.users()) + (name in site.body.output_names) == 1


def _broken(site: Site, key: str, what: str, remedy: str) -> Problem:
    message = f"on an x86 CPU, the optimiser of {runtime_name()} fails to load {what}"
    return Problem(site.node, message, remedy, ProblemKind.NO_CPU_KERNEL, key)
