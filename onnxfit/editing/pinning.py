"""Writing a model again with the shapes that a check found, pinned sizes included."""

from __future__ import annotations

from converter import ConversionError
from converter.pipelines.simplify import Pins, pin_model, simplify_model
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.assumptions import has_assumptions
from onnxfit.checking.report import Assessment
from onnxfit.editing.assumed import broken_by_pins
from onnxfit.editing.converting import Converted
from onnxfit.editing.simplifying import keeping_conditions, node_count_change
from onnxfit.files import ModelFile
from shapeinf import SizeError


def assess_pins(source: ModelFile, request: SizeRequest) -> Assessment:
    if request.ranges or not request.pins_sizes:
        raise SizeError("give the sizes to pin, each as one number; a range cannot be pinned")
    return Assessment(Analysis(source, request))


def pinned(assessment: Assessment, simplify: bool = False, verb: str = "pin") -> Converted:
    """A value in the request only steers the check. Its input stays, so the result holds for any value of it."""
    if assessment.errors:
        problems = [(str(error.node or "the model"), error.message) for error in assessment.errors]
        raise ConversionError(problems, verb)
    source, request = assessment.analysis.model, assessment.analysis.request
    if has_assumptions(source.proto) and (problems := list(broken_by_pins(assessment.analysis))):
        raise ConversionError(problems, verb)
    pins = Pins(request.shapes, request.pinned_dims)
    proto, changes = keeping_conditions(simplify_model if simplify else pin_model, source, pins)
    if simplify:
        changes += node_count_change(source.proto, proto)
    return Converted.of(source, proto, changes, request=SizeRequest(values=request.values))
