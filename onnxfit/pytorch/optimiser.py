"""The exporter's optimiser, without the parts that change values."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import onnx_ir as ir
from onnxscript.rewriter.rules import common as rules
from torch.onnx import ONNXProgram

from converter.change import Change
from onnxfit.pytorch.patches import make_running_export_return, restricting_optimiser, wrapping_optimiser
from onnxfit.pytorch.quiet import cause_of

_WRONG_RULES = (
    # These take ranges for overlapping, and give two pairs of bounds on one tensor the same names.
    rules.successive_clip_rule,
    rules.successive_clip_relu_rule,
    rules.successive_relu_clip_rule,
    rules.min_min_rule,
    rules.max_max_rule,
    rules.min_max_rule,
    rules.max_min_rule,
    # These drop the reshapes around a product without looking at what they do.
    rules.one_reshape_matmul_reshape_rule,
    rules.two_reshapes_matmul_reshape_rule,
    rules.no_op_static_scatter_nd_rule,  # overwrites where it should accumulate
    rules.slice_split_rule,  # gives the odd element to the other half
)
_WRONG_SHORTCUTS = ("Abs",)  # takes any sum of sizes for positive

# Folding runs onnx's reference kernels. These are plain numpy; those that sample, pool or draw lots differ.
_FOLDABLE = frozenset(
    """
    Abs Add And ArgMax ArgMin BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Clip Concat Cos
    CumSum Div Equal Exp Expand EyeLike Flatten Floor Gather GatherElements GatherND Greater GreaterOrEqual Identity
    IsInf IsNaN Less LessOrEqual Log MatMul Max Min Mod Mul Neg NonZero Not Or Pad Pow Range Reciprocal ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Round ScatterND Shape Sigmoid Sign Sin Size Slice Split Sqrt
    Squeeze Sub Tanh Tile Transpose Trilu Unsqueeze Where Xor
    """.split()  # noqa: SIM905
)


def _exactly() -> AbstractContextManager[None]:
    return restricting_optimiser(_WRONG_RULES, _WRONG_SHORTCUTS, _should_fold)


def _should_fold(node: ir.Node) -> bool | None:
    """None leaves it to the optimiser's limits on size."""
    return None if node.op_type in _FOLDABLE else False


def exact_optimiser(changes: list[Change]) -> AbstractContextManager[Any]:
    """For the exports in a `with` block. A crash leaves the model as it was, and is added to `changes`."""

    def optimize_or_leave(optimize: Callable[[ONNXProgram], None], program: ONNXProgram) -> None:
        intact = program.model.clone()  # the optimiser edits in place; the weights are shared
        try:
            with _exactly():
                optimize(program)
        except Exception as error:  # its faults are of any type
            program.model = intact
            note = f"it crashed ({cause_of(error)}), so the model is larger; `onnxfit simplify` does much of its work"
            changes.append(
                Change(None, "the exporter's optimiser", "left out", "the model is correct without it", (note,))
            )

    return wrapping_optimiser(lambda optimize: lambda program: optimize_or_leave(optimize, program))


class ExactProgram(ONNXProgram):
    def optimize(self) -> None:
        with _exactly():
            super().optimize()


def optimise_running_export_exactly() -> None:
    make_running_export_return(ExactProgram)


class ExactTable(dict[Any, Callable[..., Any]]):
    """A translation table that gives the exact optimiser to the export that reads it."""

    def items(self) -> Any:
        optimise_running_export_exactly()
        return super().items()

    def copy(self) -> ExactTable:
        return ExactTable(self)

    def __or__(self, other: Any) -> Any:
        return ExactTable({**self, **other})

    def __ror__(self, other: Any) -> Any:
        return ExactTable({**other, **self})
