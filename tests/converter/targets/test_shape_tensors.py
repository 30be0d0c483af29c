"""Shape inputs, held against what NVIDIA's parser calls one."""

import pytest

import shapeinf
from converter.targets.tensorrt.shape_tensors import shape_inputs
from tests.support.graphs import model
from tests.support.tensorrt import FIXED, in_release, parsed_shape_inputs

BRANCHES = (
    "<then_branch = a () => (float[?,?] p) {p = Tile(x, s)}, else_branch = b () => (float[?,?] q) {q = Tile(x, s)}>"
)
FUNCTION = '<domain: "own", opset_import: ["": 19]> Spread (i, j) => (k) { k = Expand(i, j) }'


@pytest.mark.parametrize(
    ("inputs", "body", "wanted"),
    [
        ("int64[2] s", "y = Reshape(x, s)", ["s"]),
        ("int32[4] s", "t = Cast <to=7> (s) y = Pad(x, t)", ["s"]),
        ("int64[1] s, int64[1] e", "a = Constant <value_ints=[1]> () y = Slice(x, s, e, a)", ["s", "e"]),
        ("int64[2] s, bool c", f"y = If(c) {BRANCHES}", ["s"]),
        ("int64[2] s", "y = own.Spread(x, s)", ["s"]),
        ("int64[2] s", "y = Gather(x, s)", []),
        ("int64[2,8] s", "t = Shape(s) y = Reshape(x, t)", []),
        ("int64[N] s", "t = ReduceMax(s) u = Concat <axis=0> (t, t) y = ConstantOfShape(u)", []),
    ],
)
def test_shape_inputs(inputs, body, wanted):
    proto = model(f"float[N,8] x, {inputs} => float[?,?] y", body, functions=FUNCTION, own=1)
    assert shape_inputs(shapeinf.infer(proto)) == wanted
    assert in_release(FIXED, parsed_shape_inputs, proto.SerializeToString()) == wanted
