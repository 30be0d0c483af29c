"""Cases that onnxruntime's CPU build cannot judge, because it has no kernel for them or would end the process."""

import pytest

import shapeinf
from tests.shapeinf.rules.microsoft.sweeps import contrib

CONV = "<strides=[2,2]> (x, w)"
HEADS = "<num_heads=2>"
NORM = "<groups=2, activation=0>"


def refusals(inference):
    return [each.reason for each in inference.trail.requirements if each.condition is False]


@pytest.mark.parametrize(
    "signature, call, good, shape, bad",
    [
        ("float[2,5,C] x, float[C] b", "BiasSplitGelu(x, b)", 6, (2, 5, 3), 5),
        ("float[2,5,4] x, float[4] b, float[2,C,4] skip", "BiasAdd(x, b, skip)", 5, (2, 5, 4), 1),
        ("float[2,5,3] x, float[3,4] w, float[C] b", "GemmFastGelu(x, w, b)", 4, (2, 5, 4), 3),
        ("float[2,C] a, float[4,3] b", "FusedMatMulActivation <transB=1> (a, b)", 3, (2, 4), 4),
        ("float[1,7,5,C] x, float[4,3,1,2] w", f"NhwcConv {CONV}", 2, (1, 3, 3, 4), 3),
        ("float[1,7,5,C] x, float[4,2,3,1] w", f"NhwcFusedConv {CONV}", 2, (1, 3, 3, 4), 1),
        ("float[1,3,5,C] x, float[C] g", f"GroupNorm {NORM} (x, g, g)", 4, (1, 3, 5, 4), 3),
        ("float[1,3,5,4] x, float[4] g, float[1,C] k", f"SkipGroupNorm {NORM} (x, g, g, k)", 4, (1, 3, 5, 4), 1),
        ("float[1,3,5,4] x, float[4] g, float[1,C,1,4] k", f"SkipGroupNorm {NORM} (x, g, g, k)", 1, (1, 3, 5, 4), 3),
        ("uint8[2,3] x, float[C] t", "QLinearReduceMean <axes=[-1], keepdims=1> (x, t, z, s, z)", 1, (2, 1), 2),
        ("float[1,3,5] x, float[5,6] w, int32[1,1,C,C] m", f"Attention {HEADS} (x, w, , m)", 4, (1, 3, 2), 2),
        ("float[1,3,2,C,4] q", f"MultiHeadAttention {HEADS} (q)", 3, (1, 3, 8), 2),
        ("float[1,3,8] q, float[1,5,2,2,C] k", f"MultiHeadAttention {HEADS} (q, k)", 4, (1, 3, 8), 2),
        ("float[C,2] x", "Inverse(x)", 2, (2, 2), 3),
        ("float[2,2,3] x, float[C,2,3] k, float[3] g", "SkipLayerNormalization(x, k, g)", 1, (2, 2, 3), 0),
        ("uint8[1,C,2] x", "QLinearAveragePool <kernel_shape=[3], channels_last=1> (x, s, z, s, z)", 3, (1, 1, 2), 2),
        ("uint8[C,3,5] x, uint8[5,6] w, float[6] b", f"QAttention {HEADS} (x, w, b, s, s)", 1, (1, 3, 2), 0),
    ],
)
def test_shape_and_refusal(signature, call, good, shape, bad):
    proto = contrib(signature, f"y = ms.{call}")
    accepted = shapeinf.infer(proto, dims={"C": good})
    assert not refusals(accepted) and accepted.shapes["y"].static == shape
    assert accepted.scope.values["y"].dtype
    assert refusals(shapeinf.infer(proto, dims={"C": bad}))


def test_relative_position_bias():
    proto = contrib("float[32,4] table, float[L] x", "n = Size(x) y = ms.RelativePositionBias(table, n, n)")
    assert repr(shapeinf.infer(proto).shapes["y"]) == "[1, 4, L, L]"


def test_attention_with_a_shared_cache():
    body = "y, present = ms.Attention <num_heads=2, past_present_share_buffer=1> (x, w, , , past, , used)"
    proto = contrib("float[1,L,5] x, float[5,6] w, float[2,1,2,4,1] past", body, "int32 used = {2}")
    assert shapeinf.infer(proto, dims={"L": 2}).shapes["present"].static == (2, 1, 2, 4, 1)
    assert refusals(shapeinf.infer(proto, dims={"L": 3})) == ["the cache must have room for the new positions"]
