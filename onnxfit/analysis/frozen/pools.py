"""Adaptive pooling, exported as plain pooling with the windows that suited the traced size.

The node itself looks like any other pool, so it takes the exporter's notes, or a pyramid of pools, to tell.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

from converter.sampling.labels import is_adaptive_pool
from onnxfit.analysis.frozen.constant import FrozenConstant, in_order, input_dims
from onnxfit.analysis.frozen.evidence import Evidence
from shapeinf.sites import Site

_POOLS = ("AveragePool", "MaxPool")
_PYRAMID_BINS = (2, 3, 6)
"""Those of PSPNet and UPerNet. Their fourth, 1, becomes a global pool."""


def traced_windows(evidence: Evidence) -> Iterator[FrozenConstant]:
    for site in evidence.sites(*_POOLS):
        window = _tiling_window(site)
        if not window or not (is_adaptive_pool(site.node.proto) or _is_in_pyramid(site)):
            continue
        for index, (length, size) in enumerate(zip(window, (site.shape() or ())[2:], strict=False)):
            # Beside a longer one, a window of 1 is how an axis is left alone.
            for dim in in_order(input_dims(size)) if length > 1 or max(window) == 1 else ():
                effect = f"this adaptive pool has a hard-coded kernel size of {length} on axis {index + 2}"
                yield FrozenConstant(
                    site=site, operand="kernel_shape", index=index, value=length, dim=dim, effect=effect
                )


def _tiling_window(site: Site) -> tuple[int, ...]:
    """A pool's window, if its copies lie side by side with no padding."""
    window = site.attribute("kernel_shape") if site.operator in _POOLS else None
    if not isinstance(window, list) or not all(isinstance(length, int) and length > 0 for length in window):
        return ()
    no_pads = [0] * 2 * len(window)
    tiles = window == site.attribute("strides", [1] * len(window)) and site.attribute("pads", no_pads) == no_pads
    return tuple(window) if tiles else ()


def _is_in_pyramid(site: Site) -> bool:
    """Whether its input is pooled into the usual bins, or at several scales of one oblong window."""
    windows = {window for user in site.body.users(site.input_name()) if len(window := _tiling_window(user)) == 2}
    if len(windows) < 2 or _tiling_window(site) not in windows:
        return False
    aspects = {Fraction(height, width) for height, width in windows}
    if len(aspects) == 1 and aspects != {1} and all(min(window) > 1 for window in windows):
        return True
    # Windows of 2, 4 and 6 may as well be meant.
    coarsest = sorted(windows, reverse=True)[-len(_PYRAMID_BINS) :]
    maps = {(height * bins, width * bins) for (height, width), bins in zip(coarsest, _PYRAMID_BINS, strict=False)}
    return len(coarsest) == len(_PYRAMID_BINS) and len(maps) == 1 and min(coarsest[-1]) > 2
