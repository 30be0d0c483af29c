"""Which floats are computed from sizes and indices, and how large they get."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto, numpy_helper

from shapeinf.dataflow import Dataflow, Flow
from shapeinf.dims.bounds import Bounds
from shapeinf.dims.expr import Formula
from shapeinf.dims.intervals import Interval
from shapeinf.sites import Site
from shapeinf.values import NumpyArray, formula_of

FLOATS = frozenset({TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE})
WHOLE_IN_HALF = 2048
"""float16 holds every integer up to this."""
FEW = 32
"""Among so few positions, float16 misses one by at most 1/64 of a step."""
_UNITS = [2.0**power for power in range(4, -5, -1)]

MOVERS = frozenset(
    """Compress Concat DepthToSpace Dropout Expand Flatten Gather GatherElements GatherND Identity Pad Reshape Slice
    SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)
"""These make no new values."""
PRODUCTS = frozenset({"Conv", "ConvTranspose", "DeformConv", "Einsum", "Gemm", "MatMul", "GRU", "LSTM", "RNN"})
NORMS = frozenset(
    """GroupNormalization InstanceNormalization LayerNormalization LpNormalization LRN MeanVarianceNormalization
    RMSNormalization SimplifiedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization GroupNorm
    SkipGroupNorm EmbedLayerNormalization""".split()  # noqa: SIM905
)
SQUASHING = frozenset({"Cos", "Erf", "HardSigmoid", "LogSoftmax", "Sigmoid", "Sin", "Softmax", "Tanh"})
"""What these give does not grow with what they take."""
_ON_FIRST_INPUT = {"CastLike", "GridSample", "Resize", "RoiAlign", "Upsample", *MOVERS} - {"Concat", "Pad", "Where"}


@dataclass(frozen=True)
class Span:
    """What is known of a tensor's values. The default is that of an index which nothing bounds."""

    values: Interval = Interval()  # noqa: RUF009
    unit: float = 1
    """A power of two of which each is a multiple; 0 if none is known."""
    reach: float = math.inf
    """The largest size or index that it is computed from; 0 for a constant."""
    has_data: bool = False
    """Whether floats that were fed to the model have been mixed in, as a flow is added to a grid."""

    @property
    def largest(self) -> float:
        return max(map(abs, self.values))

    @property
    def is_exact_in_half(self) -> bool:
        return self.unit >= _UNITS[-1] and self.largest <= WHOLE_IN_HALF * min(self.unit, _UNITS[0])

    @property
    def outgrows_half(self) -> bool:
        """Whether float16 would move it by a notable share of the step from one position to the next."""
        return self.reach > FEW and not self.is_exact_in_half


_ANY_INDEX = Span()
_SMALL_TYPES: dict[int, Span] = {
    TensorProto.BOOL: Span(Interval(0, 1), reach=1),
    TensorProto.UINT8: Span(Interval(0, 255), reach=1),
    TensorProto.INT8: Span(Interval(-128, 127), reach=1),
}
"""Truths and bytes count nothing."""


