"""The sizes at which a model is to be checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import ModelProto

from shapeinf.errors import SizeError
from shapeinf.input_names import DimNames, Shapes


@dataclass(frozen=True)
class SizeRequest:
    shapes: Shapes = field(default_factory=dict)
    dims: Mapping[str, int | range] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def pinned_dims(self) -> dict[str, int]:
        return {name: size for name, size in self.dims.items() if not isinstance(size, range)}

    @property
    def ranges(self) -> dict[str, range]:
        ranges = {
            name: sizes if sizes.step > 0 else sizes[::-1]
            for name, sizes in self.dims.items()
            if isinstance(sizes, range)
        }
        for name, sizes in ranges.items():
            if not sizes:
                raise SizeError(f"the range for '{name}' is empty")
            if sizes[0] < 1 or sizes[-1] >= 2**31:
                raise SizeError(f"the range for '{name}' must lie between 1 and {2**31 - 1}; a size of 0 can be pinned")
        return ranges

    @property
    def pins_sizes(self) -> bool:
        return bool(self.pinned_dims) or any(
            not isinstance(dim, str | None) for shape in self.shapes.values() for dim in shape
        )

    def unpinned(self) -> SizeRequest:
        """The same inputs with every size free again, except those with a value, which fits only its own shape."""
        shapes = {name: [dim if isinstance(dim, str) else None for dim in shape] for name, shape in self.shapes.items()}
        kept = {name: shape for name, shape in self.shapes.items() if name in self.values}
        return SizeRequest({**shapes, **kept}, {}, self.values)

    def without_idle_names(self, model: ModelProto) -> SizeRequest:
        """Without the names on axes that the model fixes. One table of lint's settings serves many models."""
        declared, shapes = DimNames(model.graph.input).declared, dict(self.shapes)
        for name, shape in self.shapes.items():
            fixed = {axis for axis, dim in enumerate(declared.get(name, ())) if isinstance(dim, int)}
            shapes[name] = [None if axis in fixed and isinstance(dim, str) else dim for axis, dim in enumerate(shape)]
        return replace(self, shapes=shapes)
