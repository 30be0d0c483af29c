"""`onnxfit lint` and `onnxfit rules`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from onnxfit.cli.options import TargetOption, file_path, format_option, warn

if TYPE_CHECKING:
    from onnxfit.linting.baseline import Baseline
    from onnxfit.linting.config import Config
    from onnxfit.linting.runner import LintJob, Outcome


@click.command(short_help="Find problems in models, for CI.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=file_path)
@click.option("--target", cls=TargetOption)
@click.option("--device", help="The execution provider: cpu, cuda, tensorrt or webgpu.  [default: cpu]")
@click.option("--select", multiple=True, metavar="RULE,...", help="Run only these rules.")
@click.option("--ignore", multiple=True, metavar="RULE,...", help="Skip these rules.")
@click.option("--fail-on", metavar="SEVERITY", help="The lowest that fails: error, warning or note.  [default: error]")
@format_option("text", "json", "sarif", "github", "junit")
@click.option("--config", "config_path", type=file_path, metavar="FILE", help="Read settings from this file.")
@click.option("--baseline", type=file_path, metavar="FILE", help="Hide the findings listed in this file.")
@click.option("--update-baseline", is_flag=True, help="Write the current findings to the baseline.")
@click.option("--fix", is_flag=True, help="Apply safe fixes, in place.")
@click.option("--diff", is_flag=True, help="Show what --fix would change, and write nothing.")
@click.option("--unsafe-fixes", is_flag=True, help="Include fixes that change the computed values.")
@click.option("-j", "--jobs", type=click.IntRange(0), default=1, metavar="N", help="Use N processes (0: one per core).")
def lint(
    paths: tuple[Path, ...],
    form: str | None,
    config_path: Path | None,
    update_baseline: bool,
    fix: bool,
    diff: bool,
    unsafe_fixes: bool,
    jobs: int,
    **options: Any,
) -> None:
    """Find broken shapes and sampling nodes in models, or in folders of them. Needs neither weights nor a runtime.

    Settings come from onnxfit.toml, or from [tool.onnxfit] in pyproject.toml. `onnxfit rules` lists the rules.

    \b
    Examples:
      onnxfit lint . --target tensorrt
      onnxfit lint aten.onnx --fix
    """
    from onnxfit.linting import formats
    from onnxfit.linting.config_file import find_config, read_config
    from onnxfit.linting.runner import Action, LintJob, model_files
    from onnxfit.linting.tables import lint_tables, searches_whole_folder

    if unsafe_fixes and not (fix or diff):
        raise click.UsageError("--unsafe-fixes needs --fix or --diff")
    if diff and (update_baseline or form not in (None, "text")):
        raise click.UsageError("--diff prints a diff, so it takes neither --format nor --update-baseline")
    config = _overridden(read_config(config_path) if config_path else find_config(paths), options)
    baseline = _baseline(config, update_baseline)
    action = Action.DIFF if diff else Action.FIX if fix else Action.REPORT
    files, links = model_files(paths, config)
    for link in links:
        warn(f"{link} is a link to a folder, and is skipped; pass it as a PATH to lint it")
    work = [
        LintJob(file, config.for_model(file), () if update_baseline else baseline.entries(file), action, unsafe_fixes)
        for file in files
    ]
    if work and options["select"]:
        _warn_of_idle_rules(config, work)
    outcomes = _outcomes(work, jobs or os.cpu_count() or 1)
    if diff:
        fails = _show_diffs(outcomes)
    else:
        if config.path and searches_whole_folder(paths, config.path):
            accepted = () if update_baseline else baseline.entries(config.path)
            work.append(LintJob(formats.from_here(config.path), config, accepted))
            outcomes.append(lint_tables(work[-1], paths))
        if update_baseline:
            _accept(baseline, work, outcomes)
        # The configuration counts as a file only if there is something to say of it.
        outcomes[len(files) :] = [outcome for outcome in outcomes[len(files) :] if outcome.findings or outcome.accepted]
        if report := formats.rendered(outcomes, form or "text", config.fail_on):
            click.echo(report + ("\n" if form in (None, "text") else ""))
        click.echo(formats.summary(outcomes), err=form not in (None, "text"))
        fails = any(outcome.fails(config.fail_on) for outcome in outcomes)
    sys.exit(2 if any(outcome.problem for outcome in outcomes) else int(fails))


def _overridden(config: Config, options: dict[str, Any]) -> Config:
    """The configuration under the command line's options."""
    from onnxfit.linting.config_file import SettingError, with_options

    try:
        return with_options(replace(config, baseline=options.pop("baseline") or config.baseline), options)
    except SettingError as error:
        raise click.BadParameter(str(error), param_hint=f"--{error.keys[0]}") from error


