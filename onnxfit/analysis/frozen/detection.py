"""Running the detectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen.constant import FrozenConstant
from onnxfit.analysis.frozen.evidence import Evidence
from onnxfit.analysis.frozen.grids import traced_normalisers
from onnxfit.analysis.frozen.held import only_size
from onnxfit.analysis.frozen.loops import unrolled_loops
from onnxfit.analysis.frozen.outputs import constant_outputs
from onnxfit.analysis.frozen.pools import traced_windows
from onnxfit.analysis.frozen.strides import constant_strides
from onnxfit.analysis.frozen.targets import constant_targets
from onnxfit.analysis.frozen.wildcards import swallowing_wildcards
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, equal
from shapeinf.graph.order import reachable

# A dim's finding stands at its first constant, and baselines remember that. So a new detector goes last.
_DETECTORS = (
    constant_targets,
    swallowing_wildcards,
    constant_outputs,
    traced_windows,
    constant_strides,
    traced_normalisers,
    unrolled_loops,
)


def silent_constants(analysis: Analysis) -> list[FrozenConstant]:
    """The constants past which other sizes run, and give wrong values or shapes.

    They are sought with no size pinned. Those that are right at every size that was asked for are left out.
    """
    free = _unpinned(analysis)
    if not free.inputs.symbols:
        return []
    evidence = Evidence(free)
    found: dict[object, FrozenConstant] = {}
    for detector in _DETECTORS:
        for frozen in detector(evidence):
            # A branch that tests the dim is there for just such a size.
            if frozen.dim not in symbols_of(frozen.site.body.guard) and not _is_fed(frozen, free):
                found.setdefault((frozen.site, frozen.operand, frozen.index, frozen.dim), frozen)
    if not found:
        return []
    held = {condition.symbols[0] for condition in free.solution.all_conditions if only_size(condition)}
    constants = [frozen for frozen in found.values() if frozen.dim not in held]
    if not (analysis.request.pins_sizes or analysis.request.ranges):
        return constants
    wrong = {
        dim
        for dim, truth in right_sizes(analysis, constants).items()
        if truth is not True and analysis.sizes_outside(truth) is not NoSizes.NONE_EXIST
    }
    return [frozen for frozen in constants if frozen.dim.name in wrong and _is_right(analysis, frozen) is not True]


def _is_fed(frozen: FrozenConstant, analysis: Analysis) -> bool:
    """Whether it is a constant only because the user gave an input its value."""

    def sources(name: str) -> Sequence[str]:
        producer = frozen.site.body.producer(name)
        return producer.node.inputs if producer and producer.operator not in ("Shape", "Size") else ()

    given, origin = analysis.request.values, frozen.origin
    starts = [origin.tensor] if given and origin and origin.axis is None else []
    return any(name in given for name in reachable(starts, sources))


def right_sizes(analysis: Analysis, constants: Sequence[FrozenConstant]) -> dict[str, Truth]:
    """For each frozen dim, where its constants are right. That is nowhere if none of them shows what it stands for."""
    truths: dict[str, list[Truth]] = {frozen.dim.name: [] for frozen in constants}
    for frozen in constants:
        if (truth := _is_right(analysis, frozen)) is not None:
            truths[frozen.dim.name].append(truth)
    return {dim: all_of(known) if known else False for dim, known in truths.items()}


def _is_right(analysis: Analysis, frozen: FrozenConstant) -> Truth | None:
    # A constant that is right at no size, not even the traced one, stands for something else.
    if frozen.stands_for is None or equal(frozen.stands_for, frozen.value) is False:
        return None
    inputs = analysis.inputs
    sizes: dict[str, Size] = {name: dim.expr for name, dim in inputs.symbols.items()}
    sizes |= {name: pinned[0] for name, pinned in inputs.pinned.items()}
    dims = symbols_of(frozen.stands_for)
    if any(dim.source is not Source.INPUT or dim.name not in sizes for dim in dims):
        return None
    return equal(substitute(frozen.stands_for, {dim: sizes[dim.name] for dim in dims}), frozen.value)


def _unpinned(analysis: Analysis) -> Analysis:
    request = analysis.request
    if request.pins_sizes and request.values:
        # A value fits only the shape that was pinned with it.
        return Analysis(analysis.model, replace(request, values={}).unpinned())
    return analysis.free
