"""`onnxfit fit`."""

from __future__ import annotations

from pathlib import Path

import click

from onnxfit.cli.options import Texts, model_argument, target_option
from onnxfit.cli.writing import report_and_write, writing_options


@click.command(short_help="Make a model accept any size, by padding and cropping.")
@model_argument
@click.option("--dim", "dims", multiple=True, metavar="NAME", help="Pad and crop only this dim.  [default: all]")
@click.option(
    "--mode",
    "modes",
    multiple=True,
    metavar="[INPUT=]MODE",
    help="replicate, reflect, circular or constant.  [default: replicate]",
)
@click.option(
    "--fill", "fills", multiple=True, metavar="[INPUT=]X", help="The value for --mode constant.  [default: 0]"
)
@click.option(
    "--coordinates",
    multiple=True,
    metavar="NAME=FORMAT",
    help="An input or output is relative to the image: xyxy, cxcywh, xywh, yxyx, xy or yx.",
)
@click.option("--keep", multiple=True, metavar="NAME", help="Take this input or output as the padded model has it.")
@target_option
@writing_options("MODEL on padded inputs")
def fit(
    path: Path,
    dims: Texts,
    modes: Texts,
    fills: Texts,
    coordinates: Texts,
    keep: Texts,
    target: str,
    output: Path,
    verify: bool,
    form: str | None,
) -> None:
    """Add nodes that pad MODEL's inputs to the next size that runs, and crop its outputs back.

    Sizes that already ran are not padded. The report says how padding affects each output. Padding cannot remove a
    maximum size, and token sequences are never padded.

    \b
    Examples:
      onnxfit fit unet.onnx -o any_size.onnx --verify
      onnxfit fit unet.onnx -o any_height.onnx --dim height --mode constant
      onnxfit fit detr.onnx -o any_size.onnx --coordinates pred_boxes=cxcywh
    """
    from converter.passes.pad_to_fit.choices import Choices
    from converter.targets import target_named
    from onnxfit.editing.fitting import fitted
    from onnxfit.files import read_model
    from shapeinf.input_names import DimNames, fed_inputs

    model, names = read_model(path), [name.strip() for text in dims for name in text.split(",")]
    numbers = {name: click.FLOAT(text) for name, text in _by_name(fills).items()}
    choices = Choices.of(_by_name(modes), numbers, _by_name(coordinates), keep)
    result = fitted(model, names, choices, target_named(target))
    idle = "nothing needs padding or cropping"
    if not DimNames(fed_inputs(model.proto.graph)).dynamic:
        idle = "nothing was changed: the model has no dynamic dims to pad; run `onnxfit unpin` first"
    report_and_write(result, output, verify, form, idle)


def _by_name(texts: Texts) -> dict[str, str]:
    """A value with no name gets the empty one."""
    return {name: value for name, _, value in (text.rpartition("=") for text in texts)}
