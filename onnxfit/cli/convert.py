"""`onnxfit convert`."""

from __future__ import annotations

from pathlib import Path

import click

from onnxfit.cli.options import echo_json, format_option, lowering_options, model_argument, output_option, save_model


@click.command(short_help="Replace PyTorch-style nodes by exact, standard ONNX.")
@model_argument
@output_option("Where to write the model.", required=True)
@lowering_options
@format_option("text", "json")
def convert(path: Path, output: Path, opset: int | None, target: str, native: bool, form: str | None) -> None:
    """Replace MODEL's ATen, mmcv, mmdeploy, plugin and Upsample nodes by standard ONNX with PyTorch's results.

    The rest of the model stays as it is. If a node cannot be converted, nothing is written.
    """
    from onnxfit import api
    from onnxfit.files import ModelFile
    from onnxfit.reports.changes import change_lines

    conversion = api.convert(path, opset=opset, target=target, native=native)
    if form == "json":
        echo_json(conversion.to_dict())
    else:
        click.echo("\n".join(change_lines(conversion.changes)) or "nothing needs converting")
    save_model(ModelFile(conversion.model, path), output)
