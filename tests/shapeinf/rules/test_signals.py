import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model

STEP = "int64 step = {2}, int64 frame = {4}"


@pytest.mark.parametrize("signal", ["N,L", "N,L,C"])
@pytest.mark.parametrize("onesided", [0, 1])
def test_stft_of_either_rank(signal, onesided):
    proto = model(f"float[{signal}] x", f"y = STFT <onesided={onesided}> (x, step, , frame)", constants=STEP)
    agrees_with_onnxruntime(proto, range(9), N=[0, 2], C=range(4))


@pytest.mark.parametrize("frame", ["", ", frame"])
def test_stft_with_a_window(frame):
    proto = model("float[1,L,1] x, float[W] window", f"y = STFT(x, step, window{frame})", constants=STEP)
    agrees_with_onnxruntime(proto, range(1, 7))


@pytest.mark.parametrize("opset", [17, 20])
@pytest.mark.parametrize("length", ["", ", frame"])
@pytest.mark.parametrize("inverse, onesided", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_dft(opset, length, inverse, onesided):
    body = f"y = DFT <inverse={inverse}, onesided={onesided}> (x{length})"
    agrees_with_onnxruntime(model("float[1,A,B,C] x", body, opset, constants=STEP), range(4), B=[0, 3])


@pytest.mark.parametrize("operator", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_windows(operator):
    agrees_with_onnxruntime(model("float[L] x", f"n = Size(x) y = {operator} <output_datatype=11> (n)"))


def test_mel_weights():
    body = "bins = Size(p) length = Size(q) y = MelWeightMatrix(bins, length, rate, low, high)"
    constants = "int64 rate = {8000}, float low = {0}, float high = {3000}"
    agrees_with_onnxruntime(model("float[A] p, float[B] q", body, constants=constants), [0, 1, 4, 9])
