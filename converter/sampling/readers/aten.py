"""The ATen nodes that PyTorch's TorchScript exporter leaves where it has no translation."""

from __future__ import annotations

import re
from fractions import Fraction

import numpy as np
from onnx import TensorProto

from converter.errors import UnreadableError
from converter.sampling.calls import AffineGrid, Call, GridSample, Interpolate, Pad
from converter.sampling.modes import NEAREST_MODES, GridSampleMode, GridSamplePaddingMode, InterpolateMode, PadMode
from converter.sampling.operands import Operand
from converter.sampling.readers.call_site import CallSite

DOMAINS = ("org.pytorch.aten", "aten")

UPSAMPLE = re.compile(r"_?upsample_(nearest|nearest_exact|linear|bilinear|bicubic|trilinear|lanczos)([123])d(_aa)?")
ADAPTIVE_POOL = re.compile(r"_?adaptive_avg_pool([123])d")
NAMED_PADS = {
    "constant_pad_nd": PadMode.CONSTANT,
    "_pad_circular": PadMode.CIRCULAR,
    **{f"reflection_pad{axes}d": PadMode.REFLECT for axes in (1, 2, 3)},
    **{f"replication_pad{axes}d": PadMode.REPLICATE for axes in (1, 2, 3)},
}
GRID_SAMPLERS = {"grid_sampler": None, "grid_sampler_2d": 4, "grid_sampler_3d": 5}


def read_aten(site: CallSite, operator: str) -> Call:
    if match := UPSAMPLE.fullmatch(operator):
        return _upsample(site, InterpolateMode.parse(match[1]), int(match[2]), antialias=bool(match[3]))
    if match := ADAPTIVE_POOL.fullmatch(operator):
        return read_adaptive_pool(site, int(match[1]))
    if operator in GRID_SAMPLERS:
        return GridSample(
            *grid_operands(site, GRID_SAMPLERS[operator]),
            GridSampleMode.parse(site.mode(2)),
            GridSamplePaddingMode.parse(site.mode(3)),
            bool(site.scalar(4, "align_corners")),
        )
    if operator == "affine_grid_generator":
        theta = site.operand(0, "theta", rank=3)
        count = next((axes + 2 for axes in (2, 3) if theta.shape[1:2] == (axes,)), None)
        return AffineGrid(theta, site.integers(1, "size", count), bool(site.scalar(2, "align_corners")))
    if operator in NAMED_PADS:
        return Pad(site.operand(0), site.integers(1, "pad"), NAMED_PADS[operator], _fill(site, 2))
    if operator in ("pad", "_pad_enum"):
        mode = PadMode.parse(site.mode(2)) if site.has(2) else PadMode.CONSTANT
        return Pad(site.operand(0), site.integers(1, "pad"), mode, _fill(site, 3))
    raise UnreadableError(f"aten::{operator} is not an interpolate, grid_sample, pad or affine_grid call")


def grid_operands(site: CallSite, rank: int | None) -> tuple[Operand, Operand]:
    rank = rank or site.rank(0, 1)
    return site.operand(0, "input", rank, typed_like=1), site.operand(1, "grid", rank, typed_like=0)


def read_adaptive_pool(site: CallSite, axes: int) -> Interpolate:
    x, size = site.operand(0, rank=axes + 2), site.integers(1, "output size", axes)
    if x.rank != axes + 2:
        raise UnreadableError(f"its input has no batch axis; pool a tensor of rank {axes + 2}")
    return Interpolate(x, size * axes if len(size) == 1 else size, mode=InterpolateMode.AREA)


def _upsample(site: CallSite, mode: InterpolateMode, axes: int, antialias: bool) -> Interpolate:
    x = site.operand(0, rank=axes + 2)
    has_corners = mode not in NEAREST_MODES
    align_corners = bool(site.scalar(2, "align_corners")) if has_corners else None
    # The scales come as one list, or as one input for each axis.
    places = [place for place in range(2 + has_corners, len(site.node.inputs)) if site.has(place)]
    stored = tuple(float(scale) for place in places for scale in np.ravel(site.constant(place, "scale")))
    is_exact = all(site.tensor(place, "scale").dtype == TensorProto.DOUBLE for place in places)
    scales = (stored if is_exact else tuple(map(written_scale, stored))) or None
    if scales and scales != stored:
        site.notes.append(f"the file holds scales in float32; they were read as {', '.join(map(repr, scales))}")
    size = site.integers(1, "size", axes) if site.has(1) else None
    call = Interpolate(x, None if scales else size, scales, mode, align_corners, antialias=antialias)
    if scales and size and any(isinstance(a, int) and a != b for a, b in zip(size, call.output_shape[2:], strict=True)):
        raise UnreadableError(f"its size {size} is not what its scales {scales} give")
    return call


def written_scale(stored: float) -> float:
    """The number that someone most likely wrote, given its float32: a short decimal, or else a simple fraction."""
    if not np.isfinite(stored) or float(np.float32(stored)) != stored:
        return float(stored)
    guesses = (float(f"{stored:.5g}"), float(Fraction(float(stored)).limit_denominator(2048)))
    return next((guess for guess in guesses if np.float32(guess) == np.float32(stored)), float(stored))


def _fill(site: CallSite, position: int) -> float | Operand | None:
    if not site.has(position):
        return None
    if site.tensor(position, "value").numbers is None:
        return site.operand(position, "value", rank=0)
    value: float = site.scalar(position, "value")
    return value
