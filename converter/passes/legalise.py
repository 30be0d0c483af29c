"""Make a target's fixes until none is left, and stop at a node that it would still get wrong."""

from __future__ import annotations

from collections import defaultdict

from converter.errors import ConversionError
from converter.graph.editor import Editor
from converter.target import Job, Limitation, Step, Target, Violation

_MAX_ROUNDS = 40
"""A fix can write a node that needs another, as when an operator's definition holds one that is refused."""


def legalise(job: Job, *, native: bool = False) -> None:
    """Raises ConversionError unless each node is then right or refused. A plugin or a fallback may run a refused one.

    With `native`, a node stays unless it is known to go wrong.
    """
    wrong = [left for left in make_fixes(job, native=native) if left.effect.is_wrong]
    problems = {
        str(left.site.node): f"{left.reason}, and no exact form of it could be written; {left.help}"
        for left in wrong
        if left.site.body.guard is not False
    }
    if problems:
        raise ConversionError(list(problems.items()))


def legalise_wrong_nodes(editor: Editor, target: Target) -> None:
    """For a command that otherwise leaves the model's own nodes as they are."""
    wrong = [site for site in editor.sites() if any(found.effect.is_wrong for found in target.review(site))]
    if wrong:
        legalise(Job.only(editor, target, wrong))


def make_fixes(job: Job, *, native: bool = False, allows_unsafe: bool = False) -> list[Violation]:
    """Returns what is left, for the caller to report."""
    for _ in range(_MAX_ROUNDS):
        is_prepared = any([_run(job, step) for step in job.target.prepare])  # noqa: C419  (each must run)
        groups = _violations(job, native)
        if not any(_fix(job, violations, allows_unsafe) for violations in groups) and not is_prepared:
            break
    else:
        groups = _violations(job, native)
    for step in job.target.finish:
        _run(job, step)
    return [violation for violations in groups for violation in violations]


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
