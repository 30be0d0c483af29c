"""ATen's sampling operators, with the arguments that the exporter passes, read as calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import onnx_ir as ir
import torch

from converter.calls import AffineGrid, Call, GridSample, Interpolate, Pad
from converter.errors import InvalidCallError
from converter.modes import GridSampleMode, GridSamplePaddingMode, InterpolateMode, PadMode
from converter.operands import Computed, Integer, Operand, size_of
from converter.readers.aten import ADAPTIVE_POOL, GRID_SAMPLERS, NAMED_PADS, UPSAMPLE
from onnxfit.pytorch.sizes import Sizes

_UPSAMPLES = (
    *(f"{kind}{axes}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for axes in (1, 2, 3)),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
)
_POOLS = (*(f"adaptive_avg_pool{axes}d" for axes in (1, 2, 3)), "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")


class Inputs:
    """Collects the exporter's values that one call reads, by the names of its operands."""

    def __init__(self) -> None:
        self.values: dict[Operand, ir.Value] = {}
        self._sizes = Sizes()

    def tensor(self, name: str, value: ir.Value) -> Operand:
        if value.dtype is None or value.shape is None:
            raise InvalidCallError(f"the exporter does not know the type and rank of {value.name}")
        shape = tuple(self._sizes.read(dim if isinstance(dim, int) else dim.value) for dim in value.shape)
        operand = Operand(name, value.dtype.numpy(), shape)
        self.values[operand] = value
        return operand

    def integers(self, given: Sequence[int | ir.Value]) -> tuple[Integer, ...]:
        return tuple(map(self._integer, given))

    def _integer(self, value: int | ir.Value) -> Integer:
        if not isinstance(value, ir.Value):
            return int(value)
        node = (value.producer() or value).meta.get("node")
        traced = node and node.meta.get("val")
        size = self._sizes.read(str(traced) if isinstance(traced, int | torch.SymInt) else None)
        return size if isinstance(size, int) else _Scalar(self.tensor(str(value.name), value), 0, size)


@dataclass(frozen=True, repr=False)
class _Scalar(Computed):
    def __repr__(self) -> str:
        return self.tensor.name


Reader: TypeAlias = Callable[..., Call]
"""Takes an `Inputs`, then every argument of the operator's schema, in order."""


def sampling_operators() -> Iterator[tuple[Any, Reader]]:
    aten = torch.ops.aten
    for name in _UPSAMPLES:
        match = UPSAMPLE.fullmatch(name)
        assert match is not None
        reader = partial(_upsample, InterpolateMode.parse(match[1]), bool(match[3]))
        yield from ((getattr(aten, name).vec, reader), (getattr(aten, name).default, reader))
    yield from ((getattr(aten, name).default, _adaptive_pool) for name in _POOLS)
    yield from ((getattr(aten, name).default, _grid_sample) for name in GRID_SAMPLERS)
    yield from ((getattr(aten, name).default, partial(_named_pad, mode)) for name, mode in NAMED_PADS.items())
    yield aten.pad.default, _pad
    yield aten.affine_grid_generator.default, _affine_grid


def lacks_batch(operator: Any, x: ir.Value) -> bool:
    """Pools also take an input with no batch axis, which interpolate does not."""
    match = ADAPTIVE_POOL.fullmatch(operator.overloadpacket.__name__)
    return bool(match and x.shape is not None and len(x.shape) == int(match[1]) + 1)


def _upsample(mode: InterpolateMode, antialias: bool, inputs: Inputs, x: ir.Value, size: Any, *rest: Any) -> Call:
    has_corners = mode not in (InterpolateMode.NEAREST, InterpolateMode.NEAREST_EXACT)
    align_corners, rest = (bool(rest[0]), rest[1:]) if has_corners else (None, rest)
    # The scales come as one list, or as one argument for each axis.
    scales = rest[0] if isinstance(rest[0], list) else rest
    if any(isinstance(scale, ir.Value) for scale in scales):
        raise InvalidCallError("a scale_factor that depends on the input cannot be exported; give a size")
    call = partial(Interpolate, inputs.tensor("input", x), mode=mode, align_corners=align_corners, antialias=antialias)
    if size is None:
        return call(scale_factor=tuple(map(float, scales)))
    by_size = call(size=inputs.integers(size))
    return by_size if align_corners or not any(scales) else _with_scales(by_size, scales)


def _with_scales(by_size: Interpolate, scales: Sequence[float | None]) -> Interpolate:
    """Where an operator has both, the scales place the samples. interpolate derives the size from them."""
    if all(scales):
        by_scale = replace(by_size, size=None, scale_factor=tuple(float(scale or 1) for scale in scales))
        lengths = zip(map(size_of, by_size.size or ()), by_scale.output_shape[2:], scales, strict=True)
        # A dynamic length times a fraction is written differently on the two sides, so it cannot be compared.
        if all(a == b or not (isinstance(a, int) or isinstance(b, int) or (s or 0) % 1 == 0) for a, b, s in lengths):
            return by_scale
    raise InvalidCallError(f"the size {by_size.size} is not what the scales {tuple(scales)} give")


def _adaptive_pool(inputs: Inputs, x: ir.Value, size: Any) -> Call:
    operand, lengths = inputs.tensor("input", x), inputs.integers(size)
    return Interpolate(operand, lengths * (operand.rank - 2 if len(lengths) == 1 else 1), mode=InterpolateMode.AREA)


def _grid_sample(inputs: Inputs, x: ir.Value, grid: ir.Value, mode: int, padding: int, align_corners: bool) -> Call:
    operands = inputs.tensor("input", x), inputs.tensor("grid", grid)
    return GridSample(*operands, GridSampleMode.parse(mode), GridSamplePaddingMode.parse(padding), bool(align_corners))


def _affine_grid(inputs: Inputs, theta: ir.Value, size: Any, align_corners: bool) -> Call:
    return AffineGrid(inputs.tensor("input", theta), inputs.integers(size), bool(align_corners))


def _pad(inputs: Inputs, x: ir.Value, pad: Any, mode: str, value: Any) -> Call:
    return _named_pad(PadMode.parse(mode), inputs, x, pad, value)


def _named_pad(mode: PadMode, inputs: Inputs, x: ir.Value, pad: Any, value: Any = None) -> Call:
    operand, amounts = inputs.tensor("input", x), inputs.integers(pad)
    return Pad(operand, amounts, mode, inputs.tensor(str(value.name), value) if isinstance(value, ir.Value) else value)
