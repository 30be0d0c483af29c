"""Checking a freed model from the file alone: against the fixed one, run on one exported batch at a time."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from converter.pipelines.unpin import FreedDim
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.errors import FileError, RefusedError, SetupError
from onnxfit.files import ModelFile
from onnxfit.running.sessions import Session
from onnxfit.verifying.references import Reference
from onnxfit.verifying.report import Omission, Verification
from onnxfit.verifying.trials import Scope
from onnxfit.verifying.verifier import verify_with
from shapeinf.values import NumpyArray

_MOST_SAMPLES = 3


def verify_samples(
    result: Analysis, fixed: ModelFile, dims: Collection[FreedDim], batch: FreedDim | None
) -> Verification:
    omissions = [
        Omission(f"{dim.name} other than {dim.exported}", "the fixed model cannot run there, so verify against PyTorch")
        for dim in dims
        if dim is not batch
    ]
    sizes: dict[str, int | range] = {dim.name: dim.exported for dim in dims}
    if batch:
        sizes[batch.name] = range(batch.exported, _MOST_SAMPLES * batch.exported + 1, batch.exported)
    try:
        reference = _SampleBySample(fixed, batch)
    except (SetupError, FileError, RefusedError) as error:
        return Verification([], [Omission("the result", str(error))])
    scope = Scope(SizeRequest(dims=sizes), start={batch.name: batch.exported} if batch else {})
    return verify_with(result, reference, scope, omissions=omissions)


class _SampleBySample(Reference):
    def __init__(self, fixed: ModelFile, batch: FreedDim | None) -> None:
        self.name = "the fixed model, sample by sample" if batch else "the fixed model"
        self._session = Session(fixed, trust_names=False)
        self._axes = {name: axes[0] for name, axes in batch.axes.items()} if batch else {}
        self._exported = batch.exported if batch else 1

    def run(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any]:
        """For each output, a list of what the samples gave."""
        count = next((feeds[name].shape[axis] // self._exported for name, axis in self._axes.items()), 1)
        parts = {name: np.split(feeds[name], count, axis) for name, axis in self._axes.items()}
        samples = ({**feeds, **{name: parts[name][place] for name in parts}} for place in range(count))
        results = [self._session.run(sample) for sample in samples]
        return {name: [result[name] for result in results] for name in results[0]}

    def aligned(self, wanted: Any, got: Any) -> Any:
        """Joined along the axis on which the freed model's output grew. An output that no sample affects has none."""
        first = wanted[0]
        if not isinstance(got, np.ndarray) or got.shape == first.shape:
            return first
        if not first.ndim:
            return np.stack(wanted)
        grown = (axis for axis, (old, new) in enumerate(zip(first.shape, got.shape, strict=False)) if old != new)
        return np.concatenate(wanted, next(grown, 0))
