"""The command line. Each command imports what it needs when it runs, so that `--help` answers at once."""

from __future__ import annotations

import atexit
import gc
import io
import signal
import sys
from typing import Any

import click

from onnxfit.cli import check, convert, diff, fit, lint, make, modes, preprocess, run, simplify, unpin, verify
from onnxfit.errors import RefusedError, SetupError, require_own_packages

_OBJECTS_BEFORE_COLLECTING = 200_000
_SECTIONS = {
    "Diagnose": [check.check, lint.lint, diff.diff],
    "Write a model": [
        convert.convert,
        fit.fit,
        preprocess.preprocess,
        unpin.unpin,
        simplify.pin,
        simplify.simplify,
        make.make,
    ],
    "Run a model": [verify.verify, run.run],
    "Look up": [lint.rules, modes.modes],
}


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a process of its own. Searching its modules for cycles, as they load and at exit, would free nothing."""
        gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            require_own_packages()
        except ImportError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(2)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)  # click's own status, 1, would blame the model
        except (click.exceptions.Exit, BrokenPipeError):
            raise
        except (ValueError, OSError, RuntimeError) as error:
            if (status := _exit_status(error)) is None:
                raise
            from onnxfit.terminal import bold, plain

            for line in getattr(error, "lines", [error]):
                click.echo(f"{bold('error', 'red')}: {plain(line)}", err=True)
            ctx.exit(status)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:{width}}", command.short_help or "") for command in commands])


def _exit_status(error: Exception) -> int | None:
    from converter import ConversionError, InvalidCallError
    from shapeinf import MalformedModelError, SizeError

    if isinstance(error, ConversionError | MalformedModelError | RefusedError):
        return 1
    return 2 if isinstance(error, OSError | InvalidCallError | SetupError | SizeError) else None


@click.group(
    cls=_Commands,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="onnxfit")
def main() -> None:
    """Find out which input sizes an ONNX model accepts, fix the ones that fail, and keep it equal to PyTorch.

    \b
    Start with:
      onnxfit check model.onnx
      onnxfit COMMAND --help

    The exit status is 0 on success, 1 if the model has a problem or cannot be converted, and 2 for wrong usage or an
    unreadable file.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model's names need not be in the terminal's script
