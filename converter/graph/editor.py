"""Editor: passes read a model through its sites and ask for edits, which are then made together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, helper

from converter.change import Change
from converter.graph.builder import Array, Builder
from converter.graph.edits import Edits, Namespace
from converter.graph.formulas import Formulas, Reach
from converter.graph.functions import FunctionCopies
from converter.graph.names import Names
from converter.graph.splicing import delete_named, inherit, remove_unread
from shapeinf import infer
from shapeinf.collector import collector_paused
from shapeinf.graph.nodes import Address
from shapeinf.inference import Inference, infer_with
from shapeinf.sites import Body, Site


class CountedChange(NamedTuple):
    """A kind of edit that is made too often to list. The report gives it one line, with a count."""

    noun: str
    after: str
    reason: str


Reason: TypeAlias = Change | CountedChange | None
Pass: TypeAlias = Callable[["Editor"], object]
Infer: TypeAlias = Callable[[ModelProto, Path | None], Inference]


def infer_fully(model: ModelProto, folder: Path | None) -> Inference:
    return infer(model, folder=folder)


class Editor:
    """Edits a copy of a model. Sites show it as it was at the last commit.

    What inference finds holds only if the nodes before it ran, so a pass that lifts a requirement must commit
    before it uses what was inferred behind it.
    """

    def __init__(self, source: ModelProto, folder: Path | None = None, infer: Infer = infer_fully) -> None:
        self.model, self.folder, self._infer = deepcopy(source), folder, infer
        self.functions = FunctionCopies(self.model)
        self.changes: list[Change] = []
        self._counts: Counter[CountedChange] = Counter()
        self._edits: dict[Body, Edits] = {}
        self._namespaces: dict[Body, Namespace] = {}
        self._is_changed = False
        self.edit_count = 0
        """How many edits were asked for so far."""

    @classmethod
    def in_place(cls, inference: Inference, folder: Path | None) -> Editor:
        """Edits the very model that was inferred, and starts from what is known of it."""
        editor = cls(ModelProto(), folder)
        editor.model, editor.functions, editor.inference = inference.model, FunctionCopies(inference.model), inference
        return editor

    # Reading.

    @cached_property
    def inference(self) -> Inference:
        return self._infer(self.model, self.folder)

    def sites(self, *operators: str) -> Iterable[Site]:
        """Those that no edit has replaced yet."""
        return (site for site in self.inference.sites(*operators) if not self.has_replaced(site))

    def for_any_feed(self, site: Site) -> Site:
        """The same node, as it is if inputs can be empty and defaults replaced. For reading only."""
        return site if self.inference.any_feed else self._sites_for_any_feed[site.node.address]

    def has_replaced(self, site: Site) -> bool:
        return site.body in self._edits and self._edits[site.body].has_replaced(site)

    def has_made(self, change: CountedChange) -> bool:
        return self._counts[change] > 0

    # Building.

    def builder(self, body: Body) -> Builder[Array]:
        """Each of its nodes goes before the first node that reads it. Those that nothing reads are left out."""
        return self._edits_of(body).builder

    def use_builder(self, body: Body, builder: Builder[Any]) -> None:
        """Have a builder that knows more, such as a lowering's, write this body's nodes until the next commit."""
        self._edits_of(body).builder = builder

    def formulas(self, site: Site) -> Formulas:
        """Turns sizes into nodes, from the tensors that exist before a site."""
        return Formulas(self.builder(site.body), partial(self._reach.carriers, site))

    def input(self, site: Site, position: int = 0) -> Array:
        return self.value(site.body, site.input_name(position))

    def value(self, body: Body, name: str) -> Array:
        tensor = body.tensor(name)
        return self.builder(body).named(name, tensor.dtype if tensor else 0)

    def names(self, body: Body) -> Names:
        return self._namespace_of(body).names

    def namer(self, body: Body) -> Callable[[str], str]:
        return self._namespace_of(body).new_name

    # Editing.

    def replace(self, site: Site, outputs: Sequence[Array], why: Reason) -> None:
        edits = self._edits_of(site.body, why)
        edits.nodes[site.node.index] = ()
        edits.values |= {name: array for name, array in zip(site.node.proto.output, outputs, strict=True) if name}

    def replace_by_nodes(self, site: Site, nodes: Sequence[NodeProto], why: Reason) -> None:
        """The nodes must write the site's outputs."""
        inherit(site.node.proto, nodes)
        self._edits_of(site.body, why).nodes[site.node.index] = nodes

    def set_input(self, site: Site, position: int, value: Array, why: Reason) -> None:
        """Change what this one node reads. Others that share the old value keep it."""
        self._edits_of(site.body, why).inputs[site.node.index, position] = value

    def redirect(self, body: Body, name: str, value: Array, why: Reason) -> None:
        """Make the nodes that read a value read another, which may be computed from it."""
        self._edits_of(body, why).redirected[name] = value
        self._namespace_of(body).suspects.add(name)

    def follow(self, site: Site, position: int, through: Callable[[Array], Array], why: Reason) -> None:
        """Put nodes after one of a site's outputs. They take over its name, and so its readers."""
        edits, name, tensor = self._edits_of(site.body, why), site.output_name(position), site.output(position)
        edits.outputs[site.node.index, position] = inner = self.names(site.body).new(name)
        edits.values[name] = through(edits.builder.named(inner, tensor.dtype if tensor else 0))

    def wrap_output(self, body: Body, name: str, through: Callable[[Array], Array], why: Reason) -> None:
        """Put nodes before one of a body's outputs. The nodes that read it too keep the old value."""
        site = body.producer(name)
        assert site is not None

        def wrapped(inner: Array) -> Array:
            self.redirect(body, name, inner, None)
            return through(inner)

        self.follow(site, list(site.node.proto.output).index(name), wrapped, why)

    def inline(self, site: Site, branch: str, why: Reason) -> None:
        """Put the nodes of one of an If's branches in its place."""
        graph = site.bodies[branch].proto
        assert isinstance(graph, GraphProto)
        self._edits_of(site.body, why).inlined[site.node.index] = graph

    def replace_subgraph(self, body: Body, graph: GraphProto, why: Reason) -> None:
        """This overrules every other edit in the subgraph."""
        self._edits_of(body, why).replacement = graph

    def set_attribute(self, site: Site, name: str, value: Any, why: Reason = None) -> None:
        """None removes it. Unlike an edit of the graph, this does not wait for the commit."""
        delete_named(site.node.proto.attribute, {name})
        if value is not None:
            site.node.proto.attribute.append(helper.make_attribute(name, value))
        self.note(why)

    def declare_dim(self, input_name: str, axis: int, dim: str) -> None:
        """Make an axis of one of the model's inputs dynamic, under this name."""
        for declared in self.model.graph.input:
            if declared.name == input_name:
                declared.type.tensor_type.shape.dim[axis].dim_param = dim
        self.note(None)

    def note(self, why: Reason, count: int = 1) -> None:
        """Report an edit that a pass made to `model` itself, such as to a declared type."""
        self._is_changed |= count > 0
        self.edit_count += count
        if isinstance(why, Change):
            self.changes.append(why)
        elif why is not None:
            self._counts[why] += count

    def commit(self) -> bool:
        """Make the edits, and remove what only fed the replaced nodes. Returns whether anything changed."""
        if is_changed := self._is_changed:
            for body in self.inference.graph.walk() if self._edits else ():  # a branch before the If that it replaces
                if body in self._edits:
                    self._edits[body].carry_out()
            for namespace in self._namespaces.values():
                if namespace.suspects:
                    remove_unread(namespace.proto, namespace.suspects)
            self.infer_with(self._infer)
        return is_changed

    def infer_with(self, infer: Infer) -> None:
        """Drop what was inferred, and any edit that waits. The next pass that asks gets this inference."""
        self._infer, self._edits, self._namespaces, self._is_changed = infer, {}, {}, False
        for name in ("inference", "_reach", "_sites_for_any_feed"):
            vars(self).pop(name, None)

    def run(self, *passes: Pass) -> bool:
        """Apply each pass to what the one before left. Returns whether any changed the model."""
        is_changed = False
        for edit in passes:
            with collector_paused():
                edit(self)
                is_changed |= self.commit()
        return is_changed

    def finish(self, dropped: Iterable[FunctionProto] = ()) -> tuple[ModelProto, list[Change]]:
        self.commit()
        self.functions.merge(dropped)
        counted = [
            Change(None, f"{count} {noun}{'s' * (count > 1)}", after, reason)
            for (noun, after, reason), count in self._counts.items()
            if count
        ]
        return self.model, [*self.changes, *counted]

    @cached_property
    def _reach(self) -> Reach:
        return Reach()

    @cached_property
    def _sites_for_any_feed(self) -> dict[Address, Site]:
        inference = infer_with(self.model, None, {}, {}, {}, self.folder, any_feed=True)
        return {site.node.address: site for site in inference.sites()}

    def _edits_of(self, body: Body, *whys: Reason) -> Edits:
        for why in whys:
            self.note(why)
        if body not in self._edits:
            self._edits[body] = Edits(body, self._namespace_of(body))
        return self._edits[body]

    def _namespace_of(self, body: Body) -> Namespace:
        while body.outer is not None:
            body = body.outer
        if body not in self._namespaces:
            self._namespaces[body] = Namespace(body.proto, can_store=self.model.ir_version >= 4)
        return self._namespaces[body]


def apply(source: ModelProto, passes: Sequence[Pass], folder: Path | None = None) -> tuple[ModelProto, list[Change]]:
    editor = Editor(source, folder)
    editor.run(*passes)
    return editor.finish()
