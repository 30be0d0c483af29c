"""TensorRT's sampling enums, and the layer settings that ONNX nodes mean."""

from converter.tensorrt.enums import (
    InterpolationMode,
    ResizeCoordinateTransformation,
    ResizeRoundMode,
    ResizeSelector,
    SampleMode,
)

__all__ = ["InterpolationMode", "ResizeCoordinateTransformation", "ResizeRoundMode", "ResizeSelector", "SampleMode"]
