"""Where the numbers in a value come from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from shapeinf.axes import REGROUPING
from shapeinf.dataflow import Flow
from shapeinf.graph.order import reachable
from shapeinf.sites import Site

PICKS = ("Gather", "GatherElements", "GatherND")
COPIES = (*REGROUPING, *PICKS, "Slice", "Split", "Identity", "Cast", "CastLike", "Transpose", "Expand", "Tile")
"""Each element that they give is one of their first input's."""
LAYOUT = (*COPIES, "Concat", "Where")
ARITHMETIC = (*LAYOUT, "Add", "Sub", "Mul", "Div", "Mod", "Neg", "Floor", "Round", "Clip", "Min", "Max")

_INDEX_OUTPUTS = {"ArgMax": 0, "ArgMin": 0, "NonZero": 0, "TopK": 1, "MaxPool": 1}

Passes: TypeAlias = Callable[[Site], bool]


def among(*op_types: str) -> Passes:
    return lambda site: site.op_type in op_types


def operand(site: Site, position: int) -> Flow:
    return Flow.at(site.body, site.input_name(position))


def upstream(flows: Iterable[Flow], passes: Passes) -> Iterator[Flow]:
    """These values, and those whose numbers they are made of by nodes that pass."""

    def before(flow: Flow) -> Iterable[Flow]:
        site = flow.maker
        if site is None or site.bodies:
            return flow.handed_over_from()
        if not passes(site):
            return ()
        has_one_operand = site.op_type in (*COPIES, "Resize") or site.op_type.startswith("Reduce")
        positions = [0] if has_one_operand else range(site.op_type == "Where", len(site.node.inputs))
        return [operand(site, position) for position in positions if site.input_name(position)]

    return reachable(flows, before)


def makers(flows: Iterable[Flow], passes: Passes) -> set[Site]:
    """The nodes that the walk upstream passes, and those at which it ends."""
    return {site for flow in upstream(flows, passes) if (site := flow.maker)}


def sources(flow: Flow, passes: Passes) -> list[Flow]:
    """Where the walk upstream ends, constants aside."""

    def is_source(flow: Flow) -> bool:
        site = flow.maker
        return not (site.bodies or site.op_type == "Constant" or passes(site)) if site else is_fed(flow)

    return list(filter(is_source, upstream([flow], passes)))


def holds_indices(flow: Flow) -> bool:
    site = flow.maker
    return bool(site and site.op_type in _INDEX_OUTPUTS and site.output_name(_INDEX_OUTPUTS[site.op_type]) == flow.name)


def indexed_axes(site: Site) -> Sequence[int]:
    """Those of its first input that a node gives indices into, or takes them for."""
    axes, axis = range(len(site.shape() or ())), site.attribute("axis")
    return axes if axis is None or not axes else [axes[axis]]


def is_fed(flow: Flow) -> bool:
    return flow.body.owner is None and flow.maker is None and is_data(flow)


def is_data(flow: Flow) -> bool:
    return bool(flow.tensor and flow.tensor.from_data)
