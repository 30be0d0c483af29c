"""What is written for each target against what is written for onnxruntime, which is compared with the libraries."""

import numpy as np
import pytest

import onnxfit
from converter.graph.names import Names
from converter.photos.model_input import ImageInput
from converter.photos.modes import PhotoMode
from converter.photos.sizes import DetrSides, Fixed, LeastChange, Rounding, ShortSide, Within
from converter.photos.steps import Anchor, Pad, Pipeline, Resize, ReverseChannels
from converter.pipelines.preprocess import preprocess_model
from converter.sampling.lowering.builder import SamplingBuilder
from converter.targets import target_named
from tests.support.graphs import model, run, session

ECHO = model("float[1,3,H,W] x => float[1,3,H,W] y", "y = Identity(x)", 18)
SIZES = [(1, 1), (33, 50), (400, 9), (90, 640), (700, 320)]


def written(steps, target="onnxruntime"):
    return preprocess_model(ECHO, None, Pipeline(steps), ImageInput.of(ECHO.graph, None), target_named(target))[0]


def photo(height, width):
    return np.random.default_rng(0).integers(256, size=(1, height, width, 3), dtype=np.uint8)


def assert_same_pixels(first, second, sizes=SIZES):
    sessions = session(first), session(second)
    for size in sizes:
        assert np.array_equal(*(each.run(None, {"photo": photo(*size)})[0] for each in sessions)), size


@pytest.mark.parametrize(
    "mode", ["pillow-bilinear", "pillow-bicubic", "torchvision-bicubic", "torchvision-nearest", "opencv-linear"]
)
def test_tensorrt_gets_the_same_pixels_from_integers(mode):
    proto = onnxfit.preprocess(ECHO, None, resize=(40, 56), mode=mode, target="tensorrt").model
    assert not onnxfit.lint(proto, target="tensorrt").findings
    assert_same_pixels(proto, onnxfit.preprocess(ECHO, None, resize=(40, 56), mode=mode).model)


@pytest.mark.parametrize(
    ("mode", "length"),
    [
        ("pillow-bicubic", 60_001),
        ("pillow-bicubic", 400_003),
        ("torchvision-bicubic", 100_001),
        ("opencv-linear", 5_000_011),
    ],
)
def test_a_very_long_side_overflows_no_integer(mode, length):
    both = (written((Resize(Fixed(2, 224), PhotoMode(mode)),), target) for target in ("tensorrt", "onnxruntime"))
    assert_same_pixels(*both, sizes=[(2, length)])


@pytest.mark.parametrize("rounding", Rounding)
def test_integers_repeat_the_rounding_errors_of_a_scale(rounding):
    builders = [SamplingBuilder(18, target_named(name), Names().new) for name in ("onnxruntime", "tensorrt")]
    rule = Within(235, 235, rounding)
    for width in range(2, 200, 2):  # both sides then end on a whole number or a half
        sides = [rule(each.array(width // 2, np.int64), each.array(width, np.int64)) for each in builders]
        assert [side.value for side in sides[0]] == [side.value for side in sides[1]], width


@pytest.mark.parametrize(("target", "mode"), [("tensorrt", "pillow-lanczos"), ("openvino", "pillow-bicubic")])
def test_an_inexact_filter_needs_the_users_word(target, mode):
    with pytest.raises(onnxfit.ConversionError, match=r"no float64, so some values are off by 1 .*--inexact"):
        onnxfit.preprocess(ECHO, None, resize=24, mode=mode, target=target)
    accepted = onnxfit.preprocess(ECHO, None, resize=24, mode=mode, target=target, inexact=True)
    assert "off by 1" in str(accepted.to_dict())


def test_openvino_is_within_one_level_from_its_first_run():
    openvino, steps = pytest.importorskip("openvino"), (Resize(ShortSide(24), PhotoMode.PILLOW_BICUBIC),)
    core, exact = openvino.Core(), session(written(steps))
    read = core.read_model(written(steps, "openvino").SerializeToString())
    compiled = core.compile_model(read, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for size in [(333, 500), (400, 30)]:
        assert np.abs(compiled(photo(*size))[0] - exact.run(None, {"photo": photo(*size)})[0]).max() <= 1


@pytest.mark.parametrize("rule", [ShortSide(24, 40), DetrSides(24, 40), LeastChange(32, 32, 8)], ids=type)
def test_check_follows_a_size_rule_into_the_model(rule):
    source = model("float[1,3,H,W] x", "y = MaxPool<kernel_shape = [4, 4]>(x)", 18)
    steps = Pipeline((Resize(rule, PhotoMode.TORCHVISION_BILINEAR),))
    proto, _ = preprocess_model(source, None, steps, ImageInput.of(source.graph, None), target_named("onnxruntime"))
    assert onnxfit.check(proto).verdict == "conditional"
    assert onnxfit.check(proto, shapes={"photo": [1, 30, 40, 3]}).verdict == "ok"


def test_simplify_keeps_the_pixels():
    proto = written((Resize(ShortSide(40), PhotoMode.PILLOW_BICUBIC),))
    assert_same_pixels(proto, onnxfit.simplify(proto).model)


def test_channels_are_reversed_last_with_the_fill_in_their_order():
    proto = written((ReverseChannels(), Pad(Fixed(2, 2), Anchor.CORNER, (1, 2, 3))))
    (padded,) = run(proto, photo=np.array([[[[7, 8, 9]]]], np.uint8))
    assert padded[0, :, 0, 0].tolist() == [9, 8, 7] and padded[0, :, 1, 1].tolist() == [1, 2, 3]
