"""tools/compare_pipelines.py compares with transformers, timm and torchvision. Here Pillow, OpenCV and torch judge."""

import json

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

import onnxfit
from converter import InvalidCallError
from converter.photos.lowering import size_after
from converter.photos.model_input import ImageInput
from converter.photos.steps import Table
from onnxfit.cli import main
from onnxfit.errors import FileError
from onnxfit.preprocessing.readers import read_pipeline
from onnxfit.preprocessing.readers.processors import PROCESSORS
from onnxfit.preprocessing.reading import Asked

MEAN, STD = [0.4, 0.5, 0.3], [0.2, 0.3, 0.25]
PHOTO = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)
BYTES = torch.arange(256, dtype=torch.uint8)[None]


def echo(height="h", width="w"):
    shape = f"float[1, 3, {height}, {width}]"
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 18]> g ({shape} x) => ({shape} y) {{ y = Identity(x) }}'
    )


def read(pipeline, library=None, sides=("h", "w"), metadata=None, **options):
    model = echo(*sides)
    onnx.helper.set_model_props(model, metadata or {})
    return read_pipeline(pipeline, Asked(ImageInput.of(model.graph, None), library, options, model.metadata_props))


def steps(*arguments, **options):
    return read(*arguments, **options).pipeline.steps


def table(*arguments, **options):
    [values] = [step.values for step in steps(*arguments, **options) if isinstance(step, Table)]
    return values


def config(name, **settings):
    return {"image_processor_type": f"{name}ImageProcessor", **settings}


def run(model):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(["y"], {"photo": PHOTO[None]})[0][0]


def normalised(pixels):
    return ((pixels - np.float32(MEAN)) / np.float32(STD)).transpose(2, 0, 1)


def transform(name, module="torchvision.transforms.v2._geometry", **attributes):
    """The reader knows a transform by its class's name and module, and by its attributes."""
    made = type(name, (), {"__module__": module, "__call__": lambda self, image: image})()
    vars(made).update(attributes)
    return made


def compose(*parts):
    return transform("Compose", transforms=parts)


RESIZE = transform("Resize", size=[30], max_size=None, interpolation="bicubic", antialias=True)
TO_TENSOR = transform("ToTensor", "torchvision.transforms.transforms")
TO_IMAGE, TO_FLOATS = transform("ToImage"), transform("ToDtype", dtype=torch.float32, scale=True)
NORMALISE = transform("Normalize", mean=torch.tensor(MEAN), std=STD)


def test_a_config_gives_what_pillow_gives():
    settings = config("CLIP", size=30, crop_size=27, image_mean=MEAN, image_std=STD)
    pixels = np.asarray(Image.fromarray(PHOTO).resize((46, 30), Image.BICUBIC))[1:28, 9:36]
    found = run(onnxfit.preprocess(echo(27, 27), settings, library="pillow").model)
    np.testing.assert_array_equal(found, normalised((pixels * (1 / 255)).astype(np.float32)))


def test_options_give_what_opencv_gives(tmp_path):
    onnx.save(echo(27, 28), tmp_path / "model.onnx")
    options = (
        "--resize 30x41 --mode opencv-linear --crop 27x28 --channels bgr --scale 1/255 --mean .4,.5,.3 --std .2,.3,.25"
    )
    result = CliRunner().invoke(
        main, ["preprocess", str(tmp_path / "model.onnx"), *options.split(), "-o", str(tmp_path / "out.onnx")]
    )
    assert result.exit_code == 0, result.output
    wanted = normalised(cv2.resize(PHOTO, (41, 30))[1:28, 6:34, ::-1] * np.float32(1 / 255))
    np.testing.assert_array_equal(run(onnx.load(tmp_path / "out.onnx")), wanted)
    options = {"resize": (30, 41), "mode": "opencv-linear", "crop": (27, 28), "channels": "bgr", "scale": 1 / 255}
    np.testing.assert_array_equal(read(None, **options, mean=MEAN, std=STD).original()(PHOTO), wanted)


def test_the_original_of_options_may_be_pillow():
    wanted = np.asarray(Image.fromarray(PHOTO).convert("L").resize((46, 30), Image.BOX))[
        None, 2:29, 10:37
    ] / np.float32(255)
    np.testing.assert_array_equal(
        read(None, resize=30, mode="pillow-box", crop=27, channels="grey").original()(PHOTO), wanted
    )


