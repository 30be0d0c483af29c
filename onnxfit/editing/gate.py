"""The last look at a model before it is handed out: it must load, as far as the file shows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from onnx import ModelProto

from converter import Change, ConversionError
from converter.graph.editor import apply
from converter.graph.strict import onnx_error
from converter.passes.drop_invalid_branches import drop_invalid_branches
from converter.passes.guard_shapes import guard_shapes
from converter.passes.keep_gathers import keep_gathers
from converter.passes.localise_constants import localise_constants
from converter.passes.write_shapes import refresh_shapes
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.files import ModelFile
from onnxfit.findings import Finding
from onnxfit.rules.default_session import misled_runtime, sliced_findings
from onnxfit.rules.loading import load_errors, missing_kernels, newer_than_runtime
from shapeinf.inference import Inference

_INNERMOST = re.compile(r".*\(op_type:(\w+)(?:, node name: ([^)]*))?\): \[\w+\] (.*)")


def through_gate(
    result: ModelProto,
    source: ModelFile | None = None,
    inferred: Inference | None = None,
    analysis: Analysis | None = None,
) -> tuple[Analysis, list[Change]]:
    """Every model that onnxfit writes passes here. Raises ConversionError for one that would not load.

    `inferred` is the edit's last inference, if it has only been written into the model since, and onnx accepts that.
    `analysis` is one of the result at any size, if the edit has made it already.
    """
    result, changes = inferable(result, source) if source and not inferred else (result, [])
    known = inferred if inferred and inferred.model is result and not inferred.trail.gaps else None
    if analysis is None or analysis.model.proto is not result:
        analysis = Analysis(ModelFile(result, source.path if source else None), SizeRequest(), known=known)
    require_loading(analysis, source)
    if not known and analysis.stale_claims and (misled := next(iter(misled_runtime(analysis)), None)):
        analysis = Analysis(replace(analysis.model, proto=_truly_declared(analysis)), SizeRequest())
        changes.append(Change(None, "false declared shapes", "corrected", f"otherwise, {misled.message}"))
    if ranges := {finding.node.address for finding in sliced_findings(analysis) if finding.node}:
        proto, more = apply(analysis.model.proto, [partial(keep_gathers, ranges=ranges)], analysis.model.folder)
        analysis, changes = Analysis(replace(analysis.model, proto=proto), SizeRequest()), [*changes, *more]
    return analysis, changes


def _truly_declared(analysis: Analysis) -> ModelProto:
    names = {claim.declared.name for claim in analysis.stale_claims}
    return apply(analysis.model.proto, [partial(refresh_shapes, names=names)], analysis.model.folder)[0]


def require_loading(result: Analysis, source: ModelFile | None) -> None:
    result.model.weight_files()  # one outside the model's folder has its own message
    faults = load_errors(result)
    if not faults and (needs := list(_needs(result))):
        # A model may be meant for a GPU or for a later onnxruntime, but onnxfit must not make it so.
        had = {need.key for need in (_needs(Analysis(source, SizeRequest())) if source else ())}
        faults = [need for need in needs if need.key not in had]
    verb = "run" if result.load_problems and all(problem.at_run for problem in result.load_problems) else "load"
    problems = [
        (str(fault.node or "the model"), f"onnxruntime would not {verb} the result: {fault.message}; {fault.help}")
        for fault in faults
    ]
    if problems:
        raise ConversionError(problems, "write")


def _needs(analysis: Analysis) -> Iterator[Finding]:
    yield from missing_kernels(analysis)
    yield from newer_than_runtime(analysis)


def inferable(result: ModelProto, source: ModelFile) -> tuple[ModelProto, list[Change]]:
    """The result, with any further edits that onnx's inference makes necessary."""
    if not onnx_error(result) or onnx_error(source.proto):
        return result, []
    result, changes = apply(result, [drop_invalid_branches, localise_constants, guard_shapes], source.folder)
    if error := onnx_error(result):
        operator, name, cause = match.groups() if (match := _INNERMOST.match(error)) else (None, None, error)
        where = f"{name} ({operator})" if name else operator or "the model"
        reason = f"the result would not load, because onnx's shape inference rejects this node ({cause.strip(' .')})"
        raise ConversionError([(where, reason)], "write")
    return result, changes
