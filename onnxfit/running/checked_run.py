"""Check, run, and compare the outputs' dims with the predicted ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.checking.report import Assessment
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.findings import Finding
from onnxfit.rules.assumed import assumed_sizes
from onnxfit.rules.default_session import REUSED_BUFFER
from onnxfit.rules.sizes import dim_name_conflict
from onnxfit.rules.tracing import frozen_dynamic_dim
from onnxfit.running.feeds import make_feeds, with_arrays
from onnxfit.running.sessions import Session
from shapeinf.values import NumpyArray


class CheckFailed(Exception):
    def __init__(self, assessment: Assessment, reasons: Sequence[Finding]) -> None:
        self.assessment, self.reasons = assessment, reasons

    def __str__(self) -> str:
        errors = self.reasons
        return "\n".join(
            f"{f'at {error.node}, ' if error.node else ''}{error.message}; {error.help}" for error in errors
        )


@dataclass(frozen=True)
class RunPlan:
    """Inputs at which the check finds no fault."""

    assessment: Assessment
    feeds: dict[str, NumpyArray]
    random_inputs: frozenset[str]
    asked: Analysis
    """The analysis before the free dims took a size, which still has their ranges."""

    @property
    def names_hold(self) -> bool:
        """Whether the input dims that the file gives one name are equal in this run."""
        return all(finding.rule != dim_name_conflict.name for finding in self.assessment.findings)

    def predicted(self, output: str) -> list[int | str | None] | None:
        analysis = self.assessment.analysis
        return analysis.shape_of(analysis.inference.graph.values[output])

    def is_as_predicted(self, output: str, result: Any) -> bool:
        shape = self.predicted(output)
        if shape is None or not isinstance(result, np.ndarray):
            return True
        return len(shape) == result.ndim and all(
            not isinstance(a, int) or a == b for a, b in zip(shape, result.shape, strict=True)
        )

    def session(self) -> Session:
        """On the CPU, with a GPU's rounding of float16."""
        return Session(self.assessment.analysis.model, trust_names=self.names_hold)


def plan_run(model: ModelFile, request: SizeRequest, given: Mapping[str, NumpyArray], seed: int) -> RunPlan:
    """Dims that are left free take the sizes of the check's example, or else those that they were traced at."""
    model.weight_files()  # refuses a location outside the model's folder as bad input
    request = with_arrays(request, given)
    first = _passing(Analysis(model, request))
    if first.analysis.example is None:
        raise RefusedError("no size was found that meets the model's conditions; give one with --shape")
    try:
        feeds = make_feeds(first.fidelity.narrowed(first.analysis), given, seed)
    except MemoryError as error:
        raise RefusedError(f"the inputs do not fit in memory: {error}") from error
    pinned = SizeRequest({name: array.shape for name, array in feeds.items()}, {}, request.values)
    final = _passing(Analysis(model, pinned)) if first.analysis.inputs.symbols else first
    _refuse_wrong_values(final)
    return RunPlan(final, feeds, frozenset(feeds.keys() - given.keys() - request.values.keys()), first.analysis)


def _passing(analysis: Analysis) -> Assessment:
    assessment = Assessment(analysis)
    if assessment.errors:
        raise CheckFailed(assessment, assessment.errors)
    return assessment


def _refuse_wrong_values(assessment: Assessment) -> None:
    """A buffer that is too short is left to onnxruntime, which knows best and fails loudly."""
    if assessment.fidelity.is_broken:
        rules = (frozen_dynamic_dim.name, assumed_sizes.name)
        raise CheckFailed(assessment, [finding for finding in assessment.findings if finding.rule in rules])
    if assessment.misled and assessment.misled.key != REUSED_BUFFER:
        raise CheckFailed(assessment, [assessment.misled])
