"""What each TensorRT release refuses or misreads in sampling nodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from converter.change import change_at
from converter.sampling.lowering import lower
from converter.sampling.readers.expansions import checked_resize, expanded_call
from converter.sampling.records import recorded_call
from converter.target import UNRELEASED, Edit, Effect, Form, Job, Limitation, Release, Violation
from converter.targets import float64
from converter.targets.rows import on_form
from converter.targets.tensorrt.releases import ALWAYS, Releases, releases_before
from shapeinf.sites import Site

_COMPARE = "compare the engine's outputs with onnxruntime's"


@dataclass(frozen=True)
class _Row:
    effect: Effect
    consequence: str = ""
    subject: str = ""
    """In TensorRT's own words, if it has such."""
    fixed_in: Release = UNRELEASED
    ignored_before: Release = ALWAYS
    """Older parsers do not refuse the setting, because they never read it."""
    fixed_in_rtx: Release = UNRELEASED


_ROWS = {
    # Confirmed up to 11.1. TensorRT-RTX got the fix in 1.6, but no later parser of TensorRT could be read.
    Form.LINEAR_NAME: _Row(Effect.MISREAD, "samples the nearest pixel", fixed_in_rtx=(1, 6)),
    Form.CUBIC_NAME: _Row(Effect.MISREAD, "samples the nearest pixel", fixed_in_rtx=(1, 6)),
    Form.GRID_SAMPLE_3D: _Row(Effect.REFUSED, fixed_in=(11, 2)),
    Form.GRID_SAMPLE_TYPES: _Row(Effect.REFUSED),
    Form.EDGE_REFLECTION: _Row(Effect.UNVERIFIED, subject="kREFLECT with align_corners=False"),
    Form.AFFINE_GRID: _Row(Effect.REFUSED),
    Form.ANTIALIAS: _Row(Effect.REFUSED, ignored_before=(10, 0)),
    Form.ASPECT_RATIO: _Row(Effect.REFUSED, ignored_before=(10, 0)),
    Form.COORDINATES: _Row(Effect.REFUSED),
    Form.RESIZE_AXES: _Row(Effect.MISREAD, "applies the scales or sizes to every axis", fixed_in=(10, 0)),
    Form.PARTIAL_AXES: _Row(Effect.REFUSED),
    Form.EMPTY_SIZES: _Row(Effect.REFUSED),
    Form.OUTER_AXES: _Row(Effect.REFUSED),
    Form.RESIZE_TYPES: _Row(Effect.REFUSED),
    Form.FRACTIONAL_LENGTH: _Row(Effect.UNVERIFIED),
    Form.WRAP: _Row(Effect.REFUSED, fixed_in=(10, 0)),
    Form.CROPPED_WRAP: _Row(Effect.MISREAD, "wraps around the uncropped input"),
    Form.PAD_AXES: _Row(Effect.REFUSED, fixed_in=(10, 0)),
    Form.COMPUTED_PAD_AXES: _Row(Effect.REFUSED, fixed_in=(10, 4)),
    Form.PAD_TYPES: _Row(Effect.REFUSED),
}


def limitations(releases: Releases) -> Iterator[Limitation]:
    for form, row in _ROWS.items():
        if releases.oldest < row.fixed_in and (releases.rtx or ALWAYS) < row.fixed_in_rtx:
            effect = Effect.MISREAD if releases.oldest < row.ignored_before else row.effect
            yield on_form(form, effect, _text(row, effect, row.subject or form.value), _COMPARE)
    text = "float64, computed there as float32, is not verified on TensorRT"
    yield from float64.limitations("TensorRT", text, has_int64=True, advice=_COMPARE)
    text = "TensorRT's builder can fail on the If that onnxfit writes for onnxruntime"
    yield Limitation("own-if", Effect.MAY_BE_REFUSED, text, _COMPARE, ("If",), _is_ours, _without_if, Form.SIZE_BRANCH)


def _text(row: _Row, effect: Effect, subject: str) -> str:
    match effect:
        case Effect.UNVERIFIED:
            return f"{subject} is not verified on TensorRT"
        case Effect.MISREAD if row.consequence:
            return f"{releases_before(row.fixed_in)} misreads {subject}, and {row.consequence}"
        case Effect.MISREAD:
            return f"{releases_before(row.ignored_before)} reads {subject} as if it had none"
    return f"{releases_before(row.fixed_in)} refuses {subject}"


def _is_ours(site: Site) -> object:
    return recorded_call(site) or checked_resize(site) or expanded_call(site)


def _without_if(violation: Violation) -> Edit:
    site, reason = violation.site, "it was written for onnxruntime"

    def make(job: Job) -> None:
        recorded = recorded_call(site)
        if call := recorded.call if recorded else expanded_call(site):
            new_name = job.editor.names(site.body).under(site.node.name)
            lowered = lower(call, site.output_name(), site.opset, job.target, False, new_name)
            job.editor.replace_by_nodes(site, lowered.nodes, change_at(site, str(call), lowered.summary, reason))
        else:  # later edits hide the call's sizes, but its gathers are right at every size
            job.editor.inline(site, "else_branch", change_at(site, "If", "its gathers", reason))

    return Edit(make)
