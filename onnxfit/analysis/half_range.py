"""Where a model's float16 values leave float16's range: constants that a converter cut off, and squares."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, numpy_helper

from converter.passes.half.weights import LARGEST
from shapeinf.dataflow import Dataflow, Flow
from shapeinf.positions import MOVERS, NORMS, PRODUCTS, SQUASHING
from shapeinf.sites import Site
from shapeinf.values import NumpyArray

_LARGEST_READ = 2**16
"""Layers' matrices are not read."""
_COMMON_CLAMP, _LEAST = 10_000, (2.0**-24, 2.0**-23)
"""onnxconverter-common clamps at the first. What it and onnxruntime raise tiny numbers to rounds to the others."""
_COPIES = (MOVERS | {"Cast", "CastLike"}) - {"Where"}
_LINEAR = {"Add", "Mul", "Neg", "Sub", "Sum"}
_TAKE_MASKS = {
    "ArgMax",
    "ArgMin",
    "Clip",
    "Exp",
    "Max",
    "MaxPool",
    "Min",
    "ReduceMax",
    "ReduceMin",
    "TopK",
    "Where",
    *SQUASHING,
}
_SCALING = {"Div", "Mod", "Pow", "Reciprocal", "Sqrt", "Log", "BatchNormalization", *NORMS, *PRODUCTS}


class Clamped(NamedTuple):
    flow: Flow
    value: float
    reader: Site


def clamped_constants(dataflow: Dataflow) -> Iterator[Clamped]:
    """Those whose amount matters. A mask, a fill or a bound does as well at the end of float16's range."""
    for flow in list(dataflow.readers):
        numbers = _constant(flow) if flow.dtype == TensorProto.FLOAT16 else None
        if numbers is None or not numbers.size:
            continue
        value = float(numbers.flat[np.abs(numbers).argmax()])
        if abs(value) >= LARGEST:
            ends = _reached(dataflow, flow, _COPIES | _LINEAR)
            is_mask = any(site.op_type in _TAKE_MASKS or "Attention" in site.op_type for site in ends)
            faulty = _reached_of(dataflow, flow, _SCALING if is_mask else _SCALING | _LINEAR)
        elif abs(value) == _COMMON_CLAMP and len(np.unique(numbers)) > 2:
            faulty = _reached_of(dataflow, flow, {"BatchNormalization", *NORMS, *PRODUCTS})
        elif abs(value) in _LEAST and numbers.size == 1:
            floors = _reached(dataflow, flow, _COPIES | {"Add", "Clip", "Max"})
            faulty = _reached_of(dataflow, flow, {"Mul", "Div"}) + [site for site in floors if site.operator == "Log"]
        else:
            continue
        yield from (Clamped(flow, value, site) for site in faulty[:1])


def overflowing_squares(dataflow: Dataflow) -> Iterator[Site]:
    """The squares, in float16, of norms that are written out node by node."""
    for site in filter(dataflow.is_square, dataflow.sites):
        squared, square = dataflow.inputs[site][0], dataflow.outputs[site][0]
        if square.dtype != TensorProto.FLOAT16 or not _is_unbounded(dataflow, squared):
            continue
        is_summed = site.operator == "ReduceSumSquare"
        sums = [site] if is_summed else _reached_of(dataflow, square, {"GlobalAveragePool", "ReduceMean", "ReduceSum"})
        steps = _COPIES | {"Add", "Clip", "Div", "Max", "Mul", "Sub"}
        later = (reader for total in sums for reader in _reached(dataflow, dataflow.outputs[total][0], steps))
        if any(reader.operator in ("Pow", "Sqrt") for reader in later):
            yield site


def _constant(flow: Flow) -> NumpyArray | None:
    tensor, maker = flow.tensor, flow.maker
    if maker and maker.operator == "ConstantOfShape":
        fill = maker.attribute("value")
        return None if fill.data_location else numpy_helper.to_array(fill)
    is_stored = not maker or maker.operator == "Constant"
    is_small = tensor and tensor.known_shape is not None and tensor.shape.holds_at_most(_LARGEST_READ)
    return flow.body.stored(flow.name) if is_stored and is_small else None


def _is_unbounded(dataflow: Dataflow, flow: Flow) -> bool:
    while (maker := flow.maker) and maker.op_type in _COPIES - {"Concat"}:
        flow = dataflow.inputs[maker][0]
    return bool(flow.tensor and flow.tensor.from_data) and not (maker and maker.op_type in SQUASHING)


def _reached(dataflow: Dataflow, start: Flow, through: Collection[str]) -> list[Site]:
    """The first nodes of other kinds that a value comes to."""
    flows, seen = [start], dict[Site, None]()
    for flow in flows:
        for site in dataflow.readers[flow]:
            is_type_only = site.operator == "CastLike" and dataflow.inputs[site][0] != flow
            if site not in seen and not is_type_only:
                seen[site] = None
                flows += dataflow.outputs[site].values() if site.op_type in through else ()
    return [site for site in seen if site.op_type not in through]


def _reached_of(dataflow: Dataflow, start: Flow, operators: Collection[str]) -> list[Site]:
    """The nodes of some kinds that read a value, or a copy of it."""
    return [site for site in _reached(dataflow, start, _COPIES) if site.op_type in operators]
