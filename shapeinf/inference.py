"""`infer`: the shapes of a model's tensors, and what its nodes need of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from onnx import ModelProto

import shapeinf.rules  # noqa: F401  (registers the built-in rules)
from shapeinf.collector import collector_paused
from shapeinf.dims.forms import Truth
from shapeinf.engine.context import Context
from shapeinf.engine.inputs import Inputs, add_optional_inputs, read_inputs
from shapeinf.engine.registry import find_rule
from shapeinf.engine.state import Scope, Symbols, Trail, Unpadded, Workspace
from shapeinf.engine.walk import ExtraRules, Fallback, Walker
from shapeinf.errors import MalformedModelError
from shapeinf.gaps import Gap
from shapeinf.graph.nodes import Node, opset_versions
from shapeinf.input_names import Shapes
from shapeinf.pairs import DimensionHandlePair
from shapeinf.sites import Body, Site
from shapeinf.values import Shape, Tensor


@dataclass(frozen=True)
class Inference:
    """The result of `infer`. `shapes` and `pairs` are public; the fields serve the rest of onnxfit."""

    model: ModelProto
    inputs: Inputs
    scope: Scope
    trail: Trail
    unpadded: Mapping[str, Unpadded]
    """The inputs that were taken to have no padding."""
    any_feed: bool = False
    """Whether it also holds for empty inputs, and for values in place of stored defaults."""

    @property
    def shapes(self) -> dict[str, Shape | None]:
        """The shape of each value of the main graph; None if its rank is unknown or it is not a tensor."""
        return {
            name: value.known_shape if isinstance(value, Tensor) else None for name, value in self.scope.values.items()
        }

    @property
    def pairs(self) -> list[DimensionHandlePair]:
        """What the nodes need of their dims, in the order in which they run."""
        return [each for each in self.trail.requirements if isinstance(each, DimensionHandlePair)]

    def holds(self, truth: Truth) -> bool:
        """Whether something is known to be true of every run that succeeds."""
        return self.trail.facts.decide(truth) is True

    def is_proved(self, site: Site) -> bool:
        """Whether a node runs whenever those before it did. One that does not is what imposes a condition."""
        return site.node not in self._demanding

    @cached_property
    def _demanding(self) -> set[Node]:
        open_ones = (requirement for requirement in self.trail.requirements if requirement.claim is not True)
        return {requirement.node for requirement in open_ones} | {gap.node for gap in self.trail.gaps if gap.node}

    @cached_property
    def graph(self) -> Body:
        return Body(self.scope)

    def sites(self, *operators: str) -> list[Site]:
        """The nodes of some operators, or of all, at any depth. A call of a function is left out for its body."""
        return [site for site in self._sites if site.node.operator in operators] if operators else self._sites

    @cached_property
    def _sites(self) -> list[Site]:
        if not self.graph.children:
            return self.graph.sites
        return [site for site in self.graph.nested_sites() if not site.is_function_call]


def infer(
    model: ModelProto,
    *,
    shapes: Shapes | None = None,
    dims: Mapping[str, int] | None = None,
    values: Mapping[str, Any] | None = None,
    folder: str | PathLike[str] | None = None,
) -> Inference:
    """Work out every tensor's shape from the model's inputs and constants. The model is not changed.

    `shapes`, `dims` and `values` pin inputs' shapes, named dims and small inputs' values.
    `folder` is where small constants kept in external data are looked for.
    """
    return infer_with(model, None, shapes or {}, dims or {}, values or {}, None if folder is None else Path(folder))


@collector_paused()
def infer_with(
    model: ModelProto,
    extra_rules: ExtraRules | None,
    shapes: Shapes,
    dims: Mapping[str, int],
    values: Mapping[str, Any],
    folder: Path | None,
    given: Truth = True,
    fills: Sequence[int] = (1, 0),
    fallback: Fallback | None = None,
    any_feed: bool = False,
) -> Inference:
    """`infer`, with rules for this one call that come before the registered ones, and with something taken as given.

    With `any_feed`, the result also holds if an input is empty, or is fed in place of its stored default.
    """
    opsets = opset_versions(model.opset_import)
    if "" not in opsets and any(not node.domain for node in model.graph.node):
        raise MalformedModelError("the model does not say which opset it uses")
    workspace = Workspace(Symbols(least_dim=0 if any_feed else 1), folder, fills=fills)
    inputs = read_inputs(model.graph, workspace.symbols, shapes, dims, values)
    if any_feed:
        add_optional_inputs(inputs, model, workspace.symbols)
    scope, trail = Scope(model.graph, opsets, values=dict(inputs.values)), Trail()
    trail.facts.assume(given)
    for name, value in inputs.values.items():
        if isinstance(value, Tensor) and value.dtype and value.known_shape is None:
            trail.gaps.append(Gap(None, f"input '{name}' does not declare its rank"))
    Walker(model, workspace, extra_rules, fallback).graph(model.graph, scope, trail)
    return Inference(model, inputs, scope, trail, workspace.unpadded, any_feed)


def registered_output(ctx: Context) -> Tensor:
    """For an extra rule: what the registered one makes of a standard node."""
    site = Site.during(ctx)
    rule = find_rule(site.domain, site.op_type, site.opset)
    output = rule(ctx, site.schema.defaults)[0] if rule and site.schema else None
    return output if isinstance(output, Tensor) else Tensor(output if isinstance(output, Shape) else None)
