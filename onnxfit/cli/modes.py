"""`onnxfit modes`."""

from __future__ import annotations

import click

from onnxfit.cli.options import echo_json, format_option


@click.command(short_help="Show what each mode becomes in ONNX and TensorRT.")
@click.argument("mode", required=False)
@format_option("text", "json")
def modes(mode: str | None, form: str | None) -> None:
    """Show the ONNX node and the TensorRT layer for each PyTorch mode.

    MODE selects one PyTorch mode, the modes that use one TensorRT SampleMode, or an image library's.

    \b
    Examples:
      onnxfit modes nearest-exact
      onnxfit modes kREFLECT
    """
    from converter.photos.modes import PhotoMode
    from converter.pipelines.modes import find_rows, mode_rows
    from onnxfit.cli.modes_text import modes_json, modes_text

    photo_modes = [each for each in PhotoMode if mode is None or mode.strip().lower() in (each.value, each.library)]
    sample_mode, rows = (None, list(mode_rows())) if mode is None else (None, []) if photo_modes else find_rows(mode)
    if form == "json":
        echo_json(modes_json(rows, sample_mode, photo_modes))
    else:
        click.echo(modes_text(rows, sample_mode, photo_modes))
