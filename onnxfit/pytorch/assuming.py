"""What tracing assumed, as conditions on the exported model's inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind

from onnxfit.analysis.analysis import Analysis
from onnxfit.assumptions import Assumption, input_dims
from onnxfit.pytorch.formulas import formula_of
from onnxfit.pytorch.guards import Guard, Replacement
from onnxfit.pytorch.lines import Line
from shapeinf.dims.arithmetic import floor_divide
from shapeinf.dims.expr import Size, Source, Symbol, symbols_of
from shapeinf.dims.forms import Comparison, Truth
from shapeinf.dims.logic import all_of, conjuncts, equal


@dataclass(frozen=True)
class Assumed:
    assumptions: list[Assumption]
    """In the order in which tracing made them."""
    integers: dict[Symbol, str]
    """The symbols that stand for integer arguments, with their inputs."""

    def is_on_dims(self, assumption: Assumption) -> bool:
        return symbols_of(assumption.truth).isdisjoint(self.integers)


def assumed_by(
    analysis: Analysis, traced: ExportedProgram, guards: Sequence[Guard], replacements: Sequence[Replacement]
) -> Assumed:
    symbols = _Symbols(analysis, traced)
    lines: dict[Truth, Line | None] = {}
    for truth, line in (*symbols.truths(guards), *symbols.ties(replacements)):
        if truth is not True:
            lines.setdefault(truth, line)
    # Of `height >= 9` and `height >= 121`, the first says nothing more.
    limits = conjuncts(all_of(truth for truth in lines if isinstance(truth, Comparison)))
    assumptions = [
        Assumption(truth, source=line.source if line else None, code=line.code if line else None)
        for truth, line in lines.items()
        if truth in limits or not isinstance(truth, Comparison)
    ]
    return Assumed(assumptions, symbols.integers)


class _Symbols:
    """What PyTorch's symbols stand for."""

    def __init__(self, analysis: Analysis, traced: ExportedProgram) -> None:
        specs = [spec.arg for spec in traced.graph_signature.input_specs if spec.kind is InputKind.USER_INPUT]
        examples = {node.name: node.meta.get("val") for node in traced.graph.find_nodes(op="placeholder")}
        fed = [examples[spec.name] for spec in specs if not isinstance(spec, ConstantArgument)]
        dims = input_dims(analysis.inference)
        self.integers: dict[Symbol, str] = {}
        self._sizes: dict[Any, Size] = {}
        self._traced_at: dict[Any, Truth] = {}
        self._axes: list[tuple[int, Size, Any]] = []
        for declared, example in zip(analysis.model.proto.graph.input, fed, strict=False):
            if isinstance(example, torch.SymInt):
                symbol = Symbol(declared.name, len(dims) + len(self.integers), Source.INPUT, -math.inf)
                self.integers[symbol] = declared.name
                self._define(example, symbol.expr)
            for axis, dim in enumerate(getattr(example, "shape", ())):
                if isinstance(dim, torch.SymInt):
                    self._axes.append((axis, dims[declared.name, axis], dim.node.expr))
                    self._define(dim, dims[declared.name, axis])

    def _define(self, number: torch.SymInt, size: Size) -> None:
        """A declared dim is derived from one symbol, and linearly."""
        offset, term = number.node.expr.as_coeff_Add()
        factor, symbol = term.as_coeff_Mul()
        if symbol.is_Symbol and symbol not in self._sizes:
            self._sizes[symbol] = floor_divide(size - int(offset), int(factor))
            self._traced_at[symbol] = equal(size, number.node.hint)

    def truths(self, guards: Sequence[Guard]) -> Iterator[tuple[Truth, Line | None]]:
        for expr, line in guards:
            # A guard on a length that data decides comes from torch._check, and is the user's own promise.
            if expr.free_symbols <= self._sizes.keys():
                truth = formula_of(expr, self._sizes)
                # One that has no formula is known to hold only at the traced size.
                yield all_of(map(self._traced_at.__getitem__, expr.free_symbols)) if truth is None else truth, line

    def ties(self, replacements: Sequence[Replacement]) -> Iterator[tuple[Truth, Line | None]]:
        """Once tracing finds a dim equal to something, it goes on with that, and the guard reads as true."""
        for axis, size, expr in self._axes:
            ties = [tie for tie in replacements if tie.line and not tie.size.is_number]
            tie = next((tie for tie in ties if tie.size == expr), next((tie for tie in ties if tie.axis == axis), None))
            if tie and (traced_size := formula_of(expr, self._sizes)) is not None:
                yield equal(size, traced_size), tie.line
