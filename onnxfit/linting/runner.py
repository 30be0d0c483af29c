"""Linting files: finding them, judging each, and doing so in several processes."""

from __future__ import annotations

import enum
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from multiprocessing import get_context
from pathlib import Path

from onnx import NodeProto

from onnxfit.errors import FileError, SetupError
from onnxfit.files import ModelFile, read_model, write_model
from onnxfit.findings import Finding, Severity
from onnxfit.linting.baseline import Entry, StoredEntry, not_accepted
from onnxfit.linting.config import Config
from onnxfit.linting.judging import judge, subject_of
from onnxfit.rules.subject import Subject
from shapeinf.graph.nodes import Node

IN_MEMORY = Path("<model>")
"""Stands for the file of a model that has none."""
_SKIPPED_FOLDERS = ("node_modules", "site-packages")


class Action(enum.Enum):
    REPORT = enum.auto()
    FIX = enum.auto()
    DIFF = enum.auto()


@dataclass(frozen=True)
class LintJob:
    path: Path
    config: Config
    """As it applies to this file."""
    accepted: Sequence[StoredEntry] = ()
    action: Action = Action.REPORT
    unsafe_fixes: bool = False


@dataclass
class Outcome:
    path: Path
    findings: list[Finding] = field(default_factory=list)
    problem: str | None = None
    """Why the file could not be linted in full, or not be written."""
    accepted: int = 0
    fixed: list[Finding] = field(default_factory=list)
    diff: Sequence[str] = ()

    def fails(self, fail_on: Severity) -> bool:
        return any(finding.severity.reaches(fail_on) for finding in self.findings)


def model_files(paths: Sequence[Path], config: Config) -> tuple[list[Path], list[Path]]:
    """The paths, with the .onnx files under each folder in its place, each once and without the excluded ones.

    Second come the links to folders that were not followed, and that no path leads into.
    """
    found: dict[Path, Path] = {}
    links: list[Path] = []
    for file in (file for path in paths for file in (_files_under(path, links) if path.is_dir() else [path])):
        if not config.covers(config.exclude, file):
            found.setdefault(file.parent.resolve() / file.name, file)
    reached = (link for link in links if any(link.resolve().is_relative_to(path.resolve()) for path in paths))
    skipped = {link for link in links if not config.covers(config.exclude, link)}.difference(reached)
    return list(found.values()), sorted(skipped)


def _files_under(top: Path, links: list[Path]) -> list[Path]:
    files: list[Path] = []
    errors: list[OSError] = []
    for folder, folders, names in os.walk(top, onerror=errors.append):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS]
        links += filter(Path.is_symlink, (Path(folder, name) for name in folders))
        files += [Path(folder, name) for name in names if name.lower().endswith(".onnx") and not name.startswith(".")]
    # A folder that cannot be listed is passed on as a file, so that reading it says why.
    return sorted([*files, *(Path(error.filename) for error in errors)])


def lint_files(jobs: Sequence[LintJob], workers: int) -> Iterator[Outcome]:
    """An outcome for each job, in their order."""
    if min(workers, len(jobs)) <= 1:
        yield from map(lint_file, jobs)
        return
    pool = ProcessPoolExecutor(min(workers, len(jobs)), get_context("spawn"))
    try:
        # Workers inherit this, so on Ctrl-C they finish the file in hand, and print no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            outcomes = pool.map(lint_file, jobs)
        finally:
            signal.signal(signal.SIGINT, handler)
        yield from outcomes
    except BrokenExecutor as error:
        raise SetupError("a worker process was killed, perhaps for lack of memory; try fewer --jobs") from error
    finally:
        pool.shutdown(cancel_futures=True)


def lint_file(job: LintJob, model: ModelFile | None = None) -> Outcome:
    """`model` is the job's file, if that has been read."""
    outcome = Outcome(job.path)
    try:
        _lint(job, model or read_model(job.path), outcome)
    except FileError as error:
        outcome.problem = str(error)
    except Exception as error:  # One odd model must not cost the reports on the others.
        outcome.problem = f"cannot lint {job.path}: onnxfit crashed on it ({type(error).__name__}: {error})"
    for findings in (outcome.findings, outcome.fixed):
        findings[:] = (replace(finding, node=_detached(finding.node)) for finding in findings)
    return outcome


def _lint(job: LintJob, model: ModelFile, outcome: Outcome) -> None:
    config = job.config
    subject = subject_of(model, config)
    judgement = judge(subject, config)
    outcome.findings = not_accepted(judgement.findings, job.accepted)
    outcome.accepted = len(judgement.findings) - len(outcome.findings)
    problems = judgement.problems
    if not problems and job.action is not Action.REPORT:
        problems = _fix(job, subject, outcome)
    if problems:
        unfixed = "" if job.action is Action.REPORT else ", so nothing in it was fixed"
        outcome.problem = f"cannot lint all of {job.path}{unfixed}: {'; '.join(problems)}"


def _fix(job: LintJob, subject: Subject, outcome: Outcome) -> list[str]:
    """Fix the outcome's findings, unless the result cannot be linted in full. Returns why it cannot."""
    from onnxfit.linting.fix_preview import model_diff
    from onnxfit.linting.fixes import fixed

    problems: list[str] = []

    def lint_again(changed: Subject) -> list[Finding]:
        judgement = judge(changed, job.config)
        problems.extend(judgement.problems)
        return not_accepted(judgement.findings, job.accepted)

    result, left = fixed(subject, outcome.findings, lint_again, job.unsafe_fixes)
    if problems:
        return list(dict.fromkeys(problems))
    if result is not subject and job.action is Action.DIFF:
        outcome.diff = model_diff(subject.model.proto, result.model.proto, str(job.path))
    elif result is not subject:
        write_model(result.model, job.path)
    outcome.fixed, outcome.findings = not_accepted(outcome.findings, Entry.all_of(left)), left
    return []


def _detached(node: Node | None) -> Node | None:
    """A node with only what reports say of it. The real one would keep its whole model in memory."""
    if node is None:
        return None
    kept = ("name", "op_type", "domain", "doc_string", "metadata_props")
    return replace(
        node, proto=NodeProto(**{name: getattr(node.proto, name) for name in kept}), parent=_detached(node.parent)
    )
