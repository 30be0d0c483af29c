"""A dynamic quantiser with a scale and a zero point for each sample, and the nodes that read those.

Each gives its results with the batch in front.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from converter.graph.builder import Array
from converter.passes.unpin.batched import FRONT, Batched, Mover, Place
from shapeinf.axes import output_shape
from shapeinf.dims.expr import multiply
from shapeinf.sites import Site, SiteError

_Operands = Mapping[int, Batched]
_LEVELS = 255


def _quantise(mover: Mover, site: Site, operands: _Operands) -> list[Array]:
    """Step by step as the operator does it, so that each value gets the same level."""
    x, builder = mover.moved(operands[0], FRONT), mover.targets.builder
    rows = mover.targets.reshaped(x.array, x.stored_shape(mover.batch), [mover.batch, multiply(x.shape)])
    high, depth = (side.along("ReduceMax", [1], keepdims=0).maximum(0) for side in (rows, -rows))
    scale = (high + depth > 0).choose((high + depth) / _LEVELS, 1)
    zero = builder.op("Round", (depth / scale).clip(0, _LEVELS))
    inner = range(1, len(x.shape) + 1)
    levels = builder.op("Round", x.array / scale.unsqueeze(*inner)) + zero.unsqueeze(*inner)
    return [levels.clip(0, _LEVELS).to(np.uint8), scale, zero.to(np.uint8)]


def _dequantise(mover: Mover, site: Site, operands: _Operands) -> list[Array]:
    if any(x.shape not in ((), (1,)) for position, x in operands.items() if position):
        raise SiteError(site, "its scales would differ from sample to sample")
    levels, scale, *zero = (_in_front(mover, x, len(operands[0].shape)) for x in operands.values())
    centred = levels.to(np.int32) - zero[0].to(np.int32) if zero else levels
    return [centred.to(scale.dtype) * scale]


def _integer_product(mover: Mover, site: Site, operands: _Operands) -> list[Array]:
    """A zero point must be one number. The node is linear, so each sample's is taken off afterwards."""
    x, targets, after = operands[0], mover.targets, output_shape(site)
    is_conv, builder = site.op_type == "ConvInteger", targets.builder
    has_own_weights = any(operands[position].place for position in (1, 3) if position in operands)
    if has_own_weights or not (is_conv or len(operands[1].shape) == 2 <= len(x.shape)) or operands[2].shape:
        raise SiteError(site, "its zero points would differ from sample to sample")

    def product(array: Array) -> Array:
        weights_zero = operands[3].array if 3 in operands else None
        return builder.op(site.op_type, array, operands[1].array, None, weights_zero, dtype=np.int32, **site.attributes)

    ones = targets.expanded(builder.array(1, x.array.dtype), [], x.shape if is_conv else [1, x.shape[-1]])
    raw = mover.moved(Batched(product(mover.moved(x, Place(0)).array), after, Place(0)), FRONT).array
    return [raw - _in_front(mover, operands[2], len(after)).to(np.int32) * product(ones)]


def _in_front(mover: Mover, x: Batched, rank: int) -> Array:
    return x.array if x.place is None else mover.moved(x, FRONT, rank).array


# With the positions of the operands that call for the other form once each sample has its own.
QUANTISERS: dict[str, tuple[tuple[int, ...], Callable[[Mover, Site, _Operands], list[Array]]]] = {
    "DynamicQuantizeLinear": ((0,), _quantise),
    "DequantizeLinear": ((1, 2), _dequantise),
    "ConvInteger": ((2,), _integer_product),
    "MatMulInteger": ((2,), _integer_product),
}
