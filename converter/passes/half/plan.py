"""Which nodes and values become float16."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from onnx import TensorProto

from converter.passes.half.keeping import COORDINATES, TYPED_APART, Keeping, Kept
from converter.passes.half.weights import Weights, stored_floats
from converter.target import Ranges
from shapeinf.dataflow import Dataflow, Flow
from shapeinf.dims.bounds import Bounds
from shapeinf.dims.intervals import Interval
from shapeinf.inference import Inference
from shapeinf.loading.forms import Form
from shapeinf.positions import MOVERS, PRODUCTS, Positions
from shapeinf.sites import Site
from shapeinf.values import Tensor

TAKES_ANY_TYPE = {"Cast", "Shape", "Size"}
_TYPED_BY_ATTRIBUTE = {"Cast", "ConstantOfShape"}


@dataclass(frozen=True)
class HalfOptions:
    ranges: Ranges = field(default_factory=dict)
    includes_io: bool = False
    """Whether the model's inputs and outputs become float16 too."""
    kept: Mapping[str, Kept] = field(default_factory=dict)
    """Further values that must stay in float32, by name, with the nodes that write them."""
    weights: Weights = field(default_factory=Weights)
    is_trial: bool = False
    """Then weights in files stay as they are, behind a Cast. That gives the same values, and converts nothing."""


