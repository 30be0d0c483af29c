import numpy as np
import pytest

import shapeinf
from tests.shapeinf.rules.microsoft.sweeps import agrees_around, contrib
from tests.support.differential import agrees_with_onnxruntime


def decoder(signature, inputs, attributes="", outputs="y, keys, values"):
    """One layer that takes its lengths from an attention mask, as exported language models do."""
    body = f"""counts = ReduceSum <keepdims=0> (mask, one)
        lasts = Sub(counts, one)
        ends = Cast <to=6> (lasts)
        shape = Shape <start=1> (mask)
        total = Cast <to=6> (shape)
        {outputs} = ms.GroupQueryAttention <num_heads=2, kv_num_heads=1{attributes}> ({inputs})"""
    return contrib(signature, body, "int64[1] one = {1}")


@pytest.mark.parametrize("past", ["past, past", ", "])
def test_lengths(past):
    proto = decoder("float[N,L,32] q, float[N,1,P,8] past, int64[N,T] mask", f"q, , , {past}, ends, total")
    agrees_with_onnxruntime(proto, N=[1, 2], L=range(4), P=[0, 1, 3], T=range(6))


def test_keys_of_another_length():
    proto = decoder(
        "float[1,L,16] q, float[1,K,8] k, float[1,1,3,8] past, int64[1,T] mask", "q, k, k, past, past, ends, total"
    )
    agrees_with_onnxruntime(proto, L=[1, 2], K=range(3), T=range(1, 6))


def test_widths():
    proto = decoder(
        "float[N,1,Q] q, float[2,1,K] k, float[2,1,V] v, float[B,H,2,D] past, int64[M,3] mask",
        "q, k, v, past, past, ends, total",
    )
    agrees_around(proto, N=2, Q=[16, 8, 17, 32], K=8, V=8, B=2, H=1, D=8, M=2)


def test_packed_widths():
    proto = decoder("float[N,2,Q] q, int64[N,2] mask", "q, , , , , ends, total")
    agrees_around(proto, N=2, Q=[32, 16, 33, 64])


def test_rotary_caches():
    proto = decoder(
        "float[1,3,Q] q, int64[1,3] mask, float[R,W] cos, float[R,W] sin, int64[A,B] at",
        "q, , , , , ends, total, cos, sin, at",
        ", do_rotary=1",
    )
    agrees_around(
        proto,
        Q=[128, 64, 96],
        R=3,
        W=[8, 4, 16, 24],
        A=1,
        B=3,
        feeds=lambda shapes: {"at": np.zeros(shapes["at"], int)},
    )


def test_bias_sink_and_scores():
    proto = decoder(
        "float[2,3,32] q, int64[2,3] mask, float[A,B,C,D] added, float[S] sink",
        "q, , , , , ends, total, , , , added, sink",
        ", qk_output=1",
        "y, keys, values, scores",
    )
    agrees_around(proto, A=2, B=2, C=3, D=3, S=2)


def test_sliding_window_cache():
    proto = decoder(
        "float[1,L,32] q, float[1,1,P,8] past, int64[1,T] mask",
        "q, , , past, past, ends, total",
        ", sliding_window_cache=1, local_window_size=2",
    )
    agrees_with_onnxruntime(proto, L=[1, 2, 4], P=range(1, 4), T=range(1, 7))


@pytest.mark.parametrize("bits, dtype", [(8, "int8"), (4, "uint8")])
def test_quantised_cache(bits, dtype):
    proto = decoder(
        f"float[1,1,32] q, {dtype}[1,1,2,D] past, int64[1,3] mask, float[1] scale",
        "q, , , past, past, ends, total, , , , , , scale, scale",
        f', kv_cache_bit_width={bits}, k_quant_type="PER_TENSOR", v_quant_type="PER_TENSOR"',
    )
    agrees_with_onnxruntime(proto, [4, 8])


def test_a_fed_total_length_is_not_guessed():
    proto = contrib(
        "float[1,1,32] q, float[1,1,P,8] past, int32[1] ends, int32 total",
        "y, keys, values = ms.GroupQueryAttention <num_heads=2, kv_num_heads=1> (q, , , past, past, ends, total)",
    )
    assert shapeinf.infer(proto, dims={"P": 4}).shapes["keys"][2].constant is None
    for total, length in [(3, 4), (5, 5)]:
        assert shapeinf.infer(proto, dims={"P": 4}, values={"total": total}).shapes["keys"][2].constant == length


def test_padded_queries():
    proto = contrib(
        "float[N,L,32] q, float[N,1,P,8] past, int32[N] ends, int32[M] counts",
        """y, keys, values = ms.GroupQueryAttention <num_heads=2, kv_num_heads=1>
        (q, , , past, past, ends, total, , , , , , , , , , counts)""",
        "int32 total = {4}",
    )
    agrees_with_onnxruntime(
        proto, N=[2], M=[1, 2], L=range(1, 6), P=range(1, 7), feeds=lambda shapes: {"ends": np.zeros(2, np.int32)}
    )
