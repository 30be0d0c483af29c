"""onnxruntime's default session turns a Gather whose indices are a Range into a Slice with the Range's bounds.

A Slice counts a negative bound from the end of the axis, and a Range does not. So `Range(n - 1, -1, -1)` reverses an
axis, and the Slice in its place is empty.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from shapeinf.dataflow import Dataflow, Flow
from shapeinf.default_session import Belief, beliefs_of
from shapeinf.dims.arithmetic import ceil_divide, choose, maximum, minimum
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Size, Source, sources_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.handle import size_of
from shapeinf.dims.logic import all_of, any_of, at_most, equal, less, negate
from shapeinf.graph.nodes import Address
from shapeinf.inference import Inference
from shapeinf.sites import Body, Site, sizes_of
from shapeinf.values import INDEX_TYPES

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Expand": 1}
_COMMUTING = ("Add", "Mul")


@dataclass(frozen=True)
class SlicedGather:
    indices: Site
    gather: Site
    is_harmless: Truth
    """Over the inputs' dims."""
    is_certain: bool
    """If not, it depends on data or on what onnxruntime's other optimisers leave."""


def sliced_gathers(inference: Inference, free: Inference) -> Iterator[SlicedGather]:
    """Those that can go wrong. A session optimises the graph before it sees any size, which is how `free` has it."""
    fusions = _Fusions(free)
    for indices in filter(may_be_sliced, inference.sites("Range")):
        address, is_certain = fusions.gather_of(indices.node.address)
        for gather in (site for site in inference.sites("Gather") if site.node.address == address):
            is_harmless, guard = _is_harmless(indices, gather), gather.body.guard
            if is_harmless is None:
                is_harmless, is_certain = not _starts_or_ends_below_zero(indices), False
            if sources_of(guard) <= {Source.INPUT}:
                is_harmless = any_of([negate(guard), is_harmless])
            else:
                is_certain = False
            if is_harmless is not True:
                yield SlicedGather(indices, gather, is_harmless, is_certain)


def may_be_sliced(indices: Site) -> bool:
    """A quick test of whether a Range can reach a Gather, with a negative start or limit."""
    name = indices.output_name()
    may_reach = name in indices.body.output_names or any(
        user.operator == "Gather" or user.bodies or _hands_on(user, list(user.node.inputs).index(name))
        for user in indices.users()
    )
    return may_reach and any(size is None or bounds(size).low < 0 for size in _operands(indices)[:2])


def _operands(indices: Site) -> list[Size | None]:
    tensors = map(indices.input, range(3))
    arrays = (tensor.values if tensor and tensor.dtype in INDEX_TYPES else None for tensor in tensors)
    return [None if array is None or array.size != 1 else size_of(array.item()) for array in arrays]


def _is_harmless(indices: Site, gather: Site) -> Truth | None:
    """Where the Gather is valid, a Slice of the same length has the same elements. None unless the dims decide."""
    (start, limit, step), shape, axis = _operands(indices), gather.shape() or (), gather.attribute("axis")
    if start is None or limit is None or step is None or step == 0 or not -len(shape) <= axis < len(shape):
        return None
    length = shape[axis]
    first, end = (choose(less(bound, 0), bound + length, bound) for bound in (start, limit))
    span = choose(
        less(0, step),
        minimum([end, length]) - maximum([first, 0]),
        maximum([end, -1]) - minimum([maximum([first, 0]), length - 1]),
    )
    sliced, gathered = (maximum([ceil_divide(distance, step), 0]) for distance in (span, limit - start))
    is_harmless = any_of([all_of([at_most(0, start), at_most(0, limit)]), equal(sliced, gathered)])
    return is_harmless if sources_of(is_harmless) <= {Source.INPUT} else None


def _starts_or_ends_below_zero(indices: Site) -> bool:
    """At one end only, as far as is known. A number that could be anything is taken for a count or a position."""
    start, limit, step = _operands(indices)
    is_start_below, is_limit_below = (
        size is not None and bounds(size).low < 0 and bounds(size).high <= 0 for size in (start, limit)
    )
    rises_to_zero = limit == 0 and step is not None and bounds(step).low > 0
    return is_start_below != is_limit_below or rises_to_zero


