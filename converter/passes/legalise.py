"""Make a target's fixes until none is left."""

from __future__ import annotations

from collections import defaultdict

from converter.errors import ConversionError
from converter.target import Job, Limitation, Step, Violation

_MAX_ROUNDS = 40
"""A fix can write a node that needs another, as when an operator's definition holds one that is refused."""


def legalise(job: Job, *, native: bool = False, allows_unsafe: bool = False) -> None:
    """With `native`, a node stays unless it is known to go wrong."""
    for _ in range(_MAX_ROUNDS):
        is_prepared = any([_run(job, step) for step in job.target.prepare])  # noqa: C419  (each must run)
        groups = _violations(job, native)
        if not any(_fix(job, violations, allows_unsafe) for violations in groups) and not is_prepared:
            break
    for step in job.target.finish:
        _run(job, step)


def _violations(job: Job, native: bool) -> list[list[Violation]]:
    """By limitation, in the target's order."""
    found: dict[Limitation, list[Violation]] = defaultdict(list)
    for site in job.sites() if job.target.limitations else ():
        for violation in job.target.review(site, job.ranges):
            found[violation.limitation].append(violation)
    rows = (row for row in job.target.limitations if not (native and row.effect.is_doubt))
    return [found[row] for row in rows if row in found]


def _fix(job: Job, violations: list[Violation], allows_unsafe: bool) -> bool:
    edits = {violation.edit: violation.site for violation in violations if violation.edit}
    if not allows_unsafe and (
        problems := [(str(site.node), edit.unsafe) for edit, site in edits.items() if edit.unsafe]
    ):
        raise ConversionError(problems)
    for edit in edits:
        edit.make(job)
    is_changed = job.editor.commit()
    for step in dict.fromkeys(edit.then for edit in edits if edit.then):
        _run(job, step)
    return is_changed


def _run(job: Job, step: Step) -> bool:
    return job.editor.run(lambda _: step(job))
