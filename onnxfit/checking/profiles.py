"""TensorRT optimisation profiles: the least, the usual and the greatest shape of each input.

The entry of a shape input, whose values give sizes, holds those values instead.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, starmap

import numpy as np

from converter.targets.tensorrt.shape_tensors import shape_inputs
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.offers import fit_offer
from onnxfit.analysis.request import SizeRequest
from onnxfit.analysis.wording import counted
from onnxfit.checking.build_limits import branches_taken, excesses, require_building, shrunk, within_limits
from onnxfit.checking.report import Assessment
from onnxfit.errors import RefusedError
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Symbol
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, at_most
from shapeinf.dims.printing import show
from shapeinf.errors import SizeError
from shapeinf.input_names import Shapes

FLAGS = ("--minShapes", "--optShapes", "--maxShapes")
# With no range given, the greatest size is about this many times the usual one.
_HEADROOM = 4
# What a shape input is filled with where the user gives it no value: the first of these that runs.
_TRIAL_VALUES = (16, 1)


def assess_profile(general: Analysis, profile: Mapping[str, Shapes]) -> Assessment | None:
    """The assessment of a shape that fails or is frozen, or else of one that cannot be judged. None if all is well.

    TensorRT needs the shapes of all three flags to run, but not the sizes between them.
    """
    _require_rising(profile)
    doubtful = None
    for flag, shapes in profile.items():
        pinned = _pinned(general, flag, shapes)
        assessment = Assessment(pinned)
        if assessment.errors:
            first, *others = assessment.findings
            assessment.findings = [replace(first, message=f"{flag} does not run: {first.message}"), *others]
            return assessment
        if assessment.fidelity.is_broken_as_asked:
            return assessment
        for name in _dynamic_inputs(general):
            if not all(isinstance(dim, int) for dim in shapes.get(name, [None])):
                raise SizeError(f"{flag} must give every size of '{name}', because that input is dynamic")
        if excess := next(excesses(pinned, {}), None):
            raise RefusedError(f"{flag} runs, but no engine builds: {excess}")
        doubtful = doubtful or (assessment if assessment.gaps or assessment.cases else None)
    return doubtful


def _pinned(general: Analysis, flag: str, entries: Shapes) -> Analysis:
    request, shapes, values = general.request, dict(entries), {}
    for name in shape_inputs(general.inference):
        values[name], count = shapes.pop(name, ()), _element_count(general, name)
        if len(values[name]) != count:
            raise SizeError(
                f"{flag} must give '{name}' its {counted(count, 'value')}, like {_entry(name, [64] * count)}, "
                "because that input sets shapes"
            )
    return Analysis(
        general.model, SizeRequest({**request.shapes, **shapes}, request.pinned_dims, {**request.values, **values})
    )


def _element_count(analysis: Analysis, name: str) -> int:
    return math.prod(int(dim or 0) for dim in analysis.input_shapes()[name] or ())


def _require_rising(profile: Mapping[str, Shapes]) -> None:
    for (low_flag, lower), (high_flag, higher) in pairwise(profile.items()):
        for name, shape in lower.items():
            pairs = zip(shape, higher.get(name, ()), strict=False)
            if any(isinstance(low, int) and isinstance(high, int) and low > high for low, high in pairs):
                raise SizeError(f"'{name}' is larger in {low_flag} than in {high_flag}")


def _dynamic_inputs(analysis: Analysis) -> list[str]:
    shapes = analysis.free.input_shapes()
    return [name for name, shape in shapes.items() if not all(isinstance(dim, int) for dim in shape or ())]


def with_shape_values(analysis: Analysis) -> Analysis:
    """With a value for each shape input. Those that were asked for stay."""
    request = analysis.request
    if not (missing := [name for name in shape_inputs(analysis.inference) if name not in request.values]):
        return analysis
    for value in _TRIAL_VALUES:
        trial = Analysis(analysis.model, replace(request, values={**request.values, **dict.fromkeys(missing, value)}))
        if trial.example is not None:
            return trial
    pins = " ".join(f"--value {name}=..." for name in missing)
    raise RefusedError(f"a profile needs the values of the inputs that set shapes; give them with {pins}")


def suggest_profile(analysis: Analysis, wish: Truth = True) -> tuple[dict[str, Shapes], list[str]]:
    """For each flag, shapes that meet the conditions, the builder's limits and the requested ranges; and warnings.

    Each shape input must have its value. The shapes also meet `wish`.
    """
    dynamic, values = _dynamic_inputs(analysis), _shape_values(analysis)
    if not dynamic and not values:
        raise RefusedError("no input has a dynamic dim, so TensorRT needs no profile")
    if analysis.example is None:
        raise RefusedError("no size is known to run, so there is no valid profile")
    usual, spans = _usual(analysis, wish), requested_spans(analysis)
    branches = branches_taken(analysis, usual)
    wish = all_of([wish, *branches.values()])
    far = {symbol: spans[symbol][-1] if symbol in spans else size * _HEADROOM for symbol, size in usual.items()}
    least, greatest = (
        corner(analysis, dict.fromkeys(usual, 1), is_greatest=False, wish=wish),
        corner(analysis, far, is_greatest=True, wish=wish),
    )
    if excess := next(excesses(analysis, greatest), None):
        raise RefusedError(f"no engine builds at any of these sizes: {excess}")
    require_building(analysis, least, greatest)
    corners = map(analysis.input_shapes, (least, usual, greatest))
    profile: dict[str, Shapes] = {
        flag: {name: shapes[name] or () for name in dynamic} | values
        for flag, shapes in zip(FLAGS, corners, strict=True)
    }
    sides = (
        f"the profile keeps to {show(guard)}, as the builder can fail if both branches of {site.node} are in use"
        for site, guard in branches.items()
    )
    return profile, [*sides, *_missed_ends(analysis, least, greatest, all_of(branches.values()))]


def _shape_values(analysis: Analysis) -> dict[str, Sequence[int | str | None]]:
    return {
        name: np.resize(analysis.request.values[name], _element_count(analysis, name)).astype(np.int64).tolist()
        for name in shape_inputs(analysis.inference)
    }


def requested_spans(analysis: Analysis) -> dict[Symbol, range]:
    inputs = analysis.inputs
    return {inputs.symbols[inputs.names.resolve(name)]: span for name, span in analysis.request.ranges.items()}


def _missed_ends(analysis: Analysis, least: Sizes, greatest: Sizes, same_branches: Truth) -> Iterator[str]:
    """Each end of a requested range that the profile leaves out, with the reason."""
    spans, broken = requested_spans(analysis), []
    for end, sizes, verb in ((0, least, "starts"), (-1, greatest, "ends")):
        for symbol, span in spans.items():
            if sizes[symbol] != span[end]:
                asked = sizes | {symbol: span[end]}
                broken += (conditions := analysis.solution.broken_at(asked))
                reasons = ["does not run"] if conditions else []
                reasons += (f"does not build: {excess}" for excess in excesses(analysis, asked))
                reasons += ["takes another branch"] if substitute(same_branches, asked) is False else []
                reason = next(iter(reasons), "runs only by accident")
                yield f"the profile {verb} at {symbol.name} = {sizes[symbol]}, because {span[end]} {reason}"
    if broken and (offer := fit_offer(analysis, broken)):
        yield f"an engine will refuse sizes outside the profile; {offer}"


def _usual(analysis: Analysis, wish: Truth) -> Sizes:
    example = analysis.example or {}
    smaller = shrunk(analysis, example, dict.fromkeys(example, 1))
    if smaller == example and wish is True and not any(excesses(analysis, example)):
        return example
    found = analysis.solution.sizes_near(smaller, all_of([wish, within_limits(analysis)]))
    return example if isinstance(found, NoSizes) else found


def corner(analysis: Analysis, wanted: Sizes, *, is_greatest: bool, wish: Truth = True) -> Sizes:
    """The sizes that run and build and lie nearest to the wanted ones, with none on the other side of the usual."""
    usual = _usual(analysis, wish)
    beyond = (at_most(size, dim.expr) if is_greatest else at_most(dim.expr, size) for dim, size in usual.items())
    found = analysis.solution.sizes_near(
        shrunk(analysis, usual | wanted, usual), all_of([*beyond, wish, within_limits(analysis)])
    )
    return usual if isinstance(found, NoSizes) else found


def profile_text(profile: Mapping[str, Shapes]) -> str:
    """A profile as trtexec's options, quoted for a shell."""
    return shlex.join(f"{flag}={','.join(starmap(_entry, shapes.items()))}" for flag, shapes in profile.items())


def _entry(name: str, shape: Sequence[object]) -> str:
    quoted = f"'{name}'" if ":" in name else name
    return f"{quoted}:{'x'.join(map(str, shape))}"
