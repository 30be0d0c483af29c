import numpy as np
import pytest
from onnx import numpy_helper

import onnxfit
from tests.support.graphs import model


@pytest.mark.parametrize("inputs", [None, {"ids": np.array([[700, 9000, 20000]])}])
def test_an_overflow_on_one_common_token_is_found(inputs):
    """As in T5, whose activations are a hundred times larger on an article than on most words."""
    random = np.random.default_rng(0)
    table, w = random.normal(size=(32000, 8)), random.normal(size=(8, 8)) * 100
    table[8] *= 1000
    proto = model("int64[1,N] ids", "x = Gather(table, ids) h = MatMul(x, w) y = LayerNormalization(h, scale)")
    for name, array in {"table": table, "w": w, "scale": np.ones(8)}.items():
        proto.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    kept = onnxfit.convert(proto, dtype="float16", inputs=inputs).to_dict()["float16"]["kept"]
    assert {group["cause"]: group["nodes"] for group in kept}["overflow"] == ["MatMul#1"]
