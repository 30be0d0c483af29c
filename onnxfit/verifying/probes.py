"""Watching the values inside a model, such as those of the replaced calls."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, helper

from converter.change import Change
from converter.sampling.calls import Call
from converter.sampling.operands import Computed, Operand
from onnxfit.files import ModelFile
from onnxfit.running.sessions import Session
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Source, sources_of, symbols_of
from shapeinf.graph.nodes import Node
from shapeinf.graph.order import execution_order, reads_of
from shapeinf.values import NumpyArray


@dataclass(frozen=True)
class CallProbe:
    node: str
    call: Call
    output: str

    @property
    def tensors(self) -> Iterator[str]:
        """The values that the comparison needs."""
        yield self.output
        for field in fields(self.call):
            value = getattr(self.call, field.name)
            for part in value if isinstance(value, tuple) else [value]:
                if isinstance(part, Operand):
                    yield part.name
                elif isinstance(part, Computed) and not _follows_from_inputs(part):
                    yield part.tensor.name

    def arguments(self, arrays: Mapping[str, NumpyArray], sizes: Mapping[str, int]) -> dict[str, Any]:
        """The call's arguments in a run that gave these `arrays`, at these `sizes` of the input dims."""

        def known(value: Any) -> Any:
            match value:
                case Operand(name):
                    return arrays[name] if value.rank else arrays[name].item()
                case Computed(size=size) if _follows_from_inputs(value):
                    return substitute(size, {symbol: sizes[symbol.name] for symbol in symbols_of(size)})
                case Computed(tensor, index, is_length=is_length):
                    return int((arrays[tensor.name].shape if is_length else arrays[tensor.name].ravel())[index])
                case tuple():
                    return list(map(known, value))
                case _:
                    return str(value) if isinstance(value, str) else value

        return {field.name: known(getattr(self.call, field.name)) for field in fields(self.call) if field.repr}


def _follows_from_inputs(integer: Computed) -> bool:
    """The lowering may have no use for such an integer's tensor, and then the result lacks it."""
    return sources_of(integer.size) <= {Source.INPUT}


def probes_for(changes: Sequence[Change], source: GraphProto) -> Iterator[CallProbe | None]:
    """One for each change; None for a node inside a subgraph or function, whose values a run does not give."""
    for change in changes:
        match change.address:
            case [int(index)]:
                yield CallProbe(str(change.node), change.call, source.node[index].output[0])
            case _:
                yield None


def with_outputs(model: ModelFile, names: Collection[str]) -> ModelFile:
    """The model, with these values as further outputs."""
    if not names:
        return model
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    added = set(names) - {output.name for output in proto.graph.output}
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(added)))
    return replace(model, proto=proto)


def inner_values(model: ModelFile, feeds: Mapping[str, NumpyArray]) -> dict[str, NumpyArray]:
    """The float tensors that the main graph's nodes compute, in their order."""
    names = [name for node in model.proto.graph.node if node.op_type != "Constant" for name in node.output if name]
    values = Session(with_outputs(model, names), trust_names=False, optimise=False).run(feeds)
    return {name: value for name in names if isinstance(value := values[name], np.ndarray) and value.dtype.kind == "f"}


def repaired_values(changes: Sequence[Change], source: GraphProto) -> set[str]:
    """The values that depend on a node whose result the conversion set out to change."""
    repaired = {change.address[0] for change in changes if change.changes_values and change.address}
    reached = set[str]()
    for node in execution_order([Node(proto, index) for index, proto in enumerate(source.node)], lambda _: True):
        if node.index in repaired or not reached.isdisjoint(reads_of(node)):
            reached.update(filter(None, node.outputs))
    return reached
