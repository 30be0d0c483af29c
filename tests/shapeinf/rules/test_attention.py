import pytest

from tests.support.differential import agrees_with_onnxruntime, refusals
from tests.support.graphs import model


@pytest.mark.parametrize(
    "q, k, v",
    [("1,H,S,2", "1,G,T,2", "1,G,T,3"), ("A,2,1,D", "B,2,1,2", "1,G,T,E")],
)
def test_attention(q, k, v):
    proto = model(f"float[{q}] q, float[{k}] k, float[{v}] v", "y = Attention(q, k, v)", 23)
    agrees_with_onnxruntime(proto, range(3), H=[1, 2, 3], A=[0, 1], B=[1, 2], D=[1, 2])


def test_attention_with_packed_heads():
    body = "y = Attention <q_num_heads=2, kv_num_heads=2> (q, k, v)"
    agrees_with_onnxruntime(model("float[1,2,A] q, float[1,2,B] k, float[1,2,C] v", body, 23), range(2, 5))


@pytest.mark.parametrize("opset", [23, 24, 25])
@pytest.mark.parametrize("mask", ["A,B,C,D", "B,C,D", "C,D"])
def test_attention_mask(opset, mask):
    proto = model(f"float[2,1,2,2] q, float[{mask}] mask", "y = Attention(q, q, q, mask)", opset)
    agrees_with_onnxruntime(proto, range(1, 4))


def test_attention_with_a_cache():
    signature = "float[1,2,S,2] q, float[1,H,P,2] keys, float[1,2,R,2] values"
    proto = model(signature, "y, k, v, scores = Attention(q, q, q, , keys, values)", 23)
    agrees_with_onnxruntime(proto, range(3))


def test_rotary_embedding_by_positions():
    signature = "float[1,2,S,D] x, float[M,E] cache, int64[N,T] p"
    proto = model(signature, "z = Sub(p, p) y = RotaryEmbedding(x, cache, cache, z)", 23)
    agrees_with_onnxruntime(proto, [1, 2], D=[2, 3, 4])


@pytest.mark.parametrize("rotated", [0, 4])
def test_rotary_embedding_with_packed_heads(rotated):
    body = f"y = RotaryEmbedding <num_heads=2, rotary_embedding_dim={rotated}> (x, cache, cache)"
    agrees_with_onnxruntime(model("float[1,S,D] x, float[1,T,E] cache", body, 23), range(3), D=[4, 5, 8, 12])


def test_cache_update():
    proto = model(
        "float[N,M,2] cache, float[2,S,2] new, int64[W] i", "z = Sub(i, i) y = TensorScatter(cache, new, z)", 24
    )
    agrees_with_onnxruntime(proto, range(3))


def test_linear_attention_state_must_match_the_heads():
    body = 'y, state = LinearAttention <q_num_heads=4, kv_num_heads=2, update_rule="linear"> (q, k, k, past)'
    proto = model("float[1,3,8] q, float[1,3,4] k, float[1,H,2,2] past", body, 27)
    assert [heads for heads in range(5) if not refusals(proto, H=heads)] == [2]
