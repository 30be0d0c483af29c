"""Writing a file so that a full disk or a kill leaves the old one whole."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from onnxfit.errors import FileError, cause_of


def is_stream(path: Path) -> bool:
    """A pipe or a device is written to, never replaced. So is /dev/stdout, wherever the shell has sent it."""
    return path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file())


@contextmanager
def reported_as_unwritable(path: Path) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {cause_of(error)}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file in full under another name, then put it in place in one step."""
    with reported_as_unwritable(path):
        if is_stream(path):
            with path.open("ab") as stream:
                yield stream
            return
        final = Path(os.path.realpath(path))
        temporary = final.with_name(f".onnxfit-{uuid.uuid4().hex}")
        if not final.parent.exists():
            final.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("xb") as stream:
                if final.exists():
                    shutil.copymode(final, temporary)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(final)
        finally:
            temporary.unlink(missing_ok=True)
