"""Faults in lint's own configuration."""

from __future__ import annotations

from collections.abc import Iterable

from onnxfit.findings import Finding, Severity
from onnxfit.rules.registry import rule
from onnxfit.rules.subject import Subject


@rule("unmatched-models-table", Severity.ERROR)
def unmatched_models_table(subject: Subject) -> Iterable[Finding]:
    """A `[[models]]` table in the configuration matches no file.

    Its required sizes are then checked on nothing, as after a model was renamed. `lint` reports this only when it is
    given the configuration's folder, or one above it. A file that `exclude` skips still counts as a match.
    """
    return ()  # No model is at fault: `linting/tables.py` reports it, once all the files are known.
