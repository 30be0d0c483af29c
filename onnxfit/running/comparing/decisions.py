"""The nodes at which a last bit can change a result by a whole step, and the values that hang on them."""

from __future__ import annotations

from onnx import TensorProto

from shapeinf.graph.order import reads_of
from shapeinf.positions import FLOATS
from shapeinf.sites import Body, Site
from shapeinf.values import Tensor

HALF_TYPES: frozenset[int] = frozenset({TensorProto.FLOAT16, TensorProto.BFLOAT16})

_SORTING = {"NonMaxSuppression", "TopK"}
_RANKING = _SORTING | {"ArgMax", "ArgMin", "Hardmax"}
_ROUNDING = {"Ceil", "DynamicQuantizeLinear", "Floor", "Mod", "QuantizeLinear", "Round", "Sign"}
_COMPARING = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
# The outputs that are indices, whatever the node reads.
_INDICES = {"ArgMax": 0, "ArgMin": 0, "NonMaxSuppression": 0, "NonZero": 0, "MaxPool": 1, "TopK": 1}
_KEEPS_FLOAT_LABELS = {
    *("Add", "Cast", "Concat", "Expand", "Flatten", "Identity", "Mul", "Pad", "Reshape", "Slice", "Squeeze", "Sub"),
    *("Tile", "Transpose", "Unsqueeze", "Where"),
}


class Decisions:
    def __init__(self, graph: Body) -> None:
        self._graph = graph
        self.labels = {
            name
            for name in graph.input_names
            if (tensor := graph.tensor(name)) and tensor.dtype not in {*FLOATS, TensorProto.UINT8}
        }
        """The values that name or count things, so that a near miss is wrong."""
        self.ranked = set[str]()
        """Those that depend on how floats are ordered."""
        self.sorted = set[str]()
        """Those of them for which even an exact tie has no one answer, as PyTorch's topk is not stable."""
        for site in graph.sites:
            self.labels.update(name for place, name in enumerate(site.node.outputs) if self._is_label(site, place))
            inner = (inner for body in site.bodies.values() for inner in body.nested_sites())
            rankers = {ranker.operator for ranker in (site, *inner) if self.ranks(ranker)}
            for names, operators in ((self.ranked, _RANKING), (self.sorted, _SORTING)):
                if rankers & operators or not names.isdisjoint(reads_of(site.node)):
                    names.update(filter(None, site.node.outputs))

    def ranks(self, site: Site) -> bool:
        return site.operator in _RANKING and self.is_measured(site, site.input_name())

    def chooses(self, site: Site) -> bool:
        """Whether it ranks or compares measured values."""
        return site.operator in _RANKING | _COMPARING and bool(self.stepped_inputs(site))

    def stepped_inputs(self, site: Site) -> list[int]:
        """The positions of the inputs that a node rounds, compares or ranks."""
        output = site.output()
        if site.operator == "GridSample":
            positions = [1] if site.attribute("mode") == "nearest" else []
        elif site.operator in ("Cast", "CastLike"):
            positions = [0] if output and output.dtype not in FLOATS | {TensorProto.BOOL} else []
        elif site.operator in _COMPARING | {"NonMaxSuppression"}:
            positions = [0, 1]
        else:
            positions = [0] if site.operator in _RANKING | _ROUNDING else []
        return [position for position in positions if self.is_measured(site, site.input_name(position))]

    def is_measured(self, site: Site, name: str) -> bool:
        """Whether a value is floats that come from the data, and so carries rounding errors."""
        tensor = site.body.tensor(name)
        return bool(tensor and tensor.from_data and tensor.dtype in FLOATS and name not in self.labels)

    def _is_label(self, site: Site, place: int) -> bool:
        output = site.output(place)
        if not isinstance(output, Tensor) or site.bodies:
            return False
        if output.dtype == TensorProto.BOOL or _INDICES.get(site.operator) == place:
            return True
        if output.dtype in FLOATS and site.operator not in _KEEPS_FLOAT_LABELS:
            return False
        read = ((name, self._graph.tensor(name)) for name in site.node.inputs)
        return not output.from_data or all(name in self.labels for name, tensor in read if tensor and tensor.from_data)
