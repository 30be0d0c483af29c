import pytest
from onnx import TensorProto, helper

from tests.shapeinf.rules.microsoft.sweeps import agrees_around, contrib
from tests.support.differential import agrees_with_onnxruntime


@pytest.mark.parametrize("operator, dtype", [("QuantizeLinear", "float"), ("DequantizeLinear", "int8")])
@pytest.mark.parametrize("axis", ["", "<axis=0>", "<axis=-1>"])
def test_quantise_and_dequantise(operator, dtype, axis):
    proto = contrib(f"{dtype}[N,C,2] x, float[S] scale, int8[Z] zero", f"y = ms.{operator} {axis} (x, scale, zero)")
    agrees_with_onnxruntime(proto, range(1, 4), N=[0, 3], C=[2, 3])


def test_quantise_without_a_zero_point():
    agrees_with_onnxruntime(contrib("float[N] x", "y = ms.QuantizeLinear(x, s)"), range(3))


@pytest.mark.parametrize("operator", ["QLinearSigmoid", "QLinearLeakyRelu"])
def test_unary(operator):
    proto = contrib("uint8[N,C] x, float[S] scale", f"y = ms.{operator} (x, scale, z, s, z)")
    agrees_around(proto, N=1, C=1, S=[1, 2])


@pytest.mark.parametrize("operator", ["QLinearAdd", "QLinearMul"])
def test_binary(operator):
    proto = contrib("uint8[N,A] a, uint8[B] b", f"y = ms.{operator}(a, s, z, b, s, z, s, z)")
    agrees_with_onnxruntime(proto, range(4), N=[0, 2])


def test_softmax():
    agrees_with_onnxruntime(
        contrib("uint8[N,C] x", "y = ms.QLinearSoftmax <opset=13, axis=0> (x, s, z, s, z)"), range(3)
    )


def test_where():
    proto = contrib("bool[C] c, uint8[2,A] a, uint8[B] b", "y = ms.QLinearWhere(c, a, s, z, b, s, z, s, z)")
    agrees_with_onnxruntime(proto, range(4))


def test_concat():
    proto = contrib("uint8[N,A] a, uint8[M,B] b", "y = ms.QLinearConcat <axis=-1> (s, z, a, s, z, b, s, z)")
    agrees_with_onnxruntime(proto, range(3))


@pytest.mark.parametrize("bits, blocks", [(2, 5), (4, 3), (8, 2)])
def test_gather_packed_bytes(bits, blocks):
    proto = contrib(
        "uint8[V,W] table, int64[N,2] i, float[R,S] scales",
        f"y = ms.GatherBlockQuantized <bits={bits}, block_size=16> (table, i, scales)",
    )
    agrees_around(proto, V=4, W=[17, 16, 20, 21], N=1, R=4, S=blocks)


def test_gather_with_packed_zero_points():
    proto = contrib(
        "uint8[4,W] table, int64[2] i, float[4,3] scales, uint8[4,2] zeros",
        "y = ms.GatherBlockQuantized <block_size=16> (table, i, scales, zeros)",
    )
    agrees_with_onnxruntime(proto, [16, 17, 24, 25])


@pytest.mark.parametrize("gather_axis", [0, 1])
@pytest.mark.parametrize("dtype, rows", [(TensorProto.INT4, 3), (TensorProto.FLOAT8E4M3FN, 1)])
def test_gather_narrow_types(gather_axis, dtype, rows):
    proto = contrib(
        "int64[N] i, float[S,R] scales",
        f"y = ms.GatherBlockQuantized <block_size=16, quantize_axis=0, gather_axis={gather_axis}> (table, i, scales)",
    )
    proto.graph.initializer.append(helper.make_tensor("table", dtype, [20, 3], [0] * 60))
    agrees_around(proto, N=1, S=2, R=[rows, 1, 2, 3])


def test_gather_reads_past_the_table():
    body = """n = Size(x)
        i = Range(first, n, step)
        y = ms.GatherBlockQuantized <block_size=16> (table, i, scales)"""
    proto = contrib("float[N] x, uint8[3,8] table, float[3,1] scales", body, "int64 first = {0}, int64 step = {1}")
    agrees_with_onnxruntime(proto)
