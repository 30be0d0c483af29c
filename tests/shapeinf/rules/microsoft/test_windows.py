import pytest

from tests.shapeinf.rules.microsoft.sweeps import agrees_around, contrib
from tests.support.differential import agrees_with_onnxruntime

WINDOWS = ["pads=[1,0], strides=[2]", "strides=[3], ceil_mode=1", 'auto_pad="SAME_UPPER", strides=[2]', "strides=[1]"]


def test_fused_conv():
    proto = contrib(
        "float[N,C,H,4] x, float[4,1,3,3] w, float[B] b, float[M,4,Z,1] added",
        'y = ms.FusedConv <group=2, strides=[2,2], activation="Relu"> (x, w, b, added)',
    )
    agrees_around(proto, N=1, C=2, H=[5, *range(8)], B=4, M=1, Z=2)


@pytest.mark.parametrize("channels_last, dims", [(0, "N,C,H,4"), (1, "N,H,4,C")])
def test_quantised_conv(channels_last, dims):
    proto = contrib(
        f"uint8[{dims}] x, uint8[4,2,3,1] w, float[S] scale, uint8[Z] zero, int32[B] b",
        f"y = ms.QLinearConv <channels_last={channels_last}, strides=[2,1]> (x, s, z, w, scale, zero, s, z, b)",
    )
    agrees_around(proto, N=1, C=2, H=[5, *range(8)], S=[4, 1, 2], Z=[4, 1, 2], B=4)


@pytest.mark.parametrize("window", [*WINDOWS, "dilations=[2]"])
def test_channels_last_max_pool(window):
    proto = contrib("uint8[N,L,C] x", f"y = ms.NhwcMaxPool <kernel_shape=[3], {window}> (x)")
    agrees_around(proto, N=1, L=[9, *range(9)], C=1)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("channels_last, dims", [(0, "N,C,L"), (1, "N,L,C")])
def test_average_pool(window, channels_last, dims):
    body = f"y = ms.QLinearAveragePool <kernel_shape=[3], channels_last={channels_last}, {window}> (x, s, z, s, z)"
    agrees_around(contrib(f"uint8[{dims}] x", body), N=1, L=[9, 0, *range(3 if channels_last else 1, 9)], C=1)


@pytest.mark.parametrize("channels_last", [0, 1])
def test_global_average_pool(channels_last):
    body = f"y = ms.QLinearGlobalAveragePool <channels_last={channels_last}> (x, s, z, s, z)"
    agrees_with_onnxruntime(contrib("uint8[N,A,2,B] x", body), range(3))
