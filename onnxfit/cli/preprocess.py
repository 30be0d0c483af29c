"""`onnxfit preprocess`."""

from __future__ import annotations

from pathlib import Path

import click

from onnxfit.cli.options import model_argument, target_option
from onnxfit.cli.writing import report_and_write, writing_options


@click.command(short_help="Make a model take photos, resized and normalised as in Python.")
@model_argument
@click.argument("pipeline")
@click.option(
    "--library", metavar="pillow|torchvision", help="Whose arithmetic a config means.  [default: torchvision]"
)
@click.option("--input", "name", metavar="NAME", help="The input that takes the image, if several could.")
@click.option("--bgr", is_flag=True, help="Take photos in OpenCV's order of channels.")
@click.option("--photos", type=click.Path(path_type=Path), metavar="FOLDER", help="Verify on these photos.")
@click.option("--dtype", metavar="float16", help="Convert what is safe in float16. The pixels stay exact.")
@target_option
@writing_options("MODEL behind the real library")
def preprocess(
    path: Path,
    pipeline: str,
    library: str | None,
    name: str | None,
    bgr: bool,
    photos: Path | None,
    dtype: str | None,
    target: str,
    output: Path,
    verify: bool,
    form: str | None,
) -> None:
    """Put PIPELINE in front of MODEL, which then takes uint8 RGB photos of any size, as [batch, height, width, 3].

    The old graph gets the same tensor, bit for bit, as from the Python pipeline. PIPELINE is a Hugging Face
    preprocessor_config.json, a timm config.json, or `letterbox`.

    \b
    Examples:
      onnxfit preprocess vit.onnx preprocessor_config.json -o photo.onnx --verify
      onnxfit preprocess yolo.onnx letterbox -o photo.onnx --bgr
    """
    from converter.photos.model_input import ImageInput
    from converter.targets import target_named
    from onnxfit.editing.half.converting import in_half
    from onnxfit.editing.half.request import HalfRequest
    from onnxfit.files import read_model
    from onnxfit.preprocessing.fitting import preprocessed
    from onnxfit.preprocessing.readers import read_pipeline
    from onnxfit.preprocessing.reading import Asked
    from onnxfit.running.photos import photos_in

    half, files = HalfRequest.of(dtype), photos_in(photos) if photos else []
    model = read_model(path)
    image = ImageInput.of(model.proto.graph, name)
    reading = read_pipeline(pipeline, Asked(image, library))
    result = preprocessed(model, reading, image, target_named(target), bgr, files)
    report_and_write(in_half(result, half) if half else result, output, verify or bool(photos), form)
