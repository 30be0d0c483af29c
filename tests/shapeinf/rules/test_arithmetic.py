"""Shape arithmetic is tested through the shape that it gives ConstantOfShape."""

import pytest

import shapeinf
from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model

CONSTANTS = """int64[1] two = {2}, int64[1] five = {5}, int64[1] twenty = {20}, int64[1] first = {0},
               float[1] point7 = {0.7}, float[1] half = {0.5}, float[1] seven = {7}, int64[1,1] at = {1},
               int64[1] one = {1}"""


def sized_by(body):
    """A model whose output's length is `n + 20`, where `body` computes n from the lengths a and b."""
    start = "a = Shape(p) b = Shape(q) signed = Sub(a, five) x = Cast <to=1> (a) z = Cast <to=1> (b) "
    end = "m = Add(n, twenty) y = ConstantOfShape(m)"
    return model("float[A] p, float[B] q", f"{start} {body} {end}", 20, constants=CONSTANTS)


@pytest.mark.parametrize(
    "body",
    [
        "n = Mul(signed, b)",
        "n = Div(signed, b)",
        "n = Div(b, signed)",
        "n = Div(signed, two)",
        "n = Mod(signed, b)",
        "n = Mod(b, signed)",
        "n = Mod <fmod=1> (signed, two)",
        "n = Pow(signed, two)",
        "n = Max(signed, b, two)",
        "n = Min(signed, b)",
        "n = Abs(signed)",
        "n = Neg(signed)",
        "n = Sign(signed)",
        "low = Squeeze(two) high = Squeeze(five) n = Clip(a, low, high)",
        "c = Less(a, b) n = Where(c, two, b)",
        "c = Equal(a, b) d = GreaterOrEqual(a, five) e = Xor(c, d) f = Not(e) n = Cast <to=7> (f)",
        "c = Greater(a, b) d = LessOrEqual(a, five) e = And(c, d) f = Or(e, c) n = Cast <to=7> (f)",
        "both = Concat <axis=0> (a, b) n = ReduceProd(both)",
        "both = Concat <axis=0> (a, b) n = ReduceMax(both)",
        "both = Concat <axis=0> (a, b) new = ScatterND(both, at, two) n = ReduceSum(new)",
        "both = Concat <axis=0> (a, b) rest, n = Split <num_outputs=2> (both)",
        "both = Concat <axis=0> (a, b, two) sums = CumSum(both, first) n = ReduceProd(sums)",
        "both = Concat <axis=0> (a, b, two) sums = CumSum <exclusive=1, reverse=1> (both, first) n = ReduceSum(sums)",
        "both = Concat <axis=0> (a, b) c = Less(both, five) d = ReduceMax(c) n = Cast <to=7> (d)",
        "both = Concat <axis=0> (a, b) c = Less(both, five) d = ReduceMin(c) n = Cast <to=7> (d)",
        "none = Shape <start=1> (p) n = ReduceProd(none)",
        "table = Concat <axis=0> (two, b, five, twenty) n = Gather(table, signed)",
        "both = Concat <axis=0> (a, b) c = Less(both, five) kept = NonZero(c) n = Shape <start=1> (kept)",
        "both = Concat <axis=0> (a, two, b) mask = Constant <value=bool[3] {1,0,1}> () kept = Compress(both, mask)"
        " n = ReduceProd(kept)",
        "known = Concat <axis=0> (five, first, five) i = NonZero(known) j = ReduceSum(i) n = Reshape(j, one)",
        "known = Concat <axis=0> (five, two, five) n = ArgMax <select_last_index=1> (known)",
        "known = Concat <axis=0> (five, two, twenty) top, i = TopK(known, one) n = Add(top, i)",
        "i = BitwiseOr(five, two) j = BitwiseXor(i, twenty) k = BitwiseNot(two) n = BitwiseAnd(j, k)",
        'i = Cast <to=13> (two) j = BitShift <direction="LEFT"> (i, i) n = Cast <to=7> (j)',
        "narrow = Cast <to=6> (a) n = CastLike(narrow, two)",
    ],
)
def test_integers(body):
    agrees_with_onnxruntime(sized_by(body), range(9))


