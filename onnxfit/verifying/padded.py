"""Comparing a fitted model with its source, for which numpy pads the inputs and crops the outputs.

Where to crop is tested on the source itself: by which of an output's positions respond to the real data, and which to
the padding.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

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
from shapeinf.dims.expr import Symbol, symbols_of
from shapeinf.dims.logic import differ
from shapeinf.values import NumpyArray

_Arrays: TypeAlias = Mapping[str, NumpyArray]
_DOMINANT = 4
"""A position holds padding if that moves it so many times more than the real data does."""


def verify_fit(result: ModelFile, source: ModelFile, plan: Plan) -> Verification:
    return verify_with(result, _OnPaddedInputs(source, plan), Scope(start=_sizes_to_pad(plan)))


@dataclass
class _OnPaddedInputs(Reference):
    source: ModelFile
    plan: Plan
    name = "the source model on padded inputs"

    def __post_init__(self) -> None:
        # The source has no way to take or give these coordinates at the fed size.
        self.repaired = self.plan.downstream([site.output_name() for site in self.plan.coordinates.sites])

    @cached_property
    def _session(self) -> Session:
        return Session(self.source, trust_names=False, slices_gathers=False)

    def run(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any]:
        plan = self.plan
        symbols = {symbol.expr: symbol for symbol in plan.solution.inference.inputs.symbols.values()}
        axes = (pair for name, array in feeds.items() for pair in zip(plan.shape(name), array.shape, strict=False))
        at_fed = Sweep({symbols[size]: length for size, length in axes if size in symbols})
        padded = {name: self._padded(name, array, at_fed) for name, array in feeds.items()}
        whole = self._session.run(padded)
        outputs = whole | dict(feeds)
        responses = cache(partial(self._responses, feeds, padded, whole))
        for name, crops in plan.crops.items():
            for axis, crop in crops.items():
                start, length = int(at_fed(crop.start)), int(at_fed(crop.length))
                if length < whole[name].shape[axis]:
                    (dim,) = symbols_of(crop.length)
                    real, padding = (_along(responses(changed)[name], axis) for changed in (None, dim))
                    start = _real_start(real, padding, start, length, at_fed(plan.when_padded(dim.expr) - dim.expr) > 0)
                outputs[name] = outputs[name][(slice(None),) * axis + (slice(start, start + length),)]
        for name in plan.coordinates.columns.keys() - feeds.keys():
            outputs[name] = outputs[name] / self._shares(name, at_fed).astype(outputs[name].dtype)
        return {name: outputs[name] for name in plan.graph.output_names}

    def _padded(self, name: str, array: NumpyArray, at_fed: Sweep) -> NumpyArray:
        plan = self.plan
        numpy_pad: Any = np.pad  # its modes have ONNX's names
        for axes, (mode, fill, _) in plan.pad_steps(name) if name in plan.pads else ():
            amounts = (int(at_fed(plan.when_padded(size) - size)) for size in plan.shape(name))
            widths = [(0, amount * (axis in axes)) for axis, amount in enumerate(amounts)]
            options = {"constant_values": fill} if mode is PadMode.CONSTANT else {}
            array = numpy_pad(array, widths, PAD_NAMES[mode], **options)
        return array * self._shares(name, at_fed).astype(array.dtype) if name in plan.coordinates.columns else array

    def _shares(self, name: str, at_fed: Sweep) -> NumpyArray:
        return np.array([at_fed(fed) / at_fed(padded) for fed, padded in self.plan.coordinates.columns[name]])

    def _responses(
        self, feeds: _Arrays, padded: _Arrays, outputs: _Arrays, dim: Symbol | None
    ) -> dict[str, NumpyArray]:
        """By how much the outputs change with the padding of a dim, or with the real data if there is none."""
        plan, changed = self.plan, dict(padded)
        sides = {side for crops in plan.crops.values() for crop in crops.values() for side in symbols_of(crop.length)}
        for name, array in padded.items():
            sizes = plan.shape(name)
            is_mask = name in plan.pads and plan.filling(name).is_for_mask
            if is_mask or not any(side.expr in sizes for side in ([dim] if dim else sides)):
                continue
            pairs = zip(sizes, feeds[name].shape, strict=True)
            part = tuple(slice(n, None) if dim and size == dim.expr else slice(n) for size, n in pairs)
            changed[name] = array.copy()
            changed[name][part] = _disturbed(array[part])
        results = self._session.run(changed)
        with np.errstate(all="ignore"):
            return {name: np.nan_to_num(np.abs(results[name].astype(float) - outputs[name])) for name in plan.crops}


def _disturbed(values: NumpyArray) -> NumpyArray:
    if values.dtype.kind == "f":
        return values + np.random.default_rng(0).uniform(0.5, 1.5, values.shape)
    return ~values if values.dtype in (np.bool_, np.uint8) else values == 0


def _along(response: NumpyArray, axis: int) -> NumpyArray:
    return np.asarray(response.sum(tuple(other for other in range(response.ndim) if other != axis)))


def _real_start(real: NumpyArray, padding: NumpyArray, expected: int, length: int, is_padded: bool) -> int:
    """Where the real data starts, given how each position responds. `expected` only settles a tie."""
    if not is_padded:
        live = np.flatnonzero(real)
        return int(live[0]) if len(live) == length and live[-1] - live[0] < length else expected
    counts = np.convolve(padding > _DOMINANT * real, np.ones(length), "valid")
    return int(min(np.flatnonzero(counts == counts.min()), key=lambda start: abs(start - expected)))


def _sizes_to_pad(plan: Plan) -> dict[str, int]:
    """Near the usual ones, and such that each padded dim grows."""
    sizes: dict[str, int] = {}
    for symbol, padded in plan.padded.sizes.items():
        found = find_sizes(differ(padded, symbol.expr), {}, plan.solution.usual_sizes)
        if isinstance(found, dict) and symbol not in plan.padded.followers:
            sizes |= {dim.name: size for dim, size in found.items()}
    return sizes
