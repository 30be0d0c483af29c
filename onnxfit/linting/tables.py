"""The configuration's `[[models]]` tables that match no file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from onnxfit.findings import Finding
from onnxfit.linting.baseline import not_accepted
from onnxfit.linting.config import Config, ModelSettings
from onnxfit.linting.runner import LintJob, Outcome, model_files
from onnxfit.rules.configuration import unmatched_models_table as unmatched


def searches_whole_folder(paths: Sequence[Path], config_path: Path) -> bool:
    """Otherwise a table can be meant for a file that this run was not given."""
    return any(config_path.parent.resolve().is_relative_to(path.resolve()) for path in paths)


def lint_tables(job: LintJob, paths: Sequence[Path]) -> Outcome:
    """The job's file is the configuration."""
    config = job.config
    tables = config.models if unmatched.name in config.rules else ()
    files = _found([*paths, job.path.parent], config) if tables else []
    findings = [
        _finding(table, config)
        for table in tables
        if not any(config.covers(table.files, file) for file in files)
        and not any(config.covers(table.files, file) for file in _spelled_out(table, job.path.parent, config))
    ]
    left = not_accepted(findings, job.accepted)
    return Outcome(job.path, left, accepted=len(findings) - len(left))


def _found(paths: Sequence[Path], config: Config) -> list[Path]:
    return model_files(paths, replace(config, exclude=()))[0]


def _spelled_out(table: ModelSettings, folder: Path, config: Config) -> Iterator[Path]:
    """A pattern can lead where the search does not go: to a hidden folder, through a link, or to another suffix."""
    for pattern in table.files:
        start = folder.joinpath(*takewhile(set("*?").isdisjoint, PurePosixPath(pattern).parts))
        if start != folder and start.exists():
            yield from _found([start], config)


def _finding(table: ModelSettings, config: Config) -> Finding:
    patterns = ", ".join(f"'{pattern}'" for pattern in table.files)
    return unmatched.finding(
        None,
        f"the [[models]] table for {patterns} matches no file",
        "correct its `files`, or remove the table",
        key=patterns,
        severity=config.severity.get(unmatched.name),
    )
