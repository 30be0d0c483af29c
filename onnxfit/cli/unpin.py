"""`onnxfit unpin`."""

from __future__ import annotations

from pathlib import Path

import click

from onnxfit.cli.options import Texts, echo_json, model_argument, read_request, save_model
from onnxfit.cli.writing import writing_options


@click.command(short_help="Make static axes dynamic, without exporting again.")
@model_argument
@click.option("--batch", is_flag=True, help="Make the first axis of the inputs dynamic.")
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="[INPUT=]batch,3,height,width",
    help="A name makes an axis dynamic. A new number gives it that static size.",
)
@click.option("--read", multiple=True, metavar="NODE=KEY", help="Say what this node's constant stands for.")
@click.option("--keep", multiple=True, metavar="NODE", help="Leave this node's constant as it is.")
@click.option(
    "--guess", is_flag=True, help="Take the likeliest reading of each constant, and store that it is a guess."
)
@writing_options()
def unpin(
    path: Path,
    batch: bool,
    shapes: Texts,
    read: Texts,
    keep: Texts,
    guess: bool,
    output: Path,
    verify: bool,
    form: str | None,
) -> None:
    """Make MODEL's batch or other static axes dynamic. This also repairs dims that tracing froze.

    Where a constant can be read in two ways, nothing is written. The message lists the readings, with their options.

    If onnxruntime and the weights are available, the result is always compared with MODEL before it is written.
    --verify makes that comparison mandatory.

    \b
    Examples:
      onnxfit unpin static.onnx --batch -o batched.onnx
      onnxfit unpin static.onnx --shape batch,3,height,width -o dynamic.onnx
    """
    from converter.passes.unpin.readings import CONSTANT, Answers
    from onnxfit.checking.text import check_text
    from onnxfit.editing.text import change_lines
    from onnxfit.editing.unpinning import unpinned
    from onnxfit.errors import RefusedError
    from onnxfit.verifying.text import verification_lines

    if not batch and not shapes:
        raise click.UsageError("say which axes to make dynamic, with --batch or --shape")
    model, request = read_request(path, shapes, (), ())
    if not all("=" in text for text in read):
        raise click.BadParameter("give a node and a key, as in Slice_3=end", param_hint="--read")
    picks = [*((node, CONSTANT) for node in keep), *(text.rpartition("=")[::2] for text in read)]
    result = unpinned(model, request.shapes, batch, Answers.of(picks, guess))
    if form == "json":
        echo_json(result.to_dict())
    else:
        checked = ["", *verification_lines(result.verification)] if result.verification.runs else []
        idle = "nothing was changed: the inputs already have these shapes"
        click.echo("\n".join([*change_lines(result.changes), *checked]) or idle)
        click.echo(f"\n{check_text(result.assessment, name=str(output))}")
    if verify and result.changes and result.verification.verdict == "unknown":
        raise RefusedError(f"the result could not be checked, so {output} was not written")
    save_model(result.model, output)
