import pytest

from tests.support.differential import agrees_with_onnxruntime, refusals
from tests.support.graphs import model


@pytest.mark.parametrize("settings", ["axis=1", "axis=0, keepdims=0", "axis=-1, select_last_index=1"])
def test_arg_max(settings):
    agrees_with_onnxruntime(model("float[A,B] x", f"y = ArgMax <{settings}> (x)"), range(3))


def test_top_k():
    agrees_with_onnxruntime(model("float[A,B] x, float[K] p", "k = Shape(p) y, i = TopK(x, k)"), range(4))
    agrees_with_onnxruntime(model("float[A,B] x", "y, i = TopK <k=2, axis=0> (x)", 9), range(4))


@pytest.mark.parametrize(
    "signature, body",
    [
        ("float[A,B] x", "y = NonZero(x)"),
        ("float x", "y = NonZero(x)"),
        ("float[A,B] x, bool[C] keep", "y = Compress(x, keep)"),
        ("float[A,B] x, bool[C] keep", "y = Compress <axis=-1> (x, keep)"),
        ("float[A,B] x", "y, first, inverse, counts = Unique(x)"),
        ("float[A,2] x", "y, first, inverse, counts = Unique <axis=0> (x)"),
    ],
)
def test_lengths_that_depend_on_data(signature, body):
    agrees_with_onnxruntime(model(signature, body), range(4), resolved=False)


@pytest.mark.parametrize("limit", ["", ", limit"])
def test_non_max_suppression(limit):
    body = f"y = NonMaxSuppression(boxes, scores{limit})"
    proto = model("float[N,A,K] boxes, float[M,2,B] scores", body, constants="int64[1] limit = {2}")
    agrees_with_onnxruntime(proto, range(3), K=[3, 4], resolved=False)


def test_unique_slices_that_abort_onnxruntime_are_refused():
    assert refusals(model("float[2,B] x", "y = Unique <axis=0> (x)"), B=0) == ["empty slices cannot be compared"]
