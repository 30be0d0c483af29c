"""Traced code that picks samples is flagged exactly where a larger batch differs from PyTorch."""

import numpy as np
import onnx
import pytest
import torch

import onnxfit
from tests.support.graphs import run

pytestmark = pytest.mark.filterwarnings("ignore")


def stacked(x):
    return torch.stack([x[i].relu() for i in range(len(x))])


def in_place(x):
    out = x * 2
    for i in range(len(x)):
        out[i] = x[i].relu()
    return out


FUNCTIONS = {
    "stacked": stacked,
    "stacked and added to the batch": lambda x: x + stacked(x),
    "sliced": lambda x: torch.cat([x[i : i + 1].relu() for i in range(len(x))]),
    "summed": lambda x: sum(x[i].relu() for i in range(len(x))),
    "written in place": in_place,
    "behind a layer": lambda x: stacked(x.sigmoid().flatten(1)),
    "against the first": lambda x: x - x[0],
    "against the last": lambda x: x - x[-1:],
    "the first gives a shape": lambda x: x.reshape(-1, x[0].numel()),
    "channels": lambda x: torch.stack([x[:, i] for i in range(3)]),
}


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = lambda x: function(x)


@pytest.mark.parametrize("traced", [1, 2])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_loop_over_the_batch(name, traced, tmp_path):
    path, function = tmp_path / "model.onnx", FUNCTIONS[name]
    x = torch.randn(4, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    torch.onnx.export(
        Call(function), (x[:traced],), path, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "N"}}
    )
    assert onnxfit.check(path, dims={"N": traced}).verdict == "ok"
    if (verdict := onnxfit.check(path, dims={"N": 4}).verdict) == "error":
        assert (name, traced) == ("stacked and added to the batch", 2)  # two samples do not broadcast
        return
    (actual,), expected = run(onnx.load(path), x=x.numpy()), function(x).numpy()
    is_right = actual.shape == expected.shape and np.allclose(actual, expected, atol=1e-5)
    assert verdict == ("ok" if is_right else "frozen")
