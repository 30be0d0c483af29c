"""Any Resize as onnxruntime computes it: a plainer Resize where that serves, and otherwise taps on each axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from converter.errors import UnreadableError
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.nearest import TIE_TOLERANCE
from converter.sampling.lowering.taps import Taps, apply_taps, cubic, triangle, window_taps
from converter.sampling.nodes import ResizedAxis, ResizeNode
from converter.sampling.spec import Feature
from converter.target import Form

# What only concerns how the node is given its sizes, or its type.
_MATTERS_OF_FORM = {Feature.AXES, Form.RESIZE_AXES, Form.PARTIAL_AXES, Form.EMPTY_SIZES}
_NEWER_ATTRIBUTES = ("antialias", "axes", "keep_aspect_ratio_policy")


@dataclass(frozen=True)
class _Span:
    """One axis: its input and output lengths, and the float32 scale that places its samples."""

    axis: ResizedAxis
    n: SamplingArray
    m: SamplingArray
    scale: SamplingArray


def expand_resize(builder: SamplingBuilder, node: ResizeNode, causes: set[Feature | Form | None]) -> SamplingArray:
    operand, is_nearest = node.operand(), node.attribute("mode") == "nearest"
    if node.axes is None:
        raise UnreadableError("its output shape is not known")
    if node.attribute("antialias") and node.dtype() == "int8":
        raise UnreadableError("onnxruntime's antialias garbles negative int8 values, so no other form gives the same")
    x, spans = builder.operand(operand), _spans(builder, node, node.axes)
    causes = causes - _MATTERS_OF_FORM
    if node.coordinates == "align_corners":  # the lengths place the samples, so they can stand in for the scales
        causes -= {Form.FRACTIONAL_LENGTH}
    by_sizes = Form.NEAR_LENGTH in causes and (node.coordinates == "align_corners" or node.scales_give_whole_lengths)
    causes -= {Form.NEAR_LENGTH} if by_sizes else set()
    if is_nearest and node.attribute("nearest_mode") == "floor" and node.whole_factors:  # it repeats each element
        causes -= {Feature.TF_HALF_PIXEL}
    if x.dtype == np.uint8 or (not is_nearest and x.dtype.kind in "iub"):
        causes -= {Form.RESIZE_TYPES, Form.INTEGER_FILTER}
        x = x.to(np.float32)
    elif causes and not is_nearest and x.dtype != np.float64:
        x = x.to(np.float32)
    y = _expanded(x, node, spans) if causes else _plain(x, node, spans, by_sizes)
    if operand.dtype.kind in "iu" and not is_nearest:
        builder.notes.append("it computes in float32, so an integer result can be one off")
        limit = np.iinfo(operand.dtype)
        y = (builder.op("Round", y) if node.attribute("antialias") else y).clip(limit.min, limit.max)
    return y.to(operand.dtype)


def _spans(builder: SamplingBuilder, node: ResizeNode, axes: Sequence[ResizedAxis]) -> list[_Span]:
    position = node.SIZES if node.is_by_sizes else node.SCALES
    known, dtype = node.numbers(position), np.int64 if node.is_by_sizes else np.float32
    amounts = builder.operand(node.operand(position)) if known is None else builder.array(known, dtype)
    given = [amounts.take(place) for place in range(len(axes))]
    lengths = [builder.length(node.operand(), axis.index) for axis in axes]
    scales = given
    if node.is_by_sizes:
        scales = [_quotient(node, m.to(np.float32), n.to(np.float32)) for m, n in zip(given, lengths, strict=True)]
    if node.keeps_aspect_ratio:
        is_bound = node.attribute("keep_aspect_ratio_policy") == "not_larger"
        scales = [reduce(SamplingArray.minimum if is_bound else SamplingArray.maximum, scales)] * len(axes)
    spans = []
    for axis, n, amount, scale in zip(axes, lengths, given, scales, strict=True):
        if isinstance(axis.output_size, int):
            m = builder.array(axis.output_size, np.int64)
        elif axis.output_size == axis.input_size:
            m = n
        elif node.is_by_sizes and not node.keeps_aspect_ratio:
            m = amount
        else:
            m = (n.to(np.float32) * scale + (0.5 if node.keeps_aspect_ratio else 0)).floor().to(np.int64)
        spans.append(_Span(axis, n, m, scale))
    return spans


def _plain(x: SamplingArray, node: ResizeNode, spans: Sequence[_Span], by_sizes: bool) -> SamplingArray:
    """One Resize with an entry for every axis."""
    builder, operand, by_axis = x.builder, node.operand(), {span.axis.index: span for span in spans}
    settings = {name: value for name, value in node.attributes.items() if name not in _NEWER_ATTRIBUTES}
    settings |= {"antialias": 1} if node.attribute("antialias") else {}
    if node.coordinates == "tf_half_pixel_for_nn" and builder.opset not in Feature.TF_HALF_PIXEL.opsets:
        settings["coordinate_transformation_mode"] = "asymmetric"
    roi = None
    if node.coordinates == "tf_crop_and_resize":
        ends = [_roi(builder, node, axis)[end] for end in (0, 1) for axis in range(operand.rank)]
        roi = builder.vector(ends, np.float32)
    # onnxruntime takes scales that leave an axis empty, but no such sizes, so those need a Slice behind them.
    needs_sizes = node.coordinates == "align_corners" and node.scales is None
    needs_sizes &= not builder.may_write(Form.FRACTIONAL_LENGTH)
    if not (node.is_by_sizes or by_sizes) and (node.scales_give_whole_lengths or not needs_sizes):
        scales = [by_axis[axis].scale if axis in by_axis else 1 for axis in range(operand.rank)]
        return x.resized(settings, roi=roi, scales=builder.vector(scales, np.float32))
    sizes = [by_axis[axis].m if axis in by_axis else builder.length(operand, axis) for axis in range(operand.rank)]
    wanted = builder.vector(sizes)
    if node.is_by_sizes or node.scales_give_whole_lengths:
        return x.resized(settings, roi=roi, sizes=wanted)
    filled = wanted.maximum(builder.op("Shape", x, dtype=np.int64).minimum(1))
    starts = builder.array([0] * operand.rank, np.int64)
    return builder.op("Slice", x.resized(settings, roi=roi, sizes=filled), starts, wanted)


def _roi(builder: SamplingBuilder, node: ResizeNode, axis: int) -> tuple[SamplingArray, SamplingArray]:
    listed = [resized.index for resized in node.axes or ()]
    if axis not in listed:
        return builder.array(0, np.float32), builder.array(1, np.float32)
    known, place = node.numbers(node.ROI), listed.index(axis)
    if known is not None and len(known) != 2 * len(listed):
        raise UnreadableError("its roi needs a start and an end for each axis")
    roi = builder.operand(node.operand(node.ROI)).to(np.float32) if known is None else builder.array(known, np.float32)
    return roi.take(place), roi.take(place + len(listed))


def _expanded(x: SamplingArray, node: ResizeNode, spans: Sequence[_Span]) -> SamplingArray:
    builder, rank = x.builder, node.operand().rank
    # onnxruntime copies an input whose lengths all stay, whatever the scales. With antialias, it does so by axis.
    is_copied = builder.all(span.m.equals(span.n) for span in spans)
    if any(span.axis.scale is not None and not 1 <= span.axis.scale < 2 for span in spans):
        is_copied = builder.array(False, bool)
    changed = sorted((span for span in spans if span.axis in node.changed_axes), key=lambda span: span.axis.index)
    # With antialias, onnxruntime takes the last axis first, and stores integers after each.
    stored = node.dtype() if node.attribute("antialias") else None
    outside = []
    for span in reversed(changed) if stored in ("uint8", "int32") else changed:
        positions = builder.positions(span.m, np.float32)
        source = (span.scale.equals(1) | is_copied).choose(positions, _source(node, span, positions))
        sampled = span.m.equals(span.n).choose(positions, source) if node.attribute("antialias") else source
        x = apply_taps(x, rank, span.axis.index, _taps(node, span, sampled))
        if stored == "uint8":
            x = (x + 0.5).floor().clip(0, 255)
        elif stored == "int32":
            x = builder.op("Sign", x) * (abs(x) + 0.5).floor()
        if node.coordinates == "tf_crop_and_resize":
            is_outside = (source < 0) | (source > (span.n - 1).to(np.float32))
            outside.append(is_outside.unsqueeze(*range(1, rank - span.axis.index)))
    return reduce(SamplingArray.__or__, outside).choose(node.attribute("extrapolation_value"), x) if outside else x


def _source(node: ResizeNode, span: _Span, positions: SamplingArray) -> SamplingArray:
    """Where in the input each output lies."""
    n, m, scale = span.n.to(np.float32), span.m.to(np.float32), span.scale
    centred, steps = _quotient(node, positions + 0.5, scale) - 0.5, (m - 1).maximum(1)
    match node.coordinates:
        case "asymmetric":
            return _quotient(node, positions, scale)
        case "half_pixel":
            return centred
        case "pytorch_half_pixel":
            return centred * (m > 1).to(np.float32)
        case "half_pixel_symmetric":
            # onnxruntime takes this sum in float64, which tells at nearest's ties. With no offset, it does not.
            dtype = np.float64 if node.attribute("mode") == "nearest" and not node.whole_factors else np.float32
            offset = n / 2 * (1 - _quotient(node, m, scale * n))
            return (offset.to(dtype) + (positions.to(dtype) + 0.5) / scale.to(dtype) - 0.5).to(np.float32)
        case "tf_half_pixel_for_nn":
            return _quotient(node, positions + 0.5, scale)
        case "align_corners":
            return _quotient(node, positions * (n - 1), steps)
        case "tf_crop_and_resize":
            start, end = _roi(n.builder, node, span.axis.index)
            spread = start * (n - 1) + _quotient(node, positions * (end - start) * (n - 1), steps)
            return (m > 1).choose(spread, positions + (start + end) * (n - 1) / 2)
    raise UnreadableError(f"'{node.coordinates}' is not a coordinate_transformation_mode")


def _quotient(node: ResizeNode, dividend: SamplingArray, divisor: SamplingArray) -> SamplingArray:
    """Its last bit tells only where a pixel is picked."""
    return dividend.over(divisor) if node.attribute("mode") == "nearest" else dividend / divisor


def _taps(node: ResizeNode, span: _Span, source: SamplingArray) -> Taps:
    builder, last, mode = source.builder, (span.n - 1).to(np.float32), node.attribute("mode")
    if mode == "nearest":
        return Taps(_rounded(source, node.attribute("nearest_mode")).clip(0, last).to(np.int64))
    radius = 2 if mode == "cubic" else 1
    width = (1 / span.scale).maximum(1) if node.attribute("antialias") else builder.array(1, np.float32)
    if node.attribute("antialias"):
        first, end = ((source + 1 + width * radius * side).floor() for side in (-1, 1))
    else:
        source = source.clip(0, last) if mode == "linear" else source
        first = source.floor() + (1 - radius)
        end = first + 2 * radius
    if node.attribute("exclude_outside"):
        first, end = first.clip(0, last), end.minimum(last + 1)
    most = builder.op("Ceil", width * radius).to(np.int64) * 2 + int(bool(node.attribute("antialias")))

    def kernel(positions: SamplingArray) -> SamplingArray:
        distance = (positions - source.unsqueeze(1)) / width
        return cubic(distance, node.attribute("cubic_coeff_a")) if mode == "cubic" else triangle(distance)

    return window_taps(span.n, first, end - first, most, kernel)


def _rounded(source: SamplingArray, nearest_mode: str) -> SamplingArray:
    match nearest_mode:
        case "floor":
            return source.floor()
        case "ceil":
            return -(-source).floor()
        case "round_prefer_ceil":
            return source.floor() + (source - source.floor() > 0.5 - TIE_TOLERANCE).to(np.float32)
        case "round_prefer_floor":
            return source.floor() + (source - source.floor() > 0.5 + TIE_TOLERANCE).to(np.float32)
    raise UnreadableError(f"'{nearest_mode}' is not a nearest_mode")
