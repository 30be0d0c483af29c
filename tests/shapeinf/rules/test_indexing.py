import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model

SCALARS = "int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}"


def test_gather_by_constants():
    proto = model("float[A,B] x", "y = Gather <axis=1> (x, i)", constants="int64[2,2] i = {0, 2, -4, 1}")
    agrees_with_onnxruntime(proto)


def test_a_position_table_caps_a_range_of_any_length():
    body = """p = Size(past) s = Size(new) end = Add(p, s) i = Range(p, end, one) j = Unsqueeze(i, last)
              y = Gather(table, j)"""
    proto = model("float[P] past, float[S] new, float[200,2] table", body, constants=SCALARS)
    agrees_with_onnxruntime(proto, P=[0, 1, 50], S=[0, 1, 149, 150, 151, 200, 201])


def test_flat_indices_built_from_two_ranges():
    body = """a = Size(p) b = Size(q) rows = Range(zero, a, one) columns = Range(zero, b, one)
              column = Unsqueeze(rows, last) starts = Mul(column, b) i = Add(starts, columns)
              negative = Less(i, zero) wrapped = Add(i, b) j = Where(negative, wrapped, i) y = Gather(x, j)"""
    proto = model("float[A] p, float[B] q, float[L] x", body, constants=SCALARS)
    agrees_with_onnxruntime(proto, A=[1, 2, 20], B=[1, 3, 20], L=[1, 5, 6, 399, 400])


def test_gather_nd_by_columns_of_ranges():
    body = """a = Size(p) i = Range(zero, a, one) first = Unsqueeze(i, last) second = Add(first, one)
              j = Concat <axis=-1> (first, second) y = GatherND(x, j)"""
    agrees_with_onnxruntime(model("float[A] p, float[H,W,2] x", body, constants=SCALARS), range(1, 5))


@pytest.mark.parametrize(
    "signature, body",
    [
        ("float[A,B] x, int64[C,D] i", "z = Sub(i, i) y = GatherElements <axis=1> (x, z)"),
        ("float[A,B] x, int64[C,2] i, float[D,2] u", "z = Sub(i, i) y = ScatterElements <axis=1> (x, z, u)"),
        ("float[A,B] x, int64[C,1] i, float[D,2] u", "z = Sub(i, i) y = ScatterND(x, z, u)"),
        ("float[A,B,2] x, int64[C,D,1] i", "z = Sub(i, i) y = GatherND <batch_dims=1> (x, z)"),
        ("float[A,B] x, int64[C,D] i", "z = Sub(i, i) y = Gather(x, z)"),
    ],
)
def test_indices_from_data(signature, body):
    agrees_with_onnxruntime(model(signature, body), range(1, 4))


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("depth", ["d = Size(p)", "n = Size(p) d = Cast <to=1> (n)"])
def test_one_hot(axis, depth):
    proto = model("int64[A] i, float[D] p, float[V] v", f"{depth} y = OneHot <axis={axis}> (i, d, v)")
    agrees_with_onnxruntime(proto, range(4))


def test_reverse_sequence():
    proto = model("float[T,N] x, float[L] p", "lengths = Shape(p) y = ReverseSequence(x, lengths)")
    agrees_with_onnxruntime(proto, range(4))


def test_a_position_table_caps_a_range_written_with_nonzero():
    body = """n = Shape(p) ones = ConstantOfShape <value=int64[1] {1}> (n) i = NonZero(ones) j = Transpose(i)
              y = Gather(table, j)"""
    agrees_with_onnxruntime(model("float[S] p, float[200,2] table", body), [0, 1, 200, 201])