@pytest.mark.parametrize(
    "body",
    [
        "f = Mul(x, point7)",
        "f = Mul(x, half)",
        "g = Div(x, seven) f = Ceil(g)",
        "g = Div(x, z) f = Floor(g)",
        "g = Mul(x, half) f = Round(g)",
        "g = Mul(x, point7) f = Round(g)",
        "g = Mul(x, z) f = Sqrt(g)",
        "f = Pow(x, half)",
        "g = Sub(x, seven) f = Mul(g, point7)",
        "g = Reciprocal(z) f = Mul(x, g)",
        "g = Mul(x, point7) f = Min(g, z)",
        "g = Mul(x, point7) c = Less(g, z) f = Cast <to=1> (c)",
        "g = Sub(x, seven) h = Abs(g) f = Mul(h, point7)",
        "g = Concat <axis=0> (x, z, seven) f = ReduceMax(g)",
        "g = Concat <axis=0> (x, z, seven) h = ReduceProd(g) f = Sqrt(h)",
        "g = Log(seven) h = Exp(half) i = Mul(g, h) f = Mul(x, i)",
        "d = Cast <to=11> (a) s = Cast <to=11> (point7) f = Mul(d, s)",
    ],
)
def test_floats_round_as_the_runtime_does(body):
    agrees_with_onnxruntime(sized_by(f"{body} n = Cast <to=7> (f)"), range(1, 51), B=[1, 3, 7, 49])


@pytest.mark.parametrize("step", [1, 3, -2])
def test_range(step):
    proto = model(
        "float[A] p, float[B] q", "a = Size(p) b = Size(q) y = Range(a, b, step)", constants=f"int64 step = {{{step}}}"
    )
    agrees_with_onnxruntime(proto)


@pytest.mark.parametrize("step", [1.0, 0.5, 0.3])
def test_float_range(step):
    body = "a = Size(p) end = Cast <to=1> (a) y = Range(start, end, step)"
    agrees_with_onnxruntime(
        model("float[A] p", body, constants=f"float start = {{0.1}}, float step = {{{step}}}"), range(40)
    )


@pytest.mark.parametrize(
    "body", ["y = Add(p, q)", "y = Max(p, q, p)", "c = Less(p, p) y = Where(c, q, p)", "y = Mean(p, q)"]
)
def test_broadcasting(body):
    agrees_with_onnxruntime(model("float[A,1,B] p, float[C,D] q", body), range(4))


@pytest.mark.parametrize("body", ["y = BitwiseAnd(p, q)", 'y = BitShift <direction="RIGHT"> (p, q)'])
def test_bitwise_broadcasting(body):
    agrees_with_onnxruntime(model("uint8[A,B] p, uint8[C] q", body), range(3))


@pytest.mark.parametrize("kernel", [1, 3, 5])
def test_same_padding_that_is_worked_out_in_floats(kernel):
    """As timm does it. Unless each step goes back to integers, five layers outgrow the limit on expressions."""
    layer = """
        s{i} = Shape<start=2>(x{i})  n{i} = Cast<to=1>(s{i})  a{i} = Div(n{i}, two)  b{i} = Ceil(a{i})
        c{i} = Mul(b{i}, two)  d{i} = Add(c{i}, reach)  e{i} = Sub(d{i}, n{i})  all{i} = Clip(e{i}, zero)
        f{i} = Div(all{i}, two)  g{i} = Floor(f{i})  h{i} = Sub(all{i}, g{i})
        p{i} = Concat<axis=0>(none, g{i}, none, h{i})  q{i} = Cast<to=7>(p{i})
        r{i} = Pad(x{i}, q{i})  x{j} = Conv<strides=[2]>(r{i}, w)
    """
    constants = f"""float two = {{2}}, float zero = {{0}}, float reach = {{{kernel - 2}}}, float[2] none = {{0,0}},
                    float[1,1,{kernel}] w = {{{",".join("1" * kernel)}}}"""
    proto = model("float[1,1,L] x0", "".join(layer.format(i=i, j=i + 1) for i in range(5)), constants=constants)
    agrees_with_onnxruntime(proto, [1, 2, 31, 32, 33, 65])
    assert str(shapeinf.infer(proto).shapes["x5"]) == "[1, 1, (L + 31) // 32]"
