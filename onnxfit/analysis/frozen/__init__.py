"""Sizes that tracing turned into constants. Each detector has a file, and yields `FrozenConstant`s."""

from onnxfit.analysis.frozen.constant import FrozenConstant
from onnxfit.analysis.frozen.detection import right_sizes, silent_constants
from onnxfit.analysis.frozen.held import held_constants, only_size
from onnxfit.analysis.frozen.traced import traced_size, traced_sizes

__all__ = [
    "FrozenConstant",
    "held_constants",
    "only_size",
    "right_sizes",
    "silent_constants",
    "traced_size",
    "traced_sizes",
]
