"""Sizes and indices that exporters work out by roundabout ways."""

import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model

CONSTANTS = """int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] last = {-1}, int64[1] first = {0},
               float nought = {0}, float unit = {1}, float[1] three = {3}, float[4] table = {1,1,1,1}"""
START = "shape = Shape(x)  real = Cast<to=1>(shape)  n = Size(x)  positions = Range(zero, n, one) "


def agrees(body):
    agrees_with_onnxruntime(model("float[A,B] x", START + body, constants=CONSTANTS), range(1, 6))


@pytest.mark.parametrize(
    "sizes",
    [
        "c = Greater(real, three)  r = Where(c, real, three)",
        "a = Sub(real, three)  b = Sign(a)  r = Add(b, unit)",
        "a = Div(real, three)  b = Abs(a)  c = Floor(b)  d = Sign(a)  r = Mul(c, d)",
        "r = Gather(positions, last)",
        "r = Gather(positions, first)",
        "r = ReduceMax(positions)",
        "a = Add(positions, two)  r = ReduceMin(a)",
        "parts = SplitToSequence(shape)  r = SequenceAt(parts, one)",
        "parts = SplitToSequence(shape, one)  r = SequenceAt(parts, zero)",
        "parts = SplitToSequence<keepdims=0>(shape)  a = SequenceAt(parts, one)  r = Unsqueeze(a, first)",
    ],
)
def test_sizes(sizes):
    agrees(f"{sizes}  whole = Cast<to=7>(r)  y = ConstantOfShape(whole)")


@pytest.mark.parametrize(
    "indices",
    [
        "i = Div(positions, two)",
        "end = Cast<to=1>(n)  a = Range(nought, end, unit)  i = Cast<to=7>(a)",
        "mask = ConstantOfShape<value=int64[1] {1}>(shape)  i = CumSum(mask, one)",
        "mask = ConstantOfShape<value=float[1] {1}>(shape)  a = CumSum(mask, zero)  i = Cast<to=7>(a)",
    ],
)
def test_a_table_caps_the_indices(indices):
    agrees(f"{indices}  y = Gather(table, i)")


@pytest.mark.parametrize("dtype", ["float", "bool"])
@pytest.mark.parametrize("to", [1, 7, 9])
def test_nonzero_of_ones_has_one_index_for_each(dtype, to):
    agrees(f"ones = ConstantOfShape<value={dtype}[1] {{1}}>(shape)  cast = Cast<to={to}>(ones)  y = NonZero(cast)")


def test_pinned_sizes_pass_through_what_no_expression_can_say():
    body = "a = Pow(real, three)  whole = Cast<to=7>(a)  y = ConstantOfShape(whole)"
    agrees_with_onnxruntime(model("float[2,3] x", START + body, constants=CONSTANTS))
