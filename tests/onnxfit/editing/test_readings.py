"""`unpin` gives PyTorch's values at other sizes, or lists the readings, one of which does."""

import io
import re

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import onnxfit
from tests.support.graphs import model, run
from tests.support.modules import Function

pytestmark = pytest.mark.filterwarnings("ignore")
OLD, NEW, FREE = (2, 3, 12, 20), (2, 3, 17, 14), {"x": [2, 3, "h", "w"]}


def static(function, shape=OLD):
    options = {"dynamo": False, "input_names": ["x"], "opset_version": 18}
    torch.onnx.export(Function(function).eval(), (torch.rand(shape),), file := io.BytesIO(), **options)
    return onnx.load_from_string(file.getvalue())


def is_right(freed, function):
    x = torch.randn(NEW, generator=torch.Generator().manual_seed(0))
    try:
        got, wanted = run(freed, x=x.numpy())[0], function(x).numpy()
    except InvalidArgument:  # an index that a wrong reading left behind
        return False
    return got.shape == wanted.shape and np.allclose(got, wanted, rtol=1e-4, atol=1e-5)


def sides(x):
    return [int(side) for side in x.shape[2:]]


def assigned(x, places, values):
    x = x.clone()
    x[places] = values
    return x


def masked_mean(x):
    mask = (torch.arange(sides(x)[1]) <= x.argmax(3, keepdim=True)).float()
    return mask.mean(3) + (x * mask).sum(3)


def beside_its_mean(x):
    return torch.cat([x, x.mean(3, keepdim=True).expand(2, 3, *sides(x))], 1)


