"""What the runtimes' rows are written with."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from converter.change import change_at
from converter.errors import InvalidCallError, UnreadableError
from converter.graph.names import Names
from converter.graph.opset_range import OLDEST_OPSET
from converter.graph.opsets.moving import rewritten
from converter.graph.opsets.operations import OpsetError
from converter.graph.opsets.writer import Rewrite
from converter.sampling.expansion import Expansion
from converter.sampling.forms import has_form
from converter.sampling.spec import SAMPLING_OPERATORS
from converter.target import Edit, Effect, Form, Job, Limitation, Violation
from converter.tensorrt.annotations import remove_annotations
from shapeinf.sites import Site

Fix: TypeAlias = Callable[[Violation], Edit | None]
COMPARE = "compare its outputs there with onnxruntime's"
_LONGEST_LIST = 4


def on_form(form: Form, effect: Effect, text: str, advice: str = COMPARE) -> Limitation:
    """For a form of sampling node. Lowerings avoid it, and a node that has it is expanded."""
    name = form.name.lower().replace("_", "-")
    return Limitation(name, effect, text, advice, SAMPLING_OPERATORS, partial(has_form, form), expand, form)


def expand(violation: Violation) -> Edit | None:
    """A fix that writes a sampling node in other operators. Without a form, the row asks for no such node at all."""
    site, form = violation.site, violation.limitation.form
    expansion = Expansion.of(site, site.opset, violation.target, native=False, is_needed=form is None)
    if expansion is None or site.opset < OLDEST_OPSET:
        return None
    try:
        expansion.lower(Names().new)
    except (UnreadableError, InvalidCallError):
        return None

    def make(job: Job) -> None:
        lowered = expansion.lower(job.editor.names(site.body).under(site.node.name))
        change = change_at(site, site.op_type, lowered.summary, violation.reason, lowered.notes)
        job.editor.replace_by_nodes(site, lowered.nodes, change)
        for node in lowered.nodes:
            remove_annotations(node)  # they were the old node's

    return Edit(make)


def rewrite(*candidates: Callable[[Site], Rewrite]) -> Fix:
    """A fix by the first rewrite of the one node that raises no OpsetError."""

    def fix(violation: Violation) -> Edit | None:
        for candidate in candidates:
            try:
                rewritten(violation.site, candidate(violation.site), Names().new)
            except OpsetError:
                continue
            return Edit(partial(_rewrite, violation, candidate(violation.site)))
        return None

    return fix


def always(write: Rewrite) -> Callable[[Site], Rewrite]:
    """For a rewrite that needs nothing but the node."""
    return lambda _: write


def _rewrite(violation: Violation, write: Rewrite, job: Job) -> None:
    site = violation.site
    nodes = rewritten(site, write, job.editor.names(site.body).under(site.node.name))
    operators = [node.op_type for node in nodes if node.op_type != "Constant"]
    summary = f"{len(operators)} standard nodes" if len(operators) > _LONGEST_LIST else ", ".join(operators)
    job.editor.replace_by_nodes(site, nodes, change_at(site, site.op_type, summary or "Constant", violation.reason))
