"""Indices into a flattened tensor that step from row to row by a constant, although the rows' length is dynamic.

The TorchScript exporter writes `as_strided` so, and any `arange(batch) * length` whose length became a Python int.
"""

from __future__ import annotations

from collections.abc import Iterator

from onnxfit.analysis.frozen.constant import FrozenConstant, in_order, input_dims
from onnxfit.analysis.frozen.evidence import Evidence
from onnxfit.analysis.frozen.upstream import upstream
from shapeinf.dims.arithmetic import exact_quotient
from shapeinf.dims.expr import Size, multiply
from shapeinf.sites import Site


def constant_strides(evidence: Evidence) -> Iterator[FrozenConstant]:
    for gather in evidence.sites("Gather"):
        flattening = gather.producer(0)
        if flattening and flattening.operator in ("Reshape", "Flatten") and gather.attribute("axis") == 0:
            strides = _dynamic_strides(flattening)
            for product in upstream(gather, 1, "Mul", through=("Add",)) if strides else ():
                yield from _constant_steps(product, strides)


def _dynamic_strides(flattening: Site) -> dict[Size, Size]:
    """By the length of a merged axis, how far apart its rows lie. A length that two axes have tells nothing."""
    before, merged = flattening.shape() or (), multiply((flattening.output_shape() or ())[:1])
    strides = {}
    for axis, length in enumerate(before):
        stride = exact_quotient(merged, multiply(before[: axis + 1]))
        if stride and input_dims(stride) and length != 1 and before.count(length) == 1:
            strides[length] = stride
    return strides


def _constant_steps(product: Site, strides: dict[Size, Size]) -> Iterator[FrozenConstant]:
    for operand in (0, 1):
        step, ramp = product.input(operand), product.input(1 - operand)
        stride = strides.get(multiply(product.shape(1 - operand) or ()))
        match product.numbers(operand):
            case [int(value)] if value > 1 and stride and step and ramp and not ramp.from_data:
                for dim in in_order(input_dims(stride)):
                    yield FrozenConstant(
                        site=product,
                        operand=operand,
                        index=0,
                        value=value,
                        origin=step.origin,
                        dim=dim,
                        stands_for=stride,
                        effect=f"this node indexes with a hard-coded stride of {value}, which should depend on it",
                    )
