"""mmcv's and mmdeploy's deformable convolutions, plain and modulated."""

from __future__ import annotations

from dataclasses import dataclass, field

from converter.errors import UnreadableError
from converter.graph.opsets.operations import GraphValue, Operation, as_attributes, without_trailing_gaps
from converter.graph.opsets.writer import Writer
from converter.sampling.calls import OperatorCall
from converter.sampling.operands import Operand
from converter.sampling.readers.call_site import CallSite
from shapeinf import Context, DimensionHandle, Tensor
from shapeinf.dims.expr import Size


@dataclass(frozen=True)
class DeformConv(OperatorCall):
    function = "deform_conv2d"
    offset: Operand
    weight: Operand
    bias: Operand | None = None
    stride: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (0, 0)
    dilation: tuple[int, ...] = (1, 1)
    mask: Operand | None = None
    groups: int = field(default=1, repr=False)
    offset_groups: int = field(default=1, repr=False)

    @property
    def output_shape(self) -> tuple[Size, ...]:
        axes = zip(self.input.dims[2:], self.weight.dims[2:], self.stride, self.padding, self.dilation, strict=True)
        lengths = ((n + 2 * pad - (taps - 1) * gap - 1) // stride + 1 for n, taps, stride, pad, gap in axes)
        return self.input.shape[0], self.weight.shape[0], *(length.size for length in lengths)

    @property
    def opset(self) -> int:
        return 19

    def require(self, ctx: Context) -> None:
        batch, filters, *lengths = map(DimensionHandle, self.output_shape)
        channels, (_, depth, height, width) = self.input.dims[1], self.weight.dims
        taps = height * width * self.offset_groups
        ctx.equal(channels, depth * self.groups, "the input's channels must match the weights", axis=1)
        ctx.divides(self.groups, filters, "groups must divide the number of filters")
        ctx.divides(self.offset_groups, channels, "deform_groups must divide the channels", axis=1)
        for axis, length in enumerate(lengths, 2):
            ctx.at_most(1, length, "the axis must be long enough for the kernel", axis=axis)
        ctx.same_shape(self.offset.dims, [batch, taps * 2, *lengths], "each tap of each output needs two offsets")
        if self.mask:
            ctx.same_shape(self.mask.dims, [batch, taps, *lengths], "the mask must weigh each tap of each output")
        if self.bias:
            ctx.same_shape(self.bias.dims, [filters], "each filter needs one bias")

    def write(self, w: Writer) -> GraphValue:
        operands = self.input, self.weight, self.offset, self.bias, self.mask
        inputs = without_trailing_gaps([operand and operand.value for operand in operands])
        settings = {"strides": self.stride, "pads": self.padding * 2, "dilations": self.dilation}
        attributes = as_attributes({**settings, "group": self.groups, "offset_group": self.offset_groups})
        return w.write(Operation("DeformConv", self.opset, inputs, attributes, [Tensor(None, inputs[0].dtype)]))[0]


def read_deform_conv(site: CallSite, is_modulated: bool) -> DeformConv:
    def operand(position: int, what: str, rank: int = 4) -> Operand:
        if (found := site.operand(position, what, rank, typed_like=weights_at)).rank != rank:
            raise UnreadableError(f"its {what} must have rank {rank}, not {found.rank}")
        return found

    weights_at = 3 if is_modulated else 2
    return DeformConv(
        operand(0, "input"),
        operand(1, "offset"),
        operand(weights_at, "weight"),
        operand(weights_at + 1, "bias", 1) if site.has(weights_at + 1) else None,
        _pair(site, "stride", 1),
        _pair(site, "padding", 0),
        _pair(site, "dilation", 1),
        operand(2, "mask") if is_modulated else None,
        _count(site, "groups", "group"),
        _count(site, "deform_groups", "deformable_groups", "deformable_group", "deform_group"),
    )


def _pair(site: CallSite, name: str, least: int) -> tuple[int, int]:
    match stored := site.attribute(name, least):
        case int(height) | [int(height)]:
            width = height
        case [int(height), int(width)]:
            pass
        case [int(height), bottom, int(width), right] if (height, width) == (bottom, right):  # as mmdeploy pads
            pass
        case _:
            raise UnreadableError(f"its {name} must hold a height and a width, not {stored}")
    if min(height, width) < least:
        raise UnreadableError(f"its {name} must be at least {least}, not {stored}")
    return height, width


def _count(site: CallSite, *spellings: str) -> int:
    """The name differs between releases."""
    name = next((name for name in spellings if name in site.attribute_protos), spellings[0])
    if (count := site.setting(name, 1)) < 1:
        raise UnreadableError(f"its {name} must be at least 1, not {count}")
    return count
