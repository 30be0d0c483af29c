"""What tracing takes for granted about sizes. PyTorch calls that a guard, and its exporter drops them."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy
from torch.export import ExportedProgram
from torch.export.exported_program import _get_shape_env
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from onnxfit.pytorch.lines import Line, first_of_user, is_users, module_of, traced_line
from onnxfit.pytorch.patches import stack, watching_sizes

_SYMBOLIC_NUMBERS = ("torch", "torch.fx.experimental.sym_node", "torch.fx.experimental.symbolic_shapes", __name__)
_DYNAMO = ("torch._dynamo.variables", "torch._dynamo.symbolic_convert")


class Guard(NamedTuple):
    expr: Any
    """A sympy condition on PyTorch's symbols."""
    line: Line | None


class Replacement(NamedTuple):
    """Tracing found that a dynamic dim equals something else, and went on with that."""

    axis: int
    size: Any
    line: Line | None


@dataclass
class GuardLog:
    """PyTorch's own list has no lines, and mixes the module's branches with its operators' checks of strides."""

    is_of_program: bool = False
    """A program's guards show only as it checks them, mixed with its declared ranges. A module's are seen arising."""
    _guards: dict[ShapeEnv, dict[Any, Line | None]] = field(default_factory=dict)
    replacements: list[Replacement] = field(default_factory=list)
    """From every attempt at tracing: the exporter starts over when a dim turns out to be fixed."""

    def guards(self, traced: ExportedProgram) -> list[Guard]:
        shapes = _shape_env(traced)
        return [Guard(shapes.replace(expr), line) for expr, line in self._guards.get(shapes, {}).items()]

    def recording(self) -> AbstractContextManager[None]:
        return watching_sizes(self._watch_guard, self._watch_learning, __file__)

    def _watch_guard(self, decide: Callable[..., Any]) -> Callable[..., Any]:
        def watched(node: Any, *args: Any) -> Any:
            expr, result = node.expr, decide(node, *args)
            is_branch = isinstance(result, bool)
            if (
                expr.free_symbols
                and not ShapeEnv._suppress_guards_tls()
                and (not is_branch or _is_users_branch(self.is_of_program))
            ):
                holds = (expr if result else sympy.Not(expr)) if is_branch else sympy.Eq(expr, result)
                self._guards.setdefault(node.shape_env, {}).setdefault(holds, traced_line(stack()))
            return result

        return watched

    def _watch_learning(self, learn: Callable[..., None]) -> Callable[..., None]:
        def watched(shapes: ShapeEnv, guard: Any) -> None:
            free = [symbol for symbol in guard.free_symbols if _replacement(shapes, symbol) is None]
            learn(shapes, guard)
            self.replacements += [
                Replacement(source.idx, size, traced_line(stack()))
                for symbol in free
                if (size := _replacement(shapes, symbol)) is not None
                for source in shapes.var_to_sources.get(symbol, ())
                if hasattr(source, "idx")
            ]

        return watched


def _replacement(shapes: ShapeEnv, symbol: Any) -> Any:
    sizes = shapes.var_to_range.get(symbol)
    return sizes.lower if sizes is not None and sizes.is_singleton() else shapes.replacements.get(symbol)


def _is_users_branch(is_of_program: bool) -> bool:
    """Where an operator asks, its ONNX nodes ask again when they run."""
    asker = next(frame for frame in stack() if module_of(frame) not in _SYMBOLIC_NUMBERS)
    checks_saved_guards = is_of_program and (asker.f_code.co_filename, asker.f_code.co_name) == ("<string>", "_")
    return is_users(asker) or checks_saved_guards or module_of(asker).startswith(_DYNAMO)


def guards_of_program(traced: ExportedProgram, log: GuardLog) -> list[Guard]:
    """A program checks its guards as it is decomposed. Nothing says who made them, so routine ones are left out."""
    guards = [guard for guard in log.guards(traced) if not _is_routine(guard.expr)]
    lines = {
        guard.expr: first_of_user([Line(frame.filename, frame.lineno or 0)])
        for guard in (_shape_env(traced).guards if guards else ())
        if isinstance(frame := guard.sloc.framework_loc, traceback.FrameSummary)
    }
    return [Guard(expr, lines.get(expr) or line) for expr, line in guards]


def _is_routine(expr: Any) -> bool:
    """That a size is not 0, 1 or the end of an open slice, or that a dim is within its range."""
    if isinstance(expr, sympy.And | sympy.Or):
        return any(map(_is_routine, expr.args))
    if any(abs(number) >= 2**31 for number in expr.atoms(sympy.Integer)):
        return True
    if isinstance(expr, sympy.Ne):
        return expr.rhs in (0, 1) and "Mod" not in type(expr.lhs).__name__
    if not hasattr(expr, "lts"):
        return False
    is_range = all(side.is_Atom for side in expr.args) and len(expr.free_symbols) == 1
    return is_range or expr.lts in (0, 1, 2)


def _shape_env(traced: ExportedProgram) -> Any:
    return _get_shape_env(traced.graph_module)  # type: ignore[no-untyped-call]