class _Fusions:
    """A Range is fused if it is not constant, and one Gather of the same graph is all that reads it."""

    def __init__(self, inference: Inference) -> None:
        self._inference = inference

    def gather_of(self, address: Address) -> tuple[Address | None, bool]:
        """And whether that is certain."""
        ranges = self._inference.sites("Range")
        indices = next((site for site in ranges if site.node.address == address), None)
        readers = list(self._readers(self._dataflow.outputs[indices][0])) if indices else []
        if not indices or not readers or not all(self._is_indexed(site, flow, indices) for site, flow in readers):
            return None, False
        if len({(self._dataflow.inputs[site][0], site.attribute("axis")) for site, _ in readers}) > 1:
            return None, False  # only Gathers that compute the same are merged into one
        if is_folded := self._is_folded(indices):
            return None, False
        may_be_merged = sum(_operands(other) == _operands(indices) for other in ranges) > 1
        return readers[0][0].node.address, is_folded is False and not may_be_merged

    @cached_property
    def _dataflow(self) -> Dataflow:
        return Dataflow(self._inference.graph)

    @cached_property
    def _beliefs(self) -> dict[str, Belief]:
        return beliefs_of(self._inference.model)

    def _readers(self, flow: Flow) -> Iterator[tuple[Site, Flow]]:
        """Past the nodes that do nothing, which are removed first."""
        pending = [flow]
        for flow in pending:
            for reader in self._dataflow.readers[flow]:
                if _hands_on(reader, list(self._dataflow.inputs[reader].values()).index(flow)):
                    pending.append(self._dataflow.outputs[reader][0])
                else:
                    yield reader, flow

    def _is_indexed(self, site: Site, flow: Flow, indices: Site) -> bool:
        is_output = flow.name in flow.body.output_names and flow.body is self._graph_of(flow.body)
        is_gather = site.operator == "Gather" and self._dataflow.inputs[site][0] != flow
        return is_gather and not is_output and self._graph_of(site.body) is self._graph_of(indices.body)

    def _graph_of(self, body: Body) -> Body:
        """Functions are inlined, and so is the branch of an If whose condition is constant."""
        while (owner := body.owner) and (owner.is_function_call or (owner.operator == "If" and self._is_folded(owner))):
            body = owner.body
        return body

    def _is_folded(self, site: Site) -> bool | None:
        """Whether all its inputs become constants. None if that takes a shape which onnxruntime may not find."""
        pending, is_sure = list(self._dataflow.inputs[site].values()), True
        for flow in pending:
            if (maker := flow.maker) is None:
                if flow.name not in flow.body.constant_names:
                    return False
            elif maker.operator == "Shape":
                measured = self._dataflow.inputs[maker][0]
                if not _is_static(measured):
                    return False
                is_sure &= self._is_known_static(measured)
            else:
                sources = (*self._dataflow.inputs[maker].values(), *flow.handed_over_from())
                pending += [source for source in sources if source not in pending]
        return is_sure or None

    def _is_known_static(self, flow: Flow) -> bool:
        graph = self._inference.graph
        if all(_is_static(Flow(graph, name)) for name in graph.input_names):
            return True
        return flow.name in self._beliefs and self._beliefs[flow.name].is_static


def _is_static(flow: Flow) -> bool:
    shape = sizes_of(flow.tensor)
    return shape is not None and all(isinstance(size, int) for size in shape)


def _hands_on(site: Site, position: int) -> bool:
    """Whether a node's output is that input, in a way that onnxruntime sees."""
    if site.operator in _NEUTRAL and (position == 0 or site.operator in _COMMUTING):
        return site.numbers(1 - position) == [_NEUTRAL[site.operator]] and len(site.output_shape() or ()) == 1
    if site.operator == "Cast" and (source := site.input()):
        return bool(site.attribute("to") == source.dtype)
    return site.operator == "Identity"
