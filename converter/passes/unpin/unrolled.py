"""The TorchScript exporter writes `x.unfold()` of a fixed axis as one Slice for each window. This makes it a Gather."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from converter.graph.editor import CountedChange, Editor
from converter.passes.unpin.positions import FEW
from shapeinf.axes import listed_axes, sliced_axes
from shapeinf.sites import Site

_GATHERED = CountedChange("stack of slices", "a Gather", "its windows slide along one axis")


class _Window(NamedTuple):
    source: str
    axis: int
    start: int
    width: int
    length: int
    """Of the axis."""


def gather_windows(editor: Editor) -> None:
    for site in editor.sites("Concat"):
        if len(site.node.inputs) <= FEW or not (first := _window(site, 0)) or not (second := _window(site, 1)):
            continue
        if not 1 < (step := second.start) < first.width:  # shifts by one and equal parts come in a fixed number
            continue
        starts = range(0, first.length - first.width + 1, step)
        windows = [_window(site, position) for position in range(len(site.node.inputs))]
        if windows == [first._replace(start=start) for start in starts]:
            builder, rank = editor.builder(site.body), len(site.shape() or ())
            indices = builder.array(np.add.outer(starts, range(first.width)), np.int64)
            y = builder.op("Gather", editor.value(site.body, first.source), indices, axis=first.axis)
            order = _moved_last(first.axis + 1, rank)
            editor.replace(site, [y if order == sorted(order) else builder.op("Transpose", y, perm=order)], _GATHERED)


def _window(concat: Site, position: int) -> _Window | None:
    """A part of the Concat, if it is a slice whose axis is moved last, and replaced by one of length 1."""
    unsqueeze, rank = concat.producer(position), len(concat.shape(position) or ())
    if not unsqueeze or unsqueeze.operator != "Unsqueeze" or not (cut := unsqueeze.producer()):
        return None
    axis, order = concat.attribute("axis") % rank, [*range(rank - 1)]
    if cut.operator == "Transpose":
        order, cut = cut.attribute("perm"), cut.producer()
    if not cut or cut.operator != "Slice" or order != _moved_last(axis, rank - 1):
        return None
    match cut.numbers(1), cut.numbers(4) or [1], cut.shape(), cut.output_shape():
        case [int(start)], [1], [*before], [*after] if sliced_axes(cut) == listed_axes(unsqueeze, 1, rank) == [axis]:
            if isinstance(length := before[axis], int) and isinstance(width := after[axis], int):
                return _Window(cut.input_name(), axis, start, width, length)
    return None


def _moved_last(axis: int, rank: int) -> list[int]:
    return [*range(axis), *range(axis + 1, rank), axis]