class Positions:
    """The span of each value that is computed from sizes, indices and constants, for sizes within `bounds`."""

    def __init__(self, dataflow: Dataflow, bounds: Bounds, fed: Span = _ANY_INDEX) -> None:
        """`fed` is what the integers that come from the data are taken to be."""
        self._dataflow, self._bounds, self._fed = dataflow, bounds, fed
        self._spans: dict[Flow, Span | None] = {}
        self._follow(dataflow.sites)

    def within(self, bounds: Bounds, flows: Iterable[Flow]) -> Positions:
        """For narrower bounds. Only these values, and those that they come from, are followed again."""
        narrower, pending, makers = copy.copy(self), list(flows), set[Site]()
        while pending:
            flow = pending.pop()
            if (span := self.of(flow)) and span.reach and (maker := flow.maker) and maker not in makers:
                makers.add(maker)
                pending += () if maker.operator in ("Shape", "Size") else self._dataflow.inputs[maker].values()
                pending += (
                    source for made in self._dataflow.outputs[maker].values() for source in made.handed_over_from()
                )
        narrower._bounds, narrower._spans = bounds, dict(self._spans)
        narrower._follow(filter(makers.__contains__, self._dataflow.sites))
        return narrower

    def _follow(self, sites: Iterable[Site]) -> None:
        for site in sites:
            if site.operator != "Constant":
                self._spans.update({flow: self._made(site, flow) for flow in self._dataflow.outputs[site].values()})

    def of(self, flow: Flow) -> Span | None:
        """None for data."""
        if flow not in self._spans:
            self._spans[flow] = self._given(flow)
        return self._spans[flow]

    def length(self, site: Site, axes: Sequence[int]) -> float:
        """The most elements that some axes of a node's first input can hold."""
        shape = site.shape()
        return math.prod(self._bounds.of(shape[axis]).high for axis in axes) if shape else math.inf

    def _given(self, flow: Flow) -> Span | None:
        tensor = flow.tensor
        if tensor and (numbers := flow.body.stored(flow.name)) is not None and numbers.dtype.kind in "iubf":
            return _of_numbers(numbers)
        if flow.dtype not in FLOATS:
            return _SMALL_TYPES.get(flow.dtype, self._fed)
        handed = [span for span in map(self.of, flow.handed_over_from()) if span and span.reach]
        return Span(unit=0, has_data=True) if handed else None

    def _made(self, site: Site, flow: Flow) -> Span | None:
        if site.bodies:
            return _merged([self.of(source) for source in flow.handed_over_from()])
        if known := self._from_elements(flow):
            return known
        if flow.dtype in FLOATS and (site.op_type in SQUASHING or site.op_type in NORMS):
            return None
        if site.op_type in PRODUCTS and not self.of(self._dataflow.inputs[site][0]):
            return None
        if flow.dtype not in FLOATS and site.op_type in ("ArgMax", "ArgMin"):
            count = self.length(site, [site.attribute("axis")])
            return Span(Interval(0, count - 1), reach=count)
        if flow.dtype in _SMALL_TYPES:
            return _SMALL_TYPES[flow.dtype]
        span = self._computed(site, flow)
        if flow.dtype not in FLOATS:
            return _truncated(span) if span and span.reach else self._fed
        is_data = not span or (not span.reach and flow.tensor and flow.tensor.from_data)
        return None if is_data or (span and span.has_data and site.op_type in PRODUCTS) else span

    def _from_elements(self, flow: Flow) -> Span | None:
        """A few numbers that inference has followed, such as a shape's."""
        tensor = flow.tensor
        if not (tensor and tensor.known_shape is not None and tensor.known_shape.holds_at_most(FEW)):
            return None
        if (numbers := tensor.numbers) is not None:
            return _of_numbers(numbers) if numbers.dtype.kind in "iubf" else None
        elements = list(map(formula_of, tensor.symbolic_elements))
        sizes = [element for element in elements if isinstance(element, Formula | int)]
        if flow.dtype in FLOATS or flow.dtype == TensorProto.BOOL or not sizes or len(sizes) < len(elements):
            return None
        values = _hull([self._bounds.of(size) for size in sizes])
        return Span(values, reach=max(map(abs, values)))

    def _computed(self, site: Site, output: Flow) -> Span | None:
        flows = self._dataflow.inputs[site]
        if site.operator == "Cast" or site.op_type in _ON_FIRST_INPUT:
            operands = [flows[0]] if flows else []
        else:
            operands = [flow for flow in flows.values() if flow.dtype == output.dtype]
        if site.operator == "ConstantOfShape":
            value = site.attribute("value")
            if value is None:
                return _of_numbers(np.zeros(1))
            return None if value.data_location else _of_numbers(numpy_helper.to_array(value))
        spans = [self.of(flow) for flow in operands]
        merged = _merged(spans)
        if not merged or merged.has_data:
            return merged
        known = [span for span in spans if span]
        if site.op_type in MOVERS or site.op_type in ("Cast", "CastLike", "ReduceMax", "ReduceMin"):
            return merged
        if site.op_type in ("Range", "CumSum", "ReduceSum"):
            return self._counted(site, known, merged)
        values = _arithmetic(site.operator, [span.values for span in known])
        return Span(values, _unit(site.operator, known), merged.reach)

    def _counted(self, site: Site, spans: Sequence[Span], merged: Span) -> Span:
        if site.op_type == "Range":
            start, limit, step = (span.values for span in spans)
            count = self._bounds.of(shape[0]).high if (shape := site.output_shape()) else math.inf
            last = start.plus(step.times(Interval(0, count - 1)))
            values = _hull([start, limit]).intersection(last)
            return Span(values, min(spans[0].unit, spans[2].unit), max(count, spans[0].reach))
        rank = len(site.shape() or ())
        axes = site.numbers(1) or site.attribute("axes") or range(rank)
        count = self.length(site, [int(axis) for axis in axes])
        return Span(spans[0].values.times(Interval(0, count)), spans[0].unit, max(count, merged.reach))


