"""The site of a standard sampling node, with what only sampling asks of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from converter.errors import UnreadableError
from converter.graph.opset_range import OLDEST_OPSET
from converter.sampling.meanings import Meaning, meaning_of
from converter.sampling.operands import Operand, has_ratio
from converter.sampling.spec import DEFAULTS, FIRST_RESIZE, SAMPLING_OPERATORS
from shapeinf.dims.arithmetic import exact_quotient
from shapeinf.dims.expr import Size
from shapeinf.sites import Site


class StandardNode(Site):
    @staticmethod
    def of(site: Site) -> StandardNode | None:
        """None unless it is a well-formed sampling node with an input and an output."""
        if site.operator not in SAMPLING_OPERATORS or len(site.node.outputs) != 1 or not site.input():
            return None
        node = (ResizeNode if site.operator == "Resize" else StandardNode)(site.node, site.body)
        return node if node._is_well_formed else None

    @property
    def _is_well_formed(self) -> bool:
        return (schema := self.schema) is not None and all(
            schema.attribute_types.get(name) == attribute.type or name.startswith("__")
            for name, attribute in self.attribute_protos.items()
        )

    @property
    def settings(self) -> dict[str, Any]:
        """Its attributes, with those that it leaves to the defaults or that its opset implies."""
        return DEFAULTS.get(self.op_type, {}) | self.attributes

    @property
    def meaning(self) -> Meaning | None:
        return meaning_of(self.op_type, self.settings, len(self.shape() or ()) or None, self.whole_factors)

    @property
    def whole_factors(self) -> list[int] | None:
        """A Resize's factors, if it enlarges each axis by a whole number."""
        return None

    def operand(self, position: int = 0) -> Operand:
        if (tensor := self.input(position)) is None:
            raise UnreadableError(f"its input {position} is missing")
        return Operand.of(self.input_name(position), tensor.dtype, self.shape(position))


@dataclass(frozen=True)
class ResizedAxis:
    index: int
    input_size: Size
    output_size: Size
    scale: float | None
    """None unless the node has constant scales."""


class ResizeNode(StandardNode):
    ROI, SCALES, SIZES = 1, 2, 3

    def is_empty(self, position: int) -> bool:
        return self.shape(position) == (0,)

    @property
    def is_by_sizes(self) -> bool:
        return self.input(self.SIZES) is not None and not self.is_empty(self.SIZES)

    @property
    def settings(self) -> dict[str, Any]:
        is_old = self.op_type == "Upsample" or self.opset < OLDEST_OPSET
        return DEFAULTS["Resize"] | self.attributes | (FIRST_RESIZE if is_old else {})

    @property
    def coordinates(self) -> str:
        return str(self.settings["coordinate_transformation_mode"])

    @property
    def scales(self) -> list[float] | None:
        """None unless the node has constant scales."""
        position = self.SCALES if self.opset >= OLDEST_OPSET else 1
        return None if self.is_by_sizes else self.attributes.get("scales") or self.numbers(position)

    @property
    def whole_factors(self) -> list[int] | None:
        factors: Sequence[object] = self.scales or [
            exact_quotient(axis.output_size, axis.input_size) for axis in self.axes or ()
        ]
        whole = [int(k) for k in factors if isinstance(k, int | float) and k >= 1 and k % 1 == 0]
        return whole if whole and len(whole) == len(factors) else None

    @property
    def keeps_aspect_ratio(self) -> bool:
        return self.is_by_sizes and self.attribute("keep_aspect_ratio_policy", "stretch") != "stretch"

    @cached_property
    def axes(self) -> list[ResizedAxis] | None:
        """One for each entry of the scales or sizes; None if the shapes are not known."""
        before, after = self.shape(), self.output_shape()
        if not before or after is None or len(before) != len(after):
            return None
        places = [axis % len(before) for axis in self.attributes.get("axes") or range(len(before))]
        scales: Sequence[float | None] = self.scales or [None] * len(places)
        if len(scales) != len(places):
            return None
        return [ResizedAxis(axis, before[axis], after[axis], scale) for axis, scale in zip(places, scales, strict=True)]

    @cached_property
    def changed_axes(self) -> list[ResizedAxis]:
        """The axes that can be resampled."""
        crops, rank = self.coordinates == "tf_crop_and_resize", len(self.shape() or ())
        axes = [a for a in self.axes or () if a.input_size != a.output_size or a.scale not in (None, 1) or crops]
        if self.attribute("mode") == "nearest" or rank < 4:
            return axes
        # A node that runs interpolates neither the batch nor the channels, whatever its sizes are called.
        is_channels_last = rank == 4 and all(a.index != 3 or a.input_size == a.output_size for a in axes)
        return [a for a in axes if a.index > 1 or (a.index == 1 and is_channels_last)]

    @property
    def scales_give_whole_lengths(self) -> bool:
        """Whether each axis that changes has a constant scale that is the ratio of its lengths."""
        return all(a.scale and has_ratio(a.input_size, a.output_size, a.scale) for a in self.changed_axes)
