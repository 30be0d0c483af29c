"""Sampling calls in PyTorch's terms. Making one refuses what PyTorch refuses."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import ClassVar, TypeAlias

import numpy as np

from converter.errors import InvalidCallError, InvalidSizeError
from converter.graph.opsets.operations import GraphValue
from converter.graph.opsets.writer import Writer
from converter.sampling.modes import GridSampleMode, GridSamplePaddingMode, InterpolateMode, PadMode
from converter.sampling.operands import Integer, Operand, inferred_size
from shapeinf import Context
from shapeinf.dims import reals
from shapeinf.dims.expr import Size

FLOATS = ("float32", "float16", "float64")
INTERPOLATE_RANKS = {
    InterpolateMode.LINEAR: 3,
    InterpolateMode.BILINEAR: 4,
    InterpolateMode.BICUBIC: 4,
    InterpolateMode.TRILINEAR: 5,
    InterpolateMode.LANCZOS: 4,
}


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise InvalidCallError(reason)


def _require_size(holds: object, reason: str) -> None:
    if not holds:
        raise InvalidSizeError(reason)


def _require_dtype(operand: Operand, allowed: tuple[str, ...], what: str) -> None:
    _require(operand.dtype.name in allowed, f"{what} takes {', '.join(allowed)}, not {operand.dtype.name}")


def _is_below(size: Size, limit: int) -> bool:
    return isinstance(size, int) and size < limit


def _differ(first: Size, second: Size) -> bool:
    return isinstance(first, int) and isinstance(second, int) and first != second


@dataclass(frozen=True)
class _Call:
    function: ClassVar[str]
    library: ClassVar[str] = "torch.nn.functional"
    input: Operand

    def __str__(self) -> str:
        arguments = []
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "mode" or (field.name not in ("input", "grid") and value != field.default):
                shown = (
                    value.name if isinstance(value, Operand) else repr(str(value) if isinstance(value, str) else value)
                )
                arguments.append(f"{field.name}={shown}")
        return f"{self.function}({', '.join(arguments)})"


@dataclass(frozen=True)
class Interpolate(_Call):
    function = "interpolate"
    size: tuple[Integer, ...] | None = None
    scale_factor: tuple[float, ...] | None = None
    mode: InterpolateMode = InterpolateMode.NEAREST
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None
    antialias: bool = False

    def __post_init__(self) -> None:
        rank, mode, amounts = self.input.rank, self.mode, self.size or self.scale_factor or ()
        _require(3 <= rank <= 5, f"interpolate takes an input of rank 3, 4 or 5, not {rank}")
        _require(
            rank == INTERPOLATE_RANKS.get(mode, rank),
            f"{mode} needs an input of rank {INTERPOLATE_RANKS.get(mode)}, not {rank}",
        )
        _require(
            self.align_corners is None or mode in INTERPOLATE_RANKS,
            f"align_corners applies to linear, bilinear, bicubic and trilinear, not to {mode}",
        )
        _require(self.size is None or self.scale_factor is None, "give size or scale_factor, not both")
        _require(self.size is not None or self.scale_factor is not None, "give size or scale_factor")
        _require(not (self.size and self.recompute_scale_factor), "recompute_scale_factor needs scale_factor, not size")
        _require(
            len(amounts) == rank - 2,
            f"{'scale_factor' if self.size is None else 'size'} needs one entry for each of {rank - 2} spatial axes,"
            f" not {len(amounts)}",
        )
        _require(
            not self.antialias or INTERPOLATE_RANKS.get(mode) == 4,
            f"antialias applies to bilinear, bicubic and lanczos, not to {mode}",
        )
        if mode is InterpolateMode.LANCZOS:
            _require(self.antialias, "lanczos needs antialias=True")
            _require(not self.align_corners, "lanczos does not take align_corners=True")
        takes_bytes = mode is not InterpolateMode.AREA and INTERPOLATE_RANKS.get(mode, 4) == 4
        _require_dtype(self.input, (*FLOATS, "uint8") if takes_bytes else FLOATS, mode)
        _require(
            all(0 < scale < 2**31 for scale in self.scale_factor or ()), "scale_factor must be positive and below 2**31"
        )
        _require_size(not any(_is_below(dim, 1) for dim in self.input.shape[1:]), "only the batch axis may be empty")
        for axis, length in enumerate(self.output_shape[2:], 2):
            _require_size(not _is_below(length, 1), f"the output would have length {length} on axis {axis}")

    @property
    def output_shape(self) -> tuple[Size, ...]:
        if self.size is not None:
            return (*self.input.shape[:2], *map(inferred_size, self.size))
        pairs = zip(self.input.shape[2:], self.scale_factor or (), strict=True)
        return (*self.input.shape[:2], *(reals.to_integer("floor", reals.compute("*", 64, n, s)) for n, s in pairs))

    @property
    def coordinate_scales(self) -> tuple[float, ...] | None:
        """The scales that place the samples; None where the ratio of the lengths does."""
        by_lengths = self.recompute_scale_factor or self.align_corners or self.mode is InterpolateMode.AREA
        return None if by_lengths else self.scale_factor


@dataclass(frozen=True)
class GridSample(_Call):
    function = "grid_sample"
    grid: Operand
    mode: GridSampleMode = GridSampleMode.BILINEAR
    padding_mode: GridSamplePaddingMode = GridSamplePaddingMode.ZEROS
    align_corners: bool = False

    def __post_init__(self) -> None:
        x, grid = self.input, self.grid
        _require(x.rank in (4, 5), f"grid_sample takes an input of rank 4 or 5, not {x.rank}")
        _require(grid.rank == x.rank, f"the grid must have the input's rank, {x.rank}, not {grid.rank}")
        _require_size(
            not _differ(grid.shape[-1], x.rank - 2), f"the grid's last axis must be {x.rank - 2}, not {grid.shape[-1]}"
        )
        _require_size(
            not _differ(x.shape[0], grid.shape[0]),
            f"the input's batch is {x.shape[0]}, but the grid's is {grid.shape[0]}",
        )
        _require(x.rank == 4 or self.mode is not GridSampleMode.BICUBIC, "bicubic needs an input of rank 4, not 5")
        _require_size(not any(_is_below(dim, 1) for dim in x.shape[2:]), "the input's spatial axes must not be empty")
        _require_dtype(x, FLOATS, "grid_sample")
        _require(x.dtype == grid.dtype, f"the input is {x.dtype}, but the grid is {grid.dtype}")

    @property
    def output_shape(self) -> tuple[Size, ...]:
        return (*self.input.shape[:2], *self.grid.shape[1:-1])


@dataclass(frozen=True)
class Pad(_Call):
    function = "pad"
    pad: tuple[Integer, ...]
    mode: PadMode = PadMode.CONSTANT
    value: float | Operand | None = None

    def __post_init__(self) -> None:
        count, rank, mode = len(self.pad) // 2, self.input.rank, self.mode
        _require(len(self.pad) % 2 == 0, f"pad needs two entries for each axis, not {len(self.pad)} in all")
        _require(count <= rank, f"pad has entries for {count} axes, but the input has {rank}")
        _require(self.input.dtype.kind in "fiub", f"pad does not take {self.input.dtype}")
        if mode is not PadMode.CONSTANT:
            self._validate_layout(count, rank)
            _require(not self.value, f"value applies to constant padding, not to {mode}")
        elif isinstance(self.value, int | float) and self.input.dtype.kind != "b":
            is_float = self.input.dtype.kind == "f"
            limits = np.finfo(self.input.dtype) if is_float else np.iinfo(self.input.dtype)
            fits = float(limits.min) <= self.value <= float(limits.max) or (is_float and not math.isfinite(self.value))
            _require(fits, f"value {self.value} does not fit in {self.input.dtype}")
        for axis, (before, after) in self.sides.items():
            if isinstance(length := self.input.shape[axis], int) and isinstance(before, int) and isinstance(after, int):
                self._validate_axis(axis, length, before, after)

    def _validate_layout(self, count: int, rank: int) -> None:
        _require(1 <= count <= 3, f"{self.mode} pads the last 1, 2 or 3 axes, not {count}")
        _require(
            rank - count in (1, 2),
            f"{self.mode} on {count} of the axes needs rank {count + 1} or {count + 2}, not {rank}",
        )

    def _validate_axis(self, axis: int, length: int, before: int, after: int) -> None:
        kept, widest = length + min(before, 0) + min(after, 0), max(before, after, 0)
        where = f"axis {axis}, of length {length}"
        if self.mode in (PadMode.REFLECT, PadMode.REPLICATE):
            _require_size(
                length > 0 and length + before + after > 0, f"pads {before} and {after} leave nothing of {where}"
            )
            _require_size(
                self.mode is PadMode.REPLICATE or widest < length,
                f"a reflect pad of {widest} must be shorter than {where}",
            )
        else:
            _require_size(kept >= 0, f"pads {before} and {after} remove more than all of {where}")
            _require_size(
                self.mode is PadMode.CONSTANT or widest <= kept,
                f"a circular pad of {widest} wraps more than once around {where}",
            )

    @property
    def sides(self) -> dict[int, tuple[Integer, Integer]]:
        """The pads before and after each padded axis. PyTorch lists the last axis first."""
        last = self.input.rank - 1
        return {last - place // 2: (self.pad[place], self.pad[place + 1]) for place in range(0, len(self.pad), 2)}

    @property
    def output_shape(self) -> tuple[Size, ...]:
        return tuple(
            sum(map(inferred_size, self.sides.get(axis, ())), dim) for axis, dim in enumerate(self.input.shape)
        )


@dataclass(frozen=True)
class AffineGrid(_Call):
    function = "affine_grid"
    size: tuple[Integer, ...]
    align_corners: bool = False

    def __post_init__(self) -> None:
        theta, axes = self.input, len(self.size) - 2
        _require(axes in (2, 3), f"size must have 4 or 5 entries, not {len(self.size)}")
        _require(
            theta.rank == 3 and not _differ(theta.shape[1], axes) and not _differ(theta.shape[2], axes + 1),
            f"a size with {len(self.size)} entries needs theta of shape [N, {axes}, {axes + 1}]",
        )
        _require_size(
            not _differ(theta.shape[0], inferred_size(self.size[0])),
            f"theta's batch is {theta.shape[0]}, but size gives {self.size[0]}",
        )
        _require_size(
            not any(_is_below(inferred_size(entry), 1) for entry in self.size), "each entry of size must be positive"
        )
        _require_dtype(theta, FLOATS, "affine_grid")

    @property
    def output_shape(self) -> tuple[Size, ...]:
        batch, _, *lengths = map(inferred_size, self.size)
        return (batch, *lengths, len(lengths))


@dataclass(frozen=True)
class OperatorCall(_Call, ABC):
    """A call that ONNX has an exact operator for, so that it needs no lowering. Each lives with its reader.

    Its fields are the function's arguments, except for those that have `repr=False`.
    """

    library = "torchvision.ops"

    @property
    @abstractmethod
    def output_shape(self) -> tuple[Size, ...]: ...

    @property
    @abstractmethod
    def opset(self) -> int:
        """The lowest that has its operator."""

    @abstractmethod
    def require(self, ctx: Context) -> None:
        """State what it needs of its operands' shapes."""

    @abstractmethod
    def write(self, w: Writer) -> GraphValue:
        """Write it at any opset. The writer moves each node to the model's."""


Call: TypeAlias = Interpolate | GridSample | Pad | AffineGrid | OperatorCall
