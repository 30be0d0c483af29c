"""Fitting a pipeline to a model, and checking the result on photos."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from PIL import Image

import onnxfit
from converter.photos.model_input import ImageInput
from converter.photos.modes import PhotoMode
from converter.photos.sizes import Fixed, Multiples, Rounding, ShortSide, Within
from converter.photos.steps import Anchor, Crop, Pad, Pipeline, Resize, Table
from converter.target import Target
from onnxfit.files import ModelFile
from onnxfit.preprocessing.fitting import preprocessed
from onnxfit.preprocessing.reading import Reading
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, run

TENTHS = Table(np.arange(256, dtype=np.float32)[None] / 10, "pixel / 10")
SQUASH = (Resize(Fixed(8, 12), PhotoMode.PILLOW_BICUBIC), TENTHS)


def squashed(photo):
    return np.asarray(Image.fromarray(photo).resize((12, 8), Image.BICUBIC), np.float32).transpose(2, 0, 1) / 10


def photos(count, height, width):
    return np.random.default_rng(0).integers(256, size=(count, height, width, 3), dtype=np.uint8)


def behind(steps, source, original=squashed, bgr=False, files=()):
    reading, image = Reading(Pipeline(steps), "Pillow", lambda: original), ImageInput.of(source.graph, None)
    return preprocessed(ModelFile(source), reading, image, Target(), bgr=bgr, photos=files)


def echo(declared, opset=19):
    return model(f"{declared} x => {declared} y", "y = Identity(x)", opset)


@pytest.mark.parametrize(
    ("declared", "arranged"),
    [
        ("float[N,3,8,12]", lambda images: images),
        ("float[N,8,12,3]", lambda images: images.transpose(0, 2, 3, 1)),
        ("float16[N,C,H,W]", lambda images: images.astype(np.float16)),
        ("double[3,8,12]", lambda images: images[0]),
    ],
)
def test_layout_type_and_batch_are_the_models(declared, arranged):
    result, batch = behind(SQUASH, echo(declared, opset=9)), photos(2 if "N" in declared else 1, 37, 21)
    assert np.array_equal(run(result.model.proto, photo=batch)[0], arranged(np.stack(list(map(squashed, batch)))))
    assert result.verify().verdict == "match"


def test_verify_sees_one_level_in_one_pixel():
    def off(photo):
        return squashed(photo) + np.eye(1, 12, dtype=np.float32) * np.eye(8, 1, dtype=np.float32) / 10

    assert behind(SQUASH, echo("float[1,3,8,12]"), off).verify().verdict == "mismatch"


def test_without_the_library_nothing_is_promised():
    def absent():
        raise ModuleNotFoundError(name="timm")

    result = behind(SQUASH, echo("float[1,3,8,12]"))
    verification = replace(result, reading=replace(result.reading, original=absent)).verify()
    assert (verification.verdict, verification.omissions[0].why) == ("unknown", "timm is not installed")


@pytest.mark.parametrize(
    ("source", "steps", "why"),
    [
        (echo("float[1,3,16,16]"), SQUASH, "it takes 16x16, but the pipeline makes 8x12"),
        (echo("uint8[1,3,8,12]"), SQUASH, "it takes uint8"),
        (echo("float[1,1,8,12]"), SQUASH, "it takes 1 channels"),
        (echo("float[1,3,8,8]"), (Resize(ShortSide(8), PhotoMode.PILLOW_BOX),), "of a photo of 480x640"),
        (model("float[1,3,H,W] x", "y = SpaceToDepth<blocksize=8>(x)"), SQUASH, "where the model fails"),
    ],
)
def test_a_pipeline_that_contradicts_the_model_is_refused(source, steps, why):
    with pytest.raises(onnxfit.ConversionError, match=why):
        behind(steps, source)


@pytest.mark.parametrize(("sides", "rows"), [("H,W", [1] * 5 + [0] * 3), ("4,8", [1, 1, 1, 0])])
def test_the_mask_marks_the_padding(sides, rows):
    source = model(f"float[N,3,H,W] x, int64[N,{sides}] pixel_mask", "mask = Identity(pixel_mask)")
    steps = (Resize(Within(16, 16, Rounding.DOWN), PhotoMode.OPENCV_NEAREST), TENTHS, Pad(Multiples(8), Anchor.CORNER))
    (mask,) = run(behind(steps, source).model.proto, photo=photos(2, 10, 32))
    assert mask.dtype == np.int64
    assert mask[1, :, 0].tolist() == rows


def test_the_placement_maps_a_point_back_to_the_photo():
    photo = np.zeros((1, 90, 200, 3), np.uint8)
    photo[0, 60:70, 30:40] = 255
    image, (scale_x, scale_y, left, top) = run(
        onnxfit.preprocess(echo("float[1,3,64,64]"), "letterbox").model, photo=photo
    )
    y, x = np.argwhere(image[0, 0] > 0.9).mean(0) + 0.5
    assert ((x - left) / scale_x, (y - top) / scale_y) == pytest.approx((35, 65), abs=1.6)


@pytest.mark.parametrize("anchor", Anchor)
@pytest.mark.parametrize("length", range(1, 10))
def test_a_frame_lies_where_its_anchor_says(anchor, length):
    spare = length - 4
    offsets = {
        Anchor.CORNER: 0,
        Anchor.CENTRE: int(spare / 2),
        Anchor.CENTRE_TO_EVEN: round(spare / 2) if spare > 0 else int(spare / 2),
        Anchor.CENTRE_DOWN: spare // 2,
    }
    photo = np.broadcast_to(np.arange(1, length + 1, dtype=np.uint8)[:, None], (1, 1, length, 3))
    (image,) = run(behind((Crop(Fixed(1, 4), anchor),), echo("uint8[1,1,4,3]")).model.proto, photo=photo)
    wanted = [place + 1 if 0 <= place < length else 0 for place in range(offsets[anchor], offsets[anchor] + 4)]
    assert image[0, 0, :, 0].tolist() == wanted


@pytest.mark.parametrize(("height", "width", "added"), [(16, 13, (8, 3)), (1, 3, (7, 5))])
def test_swin2sr_mirrors_its_edges(height, width, added, tmp_path):
    file = tmp_path / "preprocessor_config.json"
    file.write_text(json.dumps({"image_processor_type": "Swin2SRImageProcessor", "pad_size": 8}))
    photo = photos(1, height, width)
    (image,) = run(onnxfit.preprocess(echo("float[1,3,H,W]"), file, library="pillow").model, photo=photo)
    wanted = np.pad(photo, [(0, 0), *((0, count) for count in added), (0, 0)], "symmetric")
    assert np.array_equal(np.round(image * 255), wanted.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("bgr", [False, True])
def test_run_and_verify_read_photos_from_files(bgr, tmp_path):
    (photo,) = photos(1, 30, 50)
    Image.fromarray(photo).convert("RGBA").save(file := tmp_path / "cat.PNG")
    result = behind(SQUASH, echo("float[1,3,8,12]"), bgr=bgr, files=[file])
    assert [run.kind for run in result.verify().runs if not run.is_wrong] == [str(file)]
    onnxfit_command("run", saved(result.model.proto, tmp_path), "--inputs", file, "-o", tmp_path / "y.npz")
    assert np.array_equal(np.load(tmp_path / "y.npz")["y"][0], squashed(photo))
    if bgr:
        assert np.array_equal(run(result.model.proto, photo=photo[None, ..., ::-1])[0][0], squashed(photo))


def test_a_photo_for_a_model_of_floats_gets_advice(tmp_path):
    Image.new("RGB", (12, 8)).save(file := tmp_path / "cat.jpg")
    path = saved(echo("float[1,3,8,12]"), tmp_path)
    assert "`onnxfit preprocess`" in onnxfit_command("run", path, "--inputs", file, status=2).stderr


def test_float16_leaves_the_pixels_exact(tmp_path):
    body = "y = Conv(x, w)"
    source = model("float[1,3,32,32] x", body, constants="float[3,3,1,1] w = {1, 0, 0, 0, 1, 0, 0, 0, 1}")
    arguments = ["preprocess", saved(source, tmp_path), "letterbox", "--format", "json", "-o"]
    onnxfit_command(*arguments, tmp_path / "single.onnx")
    report = json.loads(onnxfit_command(*arguments, tmp_path / "half.onnx", "--dtype", "float16").stdout)
    assert (report["float16"]["share_of_macs"], len(report["pipeline"]["steps"])) == (1, 3)
    single, half = (onnx.load(tmp_path / name) for name in ("single.onnx", "half.onnx"))
    assert TensorProto.FLOAT16 in [tensor.data_type for tensor in half.graph.initializer]
    photo = photos(1, 1300, 5001)
    got, wanted = (onnxfit.run(each, photo).outputs["y"] for each in (half, single))
    assert np.array_equal(got, wanted.astype(np.float16))
