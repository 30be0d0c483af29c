import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


@pytest.mark.parametrize(
    "body, opset",
    [
        ("y = RandomNormal <shape=[2,0,3], dtype=11> ()", 19),
        ("y = RandomUniformLike <dtype=11> (x)", 19),
        ("y = Bernoulli(x)", 19),
        ("y = Multinomial <sample_size=3> (x)", 19),
        ("y, mask = Dropout(x)", 9),
        ("y, mask = Dropout(x)", 13),
        ("y = EyeLike <dtype=7> (x)", 19),
    ],
)
def test_shapes_and_types(body, opset):
    agrees_with_onnxruntime(model("float[A,B] x", body, opset), range(3))
