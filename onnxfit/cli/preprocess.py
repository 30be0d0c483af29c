"""`onnxfit preprocess`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from onnxfit.cli.options import inexact_option, model_argument, target_option, together
from onnxfit.cli.writing import report_and_write, writing_options


def _lengths(text: str) -> list[int]:
    try:
        return [int(part) for part in text.lower().replace(",", "x").split("x")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a size, such as 224 or 480x640") from None


def _numbers(text: str) -> list[float]:
    try:
        parts = (part.partition("/") for part in text.split(","))
        return [float(above) / (float(below) if slash else 1) for above, slash, below in parts]
    except (ValueError, ZeroDivisionError):
        raise click.BadParameter(f"{text!r} is not a number, a fraction, or several separated by commas") from None


_pipeline_options = together(
    click.option("--size", type=_lengths, metavar="N|HxW", help="The letterbox's.  [default: the model's]"),
    click.option("--stride", type=int, metavar="N", help="End the letterbox's padding at a multiple; 0 pads fully."),
    click.option("--resize", type=_lengths, metavar="N|HxW", help="Without PIPELINE: the short side, or the size."),
    click.option("--mode", metavar="MODE", help="How to resize, such as pillow-bicubic or opencv-linear."),
    click.option("--crop", type=_lengths, metavar="N|HxW", help="Keep the centre."),
    click.option("--channels", metavar="rgb|bgr|grey", help="What the model takes.  [default: rgb]"),
    click.option("--scale", type=_numbers, metavar="FACTOR", help="Multiply by this instead of dividing by 255."),
    click.option("--mean", type=_numbers, metavar="A[,B,C]", help="Then subtract these."),
    click.option("--std", type=_numbers, metavar="A[,B,C]", help="Then divide by these."),
)


@click.command(short_help="Make a model take photos, resized and normalised as in Python.")
@model_argument
@click.argument("pipeline", required=False)
@click.option(
    "--library", metavar="pillow|torchvision", help="Whose arithmetic a config means.  [default: torchvision]"
)
@_pipeline_options
@click.option("--input", "name", metavar="NAME", help="The input that takes the image, if several could.")
@click.option("--bgr", is_flag=True, help="Take photos in OpenCV's order of channels.")
@click.option("--photos", type=click.Path(path_type=Path), metavar="FOLDER", help="Verify on these photos.")
@click.option("--dtype", metavar="float16", help="Convert what is safe in float16. The pixels stay exact.")
@target_option
@inexact_option
@writing_options("MODEL behind the real library")
def preprocess(
    path: Path,
    pipeline: str | None,
    library: str | None,
    name: str | None,
    bgr: bool,
    photos: Path | None,
    dtype: str | None,
    target: str,
    inexact: bool,
    output: Path,
    verify: bool,
    form: str | None,
    **options: Any,
) -> None:
    """Put PIPELINE in front of MODEL, which then takes uint8 RGB photos of any size, as [batch, height, width, 3].

    The old graph gets the same tensor, bit for bit, as from the Python pipeline. PIPELINE is a Hugging Face
    preprocessor_config.json, a timm config.json, a folder with either, or `letterbox`. Without it, --resize and the
    options after it give the steps.

    \b
    Examples:
      onnxfit preprocess vit.onnx preprocessor_config.json -o photo.onnx --verify
      onnxfit preprocess yolo.onnx letterbox -o photo.onnx --bgr
      onnxfit preprocess net.onnx --resize 256 --mode opencv-area --crop 224 --mean 0.5 --std 0.5 -o photo.onnx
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
    reading = read_pipeline(pipeline, Asked(image, library, options, model.proto.metadata_props))
    result = preprocessed(model, reading, image, target_named(target, inexact), bgr, files)
    report_and_write(in_half(result, half) if half else result, output, verify or bool(photos), form)
