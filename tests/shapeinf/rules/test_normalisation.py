import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


@pytest.mark.parametrize(
    "body, opset",
    [
        ("y, mean, deviation = LayerNormalization(x, scale, scale)", 17),
        ("y, mean, deviation = LayerNormalization <axis=0> (x, scale)", 17),
        ("y, deviation = SimplifiedLayerNormalization(x, scale)", 17),
        ("y = RMSNormalization(x, scale)", 23),
    ],
)
@pytest.mark.parametrize("scale", ["C", "C,D"])
def test_layer_normalisation(body, opset, scale):
    agrees_with_onnxruntime(model(f"float[A,B] x, float[{scale}] scale", body, opset), range(3))


def test_statistics_of_a_half_precision_input_are_float32():
    agrees_with_onnxruntime(model("float16[A,2] x, float16[2] s", "y, mean, deviation = LayerNormalization(x, s)"))


@pytest.mark.parametrize("body", ["y = InstanceNormalization(x, s, s)", "y = BatchNormalization(x, s, s, s, s)"])
def test_parameters_for_each_channel(body):
    agrees_with_onnxruntime(model("float[N,C,L] x, float[D] s", body), range(1, 3), N=[0, 1])


@pytest.mark.parametrize("opset", [18, 21])
def test_group_normalisation(opset):
    proto = model("float[N,C,L] x, float[D] s", "y = GroupNormalization <num_groups=2> (x, s, s)", opset)
    agrees_with_onnxruntime(proto, range(5), N=[0, 1], L=[0, 3])


@pytest.mark.parametrize("body", ["y = LRN <size=3> (x)", "y = LpNormalization(x)", "y = MeanVarianceNormalization(x)"])
def test_normalisations_without_parameters(body):
    agrees_with_onnxruntime(model("float[N,C,H,2] x", body), range(2))
