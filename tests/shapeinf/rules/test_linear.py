import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


@pytest.mark.parametrize("a, b", [("A", "B"), ("A,B", "C"), ("A", "2,B,C"), ("A,3,B", "C,D,2"), ("A,1,2,B", "C,D,3")])
def test_matmul(a, b):
    agrees_with_onnxruntime(model(f"float[{a}] a, float[{b}] b", "y = MatMul(a, b)"), range(1, 4))


@pytest.mark.parametrize("attributes", ["transA=0", "transA=1", "transB=1"])
def test_gemm(attributes):
    proto = model("float[A,B] a, float[2,3] b, float[C,D] c", f"y = Gemm <{attributes}> (a, b, c)")
    agrees_with_onnxruntime(proto, range(1, 4))
