"""Whether a nearest Resize depends on an exact division, which WebGPU's shaders do not promise."""

from __future__ import annotations

import math

import numpy as np

from converter.sampling.nodes import ResizedAxis, ResizeNode

# WGSL allows a quotient an error of 2.5 ulp, and the CPU's own has half of one.
_DIVISION_ERROR = 3 * 2.0**-23
_MOST_OUTPUTS = 4096


def hangs_on_a_tie(node: ResizeNode) -> bool:
    """Whether some output lies on the boundary of two pixels. An axis whose scale is not known says no."""
    return node.attribute("mode") == "nearest" and any(_has_tie(node, axis) for axis in node.changed_axes)


def _has_tie(node: ResizeNode, axis: ResizedAxis) -> bool:
    n, m = (size if isinstance(size, int) else 0 for size in (axis.input_size, axis.output_size))
    scale = axis.scale or (n and float(np.float32(m) / np.float32(n)))
    if not 0 < scale < math.inf or node.coordinates == "tf_crop_and_resize":
        return False
    outputs = np.arange(min(m or _MOST_OUTPUTS, _MOST_OUTPUTS))
    rounds = str(node.settings["nearest_mode"]).startswith("round")
    if node.coordinates == "align_corners":
        if not n or m < 2:
            return False
        # Here and for a whole scale, the shader takes the whole part in integers. Only a half is left to chance.
        divisor, quotients, shift, is_exposed = float(m - 1), outputs * (n - 1) / (m - 1), 0.0, rounds
    elif node.coordinates == "asymmetric":
        is_whole = scale % 1 == 0
        divisor, quotients, shift = float(m) if is_whole and m else scale, outputs / scale, 0.0
        is_exposed = rounds or not is_whole
    else:
        shift = 0.0 if node.coordinates == "tf_half_pixel_for_nn" else -0.5
        divisor, quotients, is_exposed = scale, (outputs + 0.5) / scale, True
    if not is_exposed or math.frexp(divisor)[0] == 0.5:  # to divide by a power of two is exact
        return False
    places = quotients + shift + 0.5 * rounds
    return bool(((np.abs(places - np.rint(places)) <= _DIVISION_ERROR * quotients) & (quotients > 0)).any())
