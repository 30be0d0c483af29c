"""Remove the subgraphs that could not run if they were reached. One that can be reached goes on failing.

onnxruntime checks the shapes in every subgraph when it loads a model, and again after it folds constants. So a fixed
size, or a new constant, can make it refuse a model over a branch that nobody takes.
"""

from __future__ import annotations

from converter.change import change_at
from converter.graph.editor import Editor
from converter.graph.failing import failing_graph, is_failing_graph
from shapeinf.sites import Site


def drop_invalid_branches(editor: Editor) -> None:
    for site in editor.sites("If", "Loop"):
        drop_if_invalid(editor, site)


def drop_if_invalid(editor: Editor, site: Site) -> None:
    if not (name := _invalid_branch(site)) or _invalid_branch(general := editor.for_any_feed(site)) != name:
        return
    if general.bodies[name].guard is not False:
        _keep_failing(editor, site, name)
    elif site.operator == "Loop":
        initial = [editor.input(site, position + 2) for position in range(len(site.node.outputs))]
        editor.replace(site, initial, change_at(site, "Loop", "its initial values", "it never starts"))
    else:
        (other,) = site.bodies.keys() - {name}
        if general.bodies[other].guard is not False:
            editor.inline(site, other, change_at(site, "If", f"its {other}", "the other branch is never taken"))


def _invalid_branch(site: Site) -> str | None:
    is_plain_loop = site.operator == "Loop" and len(site.node.outputs) == len(site.node.inputs) - 2
    if site.body.guard is False or site.body.fails or not (site.operator == "If" or is_plain_loop):
        return None
    invalid = [name for name, body in site.bodies.items() if body.fails or _hides_failure(site, name)]
    return invalid[0] if len(invalid) == 1 else None


def _hides_failure(site: Site, branch: str) -> bool:
    """A branch that is never taken can go for what lies deeper in it, too."""
    return site.bodies[branch].guard is False and any(inner.fails for inner in site.bodies[branch].walk())


def _keep_failing(editor: Editor, site: Site, branch: str) -> None:
    body = site.bodies[branch]
    if not is_failing_graph(body) and (graph := failing_graph(body, editor.names(body))):
        reason = "it cannot run, and onnxruntime could refuse to load the model over it"
        editor.replace_subgraph(body, graph, change_at(site, f"its {branch}", "one that only fails", reason))