ONE_READING = {
    "a mask with two readers": masked_mean,
    "all but a border assigned": lambda x: assigned(x, np.s_[..., 1:-2], 0),
    "every other assigned": lambda x: assigned(x, np.s_[:, :, ::2], 1),
    "split where it was joined": lambda x: torch.cat([x.mean(3), x.mean(2)], 2).split(sides(x), 2)[1],
    "border": lambda x: x[:, :, 1:, :-2],
    "truncation": lambda x: torch.cat([x] * 2, 2)[:, :, :30],
    "sort": lambda x: x.sort(2)[0],
    "strip pool": lambda x: x * F.avg_pool2d(x, (1, sides(x)[1])),
    "unbiased variance": lambda x: x.var((1, 3)),
    "mean by hand": lambda x: x.sum((2, 3)) / (sides(x)[0] * sides(x)[1]),
    "zeros alike": lambda x: torch.cat([x, torch.zeros(2, 3, *sides(x))], 3),
    "difference": lambda x: x[..., 1:] - x[..., : sides(x)[1] - 1],
    "upsampled to a skip": lambda x: x + F.interpolate(F.max_pool2d(x, 2), sides(x), mode="bilinear"),
    "unfolded": lambda x: F.unfold(x, (2, 3), dilation=(2, 1), stride=(1, 2)),
    "reversed by indices": lambda x: x[..., torch.arange(sides(x)[1] - 1, -1, -1)],
    "every third by indices": lambda x: x[..., torch.arange(1, sides(x)[1], 3)],
    "rows from a flat image": lambda x: x.flatten(2)[..., torch.arange(np.prod(sides(x))).view(*sides(x))],
    "unfolded and folded": lambda x: F.fold(F.unfold(x, 3, padding=1), sides(x), 3, padding=1),
    "a soft argmax": lambda x: x.softmax(3) @ torch.linspace(-1, 1, sides(x)[1]),
    "padding for a wide kernel": lambda x: F.conv2d(F.pad(x, (5, 5), "constant"), torch.ones(1, 3, 1, 11)),
    "zeros before a causal kernel": lambda x: F.conv2d(
        torch.cat([torch.zeros(2, 3, sides(x)[0], 6), x], 3), torch.ones(1, 3, 1, 4), dilation=2
    ),
    "attention's scale": lambda x: (x.flatten(2).transpose(1, 2) @ x.flatten(2) / 3**0.5).softmax(2),
    "ordinary numbers": lambda x: F.gelu(x) * 0.37 + 2,
}
SEVERAL_READINGS = {
    "a head": lambda x: x[..., :15],
    "all but a tail": lambda x: x[..., : sides(x)[1] - 5],
    "half": lambda x: x[:, :, : sides(x)[0] // 2],
    "the middle row": lambda x: x[:, :, sides(x)[0] // 2],
    "a centre crop": lambda x: x[..., (sides(x)[1] - 8) // 2 : (sides(x)[1] + 8) // 2],
    "the same size": lambda x: F.interpolate(x, (12, 20), mode="bilinear"),
    "twice the size": lambda x: F.interpolate(x, [2 * side for side in sides(x)], mode="bilinear"),
    "a row from an index": lambda x: x.flatten(2).argmax(2) % sides(x)[1],
    "normalised": lambda x: x * (2 / (sides(x)[0] - 1)),
    "a root": lambda x: x.amax(3) / sides(x)[1] ** 0.5,
    "per stride": lambda x: x * (sides(x)[1] / 32),
    "broadcast back": lambda x: x.mean(3, keepdim=True).expand(2, 3, *sides(x)),
    "padded at the start": lambda x: F.pad(x, (32 - sides(x)[1], 0)),
    "padded on both sides": lambda x: F.pad(x, ((33 - sides(x)[1]) // 2, (34 - sides(x)[1]) // 2)),
    "padded by half": lambda x: F.pad(x, (sides(x)[1] // 2,) * 2),
    "cropped by a Pad": lambda x: F.pad(x, (0, 9 - sides(x)[1])),
    "filled up by a Concat": lambda x: torch.cat([x, torch.zeros(2, 3, sides(x)[0], 27 - sides(x)[1])], 3),
    "a few long frames": lambda x: x[..., torch.arange(0, sides(x)[1] - 7, 6)[:, None] + torch.arange(8)],
    "a mask of the largest": lambda x: torch.zeros(2, 3, *sides(x)).scatter(3, x.argmax(3, keepdim=True), 1),
    "a mask from lengths": lambda x: (torch.arange(sides(x)[1]) < x.argmax(3, keepdim=True)).float(),
    "padded to a multiple": lambda x: F.pad(x, (0, -sides(x)[1] % 8)),
    "a recomputed scale": lambda x: F.interpolate(x, scale_factor=0.7, mode="bilinear", recompute_scale_factor=True),
    "a cut that an Expand follows": lambda x: beside_its_mean(x[..., 6:]),
    "an adaptive pool": lambda x: F.adaptive_avg_pool2d(x, 4),
    "three quarters of the size": lambda x: F.interpolate(x, [3 * side // 4 for side in sides(x)], mode="bilinear"),
    "zoomed between the corners": lambda x: F.interpolate(x, [2 * side - 1 for side in sides(x)], mode="bilinear"),
    "the aspect ratio": lambda x: x * (sides(x)[1] / sides(x)[0]),
    "an angle": lambda x: x * (2 * np.pi / sides(x)[1]),
    "a matrix that normalises": lambda x: x.mean((2, 3))[:, :2] @ torch.tensor([[2 / sides(x)[1], 0], [0, 1]]),
    "attention over channels": lambda x: (
        x.flatten(2) @ x.cos().flatten(2).transpose(1, 2) / np.prod(sides(x)) ** 0.5
    ).softmax(2),
    "from 0 to the width": lambda x: x + torch.linspace(0, sides(x)[1], sides(x)[1]),
    "padded to a length": lambda x: F.pad(x, (0, 32 - sides(x)[1])),
}


NO_OTHER_READING = {
    "the number 2.48491 is log": lambda x: x * float(np.log(sides(x)[0])),
    "its scale 2.66667 was computed": lambda x: F.interpolate(x, scale_factor=(32 / sides(x)[0], 1), mode="bilinear"),
    "were computed for a length of 12": lambda x: x[:, :, torch.linspace(0, sides(x)[0] - 1, 6).long()],
    "its step 19": lambda x: x[..., :: sides(x)[1] - 1],
    "its depth 20": lambda x: F.one_hot(x.argmax(3), sides(x)[1]),
    "may come from an adaptive pool": lambda x: F.adaptive_max_pool2d(x, 2),
    "as long as a dynamic axis": lambda x: F.avg_pool2d(x, (sides(x)[0], 3), 1, (0, 1)),
}


@pytest.mark.parametrize(("cause", "function"), NO_OTHER_READING.items())
def test_a_constant_whose_other_reading_cannot_be_written_stays_only_if_asked(cause, function):
    source = static(function)
    with pytest.raises(onnxfit.ConversionError, match=cause) as refusal:
        onnxfit.unpin(source, shapes=FREE)
    (node,) = re.findall(r"--keep ([\w/]+)", str(refusal.value))
    assert not is_right(onnxfit.unpin(source, shapes=FREE, keep=node).model, function)


def test_a_transform_of_a_whole_axis_follows_it():
    source = model(
        "float[1,20,1] x => float[1,11,2] y", "y = DFT<onesided = 1, axis = 1>(x, n)", 18, constants="int64 n = {20}"
    )
    x = np.random.default_rng(0).random((1, 14, 1), np.float32)
    (got,) = run(onnxfit.unpin(source, shapes={"x": [1, "length", 1]}).model, x=x)
    np.testing.assert_allclose(got[..., 0], np.fft.rfft(x[..., 0]).real, atol=1e-4)


def test_zeros_that_are_a_little_longer_than_what_is_written_into_them_are_refused():
    source = static(lambda x: assigned(torch.zeros(2, 3, 12, 22), np.s_[..., 1:-1], x))
    with pytest.raises(onnxfit.ConversionError, match="into a constant of length 22"):
        onnxfit.unpin(source, shapes=FREE)


def test_a_shift_into_zeros_asks_and_is_guessed_right():
    def shift(x):
        return assigned(torch.zeros(2, 3, *sides(x)), np.s_[..., 1:], x[..., :-1])

    with pytest.raises(onnxfit.ConversionError, match="the length 20 of axis 3 can be"):
        onnxfit.unpin(static(shift), shapes=FREE)
    assert is_right(onnxfit.unpin(static(shift), shapes=FREE, guess=True).model, shift)


def test_many_equal_parts_may_be_windows():
    source = model("float[1,20] x", "a, b, c, d, e = Split<axis = 1, num_outputs = 5>(x)", 18)
    with pytest.raises(onnxfit.ConversionError, match="5 equal parts"):
        onnxfit.unpin(source, shapes={"x": [1, "length"]})


def test_a_guess_on_a_square_keeps_each_side_in_its_place():
    def spread(x):
        return x.mean((2, 3), keepdim=True) + torch.zeros(*sides(x))

    assert is_right(onnxfit.unpin(static(spread, (2, 3, 8, 8)), shapes=FREE, guess=True).model, spread)


def test_a_classifier_behind_an_adaptive_pool_takes_any_size():
    weights = torch.rand(3 * 6 * 6, 2)

    def classify(x):
        return F.adaptive_avg_pool2d(x, 6).flatten(1) @ weights

    freed = onnxfit.unpin(static(classify, (1, 3, 6, 6)), shapes={"x": ["batch", 3, "h", "w"]})
    assert is_right(freed.model, classify)


@pytest.mark.parametrize("function", ONE_READING.values(), ids=ONE_READING)
def test_what_the_graph_decides_is_rewritten(function):
    assert is_right(onnxfit.unpin(static(function), shapes=FREE).model, function)


@pytest.mark.parametrize("function", SEVERAL_READINGS.values(), ids=SEVERAL_READINGS)
def test_an_open_question_lists_the_right_reading(function):
    source = static(function)
    with pytest.raises(onnxfit.ConversionError, match="--guess") as refusal:
        onnxfit.unpin(source, shapes=FREE)
    options = re.findall(r"--read (\S+)=([\w-]+)", str(refusal.value))
    results = [onnxfit.unpin(source, shapes=FREE, read={node: key}, guess=True).model for node, key in options]
    assert {is_right(freed, function) for freed in results} == {True, False}


def test_a_guess_stays_on_record_and_an_answer_does_not():
    source = static(SEVERAL_READINGS["a head"])
    guessed = onnxfit.unpin(source, shapes=FREE, guess=True)
    assert [change.reason for change in guessed.changes if change.node] == ["it is a guess"]
    resized = onnxfit.unpin(source, shapes={"x": NEW}, guess=True).model
    for result in (guessed.model, onnxfit.simplify(guessed.model).model, resized):
        assert onnxfit.check(result).verdict == "unknown"
        assert [found.rule for found in onnxfit.lint(result).findings] == ["guessed-sizes"]
    assert onnxfit.check(guessed.model, shapes={"x": OLD}).verdict == "ok"
    assert onnxfit.check(onnxfit.unpin(source, shapes=FREE, keep="/Slice").model).verdict == "ok"


def test_a_size_that_the_file_computes_needs_no_question():
    def halved(x):
        return x[:, :, : x.shape[2] // 2] / x.shape[3]

    options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {2: "a", 3: "b"}}}
    torch.onnx.export(Function(halved).eval(), (torch.rand(OLD),), file := io.BytesIO(), **options)
    pinned = onnxfit.pin(onnx.load_from_string(file.getvalue()), shapes={"x": OLD}).model
    assert is_right(onnxfit.unpin(pinned, shapes=FREE).model, halved)


def test_nodes_that_look_alike_follow_their_own_axes():
    def twice(x):
        # On a square, both turns meet the same shapes. Only where the sides lie tells them apart.
        for _ in range(2):
            x = x.flatten(2).softmax(2).reshape(x.shape[0], 3, *sides(x)).cumsum(2).transpose(2, 3)
        return x

    freed = onnxfit.unpin(static(twice, (1, 3, 8, 8)), shapes={"x": ["batch", 3, "h", "w"]})
    assert is_right(freed.model, twice)
