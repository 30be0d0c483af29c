"""The positions, lengths and grids that a model holds in float16, and the sizes from which that loses them."""

from __future__ import annotations

import enum
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from onnx import TensorProto

from converter.passes.half.keeping import COORDINATES
from converter.passes.half.weights import LARGEST
from shapeinf.dataflow import Dataflow, Flow
from shapeinf.dims.bounds import Bounds
from shapeinf.dims.expr import Symbol
from shapeinf.dims.intervals import Interval
from shapeinf.positions import FLOATS, MOVERS, PRODUCTS, WHOLE_IN_HALF, Positions, Span
from shapeinf.sites import Site

Limits = Mapping[Symbol, int]
"""The largest size of each input dim."""
LARGEST_SIZE = 2**24
_FLAGS = Span(Interval(0, 1), reach=1)
"""Fed integers that become floats are nearly always masks."""
_ANGLES = ("Cos", "Sin", "Tan")


class Use(enum.IntEnum):
    """What becomes of a value. A later use needs more of its digits."""

    LENGTH = enum.auto()
    """It only scales data."""
    POSITION = enum.auto()
    DISTANCE = enum.auto()
    ANGLE = enum.auto()
    GRID = enum.auto()
    INDEX = enum.auto()


# Above 512, float16 has steps of 1/2. Among 64 fractions, one is likely to lie within its rounding error of an integer.
_REACH, _REACH_OF_INDEX = 512, 64
_SIDE_OF_GRID = 1024
"""Storing a grid moves it by up to 1/8192 of the image's side."""


@dataclass(frozen=True)
class Onset:
    """The least size at which some values are lost."""

    flow: Flow
    """The first that is."""
    is_counted: bool
    """Whether it is exact until then."""
    size: int
    dims: Sequence[Symbol]
    """Those that must reach the size; none if it is lost at every size."""
    needs_all: bool


@dataclass(frozen=True)
class Loss:
    use: Use
    onset: Onset
    counted: Onset | None
    """Where whole positions go wrong too, if that is later."""
    count: int
    """How many values are lost within the limits."""


