"""Stored grids, ramps and masks, written again for other sizes and compared with PyTorch."""

import io
import warnings

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import onnxfit
from tests.support.graphs import model, session


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(function, shape):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Call(function), torch.rand(shape), file := io.BytesIO(), input_names=["x"], dynamo=False)
    return onnx.load_from_string(file.getvalue())


def assert_follows(function, old, free, new):
    freed = onnxfit.unpin(exported(function, old), shapes={"x": free}).model
    for shape in (old, new):
        x = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        np.testing.assert_allclose(session(freed).run(None, {"x": x.numpy()})[0], function(x), 1e-4, 1e-4)


def stored(array):
    return torch.tensor(np.ascontiguousarray(array, "f"))


def sides(x):
    return [int(side) for side in x.shape[2:]]


def cells(x):
    """[height, width, 2], the column first."""
    return np.moveaxis(np.indices(sides(x))[::-1], 0, -1)


def levels(x):
    return [(stride, F.max_pool2d(x, stride)) for stride in (8, 16, 32)]


def points_and_strides(x):
    points = np.concatenate([cells(level).reshape(-1, 2) for _, level in levels(x)])
    return points, np.concatenate([np.full((np.prod(sides(level)), 1), stride) for stride, level in levels(x)])


def joined(x):
    return torch.cat([level.flatten(2) for _, level in levels(x)], 2)


def channels_first(x):
    points, strides = points_and_strides(x)
    return (stored(points.T[None] + 0.5) - joined(x)) * stored(strides.T)


def channels_last(x):
    points, strides = points_and_strides(x)
    return (joined(x).transpose(1, 2) + stored(points[None])) * stored(strides[None])


def in_pixels(x):
    points, strides = points_and_strides(x)
    return joined(x).transpose(1, 2) + stored((points + 0.5) * strides)


def one_grid_per_level(x):
    boxes = []
    for stride, level in levels(x):
        y = torch.stack([level, -level, level * level], 1).permute(0, 1, 3, 4, 2)
        anchors = np.array([[10, 13], [16, 30], [33, 24]])[:, None, None]
        grid, sizes = (
            stored(np.broadcast_to(part, (1, 3, *sides(level), 2))) for part in (cells(level) - 0.5, anchors)
        )
        boxes.append(torch.cat([(y * 2 + grid) * stride, y * sizes], 4).flatten(1, 3))
    return torch.cat(boxes, 1)


@pytest.mark.parametrize("head", [channels_first, channels_last, in_pixels, one_grid_per_level])
@pytest.mark.parametrize("old", [(1, 2, 160, 160), (2, 2, 96, 192)])
def test_a_detector_takes_any_size(head, old):
    assert_follows(head, old, ["batch", 2, "h", "w"], (3, 2, 96, 224))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("old", [(1, 2, 16, 16), (1, 2, 9, 20)])
def test_a_base_grid_keeps_its_ends(align_corners, old):
    def warp(x):
        lines = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in sides(x)]
        grid = stored(np.stack(np.meshgrid(*lines[::-1]), -1)[None])
        return F.grid_sample(x, grid + x.permute(0, 2, 3, 1) / 10, align_corners=align_corners)

    assert_follows(warp, old, [1, 2, "h", "w"], (1, 2, 7, 13))


def test_anchors_that_are_too_large_to_fold():
    def head(x):
        lines = ([torch.arange(side) + 0.5 for side in level.shape[2:]] for _, level in levels(x))
        points = [torch.stack(torch.meshgrid(*pair, indexing="ij")[::-1], -1).view(-1, 2) for pair in lines]
        return joined(x) + torch.cat(points).T

    assert_follows(head, (1, 2, 640, 640), [1, 2, "h", "w"], (1, 2, 96, 224))


def test_a_grid_in_pixels_is_normalised_by_the_new_sides():
    def warp(x):
        grid, last = stored(cells(x)) + x.permute(0, 2, 3, 1), stored(np.array(sides(x)[::-1]) - 1)
        return F.grid_sample(x, 2 * grid / last - 1, align_corners=True)

    assert_follows(warp, (1, 2, 9, 14), [1, 2, "h", "w"], (1, 2, 12, 7))


def test_coordinate_channels():
    def with_coordinates(x):
        return torch.cat(
            [
                x,
                stored(np.moveaxis(cells(x) / (np.array(sides(x)[::-1]) - 1), -1, 0)[None]).expand(
                    x.shape[0], -1, -1, -1
                ),
            ],
            1,
        )

    assert_follows(with_coordinates, (1, 3, 9, 12), ["batch", 3, "h", "w"], (2, 3, 5, 17))


