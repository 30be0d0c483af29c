"""`onnxfit diff`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from onnxfit.cli.options import TargetOption, echo_json, file_path, format_option


@click.command(short_help="Say whether a new model can replace an old one.")
@click.argument("old", type=file_path)
@click.argument("new", type=file_path)
@click.option("--verify", is_flag=True, help="Also run both, and say how far the values moved.")
@click.option("--target", cls=TargetOption)
@click.option("--config", type=file_path, metavar="FILE", help="Read lint's settings from this file.")
@format_option("text", "json", "markdown")
def diff(old: Path, new: Path, verify: bool, target: str | None, config: Path | None, form: str | None) -> None:
    """Prove that NEW takes every input that OLD does and gives the same output shapes, or show a size that breaks.

    It needs no weights, and either model may be a pipe. The exit status is 0 only if the verdict is `compatible`.

    \b
    Examples:
      onnxfit diff unet.onnx any_size.onnx
      onnxfit diff unet.onnx any_size.onnx --verify --format markdown
    """
    from onnxfit.diffing.comparing import compare
    from onnxfit.diffing.markdown import diff_markdown
    from onnxfit.diffing.text import diff_text
    from onnxfit.files import read_model

    report = compare(read_model(old), read_model(new), target, config, verify)
    if form == "json":
        echo_json(report.to_dict())
    else:
        click.echo(diff_markdown(report) if form == "markdown" else diff_text(report))
    sys.exit(0 if report.verdict == "compatible" else 1)
