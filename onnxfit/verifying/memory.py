"""How much memory and work a run takes, from the formulas. A length that data decides is left out."""

from __future__ import annotations

import math
from collections.abc import Mapping

from onnx import helper

from shapeinf.cost import Cost
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Source, Symbol, sources_of
from shapeinf.inference import Inference
from shapeinf.sites import sizes_of
from shapeinf.values import Tensor

DEFAULT_BUDGET = 2 * 2**30


def memory_text(need: float, budget: float) -> str:
    return f"it needs {need / 2**30:,.3g} GiB, and the memory limit is {budget / 2**30:.3g} GiB"


class Footprint:
    def __init__(self, inference: Inference) -> None:
        self._inference, self._cost = inference, Cost(inference)

    def peak(self, sizes: Mapping[Symbol, int]) -> int:
        """Bytes, if each tensor is freed after its last use."""
        evaluate = Sweep(sizes)
        return max((int(evaluate(moment.live_bytes)) for moment in self._cost.certain_peaks), default=0)

    def macs(self, sizes: Mapping[Symbol, int]) -> float:
        """0 if they cannot be counted."""
        count = self._cost.total_macs
        return float(Sweep(sizes)(count)) if count and sources_of(count) <= {Source.INPUT} else 0

    def total(self, sizes: Mapping[Symbol, int]) -> int:
        """Bytes, if all of the main graph's are kept."""
        evaluate = Sweep(sizes)
        return sum(
            helper.tensor_dtype_to_np_dtype(value.dtype).itemsize
            * math.prod(int(evaluate(size)) for size in sizes_of(value) or () if sources_of(size) <= {Source.INPUT})
            for value in self._inference.graph.values.values()
            if isinstance(value, Tensor) and value.dtype
        )
