"""Custom operators of mmcv, mmdeploy, onnxruntime and TensorRT plugins that stand for a PyTorch call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from converter.errors import UnreadableError
from converter.sampling.calls import Call, GridSample, Interpolate
from converter.sampling.modes import GridSampleMode, GridSamplePaddingMode, InterpolateMode
from converter.sampling.readers.aten import grid_operands, read_adaptive_pool, written_scale
from converter.sampling.readers.call_site import CallSite
from converter.sampling.readers.deform_conv import read_deform_conv
from converter.sampling.readers.roi_align import read_roi_align


def _grid_sampler(site: CallSite, rank: int | None = None) -> GridSample:
    return GridSample(
        *grid_operands(site, rank),
        GridSampleMode.parse(site.attribute("interpolation_mode", 0)),
        GridSamplePaddingMode.parse(site.attribute("padding_mode", 0)),
        bool(site.attribute("align_corners", 0)),
    )


def _grid_sample_3d(site: CallSite) -> GridSample:
    if all(site.attribute(name) is None for name in ("interpolation_mode", "padding_mode", "align_corners")):
        site.notes.append("the node stores no modes, so the plugin's defaults are used; check them against your call")
    return _grid_sampler(site, rank=5)


def _microsoft_grid_sample(site: CallSite) -> GridSample:
    return GridSample(
        *grid_operands(site, 4),
        GridSampleMode.parse(site.attribute("mode", "bilinear")),
        GridSamplePaddingMode.parse(site.attribute("padding_mode", "zeros")),
        bool(site.attribute("align_corners", 0)),
    )


def _bicubic(site: CallSite) -> Interpolate:
    if not isinstance(stored := site.attribute("scale_factor"), list):
        raise UnreadableError("it has no scale_factor list")
    scales = tuple(map(written_scale, stored * 2 if len(stored) == 1 else stored))
    if not all(scale.is_integer() for scale in scales):
        site.notes.append("the plugin sizes its output by the whole part of each scale; this follows PyTorch instead")
    align_corners = bool(site.attribute("align_corners", 1))
    return Interpolate(site.operand(0, rank=4), None, scales, InterpolateMode.BICUBIC, align_corners)


_OPEN_MMLAB: dict[str, Callable[[CallSite], Call]] = {
    "grid_sampler": _grid_sampler,
    "MMCVRoiAlign": read_roi_align,
    "MMCVDeformConv2d": partial(read_deform_conv, is_modulated=False),
    "MMCVModulatedDeformConv2d": partial(read_deform_conv, is_modulated=True),
}
READERS: dict[tuple[str, str], Callable[[CallSite], Call]] = {
    **{(domain, name): reader for domain in ("mmcv", "mmdeploy") for name, reader in _OPEN_MMLAB.items()},
    ("mmdeploy", "TRTBicubicInterpolate"): _bicubic,
    ("mmdeploy", "AdaptiveAvgPool2d"): lambda site: read_adaptive_pool(site, 2),
    ("mmdeploy", "adaptive_avg_pool2d"): lambda site: read_adaptive_pool(site, 2),
    ("com.microsoft", "GridSample"): _microsoft_grid_sample,
    ("", "GridSample3D"): _grid_sample_3d,
}
