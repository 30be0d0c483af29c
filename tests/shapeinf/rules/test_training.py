import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


@pytest.mark.parametrize("reduction", ["none", "sum"])
@pytest.mark.parametrize("operator", ["y = NegativeLogLikelihoodLoss", "y, log = SoftmaxCrossEntropyLoss"])
def test_losses(operator, reduction):
    body = f'z = Sub(t, t) {operator} <reduction="{reduction}"> (x, z, w)'
    agrees_with_onnxruntime(model("float[N,C,2] x, int64[M,D] t, float[W] w", body), range(3), D=[2, 3], W=[0, 2])
