"""Geometry on dynamic sizes. torchvision is not installed, so these functions take its names and its idioms."""

import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import onnxfit
from tests.support.graphs import session
from tests.support.modules import Function

pytestmark = pytest.mark.filterwarnings("error::onnxfit.InexactWarning", "ignore::FutureWarning")

SIZES = [(12, 17), (17, 12), (13, 13), (15, 10), (5, 22), (4, 5), (9, 8)]


def center_crop(img, output_size):
    for axis, side in zip((-2, -1), output_size, strict=True):
        if (missing := side - img.shape[axis]) > 0:
            img = F.pad(img, [0, 0] * (-1 - axis) + [missing // 2, missing - missing // 2])
        img = img.narrow(axis, int(round((img.shape[axis] - side) / 2)), side)  # noqa: RUF046
    return img


def resized_size(sides, size, max_size=None):
    short, long = sorted(sides)
    pair = (int(max_size * short / long), max_size) if size is None else (size[0], int(size[0] * long / short))
    if max_size and pair[1] > max_size:
        pair = (int(max_size * pair[0] / pair[1]), max_size)
    return pair if sides[0] <= sides[1] else pair[::-1]


def pad_symmetric(img, padding):
    for axis, (before, after) in ((-1, padding[:2]), (-2, padding[2:])):
        kept = range(max(-before, 0), img.shape[axis] + min(after, 0))
        img = img.index_select(axis, torch.tensor(np.pad(kept, (max(before, 0), max(after, 0)), "symmetric")))
    return img


def turned_size(matrix, w, h):
    sides = (torch.tensor(matrix).view(2, 2).abs() @ torch.tensor([1.0 * w, 1.0 * h])).ceil()
    return int(sides[0]), int(sides[1])


def rotate(x, expand):
    matrix = [math.cos(0.5), -math.sin(0.5), math.sin(0.5), math.cos(0.5)]
    h, w = x.shape[2:]
    columns, rows = turned_size(matrix, w, h) if expand else (w, h)
    grid = torch.empty(1, rows, columns, 2)
    grid[..., 0].copy_(torch.linspace((1 - columns) / 2, (columns - 1) / 2, steps=columns))
    grid[..., 1].copy_(torch.linspace((1 - rows) / 2, (rows - 1) / 2, steps=rows)[:, None])
    grid = grid @ torch.tensor(matrix).view(2, 2) / torch.tensor([w / 2, h / 2])
    return F.grid_sample(x, grid, align_corners=False)


def rotate_image(image, angle, expand=False, center=None):
    if center is None and (expand or image.shape[-1] == image.shape[-2]) and angle == 90:
        return image.rot90(1, (-2, -1))
    return rotate(image, expand)


@pytest.fixture(autouse=True)
def torchvision(monkeypatch):
    public = SimpleNamespace(center_crop=center_crop, _compute_resized_output_size=resized_size)
    tensors = SimpleNamespace(_pad_symmetric=pad_symmetric, _compute_affine_output_size=turned_size)
    monkeypatch.setitem(sys.modules, "torchvision.transforms.functional", public)
    monkeypatch.setitem(sys.modules, "torchvision.transforms._functional_tensor", tensors)
    monkeypatch.setitem(
        sys.modules, "torchvision.transforms.v2.functional._geometry", SimpleNamespace(rotate_image=rotate_image)
    )


def resized(x, *request):
    return F.interpolate(x, resized_size(x.shape[2:], *request), mode="bilinear")


def ramps(x):
    h, w = x.shape[2:]
    return (
        torch.linspace(-1, 1, w),
        torch.linspace(h, 0.5, steps=w, dtype=torch.float64),
        torch.linspace(2, h, 4),
        torch.linspace(3, 7, h // 4),
        torch.linspace(0, 2 * h - 2, h, dtype=torch.int64),
    )


CALLS = {
    "crops": lambda x: (center_crop(x, (8, 11)), center_crop(img=x, output_size=(19, 4))),
    "short sides": lambda x: (center_crop(resized(x, [7]), (6, 6)), resized(x, [7], 10), resized(x, None, 9)),
    "mirrors": lambda x: (pad_symmetric(x, [1, 4, 3, 0]), pad_symmetric(x, [-1, 3, 2, -2])),
    "turns": lambda x: (rotate_image(x, 30), rotate_image(x, 30, expand=True)),
    "ramps": ramps,
}


@pytest.mark.parametrize("name", CALLS)
def test_other_sizes_give_eager_values(name):
    call, sides = CALLS[name], ({2: "height", 3: "width"},)
    model = onnxfit.export(Function(call).eval(), torch.rand(1, 2, *SIZES[0]), dynamic_shapes=sides).model
    runner = session(model, optimise=True)
    for size in SIZES:
        x = torch.rand(1, 2, *size, generator=torch.Generator().manual_seed(0))
        for ours, eager in zip(runner.run(None, {"x": x.numpy()}), call(x), strict=True):
            np.testing.assert_allclose(ours, eager.numpy(), atol=1e-5, strict=True)


def test_torchvision_is_put_back_after_a_failure():
    code = center_crop.__code__
    with pytest.raises(onnxfit.ConversionError):
        onnxfit.export(Function(lambda x: center_crop(x, (1, 2, 3))).eval(), torch.rand(4, 4))
    assert (center_crop.__code__, center_crop.__kwdefaults__) == (code, None)
