"""A pipeline's steps as nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from converter.graph.names import Names
from converter.graph.opset_range import OLDEST_OPSET
from converter.photos.resizing import resized
from converter.photos.sizes import Fixed, ShortSide, Side, Sides, SizeRule
from converter.photos.steps import Crop, Frame, Grey, Mirror, Pad, Resize, ReverseChannels, Step, Table
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.target import Form, Target

_GREY_WEIGHTS, _GREY_UNIT = [19595, 38470, 7471], 2**16


@dataclass(frozen=True)
class Placed:
    """Where the photo lies along one side of the image that has been made of it."""

    length: SamplingArray
    scale: SamplingArray
    start: SamplingArray
    """Both in float32: a position p in the photo is at p * scale + start."""
    is_inside: SamplingArray | None = None
    """For each position, whether it is no padding. None if all are none."""


@dataclass(frozen=True)
class Image:
    pixels: SamplingArray
    """[batch, height, width, channels]"""
    channels: int
    sides: tuple[Placed, ...]


def lower_steps(photo: SamplingArray, sides: Sides, steps: Sequence[Step]) -> Image:
    builder = photo.builder
    pixels = photo if builder.may_write(Form.INNER_BYTES) else photo.to(np.float32).to(np.int32)
    one, zero = (builder.array(number, np.float32) for number in (1, 0))
    image, waiting = Image(pixels, 3, tuple(Placed(length, one, zero) for length in sides)), _reversing_late(steps)
    while waiting:
        match step := waiting.pop(0):
            case Resize():
                frame = waiting.pop(0) if waiting and isinstance(waiting[0], Crop | Pad) else None
                assert frame is None or isinstance(frame, Frame)
                image = _sampled(image, step, frame)
            case Frame():
                image = _sampled(image, None, step)
            case ReverseChannels():
                image = replace(image, pixels=image.pixels.take(np.arange(image.channels)[::-1], 3))
            case Grey():
                sums = (image.pixels.to(np.int32) * builder.array(_GREY_WEIGHTS, np.int32)).sum(3, keepdims=True)
                image = replace(image, pixels=((sums + _GREY_UNIT // 2) / _GREY_UNIT).to(pixels.dtype), channels=1)
            case Table(values):
                rows = builder.array(256 * np.arange(len(values)), np.int32)
                levels = image.pixels.to(np.int32) if image.pixels.dtype == np.uint8 else image.pixels.clip(0, 255)
                looked_up = builder.op("Gather", builder.array(values.ravel(), values.dtype), levels + rows)
                image = replace(image, pixels=looked_up, channels=max(image.channels, len(values)))
    return image


def size_after(steps: Sequence[Step], height: int, width: int) -> tuple[int, int]:
    builder = SamplingBuilder(OLDEST_OPSET, Target(), Names().new)
    sides = builder.array(height, np.int64), builder.array(width, np.int64)
    for step in steps:
        sides = _chosen(step.size, sides) if isinstance(step, Resize | Frame) else sides
    first, second = (int(side.value) for side in sides if side.value is not None)
    return first, second


def _reversing_late(steps: Sequence[Step]) -> list[Step]:
    """The channels are reversed after the resizes and frames, when the photo is small."""
    moved = list(steps)
    for place in range(len(moved) - 1):
        step, later = moved[place : place + 2]
        if isinstance(step, ReverseChannels) and isinstance(later, Resize | Frame):
            moved[place : place + 2] = (
                replace(later, fill=later.fill[::-1]) if isinstance(later, Frame) else later,
                step,
            )
    return moved


def _chosen(rule: SizeRule, sides: Sequence[SamplingArray]) -> Sides:
    height, width = rule(*sides)
    return height.maximum(1), width.maximum(1)


def _sampled(image: Image, resize: Resize | None, frame: Frame | None) -> Image:
    """A resize computes only what the frame after it keeps."""
    builder, before = image.pixels.builder, [side.length for side in image.sides]
    middle = _chosen(resize.size, before) if resize else before
    after = _chosen(frame.size, middle) if frame else middle
    may_pad = isinstance(frame, Crop | Pad) and not (resize and _covers(resize.size, frame.size))
    sides, placed, masks = [], [], []
    for old, m, length in zip(image.sides, middle, after, strict=True):
        offset = frame.anchor.offset(m - length) if frame else builder.array(0, np.int64)
        positions = builder.positions(length, np.int64) + offset
        if isinstance(frame, Mirror):
            positions = (positions % (m * 2)).minimum(m * 2 - 1 - positions % (m * 2))
        sides.append(side := Side(old.length, m, positions.clip(0, m - 1)))
        masks.append(mask := side.wanted.equals(positions) if may_pad else None)
        growth = m.to(np.float32) / old.length.to(np.float32)
        earlier = None if old.is_inside is None else old.is_inside.take(side.wanted * old.length / m)
        inside = [each for each in (mask, earlier) if each is not None]
        start = old.start * growth - offset.to(np.float32)
        placed.append(Placed(length, old.scale * growth, start, builder.all(inside) if inside else None))
    rows, columns = sides
    if resize:
        pixels = resized(image.pixels, image.channels, resize.mode, rows, columns)
    else:
        pixels = image.pixels.take(rows.wanted, 1).take(columns.wanted, 2)
    if frame and masks[0] is not None and masks[1] is not None:
        is_inside = masks[0].unsqueeze(1, 2) & masks[1].unsqueeze(1)
        pixels = is_inside.choose(pixels, np.array(frame.fill))
    return Image(pixels, image.channels, tuple(placed))


def _covers(resized_to: SizeRule, frame: SizeRule) -> bool:
    """Whether the frame lies inside the image, whatever the photo's size."""
    match resized_to, frame:
        case ShortSide(length, None), Fixed(height, width):
            return length >= max(height, width)
        case Fixed(rows, columns), Fixed(height, width):
            return rows >= height and columns >= width
    return False