class HalfPlan:
    def __init__(self, inference: Inference, options: HalfOptions) -> None:
        self.dataflow = dataflow = Dataflow(inference.graph)
        self.stored = stored_floats(inference.graph)
        largest = {
            flow: size
            for flow, tensor in self.stored.items()
            if (size := options.weights.largest(flow, tensor)) is not None
        }
        keeping = Keeping(dataflow, Positions(dataflow, _bounds(inference, options.ranges)), largest)
        self.half_inputs: dict[Site, set[int]] = {}
        """The nodes that compute in float16, and which of their inputs they take so."""
        self.kept: dict[Site, Kept] = {}
        for site in filter(self._has_floats, dataflow.sites):
            places = self._places_for_half(site)
            asked = next((options.kept[name] for name in site.node.outputs if name in options.kept), None)
            if why := keeping.sites.get(site) or asked or (Kept.NO_FORM if places is None else None):
                self.kept[site] = why
            else:
                self.half_inputs[site] = places or set()
        self.half_ends = set[str]()
        """The model's inputs and outputs that become float16."""
        graph = inference.graph
        if options.includes_io:
            ends = {name: Flow.at(graph, name) for name in (*inference.inputs.values, *graph.output_names)}
            narrow = (name for name, flow in ends.items() if flow not in keeping.values and name not in options.kept)
            self.half_ends = {name for name in narrow if ends[name].dtype == TensorProto.FLOAT}
        else:
            self._keep(list(self._last_steps()), Kept.PROBABILITY)
        self._leaving = {
            Flow.at(body, name)
            for body in graph.walk()
            for name in body.output_names
            if not (body.owner and body.owner.is_function_call) and not (body is graph and name in self.half_ends)
        }
        for island in self._islands():
            self._keep(island if self._is_not_worth_casts(island) else [], Kept.ISLAND)
        is_fixed = inference.model.ir_version < 4  # later, an initializer that is an input too can be replaced
        wanted = {
            flow
            for flow in self.stored.keys() - self._leaving
            if (is_fixed or flow.name not in flow.body.input_names) and self._is_read_as_half(flow)
        }
        self.unread = wanted - largest.keys()
        """The stored tensors that would become float16 if their data were at hand."""
        self.halved = {
            flow for flow in wanted - self.unread if not (options.is_trial and self.stored[flow].data_location)
        }
        """Those that do."""

    def is_half(self, flow: Flow) -> bool:
        if flow.dtype != TensorProto.FLOAT:
            return False
        is_fed = flow.body.owner is None and flow.name in self.half_ends and flow.name in flow.body.input_names
        return is_fed or flow in self.halved or flow.maker in self.half_inputs

    def _has_floats(self, site: Site) -> bool:
        flows = (*self.dataflow.inputs[site].values(), *self.dataflow.outputs[site].values())
        is_idle = site.operator in ("Constant", "Shape", "Size") or site.bodies
        return not is_idle and any(flow.dtype == TensorProto.FLOAT for flow in flows)

    def _places_for_half(self, site: Site) -> set[int] | None:
        """None if the node cannot compute in float16."""
        inputs, outputs, signature = self.dataflow.inputs[site], self.dataflow.outputs[site], Form.of(site).signature
        values = (flow.body.value(flow.name) for flow in (*inputs.values(), *outputs.values()))
        if not signature or not all(isinstance(value, Tensor) and value.dtype for value in values):
            return None
        if site.operator in _TYPED_BY_ATTRIBUTE:
            is_set_by_call = any(attribute.ref_attr_name for attribute in site.node.proto.attribute)
            return None if is_set_by_call or outputs[0].dtype != TensorProto.FLOAT else set()
        apart = COORDINATES[site.op_type] if site.op_type in TYPED_APART else ()
        places = {
            place
            for place, flow in inputs.items()
            if flow.dtype == TensorProto.FLOAT and place not in apart and "float16" in signature.input(place).types
        }
        variables = {signature.input(place).variable for place in places}
        made = {signature.output(place).variable for place, flow in outputs.items() if flow.dtype == TensorProto.FLOAT}
        return places if places and made <= variables and "quantize" not in site.op_type.lower() else None

    def _keep(self, sites: list[Site], why: Kept) -> None:
        for site in filter(self.half_inputs.__contains__, sites):
            del self.half_inputs[site]
            self.kept[site] = why

    def _last_steps(self) -> Iterator[Site]:
        graph = self.dataflow.graph
        for name in graph.output_names:
            steps = list(self._way_to_output(Flow.at(graph, name)))
            yield from steps if steps and steps[-1].op_type in ("Sigmoid", "Softmax") else ()

    def _way_to_output(self, flow: Flow) -> Iterator[Site]:
        """Backwards, up to the node that computes it."""
        while maker := flow.maker:
            yield maker
            if maker.op_type not in MOVERS:
                return
            flow = self.dataflow.inputs[maker][0]

    def _is_read_as_half(self, flow: Flow) -> bool:
        readers = self.dataflow.readers[flow]
        uses = ((site, place) for site in readers for place, read in self.dataflow.inputs[site].items() if read == flow)
        wants = [
            place in self.half_inputs.get(site, ()) for site, place in uses if site.op_type not in ("Shape", "Size")
        ]
        return bool(wants) and all(wants)

    def _islands(self) -> list[list[Site]]:
        """The groups of float16 nodes that hand values to each other."""
        islands, left = [], dict.fromkeys(self.half_inputs)
        while left:
            island = [left.popitem()[0]]
            for site in island:
                for neighbour in filter(left.__contains__, self._neighbours(site)):
                    del left[neighbour]
                    island.append(neighbour)
            islands.append(island)
        return islands

    def _neighbours(self, site: Site) -> Iterator[Site]:
        for flow in self.dataflow.inputs[site].values():
            if flow.dtype == TensorProto.FLOAT and (maker := flow.maker):
                yield maker
        for flow in self.dataflow.outputs[site].values():
            yield from self.dataflow.readers[flow] if flow.dtype == TensorProto.FLOAT else ()

    def _is_not_worth_casts(self, island: list[Site]) -> bool:
        if any(site.op_type in PRODUCTS for site in island):
            return False
        read = {self.dataflow.inputs[site][place] for site in island for place in self.half_inputs[site]}
        made = {
            flow for site in island for flow in self.dataflow.outputs[site].values() if flow.dtype == TensorProto.FLOAT
        }
        entering = [flow for flow in read - made if flow not in self.stored and flow.name not in self.half_ends]
        leaving = [
            flow
            for flow in made
            if flow in self._leaving or not self.kept.keys().isdisjoint(self.dataflow.readers[flow])
        ]
        work = sum(site.op_type not in MOVERS and site.operator not in _TYPED_BY_ATTRIBUTE for site in island)
        lies_by_float32 = any(neighbour in self.kept for site in island for neighbour in self._neighbours(site))
        casts = len(entering) + len(leaving)
        return casts > 0 and (not made or not work or (lies_by_float32 and work <= casts))


def _bounds(inference: Inference, ranges: Ranges) -> Bounds:
    bounds = Bounds()
    for name, sizes in ranges.items():
        if symbol := inference.inputs.symbols.get(name):
            bounds.assumed[symbol] = Interval(sizes[0], sizes[-1])
    return bounds
