"""The nodes that carry out a plan."""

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
from converter.passes.pad_to_fit.pad_nodes import pad_ends
from converter.passes.pad_to_fit.plan import Crop, Plan
from converter.passes.pad_to_fit.rescaling import column_change, rescale_inside, shares
from converter.sampling.lowering.builder import SamplingBuilder
from converter.sampling.modes import PadMode
from converter.target import Form, Job, Target
from shapeinf.dims.expr import Symbol
from shapeinf.dims.printing import show


def pad_to_fit(editor: Editor, plan: Plan, target: Target) -> None:
    """The plan may come from another inference of the same inputs."""
    body = editor.inference.graph
    names = editor.names(body)
    old_nodes = {site.node.proto.name for site in body.sites}
    builder = SamplingBuilder(body.opsets.get("", 1), target, names.under("fit"))
    editor.use_builder(body, builder)
    formulas = editor.formulas(body.sites[0])  # there, only the inputs exist
    columns, changed = plan.coordinates.columns, dict[str, Array]()
    for name, axes in plan.pads.items():
        changed[name], shape = editor.value(body, name), list(plan.shape(name))
        for step, (mode, fill, _) in plan.pad_steps(name):
            lengths = {axis: plan.padded.sizes[axes[axis]] for axis in step}
            operand = builder.as_operand(changed[name], tuple(shape))
            changed[name] = pad_ends(builder, formulas, operand, lengths, mode, fill)
            shape = [lengths.get(axis, size) for axis, size in enumerate(shape)]
        editor.note(_input_change(plan, name, axes))
    for name in filter(columns.__contains__, body.input_names):
        x = changed.get(name) or editor.value(body, name)
        changed[name] = x * shares(formulas, columns[name], x.dtype)
        editor.note(column_change("input", name))
    for name, value in changed.items():
        editor.redirect(body, name, value, None)
    rescale_inside(editor, formulas, plan.coordinates, changed)
    for name in dict.fromkeys(filter(body.producer, body.output_names)):
        if name in plan.crops or name in columns:
            why = column_change("output", name) if name in columns else None
            editor.wrap_output(body, name, partial(_as_fed, formulas, plan, name, target), why)
    for change in output_changes(plan):
        editor.note(change)
    editor.commit()
    legalise(Job(editor, target, lambda node: node.parent is not None or node.proto.name in old_nodes))


def _as_fed(formulas: Formulas, plan: Plan, name: str, target: Target, output: Array) -> Array:
    if name in plan.crops:
        output = _cropped(formulas, plan.crops[name], target, output)
    columns = plan.coordinates.columns.get(name)
    return output / shares(formulas, columns, output.dtype) if columns else output


def _cropped(formulas: Formulas, crops: Mapping[int, Crop], target: Target, output: Array) -> Array:
    builder = output.builder
    starts = formulas.vector([start for start, _ in crops.values()])
    ends = formulas.vector([start + length for start, length in crops.values()])
    x = output.to(np.float32) if output.dtype == np.uint8 and target.limitation_of(Form.INNER_BYTES) else output
    return builder.op("Slice", x, starts, ends, builder.array(list(crops), np.int64)).to(output.dtype)


def _input_change(plan: Plan, name: str, axes: Mapping[int, Symbol]) -> Change:
    mode, fill, is_for_mask = plan.filling(name)
    symbols, padded = list(dict.fromkeys(axes.values())), plan.padded
    sides = ", ".join(symbol.name for symbol in symbols[:-1]) + " and " * (len(symbols) > 1) + symbols[-1].name
    how = f"with {fill:g}" if mode is PadMode.CONSTANT else f"in {mode} mode"
    how += ", which means 'not there' in this mask" * is_for_mask
    return Change(
        None,
        f"input {name}",
        f"padded at the end of {sides}, {how}",
        f"the model needs {'; '.join(rule for symbol in symbols for rule in padded.rules[symbol])}",
        tuple(f"{s.name} becomes {show(padded.sizes[s])}" for s in symbols if s not in padded.followers),
    )
