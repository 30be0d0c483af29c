"""The nodes that have a size among their operands or attributes, and what it stands for once axes are free.

Each function rewrites those of one node. It returns the operands whose new values the shape rule needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

from converter.passes.unpin.factors import Axis, Factor, is_free, new_length, old_length
from converter.passes.unpin.flows import Flows, written_sizes
from converter.passes.unpin.lookups import regenerate_indices
from converter.passes.unpin.margins import pad_widths
from converter.passes.unpin.pools import pool_kernel
from converter.passes.unpin.positions import FEW, NewSizes, slice_bounds, split_lengths, top_count, with_formulas
from converter.passes.unpin.ramps import is_round
from converter.passes.unpin.readings import Reading, as_constant, numbered
from shapeinf.axes import output_shape, shape
from shapeinf.dims import reals
from shapeinf.dims.arithmetic import exact_quotient, floor_divide
from shapeinf.dims.expr import Size
from shapeinf.sites import Site, SiteError

_MOST_SIZES = 3
_SCALES = (0.75, *(tenths / 10 for tenths in range(1, 20) if tenths % 5), 1.25, 1.5)


def _resize(flows: Flows, site: Site) -> NewSizes:
    if not site.input_name(3) or shape(site, 3) == (0,):
        _refuse_odd_scales(flows, site)
        return {}
    x, after = flows.of(site.input_name()), output_shape(site)
    axes = [axis % len(after) for axis in site.attribute("axes") or range(len(after))]
    sizes = [new_length(axis) if old_length(axis) == size else size for axis, size in zip(x.axes, after, strict=True)]
    known = {axis: formula for axis, formula in zip(axes, flows.computed(site, 3), strict=False) if formula is not None}
    changed = [axis for axis in axes if old_length(x.axes[axis]) != after[axis]]
    # A side that is resized to the length that it has looks like one that is left alone.
    sides = range(1, len(after) - 1) if 1 in changed else range(2, len(after))
    changed += [axis for axis in sides if is_free(x.axes[axis])]
    resized = [axis for axis in axes if axis in changed and axis not in known and isinstance(after[axis], int)]
    if resized and site.attribute("keep_aspect_ratio_policy", "stretch") == "stretch":
        known |= zip(resized, _output_size(flows, site, after, resized, x.axes), strict=True)
    return {3: [known.get(axis, sizes[axis]) for axis in axes]}


def _refuse_odd_scales(flows: Flows, site: Site) -> None:
    """A scale such as 1.0667 that gives a whole size was worked out to reach that size."""
    x, scales = flows.of(site.input_name()), site.numbers(2) or ()
    for axis, scale in zip(site.attribute("axes") or range(len(x.axes)), scales, strict=False):
        old, is_odd = old_length(x.axes[axis]), not is_round(scale) and not _is_whole(1 / scale)
        gives_whole_size = is_free(x.axes[axis]) and isinstance(old, int) and _is_whole(old * scale)
        if is_odd and gives_whole_size and not any(flows.computed(site, 2)):
            flows.refuse_unless_kept(site, f"its scale {scale:g} was computed for a length of {old}")


def _is_whole(number: float) -> bool:
    return math.isclose(number, round(number), rel_tol=1e-6)


def _fold(flows: Flows, site: Site) -> NewSizes:
    """Any number of blocks cannot fill an image of a fixed size."""
    after = output_shape(site)
    if not is_free(flows.of(site.input_name()).axes[2]) or not site.numbers(1):
        return {}
    if any(flows.computed(site, 1)):
        return {1: with_formulas(flows, site, 1)}
    what = f"the size {'x'.join(map(str, after[2:]))}"
    if not (readings := _sizes_alike(flows, after, range(2, len(after))) or _overlapped(flows, site)):
        raise SiteError(site, f"it folds a dynamic number of blocks into {what}, which no other tensor has")
    return {1: flows.choose(site, what, readings)}


def _overlapped(flows: Flows, site: Site) -> list[Reading[list[Size]]]:
    """For blocks that lie in one row and fill it, as the frames of a signal do."""
    blocks, sides = flows.of(site.input_name()).axes[2], [*output_shape(site)[2:]]
    kernel, strides = site.numbers(2) or sides, site.attribute("strides") or [1] * len(sides)
    long = [axis for axis, side in enumerate(sides) if side != kernel[axis]]
    if len(long) != 1 or sides[axis := long[0]] != (old_length(blocks) - 1) * strides[axis] + kernel[axis]:
        return []
    sides[axis] = (new_length(blocks) - 1) * strides[axis] + kernel[axis]
    return [Reading("filled", "what the blocks fill", sides)]


def _affine_grid(flows: Flows, site: Site) -> NewSizes:
    sides, batch = output_shape(site)[1:-1], flows.of(site.input_name()).shape[0]
    if any(formula is not None for formula in flows.computed(site, 1)[2:]):
        return {1: [batch, 1, *with_formulas(flows, site, 1)[2:]]}
    return {1: [batch, 1, *_output_size(flows, site, (batch, 1, *sides), range(2, 2 + len(sides)))]}


def _output_size(
    flows: Flows, site: Site, after: Sequence[Size], axes: Sequence[int], x: Sequence[Axis] = ()
) -> list[Size]:
    """What a fixed output size stands for."""
    readings = _sizes_alike(flows, after, axes)
    sides = [(old_length(x[axis]), new_length(x[axis]), after[axis]) for axis in axes] if x else []
    is_moving = any(old != new for old, new, _ in sides)
    ups = [exact_quotient(size, old) for old, _, size in sides]
    if is_moving and None not in ups:
        larger = [new * (up or 1) for (_, new, _), up in zip(sides, ups, strict=True)]
        readings.append(Reading("multiple", "a multiple of the input size", larger))
    # Nobody resizes to the size that a tensor has.
    readings.insert(0 if set(ups) == {1} else len(readings), as_constant([after[axis] for axis in axes]))
    readings += _in_proportion(sides) if is_moving else ()
    return flows.choose(site, f"the size {'x'.join(str(after[axis]) for axis in axes)}", readings)


def _sizes_alike(flows: Flows, after: Sequence[Size], axes: Sequence[int]) -> list[Reading[list[Size]]]:
    """Those of the tensors that had these lengths on these axes."""
    others: dict[tuple[Size, ...], str] = {}
    for other, name in flows.shapes.items():
        is_alike = len(other) == len(after) and all(old_length(other[axis]) == after[axis] for axis in axes)
        if is_alike and any(is_free(other[axis]) for axis in axes) and len(others) < _MOST_SIZES:
            others.setdefault(tuple(new_length(other[axis]) for axis in axes), name)
    options = [(f"the size of '{name}'", [*sizes]) for sizes, name in others.items()]
    if not options and len(axes) == 1 and after[axes[0]] not in range(FEW + 1):  # sequences are often turned
        options = [(text, [length]) for text, length in flows.lengths_of(after[axes[0]]) if not flows.is_batch(length)]
    return numbered("size", options)


def _in_proportion(sides: Sequence[tuple[Size, Size, Size]]) -> Iterator[Reading[list[Size]]]:
    """Relations between the old sides and the sizes that are too close for chance. Each side is old, new and size."""
    known = [(old, new, size) for old, new, size in sides if isinstance(old, int) and isinstance(size, int) and old > 1]
    if len(known) < len(sides):
        return
    ratios = {Fraction(size, old) for old, _, size in known if old != size}
    is_oblong, keeps_a_side = len({old for old, _, _ in known}) > 1, any(old == size for old, _, size in known)
    for parts in (2, 4, 8, *[3] * is_oblong):
        if all(old // parts == size for old, _, size in known):
            yield Reading("fraction", f"1/{parts} of the input size", [floor_divide(new, parts) for _, new, _ in known])
            break
    if len(ratios) == 1 and (is_oblong or keeps_a_side):
        (ratio,) = ratios
        scaled = [
            new if old == size else floor_divide(new * ratio.numerator, ratio.denominator) for old, new, size in known
        ]
        yield Reading("ratio", f"{ratio} of the input size", scaled)
    elif is_oblong:
        for scale in (scale for scale in _SCALES if all(int(old * scale) == size for old, _, size in known)):
            scaled = [reals.to_integer("floor", reals.compute("*", 64, new, scale)) for _, new, _ in known]
            yield Reading("ratio", f"{scale} times the input size", scaled)
            break
    zooms = {Fraction(size - 1, old - 1) for old, _, size in known}
    if len(zooms) == 1 and (zoom := zooms.pop()) in (2, 4, 8, 16):
        yield Reading(
            "corners", f"{zoom} times the span between the corners", [(new - 1) * int(zoom) + 1 for _, new, _ in known]
        )
    if len(offsets := {size - old for old, _, size in known}) == 1 and 0 < abs(offset := offsets.pop()) <= FEW:
        yield Reading("offset", f"the input size {offset:+}", [new + offset for _, new, _ in known])


def _expand(flows: Flows, site: Site) -> NewSizes:
    before, after = shape(site), output_shape(site)
    kept = [None] * (len(after) - len(before)) + [*before]
    known = [*[None] * len(after), *flows.computed(site, 1)][-len(after) :] if after else []
    lengths = enumerate(zip(kept, after, known, strict=True))
    return {
        1: [1 if old == new else formula or _repeats(flows, site, axis, new) for axis, (old, new, formula) in lengths]
    }


def _tile(flows: Flows, site: Site) -> NewSizes:
    counts = zip(shape(site), written_sizes(site, 1), flows.computed(site, 1), strict=False)
    repeats = [
        formula or (_repeats(flows, site, axis, count) if length == 1 else count)
        for axis, (length, count, formula) in enumerate(counts)
    ]
    return {1: repeats} if repeats else {}


def _repeats(flows: Flows, site: Site, axis: int, count: Size) -> Size:
    """Most such axes are freed by the node that joins them to a free one. This is for the others."""
    has_batch = any(map(flows.is_batch, flows.of(site.input_name()).shape))
    others = [
        (text, (Factor(count, length),))
        for text, length in flows.lengths_of(count)
        if count != 1 and not (has_batch and flows.is_batch(length))
    ]
    lengths = flows.new_axis(site, axis, others) if others else ()
    return new_length(lengths) if lengths else count


def _transform_length(flows: Flows, site: Site) -> NewSizes:
    x, written = flows.of(site.input_name()), site.numbers(1)
    axis = x.axes[(site.numbers(2) or [site.attribute("axis", -2)])[0]]
    if not written or not is_free(axis):
        return {}
    if written == [old_length(axis)]:
        return {1: [new_length(axis)]}
    others = numbered("length", flows.lengths_of(written[0]))
    whole = [Reading("whole", "that of the whole spectrum", 2 * new_length(axis) - 2)]
    is_whole = site.attribute("inverse") and written == [2 * old_length(axis) - 2]
    readings = [*others, *(whole if is_whole else ()), as_constant(written[0])]
    return {1: [flows.choose(site, f"the length {written[0]}", readings)]}


def _one_hot(flows: Flows, site: Site) -> NewSizes:
    depth = output_shape(site)[site.attribute("axis")]
    if isinstance(depth, int) and depth > FEW and any(flows.lengths_of(depth)):
        flows.refuse_unless_kept(site, f"its depth {depth} is the length of a dynamic axis")
    return {}


def _grid_sample(flows: Flows, site: Site) -> NewSizes:
    x, grid = flows.of(site.input_name()), flows.of(site.input_name(1))
    stays_behind = any(map(is_free, x.axes[2:])) and not any(map(is_free, grid.axes[1:]))
    if stays_behind and shape(site)[2:] == shape(site, 1)[1:-1]:
        flows.refuse_unless_kept(site, f"its grid '{site.input_name(1)}' was made for the exported size")
    return {}


REWRITES: dict[str, Callable[[Flows, Site], NewSizes]] = {
    "AffineGrid": _affine_grid,
    "AveragePool": pool_kernel,
    "Col2Im": _fold,
    "DFT": _transform_length,
    "Expand": _expand,
    "Gather": regenerate_indices,
    "GatherND": regenerate_indices,
    "GridSample": _grid_sample,
    "MaxPool": pool_kernel,
    "OneHot": _one_hot,
    "Pad": pad_widths,
    "Resize": _resize,
    "Slice": slice_bounds,
    "Split": split_lengths,
    "Tile": _tile,
    "TopK": top_count,
}
