import pytest

from tests.shapeinf.rules.microsoft.sweeps import agrees_around, contrib
from tests.support.differential import agrees_with_onnxruntime


@pytest.mark.parametrize(
    "call", ["SkipLayerNormalization(x, skip, g, b)", "SkipSimplifiedLayerNormalization(x, skip, g, b)"]
)
@pytest.mark.parametrize("x, skip", [("N,L,C", "M,2,3"), ("N,L,C", "M,3"), ("L,C", "M,N")])
def test_skip_layer_norm(call, x, skip):
    proto = contrib(f"float[{x}] x, float[{skip}] skip, float[G] g, float[B] b", f"y, mean, spread, sum = ms.{call}")
    agrees_around(proto, N=[3, 0, 1, 2] if "N" in skip else [2, 0, 3], L=2, C=3, M=[2, 1, 3], G=3, B=3)


def test_embed_layer_norm():
    proto = contrib(
        """int32[N,L] ids, int32[N,S] types, float[5,4] words, float[3,4] places, float[2,4] segments,
        float[4] g, float[4] b, int32[M,L] mask""",
        "y, index, sum = ms.EmbedLayerNormalization(ids, types, words, places, segments, g, b, mask)",
    )
    agrees_around(proto, N=2, L=2, S=2, M=2)


def test_position_embedding_caps_the_sequence():
    proto = contrib(
        "int32[N,L] ids, float[5,4] words, float[3,4] places, float[4] g",
        "y, index = ms.EmbedLayerNormalization(ids, , words, places, , g, g)",
    )
    agrees_with_onnxruntime(proto, range(6), N=[0, 2])


def test_embed_layer_norm_with_positions():
    proto = contrib(
        "int32[2,L] ids, float[5,4] words, float[3,4] places, float[4] g, int32[R,C] at",
        "y, index = ms.EmbedLayerNormalization(ids, , words, places, , g, g, , at)",
    )
    agrees_around(proto, L=4, R=2, C=[4, 1, 5])


def test_quantised_embed_layer_norm():
    proto = contrib(
        "int32[N,L] ids, uint8[5,4] words, uint8[3,4] places, uint8[4] g, float[S] scale",
        "y, index = ms.QEmbedLayerNormalization(ids, , words, places, , g, g, , s, s, , scale, s, z, z, , z, z)",
    )
    agrees_around(proto, N=1, L=[3, 0, 4], S=1)


def test_skip_layer_norm_on_empty_inputs():
    agrees_with_onnxruntime(contrib("float[N,L,C] x, float[C] g", "y = ms.SkipLayerNormalization(x, x, g)"), range(2))
