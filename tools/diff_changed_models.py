"""The GitHub action's step that runs `onnxfit diff` on each model that has changed since a commit.

action.yml gives it BASE, MODELS and OPTIONS in the environment. The reports go to the log and to the job's summary.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from onnxfit.diffing.markdown import escaped
from onnxfit.errors import FileError
from onnxfit.files import read_model


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE, check=True).stdout


def commit_of(base: str) -> str:
    """A checkout is shallow by default, and then lacks it."""
    try:
        return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{base}^{{commit}}").decode().strip()
    except subprocess.CalledProcessError:
        git("fetch", "--quiet", "--no-tags", "--depth=1", "--end-of-options", "origin", base)
        return git("rev-parse", "FETCH_HEAD").decode().strip()


def changed_models(commit: str, paths: list[str]) -> Iterator[tuple[str, str, str]]:
    """git's letter for the change, with the old path and the new one."""
    listing = git("diff", "--name-status", "--find-renames", "--relative", "-z", commit, "--", *paths)
    fields = map(os.fsdecode, listing.split(b"\0")[:-1])
    for status in fields:
        old = next(fields)
        new = next(fields) if status.startswith("R") else old
        if new.lower().endswith(".onnx"):
            yield status[0], old, new


def restore(commit: str, path: str, copy: Path) -> None:
    """Through git's filters, so that Git LFS gives the file and not its pointer."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    with copy.open("wb") as stream:
        subprocess.run(["git", "cat-file", "--filters", f"{commit}:./{path}"], stdout=stream, check=True)


def compared(commit: str, old: str, new: str, options: list[str]) -> tuple[str, int]:
    """The report and the exit status."""
    with TemporaryDirectory() as folder:
        restore(commit, old, copy := Path(folder, PurePosixPath(old).name))
        with suppress(FileError, subprocess.CalledProcessError):  # the command says what is missing
            for location in read_model(copy).weight_files() if "--verify" in options else ():
                restore(commit, str(PurePosixPath(old).parent / location), copy.parent / location)
        command = ["onnxfit", "diff", "--format=markdown", *options, "--", str(copy), new]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    report = done.stdout or f"### {escaped(new)}: not compared\n\n{escaped(done.stderr.strip())}\n"
    return report, done.returncode


def main() -> int:
    commit, options = commit_of(os.environ["BASE"]), shlex.split(os.environ["OPTIONS"])
    statuses = [0]
    with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("a", encoding="utf-8") as summary:
        for change, old, new in changed_models(commit, shlex.split(os.environ["MODELS"])):
            if change in "AD":
                report = f"### {escaped(new)}: {'added' if change == 'A' else 'removed'}\n"
            else:
                report, status = compared(commit, old, new, options)
                statuses.append(abs(status))
            print(report)
            print(report, file=summary)
    return max(statuses)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: `{shlex.join(error.cmd)}` failed")
