"""`onnxfit run`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from onnxfit.cli.options import (
    Texts,
    file_path,
    model_argument,
    output_option,
    read_request,
    refuse_overwriting,
    size_options,
    warn,
)


@click.command(short_help="Run and time a model on the CPU or a GPU.")
@model_argument
@size_options
@click.option("--inputs", type=file_path, metavar="FILE", help="A photo, or an .npz or .npy file. Others are random.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seed for random inputs.")
@click.option(
    "--device",
    type=click.Choice(["cpu", "cuda", "tensorrt", "webgpu"], case_sensitive=False),
    default="cpu",
    show_default=True,
    help="The execution provider. It is an error if it does not start.",
)
@click.option("--compare", is_flag=True, help="Compare the outputs with the CPU's, with TF32 off.")
@click.option(
    "--tolerance",
    type=float,
    metavar="FRACTION",
    help="The error that --compare allows, as a share of a value's own channel.  [default: 0.001; float16: 0.02]",
)
@click.option("--repeat", type=click.IntRange(min=1), metavar="N", help="Run N more times, and print the latency.")
@output_option("Write the outputs to this .npz file.")
def run(
    path: Path,
    shapes: Texts,
    dims: Texts,
    values: Texts,
    inputs: Path | None,
    seed: int,
    device: str,
    compare: bool,
    tolerance: float | None,
    repeat: int | None,
    output: Path | None,
) -> None:
    """Run MODEL on onnxruntime, and compare the output shapes with the predicted ones.

    The size is checked before the model is loaded. Any dim that you leave out gets a size that runs. On a GPU, the
    report names sampling nodes that fall back to the CPU. Nodes that the GPU is known to get wrong are rewritten in
    memory.

    \b
    Examples:
      onnxfit run unet.onnx --shape 1,3,64,64 --repeat 20
      onnxfit run unet.onnx --device cuda --compare
      onnxfit run photo.onnx --inputs cat.jpg -o answer.npz
    """
    from onnxfit.running.checked_run import CheckFailed, plan_run
    from onnxfit.running.device_run import DeviceRun
    from onnxfit.running.devices import Device
    from onnxfit.running.feeds import named_arrays, read_arrays, write_arrays
    from onnxfit.running.sessions import import_onnxruntime
    from onnxfit.running.text import outcome_text, plan_text, refusal_text
    from onnxfit.terminal import plain

    if tolerance is not None and not 0 <= tolerance <= 1:
        raise click.BadParameter("it must lie between 0 and 1", param_hint="--tolerance")
    compare = compare or tolerance is not None
    if compare and device == "cpu":
        raise click.UsageError("a comparison with the CPU needs another --device")
    if output and output.suffix.lower() == ".npy":
        raise click.BadParameter("the outputs are saved by name, so give an .npz file", param_hint="-o")
    refuse_overwriting(output, path, inputs)
    model, request = read_request(path, shapes, dims, values)
    try:
        plan = plan_run(model, request, read_arrays(inputs, model, warn) if inputs else {}, seed)
        device_run = DeviceRun(plan, Device[device.upper()])
    except CheckFailed as failure:
        click.echo(refusal_text(failure))
        sys.exit(1)
    if text := plan_text(device_run):
        click.echo(text)
    import_onnxruntime().set_default_logger_severity(4)  # what a provider logs as it fails, we say ourselves
    outcome = device_run.run(repeat=repeat or 0, compare=compare, tolerance=tolerance)
    click.echo(outcome_text(device_run, outcome))
    if output:
        write_arrays(output, dict(named_arrays(outcome.results)))
        click.echo(plain(f"wrote {output}"), err=True)
    sys.exit(0 if outcome.is_fine else 1)
