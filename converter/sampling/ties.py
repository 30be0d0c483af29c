"""Whether a nearest Resize depends on an exact division, which a GPU does not promise."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from shapeinf.dims.arithmetic import exact_quotient
from shapeinf.dims.expr import Size

# WGSL allows a quotient an error of 2.5 ulp, and the CPU's own has half of one.
_DIVISION_ERROR = 3 * 2.0**-23
_DYNAMIC_OUTPUTS, _MOST_OUTPUTS = 2**14, 2**20


def has_tie(n: Size, m: Size, scale: float | None, coordinates: str, nearest_mode: str) -> bool | None:
    """Whether some output on an axis from n to m lies on the boundary of two pixels; None if the sizes decide."""
    if coordinates == "align_corners" and not nearest_mode.startswith("round"):
        return False  # here and for a whole scale, the shader takes the whole part in integers
    is_static = isinstance(n, int) and isinstance(m, int)
    if coordinates == "tf_crop_and_resize" or (coordinates == "align_corners" and not is_static):
        return None
    if (scale := scale or _ratio(n, m)) is None:
        return None
    if coordinates == "half_pixel_symmetric" and scale % 1:
        return None  # its offset is a quotient too
    lengths = (size if isinstance(size, int) else 0 for size in (n, m))
    return 0 < scale < math.inf and _has_tie(*lengths, scale, coordinates, nearest_mode.startswith("round"))


def _ratio(n: Size, m: Size) -> float | None:
    if isinstance(n, int) and isinstance(m, int):
        return n and float(np.float32(m) / np.float32(n))
    if isinstance(factor := exact_quotient(m, n), int):
        return factor
    return 1 / factor if isinstance(factor := exact_quotient(n, m), int) and factor else None


@lru_cache(maxsize=256)
def _has_tie(n: int, m: int, scale: float, coordinates: str, rounds: bool) -> bool:
    """A dynamic length is 0."""
    outputs = np.arange(min(m or _DYNAMIC_OUTPUTS, _MOST_OUTPUTS))
    if coordinates == "align_corners":
        if m < 2:
            return False
        divisor, quotients, shift = float(m - 1), outputs * (n - 1) / (m - 1), 0.0
    elif coordinates == "asymmetric":
        is_whole = scale % 1 == 0
        if is_whole and not rounds:
            return False
        divisor, quotients, shift = float(m) if is_whole and m else scale, outputs / scale, 0.0
    else:
        shift = 0.0 if coordinates == "tf_half_pixel_for_nn" else -0.5
        divisor, quotients = scale, (outputs + 0.5) / scale
    if math.frexp(divisor)[0] == 0.5:  # to divide by a power of two is exact
        return False
    places = quotients + shift + 0.5 * rounds
    return bool(((np.abs(places - np.rint(places)) <= _DIVISION_ERROR * quotients) & (quotients > 0)).any())
