"""Real exports are flagged exactly where they differ from their module at another size."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import onnxfit
from tests.support.graphs import run

pytestmark = pytest.mark.filterwarnings("ignore")
DIMS = {0: "batch", 2: "height", 3: "width"}


class WindowMerge(nn.Module):
    def __init__(self, as_size):
        super().__init__()
        self.as_size = as_size

    def forward(self, x):
        batch, channels, height, width = x.shape
        windows = x.permute(0, 2, 3, 1).reshape(batch, height // 4, 4, width // 4, 4, channels).transpose(2, 3)
        windows = windows.reshape(-1, 4, 4, channels).relu()
        merged = windows.view(self.as_size(batch), height // 4, width // 4, 4, 4, -1).transpose(2, 3)
        return merged.reshape(batch, height * width, channels)


class AdaptivePool(nn.Module):
    def forward(self, x):
        return F.adaptive_max_pool2d(x, 4)


class Area(nn.Module):
    def forward(self, x):
        return F.interpolate(x, (2, 2), mode="area")


class PlainPoolBesideAdaptive(nn.Module):
    def forward(self, x):
        return F.avg_pool2d(x, 4, 4) + F.adaptive_avg_pool2d(x, 1)


class Frames(nn.Module):
    def forward(self, x):
        rows = x.flatten(1)
        return rows.as_strided((rows.shape[0], 5, 4), (int(rows.shape[1]), 2, 1))


@pytest.mark.parametrize(
    ("module", "dynamo", "dims"),
    [
        (WindowMerge(int), False, ["batch"]),
        (WindowMerge(lambda size: int(size * 3 / 3.0 + 0.5)), True, ["batch"]),
        (WindowMerge(lambda size: size), False, []),
        (nn.Sequential(nn.AdaptiveAvgPool2d(4)), True, ["height", "width"]),
        (AdaptivePool(), True, ["height", "width"]),
        (Area(), True, ["height", "width"]),
        (PlainPoolBesideAdaptive(), True, []),
        (Frames(), False, ["height", "width"]),
    ],
)
def test_an_export_is_flagged_where_it_is_wrong(module, dynamo, dims, tmp_path):
    dynamic = {"dynamic_shapes": (DIMS,)} if dynamo else {"dynamic_axes": {"x": DIMS}}
    path, example = tmp_path / "model.onnx", torch.randn(2, 3, 8, 16)
    torch.onnx.export(module.eval(), (example,), path, dynamo=dynamo, input_names=["x"], verbose=False, **dynamic)
    x = torch.randn(4, 3, 16, 24, generator=torch.Generator().manual_seed(0))
    (actual,), expected = run(onnx.load(path), x=x.numpy()), module(x).numpy()
    is_right = actual.shape == expected.shape and np.allclose(actual, expected, atol=1e-5)
    assert (onnxfit.check(path).to_dict()["frozen"], is_right) == (dims, not dims)
