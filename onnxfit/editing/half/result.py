"""A model in float16, with the float32 one that it was made from."""

from __future__ import annotations

from dataclasses import dataclass

from onnxfit.editing.converting import Converted
from onnxfit.errors import RefusedError
from onnxfit.verifying.references import OnnxReference
from onnxfit.verifying.report import SOURCE_MODEL, Omission, Verification
from onnxfit.verifying.runner import OUTPUTS
from onnxfit.verifying.trials import Scope
from onnxfit.verifying.verifier import verify_with


@dataclass(frozen=True, kw_only=True)
class InHalf(Converted):
    in_float32: Converted
    measured_on: Scope

    def verify(self) -> Verification:
        """In two steps, so that the tolerance of float16 hides no fault of the edits before it."""
        before = self.in_float32
        is_edited = bool(before.changes) or type(before) is not Converted
        try:
            reference = OnnxReference("the float32 model" if is_edited else SOURCE_MODEL, before.model, self.model)
        except RefusedError as error:
            halved = Verification([], [Omission(OUTPUTS, f"the float32 model does not run: {error}")])
        else:
            halved = verify_with(self.model, reference, self.measured_on)
        return before.verify().followed_by(halved) if is_edited else halved
