"""Put the branch that is always taken in the place of its If."""

from __future__ import annotations

from collections.abc import Callable

from converter.change import change_at
from converter.graph.editor import Editor
from shapeinf.sites import Site


def inline_branches(editor: Editor, is_wanted: Callable[[Site], bool] = lambda _: True) -> None:
    for site in editor.sites("If"):
        if (taken := _only_branch(site)) and is_wanted(site) and taken == _only_branch(editor.for_any_feed(site)):
            editor.inline(site, taken, change_at(site, "If", f"its {taken}", "the other branch is never taken"))


def _only_branch(site: Site) -> str | None:
    taken = [name for name, branch in site.bodies.items() if branch.guard is not False]
    return taken[0] if len(taken) == 1 and not site.bodies[taken[0]].fails else None


def is_decided_by_sizes(site: Site) -> bool:
    return any(step.operator in ("Shape", "Size") for step in site.upstream())
