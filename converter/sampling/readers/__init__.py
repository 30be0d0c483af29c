"""Finding the calls in a model. Shape inference visits each node with what is known of its inputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto, NodeProto, helper

from converter.errors import InvalidCallError, UnreadableError
from converter.sampling.calls import Call
from converter.sampling.readers import aten, plugins
from converter.sampling.readers.call_site import CallSite
from converter.sampling.readers.dynamo import export_fault
from converter.sampling.readers.fx_records import record_of
from converter.sampling.spec import SAMPLING_OPERATORS
from shapeinf import Context, DimensionHandle, Shape, Tensor, Unresolved
from shapeinf.graph.nodes import Address, Node, canonical_domain
from shapeinf.inference import Inference, infer_with, registered_output
from shapeinf.sites import Site


@dataclass(frozen=True)
class Reading:
    """What a node turned out to be: a call, or the reason why none can be made of it."""

    call: Call | None
    problem: str = ""
    notes: tuple[str, ...] = ()
    mismatch: str = ""
    """How a standard node differs from the call that it was exported from."""
    is_expansion: bool = False
    """Whether onnxfit wrote the node for the call, and for another target."""


def reader_for(node: NodeProto) -> Callable[[CallSite], Call] | None:
    """How to read a node that is not standard ONNX. Every ATen node has a reader, if only to be refused."""
    domain = canonical_domain(node.domain)
    if node.op_type == "ATen":
        return lambda site: aten.read_aten(site, str(site.attribute("operator", "")).removeprefix("aten::"))
    if domain in aten.DOMAINS:
        return lambda site: aten.read_aten(site, node.op_type)
    return plugins.READERS.get((domain, node.op_type))


def read_calls(
    model: ModelProto, folder: Path | None, is_skipped: Callable[[Node], bool] = lambda _: False
) -> tuple[Inference, dict[Address, Reading]]:
    """A Reading for each non-standard or wrongly exported node, and the shapes that the model has with these calls."""
    readings = {}

    def read(ctx: Context) -> Tensor:
        site, reader = CallSite.of(ctx), reader_for(ctx.node.proto)
        assert reader is not None
        try:
            if ctx.output_count != 1:
                raise UnreadableError(f"it has {ctx.output_count} outputs, where a sampling call has one")
            call = reader(site)
        except (UnreadableError, InvalidCallError, Unresolved) as error:
            readings[ctx.node.address] = Reading(None, str(error))
            return Tensor(None)
        readings[ctx.node.address] = Reading(call, notes=tuple(site.notes))
        return _output(call)

    def review(ctx: Context) -> Tensor:
        if is_skipped(ctx.node):
            return registered_output(ctx)
        # A wrong Pad does not run at all, so the record is tried before the node's own rule too.
        if not (fault := export_fault(Site.during(ctx))):
            output = registered_output(ctx)
            if not (fault := export_fault(Site.during(ctx, output))):
                return output
        readings[ctx.node.address] = Reading(fault.call, mismatch=fault.mismatch)
        return _output(fault.call)

    def rule_for(node: NodeProto) -> Callable[[Context], Tensor] | None:
        if reader_for(node):
            return read
        return review if node.op_type in SAMPLING_OPERATORS and not node.domain and record_of(node) else None

    return infer_with(model, rule_for, {}, {}, {}, folder), readings


def _output(call: Call) -> Tensor:
    return Tensor(Shape(map(DimensionHandle, call.output_shape)), helper.np_dtype_to_tensor_dtype(call.input.dtype))