def test_a_letterbox_of_free_size_pads_to_the_stride_in_the_metadata():
    model, metadata = echo(), {"imgsz": "[48, 48]", "stride": "12"}
    onnx.helper.set_model_props(model, metadata)
    padded = cv2.copyMakeBorder(cv2.resize(PHOTO, (48, 31)), 2, 3, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
    wanted = padded.transpose(2, 0, 1) / np.float32(255)
    np.testing.assert_array_equal(run(onnxfit.preprocess(model, "letterbox").model), wanted)
    np.testing.assert_array_equal(read("letterbox", metadata=metadata).original()(PHOTO), wanted)
    assert size_after(steps("letterbox", metadata=metadata, stride=0), 45, 70) == (48, 48)
    assert size_after(steps("letterbox", sides=(24, 36), metadata=metadata), 10, 70) == (24, 36)


def test_each_library_rescales_in_its_own_order():
    mean, std = torch.tensor(MEAN)[:, None], torch.tensor(STD)[:, None]
    vit = config("ViT", image_mean=MEAN, image_std=STD)
    np.testing.assert_array_equal(table(vit), (BYTES - mean * 255) / (std * 255))
    np.testing.assert_array_equal(table(vit, "pillow"), ((BYTES.double() * (1 / 255)).float() - mean) / std)
    np.testing.assert_array_equal(table(compose(TO_TENSOR, NORMALISE)), (BYTES / 255 - mean) / std)
    np.testing.assert_array_equal(table(compose(TO_FLOATS, NORMALISE)), (BYTES * (1 / 255) - mean) / std)
    efficientnet = config("EfficientNet", image_mean=MEAN, image_std=STD, rescale_offset=True)
    np.testing.assert_array_equal(table(efficientnet), (BYTES * (1 / 255) - 1 - mean) / std / std)


@pytest.mark.parametrize(
    ("pipeline", "photo", "size"),
    [
        (config("ViT", size=30), (50, 100), (30, 30)),
        (config("CLIP", size=30, do_center_crop=False), (50, 100), (30, 60)),
        (config("ConvNext", size=224), (50, 100), (224, 224)),
        (config("Detr"), (480, 640), (800, 1066)),
        ({"feature_extractor_type": "DetrFeatureExtractor", "size": 40, "max_size": 60}, (50, 100), (30, 60)),
        (config("Yolos"), (480, 640), (800, 1056)),
        (config("Mask2Former"), (480, 640), (800, 1088)),
        (config("DPT", size=518, keep_aspect_ratio=True, ensure_multiple_of=14), (480, 640), (518, 686)),
        (config("DPT", size=28, ensure_multiple_of=8), (56, 112), (32, 32)),
        (config("GLPN"), (100, 70), (96, 64)),
        (config("Levit", do_center_crop=False), (50, 100), (256, 512)),
        (config("PoolFormer", do_center_crop=False), (50, 100), (248, 496)),
        (config("Sam", do_pad=False), (333, 500), (682, 1024)),
        (config("Segformer", do_center_crop=True, crop_size=9), (50, 100), (512, 512)),
        (transform("Resize", size=None, max_size=41, interpolation="nearest"), (50, 100), (20, 41)),
        (transform("Pad", padding=[2, 3]), (50, 100), (56, 104)),
    ],
)
def test_sizes(pipeline, photo, size):
    assert size_after(steps(pipeline), *photo) == size


@pytest.mark.parametrize("name", sorted(PROCESSORS.keys() - {"Swin2SR"}))
def test_a_processor_needs_only_its_name(name):
    assert str(steps(config(name))[0]).startswith("resize to ")


@pytest.mark.parametrize(
    ("pipeline", "library", "mode"),
    [
        (config("ViT", resample=0), None, "torchvision-nearest-exact"),
        (config("ViT", resample=0), "pillow", "pillow-nearest"),
        (compose(RESIZE, TO_TENSOR), None, "pillow-bicubic"),
        (compose(RESIZE, TO_IMAGE, TO_FLOATS), None, "pillow-bicubic"),
        (compose(RESIZE, TO_IMAGE, TO_FLOATS), "torchvision", "torchvision-bicubic"),
        (compose(TO_IMAGE, compose(RESIZE), TO_FLOATS), None, "torchvision-bicubic"),
        (compose(RESIZE, TO_FLOATS), None, "torchvision-bicubic"),
    ],
)
def test_who_resizes(pipeline, library, mode):
    assert steps(pipeline, library)[0].mode == mode


def test_timm_takes_the_test_size_if_the_model_does():
    old = {
        "architecture": "net",
        "input_size": [3, 20, 20],
        "test_input_size": [3, 30, 30],
        "crop_pct": 0.5,
        "test_crop_pct": 1,
    }
    assert steps(old) == steps({"pretrained_cfg": old}, sides=(20, 20))
    assert [size_after(steps(old, sides=sides)[:1], 10, 10) for sides in ((20, 20), (30, 30))] == [(40, 40), (30, 30)]


def test_timm_fills_its_border_with_the_mean():
    resize, crop, _ = steps(
        {"pretrained_cfg": {"input_size": [3, 20, 20], "crop_mode": "border", "crop_pct": 1, "mean": MEAN}}
    )
    assert (size_after([resize], 45, 70), crop.fill) == ((13, 20), (102, 128, 76))


def test_a_folder_is_read_as_transformers_reads_it(tmp_path):
    path = tmp_path / "preprocessor_config.json"
    with pytest.raises(FileError, match="has no preprocessor_config"):
        read(tmp_path)
    path.write_text('{"size": 30}')
    with pytest.raises(InvalidCallError, match="no image_processor_type"):
        read(path)
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    assert all("ConvNext" in read(given).origin for given in (path, tmp_path, tmp_path / "config.json"))
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": config("Blip")}))
    assert "Blip" in read(tmp_path).origin


@pytest.mark.parametrize("text", ["", "[1]", "{", "[" * 100_000], ids=len)
def test_a_damaged_file_is_named(text, tmp_path):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(FileError, match=r"cannot read .*config\.json"):
        read(tmp_path / "config.json")


@pytest.mark.parametrize(
    ("pipeline", "options", "named"),
    [
        (config("Nougat"), {}, "'Nougat' is not known"),
        (config("DINOv3ViT"), {}, "resizes floats"),
        (config("RTDetr", size=640), {}, "size is 640"),
        (config("ViT", do_sharpen=True), {}, "'do_sharpen'"),
        (config("ViT", auto_map={"AutoImageProcessor": "own.Class"}), {}, "auto_map"),
        (config("ViT", resample=4), {}, "only Pillow has"),
        (config("ViT", resample=9), {}, "resample is 9"),
        (config("ViT", size=10**9), {}, "size is 1000000000"),
        (config("ViT", size={"height": 3}), {}, "must be given by height and width"),
        (config("ViT", size={"height": 3, "width": "4"}), {}, "width is '4'"),
        (config("ViT", image_std=[1, 0, 1]), {}, "image_std .* above 0"),
        (config("ViT", image_mean=[1, 2]), {}, "1 or 3 numbers"),
        (config("ViT", rescale_factor=float("nan")), {}, "rescale_factor is nan"),
        (config("ViT", do_resize="no"), {}, "true or false"),
        (config("ViT"), {"library": "opencv"}, "does not run on 'opencv'"),
        (config("ViT"), {"crop": 3}, "--crop describes a pipeline"),
        (config("ConvNext", size=224, crop_pct=1e-6), {}, "crop_pct"),
        (config("Detr", pad_size=[800, 1333]), {}, "pad_size is 800x1333, too small"),
        ({"pretrained_cfg": {"crop_mode": "corner"}}, {}, "crop_mode is 'corner'"),
        ({"pretrained_cfg": {"input_size": [4, 8, 8]}}, {}, "1 or 3 channels"),
        ({"pretrained_cfg": []}, {}, "a table of settings"),
        (compose(TO_TENSOR, RESIZE), {}, "resize of floats"),
        (compose(TO_IMAGE, NORMALISE), {}, "Normalize: it takes floats"),
        (compose(transform("RandomCrop")), {}, "RandomCrop"),
        (compose(transform("ToTensor", "my.transforms")), {}, "ToTensor is not known"),
        (compose(TO_TENSOR), {"library": "torchvision"}, "takes a Pillow image"),
        (transform("Pad", padding=2, padding_mode="reflect"), {}, "padding_mode is 'reflect'"),
        ("letterbox", {}, "--size"),
        ("letterbox", {"size": 50, "stride": 32}, "no multiple of the stride"),
        ("letterbox", {"metadata": {"task": "classify"}}, "classifiers"),
        (None, {}, "give a pipeline"),
        (None, {"resize": 30}, "needs the --mode"),
        (None, {"resize": 30, "mode": "opencv-cubic"}, "each build"),
        (3, {}, "not a pipeline"),
    ],
)
def test_refusals_name_their_cause(pipeline, options, named):
    with pytest.raises(InvalidCallError, match=named):
        read(pipeline, **options)
