"""A list that a Loop appends to and that is then stacked or concatenated, as an output that the Loop stacks itself."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

from onnx import helper

from converter.change import change_at
from converter.graph.builder import Array
from converter.target import Edit, Job, Violation
from shapeinf.dims.expr import Size, Source, sources_of
from shapeinf.sites import Site

_CARRIED_FROM = 2
"""A Loop's first inputs are its trip count and its condition. Its body's first output is the condition."""


@dataclass(frozen=True)
class _List:
    place: int
    """Among the values that the Loop carries."""
    empty: Site
    append: Site
    joins: list[Site]


def as_scan_output(violation: Violation) -> Edit | None:
    site = violation.site
    for loop in filter(None, [site.body.owner, site.producer(), *site.users()]):
        if loop.operator == "Loop" and any(site in (one.empty, one.append, *one.joins) for one in _lists(loop)):
            return Edit(partial(_stack, loop, violation.reason))
    return None


def _lists(loop: Site) -> Iterator[_List]:
    """TensorRT needs the length of a scan output beforehand, so the trip count must be known."""
    body = loop.bodies.get("body")
    if body is None or body.trips is None or not loop.input_name():
        return
    for place, (taken, given) in enumerate(zip(body.input_names[_CARRIED_FROM:], body.output_names[1:], strict=False)):
        empty, append, joins = loop.producer(_CARRIED_FROM + place), body.producer(given), loop.users(place)
        if not empty or not append or (empty.operator, append.operator) != ("SequenceEmpty", "SequenceInsert"):
            continue
        only_appends = body.users(taken) == [append] and not append.input_name(2) and not append.users()
        is_unseen = taken not in body.output_names and body.output_names.count(given) == 1
        is_only_joined = all(join.operator == "ConcatFromSequence" for join in joins)
        if only_appends and is_unseen and is_only_joined and loop.output_name(place) not in loop.body.output_names:
            shape = append.shape(1)
            if shape is not None and all(join.attribute("new_axis") or _is_steady(shape) for join in joins):
                yield _List(place, empty, append, joins)


def _is_steady(shape: tuple[Size, ...]) -> bool:
    return all(sources_of(size) <= {Source.INPUT} for size in shape)


def _stack(loop: Site, reason: str, job: Job) -> None:
    editor, node = job.editor, deepcopy(loop.node.proto)
    if editor.has_replaced(loop):
        return
    body = next(attribute.g for attribute in node.attribute if attribute.name == "body")
    lists = list(_lists(loop))
    for one in reversed(lists):
        del node.input[_CARRIED_FROM + one.place], body.input[_CARRIED_FROM + one.place]
        del node.output[one.place], body.output[1 + one.place]
    for one in lists:
        element, copy = one.append.input(1), body.node[one.append.node.index]
        assert element is not None
        copy.op_type, copy.output[0] = "Identity", editor.names(loop.body).new("element")
        del copy.input[0]
        body.output.append(helper.make_tensor_value_info(copy.output[0], element.dtype, None))
        node.output.append(editor.names(loop.body).new("stacked"))
        stacked = editor.builder(loop.body).named(node.output[-1], element.dtype)
        for join in one.joins:
            editor.replace(join, [_joined(stacked, join, element.rank)], None)
    editor.replace_by_nodes(loop, [node], change_at(loop, "Loop with a sequence", "Loop with a scan output", reason))


def _joined(stacked: Array, join: Site, rank: int) -> Array:
    """The trips move from the first axis to the one that the elements are joined along."""
    builder, is_new = stacked.builder, join.attribute("new_axis")
    axis = join.attribute("axis") % (rank + is_new)
    moved = stacked.transpose([*range(1, axis + 1), 0, *range(axis + 1, rank + 1)]) if axis else stacked
    if is_new:
        return moved
    shape = builder.op("Shape", moved)
    lengths = [shape.take([place]) for place in range(rank + 1)]
    lengths[axis : axis + 2] = [lengths[axis] * lengths[axis + 1]]
    return builder.op("Reshape", moved, builder.joined(lengths))
