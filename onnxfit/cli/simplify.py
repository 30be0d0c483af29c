"""`onnxfit simplify` and `onnxfit pin`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from onnxfit.cli.options import Texts, echo_json, fixed_size_options, model_argument, read_request
from onnxfit.cli.writing import report_and_write, writing_options


@click.command(short_help="Remove redundant shape computations.")
@model_argument
@writing_options()
def simplify(path: Path, output: Path, verify: bool, form: str | None) -> None:
    """Remove redundant shape computations from MODEL, and keep it dynamic.

    It also folds constants, inlines Ifs whose branch is known, and removes duplicate and unused nodes. It does not fuse
    operators, and does not need the weights.

    \b
    Example:
      onnxfit simplify heads.onnx -o small.onnx --verify
    """
    from onnxfit.editing.simplifying import simplified
    from onnxfit.files import read_model

    report_and_write(simplified(read_model(path)), output, verify, form, "nothing can be simplified")


@click.command(short_help="Make dynamic axes static.")
@model_argument
@fixed_size_options
@click.option("--simplify", is_flag=True, help="Also fold the shape computations into constants.")
@writing_options()
def pin(
    path: Path, shapes: Texts, dims: Texts, values: Texts, simplify: bool, output: Path, verify: bool, form: str | None
) -> None:
    """Make some or all of MODEL's dynamic axes static, and update its stored shapes.

    If the model cannot run at that size, nothing is written.

    \b
    Examples:
      onnxfit pin unet.onnx --dim batch=1 -o batch1.onnx
      onnxfit pin unet.onnx --shape 1x3x256x320 --simplify -o static.onnx
    """
    from onnxfit.checking.text import check_text
    from onnxfit.editing.pinning import assess_pins, pinned

    model, request = read_request(path, shapes, dims, values)
    if request.ranges or not request.pins_sizes:
        raise click.UsageError("give the sizes to pin with --shape or --dim; a range cannot be pinned")
    assessment = assess_pins(model, request)
    if form != "json":
        click.echo(check_text(assessment))
    if assessment.errors:
        if form == "json":
            echo_json(assessment.to_dict())
        click.echo("no model was written", err=True)
        sys.exit(1)
    report_and_write(pinned(assessment, simplify), output, verify, form)
