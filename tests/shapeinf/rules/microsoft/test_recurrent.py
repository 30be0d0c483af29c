import pytest

from tests.shapeinf.rules.microsoft.sweeps import agrees_around, contrib


@pytest.mark.parametrize("direction, count", [("forward", 1), ("bidirectional", 2)])
def test_quantised_lstm(direction, count):
    proto = contrib(
        """float[L,N,C] x, uint8[D,3,8] w, uint8[D,2,G] r, float[D,B] b, float[D,M,2] start,
        float[D] scale, uint8[D] zero, float[D,S] scales, uint8[D,S] zeros""",
        f"""y, h, c = ms.DynamicQuantizeLSTM <hidden_size=2, direction="{direction}">
        (x, w, r, b, , start, start, , scale, zero, scales, zeros)""",
    )
    agrees_around(proto, L=1, N=2, C=3, D=count, G=8, B=16, M=2, S=8)
