"""Resize, GridSample and their kin."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from shapeinf.dims import reals
from shapeinf.dims.forms import Float, RealOperation
from shapeinf.dims.handle import DimensionHandle, derived
from shapeinf.dims.logic import any_of
from shapeinf.engine.context import Context, Unresolved
from shapeinf.engine.registry import shape_rule
from shapeinf.rules.operands import require_rank
from shapeinf.rules.overflow import require_no_overflow, stays_finite
from shapeinf.values import Shape, Tensor


def _is_given(tensor: Tensor | None) -> bool:
    return tensor is not None and (tensor.known_shape is None or tensor.shape.element_count.constant != 0)


@shape_rule("Upsample", "Resize")
def upsample(ctx: Context, x: Tensor, scales: Tensor, *, mode: str) -> Shape:
    return resize(ctx, x, None, scales, mode=mode)


@shape_rule("Resize", since=11)
def resize(
    ctx: Context,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Shape:
    ctx.expect(mode in ("nearest", "linear", "cubic"), f"'{mode}' is not a Resize mode")
    ctx.expect(_is_given(scales) != _is_given(sizes), "it needs either scales or sizes")
    amounts = scales if _is_given(scales) else sizes
    assert amounts is not None
    count = None if amounts.known_shape is None else amounts.shape.element_count.constant
    shape = ctx.shape(x, count) if count and not axes else x.shape
    places = ctx.axes(axes or range(len(shape)), len(shape))
    before = [shape[axis] for axis in places]
    if count is None:
        after = [ctx.undecided_dim(amounts) for _ in places]
    else:
        ctx.expect(count == len(places), f"it resizes {len(places)} axes, but has {count} scales or sizes")
        if amounts is scales:
            after = _scaled(ctx, before, amounts)
        elif keep_aspect_ratio_policy != "stretch" and min(axes or [0]) < 0:
            raise Unresolved("with keep_aspect_ratio_policy, onnxruntime ignores negative axes; count them from 0")
        else:
            after = _sized(ctx, before, Shape(ctx.dims(amounts)), places, keep_aspect_ratio_policy)
    resized = dict(zip(places, after, strict=True))
    result = Shape(resized.get(axis, dim) for axis, dim in enumerate(shape))
    _require_resizable_axes(ctx, shape, result, mode)
    return result


def _scaled(ctx: Context, lengths: Sequence[DimensionHandle], scales: Tensor) -> list[DimensionHandle]:
    require_no_overflow(ctx, scales)
    elements = ctx.elements(scales)
    dims = []
    for length, scale in zip(lengths, [None] * len(lengths) if elements is None else elements.flat, strict=True):
        if scale is None or (reals.is_finite(scale) and not stays_finite(ctx, scale)):
            dims.append(ctx.undecided_dim(scales))
            continue
        sign = reals.difference_sign(scale, 0.0)
        ctx.expect(sign is not None and DimensionHandle(sign) > 0, "each scale must be a positive number")
        dims.append(derived(reals.to_integer("floor", _times(length, scale)), length))
    return dims


def _times(length: DimensionHandle, scale: Float) -> Float:
    """onnxruntime multiplies in float32, so 10 by 0.7 is 7."""
    return reals.compute("*", 32, length.size, scale)


def _sized(
    ctx: Context, lengths: Sequence[DimensionHandle], sizes: Shape, places: Sequence[int], policy: str
) -> list[DimensionHandle]:
    ctx.expect(policy in ("stretch", "not_larger", "not_smaller"), f"'{policy}' is not an aspect ratio policy")
    for axis, length, size in zip(places, lengths, sizes, strict=True):
        ctx.equal(size, 0, "an empty axis cannot be enlarged", axis=axis, when=length <= 0)
        if policy != "not_smaller":
            ctx.at_most(1, size, "an axis cannot be resized to length 0", axis=axis, when=length >= 1)
    if policy == "stretch":
        return list(sizes)
    if policy == "not_smaller":
        ctx.at_most(1, ctx.maximum(*sizes), "an axis cannot be resized to length 0", when=ctx.has_elements(lengths))
    pick: RealOperation = "min" if policy == "not_larger" else "max"
    ratios = (reals.compute("/", 32, size.size, length.size) for size, length in zip(sizes, lengths, strict=True))
    scale = reduce(lambda a, b: reals.compute(pick, 32, a, b), ratios)
    if not reals.is_finite(scale):
        return [ctx.unknown_dim() for _ in lengths]
    return [
        derived(reals.to_integer("floor", reals.compute("+", 64, _times(each, scale), 0.5)), each) for each in lengths
    ]


def _require_resizable_axes(ctx: Context, before: Shape, after: Shape, mode: str) -> None:
    """onnxruntime interpolates spatial axes only, so a traced batch size in `sizes` fixes the batch."""
    rank = len(before)
    if mode == "nearest":
        return
    ctx.expect(rank in ((2, 3, 4, 5) if mode == "linear" else (2, 4)), f"{mode} Resize cannot take rank {rank}")
    if rank >= 4:
        reason = f"{mode} Resize cannot change the batch or the channels"
        ctx.equal(before[0], after[0], reason, axis=0)
        channels_first = any_of([rank == 5, before[-1].differs(after[-1])])
        ctx.equal(before[1], after[1], reason, axis=1, when=channels_first)


@shape_rule("GridSample")
def grid_sample(ctx: Context, x: Tensor, grid: Tensor, *, mode: str, padding_mode: str) -> Shape:
    modes = ("linear", "nearest", "cubic") if ctx.opset >= 20 else ("bilinear", "nearest", "bicubic")
    ctx.expect(mode in modes, f"the modes at opset {ctx.opset} are {', '.join(modes)}, not '{mode}'")
    ctx.expect(padding_mode in ("zeros", "border", "reflection"), f"'{padding_mode}' is not a padding mode")
    shape = sampled_shape(ctx, x, grid)
    ctx.expect(len(shape) == 4 or mode != modes[-1], f"{mode} sampling needs rank 4")
    return shape


@shape_rule("GridSample", domain="com.microsoft")
def sampled_shape(ctx: Context, x: Tensor, grid: Tensor) -> Shape:
    rank = (grid if x.known_shape is None else x).rank
    ctx.expect(rank in (4, 5), f"the input must have rank 4 or 5, not {rank}")
    batch, channels, *lengths = ctx.shape(x, rank)
    grid_batch, *positions, coordinates = ctx.shape(grid, rank, "the grid")
    ctx.equal(coordinates, rank - 2, "the grid needs one coordinate for each spatial axis", axis=rank - 1)
    batch = ctx.equal(batch, grid_batch, "the input and the grid must have the same batch size", axis=0)
    for axis, length in enumerate(lengths, 2):
        ctx.at_most(1, length, "an empty axis cannot be sampled", axis=axis)
    return Shape([batch, channels, *positions])


@shape_rule("AffineGrid")
def affine_grid(ctx: Context, theta: Tensor, size: Tensor) -> Shape:
    require_rank(ctx, [1], size=size)
    sizes = ctx.dims(size)
    ctx.expect(len(sizes) in (4, 5), f"the size must have 4 or 5 entries, not {len(sizes)}")
    batch, _, *lengths = sizes
    matrices = Shape([batch, len(lengths), len(lengths) + 1])
    batch = ctx.same_shape(ctx.shape(theta, 3, "theta"), matrices, "theta must hold one matrix for each image")[0]
    for axis, length in enumerate(lengths, 2):
        ctx.at_most(1, length, "each length must be positive", axis=axis)
    return Shape([batch, *lengths, len(lengths)])
