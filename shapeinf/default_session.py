"""What onnxruntime, with its default options, does with declared shapes that are false.

It takes each tensor's shape from the file, or else from onnx's inference, and acts on that before it runs anything.
A tensor gets the buffer of a dead one with the same shape, and the Shape of a static tensor becomes a constant.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from onnx import GraphProto, ModelProto, helper, shape_inference

from shapeinf.dims.expr import Size, Source, multiply, sources_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, any_of, at_most, equal, negate
from shapeinf.graph.nodes import declarations, nested_graphs
from shapeinf.graph.order import reads_of
from shapeinf.sites import Body, Site, sizes_of

_VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_ACTIVATIONS = ("Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh")
_IN_PLACE = ("Cast", "Clip", "LogSoftmax", "Softmax", *_ACTIVATIONS)
# Of the tensors with one believed shape, this many different lengths are compared with each other.
_MAX_LENGTHS = 6


@dataclass(frozen=True)
class Belief:
    """A shape in which onnxruntime has a number or a name for every axis."""

    shape: tuple[int | str, ...]
    element_bytes: int

    @property
    def is_static(self) -> bool:
        return all(isinstance(dim, int) for dim in self.shape)


@dataclass(frozen=True)
class Hazard:
    site: Site
    tensor: str
    believed: Belief
    lender: str | None
    """The tensor whose buffer `tensor` gets. None where the node reads the believed shape as a constant."""
    is_harmless: Truth
    is_planned: bool = False
    """Whether the buffer is handed on in the graph as it is written, and not only once nodes are fused or moved."""


def hazards(model: ModelProto, graph: Body) -> Iterator[Hazard]:
    """The planned ones come first."""
    beliefs = beliefs_of(model)
    plans = [_Buffers(body, beliefs) for body in graph.walk() if isinstance(body.proto, GraphProto)]
    for plan in plans:
        yield from plan.planned()
    for plan in plans:
        yield from plan.folded_shapes()
        yield from plan.possible()


def beliefs_of(model: ModelProto) -> dict[str, Belief]:
    try:
        inferred = shape_inference.infer_shapes(model)
    except shape_inference.InferenceError:
        inferred = model
    # onnx makes up names for unknown dims, which onnxruntime leaves unknown.
    names = {
        dim.dim_param
        for graph in nested_graphs(model.graph)
        for declared in declarations(graph)
        for dim in declared.type.tensor_type.shape.dim
    } - {""}
    beliefs = {}
    for declared in (declared for graph in nested_graphs(inferred.graph) for declared in declarations(graph)):
        tensor = declared.type.tensor_type
        shape = tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim)
        is_whole = shape and all(dim >= 0 if isinstance(dim, int) else dim in names for dim in shape)
        if is_whole and tensor.elem_type in helper.get_all_tensor_dtypes():
            beliefs[declared.name] = Belief(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize)
    return beliefs


class _Buffers:
    """onnxruntime's plan for one graph."""

    def __init__(self, body: Body, beliefs: dict[str, Belief]) -> None:
        self.body, self.beliefs = body, beliefs
        self.reads = self._optimised() if body.guard is not False else {}
        """The nodes that are left to run, and the tensors that each reads."""

    def _optimised(self) -> dict[Site, list[str]]:
        """Constants are folded, Identity nodes go, and of nodes that compute the same, the first stays."""
        constants, outputs = set(self.body.constant_names), set(self.body.output_names)
        left: dict[Site, list[str]] = {}
        twins: dict[object, Site] = {}
        renamed: dict[str, str] = {}
        for site in self._schedule({site: reads_of(site.node) for site in self.body.sites}):
            reads = [renamed.get(name, name) for name in reads_of(site.node) if name]
            if self._static_belief(site) or constants.issuperset(reads):
                constants.update(site.node.outputs)
            elif site.bodies or not outputs.isdisjoint(site.node.outputs):
                left[site] = reads
            elif site.operator == "Identity":
                renamed[site.output_name()] = reads[0]
            elif (twin := twins.setdefault((site.operator, repr(site.attributes), *reads), site)) is site:
                left[site] = reads
            else:
                renamed.update(zip(site.node.outputs, twin.node.outputs, strict=False))
        return left

    def _static_belief(self, site: Site) -> Belief | None:
        belief = self.beliefs.get(site.input_name()) if site.operator == "Shape" else None
        return belief if belief and belief.is_static else None

    def folded_shapes(self) -> Iterator[Hazard]:
        for site in self.body.sites:
            if (belief := self._static_belief(site)) and (shape := self._shape(site.input_name())):
                axes = slice(site.attribute("start"), site.attribute("end"))
                pairs = zip(shape[axes], belief.shape[axes], strict=False)
                is_right = all_of(equal(size, int(believed)) for size, believed in pairs)
                yield Hazard(site, site.input_name(), belief, None, any_of([negate(self.body.guard), is_right]))

    def planned(self) -> Iterator[Hazard]:
        """Each tensor takes the buffer of its believed shape that was freed last."""
        reads = Counter(name for names in self.reads.values() for name in names)
        reads.update(self.body.output_names)
        owners: dict[str, str] = {}
        reads_left: Counter[str] = Counter()
        freed: dict[Belief | None, list[str]] = defaultdict(list)
        for site in self._schedule(self.reads):
            written = [name for name in site.node.outputs if name and name not in self.body.output_names]
            for name in written:
                belief, source = self.beliefs.get(name), owners.get(self.reads[site][0])
                is_last_read = source and reads_left[source] == 1 and belief == self.beliefs.get(site.input_name())
                if site.operator in _VIEWS or (site.operator in _IN_PLACE and belief and is_last_read):
                    owner = source
                elif belief and freed[belief]:
                    owner = freed[belief].pop()
                    yield from self._lending(site, name, owner, is_planned=True)
                else:
                    owner = name
                if owner:
                    owners[name] = owner
                    reads_left[owner] += reads[name] + 1
            for owner in filter(None, map(owners.get, (*self.reads[site], *written))):
                reads_left[owner] -= 1
                if not reads_left[owner]:
                    freed[self.beliefs.get(owner)].append(owner)

    def _schedule(self, reads: Mapping[Site, Sequence[str]]) -> Iterator[Site]:
        """Depth first from the last nodes back, and among a node's producers the latest in the file first."""
        left, entered = set(reads), set()
        ends = left.difference(self.body.producer(name) for names in reads.values() for name in names)
        pending = [(site, False) for site in sorted(ends, key=lambda site: site.node.index)]
        while pending:
            site, is_ready = pending.pop()
            if is_ready:
                yield site
            elif site not in entered:
                entered.add(site)
                producers = left.intersection(map(self.body.producer, reads[site]))
                pending.append((site, True))
                pending += ((producer, False) for producer in sorted(producers, key=lambda site: site.node.index))

    def possible(self) -> Iterator[Hazard]:
        """Optimisers change the schedule, so a tensor may get the buffer of any that need not outlive it."""
        alike: dict[Belief, dict[Size, list[tuple[Site, str]]]] = defaultdict(lambda: defaultdict(list))
        for site in self.reads:
            for name in () if site.operator in _VIEWS else site.node.outputs:
                if name in self.beliefs and name not in self.body.output_names and (shape := self._shape(name)):
                    alike[self.beliefs[name]][multiply(shape)].append((site, name))
        for by_length in alike.values():
            for lenders, borrowers in permutations(list(by_length.values())[:_MAX_LENGTHS], 2):
                (_, lender), (site, name) = lenders[0], borrowers[-1]
                if self._may_be_dead(lender, site):
                    yield from self._lending(site, name, lender, is_planned=False)

    def _may_be_dead(self, name: str, site: Site) -> bool:
        """Whether all that read a tensor can run before a node does."""
        later = {site}
        for other, names in self.reads.items():
            if later.intersection(map(self.body.producer, names)):
                later.add(other)
        return not any(name in (*self.reads[other], *other.node.outputs) for other in later)

    def _lending(self, site: Site, name: str, lender: str, is_planned: bool) -> Iterator[Hazard]:
        needed, held = self._shape(name), self._shape(lender)
        if needed is not None and held is not None:
            # A buffer that is too long is used all the same.
            fits = any_of([negate(self.body.guard), at_most(multiply(needed), multiply(held))])
            yield Hazard(site, name, self.beliefs[name], lender, fits, is_planned and self.body.owner is None)

    def _shape(self, name: str) -> tuple[Size, ...] | None:
        """Where the input sizes tell it."""
        shape = sizes_of(self.body.tensor(name))
        return shape if shape and all(sources_of(size) <= {Source.INPUT} for size in shape) else None
