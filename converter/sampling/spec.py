"""What ONNX's sampling operators can do at each opset, and what it calls their modes."""

from __future__ import annotations

import enum
from typing import Any

from converter.graph.opset_range import OLDEST_OPSET
from converter.sampling.modes import PadMode

SAMPLING_OPERATORS = ("Resize", "GridSample", "Pad", "AffineGrid")
_EVER = range(2**63)


class Feature(enum.Enum):
    """What a native node can do, and the opsets in which it can."""

    GRID_SAMPLE = "GridSample", 16
    ANTIALIAS = "Resize with antialias", 18
    AXES = "an axes argument", 18
    ASPECT_RATIO = "Resize with keep_aspect_ratio_policy", 18
    SYMMETRIC = "Resize with half_pixel_symmetric", 19
    WRAP = "Pad with mode wrap", 19
    GRID_NAMES = "GridSample with mode linear or cubic", 20
    GRID_SAMPLE_3D = "GridSample on rank 5", 20
    GRID_SAMPLE_FLOAT64 = "onnxruntime's float64 GridSample", 20
    AFFINE_GRID = "AffineGrid", 20
    TF_HALF_PIXEL = "Resize with tf_half_pixel_for_nn", 11, 12

    def __init__(self, description: str, opset: int, last: int | None = None) -> None:
        self.opset, self.opsets = opset, _EVER[opset : last and last + 1]
        self.text = f"{description} ends with opset {last}" if last else f"{description} needs opset {opset}"


PAD_NAMES = {
    PadMode.CONSTANT: "constant",
    PadMode.REFLECT: "reflect",
    PadMode.REPLICATE: "edge",
    PadMode.CIRCULAR: "wrap",
}
_NEW_GRID_NAMES = {"bilinear": "linear", "bicubic": "cubic"}
_OLD_GRID_NAMES = {new: old for old, new in _NEW_GRID_NAMES.items()}

MODE_NAMES: dict[str, dict[str, dict[str, range]]] = {
    "GridSample": {
        "mode": {
            "nearest": _EVER,
            **dict.fromkeys(_NEW_GRID_NAMES.keys(), _EVER[: Feature.GRID_NAMES.opset]),
            **dict.fromkeys(_NEW_GRID_NAMES.values(), Feature.GRID_NAMES.opsets),
        },
        "padding_mode": dict.fromkeys(["zeros", "border", "reflection"], _EVER),
    },
    "Pad": {"mode": dict.fromkeys(PAD_NAMES.values(), _EVER) | {"wrap": Feature.WRAP.opsets}},
    "Resize": {
        "mode": {"nearest": _EVER, "linear": _EVER, "cubic": _EVER[OLDEST_OPSET:]},
        "coordinate_transformation_mode": {
            **dict.fromkeys(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"], _EVER),
            "tf_crop_and_resize": _EVER,
            "tf_half_pixel_for_nn": _EVER[: Feature.TF_HALF_PIXEL.opsets.stop],
            "half_pixel_symmetric": Feature.SYMMETRIC.opsets,
        },
        "nearest_mode": dict.fromkeys(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"], _EVER),
        "keep_aspect_ratio_policy": dict.fromkeys(["stretch", "not_larger", "not_smaller"], _EVER),
    },
}
"""By operator and attribute, the opsets that define each name."""

DEFAULTS: dict[str, dict[str, Any]] = {
    "AffineGrid": {"align_corners": 0},
    "GridSample": {"mode": "linear", "padding_mode": "zeros", "align_corners": 0},
    "Pad": {"mode": "constant"},
    "Resize": {
        "mode": "nearest",
        "coordinate_transformation_mode": "half_pixel",
        "nearest_mode": "round_prefer_floor",
        "cubic_coeff_a": -0.75,
        "exclude_outside": 0,
        "antialias": 0,
    },
}
"""What a setting that is left out means, also at an opset that does not have it yet."""
FIRST_RESIZE = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
"""What Upsample and the Resize of opset 10 imply."""


def grid_mode_name(name: str, opset: int) -> str:
    """GridSample's mode as this opset spells it."""
    return (_NEW_GRID_NAMES if opset in Feature.GRID_NAMES.opsets else _OLD_GRID_NAMES).get(name, name)
