"""Converting to float16, for a target."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from converter.graph.editor import Editor, apply
from converter.passes.half.keeping import Kept
from converter.passes.half.plan import HalfOptions, HalfPlan
from converter.passes.half.retype import drop_idle_casts, retype
from converter.target import Target
from shapeinf.collector import collector_paused
from shapeinf.inference import Inference
from shapeinf.loading import load_problems


@dataclass(frozen=True)
class Halved:
    model: ModelProto
    plan: HalfPlan
    """Its sites show the source."""
    old_names: dict[str, str]
    """Of the values that had to be renamed."""


def prepared_for_half(source: ModelProto, folder: Path | None) -> ModelProto:
    return apply(source, [drop_idle_casts], folder)[0]


@collector_paused()
def halved(prepared: ModelProto, folder: Path | None, options: HalfOptions) -> Halved:
    editor = Editor(prepared, folder)
    plan = HalfPlan(editor.inference, options)
    old_names = retype(editor, plan, options.weights)
    return Halved(editor.finish()[0], plan, old_names)


def suited_to(target: Target, prepared: ModelProto, folder: Path | None, options: HalfOptions) -> HalfOptions:
    """The options, with each node kept in float32 that the target would only object to in float16."""
    before = set(_objections(Editor(prepared, folder).inference, target))
    while True:
        result = halved(prepared, folder, options)
        after = _objections(Editor(result.model, folder).inference, target)
        new = {(result.old_names.get(name, name), what) for name, what in after} - before
        halves = {name for site in result.plan.half_inputs for name in site.node.outputs}
        if not (names := {name for name, _ in new} & halves):
            return options
        options = replace(options, kept={**options.kept, **dict.fromkeys(names, Kept.TARGET)})


def _objections(inference: Inference, target: Target) -> Iterator[tuple[str, str]]:
    """A value, and what is wrong with the node that writes it."""
    for problem in load_problems(inference):
        yield from ((name, "load") for name in (problem.node.outputs if problem.node else ()) if name)
    for site in inference.sites() if target.limitations else ():
        for violation in target.review(site):
            yield from ((name, violation.limitation.name) for name in site.node.outputs if name)
