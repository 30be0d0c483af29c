"""Reading a model: each node with what inference found there, and the bodies that hold the nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, TypeProto

from shapeinf.dims.expr import Size, Symbol
from shapeinf.dims.forms import Truth
from shapeinf.engine.context import Context
from shapeinf.engine.state import Scope
from shapeinf.graph.nodes import Node, attribute_value, initializers
from shapeinf.graph.order import reachable, reads_of
from shapeinf.graph.schemas import Schema, find_schema
from shapeinf.values import NumpyArray, Tensor, Value, dtype_name

_size = attrgetter("size")


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """A node, and the values that reach it. A node in a function has a site for each call."""

    node: Node
    body: Body

    @staticmethod
    def during(ctx: Context, output: Tensor | None = None) -> Site:
        """The node that inference has reached, if it had this output. It knows values, but not its neighbours."""
        values: dict[str, Value] = dict.fromkeys(ctx.node.outputs[:1], output or Tensor(None))
        return Site(ctx.node, Body(replace(ctx.scope, parent=ctx.scope, values=values, nodes=(), children={})))

    @property
    def op_type(self) -> str:
        return self.node.op_type

    @property
    def operator(self) -> str:
        """`op_type`, after its domain unless that is the default one."""
        return self.node.operator

    @property
    def domain(self) -> str:
        return self.node.domain

    @property
    def opset(self) -> int:
        """The version at which the node's domain is imported."""
        return self.body.scope.opsets.get(self.domain, 1)

    @property
    def schema(self) -> Schema | None:
        return find_schema(self.domain, self.op_type, self.opset)

    @property
    def is_function_call(self) -> bool:
        """Whether it calls one of the model's own functions, whose body then stands for it."""
        return (self.node.index, self.op_type) in self.body.scope.children

    @property
    def attribute_protos(self) -> Mapping[str, AttributeProto]:
        return self.body.scope.attributes_of(self.node)

    @property
    def attributes(self) -> dict[str, Any]:
        """Those that the node has, as Python values, with references to its function's resolved."""
        return {name: attribute_value(proto) for name, proto in self.attribute_protos.items()}

    def attribute(self, name: str, default: Any = None) -> Any:
        """As the node has it, or else as its schema does."""
        proto = self.attribute_protos.get(name)
        if proto is None and self.schema:
            proto = self.schema.defaults.get(name)
        return default if proto is None else attribute_value(proto)

    def input_name(self, position: int = 0) -> str:
        """Empty for an input that is left out."""
        names = self.node.inputs
        return names[position] if position < len(names) else ""

    def output_name(self, position: int = 0) -> str:
        names = self.node.outputs
        return names[position] if position < len(names) else ""

    def input(self, position: int = 0) -> Tensor | None:
        return self.body.tensor(self.input_name(position))

    def output(self, position: int = 0) -> Tensor | None:
        return self.body.tensor(self.output_name(position))

    def dtype(self, position: int = 0) -> str | None:
        tensor = self.input(position)
        return dtype_name(tensor.dtype) if tensor else None

    def shape(self, position: int = 0) -> tuple[Size, ...] | None:
        return sizes_of(self.input(position))

    def output_shape(self, position: int = 0) -> tuple[Size, ...] | None:
        return sizes_of(self.output(position))

    def numbers(self, position: int) -> list[Any] | None:
        """An input's values, if they are constants."""
        tensor = self.input(position)
        return None if tensor is None or tensor.numbers is None else tensor.numbers.ravel().tolist()

    def producer(self, position: int = 0) -> Site | None:
        return self.body.producer(self.input_name(position))

    def users(self, position: int = 0) -> list[Site]:
        return self.body.users(self.output_name(position))

    def upstream(self, through: Callable[[Site], bool] = lambda _: True) -> Iterator[Site]:
        """The nodes that its inputs depend on. The walk ends at each that it may not go `through`."""
        return reachable(self._before(), lambda site: site._before() if through(site) else ())

    def downstream(self, through: Callable[[Site], bool] = lambda _: True) -> Iterator[Site]:
        """The same for the nodes of its body that depend on any of its outputs."""
        return reachable(self._after(), lambda site: site._after() if through(site) else ())

    def _before(self) -> Iterator[Site]:
        return filter(None, map(self.body.producer, self.node.inputs))

    def _after(self) -> Iterator[Site]:
        return (user for name in self.node.outputs for user in self.body.users(name))

    @property
    def bodies(self) -> dict[str, Body]:
        """Its subgraphs by their attributes, or the function that it calls by its name."""
        return self.body.children.get(self.node.index, {})


class SiteError(Exception):
    """Why something cannot be followed through a node."""

    def __init__(self, site: Site, reason: str) -> None:
        super().__init__(reason)
        self.site, self.reason = site, reason


