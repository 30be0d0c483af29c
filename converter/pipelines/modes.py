"""What each PyTorch mode becomes in ONNX and TensorRT, found by lowering an ordinary call that uses it."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from converter.errors import InvalidCallError
from converter.graph.names import Names
from converter.sampling.arguments import make_call
from converter.sampling.calls import INTERPOLATE_RANKS
from converter.sampling.lowering import lower, native_opset
from converter.sampling.modes import GridSampleMode, GridSamplePaddingMode, InterpolateMode, PadMode
from converter.sampling.operands import Operand
from converter.target import Target
from converter.tensorrt import SampleMode
from converter.tensorrt.layers import Layer, layer_for
from shapeinf.graph.nodes import attribute_value

PyTorchMode = InterpolateMode | GridSampleMode | GridSamplePaddingMode | PadMode
_GRID = {"input": [1, 1, 4, 4], "grid": [1, 4, 4, 2]}


@dataclass(frozen=True)
class ModeRow:
    function: str
    argument: str
    mode: PyTorchMode
    operator: str | None
    """None, as is the layer, for a mode that is always expanded."""
    attributes: dict[str, Any]
    opset: int
    layer: Layer | None


def mode_rows() -> Iterator[ModeRow]:
    for mode in InterpolateMode:
        shape = [1, 1, *[4] * (INTERPOLATE_RANKS.get(mode, 4) - 2)]
        scale = 0.5 if mode is InterpolateMode.AREA else 2
        antialias = mode is InterpolateMode.LANCZOS
        yield _row("interpolate", "mode", mode, {"input": shape}, scale_factor=scale, antialias=antialias)
    yield from (_row("grid_sample", "mode", mode, _GRID) for mode in GridSampleMode)
    yield from (_row("grid_sample", "padding_mode", mode, _GRID) for mode in GridSamplePaddingMode)
    yield from (_row("pad", "mode", mode, {"input": [1, 1, 4]}, pad=[1, 1]) for mode in PadMode)


def _row(function: str, argument: str, mode: PyTorchMode, inputs: dict[str, list[int]], **others: Any) -> ModeRow:
    operands = {name: Operand(name, np.dtype(np.float32), tuple(shape)) for name, shape in inputs.items()}
    call = make_call(function, operands, {argument: mode, **others}, {})
    opset = native_opset(call, Target(), native=False)
    node = lower(call, "output", opset, Target(), False, Names().new).nodes[-1]
    attributes = {attribute.name: attribute_value(attribute) for attribute in node.attribute}
    layer = layer_for(node.op_type, attributes)
    if layer is None:
        return ModeRow(function, argument, mode, None, {}, opset, None)
    return ModeRow(function, argument, mode, node.op_type, attributes, opset, layer)


def find_rows(name: str) -> tuple[SampleMode | None, list[ModeRow]]:
    """The rows that a name means: those of a PyTorch mode, and those that a TensorRT SampleMode serves."""
    sample_mode = _parsed(SampleMode, name)
    rows = [
        row
        for row in mode_rows()
        if _parsed(type(row.mode), name) is row.mode
        or (
            row.layer is not None
            and row.layer.settings.get("sample_mode", False) is sample_mode
            and isinstance(row.mode, GridSamplePaddingMode | PadMode)
        )
    ]
    if not rows and sample_mode is None:
        names = dict.fromkeys([*(row.mode.value for row in mode_rows()), *(mode.cpp for mode in SampleMode)])
        raise InvalidCallError(f"{name!r} is not a mode; choose from {', '.join(names)}")
    return sample_mode, rows


def _parsed(kind: Any, name: str) -> Any:
    try:
        member: enum.Enum = kind.parse(name)
    except InvalidCallError:
        return None
    return member
