"""onnx's strict shape inference, which onnxruntime also runs when it loads a model."""

from __future__ import annotations

from onnx import ModelProto, checker, shape_inference

# The last three are how C++'s own exceptions arrive.
ONNX_ERRORS = (shape_inference.InferenceError, checker.ValidationError, ValueError, IndexError, RuntimeError)


def onnx_error(model: ModelProto) -> str | None:
    try:
        shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except ONNX_ERRORS as error:
        return " ".join(str(error).partition("\n(op_type:")[0].split())  # later errors follow from the first
    return None