class Body:
    """A graph, or one call of a function."""

    def __init__(self, scope: Scope, owner: Site | None = None) -> None:
        self.scope, self.owner = scope, owner
        self.proto: GraphProto | FunctionProto = scope.proto
        self.sites = [Site(node, self) for node in scope.nodes]
        """In the order in which they run."""
        self.children: dict[int, dict[str, Body]] = {}
        by_index = {site.node.index: site for site in self.sites} if scope.children else {}
        for (index, name), inner in scope.children.items():
            self.children.setdefault(index, {})[name] = Body(inner, by_index[index])

    @property
    def outer(self) -> Body | None:
        """The body whose values this one can read. A function sees none."""
        return self.owner.body if self.owner and self.scope.parent else None

    @property
    def guard(self) -> Truth:
        """When it runs: False for a branch that is never taken."""
        return self.scope.guard

    @property
    def trips(self) -> Size | None:
        """How often it runs each time that its node enters it; None if that is not known."""
        is_once = self.owner is None or self.owner.operator == "If" or self.owner.is_function_call
        return 1 if is_once else self.scope.trips

    @property
    def counter(self) -> Symbol | None:
        """The symbol by which a Loop's shapes depend on the trip, which counts from 0."""
        return self.scope.counter

    @cached_property
    def output_names(self) -> list[str]:
        return [output if isinstance(output, str) else output.name for output in self.proto.output]

    @cached_property
    def input_names(self) -> list[str]:
        return [value if isinstance(value, str) else value.name for value in self.proto.input]

    @property
    def constant_names(self) -> list[str]:
        """Its initializers that are not inputs too, and then the outputs of its Constant nodes."""
        stored = initializers(self.proto) if isinstance(self.proto, GraphProto) else {}
        written = [site.output_name() for site in self.sites if site.operator == "Constant"]
        inputs = set(self.input_names)
        return [name for name in (*stored, *written) if name not in inputs]

    @property
    def opsets(self) -> Mapping[str, int]:
        return self.scope.opsets

    @property
    def fails(self) -> bool:
        """Whether it is a branch that could not run if it were taken."""
        return self.scope.fails

    def stored(self, name: str) -> NumpyArray | None:
        """A constant's values, also if it is too large for inference to read."""
        tensor = self.tensor(name)
        return None if tensor is None else (tensor.whole or tensor).numbers

    def defines(self, name: str) -> bool:
        return name in self.scope.values

    def value(self, name: str) -> Value | None:
        return self.scope.find(name) if name else None

    @property
    def values(self) -> Mapping[str, Value]:
        """Its own inputs, initializers and nodes' outputs, in the order in which they come to be."""
        return self.scope.values

    def is_omitted(self, name: str) -> bool:
        """Whether it names nothing, or an input of the function that this call leaves out."""
        return not name or name in self.scope.omitted or (self.outer is not None and self.outer.is_omitted(name))

    def tensor(self, name: str) -> Tensor | None:
        value = self.value(name)
        return value if isinstance(value, Tensor) else None

    def declared(self, name: str) -> TypeProto.Tensor:
        """What the file claims of an output or an inner value. It is empty where the file is silent."""
        return self.scope.declared[name].type.tensor_type if name in self.scope.declared else TypeProto.Tensor()

    def declared_rank(self, name: str) -> int | None:
        declared = self.declared(name)
        return len(declared.shape.dim) if declared.HasField("shape") else None

    def producer(self, name: str) -> Site | None:
        """The node that writes a value, here or in an outer graph. Inputs and initializers have none."""
        if name in self.scope.values or self.outer is None:
            return self._producers.get(name)
        return self.outer.producer(name)

    def users(self, name: str) -> list[Site]:
        """This body's nodes that read a value, themselves or in their subgraphs."""
        return self._users.get(name, [])

    def walk(self) -> Iterator[Body]:
        """This body and those inside it, inner ones first."""
        for bodies in self.children.values():
            for body in bodies.values():
                yield from body.walk()
        yield self

    def nested_sites(self) -> Iterator[Site]:
        """Its nodes in the order in which they run, each followed by those inside it."""
        for site in self.sites:
            yield site
            for body in site.bodies.values():
                yield from body.nested_sites()

    @cached_property
    def _producers(self) -> dict[str, Site]:
        return {name: site for site in self.sites for name in site.node.outputs if name}

    @cached_property
    def _users(self) -> dict[str, list[Site]]:
        users = defaultdict(list)
        for site in self.sites:
            for name in dict.fromkeys(filter(None, reads_of(site.node))):
                users[name].append(site)
        return dict(users)


def sizes_of(tensor: Tensor | None) -> tuple[Size, ...] | None:
    return None if tensor is None or tensor.known_shape is None else tuple(map(_size, tensor.known_shape))
