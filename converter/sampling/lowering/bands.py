"""Resampling a uint8 tensor in fixed point, as image libraries do.

The weights of all outputs form a matrix that is zero outside a band. A few neighbouring outputs read nearly the same
input rows, so each such block gathers its rows once and multiplies them by its own small part of the matrix.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np

from converter.sampling.lowering.builder import SamplingArray
from converter.sampling.lowering.taps import Taps, apply_taps
from converter.target import Form

_BLOCK = 8
"""Outputs that share their rows. Fewer gather each row more often, and more multiply more zeros."""
_BASE, _ZERO_POINT = 256, 128
_MOST_CHANNELS = 4
_BITS_IN_FLOAT32 = 16
"""WebGPU adds integers up in float32, so longer weights are applied in two parts."""


@dataclass(frozen=True)
class Band:
    """Output i is (sum over t of weights[i, t] * input[first[i] + t] + rounding) // unit, clipped to a byte.

    It may list any run of outputs, such as those of a crop. Taps past an end of the input read the edge.
    """

    first: SamplingArray
    """[outputs], int64. It never falls, and over k outputs it rises by at most ceil(k * step) + 1."""
    step: SamplingArray
    weights: SamplingArray
    """[outputs, taps], int32."""
    weight_bits: int
    """How many bits hold a weight, with its sign. The lowest 1% of their range is not allowed."""
    unit: SamplingArray
    """The weight that stands for 1, int32."""
    rounding: SamplingArray


def apply_bands(x: SamplingArray, lengths: Sequence[SamplingArray], bands: Mapping[int, Band]) -> SamplingArray:
    """Resample axes of `x`, which has these lengths, in the order given. Any layout serves if the batch is first."""
    resampled, lengths, dtype = _by_products, list(lengths), x.dtype
    if x.builder.target.sums_taps or not x.builder.may_write(Form.INNER_BYTES):
        resampled, x = _by_gathers, x.to(np.float32)
    for axis, band in bands.items():
        x = resampled(x, lengths, axis, band)
        lengths[axis] = band.first.length(0)
    return x.to(dtype)


def _by_gathers(x: SamplingArray, lengths: Sequence[SamplingArray], axis: int, band: Band) -> SamplingArray:
    index = band.first.unsqueeze(1) + x.builder.positions(band.weights.length(1), np.int64)

    def summed(weights: SamplingArray) -> SamplingArray:
        return apply_taps(x.to(np.int32), len(lengths), axis, Taps(index.clip(0, lengths[axis] - 1), weights))

    if band.weight_bits <= _BITS_IN_FLOAT32:
        sums = summed(band.weights)
    else:
        high = band.weights / (worth := 2 ** (band.weight_bits - _BITS_IN_FLOAT32 - 1))
        sums = summed(high) * worth + summed(band.weights - high * worth)
    return _levels(sums + band.rounding, band.unit).to(x.dtype)


def _by_products(x: SamplingArray, lengths: Sequence[SamplingArray], axis: int, band: Band) -> SamplingArray:
    n, m, inner = lengths[axis], band.first.length(0), _size(x, lengths[axis + 1 :])
    if axis == 1 or inner.value is None or inner.value > _MOST_CHANNELS:
        y = _resampled_rows(x, (_size(x, lengths[:axis]), n, inner), band)
    else:
        # Rows of one pixel are too short. Transpose is quick only on matrices, so the channels stay with the axis.
        images, height = _size(x, lengths[: axis - 1]), lengths[axis - 1]
        columns = x.reshape(images, height, n * inner).transpose([0, 2, 1])
        y = _resampled_rows(columns, (images, n, inner * height), band)
        y = y.reshape(images, m * inner, height).transpose([0, 2, 1])
    return y.reshape(*lengths[:axis], m, *lengths[axis + 1 :])


def _size(x: SamplingArray, lengths: Sequence[SamplingArray]) -> SamplingArray:
    return reduce(mul, lengths) if lengths else x.builder.array(1, np.int64)


def _resampled_rows(x: SamplingArray, shape: tuple[SamplingArray, ...], band: Band) -> SamplingArray:
    """`x` is seen as [images, rows, width]."""
    builder, (images, n, width), m = x.builder, shape, band.first.length(0)
    blocks = (m + (_BLOCK - 1)) / _BLOCK
    outputs = (builder.positions(blocks, np.int64).unsqueeze(1) * _BLOCK + np.arange(_BLOCK)).minimum(m - 1)
    firsts = band.first.take(outputs)
    starts = firsts.take([0], 1)
    rise = band.step * (_BLOCK - 1)
    rise = (builder.op("Ceil", rise).to(np.int64) if rise.dtype.kind == "f" else rise) + 1
    offsets = builder.positions(rise + band.weights.length(1), np.int64)
    rows = x.reshape(*shape).take((starts + offsets).clip(0, n - 1), 1)
    matrices = _weights_at(band, outputs, offsets - (firsts - starts).unsqueeze(2))
    parts = _product(-matrices, band.weight_bits, rows, images)  # digits reach further below 0
    y = _levels_of_parts(parts, band).to(np.uint8).reshape(images, blocks * _BLOCK, width)
    if m.value is not None and not m.value % _BLOCK:
        return y
    return y.take(builder.positions(m, np.int64).minimum(blocks * _BLOCK - 1), 1)  # the minimum is for `check`


def _weights_at(band: Band, outputs: SamplingArray, taps: SamplingArray) -> SamplingArray:
    """For each of the outputs, the weights of a list of its taps; 0 for those that it does not have."""
    kept = taps.clip(0, band.weights.length(1) - 1)
    return kept.equals(taps).choose(taps.builder.op("GatherElements", band.weights.take(outputs), kept, axis=2), 0)


def _product(matrices: SamplingArray, bits: int, rows: SamplingArray, images: SamplingArray) -> list[SamplingArray]:
    """A matrix product for each base-256 digit of the weights, from -128 to 127, stacked so that rows are read once.

    Both sides are uint8, with the sign in a zero point: with int8 weights, x86 CPUs without VNNI saturate at 16 bits.
    """
    builder, worths = rows.builder, [_BASE**place for place in reversed(range((bits + 7) // 8))]
    unsigned = matrices + _ZERO_POINT * sum(worths)
    digits = builder.op("Concat", *((unsigned / worth % _BASE).to(np.uint8) for worth in worths), axis=1)
    if not images.value:  # onnxruntime 1.20 cannot broadcast a product over an empty batch
        digits = builder.op("Expand", digits, builder.vector([images, 1, 1, 1]))
    products = builder.op("MatMulInteger", digits, rows, builder.array(_ZERO_POINT, np.uint8), dtype=np.int32)
    return [products.take(np.arange(_BLOCK) + _BLOCK * place, 2) for place in range(len(worths))]


def _levels_of_parts(parts: Sequence[SamplingArray], band: Band) -> SamplingArray:
    """From the negated sums of each digit, the highest first."""
    if band.unit.builder.target.divides_integers_exactly:
        return _levels(band.rounding - reduce(lambda high, low: high * _BASE + low, parts), band.unit)
    # The whole sum has more bits than float32, so each low digit hands on only its carry.
    highest, *others = (part.to(np.float32) for part in parts)
    carry = reduce(lambda carry, part: ((carry - part) / _BASE).floor(), others[::-1], band.rounding.to(np.float32))
    unit: SamplingArray = band.unit.to(np.float32) / _BASE ** len(others)
    return ((carry - highest) / unit).floor().clip(0, 255)


def _levels(sums: SamplingArray, unit: SamplingArray) -> SamplingArray:
    # Div rounds a negative sum towards 0, where the clip takes it anyway. The maximum shows `check` that it is safe.
    builder, levels = sums.builder, sums / unit.maximum(1)
    if builder.opset < 12 or builder.target.sums_taps or not builder.may_write(Form.INNER_BYTES):
        return levels.clip(0, 255)
    return builder.op("Clip", levels, *(builder.array(end, np.int32) for end in (0, 255)))  # one pass, not two
