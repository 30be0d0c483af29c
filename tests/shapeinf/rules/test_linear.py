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


@pytest.mark.parametrize(
    "equation, a, b",
    [
        ("ij,jk->ik", "A,B", "C,2"),
        ("ij, ij -> ji", "A,B", "C,2"),
        ("...j,...j", "A,B", "C,2"),
        ("b...i,i->...b", "2,B,3,C", "2"),
        ("ii,j", "A,B", "C"),
        ("kj,ji", "A,B", "2,C"),
    ],
)
def test_einsum(equation, a, b):
    agrees_with_onnxruntime(
        model(f"float[{a}] a, float[{b}] b", f'y = Einsum <equation="{equation}"> (a, b)'), range(3)
    )


def test_einsum_must_keep_the_axes_of_an_ellipsis():
    proto = model("float[A,2] a, float[2] b", 'y = Einsum <equation="...j,j->j"> (a, b)')
    agrees_with_onnxruntime(proto, range(3), runs=False)


@pytest.mark.parametrize("operator", ["Det", "Trilu"])
def test_operators_on_batches_of_matrices(operator):
    agrees_with_onnxruntime(model("float[N,A,B] x", f"y = {operator}(x)"), range(3))
