"""`simplify` and `pin`: the order of their passes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto, NodeProto

from converter.change import Change
from converter.graph.editor import Editor
from converter.passes.drop_invalid_branches import drop_invalid_branches
from converter.passes.fix_reshape_targets import fix_reshape_targets
from converter.passes.fold_constants import fold_constants
from converter.passes.fold_sizes import fold_sizes
from converter.passes.guard_shapes import guard_shapes
from converter.passes.inline_branches import inline_branches, is_decided_by_sizes
from converter.passes.merge_equal import merge_equal
from converter.passes.output_identities import drop_output_identities
from converter.passes.remove_dead import DEAD, remove_dead
from converter.passes.store_constants import store_constants, unlist_weights
from converter.passes.write_shapes import write_shapes
from shapeinf import Context
from shapeinf.dims.forms import Truth
from shapeinf.inference import Inference, infer_with, registered_output
from shapeinf.input_names import Shapes
from shapeinf.values import Shape, Tensor

_MAX_ROUNDS = 10


@dataclass(frozen=True)
class Pins:
    shapes: Shapes = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)

    def infer(self, model: ModelProto, folder: Path | None, checks: Collection[str] = ()) -> Inference:
        """What holds for anything that can be fed. Nothing is learned from the nodes that write `checks`."""

        def rule_for(node: NodeProto) -> Callable[[Context], Tensor] | None:
            return _opaque_output if any(name in checks for name in node.output) else None

        return infer_with(model, rule_for if checks else None, self.shapes, self.dims, {}, folder, any_feed=True)


class Simplified(NamedTuple):
    model: ModelProto
    changes: list[Change]
    may_accept_more: bool
    """Whether a requirement may have gone with the nodes that made it."""


def simplify_model(source: ModelProto, folder: Path | None, pins: Pins, checks: Collection[str] = ()) -> Simplified:
    """`checks` are the outputs of nodes that must go on refusing sizes, even if only their shapes are read."""
    editor = Editor(source, folder, partial(pins.infer, checks=checks))
    # Dead nodes go before anything is inferred: what they require would be taken for granted.
    editor.run(partial(unlist_weights, kept=pins.shapes), remove_dead)
    required = _open_requirements(editor.inference)
    for _ in range(_MAX_ROUNDS):
        if not editor.run(inline_branches, drop_invalid_branches, _fold_what_is_constant, fold_sizes, merge_equal):
            break
    is_lifted = not required <= _open_requirements(editor.inference)
    editor.run(guard_shapes, drop_output_identities, store_constants)
    if pins.shapes or pins.dims:
        editor.run(write_shapes)
    return Simplified(*editor.finish(editor.functions.uncalled), is_lifted or editor.has_made(DEAD))


def pin_model(source: ModelProto, folder: Path | None, pins: Pins, checks: Collection[str] = ()) -> Simplified:
    """With nothing to pin, this stores the inferred shapes."""
    editor = Editor(source, folder, partial(pins.infer, checks=checks))
    required = _open_requirements(editor.inference)
    if pins.shapes or pins.dims:
        # onnxruntime's optimiser inlines an If that fixed sizes decide, and can break the graph as it does.
        editor.run(partial(inline_branches, is_wanted=is_decided_by_sizes))
    editor.run(drop_invalid_branches)
    is_lifted = not required <= _open_requirements(editor.inference)
    editor.run(guard_shapes, write_shapes)
    return Simplified(*editor.finish(), is_lifted)


def _opaque_output(ctx: Context) -> Tensor:
    output = registered_output(replace(ctx, trail=ctx.trail.branch(True)))
    ctx.leave_unchecked("it stays for the sizes that it refuses")
    return Tensor(None if output.known_shape is None else Shape(ctx.unknown_dim() for _ in output.shape), output.dtype)


def _fold_what_is_constant(editor: Editor) -> None:
    """These two edit different nodes, so they can share one inference."""
    fold_constants(editor)
    fix_reshape_targets(editor)


def _open_requirements(inference: Inference) -> set[Truth]:
    return {requirement.condition for requirement in inference.trail.requirements} - {True}
