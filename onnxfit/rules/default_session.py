"""The rules on files that a session with onnxruntime's default options does not run as they are written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from onnx import ModelProto

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.wording import bracketed, shapes_text
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.registry import Stage, rule
from onnxfit.rules.subject import Subject
from shapeinf.conditions.search import Sizes
from shapeinf.conditions.smt import NoSizes
from shapeinf.default_session import Hazard, hazards
from shapeinf.dims.expr import Source, sources_of, symbols_of
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import negate
from shapeinf.sliced_gathers import may_be_sliced, sliced_gathers

REUSED_BUFFER = "reused-buffer"
"""The key of the finding after which a run fails. After the others it can succeed, with wrong values."""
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
        key=REUSED_BUFFER if hazard.lender else "folded-shape",
    )


def _keep_gathers(subject: Subject, findings: Sequence[Finding]) -> ModelProto:
    from converter.passes.keep_gathers import keep_gathers

    ranges = {finding.node.address for finding in findings if finding.node}
    return subject.edited(partial(keep_gathers, ranges=ranges))


@rule("sliced-gather", Severity.ERROR, fix={Stage.INDICES: _keep_gathers})
def sliced_gather(subject: Subject) -> Iterator[Finding]:
    """onnxruntime turns a Gather by a Range into a Slice that picks other elements.

    By default, it fuses the two nodes if the Range is not constant and nothing else reads it. The Slice gets the
    Range's start and limit, but counts a negative one from the end of the axis. So it goes wrong where one is negative
    and the other is not. `x[torch.arange(n - 1, -1, -1)]` and `x[torch.arange(-k, 0)]` come out empty, with no error.

    It is an error if that happens at every size, or at one that you asked for, and otherwise a warning. The graph
    itself is valid, so the verdict of `check` is `unknown`; it exits with 1 at sizes that you asked for. A bound that
    comes from data and could have either sign is taken not to be negative.

    `--fix` puts a Sub between the two nodes, and so does every command that writes a model.
    """
    return sliced_findings(subject.analysis)


def sliced_findings(analysis: Analysis) -> Iterator[Finding]:
    if not any(map(may_be_sliced, analysis.inference.sites("Range"))):
        return
    for found in sliced_gathers(analysis.inference, analysis.free.inference):
        if analysis.example is None or isinstance(sizes := analysis.sizes_outside(found.is_harmless), NoSizes):
            continue
        is_asked = symbols_of(found.is_harmless) <= analysis.solution.ranges.keys()
        is_error = found.is_certain and (
            is_asked or analysis.sizes_outside(negate(found.is_harmless)) is NoSizes.NONE_EXIST
        )
        outcome, where = "gives" if found.is_certain else "may give", shapes_text(analysis.input_shapes(sizes))
        yield sliced_gather.finding(
            found.indices.node,
            f"with its default options, onnxruntime {outcome} wrong values at {where}: it turns the Gather by this "
            "Range into a Slice, which counts a negative bound from the end",
            "keep the two nodes apart with `onnxfit lint --fix`",
            [f"the Gather is {found.gather.node.path}"],
            severity=None if is_error else Severity.WARNING,
            key="range",
            fix=Fix.SAFE,
        )
