"""Faults of the dynamo exporter that its records show, but hold too little to repair."""

from __future__ import annotations

import re

from converter.sampling.readers.fx_records import ResultOf, record_of
from shapeinf.sites import Site

_SINGULAR_AT_ZERO = {
    ("Log", "log"): 0,
    ("Log", "log2"): 0,
    ("Log", "log10"): 0,
    ("Sqrt", "rsqrt"): 0,
    ("Reciprocal", "reciprocal"): 0,
    ("Div", "div"): 1,
}
"""The operand that must not be 0, by the node's operator and the recorded one."""
_MAY_HOLD_A_SUM = ("Add", "Sum", "Gemm", "Conv", "ConvTranspose", "Constant")

OPERATORS = (*dict.fromkeys(operator for operator, _ in _SINGULAR_AT_ZERO), "Reshape")


def lost_step(site: Site) -> str | None:
    if _lost_epsilon(site):
        return "the exporter deleted the addition of 1e-8 or less before it, so an operand of 0 gives inf or NaN"
    if _strides_over_transposed(site):
        return "it was exported from as_strided on a permuted tensor, and reads the elements in another order"
    return None


def _lost_epsilon(site: Site) -> bool:
    """Whether the call read a sum, and the node reads the result of an earlier call or an input."""
    if (record := record_of(site.node.proto)) is None:
        return False
    position = _SINGULAR_AT_ZERO.get((site.operator, record.aten_name))
    if position is None or position >= len(record.arguments):
        return False
    operand = record.arguments[position]
    if not isinstance(operand, ResultOf) or not re.fullmatch(r"add(_\d+)?", operand.name):
        return False
    if (producer := site.producer(position)) is None:
        name = site.input_name(position)
        return site.body.outer is None and name in site.body.input_names and name != operand.name
    earlier = record_of(producer.node.proto)
    is_other_call = earlier is not None and earlier.name != record.name and earlier.aten_name != "add"
    return is_other_call and producer.operator not in _MAY_HOLD_A_SUM


def _strides_over_transposed(site: Site) -> bool:
    """The exporter flattens the tensor as it is shaped, where PyTorch strides over it as it is stored."""
    record, producer = record_of(site.node.proto), site.producer()
    if record is None or record.aten_name != "as_strided" or producer is None or producer.operator != "Transpose":
        return False
    earlier, shape = record_of(producer.node.proto), producer.shape()
    if earlier is None or shape is None or record.arguments[0] != ResultOf(earlier.name):
        return False
    order = [axis for axis in producer.attribute("perm", ()) if 0 <= axis < len(shape) and shape[axis] != 1]
    return order != sorted(order)
