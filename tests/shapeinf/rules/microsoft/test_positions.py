import pytest

from tests.shapeinf.rules.microsoft.sweeps import agrees_around, contrib
from tests.support.differential import agrees_with_onnxruntime


@pytest.mark.parametrize("dims", ["2,3,C", "2,2,3,C"])
@pytest.mark.parametrize("attributes", ["", "<num_heads=2>", "<num_heads=2, rotary_embedding_dim=4>"])
def test_rotary_widths(dims, attributes):
    proto = contrib(
        f"float[{dims}] x, int64[2,3] at, float[4,W] cache",
        f"y = ms.RotaryEmbedding {attributes} (x, at, cache, cache)",
    )
    agrees_with_onnxruntime(proto, C=[2, 4, 6, 8, 9, 12], W=range(1, 5))


def test_rotary_positions():
    proto = contrib(
        "float[N,L,4] x, int64[A,B] at, float[3,2] cos, float[R,2] sin", "y = ms.RotaryEmbedding(x, at, cos, sin)"
    )
    agrees_around(proto, N=2, L=3, A=2, B=[3, 1], R=3)


@pytest.mark.parametrize(
    "positions",
    ["at = Identity(past)", "end = Add(past, length) row = Range(past, end, one) at = Unsqueeze(row, axes)"],
)
def test_rotary_caches_cap_the_sequence(positions):
    body = f"""past = Size(before)
        length = Size(new)
        {positions}
        y = ms.RotaryEmbedding(x, at, cache, cache)"""
    signature = "float[1,L,4] x, float[L] new, float[P] before, float[4,2] cache"
    agrees_with_onnxruntime(contrib(signature, body, "int64 one = {1}, int64[1] axes = {0}"), range(6))


@pytest.mark.parametrize("packed", [0, 1])
def test_a_packed_batch_may_be_longer_than_the_caches(packed):
    body = f"y = ms.RotaryEmbedding <is_packed_batching={packed}> (x, at, cache, cache)"
    agrees_with_onnxruntime(contrib("float[1,L,4] x, int64[1,L] at, float[2,2] cache", body), range(5))