def plus(line):
    return lambda x: x + stored(line(int(x.shape[1])))[:, None]


def distances(n):
    return abs(np.arange(n)[:, None] - np.arange(n))


def mixed_by(matrix):
    return lambda x: stored(matrix(int(x.shape[1]))) @ x


SEQUENCES = {
    "a step": plus(lambda n: np.arange(n) * 0.3),
    "a count": plus(lambda n: np.arange(1, n + 1)),
    "a countdown": plus(lambda n: np.arange(n)[::-1]),
    "a countdown to 1": plus(lambda n: n - np.arange(n)),
    "fixed ends": plus(lambda n: np.linspace(0, 1, n)),
    "half a turn": plus(lambda n: np.linspace(0, np.pi, n)),
    "a fraction": plus(lambda n: np.arange(n) / n),
    "about the middle": plus(lambda n: np.arange(n) - (n - 1) / 2),
    "a prefix": plus(lambda n: np.arange(n) < 2),
    "a sum of ones": lambda x: x + torch.ones_like(x).cumsum(1),
    "an eye": lambda x: (x @ x.transpose(1, 2) * (1 - torch.eye(x.shape[1]))) @ x,
    "a band": mixed_by(lambda n: distances(n) <= 1),
    "a triangle": mixed_by(np.tri),
    "distances": mixed_by(distances),
    "flat offsets": lambda x: x[torch.arange(x.shape[0]), x[..., 0].argmax(1)],
}


@pytest.mark.parametrize("name", SEQUENCES)
@pytest.mark.parametrize("batch", [2, "batch"])
def test_a_pattern_along_a_sequence(name, batch):
    assert_follows(SEQUENCES[name], (2, 14, 5), [batch, "length", 5], (2 if batch == 2 else 3, 9, 5))


@pytest.mark.parametrize(
    ("line", "length", "readings"),
    [
        (lambda n: np.arange(n) / 10, 10, "divided by the length.*a fixed step"),
        (lambda n: np.linspace(0, 5, n), 11, "fixed ends.*a fixed step"),
        (lambda n: np.arange(n) / n**0.5, 16, "a fixed step.*the root"),
        (lambda n: np.arange(n) < 4, 8, "1/2 of the length.*a constant"),
        (lambda n: np.arange(n) * 0.371234, 14, "a fixed step.*fixed ends"),
    ],
)
def test_two_readings_are_a_question(line, length, readings):
    with pytest.raises(onnxfit.ConversionError, match=readings):
        onnxfit.unpin(exported(plus(line), (1, length, 5)), shapes={"x": [1, "length", 5]})


def test_a_learned_table_is_named():
    table = plus(lambda n: np.random.default_rng(0).random(n))
    with pytest.raises(onnxfit.ConversionError, match=r"learned .*table of 17 positions.*export again"):
        onnxfit.unpin(exported(table, (1, 17, 5)), shapes={"x": [1, "length", 5]})


@pytest.mark.parametrize("weights", [lambda n: np.ones((3, n)), lambda n: np.tri(n) / n])
def test_weights_that_look_like_a_pattern_stay_weights(weights):
    with pytest.raises(onnxfit.ConversionError, match="take exactly 8 features"):
        onnxfit.unpin(exported(mixed_by(weights), (1, 8, 5)), shapes={"x": [1, "length", 5]})


def with_constant_output(values):
    stored_output = f"float[6] c = {{{str(values)[1:-1]}}}"
    return model("float[1,6] x => float[1,6] y, float[6] c", "y = Relu(x)", constants=stored_output)


def test_a_constant_output_grows():
    freed = onnxfit.unpin(with_constant_output([0.5, 1.5, 2.5, 3.5, 4.5, 5.5]), shapes={"x": [1, "length"]}).model
    assert session(freed).run(["c"], {"x": np.zeros((1, 3), "f")})[0].tolist() == [0.5, 1.5, 2.5]


def test_a_constant_output_that_is_no_grid_is_refused():
    with pytest.raises(onnxfit.ConversionError, match=r"the output 'c' has a dynamic length.*--keep"):
        onnxfit.unpin(with_constant_output([3.0, 1.0, 4.0, 1.0, 5.0, 9.0]), shapes={"x": [1, "length"]})
