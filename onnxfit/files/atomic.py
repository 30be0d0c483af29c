"""Writing a file so that a full disk or a kill leaves the old one whole, and so that processes take turns."""

from __future__ import annotations

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from onnxfit.errors import FileError, cause_of

LOCK_TIMEOUT = 30
"""Seconds. A lock is held only while a small file is read and written."""
ANYONE = 0o666
"""The mode of a new file, before the umask."""
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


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
def replacing(path: Path, mode: int = ANYONE) -> Iterator[BinaryIO]:
    """Write a file in full under another name, then put it in place in one step. An old file keeps its own mode."""
    with reported_as_unwritable(path):
        if is_stream(path):
            with path.open("ab") as stream:
                yield stream
            return
        final = _writable_file(path)
        temporary = final.with_name(f".onnxfit-{uuid.uuid4().hex}")
        try:
            with open(temporary, "xb", opener=partial(os.open, mode=mode)) as stream:
                if final.exists():
                    shutil.copymode(final, temporary)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(final)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for other processes that update a file. The lock is a file of its own, as `replacing` swaps the other."""
    from filelock import SoftFileLock, Timeout

    with reported_as_unwritable(path):
        final = _writable_file(path)
        lock = SoftFileLock(f"{final}.lock")  # a FileLock would leave its file behind
        try:
            held = lock.acquire(LOCK_TIMEOUT)
        except Timeout as error:
            advice = f"if no other onnxfit is running, delete {lock.lock_file}"
            raise FileError(f"cannot write {path}: it is locked; {advice}") from error
    with held:
        yield


def is_read_only(file: Path) -> bool:
    """Root may write anything, so the mode is asked too."""
    return not (os.access(file, os.W_OK) and file.stat().st_mode & _WRITE_BITS)


def _writable_file(path: Path) -> Path:
    """Where a path leads, with its folder made. A rename would not ask whether the file may be written."""
    final = Path(os.path.realpath(path))
    if final.exists() and is_read_only(final):
        raise FileError(f"cannot write {path}: it is read-only")
    if not final.parent.exists():
        final.parent.mkdir(parents=True, exist_ok=True)
    return final
