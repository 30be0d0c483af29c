"""`onnxfit convert`."""

from __future__ import annotations

from pathlib import Path

import click

from onnxfit.cli.options import Texts, file_path, lowering_options, model_argument, trust_option, warn
from onnxfit.cli.writing import report_and_write, writing_options


@click.command(short_help="Repair a model, or change its opset, target or type.")
@model_argument
@writing_options("PyTorch or MODEL")
@lowering_options
@click.option(
    "--dim", "dims", multiple=True, metavar="NAME=32..2048", help="Be exact only in this range, to save nodes."
)
@click.option(
    "--upsample-as",
    type=click.Choice(["bilinear", "bilinear-align-corners"]),
    help="The PyTorch mode that a linear Upsample or opset-10 Resize was exported from.",
)
@click.option("--dtype", metavar="float16", help="Convert what is safe in float16, and measure the result.")
@click.option("--inputs", multiple=True, type=file_path, metavar="FILE", help="Measure float16 on an .npz of inputs.")
@click.option("--float16-io", is_flag=True, help="Make the inputs and outputs float16 too.")
@click.option("--unchecked", is_flag=True, help="Convert to float16 even if the model cannot be run.")
@trust_option
def convert(
    path: Path,
    output: Path,
    opset: int | None,
    target: str,
    native: bool,
    inexact: bool,
    dims: Texts,
    upsample_as: str | None,
    dtype: str | None,
    inputs: tuple[Path, ...],
    float16_io: bool,
    unchecked: bool,
    trust: bool,
    verify: bool,
    form: str | None,
) -> None:
    """Replace ATen, mmcv, mmdeploy, plugin and wrongly exported sampling nodes with standard ONNX that matches PyTorch.

    It can also change the opset, rewrite nodes that a target rejects or misreads, and convert to float16. If a node
    cannot be converted, nothing is written.

    MODEL can also be a .pt2 file from torch.export.save.

    \b
    Examples:
      onnxfit convert aten.onnx -o model.onnx --verify
      onnxfit convert warp.onnx -o safe.onnx --target tensorrt
      onnxfit convert model.onnx -o half.onnx --dtype float16 --inputs photo.npz
    """
    from converter.targets import target_named
    from onnxfit.editing.half.converting import in_half
    from onnxfit.editing.half.request import HalfRequest
    from onnxfit.editing.sources import convert_source
    from onnxfit.files import is_program
    from onnxfit.running.feeds import read_arrays
    from onnxfit.size_syntax import parse_request

    if is_program(output):
        raise click.UsageError(f"{output} would be taken for a PyTorch program; name the model .onnx")
    idle = "the program has no sampling calls" if is_program(path) else "nothing needs converting"
    read = (lambda model: [read_arrays(file, model, warn) for file in inputs]) if inputs else None
    half = HalfRequest.of(dtype, read, float16_io, unchecked)
    converted = convert_source(
        path, opset, target_named(target, inexact), native, parse_request((), dims, (), ()).dims, upsample_as, trust
    )
    report_and_write(in_half(converted, half) if half else converted, output, verify, form, idle)
