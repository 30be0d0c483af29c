"""`onnxfit fit`."""

from __future__ import annotations

from pathlib import Path

import click

from onnxfit.cli.options import Texts, model_argument, target_option
from onnxfit.cli.writing import report_and_write, writing_options


@click.command(short_help="Make a model accept any size, by padding and cropping.")
@model_argument
@click.option("--dim", "dims", multiple=True, metavar="NAME", help="Pad and crop only this dim.  [default: all]")
@click.option("--mode", default="replicate", show_default=True, help="replicate, reflect, circular or constant.")
@click.option("--fill", type=float, default=0, metavar="X", help="The value for --mode constant.  [default: 0]")
@target_option
@writing_options("MODEL on padded inputs")
def fit(
    path: Path, dims: Texts, mode: str, fill: float, target: str, output: Path, verify: bool, form: str | None
) -> None:
    """Add nodes that pad MODEL's inputs to the next size that runs, and crop its outputs back.

    Sizes that already ran are not padded. The report says how padding affects each output. Padding cannot remove a
    maximum size, and token sequences are never padded.

    \b
    Examples:
      onnxfit fit unet.onnx -o any_size.onnx --verify
      onnxfit fit unet.onnx -o any_height.onnx --dim height --mode constant
    """
    from converter.sampling.modes import PadMode
    from converter.targets import target_named
    from onnxfit.editing.fitting import fitted
    from onnxfit.files import read_model
    from shapeinf.input_names import DimNames, fed_inputs

    model, names = read_model(path), [name.strip() for text in dims for name in text.split(",")]
    result = fitted(model, names, PadMode.parse(mode), fill, target_named(target))
    idle = "nothing needs padding or cropping"
    if not DimNames(fed_inputs(model.proto.graph)).dynamic:
        idle = "nothing was changed: the model has no dynamic dims to pad; run `onnxfit unpin` first"
    report_and_write(result, output, verify, form, idle)
