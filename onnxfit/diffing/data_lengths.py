"""Lengths that the data decides, such as a count of boxes. Each model has its own symbols for them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from onnxfit.analysis.analysis import Analysis
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, Symbol, symbols_of
from shapeinf.dims.handle import DimensionHandle
from shapeinf.sites import Site
from shapeinf.values import INDEX_TYPES, Tensor

_SELECTING = ("Compress", "NonMaxSuppression", "NonZero", "Unique")
_LAYERS = ("Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul")


class DataLengths:
    """Names each by what decides it: the operator, with its attributes and what is known of its operands."""

    def __init__(self, analysis: Analysis, input_dims: Mapping[Symbol, Size]) -> None:
        self._inference, self._input_dims = analysis.inference, input_dims
        self._causes: dict[Symbol, str | None] = {}

    def comparable(self, size: Size) -> Size | None:
        """A size in symbols that mean the same for both models, if it can be put so."""
        renamed = dict(self._input_dims)
        # A symbol without a number is the value of an input, and already has that input's name.
        own = [symbol for symbol in symbols_of(size) if symbol.source is not Source.INPUT and symbol.index]
        for place, symbol in enumerate(sorted(own, key=lambda symbol: symbol.index), 1):
            if (cause := self._cause(symbol)) is None:
                return None
            renamed[symbol] = Symbol(cause, place, Source.DATA, symbol.low, symbol.high).expr
        return substitute(size, renamed)

    @cached_property
    def _sites(self) -> dict[str, Site]:
        return {str(site.node): site for site in self._inference.sites()}

    def _cause(self, symbol: Symbol) -> str | None:
        if symbol not in self._causes:
            self._causes[symbol] = None  # until it is known, which a length that feeds itself in a loop never is
            if symbol.source is Source.DATA and (site := self._sites.get(symbol.name)):
                self._causes[symbol] = self._described(site)
        return self._causes[symbol]

    def _described(self, site: Site) -> str | None:
        # The symbol of an If or a Loop stands for whatever its branches or iterations disagree on.
        if site.node.has_subgraphs or not (site.operator in _SELECTING or _is_predicted(site)):
            return None
        operands = [self._operand(site.body.value(name)) if name else [] for name in site.node.inputs]
        attributes = sorted(attribute.SerializeToString() for attribute in site.node.attributes.values())
        return None if None in operands else repr((site.operator, attributes, operands))

    def _operand(self, value: object) -> list[object] | None:
        """Its dims, and its value if that is one integer, such as the most boxes to keep."""
        if not isinstance(value, Tensor) or value.known_shape is None:
            return None
        sizes = [dim.size for dim in value.shape]
        if value.dtype in INDEX_TYPES and value.shape.holds_at_most(1) and value.values is not None:
            sizes += (dim.size if isinstance(dim, DimensionHandle) else int(dim) for dim in value.values.flat)
        comparable = [self.comparable(size) for size in sizes]
        return None if None in comparable else [getattr(size, "order", size) for size in comparable]


def _is_predicted(site: Site) -> bool:
    """Whether a layer lies behind it. A length that only arithmetic makes of an input is one that the caller chose."""
    pending, seen = [site], {site}
    while pending and pending[-1].operator not in _LAYERS:
        step = pending.pop()
        producers = {*filter(None, map(step.body.producer, filter(None, step.node.inputs)))} - seen
        seen |= producers
        pending += producers
    return bool(pending)
