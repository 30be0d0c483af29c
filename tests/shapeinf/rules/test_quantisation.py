import pytest

from tests.support.differential import agrees_with_onnxruntime, refusals
from tests.support.graphs import model

DIRECTIONS = pytest.mark.parametrize("operator, dtype", [("QuantizeLinear", "float"), ("DequantizeLinear", "int8")])


@DIRECTIONS
@pytest.mark.parametrize("shape", ["2,B", "B"])
def test_scales_for_the_tensor_or_an_axis(operator, dtype, shape):
    proto = model(f"{dtype}[{shape}] x, float[C] scale, int8[D] zero", f"y = {operator}(x, scale, zero)", 21)
    agrees_with_onnxruntime(proto, range(4))


@DIRECTIONS
def test_scales_for_blocks(operator, dtype):
    proto = model(f"{dtype}[2,B] x, float[C,D] scale", f"y = {operator} <block_size=2> (x, scale)", 21)
    agrees_with_onnxruntime(proto, range(1, 5))


def test_dynamic_quantisation():
    agrees_with_onnxruntime(model("float[A,B] x", "y, scale, zero = DynamicQuantizeLinear(x)"), range(2))


@pytest.mark.parametrize(
    "body", ["y = MatMulInteger(a, b, p, q)", "s = Cast <to=1> (q) y = QLinearMatMul(a, one, p, b, s, q, one, p)"]
)
@pytest.mark.parametrize("b, zero", [("K,B", "D"), ("2,K,B", "2,1,D")])
def test_products(body, b, zero):
    signature = f"uint8[2,2] a, uint8[{b}] b, uint8[C] p, uint8[{zero}] q, float one"
    agrees_with_onnxruntime(model(signature, body), range(1, 4))


@pytest.mark.parametrize(
    "body", ["y = ConvInteger(x, w, p, q)", "s = Cast <to=1> (q) y = QLinearConv(x, one, p, w, s, q, one, p)"]
)
def test_convolutions(body):
    signature = "uint8[1,2,L] x, uint8[M,2,2] w, uint8[C] p, uint8[D] q, float one"
    agrees_with_onnxruntime(model(signature, body), range(1, 4))


def test_packed_words_must_match_the_count():
    proto = model("uint8[2,W] x", "y = Unpack <bits=3> (x, count)", 29, constants="int64 count = {9}")
    assert [words for words in range(8) if not refusals(proto, W=words)] == [4]


def test_packed_blocks_must_match_the_shape():
    proto = model("uint8[B] x", 'y = DequantizePacked <format="gguf:q4_0", shape=[2,32]> (x)', 29)
    assert [size for size in (18, 35, 36, 37) if not refusals(proto, B=size)] == [36]
