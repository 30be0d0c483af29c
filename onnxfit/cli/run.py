"""`onnxfit run`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from onnxfit.cli.check import Texts, read_request
from onnxfit.cli.options import file_path, model_argument, output_option, refuse_overwriting, size_options


@click.command(short_help="Check a size, run it on onnxruntime, and compare the dims.")
@model_argument
@size_options
@click.option(
    "--inputs", type=file_path, metavar="FILE", help="An .npz file of inputs. Those that it lacks are random."
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="For the random inputs.")
@click.option("--device", type=click.Choice(["cpu"], case_sensitive=False), default="cpu", show_default=True)
@output_option("Write the outputs to this .npz file.")
def run(
    path: Path,
    shapes: Texts,
    dims: Texts,
    values: Texts,
    inputs: Path | None,
    seed: int,
    device: str,
    output: Path | None,
) -> None:
    """Run MODEL on onnxruntime, and compare its outputs' dims with the predicted ones.

    A size that would fail is refused before the model is loaded. Dims that are not given take a size that runs.
    """
    import numpy as np

    from onnxfit.reports.run_text import refusal_text, run_text
    from onnxfit.reports.terminal import plain
    from onnxfit.running.checked_run import CheckFailed, plan_run
    from onnxfit.running.feeds import read_arrays, write_arrays

    refuse_overwriting(output, path, inputs)
    model, request = read_request(path, shapes, dims, values)
    try:
        plan = plan_run(model, request, read_arrays(inputs, model) if inputs else {}, seed)
    except CheckFailed as failure:
        click.echo(refusal_text(failure.assessment))
        sys.exit(1)
    results = plan.session().run(plan.feeds)
    click.echo(run_text(plan, results))
    if output:
        write_arrays(output, {name: each for name, each in results.items() if isinstance(each, np.ndarray)})
        click.echo(plain(f"wrote {output}"), err=True)
    sys.exit(0 if all(plan.is_as_predicted(name, result) for name, result in results.items()) else 1)
