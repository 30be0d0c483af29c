"""The nodes that need another form once each sample has its own data and its own indices or weights.

Each gives its result with the batch in front, or None if the node serves as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from converter.graph.builder import Array
from converter.passes.unpin.batched import FRONT, Batched, Mover
from shapeinf.axes import output_shape
from shapeinf.sites import Site, SiteError

_Operands = Mapping[int, Batched]


def _gather(mover: Mover, site: Site, operands: _Operands) -> Array | None:
    """The samples' rows are laid end to end, and each sample's indices start at its own."""
    data, indices = operands[0], operands[1]
    if indices.place is None:
        return None
    axis, targets = site.attribute("axis") % len(data.shape), mover.targets
    picks, count, length = mover.moved(indices, FRONT).array.to(np.int64), len(indices.shape), data.shape[axis]
    rows = data.array
    if data.place is not None:
        rows = mover.moved(data, data.place._replace(axis=axis, is_minor=False)).array
        picks = picks % targets.of(length) + targets.ramp(mover.batch, 0, count + 1) * targets.of(length)
    rank = len(output_shape(site)) + 1
    return rows.take(picks, axis).transpose([axis, *(place for place in range(rank) if place != axis)])


def _gather_nd(mover: Mover, site: Site, operands: _Operands) -> Array:
    data, indices = (mover.moved(operands[position], FRONT).array for position in (0, 1))
    if site.opset < 12:
        return data.builder.op("GatherND", data, _with_sample(mover, operands[1], indices))
    return data.builder.op("GatherND", data, indices, batch_dims=site.attribute("batch_dims") + 1)


def _scatter_nd(mover: Mover, site: Site, operands: _Operands) -> Array:
    data, indices, updates = (mover.moved(operands[position], FRONT).array for position in (0, 1, 2))
    return data.builder.op("ScatterND", data, _with_sample(mover, operands[1], indices), updates, **site.attributes)


def _with_sample(mover: Mover, old: Batched, indices: Array) -> Array:
    """Coordinates that start with the number of their sample."""
    rank, targets = len(old.shape) + 1, mover.targets
    before, after = [mover.batch, *[1] * (rank - 1)], [mover.batch, *old.shape[:-1], 1]
    return indices.builder.op(
        "Concat", targets.expanded(targets.ramp(mover.batch, 0, rank), before, after), indices, axis=-1
    )


def _gemm(mover: Mover, site: Site, operands: _Operands) -> Array:
    def operand(position: int, transposed: str = "") -> Array:
        x = operands[position]
        array = x.array if x.place is None else mover.moved(x, FRONT, 2).array
        return array.transpose([1, 0] if x.place is None else [0, 2, 1]) if site.attribute(transposed) else array

    result: Array = mover.targets.builder.op("MatMul", operand(0, "transA"), operand(1, "transB")) * site.attribute(
        "alpha"
    )
    return result + operand(2) * float(site.attribute("beta")) if 2 in operands else result


def _einsum(mover: Mover, site: Site, operands: _Operands) -> Array:
    equation = site.attribute("equation").replace(" ", "")
    left, arrow, right = equation.partition("->")
    letter = next((letter for letter in "bzyxwvutsrqponmlkjihgfedca" if letter not in equation), None)
    if not arrow or letter is None:
        raise SiteError(site, "a batch axis cannot be added to its equation")
    terms = [term if operands[place].place is None else letter + term for place, term in enumerate(left.split(","))]
    arrays = [x.array if x.place is None else mover.moved(x, FRONT).array for x in operands.values()]
    return mover.targets.builder.op("Einsum", *arrays, equation=f"{','.join(terms)}->{letter}{right}")


LOOKUPS: dict[str, Callable[[Mover, Site, _Operands], Array | None]] = {
    "Gather": _gather,
    "GatherND": _gather_nd,
    "ScatterND": _scatter_nd,
    "Gemm": _gemm,
    "Einsum": _einsum,
}
