"""The size that a frozen dim was traced at."""

from __future__ import annotations

import numpy as np

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen.constant import FrozenConstant
from onnxfit.analysis.frozen.detection import silent_constants
from onnxfit.analysis.frozen.held import only_size
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import symbols_of

_LARGEST = 8192


def traced_sizes(analysis: Analysis) -> dict[str, int | None]:
    """For each frozen dim. None where the constants do not tell it."""
    sizes: dict[str, int | None] = {}
    for constant in silent_constants(analysis):
        sizes[constant.dim.name] = sizes.get(constant.dim.name) or traced_size(constant)
    conditions = analysis.solution.all_conditions
    return sizes | {condition.symbols[0].name: size for condition in conditions if (size := only_size(condition))}


def traced_size(constant: FrozenConstant) -> int | None:
    """The one size at which the constant is right."""
    if constant.stands_for is None or symbols_of(constant.stands_for) != {constant.dim}:
        return None
    fitting = np.flatnonzero(Sweep({constant.dim: range(1, _LARGEST)})(constant.stands_for) == constant.value)
    return int(fitting[0]) + 1 if fitting.size == 1 else None
