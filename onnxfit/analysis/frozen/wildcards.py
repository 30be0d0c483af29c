"""A Reshape whose -1 swallows a dim, because a constant has taken that dim's place.

The element count still fits, so other sizes run, and a later Reshape may even restore the shape. What gives it away
is where the new axes fall: across the dim, and not between the axes that the input had.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse

from onnxfit.analysis.frozen.constant import FrozenConstant, in_order, in_target, input_dims
from onnxfit.analysis.frozen.evidence import Evidence
from shapeinf.dims.arithmetic import exact_quotient
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Symbol, multiply
from shapeinf.dims.handle import DimensionHandle
from shapeinf.sites import Site

_POINTWISE = ("Abs", "Cast", "Clip", "Erf", "Exp", "Gelu", "Identity", "LeakyRelu", "Neg", "Relu", "Sigmoid", "Tanh")


@dataclass(frozen=True)
class _Reshape:
    site: Site
    before: tuple[Size, ...]
    after: tuple[Size, ...]
    free: int
    """The axis of the -1."""

    def is_written(self, axis: int) -> bool:
        """Whether the target spells an axis out, and does not take it from some tensor's shape."""
        output = self.site.output()
        length = output.shape[axis] if output else None
        return bool(length and length.constant is not None and length.origin and length.origin.axis is None)

    def frozen(self, axis: int, dim: Symbol, consequence: str, stands_for: Size | None = None) -> FrozenConstant:
        effect = f"this node's target shape hard-codes axis {axis} as {self.after[axis]}, {consequence}"
        return in_target(self.site, 1, axis, dim, effect, stands_for)


def swallowing_wildcards(evidence: Evidence) -> Iterator[FrozenConstant]:
    softened = {_softmax_length(site) for site in evidence.sites("Softmax")}
    for reshape in filter(None, map(_with_wildcard, evidence.sites("Reshape"))):
        for dim in in_order(input_dims(reshape.after[reshape.free]) & input_dims(*reshape.before)):
            if reshape.free == 0:
                yield from _folded_into_the_batch(reshape, dim, evidence)
            elif dim not in input_dims(*reshape.after[: reshape.free]):
                yield from _cut_by_the_axes_in_front(reshape, dim, evidence)
                yield from _joined_under_a_softmax(reshape, dim, evidence, softened)


def _with_wildcard(site: Site) -> _Reshape | None:
    target = site.input(1)
    values = () if target is None or target.values is None else target.values.ravel().tolist()
    sizes = [value.size if isinstance(value, DimensionHandle) else value for value in values]
    before, after = site.shape() or (), site.output_shape() or ()
    return _Reshape(site, before, after, sizes.index(-1)) if -1 in sizes and len(sizes) == len(after) else None


def _divides(part: Size, whole: Size) -> bool:
    return exact_quotient(whole, part) is not None


def _cut_by_the_axes_in_front(reshape: _Reshape, dim: Symbol, evidence: Evidence) -> Iterator[FrozenConstant]:
    """As from [4 * N, 16, C] to [1, 4, 16, -1], which is right only where N is 1."""
    before, after, free = reshape.before, reshape.after, reshape.free
    place = max(axis for axis, size in enumerate(before) if dim in input_dims(size))
    front, reach = multiply(after[:free]), multiply(before[: place + 1])
    # Otherwise the dim's own axis is split, as into two halves.
    spills = not _divides(multiply(before[place + 1 :]), multiply(after[free + 1 :]))
    if not (spills or len(input_dims(before[place])) > 1):
        return
    outer = multiply(before[:place])
    axis = next((axis for axis in range(free) if not _divides(multiply(after[: axis + 1]), outer)), None)
    if axis is None:
        return
    if is_batch := dim in evidence.batches and evidence.is_sure_batch(dim):
        axis = axis if place else 0
    elif dim not in evidence.bound_at(reshape.site):
        return  # a view in place of a transpose, which PyTorch scrambles alike
    if not reshape.is_written(axis) or _is_undone(reshape.site, before):
        return
    behind_one = is_batch and spills and after[axis] == 1
    if behind_one or (not _divides(front, reach) and (not spills or _cuts_at_some_size(front, reach, evidence))):
        same_place = before[axis] if axis == place and before[:axis] == after[:axis] else None
        yield reshape.frozen(axis, dim, f"so its -1 absorbs {dim.name}", dim.expr if is_batch else same_place)


