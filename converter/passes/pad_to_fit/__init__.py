"""Pad a model's inputs to sizes that run, and crop its outputs back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np

from converter.change import Change
from converter.graph.builder import Array
from converter.graph.editor import Editor
from converter.graph.formulas import Formulas
from converter.passes.legalise import legalise
from converter.passes.pad_to_fit.effects import output_changes
from converter.passes.pad_to_fit.padding import pad_ends
from converter.passes.pad_to_fit.plan import Plan
from converter.sampling.lowering.builder import SamplingBuilder
from converter.sampling.modes import PadMode
from converter.target import Form, Job, Target
from shapeinf.dims.expr import Size, Symbol
from shapeinf.dims.printing import show


def pad_to_fit(editor: Editor, plan: Plan, mode: PadMode, fill: float, target: Target) -> None:
    """The plan may come from another inference of the same inputs."""
    body = editor.inference.graph
    names = editor.names(body)
    old_nodes = {site.node.proto.name for site in body.sites}
    builder = SamplingBuilder(body.opsets.get("", 1), target, names.under("fit"))
    editor.use_builder(body, builder)
    formulas = editor.formulas(body.sites[0])  # there, only the inputs exist
    for name, axes in plan.pads.items():
        operand = builder.as_operand(editor.value(body, name), plan.shape(name))
        lengths = {axis: plan.padded.sizes[symbol] for axis, symbol in axes.items()}
        padded = pad_ends(builder, formulas, operand, lengths, mode, fill)
        editor.redirect(body, name, padded, _input_change(plan, name, axes, mode, fill))
    for name, lengths in plan.crops.items():
        editor.wrap_output(body, name, partial(_cropped, formulas, lengths, target), None)
    for change in output_changes(plan):
        editor.note(change)
    editor.commit()
    legalise(Job(editor, target, lambda node: node.parent is not None or node.proto.name in old_nodes))


def _cropped(formulas: Formulas, lengths: Mapping[int, Size], target: Target, output: Array) -> Array:
    builder = output.builder
    starts, axes = builder.array([0] * len(lengths), np.int64), builder.array(list(lengths), np.int64)
    x = output.to(np.float32) if output.dtype == np.uint8 and target.limitation_of(Form.INNER_BYTES) else output
    return builder.op("Slice", x, starts, formulas.vector(list(lengths.values())), axes).to(output.dtype)


def _input_change(plan: Plan, name: str, axes: Mapping[int, Symbol], mode: PadMode, fill: float) -> Change:
    symbols, padded = list(dict.fromkeys(axes.values())), plan.padded
    how = f"with {fill:g}" if mode is PadMode.CONSTANT else f"in {mode} mode"
    return Change(
        None,
        f"input {name}",
        f"padded at the end of {' and '.join(symbol.name for symbol in symbols)}, {how}",
        f"the model needs {'; '.join(rule for symbol in symbols for rule in padded.rules[symbol])}",
        tuple(f"{s.name} becomes {show(padded.sizes[s])}" for s in symbols if s not in padded.followers),
    )
