import numpy as np
import pytest

from tests.shapeinf.rules.microsoft.sweeps import agrees_around, contrib
from tests.support.differential import agrees_with_onnxruntime

MASKS = [("A", {"A": [2, *range(1, 10)]}), ("A,T", {"A": 2, "T": [5, 1, 3, 6]}), ("2,A,T", {"A": 3, "T": 5})]


@pytest.mark.parametrize("sizes, width", [("", 12), (", qkv_hidden_sizes=[4,4,6]", 14)])
def test_attention(sizes, width):
    proto = contrib(
        "float[N,L,C] x, float[5,W] w, float[W] b", f"y, present = ms.Attention <num_heads=2{sizes}> (x, w, b)"
    )
    agrees_around(proto, N=1, L=1, C=5, W=[width, 0, 6, 9, 13])


@pytest.mark.parametrize("mask, sizes", MASKS)
def test_attention_with_mask_and_past(mask, sizes):
    proto = contrib(
        f"float[2,3,5] x, float[5,12] w, float[B] b, int32[{mask}] mask, float[2,M,H,P,D] past",
        "y, present = ms.Attention <num_heads=2> (x, w, b, mask, past)",
    )
    agrees_around(proto, B=12, M=2, H=2, P=[2, 0, 3], D=2, **sizes)


def test_attention_drops_a_mask_of_one_column():
    proto = contrib(
        "float[2,3,5] x, float[5,12] w, float[12] b, int32[A,T] mask",
        "y, present = ms.Attention <num_heads=2> (x, w, b, mask)",
    )
    agrees_with_onnxruntime(proto, range(1, 4))


def test_a_past_needs_a_present():
    proto = contrib(
        "float[1,L,5] x, float[5,12] w, float[12] b, float[2,1,2,3,2] past",
        "y = ms.Attention <num_heads=2> (x, w, b, , past)",
    )
    agrees_with_onnxruntime(proto, [1], runs=False)


def test_attention_bias():
    proto = contrib(
        "float[2,3,5] x, float[5,12] w, float[12] b, float[A,B,C,D] added",
        "y = ms.Attention <num_heads=2> (x, w, b, , , added)",
    )
    agrees_around(proto, A=2, B=2, C=[3, 1], D=[3, 1, 4])


def test_quantised_attention():
    proto = contrib(
        "uint8[N,L,C] x, uint8[5,12] w, float[12] b, float[S] scale, int32[N,T] mask, float[2,N,2,P,2] past",
        "y, present = ms.QAttention <num_heads=2> (x, w, b, s, scale, mask, z, z, past)",
    )
    agrees_around(proto, N=2, L=3, C=5, S=[12, 1, 4], T=[1, 5, 4], P=2)
    agrees_around(proto, N=[1], L=[0], C=[5], S=[1], T=[1], P=[0, 2])


def test_multi_head_attention():
    proto = contrib(
        "float[N,L,4] q, float[N,K,C] k, float[M,V,W] v => y, keys, values, float[?,?,?,?] scores",
        "y, keys, values, scores = ms.MultiHeadAttention <num_heads=2> (q, k, v)",
    )
    agrees_around(proto, N=2, L=1, K=3, C=4, M=2, V=3, W=[6, 2, 5])


def test_multi_head_attention_with_empty_inputs():
    proto = contrib("float[N,L,C] q, float[N,K,C] k", "y = ms.MultiHeadAttention <num_heads=2> (q, k, k)")
    agrees_around(proto, N=1, L=1, K=1, C=[4, 3, 2])


def test_cross_attention_on_split_heads():
    proto = contrib(
        "float[2,L,4] q, float[N,H,K,D] k, float[2,2,V,E] v", "y = ms.MultiHeadAttention <num_heads=2> (q, k, v)"
    )
    agrees_around(proto, L=2, N=2, H=2, K=3, D=2, V=3, E=2)


@pytest.mark.parametrize("mask, sizes", MASKS)
def test_multi_head_attention_with_mask_and_past(mask, sizes):
    proto = contrib(
        f"""float[2,3,4] q, float[B] b, int32[{mask}] mask, float[1,2,3,S] added,
        float[M,2,P,2] keys, float[2,H,P,D] values => y, k, v, float[?,?,?,?] scores""",
        "y, k, v, scores = ms.MultiHeadAttention <num_heads=2> (q, q, q, b, mask, added, keys, values)",
    )
    agrees_around(proto, B=12, S=5, M=2, P=2, H=2, D=2, **sizes)


def test_multi_head_attention_with_a_shared_cache():
    proto = contrib(
        "float[2,L,4] q, float[2,2,P,2] past, int32[1,B,C] beams",
        "y, k, v = ms.MultiHeadAttention <num_heads=2> (q, q, q, , , , past, past, used, beams)",
        "int32[1] used = {2}",
    )
    agrees_with_onnxruntime(
        proto,
        L=[1, 2],
        P=range(2, 5),
        B=[1, 2],
        C=range(2, 5),
        feeds=lambda shapes: {"beams": np.zeros(shapes["beams"], np.int32)},
    )