def _warn_of_idle_rules(config: Config, work: Sequence[LintJob]) -> None:
    """Silence from a rule that was asked for by name must not pass for a clean result."""
    from onnxfit.rules.catalogue import RULES

    for name in sorted(config.select - config.ignore):
        if not any(RULES[name].applies(job.config.target, job.config.device) for job in work):
            warn(f"{name} does not run for this --target and --device")


def _baseline(config: Config, will_write: bool) -> Baseline:
    from onnxfit.linting.baseline import Baseline

    if config.baseline is None and will_write:
        raise click.UsageError("--update-baseline needs --baseline FILE, or `baseline` in the configuration")
    if config.baseline is None or (will_write and not config.baseline.exists()):
        return Baseline(config.baseline or Path(), {})
    return Baseline.read(config.baseline)


def _outcomes(work: Sequence[LintJob], workers: int) -> list[Outcome]:
    from onnxfit.linting.runner import lint_files
    from onnxfit.terminal import bold, plain

    if len(work) > 1 and sys.stderr.isatty():
        with click.progressbar(lint_files(work, workers), len(work), show_pos=True, file=sys.stderr) as bar:
            outcomes = list(bar)
    else:
        outcomes = list(lint_files(work, workers))
    for problem in (outcome.problem for outcome in outcomes if outcome.problem):
        click.echo(f"{bold('error', 'red')}: {plain(problem)}", err=True)
    if not work:
        warn("there is no model to lint")
    return outcomes


def _show_diffs(outcomes: Sequence[Outcome]) -> bool:
    from onnxfit.analysis.wording import counted
    from onnxfit.terminal import plain

    for line in (line for outcome in outcomes for line in outcome.diff):
        click.secho(plain(line), fg={"+": "green", "-": "red", "@": "cyan"}.get(line[0]))
    count, files = sum(len(outcome.fixed) for outcome in outcomes), sum(bool(outcome.diff) for outcome in outcomes)
    click.echo(f"would fix {counted(count, 'finding')} in {counted(files, 'file')}", err=True)
    return files > 0


def _accept(baseline: Baseline, work: Sequence[LintJob], outcomes: Sequence[Outcome]) -> None:
    """Move the findings into the baseline. It keeps its entries for the files and rules that did not run."""
    from onnxfit.linting.baseline import Entry
    from onnxfit.terminal import plain

    updates = {}
    for job, outcome in zip(work, outcomes, strict=True):
        if not outcome.problem:
            kept = [entry for entry in baseline.entries(job.path) if entry.rule not in job.config.rules]
            updates[job.path] = [*kept, *Entry.all_of(outcome.findings)]
            outcome.accepted, outcome.findings = len(outcome.findings), []
    baseline.write(updates)
    click.echo(plain(f"wrote {baseline.path}"), err=True)


@click.command(short_help="List the lint rules, or explain one.")
@click.argument("name", metavar="[RULE]", required=False)
@format_option("text", "markdown")
def rules(name: str | None, form: str | None) -> None:
    """List the rules of `lint`, `check` and `run` with their default severities, or explain RULE.

    \b
    Example:
      onnxfit rules size-condition
    """
    from onnxfit.linting.config_file import SettingError, chosen
    from onnxfit.rules import manual
    from onnxfit.rules.catalogue import RULES

    try:
        listed = [RULES[chosen(name, RULES, "rule")]] if name else list(RULES.values())
    except SettingError as error:
        raise click.UsageError(str(error)) from error
    if form == "markdown":
        click.echo(manual.markdown(listed))
    else:
        click.echo(manual.rule_page(listed[0]) if name else manual.rule_table(listed))
