"""OpenVINO's CPU plugin, as measured on 2026.5 with float32 inference."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.sampling.lowering.nearest import TIE_TOLERANCE
from converter.sampling.nodes import ResizedAxis, ResizeNode, StandardNode
from converter.target import Effect, Form, Limitation, Target
from converter.targets import float64
from converter.targets.reordering import keep_order, reordered_steps
from converter.targets.rows import COMPARE, expand, on_form
from shapeinf.dims.bounds import bounds
from shapeinf.sites import Site

_MOST_OUTPUTS = 4096


def _on_resize(
    name: str, effect: Effect, text: str, affects: Callable[[ResizeNode], object], advice: str = COMPARE
) -> Limitation:
    def is_met(site: Site) -> object:
        return isinstance(node := StandardNode.of(site), ResizeNode) and affects(node)

    return Limitation(name, effect, text, advice, ("Resize",), is_met, expand)


def _has_unknown_coordinates(node: ResizeNode) -> bool:
    return node.coordinates in ("half_pixel_symmetric", "tf_crop_and_resize")


def _excludes_outside(node: ResizeNode) -> object:
    return node.attribute("mode") == "cubic" and node.attribute("exclude_outside")


def _resizes_outer_axes(node: ResizeNode) -> bool:
    """Up to rank 3 it resizes any axis. At rank 4 it also takes the channels, unless the mode is cubic."""
    rank = len(node.shape() or ())
    outer = {4: 2 if node.attribute("mode") == "cubic" else 1, 5: 2}.get(rank, 0)
    return any(axis.index < outer and _is_known_to_change(axis) for axis in node.changed_axes)


def _is_known_to_change(axis: ResizedAxis) -> bool:
    growth = bounds(axis.output_size - axis.input_size)
    return axis.scale not in (None, 1) or not growth.low <= 0 <= growth.high


def _picks_other_pixels(node: ResizeNode) -> bool:
    return node.attribute("mode") == "nearest" and any(_picks_otherwise(node, axis) for axis in node.changed_axes)


def _picks_otherwise(node: ResizeNode, axis: ResizedAxis) -> bool:
    """It has no tolerance at a tie, and with align_corners it divides first. An unknown scale says no."""
    n, m = (np.float32(size if isinstance(size, int) else 0) for size in (axis.input_size, axis.output_size))
    outputs, scale = np.arange(min(m or _MOST_OUTPUTS, _MOST_OUTPUTS), dtype=np.float32), axis.scale or (n and m / n)
    if not scale or (node.coordinates == "align_corners" and not (n and m > 1)):
        return False
    if node.coordinates == "align_corners":
        wanted, found = outputs * (n - 1) / (m - 1), outputs * ((n - 1) / (m - 1))
    else:
        before, after = {"asymmetric": (0, 0), "tf_half_pixel_for_nn": (0.5, 0)}.get(node.coordinates, (0.5, 0.5))
        wanted = found = (outputs + before) / np.float32(scale) - after
    mode = str(node.settings["nearest_mode"])
    rounded, half = (np.ceil, -0.5) if mode in ("ceil", "round_prefer_floor") else (np.floor, 0.5)
    shift = half if mode.startswith("round") else 0
    tolerant = rounded(wanted.astype(np.float64) + shift * (1 + 2 * TIE_TOLERANCE))
    return bool((tolerant.clip(0) != rounded(found.astype(np.float64) + shift).clip(0)).any())


def _may_have_lone_corner(site: Site) -> object:
    lengths = (site.output_shape() or ())[1:-1]
    return site.attribute("align_corners") and any(bounds(length).low <= 1 for length in lengths)


_LIMITATIONS = (
    on_form(Form.GRID_SAMPLE_3D, Effect.REFUSED, "OpenVINO refuses GridSample on rank 5"),
    on_form(Form.WRAP, Effect.REFUSED, "OpenVINO refuses Pad with mode wrap"),
    on_form(Form.ANTIALIAS, Effect.MISREAD, "OpenVINO ignores Resize's antialias"),
    on_form(Form.ASPECT_RATIO, Effect.MISREAD, "OpenVINO ignores Resize's keep_aspect_ratio_policy"),
    on_form(Form.NEAR_LENGTH, Effect.MISREAD, "OpenVINO adds 1e-6 to Resize's scale, so an axis can be one too long"),
    on_form(Form.KEPT_LENGTH, Effect.MISREAD, "OpenVINO copies an axis whose length stays, whatever Resize's scale"),
    on_form(Form.INTEGER_FILTER, Effect.MISREAD, "OpenVINO rounds an integer Resize where onnxruntime truncates it"),
    _on_resize(
        "coordinates",
        Effect.REFUSED,
        "OpenVINO refuses this coordinate_transformation_mode",
        _has_unknown_coordinates,
        "if it is a nearest Resize with dynamic sizes, fix them or convert with --inexact",
    ),
    _on_resize("exclude-outside", Effect.MISREAD, "OpenVINO ignores Resize's exclude_outside", _excludes_outside),
    _on_resize(
        "outer-axes", Effect.FAILS, "OpenVINO refuses or garbles a Resize of the first two axes", _resizes_outer_axes
    ),
    _on_resize("near-tie", Effect.MISREAD, "OpenVINO picks another nearest pixel at a tie", _picks_other_pixels),
    Limitation(
        "lone-corner",
        Effect.MISREAD,
        "with align_corners, OpenVINO's AffineGrid doubles an axis of length 1",
        COMPARE,
        ("AffineGrid",),
        _may_have_lone_corner,
        expand,
    ),
    Limitation(
        "reordered-index",
        Effect.MISREAD,
        "OpenVINO reorders the arithmetic of these indices, which moves those at a tie",
        COMPARE,
        ("Cast",),
        reordered_steps,
        keep_order,
    ),
    *float64.limitations("OpenVINO", "OpenVINO computes float64 as float32", has_int64=False),
)

TARGET = Target("openvino", "openvino", "OpenVINO", _LIMITATIONS, divides_integers_exactly=False, works_in_strips=False)
