"""Reading a .pt2 file."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

import torch

from onnxfit.errors import FileError
from onnxfit.pytorch.chatter import cause_of, quietly


def read_program(path: Path, trust: bool = False) -> torch.export.ExportedProgram:
    try:
        with path.open("rb") as stream:
            if problem := _what_is_wrong(stream):
                raise ValueError(problem)
            stream.seek(0)
            with quietly():
                return torch.export.load(stream)
    except OSError as error:
        cause = "it is a folder" if path.is_dir() else error.strerror or cause_of(error)
        raise FileError(f"cannot read {path}: {cause}") from error
    except Exception as error:  # a damaged archive fails in any way
        raise FileError(f"cannot read {path}: {cause_of(error)}") from error


def _what_is_wrong(stream: io.BufferedReader) -> str | None:
    if not zipfile.is_zipfile(stream):
        return "it is truncated, or is not a program that torch.export.save wrote"
    with zipfile.ZipFile(stream) as archive:
        names = {Path(name).name for name in archive.namelist()}
    if "data.pkl" in names and "archive_format" not in names:
        return "it was written by torch.save or torch.jit.save; save the program with torch.export.save"
    if not names & {"archive_format", "serialized_exported_program.json"}:
        return "it is a zip archive that holds no exported program"
    return None
