"""What a walk has learned so far."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, ValueInfoProto

from shapeinf.dims.expr import Size, Source, Symbol
from shapeinf.dims.facts import Facts
from shapeinf.dims.forms import Truth
from shapeinf.dims.handle import DimensionHandle
from shapeinf.dims.logic import all_of
from shapeinf.gaps import Gap
from shapeinf.graph.nodes import Address, AttributeTypes, Node
from shapeinf.pairs import DisjointSets, Requirement
from shapeinf.values import Value


class Fork(NamedTuple):
    """A test on sizes, or on a small input, that the walk left open. Each answer can be walked on its own."""

    node: Node
    test: Truth
    is_in_the_way: bool = False
    """Whether a rank depends on it."""


@dataclass(slots=True)
class Trail:
    """One way through the model: when it is taken, what holds on it, and what it needs."""

    guard: Truth = True
    facts: Facts = field(default_factory=Facts)
    equal: DisjointSets = field(default_factory=DisjointSets)
    requirements: list[Requirement] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    forks: list[Fork] = field(default_factory=list)
    failure: Requirement | None = None
    """The first requirement that nothing on this trail can meet."""

    def branch(self, condition: Truth, given: Truth = True) -> Trail:
        """The trail that is taken under `condition`. `given` holds there by construction."""
        facts = self.facts.copy()
        facts.assume(condition)
        facts.assume(given)
        return Trail(all_of([self.guard, condition]), facts, self.equal.copy())


@dataclass(slots=True, eq=False)
class Scope:
    """The values of one graph, or of one call of a function."""

    proto: GraphProto | FunctionProto
    opsets: Mapping[str, int]
    parent: Scope | None = None
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    """The attributes that the enclosing function was called with."""
    declared: Mapping[str, ValueInfoProto] = field(default_factory=dict)
    """What the file claims. A runtime enforces the element types, so those may be used; dims may not."""
    values: dict[str, Value] = field(default_factory=dict)
    omitted: frozenset[str] = frozenset()
    """The function's optional inputs that this call leaves out."""
    children: dict[tuple[int, str], Scope] = field(default_factory=dict)
    """The scopes inside nodes, by the node's index and `Node.body`."""
    nodes: Sequence[Node] = ()
    """In the order in which they run."""
    guard: Truth = True
    """When they run."""
    fails: bool = False
    trips: Size | None = None
    """How often the body of a Loop or Scan runs."""
    counter: Symbol | None = None
    """The number of the trip, in a Loop's body."""

    def find(self, name: str) -> Value | None:
        scope: Scope | None = self
        while scope is not None:
            if (value := scope.values.get(name)) is not None:
                return value
            scope = scope.parent
        return None

    def inputs_of(self, node: Node) -> list[Value | None]:
        """None for one that is left out."""
        if self.parent is None and "" not in node.inputs:
            return list(map(self.values.get, node.inputs))
        return [self.find(name) if name else None for name in node.inputs]

    def knows(self, name: str) -> bool:
        return name in self.values or name in self.omitted or (self.parent is not None and self.parent.knows(name))

    def attribute_types_of(self, node: Node) -> AttributeTypes:
        if not self.arguments:
            return node.attribute_types
        return tuple((name, attribute.type) for name, attribute in self.attributes_of(node).items())

    def attributes_of(self, node: Node) -> Mapping[str, AttributeProto]:
        """A node's attributes, with references to the enclosing function's resolved."""
        if not self.arguments:
            return node.attributes
        return {
            attribute.name: self.arguments[attribute.ref_attr_name] if attribute.ref_attr_name else attribute
            for attribute in node.proto.attribute[:]
            if not attribute.ref_attr_name or attribute.ref_attr_name in self.arguments
        }


class Symbols:
    """Makes symbols, numbered in the order in which they are met."""

    def __init__(self, least_dim: int = 1) -> None:
        self.count = 0
        self._least_dim = least_dim

    def input_dim(self, name: str) -> Symbol:
        return self.new(name, Source.INPUT, low=self._least_dim)

    def new(self, name: str, source: Source, low: float = 0, high: float = math.inf) -> Symbol:
        self.count += 1
        return Symbol(name, self.count, source, low, high)

    @staticmethod
    def fed(name: str, low: float, high: float) -> Symbol:
        """The value of an input that holds just one. It is the same symbol in every walk over a model."""
        return Symbol(name, 0, Source.FED, low, high)

    def dim(self, name: str, source: Source, low: float = 0, high: float = math.inf) -> DimensionHandle:
        return DimensionHandle(self.new(name, source, low, high).expr)


class Unpadded(NamedTuple):
    """A node that indexes by positions counted from an input, and the value that the input was taken to hold."""

    node: Node
    fill: int


@dataclass(frozen=True, slots=True)
class Workspace:
    """What stays the same throughout one inference."""

    symbols: Symbols
    folder: Path | None
    """Where external data lies."""
    walks: Counter[Address] = field(default_factory=Counter)
    """How often each subgraph has been walked."""
    fills: Sequence[int] = (1, 0)
    """What an input without padding may be taken to hold: the first value at which all its positions count."""
    unpadded: dict[str, Unpadded] = field(default_factory=dict)
