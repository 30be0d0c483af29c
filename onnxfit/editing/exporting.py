"""Exporting a module or a program, so that the model gives PyTorch's values or fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

import torch
from onnx import TensorProto

from converter import Change, ConversionError
from converter.graph.editor import apply
from converter.passes.guard_sizes import guard_sizes
from converter.target import Target
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.assumptions import Assumption, input_dims, store_assumptions
from onnxfit.editing.converting import Converted
from onnxfit.editing.gate import require_loading, through_gate
from onnxfit.errors import RefusedError, SetupError
from onnxfit.files import ModelFile
from onnxfit.pytorch.assuming import Assumed, assumed_by
from onnxfit.pytorch.eager import EagerModel
from onnxfit.pytorch.exporting import Exported, export_source
from onnxfit.pytorch.privacy import strip_source
from onnxfit.pytorch.source import ExportSource
from onnxfit.rules.assumed import advice_on
from onnxfit.running.sessions import import_onnxruntime
from onnxfit.verifying.export_check import ExportCheck
from onnxfit.verifying.exports import scope_of, verify_export
from onnxfit.verifying.report import Verification
from onnxfit.verifying.trials import Scope
from shapeinf.conditions.smt import NoSizes
from shapeinf.dims.forms import Truth
from shapeinf.dims.logic import all_of, negate
from shapeinf.dims.printing import show
from shapeinf.errors import SizeError
from shapeinf.values import Tensor

_MOST_PAIRS = 3


@dataclass(frozen=True, kw_only=True)
class ExportedModel(Converted):
    exported: Exported

    @property
    def scope(self) -> Scope:
        source = self.exported.source
        eager = EagerModel(source.program, source.args, source.kwargs, self.model.proto, self.exported.traced)
        return scope_of(eager, Scope())

    def verify(self) -> Verification:
        return verify_export(self.model, self.exported.source, self.exported.traced)


def exported(source: ExportSource, opset: int | None, target: Target, native: bool) -> Converted:
    raw = export_source(source, opset, target, native)
    analysis, changes = through_gate(raw.model.proto, raw.model)
    if source.verify and target.needs_cpu_kernels and not _has_bfloat16(analysis):
        require_loading(analysis, None)
    changes = [*raw.changes, *changes]
    if raw.ranges:
        analysis = Analysis(analysis.model, SizeRequest(dims=raw.ranges))
    assumed = assumed_by(analysis, raw.traced, raw.guards, raw.replacements)
    # One that the model's own conditions or the declared ranges settle is stored, as an edit may lift those.
    binding = [
        assumption
        for assumption in assumed.assumptions
        if not assumed.is_on_dims(assumption) or analysis.sizes_outside(assumption.truth) is not NoSizes.NONE_EXIST
    ]
    harmless: list[Assumption] = []
    if source.verify:
        is_inexact = native and any(change.call and change.notes for change in changes)
        why = "`native` lets it differ" if is_inexact else _why_unrunnable(analysis)
        if not why:
            # The user's random numbers go on as if nothing had run, and a GPU's convolutions do not round to TF32.
            with torch.random.fork_rng([]), torch.backends.cudnn.flags(enabled=False):
                harmless, why = _compared(analysis.model, raw, list(filter(assumed.is_on_dims, binding)))
        if why and not is_inexact:
            note = f"nothing was compared with PyTorch: {why}"
            changes.append(Change(None, "the result", "not compared", "it could not be", (note,)))
    kept = [assumption for assumption in binding if assumption not in harmless]
    stored = [one for one in assumed.assumptions if assumed.is_on_dims(one) and one not in harmless]
    model = analysis.model
    store_assumptions(model.proto, [*analysis.assumptions.entries, *stored], input_dims(analysis.inference))
    if kept and source.guard:
        model = _guarded(model, kept, assumed)
    if not source.keep_source:
        strip_source(model.proto)
    return ExportedModel(model, [*changes, *_told(harmless, kept, source.guard)], target, model, exported=raw)


def _has_bfloat16(analysis: Analysis) -> bool:
    """onnxruntime's CPU provider has next to no kernels for it, so such a model is meant for a GPU."""
    values = analysis.inference.graph.values.values()
    return any(isinstance(value, Tensor) and value.dtype == TensorProto.BFLOAT16 for value in values)


def _why_unrunnable(analysis: Analysis) -> str | None:
    try:
        import_onnxruntime()
    except SetupError as error:
        return str(error)
    return next((problem.message for problem in analysis.load_problems), None)


def _compared(model: ModelFile, raw: Exported, binding: Sequence[Assumption]) -> tuple[list[Assumption], str | None]:
    """The assumptions that make no difference, and the reason if nothing could be compared."""
    try:
        check = ExportCheck(model, raw.source, raw.traced)
        fault = check.fault(all_of(assumption.truth for assumption in binding))
    except (RefusedError, SizeError) as error:
        return [], str(error)
    if fault:
        raise ConversionError([fault], "export")
    if check.why_uncompared:
        return [], check.why_uncompared
    harmless: list[Assumption] = []
    for assumption in binding:
        if all(map(check.is_right_where, _other_sides(check, assumption, binding, harmless))):
            harmless.append(assumption)
    return harmless, None


def _other_sides(
    check: ExportCheck, assumption: Assumption, binding: Sequence[Assumption], harmless: Sequence[Assumption]
) -> Iterator[Truth]:
    """Where it alone is broken, if it can be, and where one that was found harmless is broken too."""
    broken = negate(assumption.truth)
    alone = all_of([broken, *(other.truth for other in binding if other is not assumption and other not in harmless)])
    region = alone if check.has_sizes(alone) else broken
    yield region
    pairs = (all_of([region, negate(other.truth)]) for other in harmless[-_MOST_PAIRS:])
    yield from filter(check.has_sizes, pairs)


def _guarded(model: ModelFile, assumptions: Sequence[Assumption], assumed: Assumed) -> ModelFile:
    guards = {
        show(one.truth) + (f" ({PurePath(one.source).name})" if one.source else ""): one.truth for one in assumptions
    }
    edit = partial(guard_sizes, guards=guards, integers=assumed.integers)
    return through_gate(apply(model.proto, [edit], model.folder)[0], model)[0].model


def _told(harmless: Sequence[Assumption], kept: Sequence[Assumption], is_guarded: bool) -> Iterator[Change]:
    for assumption in harmless:
        reason = f"the model gave PyTorch's values on its other side too{_origin(assumption)}"
        yield Change(None, f"the assumption {show(assumption.truth)}", "dropped", reason)
    for assumption in kept:
        effect = "fails unless" if is_guarded else "gives PyTorch's values only where"
        note = f"the model {effect} {show(assumption.truth)}{_origin(assumption)}"
        note += f"; if other sizes should work, {advice_on(assumption)}"
        after = "guarded" if is_guarded else "stored"
        yield Change(None, "an assumption of tracing", after, "the code depends on a size", (note,))


def _origin(assumption: Assumption) -> str:
    code = f" (`{assumption.code}`)" if assumption.code else ""
    return f", which tracing assumed at {assumption.source}{code}" if assumption.source else ""
