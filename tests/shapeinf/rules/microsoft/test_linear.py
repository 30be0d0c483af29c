import pytest

from tests.shapeinf.rules.microsoft.sweeps import agrees_around, contrib
from tests.support.differential import agrees_with_onnxruntime


@pytest.mark.parametrize("a, b", [("2,A,3", "B,3"), ("A,3", "B"), ("A", "2,B,3"), ("A", "B")])
@pytest.mark.parametrize("flags", ["transA=1", "transB=1", "transA=1, transB=1"])
def test_fused_matmul(a, b, flags):
    agrees_with_onnxruntime(contrib(f"float[{a}] a, float[{b}] b", f"y = ms.FusedMatMul <{flags}> (a, b)"), [0, 2, 3])


@pytest.mark.parametrize("flags", ["transBatchA=1", "transBatchB=1, transB=1", "transBatchA=1, transA=1"])
def test_fused_matmul_with_transposed_batches(flags):
    proto = contrib("float[A,B,2,3] a, float[C,2,D,3] b", f"y = ms.FusedMatMul <{flags}> (a, b)")
    agrees_with_onnxruntime(proto, range(1, 4))


def test_fused_gemm():
    proto = contrib(
        "float[M,K] a, float[4,3] b, float[C] c", 'y = ms.FusedGemm <transB=1, activation="Relu"> (a, b, c)'
    )
    agrees_around(proto, M=1, K=3, C=[4, 1, 3])


@pytest.mark.parametrize("output", ["", ", s, z"])
def test_quantised_gemm(output):
    proto = contrib(
        "uint8[M,K] a, uint8[4,3] b, float[S] scale, uint8[Z] zero, int32[C] c",
        f"y = ms.QGemm <transB=1> (a, s, z, b, scale, zero, c{output})",
    )
    agrees_around(proto, M=1, K=3, S=[4, 1, 3], Z=[4, 1, 3], C=[4, 1, 3])


@pytest.mark.parametrize(
    "a, call", [("float", "DynamicQuantizeMatMul(a, b, scale"), ("uint8", "MatMulIntegerToFloat(a, b, s, scale, z")]
)
@pytest.mark.parametrize("b, parameters", [("3,4", ""), ("2,3,4", "2,1,")])
def test_integer_matmul(a, call, b, parameters):
    proto = contrib(
        f"{a}[N,M,K] a, uint8[{b}] b, float[{parameters}S] scale, uint8[{parameters}Z] zero, float[B] bias",
        f"y = ms.{call}, zero, bias)",
    )
    agrees_around(proto, N=2, M=1, K=3, S=[4, 1, 3], Z=[4, 1, 3], B=[4, 1, 5])


def test_integer_matmul_with_a_scale_for_each_row():
    proto = contrib("uint8[M,3] a, uint8[3,4] b, float[S,1] scale", "y = ms.MatMulIntegerToFloat(a, b, scale, s)")
    agrees_with_onnxruntime(proto, range(1, 4))


@pytest.mark.parametrize("bits, zeros, count", [(4, "uint8[3,Z]", 2), (8, "uint8[Z]", 9), (4, "float[3,Z]", 3)])
def test_block_matmul(bits, zeros, count):
    proto = contrib(
        f"float[M,K] a, uint8[3,C,W] b, float[S] scales, {zeros} zeros, float[3] bias",
        f"y = ms.MatMulNBits <K=40, N=3, bits={bits}, block_size=16> (a, b, scales, zeros, , bias)",
    )
    agrees_around(proto, M=1, K=40, C=3, W=2 * bits, S=9, Z=count)


def test_block_matmul_with_group_indices():
    proto = contrib(
        "float[24] a, uint8[3,2,8] b, float[3,2] scales, int32[G] groups",
        "y = ms.MatMulNBits <K=24, N=3, block_size=16> (a, b, scales, , groups)",
    )
    agrees_with_onnxruntime(proto, [23, 24, 25, 32])


@pytest.mark.parametrize("transposed, inner", [(1, 11), (0, 3)])
def test_bnb4_matmul(transposed, inner):
    proto = contrib(
        "float[2,M,K] a, uint8[B] b, float[S] absmax",
        f"y = ms.MatMulBnb4 <K=11, N=3, block_size=16, quant_type=1, transB={transposed}> (a, b, absmax)",
    )
    agrees_around(proto, M=1, K=inner, B=17, S=3)


@pytest.mark.parametrize("operator, dims", [("Inverse", "N,A,A"), ("Trilu", "2,A,B")])
def test_matrix_functions(operator, dims):
    agrees_with_onnxruntime(contrib(f"float[{dims}] x", f"y = ms.{operator}(x)"), range(1, 4))
