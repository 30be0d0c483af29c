"""`onnxfit modes`."""

from __future__ import annotations

import click

from onnxfit.cli.options import echo_json, format_option


@click.command(short_help="Show what each mode becomes in ONNX and TensorRT.")
@click.argument("mode", required=False)
@format_option("text", "json")
def modes(mode: str | None, form: str | None) -> None:
    """Show the ONNX node and the TensorRT layer for each PyTorch mode.

    MODE selects one PyTorch mode, or the modes that use one TensorRT SampleMode.

    \b
    Examples:
      onnxfit modes nearest-exact
      onnxfit modes kREFLECT
    """
    from converter.pipelines.modes import find_rows, mode_rows
    from onnxfit.cli.modes_text import modes_json, modes_text

    sample_mode, rows = (None, list(mode_rows())) if mode is None else find_rows(mode)
    if form == "json":
        echo_json(modes_json(rows, sample_mode))
    else:
        click.echo(modes_text(rows, sample_mode))
