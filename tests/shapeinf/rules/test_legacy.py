import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


@pytest.mark.parametrize(
    "body",
    [
        "y = Affine <alpha=1.0, beta=2.0> (x)",
        "y = ScaledTanh <alpha=1.0, beta=2.0> (x)",
        "y = ImageScaler <bias=[1.0,2.0], scale=1.0> (x)",
        "y = Crop <border=[1,0,1,2]> (x)",
        "y = Crop <border=[1,0,1,3], scale=[2,2]> (x)",
        "y = DynamicSlice(x, one, last, last)",
    ],
)
def test_experimental_operators(body):
    proto = model("float[1,C,H,W] x", body, 9, constants="int64[1] one = {1}, int64[1] last = {-1}")
    agrees_with_onnxruntime(proto, range(5), C=[1, 2])
