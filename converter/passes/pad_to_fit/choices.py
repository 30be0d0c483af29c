"""What the user says about the inputs and outputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from converter.errors import InvalidCallError
from converter.sampling.modes import PadMode
from shapeinf.positions import FLOATS
from shapeinf.sites import Body, sizes_of

FORMATS = {"xyxy": "xyxy", "cxcywh": "xyxy", "xywh": "xyxy", "yxyx": "yxyx", "xy": "xy", "yx": "yx"}
"""The side of the image along which each column measures."""
OTHERS = ""
"""In place of a name: each input that is not named, and is no mask."""


class Filling(NamedTuple):
    """What an input is padded with."""

    mode: PadMode
    fill: float = 0
    is_for_mask: bool = False


@dataclass(frozen=True)
class Choices:
    modes: Mapping[str, PadMode] = field(default_factory=dict)
    fills: Mapping[str, float] = field(default_factory=dict)
    coordinates: Mapping[str, str] = field(default_factory=dict)
    kept: Collection[str] = ()
    """The inputs and outputs that are taken as the padded model has them."""

    @staticmethod
    def of(
        mode: str | Mapping[str, str],
        fill: float | Mapping[str, float],
        coordinates: Mapping[str, str] | None,
        kept: Collection[str],
    ) -> Choices:
        modes = mode if isinstance(mode, Mapping) else {OTHERS: mode}
        fills = fill if isinstance(fill, Mapping) else {OTHERS: fill}
        return Choices({name: PadMode.parse(text) for name, text in modes.items()}, fills, coordinates or {}, kept)

    @property
    def settled(self) -> set[str]:
        """The inputs and outputs of which the user has said what they refer to."""
        return {*self.coordinates, *self.kept}

    def filling(self, name: str) -> Filling:
        default = PadMode.CONSTANT if name and name in self.fills else self.modes.get(OTHERS, PadMode.REPLICATE)
        mode = self.modes.get(name, default)
        return Filling(mode, self.fills.get(name, self.fills.get(OTHERS, 0)) if mode is PadMode.CONSTANT else 0)

    def validate(self, graph: Body) -> None:
        for name in (*self.modes, *self.fills):
            if name and name not in graph.input_names:
                raise InvalidCallError(f"the model has no input '{name}'; it has {', '.join(graph.input_names)}")
        for name, fill in self.fills.items():
            if np.ndim(fill):
                raise InvalidCallError(f"fill must be one number for all channels, not {fill!r}")
            modes = [self.filling(name).mode, *(() if name else self.modes.values())]
            if fill and PadMode.CONSTANT not in modes:
                raise InvalidCallError(f"a fill value needs the mode 'constant', not '{modes[0]}'")
        for name in sorted(self.settled):
            if name not in (names := (*graph.input_names, *graph.output_names)):
                raise InvalidCallError(f"'{name}' is no input or output of the model; it has {', '.join(names)}")
        for name, form in self.coordinates.items():
            if form not in FORMATS:
                raise InvalidCallError(f"'{form}' is no format of coordinates; use one of {', '.join(FORMATS)}")
            tensor, count = graph.tensor(name), len(FORMATS[form])
            columns = (sizes_of(tensor) or (0,))[-1]
            if not (tensor and tensor.dtype in FLOATS and isinstance(columns, int) and columns >= count):
                raise InvalidCallError(f"for {form}, '{name}' must hold floats, with {count} or more on its last axis")
