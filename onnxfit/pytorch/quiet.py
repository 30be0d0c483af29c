"""Keeping PyTorch's progress reports and pages of error text from the user."""

from __future__ import annotations

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

_LONGEST_CAUSE = 400


@contextmanager
def quietly() -> Iterator[None]:
    # PyTorch's log handlers hold the real stderr, so redirecting it is not enough.
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)


def cause_of(error: BaseException) -> str:
    """The innermost error, in one line."""
    while error.__cause__ is not None:
        error = error.__cause__
    paragraph = re.sub(r"For more information, run with \S+|\x1b\[[\d;]*m", "", str(error)).strip().split("\n\n")[0]
    text = " ".join(paragraph.split()) or type(error).__name__
    return text if len(text) <= _LONGEST_CAUSE else f"{text[:_LONGEST_CAUSE]}..."
