"""`onnxfit make`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from onnxfit.cli.options import Decorator, lowering_options, output_option, save_model


def _switch(name: str, meaning: str) -> Decorator:
    """PyTorch tells an argument that is False from one that is left out, so these have three states."""
    return click.option(
        name, type=bool, is_flag=False, flag_value=True, default=None, metavar="[true|false]", help=meaning
    )


@click.command(short_help="Write a model for one PyTorch call.")
@click.argument(
    "function", type=click.Choice(["interpolate", "grid_sample", "pad", "affine_grid"], case_sensitive=False)
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    required=True,
    metavar="N,3,H,W",
    help="The shape of the input, or of theta for affine_grid.",
)
@click.option("--grid-shape", metavar="N,h,w,2", help="grid_sample: the grid's shape.")
@click.option("--dtype", default="float32", show_default=True, help="float32, float16, float64 or uint8.")
@click.option("--mode", help="The PyTorch mode. `onnxfit modes` lists them.")
@click.option("--size", metavar="224,224", help="interpolate, affine_grid: the output size.")
@click.option("--scale-factor", metavar="2[,2]", help="interpolate: one scale, or one for each spatial axis.")
@_switch("--recompute-scale-factor", "interpolate: recompute the scale from the output size.")
@_switch("--antialias", "interpolate: filter when downsampling.")
@_switch("--align-corners", "interpolate, grid_sample, affine_grid: as in PyTorch.")
@click.option("--padding-mode", help="grid_sample: zeros, border or reflection.")
@click.option("--pad", metavar="1,1,2,2", help="pad: the amounts before and after, last axis first.")
@click.option("--value", type=float, help="pad: the value for --mode constant.")
@lowering_options
@output_option("Where to write the model.", required=True)
def make(
    function: str,
    shapes: tuple[str, ...],
    grid_shape: str | None,
    dtype: str,
    opset: int | None,
    target: str,
    native: bool,
    inexact: bool,
    output: Path,
    **arguments: Any,
) -> None:
    """Write a model that computes one call of torch.nn.functional. A name in a shape makes that axis dynamic.

    \b
    Examples:
      onnxfit make interpolate --shape N,3,H,W --scale-factor 2 -o up.onnx
      onnxfit make pad --shape N,80,frames --pad 3,3 --mode reflect -o pad.onnx
    """
    from converter.pipelines.make import build_model
    from converter.targets import target_named
    from onnxfit.editing.gate import through_gate
    from onnxfit.size_syntax import parse_number, parse_shapes, split_list
    from onnxfit.terminal import plain

    inputs = parse_shapes([*shapes, *([f"grid={grid_shape}"] if grid_shape else [])], ["input"])
    if function == "grid_sample" and "grid" not in inputs:
        raise click.UsageError("grid_sample needs --grid-shape too")
    for name in ("size", "scale_factor", "pad"):
        if arguments[name] is not None:
            listed = [word if word.isidentifier() else parse_number(word) for word in split_list(arguments[name])]
            arguments[name] = listed[0] if len(listed) == 1 else listed
    made = build_model(function, inputs, arguments, dtype, opset, target_named(target, inexact), native)
    click.echo(plain(f"{made.call} -> {made.lowered.summary} (opset {made.model.opset_import[0].version})"))
    for note in made.lowered.notes:
        click.echo(f"  note: {note}")
    save_model(through_gate(made.model)[0].model, output)
