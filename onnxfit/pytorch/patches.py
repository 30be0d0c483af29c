"""Every change that an export makes to PyTorch, onnxscript and torchvision. None outlasts the export.

`require_pytorch` checks that the private names exist before this module is imported.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import FrameType, FunctionType
from typing import Any, TypeAlias
from unittest.mock import patch

import onnx_ir as ir
from onnxscript import optimizer, rewriter
from onnxscript.optimizer._constant_folding import registry as shortcuts
from onnxscript.rewriter._matcher import SimplePatternMatcher
from onnxscript.rewriter.pattern import Constant
from torch._decomp import decomposition_table
from torch._export.non_strict_utils import _NonStrictTorchFunctionHandler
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


def redirecting(redirect: Callable[..., Function]) -> AbstractContextManager[Any]:
    """`redirect` is given each torch function that traced code calls, and its arguments, and says what to run."""
    override: Function = _NonStrictTorchFunctionHandler._override

    def redirected(handler: Any, function: Function, args: Any, kwargs: Any) -> Any:
        return override(handler, redirect(function, *args, *kwargs.values()), args, kwargs)

    return patch.object(_NonStrictTorchFunctionHandler, "_override", redirected)


@contextmanager
def standing_in(function: Function, stand_in: Function) -> Iterator[None]:
    """Swaps the function's code, so that those who imported or registered it earlier call the stand-in too."""

    def call(*args: Any, _stand_in: Function, **kwargs: Any) -> Any:
        return _stand_in(*args, **kwargs)

    code, defaults = function.__code__, function.__kwdefaults__
    function.__kwdefaults__ = {"_stand_in": partial(stand_in, with_globals(function))}
    function.__code__ = call.__code__
    try:
        yield
    finally:
        function.__code__, function.__kwdefaults__ = code, defaults


def with_globals(function: Function, **names: Any) -> Function:
    """A copy of the function, in which those names have other meanings."""
    copy = FunctionType(function.__code__, function.__globals__ | names, None, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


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
        if any(frame is export for frame in stack()):
            program.__class__ = kind

    if export is not None:
        ONNXProgram.__init__ = init_once  # type: ignore[method-assign, assignment]