def _of_numbers(numbers: NumpyArray) -> Span:
    """Many whole or half numbers are stored positions, such as a detector's anchors."""
    numbers = numbers.astype(np.float64)
    values = Interval(float(numbers.min(initial=np.inf)), float(numbers.max(initial=-np.inf)))
    units = itertools.takewhile(lambda unit: np.array_equal(np.round(numbers / unit) * unit, numbers), _UNITS[::-1])
    unit = max(units, default=0)
    are_steps = numbers.size > FEW and unit >= 0.5
    reach = min(max(map(abs, values)), len(np.unique(numbers))) if are_steps else 0
    return Span(values, unit, reach)


def _truncated(span: Span) -> Span:
    """As an integer type holds it, which drops any fraction."""
    return span if span.unit >= 1 else replace(span, values=span.values.hull(Interval(0, 0)), unit=1)


def _merged(spans: Sequence[Span | None]) -> Span | None:
    known = [span for span in spans if span]
    if not known:
        return None
    reach = max(span.reach for span in known)
    if len(known) < len(spans) or any(span.has_data for span in known):
        return Span(unit=0, reach=reach, has_data=True) if reach > FEW else None
    return Span(_hull([span.values for span in known]), min(span.unit for span in known), reach)


def _hull(intervals: Sequence[Interval]) -> Interval:
    return Interval(min(low for low, _ in intervals), max(high for _, high in intervals))


def _arithmetic(operator: str, operands: Sequence[Interval]) -> Interval:
    match operator, operands:
        case "Add", [first, second]:
            return first.plus(second)
        case "Sub", [first, second]:
            return first.plus(second.scaled(-1))
        case "Mul", [first, second]:
            return first.times(second)
        case "Div", [first, second] if second.low > 0 or second.high < 0:
            return first.times(Interval(1 / second.high, 1 / second.low))
        case "Mod", [_, second]:
            return second.hull(second.scaled(-1))
        case "Neg", [first]:
            return first.scaled(-1)
        case "Abs", [first]:
            return Interval(0, max(map(abs, first)))
        case "Floor" | "Ceil" | "Round", [first]:
            return first.plus(Interval(-1, 1))
        case "Max" | "Min", _:
            return Interval(*map(max if operator == "Max" else min, zip(*operands, strict=True)))
        case "Clip", [first, least, most]:
            return _arithmetic("Min", [_arithmetic("Max", [first, least]), most])
    return Interval()


def _unit(operator: str, operands: Sequence[Span]) -> float:
    match operator, operands:
        case "Floor" | "Ceil" | "Round", _:
            return 1
        case "Mul", [first, second]:
            return first.unit * second.unit
        case "Div", [first, second] if second.unit and second.values == (second.unit, second.unit):
            return first.unit / second.unit
        case "Abs" | "Add" | "Clip" | "Max" | "Min" | "Mod" | "Neg" | "Sub", _:
            return min(span.unit for span in operands)
    return 0
