"""Options and output that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from onnxfit.analysis.request import SizeRequest
    from onnxfit.files import ModelFile

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Texts = tuple[str, ...]


class TargetOption(click.Option):
    """It lists the runtimes only when its help is shown, since they are slow to import."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        from converter.targets import TARGET_NAMES

        return "--target TEXT", f"One of {TARGET_NAMES}.  [default: onnxruntime]"


def file_path(text: str) -> Path:
    """A path that the command itself judges. The shell does not expand `~` in `--option=~/file`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  (Path.expanduser raises on an unknown user)


def output_path(text: str) -> Path:
    if text.endswith(("/", os.sep)):
        raise click.BadParameter(f"{text} is a folder; give the name of a file")
    path = file_path(text)
    with suppress(OSError):  # it need not exist
        if text == "-" or (os.path.samestat(path.stat(), os.fstat(1)) and text != os.devnull):
            raise click.BadParameter("the report goes to standard output; give a file or another pipe")
    return path


def _result_path(text: str) -> Path:
    """Refuses a name that no model can have, before the work on it starts."""
    from onnxfit.files.writing import require_model_name

    require_model_name(path := output_path(text))
    return path


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def format_option(*formats: str) -> Decorator:
    return click.option(
        "--format", "form", type=click.Choice(formats, case_sensitive=False), help=f"[default: {formats[0]}]"
    )


def output_option(meaning: str, required: bool = False) -> Decorator:
    return click.option("-o", "--output", type=_result_path, metavar="FILE", required=required, help=meaning)


model_argument = click.argument("path", metavar="MODEL", type=file_path)
_shape_option = click.option(
    "--shape", "shapes", multiple=True, metavar="[INPUT=]1,3,224,224", help="Set an input's shape."
)
_dim_option = partial(click.option, "--dim", "dims", multiple=True, metavar="NAME=224")
_value_option = click.option(
    "--value", "values", multiple=True, metavar="[INPUT=]16000", help="Set a small input's value."
)
size_options = together(
    _shape_option, _dim_option(help="Set a dim to a size, or to a range: 64..1024[:32]."), _value_option
)
fixed_size_options = together(_shape_option, _dim_option(help="Set a dim to a size."), _value_option)
trust_option = click.option("--trust", is_flag=True, help="Load a .pt2 file even if that can run code from it.")
target_option = click.option("--target", cls=TargetOption, default="onnxruntime")
inexact_option = click.option("--inexact", is_flag=True, help="Accept small differences if the target lacks float64.")
lowering_options = together(
    click.option("--opset", type=int, help="The opset to write, from 11."),
    target_option,
    click.option("--native", is_flag=True, help="Write one node per call, even if it differs from PyTorch."),
    inexact_option,
)


def read_request(path: Path, shapes: Texts, dims: Texts, values: Texts) -> tuple[ModelFile, SizeRequest]:
    from onnxfit.files import read_model
    from onnxfit.size_syntax import parse_request

    model = read_model(path)
    return model, parse_request(shapes, dims, values, model.input_names)


def echo_json(document: Any) -> None:
    from onnxfit.terminal import as_json

    click.echo(as_json(document))


def refuse_overwriting(path: Path | None, model: Path, *others: Path | None) -> None:
    """A report or an array file must not take the place of the model, of its weights or of another input."""
    from onnxfit.files import read_model

    if path is None or not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
        return
    inputs = [model, *others]
    with suppress(OSError):  # the command itself says what is wrong with its model
        if model.is_file():  # a pipe can be read only once
            inputs += read_model(model).weight_files().values()
    if any(source and os.path.isfile(source) and path.samefile(source) for source in inputs):  # noqa: PTH113
        raise click.UsageError(f"{path} is an input of this command; write to another file")


def save_model(model: ModelFile, path: Path) -> None:
    from onnxfit.files import write_model
    from onnxfit.terminal import plain

    for location in write_model(model, path):
        warning = f"the weights file '{location}' is missing, or only a Git LFS pointer; {path} still refers to it"
        click.echo(plain(f"warning: {warning}"), err=True)
    click.echo(plain(f"wrote {path}"), err=True)


def warn(message: str) -> None:
    from onnxfit.terminal import plain

    click.echo(f"warning: {plain(message)}", err=True)