class HalfPositions:
    def __init__(self, dataflow: Dataflow) -> None:
        self._dataflow, self._positions = dataflow, Positions(dataflow, Bounds(), _FLAGS)
        self._uses: dict[Flow, Use] = dict.fromkeys(
            (Flow.at(dataflow.graph, name) for name in dataflow.graph.output_names), Use.POSITION
        )
        for site in reversed(dataflow.sites):
            for flow, use in self._uses_by(site):
                self._uses[flow] = max(use, self._uses.get(flow, use))
        self._samplers = {
            flow: site for site in dataflow.sites if site.operator == "GridSample" for flow in self._grid(site)
        }
        self.causes = self._by_cause()
        """The float16 values that sizes can spoil, under the most delicate use of what they come from."""

    def losses(self, limits: Limits) -> Iterator[Loss]:
        for use, flows in self.causes.items():
            if lost := self._lost(flows, limits):
                onset = self._onset(lost, limits)
                counted = [] if onset.is_counted else list(filter(self._is_counted, lost))
                later = self._onset(counted, limits) if counted else None
                yield Loss(use, onset, later if later and later.size > onset.size else None, len(lost))

    def fed_angles(self, dims: Iterable[Symbol]) -> list[Flow]:
        """Fed integers, such as position ids or time steps, that pass through float16 on their way to a sine."""
        angles = [flow for flow, use in self._uses.items() if use is Use.ANGLE and flow.dtype == TensorProto.FLOAT16]
        if not angles:
            return []
        bounds = _bounds(dict.fromkeys(dims, 1))
        flags, indices = self._positions.within(bounds, angles), Positions(self._dataflow, bounds)
        return [flow for flow in angles[::-1] if _reach(indices, flow) == math.inf > _reach(flags, flow)]

    def _uses_by(self, site: Site) -> Iterator[tuple[Flow, Use]]:
        outputs = list(self._dataflow.outputs[site].values())
        for made in outputs if site.bodies else ():
            yield from ((source, self._uses.get(made, Use.POSITION)) for source in made.handed_over_from())
        floats = {place: flow for place, flow in self._dataflow.inputs[site].items() if flow.dtype in FLOATS}
        if site.operator in ("Shape", "Size") or not outputs:
            return
        if site.operator == "CastLike":
            floats.pop(1, None)
        spans = [self._positions.of(flow) for flow in floats.values()]
        is_cast = site.operator in ("Cast", "CastLike")
        is_pure = all(span and not span.has_data for span in spans)
        later = max(self._uses.get(made, Use.LENGTH) for made in outputs)
        if is_cast and outputs[0].dtype not in (*FLOATS, TensorProto.BOOL):
            use = Use.INDEX
        elif None in spans and (site.op_type in PRODUCTS or site.operator in ("Mul", "Div")):
            use = Use.LENGTH
        elif site.operator == "Sub" and is_pure and all(span and span.reach for span in spans):
            use = max(later, Use.DISTANCE)
        elif not self._positions.of(outputs[0]):
            use = Use.POSITION
        elif outputs[0].dtype in FLOATS and (is_pure or site.operator in ("Mul", "Div")):
            use = later
        else:
            use = max(later, Use.POSITION)
        for place, flow in floats.items():
            yield flow, _coordinate_use(site) if place in COORDINATES.get(site.op_type, ()) else use

    def _grid(self, sampler: Site) -> list[Flow]:
        """The float16 values that hold a finished grid. One that is fed or predicted so has no more digits to lose."""
        flows = [self._dataflow.inputs[sampler][1]]
        while (maker := flows[-1].maker) and maker.op_type in (MOVERS | {"Cast", "CastLike"}) - {"Concat", "Where"}:
            flows.append(self._dataflow.inputs[maker][0])
        is_given = not maker or (maker.op_type in PRODUCTS and not self._positions.of(flows[-1]))
        if is_given and flows[-1].dtype == TensorProto.FLOAT16 and (tensor := flows[-1].tensor) and tensor.from_data:
            return []
        return [flow for flow in flows if flow.dtype == TensorProto.FLOAT16]

    def _by_cause(self) -> dict[Use, list[Flow]]:
        causes: dict[Flow, Use] = {}
        for site in self._dataflow.sites:
            read = list(self._dataflow.inputs[site].values())
            for flow in (*read, *self._dataflow.outputs[site].values()):
                if flow not in causes and (flow in self._samplers or self._is_position(flow)):
                    inherited = [causes[source] for source in read if source in causes and flow not in read]
                    causes[flow] = max([self._uses.get(flow, Use.LENGTH), *inherited])
        groups = defaultdict(list)
        for flow, use in causes.items():
            groups[use].append(flow)
        return groups

    def _is_position(self, flow: Flow) -> bool:
        """Of those with data in them, only the sum in which a position takes on its offset counts."""
        if flow.dtype != TensorProto.FLOAT16 or flow not in self._uses or not (span := self._positions.of(flow)):
            return False
        if not span.has_data:
            return span.reach > 1
        terms = self._dataflow.inputs[maker] if (maker := flow.maker) and maker.operator in ("Add", "Sub") else {}
        return any(term and term.reach > 1 and not term.has_data for term in map(self._positions.of, terms.values()))

    def _is_counted(self, flow: Flow) -> bool:
        span = self._positions.of(flow)
        return bool(span and span.unit) and flow not in self._samplers

    def _lost(self, flows: Sequence[Flow], limits: Limits) -> list[Flow]:
        positions = self._positions.within(_bounds(limits), flows)
        return [flow for flow in flows if self._is_lost(positions, flow)]

    def _is_lost(self, positions: Positions, flow: Flow) -> bool:
        """What no size bounds, such as a count of detections, is left alone."""
        if sampler := self._samplers.get(flow):
            sides = (positions.length(sampler, [axis]) for axis in range(2, len(sampler.shape() or ())))
            if any(_SIDE_OF_GRID < side < math.inf for side in sides):
                return True
            if not self._is_position(flow) or (flow.maker and flow.maker.op_type in (*MOVERS, "Cast", "CastLike")):
                return False
        span, use = positions.of(flow), self._uses[flow]
        if not span or span.is_exact_in_half or span.reach == math.inf:
            return False
        if use is Use.LENGTH:
            shape = flow.tensor.known_shape if flow.tensor else None
            is_small = shape is not None and shape.holds_at_most(8)
            return bool(span.unit) and is_small and LARGEST < span.largest < math.inf
        if span.unit:
            return span.reach > (_REACH if span.largest < math.inf else WHOLE_IN_HALF)
        return use > Use.POSITION and span.reach > (_REACH_OF_INDEX if use is Use.INDEX else _REACH)

    def _onset(self, flows: Sequence[Flow], limits: Limits) -> Onset:
        def lost_at(size: int, dims: Sequence[Symbol] = tuple(limits)) -> list[Flow]:
            return self._lost(flows, {dim: min(size, limit) if dim in dims else 1 for dim, limit in limits.items()})

        sizes = range(1, max(limits.values(), default=1) + 1)
        size = sizes[bisect_left(sizes, True, key=lambda size: bool(lost_at(size)))]
        first, free = lost_at(size)[0], [dim for dim, limit in limits.items() if limit >= size > 1]
        if alone := [dim for dim in free if lost_at(size, [dim])]:
            return Onset(first, self._is_counted(first), size, alone, needs_all=False)
        needed = [dim for dim in free if not lost_at(size, [other for other in limits if other != dim])]
        return Onset(first, self._is_counted(first), size, needed or free, needs_all=True)


def _coordinate_use(site: Site) -> Use:
    if site.op_type in _ANGLES:
        return Use.ANGLE
    return (
        Use.GRID
        if site.op_type in ("AffineGrid", "GridSample", "MaxRoiPool", "NonMaxSuppression", "RoiAlign")
        else Use.INDEX
    )


def _bounds(limits: Limits) -> Bounds:
    bounds = Bounds()
    bounds.assumed.update({dim: Interval(1, limit) for dim, limit in limits.items()})
    return bounds


def _reach(positions: Positions, flow: Flow) -> float:
    span = positions.of(flow)
    return span.reach if span and not span.has_data else 0
