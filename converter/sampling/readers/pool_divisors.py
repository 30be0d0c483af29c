"""Average pools from which the dynamo exporter dropped `divisor_override`. Only their record still has it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from converter.sampling.readers.fx_records import Record, record_of
from shapeinf.sites import Site

_RANKS = {"torch.ops.aten.avg_pool2d.default": 2, "torch.ops.aten.avg_pool3d.default": 3}


@dataclass(frozen=True)
class DividedPool:
    """The sum of each window, over a number that the caller chose."""

    kernel: list[int]
    strides: list[int]
    padding: list[int]
    ceil_mode: bool
    divisor: int | None
    """None where the program computed it."""

    @property
    def end_padding(self) -> list[int]:
        """With which rounding down gives PyTorch's windows. None of those starts beyond the input."""
        axes = zip(self.kernel, self.strides, self.padding, strict=True)
        return [min(pad + stride - 1, kernel - 1) if self.ceil_mode else pad for kernel, stride, pad in axes]

    def __str__(self) -> str:
        return f"avg_pool{len(self.kernel)}d(divisor_override={self.divisor or '...'})"


def pool_without_divisor(site: Site) -> DividedPool | None:
    """The recorded call, if the node is still what the exporter wrote for it and gives other values."""
    record = record_of(site.node.proto) if site.operator == "AveragePool" else None
    if record is None or (pool := _recorded_pool(record)) is None or not _is_written_for(site, pool):
        return None
    return None if _divides_alike(site, pool) or _is_made_up_for(site, record, pool) else pool


def _recorded_pool(record: Record) -> DividedPool | None:
    rank = _RANKS.get(record.target)
    if rank is None or len(record.arguments) != 7:
        return None
    _, kernel, strides, padding, ceil_mode, _, divisor = record.arguments
    kernels, steps, pads = (_per_axis(value, rank) for value in (kernel, strides or kernel, padding))
    if not (divisor and kernels and steps and pads) or min(kernels + steps) < 1:
        return None
    return DividedPool(kernels, steps, pads, bool(ceil_mode), divisor if isinstance(divisor, int) else None)


def _per_axis(value: object, rank: int) -> list[int] | None:
    numbers: list[Any] = list(value) if isinstance(value, tuple | list) else [value]
    numbers *= rank if len(numbers) == 1 else 1
    return numbers if len(numbers) == rank and all(type(number) is int for number in numbers) else None


def _is_written_for(site: Site, pool: DividedPool) -> bool:
    rank = len(pool.kernel)
    return (
        _per_axis(site.attribute("kernel_shape"), rank) == pool.kernel
        and _per_axis(site.attribute("strides", 1), rank) == pool.strides
        and site.attribute("pads", [0] * 2 * rank) == pool.padding * 2
        and bool(site.attribute("ceil_mode")) == pool.ceil_mode
    )


def _divides_alike(site: Site, pool: DividedPool) -> bool:
    """Whether the divisor is the kernel's area, and the node counts all of that in every window."""
    if pool.divisor != math.prod(pool.kernel) or (any(pool.padding) and not site.attribute("count_include_pad")):
        return False
    lengths = (site.shape() or ())[2:]
    return not pool.ceil_mode or (
        len(lengths) == len(pool.kernel)
        and all(
            stride == 1 or (isinstance(length, int) and (length + 2 * pad - kernel) % stride == 0)
            for length, kernel, stride, pad in zip(lengths, pool.kernel, pool.strides, pool.padding, strict=True)
        )
    )


def _is_made_up_for(site: Site, record: Record, pool: DividedPool) -> bool:
    """Whether the result is scaled already: by another translation of the call, or by hand."""
    for user in site.users():
        own = record_of(user.node.proto)
        if user.operator == "Squeeze":
            if _is_made_up_for(user, record, pool):
                return True
        elif own == record:
            return True
        elif own is None and user.operator == "Mul" and pool.divisor:
            factors = user.numbers(0) or user.numbers(1) or [0]
            if math.isclose(factors[0], math.prod(pool.kernel) / pool.divisor, rel_tol=1e-3):
                return True
    return False
