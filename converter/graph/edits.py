"""The edits that wait for one graph or function, and carrying them out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from onnx import GraphProto, NodeProto, helper

from converter.graph.builder import Array, Builder
from converter.graph.names import Names, value_names
from converter.graph.splicing import BodyProto, delete_named, rename_reads, rename_values, splice
from shapeinf.graph.nodes import nested_nodes, subgraphs
from shapeinf.graph.order import names_defined, names_read
from shapeinf.sites import Body, Site


class Namespace:
    """A graph with its subgraphs, or a function: where names must not collide, and unread values are looked for."""

    def __init__(self, proto: BodyProto, can_store: bool) -> None:
        self.proto = proto
        self.can_store = can_store
        """Whether an initializer need not be an input too, as from IR version 4."""
        self.suspects: set[str] = set()
        """The values that may have lost their last reader."""

    @cached_property
    def uses(self) -> Counter[str]:
        """How many values and nodes have each name. Only sibling subgraphs should share one."""
        return Counter(value_names(self.proto))

    @cached_property
    def names(self) -> Names:
        return Names([*self.uses, *(value.name for value in self.proto.value_info)])

    def new_name(self, wanted: str) -> str:
        """Given to a builder, it collects the names that are taken only once a node is made."""
        return self.names.new(wanted)


class Edits:
    def __init__(self, body: Body, namespace: Namespace) -> None:
        self._body, self._namespace = body, namespace
        self.nodes: dict[int, Sequence[NodeProto]] = {}
        """What takes the place of a node, by its index."""
        self.values: dict[str, Array] = {}
        """What takes the place of a value."""
        self.inputs: dict[tuple[int, int], Array] = {}
        """What a node reads instead, by its index and the input's position."""
        self.outputs: dict[tuple[int, int], str] = {}
        """The name that a node writes instead."""
        self.inlined: dict[int, GraphProto] = {}
        self.redirected: dict[str, Array] = {}
        """What the old nodes read in place of a value that stays."""
        self.replacement: GraphProto | None = None
        """What takes the place of the whole subgraph."""

    @cached_property
    def builder(self) -> Builder[Array]:
        return Builder(self._body.opsets.get("", 1), self._namespace.new_name, Array)

    def has_replaced(self, site: Site) -> bool:
        return site.node.index in self.nodes or site.node.index in self.inlined

    def carry_out(self) -> None:
        proto, suspects = self._body.proto, self._namespace.suspects
        if self.replacement is not None:
            assert isinstance(proto, GraphProto)
            suspects.update(name for node in proto.node for name in names_read(node))
            proto.CopyFrom(self.replacement)
            return
        for index in (*self.nodes, *self.inlined):
            suspects.update(names_read(proto.node[index]))
        for index, nodes in self.nodes.items():
            suspects.update(proto.node[index].output[1:] if len(nodes) > 1 else ())  # such as unread statistics
        suspects.update(self.values, (proto.node[index].input[position] for index, position in self._filled_inputs))
        for index, branch in self.inlined.items():
            self.nodes[index] = self._inlined(proto.node[index], branch)
        arrays = [*self.values.values(), *self.inputs.values(), *self.redirected.values()]
        made = self.builder.nodes_for(arrays) if arrays else []
        renamed, aliases = self._handed_over(made)
        old = [*proto.node, *(node for nodes in self.nodes.values() for node in nodes)]

        def final_name(array: Array) -> str:
            name = self.builder.name_of(array)
            return renamed.get(name) or aliases.get(name, name)

        rename_reads(old, aliases | {name: final_name(array) for name, array in self.redirected.items()})
        rename_values(made, renamed | aliases)
        for (index, position), array in self.inputs.items():
            inputs = proto.node[index].input
            inputs.extend([""] * (position + 1 - len(inputs)))
            inputs[position] = final_name(array)
        for (index, position), name in self.outputs.items():
            proto.node[index].output[position] = name
        delete_named(proto.value_info, set(aliases))
        splice(proto, self.nodes, made)

    @cached_property
    def _inner_names(self) -> set[str]:
        """In the subgraphs that define them, these would hide a value of the same name."""
        graphs = (graph for node in nested_nodes(self._body.proto.node) for _, graph in subgraphs(node))
        return {name for graph in graphs for name in names_defined(graph)}

    @property
    def _filled_inputs(self) -> list[tuple[int, int]]:
        return [(index, place) for index, place in self.inputs if place < len(self._body.proto.node[index].input)]

    def _handed_over(self, made: list[NodeProto]) -> tuple[dict[str, str], dict[str, str]]:
        """A new node takes over the name of the value that it replaces. Any other value is read in its place."""
        body, writers = self._body, {name: node for node in made for name in node.output}
        renamed: dict[str, str] = {}
        aliases: dict[str, str] = {}
        for old, array in self.values.items():
            new, producer = self.builder.name_of(array), body.producer(old)
            if new in writers and new not in renamed:
                renamed[new] = old
                if producer and self.has_replaced(producer) and producer.output_name() == old:
                    writers[new].name = producer.node.proto.name or writers[new].name
            elif old in body.output_names or new in self._inner_names:
                made.append(helper.make_node("Identity", [new], [old], self._namespace.names.new("Identity")))
            else:
                aliases[old] = new
        for old, new in aliases.items():
            while new in aliases:
                new = aliases[new]
            aliases[old] = renamed.get(new, new)
        return renamed, aliases

    def _inlined(self, owner: NodeProto, branch: GraphProto) -> list[NodeProto]:
        """A branch's nodes, under names that are free in the graph around it."""
        proto, names, uses = self._body.proto, self._namespace.names, self._namespace.uses
        renamed = {name: names.new(name) for name in sorted(names_defined(branch)) if name and uses[name] > 1}
        written, copies = {name for node in branch.node for name in node.output}, []
        for inner, outer in zip((output.name for output in branch.output), owner.output, strict=True):
            if outer and inner in written:
                written.remove(inner)
                renamed[inner] = outer
            elif outer:
                copies.append(helper.make_node("Identity", [inner], [outer]))
        nodes = [*branch.node, *copies]
        for node in nodes:
            node.name = names.new(node.name) if node.name and uses[node.name] > 1 else node.name
        rename_values(nodes[: len(branch.node)], renamed)
        rename_reads(copies, renamed)
        for tensor in (*branch.initializer, *(sparse.values for sparse in branch.sparse_initializer)):
            tensor.name = renamed.get(tensor.name, tensor.name)
        stored = [helper.make_node("Constant", [], [t.values.name], sparse_value=t) for t in branch.sparse_initializer]
        if isinstance(proto, GraphProto) and self._namespace.can_store:
            proto.initializer.extend(branch.initializer)
        else:
            stored += [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in branch.initializer]
        return [*stored, *nodes]
