"""`onnxfit verify`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from onnxfit.cli.options import (
    Texts,
    echo_json,
    file_path,
    format_option,
    model_argument,
    read_request,
    size_options,
    trust_option,
    warn,
)


@click.command(short_help="Compare a model with PyTorch or another model, at many sizes.")
@model_argument
@click.argument("reference", type=file_path)
@size_options
@click.option("--also", multiple=True, metavar="NAME=33,NAME=65", help="Add a run at these sizes.")
@click.option("--inputs", multiple=True, type=file_path, metavar="FILE", help="Add a run on an .npz file of inputs.")
@click.option(
    "--memory",
    type=click.FloatRange(min=0, min_open=True, max=2**20),
    default=2,
    show_default=True,
    metavar="GIB",
    help="The most memory that one run's tensors may take.",
)
@click.option(
    "--tolerance",
    type=float,
    metavar="FRACTION",
    help="The error to allow, as a share of a value's own channel.  [default: 0.001; float16: 0.02]",
)
@trust_option
@format_option("text", "json")
def verify(
    path: Path,
    reference: Path,
    shapes: Texts,
    dims: Texts,
    values: Texts,
    also: Texts,
    inputs: tuple[Path, ...],
    memory: float,
    tolerance: float | None,
    trust: bool,
    form: str | None,
) -> None:
    """Compare MODEL with REFERENCE, an .onnx or .pt2 file, at sizes and values that tend to expose export bugs.

    --shape, --dim and --value restrict those sizes. The exit status is 1 if an output differs or nothing could be
    compared.

    \b
    Examples:
      onnxfit verify model.onnx model.pt2
      onnxfit verify int8.onnx model.onnx --tolerance 0.05 --inputs photos.npz
      onnxfit verify any_size.onnx unet.onnx --dim height=64..512:16 --dim width=64
    """
    from onnxfit.running.feeds import read_arrays
    from onnxfit.size_syntax import parse_request
    from onnxfit.verifying.exports import verify_model
    from onnxfit.verifying.text import verification_lines
    from onnxfit.verifying.trials import Scope

    model, request = read_request(path, shapes, dims, values)
    added = [parse_request((), [text], (), model.input_names) for text in also]
    if any(sizes.ranges for sizes in added):
        raise click.BadParameter("give one number for each dim, and not a range", param_hint="--also")
    scope = Scope(
        request,
        more_sizes=[sizes.pinned_dims for sizes in added],
        more_inputs=[read_arrays(file, model, warn) for file in inputs],
        memory=memory * 2**30,
        tolerance=tolerance,
    )
    verification = verify_model(model, reference, (), {}, scope, trust)
    if form == "json":
        echo_json({"format": 1} | verification.to_dict())
    else:
        click.echo("\n".join(verification_lines(verification)))
    sys.exit(0 if verification.verdict in ("match", "partial") else 1)
