"""The multiply-adds of one node: those of its matrix products and convolutions, bias aside.

A rule counts what the operator's definition multiplies. A kernel may skip some of it, as under a causal mask.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeAlias

from shapeinf.cost.zero_macs import PRODUCTLESS
from shapeinf.dims.arithmetic import floor_divide, maximum
from shapeinf.dims.expr import Size, Source, TooLarge, multiply, sources_of
from shapeinf.sites import Site
from shapeinf.values import UnknownInput, formula_of

MacsRule: TypeAlias = Callable[[Site], Size]
RULES: dict[str, MacsRule] = {}


def macs_rule(*op_types: str, microsoft: str = "") -> Callable[[MacsRule], MacsRule]:
    """Register a rule for some operators, and for those of com.microsoft that `microsoft` lists between spaces."""

    def register(rule: MacsRule) -> MacsRule:
        RULES.update(dict.fromkeys([*op_types, *(f"com.microsoft::{name}" for name in microsoft.split())], rule))
        return rule

    return register


def macs_of(site: Site) -> Size | None:
    """None if the operator has no rule, or if the shapes that the rule needs are not known."""
    if site.operator not in RULES:
        return 0 if site.operator in PRODUCTLESS else None
    # A node that its shape rule refused has no shapes, and may have any inputs.
    if all(site.output_shape(position) is None for position in range(len(site.node.outputs))):
        return None
    try:
        count = RULES[site.operator](site)
    except (UnknownInput, TooLarge):
        return None
    return None if Source.UNKNOWN in sources_of(count) else count


def _known(shape: tuple[Size, ...] | None) -> tuple[Size, ...]:
    if shape is None:
        raise UnknownInput
    return shape


def _shape(site: Site, position: int = 0) -> tuple[Size, ...]:
    return _known(site.shape(position))


def _output(site: Site) -> tuple[Size, ...]:
    return _known(site.output_shape())


# Convolutions


@macs_rule(
    "Conv",
    "ConvInteger",
    "DeformConv",
    "CausalConvWithState",
    "com.microsoft.nchwc::Conv",
    microsoft="FusedConv NhwcConv NhwcFusedConv",
)
def convolution(site: Site) -> Size:
    """Each output element takes one filter."""
    return multiply(_output(site)) * multiply(_shape(site, 1)[1:])


@macs_rule("QLinearConv", microsoft="QLinearConv")
def quantised_convolution(site: Site) -> Size:
    return multiply(_output(site)) * multiply(_shape(site, 3)[1:])


@macs_rule("ConvTranspose")
def transposed_convolution(site: Site) -> Size:
    """Each input element is spread through one filter."""
    return multiply(_shape(site)) * multiply(_shape(site, 1)[1:])


# Matrix products


@macs_rule(
    "MatMul",
    "MatMulInteger",
    "QLinearMatMul",
    "GroupedMatMul",
    microsoft="DynamicQuantizeMatMul GemmFastGelu MatMulBnb4 MatMulIntegerToFloat MatMulNBits",
)
def matmul(site: Site) -> Size:
    return multiply(_output(site)) * _shape(site)[-1]


@macs_rule("Gemm", microsoft="FusedGemm FusedMatMul FusedMatMulActivation QGemm TransposeMatMul")
def gemm(site: Site) -> Size:
    a = _shape(site)
    rows_axis = 0 if site.attribute("transBatchA") or len(a) == 1 else -2
    return multiply(_output(site)) * a[rows_axis if site.attribute("transA") else -1]


@macs_rule("ai.onnx.ml::LinearClassifier", "ai.onnx.ml::LinearRegressor")
def linear_model(site: Site) -> Size:
    return multiply(_shape(site)[:-1]) * len(site.attribute("coefficients", ()))


@macs_rule("Einsum")
def einsum(site: Site) -> Size:
    """Operands are multiplied from left to right, and an axis is summed as soon as no other operand has it."""
    left, arrow, right = site.attribute("equation").replace(" ", "").partition("->")
    operands = [_labelled(term, _shape(site, position)) for position, term in enumerate(left.split(","))]
    output = set(right) if arrow else {label for label in left if left.count(label) == 1}
    total: Size = 0
    product = operands[0]
    for place, operand in enumerate(operands[1:], 1):
        later = output.union(*operands[place + 1 :])
        shared = product.keys() & operand.keys()
        lengths = product | operand | {label: maximum([product[label], operand[label]]) for label in shared}
        product = {label: length for label, length in lengths.items() if label in later or label.isdigit()}
        total += multiply(length for label, length in lengths.items() if label in shared or label in product)
    return total


def _labelled(term: str, shape: tuple[Size, ...]) -> dict[str, Size]:
    """The length of each label. The axes under '...' are numbered from the last."""
    before, *after = re.split(r"\.\.\.", term)
    unnamed = len(shape) - len(term.replace("...", ""))
    return dict(zip([*before, *map(str, reversed(range(unnamed))), *"".join(after)], shape, strict=True))


# Recurrent layers


@macs_rule("RNN", "GRU", "LSTM", microsoft="DynamicQuantizeLSTM")
def recurrent(site: Site) -> Size:
    """Each step of each sequence meets all of W and R. `sequence_lens` is taken to cut none short."""
    return multiply(_shape(site)[:2]) * (multiply(_shape(site, 1)) + multiply(_shape(site, 2)))


# Attention: for each key, an element of the queries gives part of a score, and one of the output takes a value.


def _cached(site: Site, position: int, axis: int = 2) -> Size:
    return _shape(site, position)[axis] if site.input(position) else 0


def _scalar(site: Site, position: int) -> Size:
    tensor = site.input(position)
    if tensor is None or tensor.values is None:
        raise UnknownInput
    value = formula_of(tensor.values.item())
    assert isinstance(value, Size)
    return value


@macs_rule("Attention", "ai.onnx.preview::FlexAttention")
def attention(site: Site) -> Size:
    keys = _shape(site, 1)[-2] + _cached(site, 4)
    return (multiply(_shape(site)) + multiply(_output(site))) * keys


@macs_rule(microsoft="Attention QAttention")
def projecting_attention(site: Site) -> Size:
    (batch, length, channels), columns, value_width = _shape(site), _shape(site, 1)[1], _output(site)[2]
    past = _cached(site, 8 if site.op_type == "QAttention" else 4, axis=3)
    if site.op_type == "Attention" and site.attribute("past_present_share_buffer") and site.input(4):
        past = _scalar(site, 6)
    query_width = floor_divide(columns - value_width, 2)
    return batch * length * (channels * columns + (query_width + value_width) * (past + length))


@macs_rule(microsoft="MultiHeadAttention")
def multi_head_attention(site: Site) -> Size:
    query, key = _shape(site), _shape(site, 1 if site.input(1) else 0)
    query_elements = multiply(query if len(query) == 3 else (*query[:3], query[4]))
    past = _scalar(site, 8) if site.input(6) and site.input(8) else _cached(site, 6)
    return (query_elements + multiply(_output(site))) * (past + key[2 if len(key) == 4 else 1])


@macs_rule(microsoft="GroupQueryAttention")
def group_query_attention(site: Site) -> Size:
    return 2 * multiply(_output(site)) * _scalar(site, 6)
