"""The nodes that have a size among their operands or attributes, and what it stands for once axes are free.

Each function rewrites those of one node. It returns the operands whose new values the shape rule needs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice

from converter.graph.builder import Array
from converter.passes.unpin.factors import Axis, AxisFlow, fixed, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.positions import FEW, NewSizes, slice_bounds, split_lengths, top_count, with_formulas
from converter.passes.unpin.readings import Reading, as_constant, numbered
from converter.sampling.labels import is_plain_pool, may_be_adaptive_pool
from shapeinf.axes import listed_axes, output_shape, shape
from shapeinf.dims.arithmetic import exact_quotient, floor_divide
from shapeinf.dims.expr import Size
from shapeinf.sites import Site

_MAX_HOPS, _MOST_SIZES = 4, 3


def _resize(flows: Flows, site: Site) -> NewSizes:
    if not site.input_name(3) or shape(site, 3) == (0,):
        return {}
    x, after = flows.of(site.input_name()), output_shape(site)
    axes = [axis % len(after) for axis in site.attribute("axes") or range(len(after))]
    sizes = [new_length(axis) if old_length(axis) == size else size for axis, size in zip(x.axes, after, strict=True)]
    known = {axis: formula for axis, formula in zip(axes, flows.computed(site, 3), strict=False) if formula is not None}
    resized = [axis for axis in axes if old_length(x.axes[axis]) != after[axis]]
    # A side that is resized to the length that it has looks like one that is left alone.
    sides = range(1, len(after) - 1) if 1 in resized else range(2, len(after))
    resized = [
        axis for axis in axes if axis not in known and (axis in resized or (axis in sides and is_free(x.axes[axis])))
    ]
    if resized and site.numbers(3) and site.attribute("keep_aspect_ratio_policy", "stretch") == "stretch":
        known |= zip(resized, _output_size(flows, site, after, resized, x.axes), strict=True)
    return {3: [known.get(axis, sizes[axis]) for axis in axes]}


def _affine_grid(flows: Flows, site: Site) -> NewSizes:
    sides, batch = output_shape(site)[1:-1], flows.of(site.input_name()).shape[0]
    if any(formula is not None for formula in flows.computed(site, 1)[2:]):
        return {1: [batch, 1, *with_formulas(flows, site, 1)[2:]]}
    return {1: [batch, 1, *_output_size(flows, site, (batch, 1, *sides), range(2, 2 + len(sides)))]}


def _output_size(
    flows: Flows, site: Site, after: Sequence[Size], axes: Sequence[int], x: Sequence[Axis] = ()
) -> list[Size]:
    """What a fixed output size stands for."""
    others: dict[tuple[Size, ...], str] = {}
    for other, name in flows.shapes.items():
        is_alike = len(other) == len(after) and all(old_length(other[axis]) == after[axis] for axis in axes)
        if is_alike and any(is_free(other[axis]) for axis in axes) and len(others) < _MOST_SIZES:
            others.setdefault(tuple(new_length(other[axis]) for axis in axes), name)
    readings = numbered("size", ((f"the size of '{name}'", [*sizes]) for sizes, name in others.items()))
    sides = [(old_length(x[axis]), new_length(x[axis]), after[axis]) for axis in axes] if x else []
    is_moving = any(old != new for old, new, _ in sides)
    ups = [exact_quotient(size, old) for old, _, size in sides]
    downs = [exact_quotient(old, size) for old, _, size in sides]
    if is_moving and None not in ups:
        larger = [new * (up or 1) for (_, new, _), up in zip(sides, ups, strict=True)]
        readings.append(Reading("multiple", "a multiple of the input size", larger))
    # Nobody resizes to the size that a tensor has.
    readings.insert(0 if set(ups) == {1} else len(readings), as_constant([after[axis] for axis in axes]))
    if is_moving and None not in downs and set(downs) <= {1, 2, 4, 8} and len(set(downs)) == 1:
        smaller = [floor_divide(new, down or 1) for (_, new, _), down in zip(sides, downs, strict=True)]
        readings.append(Reading("fraction", "a fraction of the input size", smaller))
    return flows.choose(site, f"the size {'x'.join(str(after[axis]) for axis in axes)}", readings)


def _expand(flows: Flows, site: Site) -> NewSizes:
    before, after = shape(site), output_shape(site)
    kept = [None] * (len(after) - len(before)) + [*before]
    known = [*[None] * len(after), *flows.computed(site, 1)][-len(after) :] if after else []
    lengths = enumerate(zip(kept, after, known, strict=True))
    return {
        1: [1 if old == new else formula or _repeats(flows, site, axis, new) for axis, (old, new, formula) in lengths]
    }


def _tile(flows: Flows, site: Site) -> NewSizes:
    counts = zip(shape(site), site.numbers(1) or (), flows.computed(site, 1), strict=False)
    repeats = [
        formula or (_repeats(flows, site, axis, count) if length == 1 else count)
        for axis, (length, count, formula) in enumerate(counts)
    ]
    return {1: repeats} if repeats else {}


def _repeats(flows: Flows, site: Site, axis: int, count: Size) -> Size:
    """Most such axes are freed by the node that joins them to a free one. This is for the others."""
    others = list(flows.lengths_of(count)) if count != 1 else []
    if others:
        flows.repeated.add((site, axis))
    if (site, axis) not in flows.unjoined:
        return count
    return flows.choose(site, f"the length {count} of axis {axis}", [*numbered("length", others), as_constant(count)])


def _pad(flows: Flows, site: Site) -> NewSizes:
    x, written = flows.of(site.input_name()), site.numbers(1)
    if not written:
        return {}
    pads, axes = with_formulas(flows, site, 1), listed_axes(site, 3, len(x.axes)) or range(len(x.axes))
    for place, axis in enumerate(axes):
        before, after = pads[place :: len(axes)]
        if is_free(x.axes[axis]) and isinstance(after, int) and after > FEW and before == 0:
            total, length = output_shape(site)[axis], x.shape[axis]
            targets = [("length", text, size) for text, size in islice(flows.lengths_of(total), 1)]
            targets.append(("fixed", f"the length {total}", total))
            readings = [Reading(key, f"what is missing from {text}", size - length) for key, text, size in targets]
            readings += [Reading("double", "the length itself", length)] * (after == old_length(x.axes[axis]))
            pads[place + len(axes)] = flows.choose(site, f"the padding of {after}", [as_constant(after), *readings])
    return {1: pads}


def _pool(flows: Flows, site: Site) -> NewSizes:
    x, kernel = flows.of(site.input_name()), site.attribute("kernel_shape")
    if not any(map(is_free, x.axes[2:])) or any(site.attribute("pads", ())) or len(site.node.outputs) > 1:
        return {}
    whole = [axis for axis, size in enumerate(kernel, 2) if size == shape(site)[axis]]
    others = [axis for axis in range(2, len(x.axes)) if axis not in whole]
    is_strip = all(kernel[axis - 2] == 1 and output_shape(site)[axis] == shape(site)[axis] for axis in others)
    if is_strip and max(kernel) > 1 and any(is_free(x.axes[axis]) for axis in whole):
        # A small kernel is more likely to have met a small input.
        is_certain = max(kernel) > FEW or may_be_adaptive_pool(site.node.proto)
        readings = [*[as_constant(False)] * (not is_certain), Reading("whole", "the whole axis", True)]
        if not flows.is_kept(site) and flows.choose(site, f"the kernel {kernel}", readings):
            axes = [fixed(1) if axis in whole else own for axis, own in enumerate(x.axes)]
            flows.replacements[site] = AxisFlow(_pooled(x.array, site.op_type, whole, len(axes)), tuple(axes))
    elif _was_adaptive(site):
        flows.refuse_unless_kept(site, f"its kernel {kernel} comes from an adaptive pool at the exported size")
    return {}


def _pooled(x: Array, operator: str, axes: Sequence[int], rank: int) -> Array:
    if len(axes) == rank - 2:
        return x.builder.op(f"Global{operator}", x)
    return x.along("ReduceMax" if operator == "MaxPool" else "ReduceMean", axes)


def _was_adaptive(site: Site) -> bool:
    """By the exporter's notes, or as a part of a pyramid, whose small maps are enlarged again."""
    if is_plain_pool(site.node.proto, site.attribute("kernel_shape")):
        return False
    if may_be_adaptive_pool(site.node.proto):
        return True
    if site.attribute("strides") != site.attribute("kernel_shape") or site.op_type != "AveragePool":
        return False
    siblings = [user for user in site.body.users(site.input_name()) if user.op_type == "AveragePool"]
    return len(siblings) > 1 or (min(site.attribute("kernel_shape")) > 2 and leads_to(site, "Resize"))


def _grid_sample(flows: Flows, site: Site) -> NewSizes:
    x, grid = flows.of(site.input_name()), flows.of(site.input_name(1))
    if (
        any(map(is_free, x.axes[2:]))
        and not any(map(is_free, grid.axes[1:]))
        and shape(site)[2:] == shape(site, 1)[1:-1]
    ):
        flows.refuse_unless_kept(site, f"its grid '{site.input_name(1)}' was made for the exported size")
    return {}


def leads_to(site: Site, operator: str, hops: int = _MAX_HOPS) -> bool:
    return bool(hops) and any(user.op_type == operator or leads_to(user, operator, hops - 1) for user in site.users())


REWRITES: dict[str, Callable[[Flows, Site], NewSizes]] = {
    "AffineGrid": _affine_grid,
    "AveragePool": _pool,
    "Expand": _expand,
    "GridSample": _grid_sample,
    "MaxPool": _pool,
    "Pad": _pad,
    "Resize": _resize,
    "Slice": slice_bounds,
    "Split": split_lengths,
    "Tile": _tile,
    "TopK": top_count,
}
