"""The input of a model that takes images."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto, helper

from converter.errors import InvalidCallError
from shapeinf.input_names import fed_inputs

MASK = "pixel_mask"
_LAYOUTS = {3: ("CHW", "HWC"), 4: ("NCHW", "NHWC")}


@dataclass(frozen=True)
class ImageInput:
    name: str
    dtype: np.dtype[Any]
    layout: str
    """Such as NCHW."""
    dims: dict[str, int | str | None]
    """By the layout's letters."""

    @classmethod
    def of(cls, graph: GraphProto, name: str | None) -> ImageInput:
        fed = {value.name: value for value in fed_inputs(graph)}
        if name is not None and name not in fed:
            raise InvalidCallError(f"the model has no input '{name}'; its inputs are: {', '.join(fed)}")
        names = [name] if name else [each for each in fed if each != MASK and _layouts(fed[each])]
        if len(names) != 1:
            found = (
                f"{', '.join(names)} could each be the image" if names else "no input of the model looks like an image"
            )
            raise InvalidCallError(f"{found}; name it with --input")
        value = fed[names[0]]
        if not (layouts := _layouts(value)):
            raise InvalidCallError(f"input '{value.name}' takes {dims_of(value)}, which is no image of 1 or 3 channels")
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        return cls(value.name, dtype, layouts[0], dict(zip(layouts[0], dims_of(value), strict=True)))

    @property
    def size(self) -> tuple[int, int] | None:
        """None unless both sides are fixed."""
        height, width = self.dims["H"], self.dims["W"]
        return (height, width) if isinstance(height, int) and isinstance(width, int) else None


def dims_of(value: ValueInfoProto) -> list[int | str | None]:
    return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in value.type.tensor_type.shape.dim]


def _layouts(value: ValueInfoProto) -> list[str]:
    """The likeliest first. Exporters often leave the channels free, and then they come first, as in PyTorch."""
    dims = dims_of(value)
    channels = {layout: dims[layout.index("C")] for layout in _LAYOUTS.get(len(dims), ())}
    free = [layout for layout, count in channels.items() if not isinstance(count, int) and len(dims) == 4]
    return [layout for wanted in (3, 1) for layout, count in channels.items() if count == wanted] or free
