"""mmcv's RoiAlign and deformable convolutions, against their definitions in plain PyTorch."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import onnxfit
from tests.support.graphs import model, operators, run

RANDOM = np.random.default_rng(0)
REGIONS = "float[N,2,H,W] x, float[K,5] boxes => float[K,2,2,3] y"
BOXES = np.float32([[1, 2, 3, 17, 12], [0, 4.2, 4, 5, 4.9], [0, -5, -3, 30, 9], [1, 0, 0, 8, 8]])


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def sampled(image, rows, columns, padding):
    grid = torch.stack([(columns * 2 + 1) / image.shape[3] - 1, (rows * 2 + 1) / image.shape[2] - 1], -1)
    return F.grid_sample(image, grid, padding_mode=padding, align_corners=False)


def roi_align(x, box, mode, ratio, aligned):
    places = []
    for start, end, bins in ((box[2], box[4], 2), (box[1], box[3], 3)):
        side = (end - start) / 2 if aligned else max((end - start) / 2, 1)
        count = bins * (ratio or math.ceil(side / bins))
        places.append(start / 2 - aligned / 2 + (torch.arange(count) + 0.5) * side / count)
    rows, columns = torch.meshgrid(*places, indexing="ij")
    inside = (rows >= -1) & (rows <= x.shape[2]) & (columns >= -1) & (columns <= x.shape[3])
    samples = sampled(torch.tensor(x[int(box[0])])[None], rows[None], columns[None], "border")[0] * inside
    return (F.adaptive_avg_pool2d if mode == "avg" else F.adaptive_max_pool2d)(samples, (2, 3))


def regions(settings, domain="mmcv"):
    body = f"y = {domain}.MMCVRoiAlign <output_height=2, output_width=3, spatial_scale=0.5, {settings}> (x, boxes)"
    return model(REGIONS, body, 11, **{domain: 1})


@pytest.mark.parametrize(("mode", "ratio"), [("avg", 0), ("avg", 2), ("max", 1), ("max", 3)])
@pytest.mark.parametrize(("aligned", "domain", "opset"), [(0, "mmcv", 11), (1, "mmdeploy", 16)])
def test_roi_align(mode, ratio, aligned, domain, opset):
    result = onnxfit.convert(regions(f'mode="{mode}", sampling_ratio={ratio}, aligned={aligned}', domain)).model
    assert [(entry.domain, entry.version) for entry in result.opset_import] == [("", opset)]
    x = normal(2, 2, 7, 10)
    wanted = torch.stack([roi_align(x, box, mode, ratio, aligned) for box in BOXES.tolist()])
    np.testing.assert_allclose(run(result, x=x, boxes=BOXES)[0], wanted, atol=1e-5)
    assert run(result, x=x, boxes=BOXES[:0])[0].shape == (0, 2, 2, 3)


@pytest.mark.parametrize(
    ("settings", "opset", "reason"),
    [
        ('mode="max"', None, "give it a sampling_ratio"),
        ('mode="sum"', None, "avg or max"),
        ('sampling_ratio="2"', None, "must be of type int"),
        ("aligned=1", 13, "has no coordinate_transformation_mode=half_pixel"),
    ],
)
def test_a_roi_align_with_no_exact_form_is_refused(settings, opset, reason):
    with pytest.raises(onnxfit.ConversionError, match=reason):
        onnxfit.convert(regions(settings), opset=opset)


def deform_conv(x, offset, w, mask, bias):
    """With stride (2, 1), padding (1, 2), dilation (1, 2), two groups and two groups of offsets."""
    offset, mask, y = offset.unflatten(1, (2, 3, 2, 2)), mask.unflatten(1, (2, 3, 2, 1)), bias[:, None, None]
    rows, columns = torch.arange(offset.shape[-2])[:, None] * 2 - 1, torch.arange(offset.shape[-1]) - 2
    for row, column in itertools.product(range(3), range(2)):
        parts = zip(x.chunk(2, 1), offset[:, :, row, column].unbind(1), mask[:, :, row, column].unbind(1), strict=True)
        taps = [
            sampled(part, rows + row + shift[:, 0], columns + column * 2 + shift[:, 1], "zeros") * weight
            for part, shift, weight in parts
        ]
        y = y + F.conv2d(torch.cat(taps, 1), w[:, :, row, column, None, None], groups=2)
    return y


def convolution(node, inputs):
    signature = """float[N,4,H,W] x, float[N,24,P,Q] offset, float[6,2,3,2] w, float[N,12,P,Q] mask, float[6] bias
        => float[N,6,P,Q] y"""
    body = f"y = {node}, stride=[2,1], dilation=[1,2], groups=2> ({inputs})"
    return model(signature, body, 11, **{node.partition(".")[0]: 1})


CONVOLUTIONS = [
    ("mmcv.MMCVDeformConv2d <padding=[1,2], deform_groups=2, bias=0, im2col_step=32", "x, offset, w"),
    ("mmdeploy.MMCVDeformConv2d <padding=[1,1,2,2], deform_groups=2", "x, offset, w"),
    ("mmcv.MMCVModulatedDeformConv2d <padding=[1,2], deformable_groups=2", "x, offset, mask, w"),
    ("mmdeploy.MMCVModulatedDeformConv2d <padding=[1,2], deform_groups=2", "x, offset, mask, w, bias"),
]


@pytest.mark.parametrize(("node", "inputs"), CONVOLUTIONS)
@pytest.mark.parametrize(("opset", "operator"), [(None, "DeformConv"), (16, "GridSample"), (11, "MatMul")])
def test_deformable_convolution(node, inputs, opset, operator):
    result = onnxfit.convert(convolution(node, inputs), opset=opset).model
    assert operator in operators(result)
    feeds = {"x": normal(2, 4, 7, 6), "offset": normal(2, 24, 4, 8) * 2, "w": normal(6, 2, 3, 2)}
    feeds["mask"] = normal(2, 12, 4, 8) if "mask" in inputs else np.ones((2, 12, 4, 8), np.float32)
    feeds["bias"] = normal(6) * ("bias" in inputs)
    np.testing.assert_allclose(run(result, **feeds)[0], deform_conv(*map(torch.tensor, feeds.values())), atol=1e-4)


def test_check_holds_the_offsets_to_the_output():
    source, shapes = convolution(*CONVOLUTIONS[0]), {"x": [2, 4, 7, 6]}
    assert onnxfit.check(source, shapes=shapes | {"offset": [2, 24, 4, 8]}).verdict != "error"
    assert onnxfit.check(source, shapes=shapes | {"offset": [2, 24, 4, 7]}).verdict == "error"
