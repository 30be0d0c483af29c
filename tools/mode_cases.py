"""Every mode of every sampling call, at lengths with and without ties. Building them needs no PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from onnx import ModelProto

from converter.pipelines.make import build_model
from converter.targets import target_named
from shapeinf.values import NumpyArray

_SPATIAL_AXES = {"linear": [1], "bilinear": [2], "bicubic": [2], "trilinear": [3]}
# 20 to 6 and 14 to 46 have ties, where a division and a multiplication pick different pixels.
_LENGTHS, _SIZES = (20, 14, 5), (6, 46, 8)


@dataclass(frozen=True)
class ModeCase:
    function: str
    shapes: dict[str, tuple[int, ...]]
    arguments: dict[str, Any]
    dtype: str = "float32"
    opset: int | None = None
    is_dynamic: bool = False

    @property
    def group(self) -> str:
        return f"{self.function} {self.arguments.get('mode', '')}".strip()

    def __str__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self.arguments.items())
        call = f"{self.function}({', '.join(['x'.join(map(str, self.shapes['input'])), *arguments])})"
        return f"{call}, {self.dtype}{', dynamic' * self.is_dynamic}{f', opset {self.opset}' * bool(self.opset)}"

    def model(self, target: str = "onnxruntime") -> ModelProto:
        declared = {name: self._declared(name) for name in self.shapes}
        return build_model(self.function, declared, self.arguments, self.dtype, self.opset, target_named(target)).model

    def _declared(self, name: str) -> list[int | str]:
        shape = self.shapes[name]
        if not self.is_dynamic:
            return [*shape]
        if name == "grid" or self.function == "affine_grid":
            return ["N", *shape[1:]]
        return ["N", shape[1], *"DHW"[2 - len(shape) :]]

    def feeds(self) -> dict[str, NumpyArray]:
        rng = np.random.default_rng(0)
        low, high = (0, 256) if self.dtype == "uint8" else (-1.5, 1.5)  # a third of a grid lies outside the image
        return {name: rng.uniform(low, high, shape).astype(self.dtype) for name, shape in self.shapes.items()}


def mode_cases() -> list[ModeCase]:
    """Each call as it is, and in one other form: dynamic, float16, expanded at an old opset, or native at a new one."""
    forms = [
        {"is_dynamic": True},
        {"dtype": "float16"},
        {"opset": 13},
        {"is_dynamic": True, "opset": 18},
        {"opset": 20},
    ]
    calls = [*_interpolations(), *_grid_samples(), *_pads(), *_affine_grids(), *_antialiased()]
    return [case for place, call in enumerate(calls) for case in (call, replace(call, **forms[place % len(forms)]))]


def _interpolations() -> Iterator[ModeCase]:
    for mode in ("nearest", "nearest-exact", "area", *_SPATIAL_AXES):
        for axes in _SPATIAL_AXES.get(mode, [1, 2, 3]):
            lengths = [{"size": _SIZES[:axes]}, *({"scale_factor": scale} for scale in (2.0, 0.5, 1.7))]
            variants = [{}, {"align_corners": True}] if mode in _SPATIAL_AXES else [{}]
            variants += [{"antialias": True}] * (mode in ("bilinear", "bicubic"))
            for length, variant in product(lengths, variants):
                yield ModeCase("interpolate", {"input": (2, 3, *_LENGTHS[:axes])}, {"mode": mode, **length, **variant})
    for mode in ("nearest", "bilinear"):
        yield ModeCase("interpolate", {"input": (1, 3, 20, 14)}, {"mode": mode, "scale_factor": 2.0}, "uint8")


def _antialiased() -> Iterator[ModeCase]:
    kinds = [("lanczos", "float32"), *((mode, "uint8") for mode in ("bilinear", "bicubic", "lanczos"))]
    for (mode, dtype), length in product(kinds, [{"size": _SIZES[:2]}, {"scale_factor": 0.5}, {"scale_factor": 1.7}]):
        yield ModeCase(
            "interpolate", {"input": (2, 3, *_LENGTHS[:2])}, {"mode": mode, "antialias": True, **length}, dtype
        )


def _grid_samples() -> Iterator[ModeCase]:
    modes = [("bilinear", 2), ("nearest", 2), ("bicubic", 2), ("bilinear", 3), ("nearest", 3)]
    for (mode, axes), padding, corners in product(modes, ("zeros", "border", "reflection"), (False, True)):
        shapes = {"input": (2, 3, *_LENGTHS[:axes]), "grid": (2, *[6] * axes, axes)}
        yield ModeCase("grid_sample", shapes, {"mode": mode, "padding_mode": padding, "align_corners": corners})


def _pads() -> Iterator[ModeCase]:
    pads = [(2, 3), (1, 2, 3, 0), (3, -1, -2, 2), (1, 2, 0, 1, 2, 2)]
    for mode, pad in product(("constant", "reflect", "replicate", "circular"), pads):
        value = {"value": 0.75} if mode == "constant" else {}
        yield ModeCase("pad", {"input": (2, 3, *_LENGTHS[: len(pad) // 2])}, {"mode": mode, "pad": pad, **value})


def _affine_grids() -> Iterator[ModeCase]:
    for axes, corners in product((2, 3), (False, True)):
        arguments = {"size": (2, 3, *_LENGTHS[:axes]), "align_corners": corners}
        yield ModeCase("affine_grid", {"input": (2, axes, axes + 1)}, arguments)
