"""Comparing a fitted model with its source, for which numpy pads the inputs and crops the outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from converter.passes.pad_to_fit.plan import Plan
from converter.sampling.modes import PadMode
from converter.sampling.spec import PAD_NAMES
from onnxfit.files import ModelFile
from onnxfit.running.sessions import Session
from onnxfit.verifying.references import Reference
from onnxfit.verifying.report import Verification
from onnxfit.verifying.trials import Scope
from onnxfit.verifying.verifier import verify_with
from shapeinf.conditions.search import find_sizes
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.logic import differ
from shapeinf.values import NumpyArray


def verify_fit(result: ModelFile, source: ModelFile, plan: Plan, mode: PadMode, fill: float) -> Verification:
    return verify_with(result, _OnPaddedInputs(source, plan, mode, fill), Scope(start=_sizes_to_pad(plan)))


@dataclass
class _OnPaddedInputs(Reference):
    source: ModelFile
    plan: Plan
    mode: PadMode
    fill: float
    name = "the source model on padded inputs"

    @cached_property
    def _session(self) -> Session:
        return Session(self.source, trust_names=False)

    def run(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any]:
        plan = self.plan
        symbols = {symbol.expr: symbol for symbol in plan.solution.inference.inputs.symbols.values()}
        axes = (pair for name, array in feeds.items() for pair in zip(plan.shape(name), array.shape, strict=False))
        at_fed = Sweep({symbols[size]: length for size, length in axes if size in symbols})
        numpy_pad: Any = np.pad  # its modes have ONNX's names
        options = {"constant_values": self.fill} if self.mode is PadMode.CONSTANT else {}
        padded = dict(feeds)
        for name in plan.pads:
            widths = [(0, int(at_fed(plan.when_padded(size) - size))) for size in plan.shape(name)]
            padded[name] = numpy_pad(feeds[name], widths, PAD_NAMES[self.mode], **options)
        outputs = self._session.run(padded) | dict(feeds)
        for name, lengths in plan.crops.items():
            for axis, length in lengths.items():
                outputs[name] = outputs[name][(slice(None),) * axis + (slice(int(at_fed(length))),)]
        return {name: outputs[name] for name in plan.graph.output_names}


def _sizes_to_pad(plan: Plan) -> dict[str, int]:
    """Near the usual ones, and such that each padded dim grows."""
    sizes: dict[str, int] = {}
    for symbol, padded in plan.padded.sizes.items():
        found = find_sizes(differ(padded, symbol.expr), {}, plan.solution.usual_sizes)
        if isinstance(found, dict) and symbol not in plan.padded.followers:
            sizes |= {dim.name: size for dim, size in found.items()}
    return sizes
