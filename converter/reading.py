"""Finding the calls in a model. Shape inference visits each node with what is known of its inputs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto, NodeProto, helper

from converter.calls import Call
from converter.errors import InvalidCallError
from converter.readers import reader_for
from converter.readers.node_view import NodeView, UnreadableError
from shapeinf.dims.handle import DimensionHandle
from shapeinf.engine.context import Context, Unresolved
from shapeinf.engine.registry import Rule
from shapeinf.engine.values import Shape, Tensor
from shapeinf.inference import Inference, infer_with


@dataclass(frozen=True)
class Reading:
    """What a node turned out to be: a call, or the reason why none can be made of it."""

    call: Call | None
    problem: str = ""
    notes: tuple[str, ...] = ()


def read_calls(model: ModelProto, folder: Path | None) -> tuple[Inference, dict[tuple[int | str, ...], Reading]]:
    """The model's shapes, with those of its non-standard nodes, and a Reading for each of these by address."""
    readings = {}

    def read(ctx: Context) -> Tensor:
        view, reader = NodeView(ctx), reader_for(ctx.node.proto)
        assert reader is not None
        try:
            if ctx.output_count != 1:
                raise UnreadableError(f"it has {ctx.output_count} outputs, where a sampling call has one")
            call = reader(view)
        except (UnreadableError, InvalidCallError, Unresolved) as error:
            readings[ctx.node.address] = Reading(None, str(error))
            return Tensor(None)
        readings[ctx.node.address] = Reading(call, notes=tuple(view.notes))
        return Tensor(Shape(map(DimensionHandle, call.output_shape)), helper.np_dtype_to_tensor_dtype(call.input.dtype))

    rule = Rule(read)

    def rule_for(node: NodeProto) -> Rule | None:
        return rule if reader_for(node) else None

    return infer_with(model, rule_for, {}, {}, {}, folder), readings
