"""The builder that lowerings write with: it also knows what the opset offers and the target mishandles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from converter.errors import InvalidCallError
from converter.graph.builder import Array, Builder
from converter.graph.opset_range import OLDEST_OPSET
from converter.sampling.operands import Integer, Operand
from converter.sampling.spec import Feature
from converter.target import Form, Ranges, Target
from shapeinf.dims.expr import Size


class SamplingArray(Array):
    builder: SamplingBuilder

    def pick(self, index: Array, outer: Iterable[Array | int]) -> SamplingArray:
        """`take` on the last axis, after axes of these lengths. onnxruntime's Gather is ten times slower there."""
        shape = self.builder.vector([*outer, 1])
        everywhere = self.builder.op("Expand", index.to(np.int32), shape)
        return self.builder.op("GatherElements", self, everywhere, axis=-1)

    def over(self, divisor: SamplingArray) -> SamplingArray:
        """The correctly rounded quotient. WebGPU leaves float64 to the CPU, and to round it again changes nothing."""
        if self.builder.may_write(Form.NEAREST_TIE):
            return self / divisor
        return (self.to(np.float64) / divisor.to(np.float64)).to(self.dtype)

    def resized(
        self,
        settings: Mapping[str, Any],
        *,
        roi: Array | None = None,
        scales: Array | None = None,
        sizes: Array | None = None,
    ) -> SamplingArray:
        # Before opset 13, roi and scales cannot be left out.
        nothing = self.builder.array([], np.float32) if self.builder.opset < 13 else None
        return self.builder.op("Resize", self, roi or nothing, scales or nothing, sizes, **settings)


class SamplingBuilder(Builder[SamplingArray]):
    """Collects the nodes that replace one call, and what there is to say about them."""

    def __init__(
        self, opset: int, target: Target, new_name: Callable[[str], str], ranges: Ranges | None = None
    ) -> None:
        super().__init__(opset, new_name, SamplingArray)
        self.target, self.ranges = target, ranges or {}
        self.relied_on: set[str] = set()
        """The dims outside whose ranges the nodes are not exact."""
        self.needed_opset = OLDEST_OPSET
        """The lowest opset at which this graph would have the same nodes."""
        self.notes: list[str] = []
        """How the result can differ from PyTorch's."""
        self.why_expanded = ""
        self._rounds_float64 = False
        """Whether a float64 becomes a whole number, which its last digits can change."""

    def offers(self, feature: Feature) -> bool:
        """Whether the feature may be used. Ask only when it would be."""
        if self.opset < feature.opset:
            self.why_expanded = feature.text
            return False
        self.needed_opset = max(self.needed_opset, feature.opset)
        return True

    def avoids(self, form: Form) -> bool:
        """Whether the target mishandles this form, so that it must be expanded. Ask only when it would be written."""
        if limitation := self.target.limitation_of(form):
            self.why_expanded = str(limitation.text)
        return limitation is not None

    def risks(self, form: Form) -> None:
        """Say that a form is written although the target may mishandle it."""
        if (limitation := self.target.limitation_of(form)) and limitation.text not in self.notes:
            self.notes.append(str(limitation.text))

    def refuse_rounded_float64(self, effect: str, remedy: str) -> None:
        """Raises InvalidCallError if the nodes so far need a float64 that the target lacks, unless that is accepted."""
        if self._rounds_float64 and not self.may_write(Form.ROUNDED_FLOAT64):
            text = f"{self.target.label} computes float64 as float32, so {effect}"
            if self.target.forbids(Form.ROUNDED_FLOAT64):
                raise InvalidCallError(f"{text}; {remedy}, or accept that with --inexact")
            vaguer = self.target.limitation_of(Form.FLOAT64)
            self.notes = [*(note for note in self.notes if not vaguer or note != vaguer.text), text]

    def may_write(self, form: Form) -> bool:
        """For a step inside an expansion, whose other spelling needs no explaining."""
        return self.target.limitation_of(form) is None

    def operand(self, operand: Operand) -> SamplingArray:
        return SamplingArray(self, operand.dtype, operand.name)

    def as_operand(self, array: Array, shape: tuple[Size, ...]) -> Operand:
        """Lets a call take what was computed here."""
        return Operand(self.name_of(array), array.dtype, shape)

    def length(self, operand: Operand, axis: int) -> SamplingArray:
        size = operand.shape[axis]
        if isinstance(size, int):
            return self.array(size, np.int64)
        return self.operand(operand).length(axis)

    def integer(self, integer: Integer) -> SamplingArray:
        if isinstance(integer, int):
            return self.array(integer, np.int64)
        if integer.is_length:
            return self.length(integer.tensor, integer.index)
        tensor = self.operand(integer.tensor)
        return (tensor if integer.tensor.rank == 1 else tensor.reshape(-1)).take(integer.index).to(np.int64)

    def ops(
        self, op_type: str, inputs: Sequence[Array | None], dtypes: Sequence[DTypeLike], **attributes: Any
    ) -> list[SamplingArray]:
        if any(array is not None and array.dtype == np.float64 for array in inputs):
            self.risks(Form.FLOAT64)
            is_narrowing = op_type == "Cast" and dtypes[0] == np.float32  # as PyTorch does before it rounds
            is_nearest = op_type == "GridSample" and attributes.get("mode") == "nearest"
            self._rounds_float64 |= op_type in ("Ceil", "Floor", "Round") or is_narrowing or is_nearest
        return super().ops(op_type, inputs, dtypes, **attributes)
