"""Reading a .pt2 file without running code from it. docs/programs.md says what is accepted.

PyTorch never opens an untrusted file itself. It loads a new archive, written from the parts that passed, so two
readers of zip or JSON cannot be shown different things.
"""

from __future__ import annotations

import zipfile
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import torch

from onnxfit.errors import FileError
from onnxfit.pytorch.archive.members import copy_vetted
from onnxfit.pytorch.archive.refusal import UntrustedError
from onnxfit.pytorch.quiet import cause_of, quietly


def read_program(path: Path, trust: bool = False) -> torch.export.ExportedProgram:
    try:
        with path.open("rb") as stream, quietly():
            if problem := _what_is_wrong(stream):
                raise ValueError(problem)
            return _load(stream, trust)
    except UntrustedError as error:
        advice = "Loading it could run code; if you trust its author, pass --trust (trust=True in Python)"
        raise FileError(f"cannot read {path}: it holds {error}. {advice}") from error
    except OSError as error:
        cause = "it is a folder" if path.is_dir() else error.strerror or cause_of(error)
        raise FileError(f"cannot read {path}: {cause}") from error
    except Exception as error:  # a damaged archive fails in any way
        raise FileError(f"cannot read {path}: {cause_of(error)}") from error


def _load(stream: IO[bytes], trust: bool) -> torch.export.ExportedProgram:
    with TemporaryFile() as copy:
        try:
            copy_vetted(stream, copy)
        except UntrustedError:
            if not trust:
                raise
            stream.seek(0)
            return torch.export.load(stream)
        copy.seek(0)
        return torch.export.load(copy)


def _what_is_wrong(stream: IO[bytes]) -> str | None:
    if not zipfile.is_zipfile(stream):
        return "it is truncated, or is not a program that torch.export.save wrote"
    with zipfile.ZipFile(stream) as archive:
        names = {Path(name).name for name in archive.namelist()}
    if "data.pkl" in names and "archive_format" not in names:
        return "it was written by torch.save or torch.jit.save; save the program with torch.export.save"
    if not names & {"archive_format", "serialized_exported_program.json"}:
        return "it is a zip archive that holds no exported program"
    return None
