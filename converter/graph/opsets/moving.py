"""Taking a node through each version of its operator, until it stands at the target opset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnx import NodeProto, defs

import converter.graph.opsets.rules  # noqa: F401 (fills REWRITES)
from converter.graph.opset_range import OLDEST_OPSET
from converter.graph.opsets.inlining import inlined
from converter.graph.opsets.operations import GraphValue, Operation, OpsetError, named_attributes, without_trailing_gaps
from converter.graph.opsets.versions import exists, experimental_rewrite, is_the_same, loses_kernel, steps, type_problem
from converter.graph.opsets.writer import REWRITES, Rewrite, Rewritten, Writer
from shapeinf.sites import Site
from shapeinf.values import Tensor

_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What a rewrite raises on a node that no opset allows, such as one whose axis is out of range."""


@dataclass(frozen=True)
class Move:
    site: Site
    target: int
    new_name: Callable[[str], str]


def moved(move: Move) -> list[NodeProto] | None:
    """The nodes that compute the same at the target opset; None if the node serves as it is."""
    site = move.site
    if is_the_same(site.op_type, site.opset, move.target):
        return None
    op, draft = _operation(site), _Draft(move.target)
    try:
        results = draft.write(op)
    except OpsetError as error:
        raise OpsetError(f"{error}{_nearest_opset(op, move.target)}") from None
    except _MALFORMED as error:
        raise OpsetError("its inputs and attributes are not what this operator takes") from error
    if len(draft.written) == 1 and _is_unchanged(draft.written[0][0], op, site.node.proto):
        return None
    return draft.finish(results, site.node.proto.output, move.new_name)


def rewritten(site: Site, rewrite: Rewrite, new_name: Callable[[str], str]) -> list[NodeProto]:
    """The nodes that a rewrite gives for a node, at its own opset. Raises OpsetError where it does not apply."""
    draft = _Draft(site.opset)
    try:
        results = draft.apply(rewrite, _operation(site))
    except _MALFORMED as error:
        raise OpsetError("its inputs and attributes are not what this operator takes") from error
    return draft.finish(results, site.node.proto.output, new_name)


def written(
    write: Callable[[Writer], GraphValue], opset: int, output: str, new_name: Callable[[str], str]
) -> list[NodeProto]:
    """The nodes for a value that no standard node computed before. Raises OpsetError if the opset cannot hold them."""
    draft = _Draft(opset)
    return draft.finish([write(Writer(opset, draft.write))], [output], new_name)


def _operation(site: Site) -> Operation:
    proto, body = site.node.proto, site.body
    inputs = [
        None if body.is_omitted(name) else GraphValue(body.value(name) or Tensor(None), name) for name in proto.input
    ]
    outputs = [body.value(name) or Tensor(None) if name else None for name in proto.output]
    return Operation(site.op_type, site.opset, without_trailing_gaps(inputs), site.attribute_protos, outputs)


def _is_unchanged(new: Operation, old: Operation, proto: NodeProto) -> bool:
    # The node can name more than `old` has: inputs that are left out, and attributes that its function is not given.
    return (
        (new.op_type, list(new.inputs), new.attributes) == (old.op_type, list(old.inputs), old.attributes)
        and len(proto.input) in new.schema.input_counts
        and all(
            attribute.name in old.attributes or attribute.name in new.schema.attribute_types
            for attribute in proto.attribute
        )
    )


def _nearest_opset(op: Operation, target: int) -> str:
    direction = 1 if target < op.opset else -1
    first, last = (min(max(opset, OLDEST_OPSET), defs.onnx_opset_version()) for opset in (target, op.opset))
    for opset in range(first + direction, last + direction, direction):
        try:
            _Draft(opset).write(op)
        except (OpsetError, *_MALFORMED):
            continue
        return f"; the {'lowest' if direction == 1 else 'highest'} opset that works is {opset}"
    return ""


class _Draft:
    """The operations at the target opset that take the place of one node."""

    def __init__(self, target: int) -> None:
        self._target = target
        self.written: list[tuple[Operation, list[GraphValue]]] = []

    @property
    def _writer(self) -> Writer:
        return Writer(self._target, self.write)

    def apply(self, rewrite: Rewrite, op: Operation) -> Sequence[GraphValue]:
        return self._wires(rewrite(self._writer, op))

    def write(self, op: Operation) -> Sequence[GraphValue]:
        if rewrite := experimental_rewrite(op.op_type, op.opset):
            return self.apply(rewrite, op)
        if exists(op.op_type, self._target):
            try:
                return self._step_by_step(op)
            except OpsetError as error:
                return self._by_definition(op, error)
        if expand := REWRITES.get(("expansion", op.op_type)):
            return self.apply(expand, op)
        return self._by_definition(op, OpsetError(f"opset {self._target} has no {op.op_type}"))

    def _step_by_step(self, op: Operation) -> Sequence[GraphValue]:
        if loses_kernel(op.op_type, op.opset, self._target):
            raise OpsetError(f"onnxruntime cannot run {op.op_type} at opset {self._target}")
        for step in steps(op.op_type, op.opset, self._target):
            result = step.rewrite(self._writer, op) if step.rewrite else op
            if not isinstance(result, Operation):
                return self._wires(result)
            op = step.across(result, self._target)
        if problem := type_problem(op, self._target):
            retype = REWRITES.get(("retyping", op.op_type))
            if retype is None or (result := retype(self._writer, op)) is op:
                raise self._writer.refusal(op, problem)
            return self._wires(result)
        self.written.append((op, [GraphValue(output or Tensor(None)) for output in op.outputs]))
        return self.written[-1][1]

    def _by_definition(self, op: Operation, otherwise: OpsetError) -> Sequence[GraphValue]:
        try:
            return inlined(self._writer, op)
        except OpsetError:
            raise otherwise from None

    def _wires(self, result: Rewritten) -> Sequence[GraphValue]:
        if isinstance(result, Operation):
            return self.write(result)
        return [result] if isinstance(result, GraphValue) else result

    def finish(
        self, results: Sequence[GraphValue], names: Sequence[str], new_name: Callable[[str], str]
    ) -> list[NodeProto]:
        """The nodes that write the results to these names."""
        needed = set()
        for result, name in zip(results, names, strict=False):
            if name:
                wire = self._writer.op("Identity", result) if result.name else result
                wire.name = name
                needed.add(wire)
        kept = []
        for op, outputs in reversed(self.written):
            if not needed.isdisjoint(outputs):
                needed.update(filter(None, op.inputs))
                kept.append((op, outputs))
        return [_node(op, outputs, new_name) for op, outputs in reversed(kept)]


def _node(op: Operation, outputs: Sequence[GraphValue], new_name: Callable[[str], str]) -> NodeProto:
    for wire, wanted in zip(outputs, op.outputs, strict=True):
        if wanted is not None and not wire.name:
            wire.name = new_name(f"{op.op_type}_output")
    return NodeProto(
        op_type=op.op_type,
        name=new_name(op.op_type),
        input=[wire.name if wire else "" for wire in op.inputs],
        output=[wire.name for wire in outputs],
        attribute=named_attributes(op.attributes),
    )