def _cuts_at_some_size(front: Size, reach: Size, evidence: Evidence) -> bool:
    """The model's conditions can make two sizes fit although their formulas do not."""
    for sizes in evidence.examples:
        part, whole = substitute(front, sizes), substitute(reach, sizes)
        if isinstance(part, int) and isinstance(whole, int) and part and whole % part:
            return True
    return False


def _is_undone(site: Site, shape: tuple[Size, ...]) -> bool:
    """Whether the old shape comes back before any node has cared where an element lies."""
    for step in (site, *filter(_is_pointwise, site.downstream(_is_pointwise))):
        if step.output_name() in step.body.output_names:
            return False
        for user in filterfalse(_is_pointwise, step.users()):
            if user.operator != "Shape" and (user.operator, user.output_shape()) != ("Reshape", shape):
                return False
    return True


def _is_pointwise(site: Site) -> bool:
    return site.operator in _POINTWISE


def _softmax_length(site: Site) -> DimensionHandle | None:
    tensor, axis = site.input(), site.attribute("axis")
    return tensor.shape[axis] if tensor and isinstance(axis, int) and -tensor.rank <= axis < tensor.rank else None


def _joined_under_a_softmax(
    reshape: _Reshape, dim: Symbol, evidence: Evidence, softened: set[DimensionHandle | None]
) -> Iterator[FrozenConstant]:
    """As from [N, T, C] to [1, -1, C]. Packing tokens so is harmless, until the samples attend to each other."""
    output = reshape.site.output()
    is_packed = reshape.free == 1 and reshape.after[0] == 1 and reshape.after[1] != dim.expr and len(reshape.before) > 2
    if is_packed and output and output.shape[1] in softened and dim in evidence.batches and evidence.is_sure_batch(dim):
        yield reshape.frozen(0, dim, f"so its -1 absorbs {dim.name}, and a Softmax runs across samples", dim.expr)


def _folded_into_the_batch(reshape: _Reshape, dim: Symbol, evidence: Evidence) -> Iterator[FrozenConstant]:
    """As from [N, 16, H, W] to [-1, 400]. Frames and windows are cut alike, so it takes a further sign."""
    before, after = reshape.before, reshape.after
    sides = [axis for axis, size in enumerate(before) if axis and input_dims(size)]
    if len(before) < 3 or not sides or dim in input_dims(before[0], *after[1:]):
        return
    if _divides(multiply(after[1:]), multiply(before[sides[-1] + 1 :])):
        return
    is_cut_image = len(sides) > 1 and dim in evidence.bound_at(reshape.site)
    is_flattened_image = is_cut_image and len(after) == 2
    passes_for_the_batch = any(
        named.dim and named.dim.expr == before[0] and named.shape[named.axis].size == after[0]
        for named in evidence.output_axes
    )
    written = [axis for axis in range(1, len(after)) if reshape.is_written(axis) and after[axis] != 1]
    axis = min(written, key=lambda axis: after[axis] in before, default=None)
    consequence = f"so its -1 folds {dim.name} into the batch"
    if not axis or _is_undone(reshape.site, before):
        return
    if is_flattened_image or passes_for_the_batch:
        others = multiply(size for place, size in enumerate(after) if place not in (0, axis))
        yield reshape.frozen(axis, dim, consequence, exact_quotient(multiply(before[1:]), others))
    elif is_cut_image and (places := _spelt_sides(reshape, sides)):
        own = (side for side in sides if dim in input_dims(before[side]))
        yield from (reshape.frozen(places[side], dim, consequence, before[side]) for side in own)
    elif is_cut_image and after[0] in evidence.output_leads:
        yield reshape.frozen(axis, dim, consequence)


def _spelt_sides(reshape: _Reshape, sides: list[int]) -> dict[int, int]:
    """Where the target spells each side out, as in [-1, 1, 2, 2, 6, 4] for [1, 4, H, W]. Empty if it does not."""
    before, after = reshape.before, reshape.after
    places = {side: side + len(after) - len(before) for side in sides}
    if not all(place > 0 and reshape.is_written(place) for place in places.values()):
        return {}
    channels_before = multiply(size for axis, size in enumerate(before) if axis and axis not in places)
    channels_after = multiply(size for axis, size in enumerate(after) if axis and axis not in places.values())
    return places if channels_before == channels_after else {}
