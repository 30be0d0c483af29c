"""The TensorRT layer, and its settings, that an ONNX sampling node means."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from converter.tensorrt.enums import (
    InterpolationMode,
    ResizeCoordinateTransformation,
    ResizeRoundMode,
    ResizeSelector,
    SampleMode,
    TensorRTEnum,
)

Setting: TypeAlias = TensorRTEnum | bool | float

_INTERPOLATIONS = {
    "nearest": InterpolationMode.NEAREST,
    **dict.fromkeys(["linear", "bilinear"], InterpolationMode.LINEAR),
    **dict.fromkeys(["cubic", "bicubic"], InterpolationMode.CUBIC),
}
_COORDINATES = {
    "align_corners": ResizeCoordinateTransformation.ALIGN_CORNERS,
    "asymmetric": ResizeCoordinateTransformation.ASYMMETRIC,
    **dict.fromkeys(["half_pixel", "pytorch_half_pixel"], ResizeCoordinateTransformation.HALF_PIXEL),
}
_ROUNDINGS = {
    "round_prefer_ceil": ResizeRoundMode.HALF_UP,
    "round_prefer_floor": ResizeRoundMode.HALF_DOWN,
    "floor": ResizeRoundMode.FLOOR,
    "ceil": ResizeRoundMode.CEIL,
}
_SAMPLE_MODES = {
    **dict.fromkeys(["zeros", "constant"], SampleMode.FILL),
    **dict.fromkeys(["border", "edge"], SampleMode.CLAMP),
    **dict.fromkeys(["reflection", "reflect"], SampleMode.REFLECT),
    "wrap": SampleMode.WRAP,
}


@dataclass(frozen=True)
class Layer:
    kind: str
    """The layer's class, such as IResizeLayer."""
    settings: Mapping[str, Setting]

    def to_dict(self) -> dict[str, Any]:
        settings = {
            name: {"name": setting_text(each), "value": each.value if isinstance(each, TensorRTEnum) else each}
            for name, each in self.settings.items()
        }
        return {"layer": self.kind, "settings": settings}


def layer_for(op_type: str, attributes: Mapping[str, Any]) -> Layer | None:
    """None if TensorRT has no layer for the node, or no setting for one of its modes."""
    try:
        match op_type:
            case "Resize":
                return Layer("IResizeLayer", _resize_settings(attributes))
            case "GridSample":
                return Layer("IGridSampleLayer", _grid_sample_settings(attributes))
            case "Pad":
                return Layer("ISliceLayer", {"sample_mode": _SAMPLE_MODES[attributes.get("mode", "constant")]})
            case "AveragePool":
                return Layer("IPoolingLayer", {})
    except KeyError:
        pass
    return None


def _resize_settings(attributes: Mapping[str, Any]) -> dict[str, Setting]:
    mode = _INTERPOLATIONS[attributes.get("mode", "nearest")]
    coordinates = attributes.get("coordinate_transformation_mode", "half_pixel")
    settings: dict[str, Setting] = {
        "resize_mode": mode,
        "coordinate_transformation": _COORDINATES[coordinates],
        "selector_for_single_pixel": ResizeSelector.UPPER
        if coordinates == "pytorch_half_pixel"
        else ResizeSelector.FORMULA,
    }
    if mode is InterpolationMode.NEAREST:
        settings["nearest_rounding"] = _ROUNDINGS[attributes.get("nearest_mode", "round_prefer_floor")]
    if mode is InterpolationMode.CUBIC:
        settings["cubic_coeff"] = attributes.get("cubic_coeff_a", -0.75)
        settings["exclude_outside"] = bool(attributes.get("exclude_outside", 0))
    return settings


def _grid_sample_settings(attributes: Mapping[str, Any]) -> dict[str, Setting]:
    return {
        "interpolation_mode": _INTERPOLATIONS[attributes.get("mode", "linear")],
        "sample_mode": _SAMPLE_MODES[attributes.get("padding_mode", "zeros")],
        "align_corners": attributes.get("align_corners", 0) == 1,
    }


def setting_text(setting: Setting) -> str:
    """A setting as C++ would write it."""
    return setting.cpp if isinstance(setting, TensorRTEnum) else str(setting).lower()
