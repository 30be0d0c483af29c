"""What the commands that write a model share: their options, their report, and verifying before they write."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnxfit.cli.options import Decorator, echo_json, format_option, output_option, save_model, together

if TYPE_CHECKING:
    from onnxfit.editing.converting import Converted

_UNVERIFIED = {"mismatch": "the result does not match", "unknown": "nothing could be compared"}


def writing_options(reference: str = "MODEL") -> Decorator:
    return together(
        output_option("Where to write the model.", required=True),
        click.option("--verify", is_flag=True, help=f"Compare the result with {reference} before writing it."),
        format_option("text", "json"),
    )


def report_and_write(converted: Converted, output: Path, verify: bool, form: str | None, idle: str = "") -> None:
    """`idle` is what to say if nothing changed."""
    from onnxfit.editing.text import change_lines, warning_lines
    from onnxfit.errors import RefusedError
    from onnxfit.verifying.text import verification_lines

    lines = [*change_lines(converted.changes), *warning_lines(converted.unresolved)]
    if form != "json" and (text := "\n".join(lines) or idle):
        click.echo(text)
    verification = converted.verify() if verify else None
    if form == "json":
        echo_json(converted.to_dict() | ({"verification": verification.to_dict()} if verification else {}))
    elif verification:
        click.echo("\n".join(["", *verification_lines(verification)]))
    if verification and (why := _UNVERIFIED.get(verification.verdict)):
        raise RefusedError(f"{why}, so {output} was not written")
    save_model(converted.model, output)
