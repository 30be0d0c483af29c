"""Operators that PyTorch's exporter gets wrong or refuses, against eager PyTorch."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves

import onnxfit
from tests.support.graphs import operators, session
from tests.support.modules import Function
from tests.support.pytorch import assert_same, noise

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def by_export(function, x, dims, **options):
    return onnxfit.export(Function(function).eval(), x, dynamic_shapes=(dims,), **options).model


def by_table(function, x, dims):
    options = {"dynamic_shapes": (dims,), "custom_translation_table": onnxfit.translation_table(), "verbose": False}
    return torch.onnx.export(Function(function).eval(), (x,), **options).model_proto


def matches(function, shapes, route=by_export, **options):
    """The first shape is traced, and the axes in which the others differ are dynamic."""
    dims = {axis: f"n{axis}" for axis, lengths in enumerate(zip(*shapes, strict=True)) if len(set(lengths)) > 1}
    model = route(function, torch.from_numpy(noise(shapes[0])), dims or None, **options)
    runner = session(model, optimise=True)
    for x in map(noise, shapes):
        for got, wanted in zip(runner.run(None, {"x": x}), tree_leaves(function(torch.from_numpy(x))), strict=True):
            assert_same(got, wanted.numpy(), 1e-4)
    return model


def windows(count, axes):
    """Kernels, strides and paddings."""
    rng = random.Random(axes)
    for _ in range(count):
        kernel = [rng.randint(1, 4) for _ in range(axes)]
        yield kernel, [rng.randint(1, 4) for _ in kernel], [rng.randint(0, taps // 2) for taps in kernel]


def average_pools(x):
    settings = [(False, False, 3), (True, True, -2), (True, True, None), (True, False, None)]
    return [
        *(F.avg_pool2d(x, *window, *setting) for window in windows(3, 2) for setting in settings),
        *(F.avg_pool3d(x, *window, True, True, divisor) for window in windows(1, 3) for divisor in (None, 5)),
        F.avg_pool2d(x[0], [3], [2], [1], divisor_override=1),
        F.avg_pool1d(x[0, 0], 2, 3, 1, ceil_mode=True),
    ]


def max_pools(x):
    pools = [F.max_pool2d(x, *window, step, True, True) for window in windows(3, 2) for step in (1, 2)]
    pooled, indices = F.max_pool2d(x, 2, return_indices=True)
    return [
        *pools,
        pools[0][0].flatten(2) * pools[0][0].shape[2],
        F.max_pool2d(x, 2, 4, 1, 2, True, True),
        F.max_pool1d(x[0, 0], 2, 3, 1, ceil_mode=True, return_indices=True),
        F.max_pool3d(x, 2, 2, 1, ceil_mode=True, return_indices=True),
        F.max_unpool2d(pooled, indices, 2, output_size=x.shape[2:]),
    ]


IMAGES = [(2, 4, 11, 14), (2, 4, 8, 9), (2, 4, 9, 12), (2, 4, 10, 7)]


@pytest.mark.parametrize("pools", [average_pools, max_pools])
@pytest.mark.parametrize(("shapes", "route"), [(IMAGES, by_export), (IMAGES[:1], by_table)], ids=["dynamic", "table"])
def test_pools(pools, shapes, route):
    matches(pools, shapes, route)


def test_an_ordinary_pool_is_one_node():
    model = matches(lambda x: (F.avg_pool2d(x, 2, ceil_mode=True), F.max_pool2d(x, 3, 2, 1)), IMAGES)
    assert sorted(operators(model)) == ["AveragePool", "MaxPool"]


def test_convert_leaves_an_exported_divisor_alone():
    model = matches(lambda x: F.avg_pool2d(x, 3, divisor_override=2), IMAGES[:1], by_table)
    assert onnxfit.convert(model).changes == []


def test_output_padding_may_reach_the_stride():
    weight, bias = torch.from_numpy(noise((4, 3, 2, 3))), torch.arange(6.0)

    def convolutions(x):
        return [
            F.conv_transpose2d(x, weight, bias, (3, 1), (1, 4), (3, 2), groups=2, dilation=4),
            F.conv_transpose2d(x[0], weight, None, 1, 0, 1, dilation=2),
            F.conv_transpose2d(x, weight, None, [2], [1], [1]),
        ]

    matches(convolutions, IMAGES)


def strided_views(x):
    height, width, channels = x.shape
    planes = (x + 1).permute(2, 0, 1)
    return [
        planes.as_strided((channels, height - 1, width), (1, width * channels, channels)),
        planes[1:, 1:].as_strided((2, 3), (channels, 2)),
        planes[1:].as_strided((2, 3), (1, 4), 5),
        (planes * 2).as_strided((height * width,), (2,)),
        x.split(2)[1].as_strided((3, 3), (0, 1)),
        x[2].expand(2, -1, -1).as_strided((), ()),
        planes.as_strided((height, 2), planes.stride()[1:]),
    ]


@pytest.mark.parametrize(
    ("shapes", "route"),
    [([(4, 5, 3)], by_table), ([(4, 5, 3), (4, 7, 3), (4, 3, 3)], by_export)],
    ids=["table", "dynamic"],
)
def test_as_strided_reads_the_storage(shapes, route):
    matches(strided_views, shapes, route)


def test_writing_through_as_strided():
    def write(x):
        y = x.permute(2, 0, 1) + 1
        return y.as_strided_scatter(x[:2, 0], (2, 3), (15, 2), 4)

    matches(write, [(4, 5, 3)])


def test_restriding_a_batch_of_one_costs_nothing():
    def channels_last(x):
        image = x.permute(2, 0, 1)[None]
        return image.as_strided(image.shape, (image.numel(), *image.stride()[1:]))

    assert "Gather" not in operators(matches(channels_last, [(4, 5, 3), (7, 2, 3)]))


def test_as_strided_follows_the_layout_of_the_example():
    x = torch.rand(3, 4).T
    model = by_export(lambda x: x.as_strided((5,), (2,)), x, None, verify=False)
    np.testing.assert_array_equal(session(model).run(None, {"x": x.numpy()})[0], x.as_strided((5,), (2,)))


def test_as_strided_between_the_elements_of_an_input_is_refused():
    with pytest.raises(onnxfit.ConversionError, match="gaps in its memory"):
        by_export(lambda x: x.as_strided((3,), (1,)), torch.rand(8)[::2], None)


def filtered(x, size, step, window, length=None, **settings):
    spectrum = torch.stft(x, size, step, len(window), window, return_complex=True, **settings)
    return torch.istft(spectrum * 0.5, size, step, len(window), window, length=length, **settings)


@pytest.mark.parametrize(
    ("shapes", "route"), [([(2, 50)], by_table), ([(2, 50), (1, 33), (3, 64)], by_export)], ids=["table", "dynamic"]
)
def test_istft(shapes, route):
    window = torch.hann_window(8)
    matches(lambda x: filtered(x, 8, 3, window), shapes, route)


def test_istft_of_any_rank_size_and_length():
    window = torch.hamming_window(6)

    def round_trips(x):
        return [
            filtered(x[0], 9, 3, window, x.shape[1], normalized=True),
            filtered(x, 6, 6, window, center=False, onesided=False),
            filtered(x, 6, 2, window, 52),
        ]

    matches(round_trips, [(2, 50), (1, 33), (3, 64)])


def test_max_pool1d_takes_any_length():
    x = torch.from_numpy(noise((2, 3, 14)))
    model = by_export(torch.nn.MaxPool1d(3, 2, 1), x[..., :9].clone(), {2: "length"})
    assert operators(model) == ["MaxPool"]
    assert_same(session(model).run(None, {"x": x.numpy()})[0], F.max_pool1d(x, 3, 2, 1).numpy())


def test_roll_by_a_size():
    matches(lambda x: (x.roll((x.shape[2] // 2, -20), (2, -1)), x.roll(-x.shape[3])), IMAGES)


def test_fold_and_unfold_with_and_without_a_batch():
    def folded(x):
        patches = F.unfold(x, (2, 3), padding=1, stride=(1, 2))
        return patches, F.fold(patches, x.shape[-2:], (2, 3), padding=1, stride=(1, 2))

    matches(lambda x: (folded(x), folded(x[0])), IMAGES)


def test_frames_are_summed_along_any_axis():
    matches(lambda x: torch.ops.aten.unfold_backward(x.unfold(1, 3, 2), x.shape, 1, 3, 2), [(2, 8, 3), (2, 11, 4)])
