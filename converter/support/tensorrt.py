"""What a TensorRT target would refuse or misread in a node, and whether `convert` removes that."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto

from converter.graph.names import Names
from converter.passes.tensorrt.name_squeezed_axes import can_keep_batch, exact_axes
from converter.passes.tensorrt.rewrite_refused import remedies
from converter.passes.tensorrt.widen_bytes import can_widen
from converter.sampling.demands import limits_met
from converter.sampling.nodes import StandardNode
from converter.sampling.readers.expansions import checked_resize, expanded_call
from converter.targets.limitation import Harm, Limitation
from converter.targets.target import Target
from converter.targets.tensorrt_limits import Limit
from converter.targets.tensorrt_operators import lacked_operator
from converter.targets.tensorrt_refusals import Refusal, refusals
from shapeinf import infer
from shapeinf.sites import Site

_COMPARE = "compare the engine's outputs with onnxruntime's"
_OTHER_OPERATORS = "write the call in other operators, or supply a plugin"
_OWN_IF = "TensorRT's builder can fail on the If that onnxfit writes for onnxruntime"


class Unresolved(NamedTuple):
    nodes: list[str]
    help: str


def tensorrt_limitations(site: Site, target: Target) -> Iterator[Limitation]:
    if not target.is_tensorrt or site.is_function_call:  # a function is judged inside
        return
    convert = f"`onnxfit convert --target {target.name}` rewrites it in a form that TensorRT handles correctly"

    def limitation(harm: Harm, reason: str, is_fixable: bool, otherwise: str) -> Limitation:
        return Limitation(harm, reason, convert if is_fixable else otherwise, is_fixable)

    lack, refused = lacked_operator(site.domain, site.op_type, target), refusals(site, target)
    rewritten = {remedy.cause for remedy in remedies(site, target, Names().new)} if lack or refused else set()
    if lack:
        yield limitation(Harm.REFUSED, lack, None in rewritten, _OTHER_OPERATORS)
    for refusal in refused:
        is_fixable = bool({refusal, None} & rewritten) or _is_removed_by_a_pass(site, refusal)
        changes = refusal is Refusal.SQUEEZE_ALL and exact_axes(site) is None
        advice = refusal.help if changes or not is_fixable else convert
        yield Limitation(refusal.harm, refusal.text(site), advice, is_fixable, changes)
    for limit in limits_met(node, node.opset) if (node := StandardNode.of(site)) else ():
        if harm := limit.harm_on(target):
            yield limitation(harm, limit.text(target), limit is not Limit.FLOAT64, _COMPARE)
    if site.operator == "If" and (checked_resize(site) or expanded_call(site)):
        yield Limitation(Harm.MAY_BE_REFUSED, _OWN_IF, convert, is_fixable=True)


def limitations_by_reason(model: ModelProto, target: Target, folder: Path | None) -> dict[str, Unresolved]:
    """Those of a whole model: each reason, with the paths of the nodes that it concerns and what to do."""
    found: dict[str, Unresolved] = {}
    for site in infer(model, folder=folder).sites() if target.is_tensorrt else ():
        for limitation in tensorrt_limitations(site, target):
            # What is fixable and still there was asked for, or hides behind a node of unknown output.
            advice = _COMPARE if limitation.is_fixable else limitation.help
            found.setdefault(limitation.reason, Unresolved([], advice)).nodes.append(site.node.path)
    return found


def _is_removed_by_a_pass(site: Site, refusal: Refusal) -> bool:
    match refusal:
        case Refusal.OPERATOR_TYPE:
            return can_widen(site)
        case Refusal.INNER_BYTES:
            return all(can_widen(user) or StandardNode.of(user) for user in site.users())
        case Refusal.SQUEEZE_ALL:
            return exact_axes(site) is not None or can_keep_batch(site)
    return refusal in (Refusal.DECIDED_BRANCH_RANKS, Refusal.UNTRIED_BRANCH_RANKS)
