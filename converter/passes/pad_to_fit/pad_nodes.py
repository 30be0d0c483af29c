"""The nodes that pad a tensor at the ends of its axes, by amounts that may pass their lengths."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from converter.errors import InvalidCallError
from converter.graph.formulas import Formulas
from converter.passes.pad_to_fit.padded_sizes import never
from converter.sampling.calls import Pad
from converter.sampling.lowering import build
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.modes import PadMode
from converter.sampling.operands import Computed, Integer, Operand
from converter.target import Form
from shapeinf.dims.expr import Size, Source, Symbol
from shapeinf.dims.logic import at_most, less

_NOT_NEGATIVE = Symbol("amount", 0, Source.UNKNOWN, 0).expr
"""All that the lowering has to know of an amount. Bounds do not always show it from the formula."""


class _PadInAnyLayout(Pad):
    def _validate_layout(self, count: int, rank: int) -> None:
        """PyTorch wants the channels first. The lowering does not."""


def pad_ends(
    builder: SamplingBuilder, formulas: Formulas, x: Operand, lengths: Mapping[int, Size], mode: PadMode, fill: float
) -> SamplingArray:
    if x.dtype.kind in "iub" and not float(fill).is_integer():
        raise InvalidCallError(f"the fill {fill} does not fit in input '{x.name}', which holds {x.dtype}")
    amounts = {axis: length - x.shape[axis] for axis, length in lengths.items()}
    if any(_can_run_out(mode, x.shape[axis], amount) for axis, amount in amounts.items()):
        return _continued(builder, formulas, x, amounts, mode)
    pad: list[Integer] = []
    for axis in reversed(range(min(amounts), x.rank)):
        amount = builder.as_operand(formulas.of(amounts[axis]), (1,)) if axis in amounts else None
        pad += [0, Computed(amount, 0, _NOT_NEGATIVE) if amount else 0]
    return build(builder, _PadInAnyLayout(x, tuple(pad), mode, fill), native=False)


def _can_run_out(mode: PadMode, length: Size, amount: Size) -> bool:
    """A Pad reflects or wraps only once."""
    if mode is PadMode.REFLECT:
        return not never(at_most(length, amount))
    return mode is PadMode.CIRCULAR and not never(less(length, amount))


def _continued(
    builder: SamplingBuilder, formulas: Formulas, operand: Operand, amounts: Mapping[int, Size], mode: PadMode
) -> SamplingArray:
    """Reflects or wraps as often as it takes, as numpy.pad does. Only the new part is gathered."""
    x = builder.operand(operand)
    if x.dtype == np.uint8 and not builder.may_write(Form.INNER_BYTES):
        x = x.to(np.float32)
    for axis, amount in amounts.items():
        length = builder.length(operand, axis)
        place, last = builder.positions(formulas.of(amount).take(0), np.int64) + length, length - 1
        if mode is PadMode.REFLECT:
            turn = last.maximum(1)
            place = turn - abs(place % (turn * 2) - turn)
        else:
            place = place % length
        x = builder.op("Concat", x, x.take(place.clip(0, last), axis), axis=axis)
    return x.to(operand.dtype)
