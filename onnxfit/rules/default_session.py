"""The rule on files that a session with onnxruntime's default options does not run as they are written."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.wording import bracketed, shapes_text
from onnxfit.findings import Finding, Severity
from onnxfit.rules.registry import rule
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.smt import NoSizes
from shapeinf.default_session import Hazard, hazards
from shapeinf.dims.expr import Source, sources_of, symbols_of
from shapeinf.dims.forms import Truth

FOLDED_SHAPE = "folded-shape"
"""The key of a finding after which a run can succeed, with wrong values."""
_MAX_SOLVED = 24


@rule("misled-runtime", Severity.ERROR, in_lint=False)
def misled_runtime(analysis: Analysis) -> Iterator[Finding]:
    """The operators accept a size, but onnxruntime fails there because it trusts a false declared shape.

    By default, onnxruntime gives a tensor the buffer of an earlier one that is declared with the same shape, and fails
    if that is too short. It also replaces the Shape of a tensor that is declared static with a constant. The usual
    causes are PyTorch's export of `irfft`, an input that was made dynamic by hand, and dims that are all named "None".

    It is an error if a buffer is too short at every size, or at one that you asked for. If you left the size open, or
    the outcome depends on onnxruntime's optimisers or on a folded Shape, it is a warning and the verdict is `unknown`.

    `onnxfit lint --fix` corrects the declarations.
    """
    inputs = analysis.inputs
    if analysis.example is None or any(len(sizes) > 1 for sizes in inputs.pinned.values()):
        return
    if not inputs.names.has_placeholders and not analysis.stale_claims:
        return
    distinct: dict[Truth, Hazard] = {}
    for hazard in hazards(analysis.model.proto, analysis.inference.graph):
        if hazard.is_harmless is not True and sources_of(hazard.is_harmless) <= {Source.INPUT}:
            distinct.setdefault(hazard.is_harmless, hazard)
    for hazard in islice(sorted(distinct.values(), key=lambda hazard: not _fails(analysis, hazard)), _MAX_SOLVED):
        if not isinstance(sizes := analysis.sizes_outside(hazard.is_harmless), NoSizes):
            yield _finding(analysis, hazard, sizes)
            return


def _fails(analysis: Analysis, hazard: Hazard) -> bool:
    """Whether the sizes at which it does harm, if there are any, were asked for and are sure to fail."""
    return hazard.is_planned and symbols_of(hazard.is_harmless) <= analysis.solution.ranges.keys()


def _finding(analysis: Analysis, hazard: Hazard, sizes: Sizes) -> Finding:
    def described(name: str) -> str:
        tensor = hazard.site.body.tensor(name)
        return f"'{name}' is {bracketed(analysis.shape_of(tensor, sizes) if tensor else None)}"

    believed, where = bracketed(hazard.believed.shape), shapes_text(analysis.input_shapes(sizes))
    if hazard.lender:
        outcome = "fails" if hazard.is_planned else "may fail"
        cause = f"it reuses the buffer of '{hazard.lender}' for '{hazard.tensor}', as it takes both to be {believed}"
    else:
        outcome, cause = "fails or gives wrong values", f"it folds the shape of '{hazard.tensor}' to {believed}"
    return misled_runtime.finding(
        hazard.site.node,
        f"with its default options, onnxruntime {outcome} at {where}: {cause}",
        "correct the declared shapes with `onnxfit lint --fix`",
        map(described, filter(None, [hazard.lender, hazard.tensor])),
        severity=None if _fails(analysis, hazard) else Severity.WARNING,
        key="reused-buffer" if hazard.lender else FOLDED_SHAPE,
    )
