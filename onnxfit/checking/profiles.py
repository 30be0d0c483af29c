"""TensorRT optimisation profiles: the least, the usual and the greatest shape of each input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from onnxfit.checking.analysis import Analysis
from onnxfit.checking.report import Assessment
from onnxfit.checking.request import SizeRequest
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.logic import all_of, at_most
from shapeinf.engine.inputs import Shapes
from shapeinf.errors import SizeError

FLAGS = ("--minShapes", "--optShapes", "--maxShapes")
# With no range given, the greatest size is about this many times the usual one.
_HEADROOM = 4


def assess_profile(model: ModelFile, request: SizeRequest, profile: Mapping[str, Shapes]) -> Assessment:
    """Check each shape of a profile, given by flag. TensorRT needs all three to run, but not the sizes between."""
    for (low_flag, lower), (high_flag, higher) in pairwise(profile.items()):
        for name in lower.keys() & higher.keys():
            if any(
                isinstance(a, int) and isinstance(b, int) and a > b
                for a, b in zip(lower[name], higher[name], strict=False)
            ):
                raise SizeError(f"'{name}' is larger in {low_flag} than in {high_flag}")
    for flag, shapes in profile.items():
        assessment = Assessment(Analysis(model, replace(request, shapes={**request.shapes, **shapes})))
        if assessment.verdict == "error":
            first, *others = assessment.findings
            assessment.findings = [replace(first, message=f"{flag} does not run: {first.message}"), *others]
            return assessment
    return Assessment(Analysis(model, request))


def suggest_profile(analysis: Analysis) -> list[str]:
    """Three shape lists that run, within the requested ranges, written as trtexec and onnxruntime take them."""
    solution, usual = analysis.solution, analysis.example
    if usual is None:
        raise RefusedError("no size is known to run, so there is no valid profile")
    far = {
        symbol: solution.ranges[symbol].patterns[0].high or 0 if symbol in solution.ranges else size * _HEADROOM
        for symbol, size in usual.items()
    }
    least = solution.sizes_near(
        dict.fromkeys(usual, 1), all_of(at_most(symbol.expr, size) for symbol, size in usual.items())
    )
    greatest = solution.sizes_near(far, all_of(at_most(size, symbol.expr) for symbol, size in usual.items()))
    return [
        _written(analysis.input_shapes(usual if isinstance(each, NoSizes) else each))
        for each in (least, usual, greatest)
    ]


def _written(shapes: Mapping[str, Sequence[object] | None]) -> str:
    entries = ((f"'{name}'" if ":" in name else name, shape) for name, shape in shapes.items() if shape is not None)
    return ",".join(f"{name}:{'x'.join(map(str, shape)) or 'scalar'}" for name, shape in entries)
