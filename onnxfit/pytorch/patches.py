"""Every change that an export makes to PyTorch and onnxscript. None outlasts the export.

`require_pytorch` checks that the private names exist before this module is imported.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import FrameType
from typing import Any, TypeAlias
from unittest.mock import patch

import onnx_ir as ir
from onnxscript import optimizer, rewriter
from onnxscript.optimizer._constant_folding import registry as shortcuts
from onnxscript.rewriter._matcher import SimplePatternMatcher
from onnxscript.rewriter.pattern import Constant
from torch._decomp import decomposition_table
from torch.fx.experimental import symbolic_shapes
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.onnx import ONNXProgram

Function: TypeAlias = Callable[..., Any]
Wrapper: TypeAlias = Callable[[Function], Function]

_INIT_PROGRAM = ONNXProgram.__init__


def stack() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def decomposing(decompositions: Mapping[Any, Function]) -> AbstractContextManager[Any]:
    return patch.dict(decomposition_table, decompositions)


@contextmanager
def watching_sizes(deciding: Wrapper, learning: Wrapper, watcher_file: str) -> Iterator[None]:
    """Wraps the methods that decide a question about a size, and the one that learns from the answer."""
    methods = ("guard_bool", "expect_true", "guard_int", "guard_float")
    watched: dict[str, Any] = {name: deciding(getattr(SymNode, name)) for name in methods}
    # PyTorch too looks for the user's frame, to quote it and to tell an `assert` from a branch.
    passed_over = symbolic_shapes.uninteresting_files() | {watcher_file}
    with (
        patch.object(symbolic_shapes, "uninteresting_files", lambda: passed_over),
        patch.multiple(SymNode, **watched),
        patch.object(ShapeEnv, "_maybe_guard_rel", learning(ShapeEnv._maybe_guard_rel)),
    ):
        yield


def wrapping_optimiser(wrapper: Wrapper) -> AbstractContextManager[Any]:
    return patch.object(ONNXProgram, "optimize", wrapper(ONNXProgram.optimize))


@contextmanager
def restricting_optimiser(
    dropped_rules: Collection[object], dropped_shortcuts: Collection[str], should_fold: Callable[[ir.Node], bool | None]
) -> Iterator[None]:
    """The rules that remain match a number only if it is equal."""
    match = SimplePatternMatcher._match_constant

    def match_exactly(matcher: SimplePatternMatcher, wanted: Constant, value: ir.Value) -> bool:
        return match(matcher, Constant(wanted.value, rel_tol=0, abs_tol=0), value)

    rules = tuple(rule for rule in rewriter._DEFAULT_REWRITE_RULES if rule not in dropped_rules)
    with (
        patch.object(SimplePatternMatcher, "_match_constant", match_exactly),
        patch.object(rewriter, "_DEFAULT_REWRITE_RULES", rules),
        patch.dict(shortcuts.op_evaluators, {("", op_type): [] for op_type in dropped_shortcuts}),
        patch.object(optimizer, "optimize_ir", partial(optimizer.optimize_ir, should_fold=should_fold)),
    ):
        yield


def make_running_export_return(kind: type[ONNXProgram]) -> None:
    """For a call of `torch.onnx.export` that the user made, so that no `with` block can surround it.

    The patch removes itself at the next program. If the call fails first, that is another call's, and is left as it is.
    """
    export = next((frame for frame in stack() if frame.f_globals.get("__name__") == "torch.onnx"), None)

    def init_once(program: ONNXProgram, *args: Any, **kwargs: Any) -> None:
        ONNXProgram.__init__ = _INIT_PROGRAM  # type: ignore[method-assign]
        _INIT_PROGRAM(program, *args, **kwargs)
        if export in stack():
            program.__class__ = kind

    if export is not None:
        ONNXProgram.__init__ = init_once  # type: ignore[method-assign, assignment]
