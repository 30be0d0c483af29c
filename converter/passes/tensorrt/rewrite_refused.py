"""Write each node that TensorRT refuses in nodes that it takes, where a rewrite of that one node will do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from onnx import NodeProto

from converter.change import change_at
from converter.graph.editor import Editor
from converter.graph.opsets import OpsetError, rewritten
from converter.graph.opsets.writer import Rewrite
from converter.passes.tensorrt.constants import with_stored_inputs
from converter.passes.tensorrt.definitions import DEFINED, by_definition, without_unread_outputs
from converter.passes.tensorrt.dequantise import dequantised
from converter.passes.tensorrt.einsum import in_small_letters
from converter.passes.tensorrt.eye import compared_ranges
from converter.passes.tensorrt.fold import transposed_convolution
from converter.passes.tensorrt.integer_product import widened_product
from converter.passes.tensorrt.job import BuildJob
from converter.passes.tensorrt.pools import largest_of_slices
from converter.passes.tensorrt.retype import retyped
from converter.targets.target import Target
from converter.targets.tensorrt_operators import lacked_operator
from converter.targets.tensorrt_refusals import Refusal, refusals
from converter.tensorrt.annotations import annotate_new
from shapeinf.sites import Site

_LONGEST_LIST = 4


class Remedy(NamedTuple):
    cause: Refusal | None
    """None if the target lacks the operator."""
    nodes: list[NodeProto]


def rewrite_refused(editor: Editor, job: BuildJob) -> None:
    for site in job.sites(editor):
        new_name = partial(_name_under, editor, site)
        if remedy := next(remedies(site, job.target, new_name), None):
            reason = remedy.cause.text(site) if remedy.cause else lacked_operator("", site.op_type, job.target)
            editor.replace_by_nodes(site, remedy.nodes, change_at(site, site.op_type, _summary(remedy), str(reason)))
            annotate_new(remedy.nodes, new_name)


def remedies(site: Site, target: Target, new_name: Callable[[str], str]) -> Iterator[Remedy]:
    for cause, rewrite in _rewrites(site, target):
        with suppress(OpsetError):
            yield Remedy(cause, rewritten(site, rewrite, new_name))


def _rewrites(site: Site, target: Target) -> Iterator[tuple[Refusal | None, Rewrite]]:
    if not site.domain and site.schema and lacked_operator("", site.op_type, target):
        if site.op_type == "Col2Im":
            yield None, transposed_convolution
        elif site.op_type == "MatMulInteger":
            yield None, widened_product
        elif site.op_type in DEFINED:
            yield None, by_definition
    for refusal in refusals(site, target):
        match refusal:
            case Refusal.COMPUTED_INPUT:
                yield refusal, partial(with_stored_inputs, site)
            case Refusal.POOL_INDICES:
                yield refusal, partial(without_unread_outputs, site)
            case Refusal.STATISTICS:
                yield refusal, partial(without_unread_outputs, site)
                yield refusal, by_definition
            case Refusal.ATTENTION:
                yield refusal, by_definition
            case Refusal.PLAIN_INTEGERS:
                yield refusal, dequantised
            case Refusal.EINSUM_CAPITALS:
                yield refusal, in_small_letters
            case Refusal.DYNAMIC_EYE:
                yield refusal, compared_ranges
            case Refusal.POOL_DILATIONS:
                yield refusal, largest_of_slices
            case Refusal.OPERATOR_TYPE | Refusal.INT8_CLIP:
                yield refusal, retyped


def _name_under(editor: Editor, site: Site, name: str) -> str:
    return editor.names(site.body).under(site.node.name)(name)


def _summary(remedy: Remedy) -> str:
    operators = [node.op_type for node in remedy.nodes if node.op_type != "Constant"]
    return f"{len(operators)} standard nodes" if len(operators) > _LONGEST_LIST else ", ".join(operators) or "Constant"
