"""The PyTorch calls in the HTML report can be run, and give the node's values."""

import numpy as np
import pytest

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.checking.html.sampling import sampling_nodes
from onnxfit.files import read_model
from tests.support.graphs import model, run

torch = pytest.importorskip("torch")

CONSTANTS = """float[4] scales = {1, 1, 1.5, 2}, float[1] twice = {2}, int64[4] more = {0, 0, 3, 1}, float fill = {0.1},
    int64[8] pads = {0, 0, 1, 2, 0, 0, 3, 0}, int64[2] ends = {1, 2}, int64[1] last = {-1}, int64[1] channels = {1}"""


def call_of(proto):
    (sampling,) = sampling_nodes(Analysis(read_model(proto), SizeRequest()))
    return sampling.pytorch


@pytest.mark.filterwarnings("ignore:Default grid_sample")
@pytest.mark.parametrize(
    "body",
    [
        'y = Resize <mode="linear"> (input, , scales)',
        'y = Resize <mode="linear", axes=[3]> (input, , twice)',
        's = Shape(input) t = Add(s, more) y = Resize <mode="cubic"> (input, , , t)',
        "y = Pad(input, pads, fill)",
        "y = Pad(input, ends, , channels)",
        'y = Pad <mode="reflect"> (input, ends, , last)',
        'y = Pad <mode="edge"> (input, pads)',
        'y = GridSample <padding_mode="border"> (input, grid)',
        'y = com.microsoft.GridSample <mode="nearest"> (input, grid)',
        "s = Shape(input) y = AffineGrid(theta, s)",
    ],
)
def test_the_call_gives_the_nodes_values(body):
    inputs = "float[1,2,H,W] input, float[1,3,3,2] grid, float[1,2,3] theta"
    proto = model(inputs, body, 20, constants=CONSTANTS, com_microsoft=1)
    shapes = {"input": (1, 2, 4, 6), "grid": (1, 3, 3, 2), "theta": (1, 2, 3)}
    feeds = {name: np.random.default_rng(0).random(shape, np.float32) for name, shape in shapes.items()}
    names = {"H": 4, "W": 6} | {name: torch.from_numpy(array) for name, array in feeds.items()}
    result = eval(call_of(proto).name, dict(vars(torch.nn.functional)), names)
    np.testing.assert_allclose(result, run(proto, **feeds)[0], atol=1e-5)


def test_a_layout_that_pytorch_lacks_is_pointed_out():
    proto = model("float[1,H,W,3] x", "y = Resize(x, , s)", constants="float[4] s = {1, 2, 2, 1}")
    assert call_of(proto).name.startswith("closest to") and "first two axes" in call_of(proto).faults[0]
