"""The nodes that must stay in float32, whatever the weights and inputs are."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Mapping

from onnx import TensorProto

from converter.passes.half.weights import fits
from shapeinf.dataflow import Dataflow, Flow
from shapeinf.positions import FLOATS, MOVERS, NORMS, PRODUCTS, SQUASHING, Positions
from shapeinf.sites import Site


class Kept(enum.Enum):
    POSITION = "computed from sizes or indices that float16 does not hold"
    COORDINATE = "a grid, an angle or a number that is rounded needs more digits"
    NORM = "a norm or a square can overflow"
    SUM = "a long sum can overflow or stall"
    HUGE = "a constant is above 65,504"
    TINY = "a constant is too close to 0"
    PROBABILITY = "small probabilities would be lost on their way out"
    NO_FORM = "the operator has no float16 form"
    TARGET = "the target does not take it in float16"
    OVERFLOW = "its values came near 65,504 in a run"
    ERROR = "a run showed too large an error"
    ISLAND = "casts would cost more than they save"


COORDINATES = {
    **dict.fromkeys(("Ceil", "Cos", "Floor", "NonMaxSuppression", "Round", "Sin", "Tan", "AffineGrid"), (0,)),
    **dict.fromkeys(("GridSample", "MaxRoiPool", "RoiAlign", "Upsample"), (1,)),
    "Mod": (0, 1),
    "OneHot": (0, 1),
    "Range": (0, 1, 2),
    "Resize": (1, 2),
}
"""The inputs in which a small error picks another pixel, another period or another integer."""
TYPED_APART = {"Resize", "Upsample", "OneHot"}
"""Their coordinates can stay float32 while their data is float16."""
_SUMS = {"ReduceL1", "ReduceSum", "ReduceProd", "ReduceLogSum", "ReduceLogSumExp"}
_MEANS = {"ReduceMean", "GlobalAveragePool", "GlobalLpPool"}
_LONG_SUM, _LONG_MEAN, _FEW_TERMS = 256, 2048, 4
_ENDS_TAIL = {"BatchNormalization", "Log", *NORMS, *SQUASHING}
_STAYS_LARGE = (Kept.HUGE, Kept.SUM)


class Keeping:
    def __init__(self, dataflow: Dataflow, positions: Positions, largest: Mapping[Flow, float]) -> None:
        """`largest` is the magnitude of each stored tensor whose data is at hand."""
        self._dataflow, self._positions, self._largest = dataflow, positions, largest
        self.sites: dict[Site, Kept] = {}
        self.values: dict[Flow, Kept] = {}
        """Those that must not pass through float16."""
        for site in dataflow.sites:
            self._keep_positions(site)
        for site in dataflow.sites:
            self._keep_coordinates(site)
        self._tails: dict[Flow, Kept] = {}
        for site in dataflow.sites:
            self._keep_range(site)
        self.values |= self._tails

    def floats(self, flows: Mapping[int, Flow]) -> list[Flow]:
        return [flow for flow in flows.values() if flow.dtype == TensorProto.FLOAT]

    def _keep_positions(self, site: Site) -> None:
        read, written = (self.floats(flows[site]) for flows in (self._dataflow.inputs, self._dataflow.outputs))
        if site.op_type in PRODUCTS or site.op_type in TYPED_APART:
            read = []  # what they make of a position shows in their result
        for flow in (*read, *written):
            if (span := self._positions.of(flow)) and span.outgrows_half:
                self.sites.setdefault(site, Kept.POSITION)
                self.values[flow] = Kept.POSITION

    def _keep_coordinates(self, site: Site) -> None:
        inputs, output = self._dataflow.inputs[site], site.output()
        is_truncated = site.operator == "Cast" and output and output.dtype not in FLOATS | {TensorProto.BOOL}
        places = (0,) if is_truncated else COORDINATES.get(site.op_type, ())
        pending = [
            flow for flow in self.floats({p: inputs[p] for p in places if p in inputs}) if not self._is_exact(flow)
        ]
        if pending and site.op_type not in TYPED_APART:
            self.sites.setdefault(site, Kept.COORDINATE)
        while pending:
            flow = pending.pop()
            if self.values.get(flow) is Kept.COORDINATE or self._is_exact(flow):
                continue
            self.values[flow], maker = Kept.COORDINATE, flow.maker
            pending += flow.handed_over_from()
            if maker and not maker.bodies and not _is_learned(maker):
                self.sites.setdefault(maker, Kept.COORDINATE)
                pending += self.floats(self._dataflow.inputs[maker])

    def _is_exact(self, flow: Flow) -> bool:
        span = self._positions.of(flow)
        return span is not None and span.is_exact_in_half

    def _keep_range(self, site: Site) -> None:
        """From a value that can leave float16's range, to the node that brings it back."""
        read, written = (self.floats(flows[site]) for flows in (self._dataflow.inputs, self._dataflow.outputs))
        if site.bodies:
            sources = ((flow, source) for flow in written for source in flow.handed_over_from())
            self._tails |= {flow: self._tails[source] for flow, source in sources if source in self._tails}
            return
        unheld = next(filter(None, map(self._unheld, (*read, *written))), None)
        inherited = [self._tails[flow] for flow in read if flow in self._tails]
        if site.op_type in PRODUCTS and not self._leads_to(site, "Log"):
            inherited = [why for why in inherited if why is Kept.SUM]
        start = self._wide_result(site)
        why = min(filter(None, (start, *inherited, unheld)), key=lambda why: why not in _STAYS_LARGE, default=None)
        if site.op_type in NORMS or (site.op_type in _MEANS and self._summed(site) > _LONG_MEAN):
            self.sites.setdefault(site, Kept.NORM if site.op_type in NORMS else Kept.SUM)
        if why is None:
            return
        self.sites.setdefault(site, why)
        if start is Kept.NORM:
            self.sites |= {earlier: why for earlier in self._centring(read[0]) if earlier not in self.sites}
        meets_data = any(flow not in self._tails and flow.tensor and flow.tensor.from_data for flow in read)
        is_back = site.op_type == "Div" if why in _STAYS_LARGE else bool(inherited) and meets_data
        if start or not (is_back or site.op_type in _ENDS_TAIL or (unheld and site.op_type in PRODUCTS)):
            self._tails |= dict.fromkeys(written, why)
        elif why is Kept.NORM:
            self.sites |= {later: why for later in self._scaling(site) if later not in self.sites}

    def _unheld(self, flow: Flow) -> Kept | None:
        largest = self._largest.get(flow)
        if largest is None and (span := self._positions.of(flow)) and not span.reach and not span.has_data:
            largest = span.largest
        if largest is None or largest == math.inf or fits(largest):
            return None
        return Kept.HUGE if largest > 1 else Kept.TINY

    def _wide_result(self, site: Site) -> Kept | None:
        inputs = self._dataflow.inputs[site]
        if not self.floats(inputs):
            return None
        if self._dataflow.is_square(site) or site.operator == "ReduceL2":
            return Kept.NORM
        if inputs[0] in self._tails:
            return None
        if site.operator == "CumSum" or (site.operator in _SUMS and self._summed(site) > _LONG_SUM):
            return Kept.SUM
        # Linear attention sums over all tokens, with weights that do not add up to 1.
        is_unbounded = site.operator == "MatMul" and site.shape() and self._positions.length(site, [-1]) > 2**16
        return Kept.SUM if is_unbounded and not any(map(self._are_weights, inputs.values())) else None

    def _summed(self, site: Site) -> float:
        rank = len(site.shape() or ())
        everything = range(2 if site.op_type.startswith("Global") else 0, rank)
        return self._positions.length(site, site.numbers(1) or site.attribute("axes") or everything)

    def _are_weights(self, flow: Flow) -> bool:
        """Whether it comes from a Softmax, or not from the data at all."""
        maker = flow.maker
        if not (flow.tensor and flow.tensor.from_data) or (maker and maker.op_type == "Softmax"):
            return True
        passes_on = maker and (maker.op_type in MOVERS or maker.op_type in ("Cast", "Mul"))
        earlier = self.floats(self._dataflow.inputs[maker]) if maker and passes_on else []
        return any(self._are_weights(flow) for flow in earlier if flow.tensor and flow.tensor.from_data)

    def _readers(self, site: Site) -> list[Site]:
        return [reader for flow in self._dataflow.outputs[site].values() for reader in self._dataflow.readers[flow]]

    def _leads_to(self, site: Site, operator: str, steps: int = 4) -> bool:
        """As a mel filter bank leads to its logarithm, which magnifies what is near 0."""
        later = (reader for reader in self._readers(site) if reader.op_type not in PRODUCTS)
        return steps > 0 and any(
            each.operator == operator or self._leads_to(each, operator, steps - 1) for each in later
        )

    # A runtime fuses a written-out norm only if all of it has one type.

    def _centring(self, squared: Flow) -> Iterator[Site]:
        if (maker := squared.maker) and maker.operator == "Sub":
            mean = self._dataflow.inputs[maker][1].maker
            yield from (maker, mean) if mean and mean.operator == "ReduceMean" else ()

    def _scaling(self, site: Site) -> Iterator[Site]:
        for operator in ("Mul", "Add"):
            readers = self._readers(site)
            if len(readers) != 1 or readers[0].operator != operator:
                return
            (site,) = readers
            if any(flow in self._largest for flow in self._dataflow.inputs[site].values()):
                yield site


def _is_learned(site: Site) -> bool:
    """A layer of the network, as against a product with a homography."""
    shape, output = site.shape(), site.output()
    is_small = site.op_type == "MatMul" and shape and isinstance(shape[-1], int) and shape[-1] <= _FEW_TERMS
    return site.op_type in PRODUCTS and not is_small and bool(output and output.from_data)
