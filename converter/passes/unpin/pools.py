"""What a pool's kernel stands for: itself, a whole axis, or the windows of an adaptive pool at the exported size."""

from __future__ import annotations

from collections.abc import Sequence

from converter.graph.builder import Array
from converter.passes.unpin.factors import AxisFlow, fixed, is_free
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.neighbours import leads_to
from converter.passes.unpin.positions import FEW, NewSizes, is_power_of_two
from converter.passes.unpin.readings import Reading, as_constant
from converter.sampling.calls import Interpolate
from converter.sampling.labels import is_adaptive_module, is_plain_pool, may_be_adaptive_pool
from converter.sampling.lowering.area import lower_area
from converter.sampling.lowering.builder import SamplingBuilder
from converter.sampling.modes import InterpolateMode
from converter.sampling.operands import Operand
from shapeinf.axes import output_shape, shape
from shapeinf.sites import Site

_MOST_BINS = 8
"""Adaptive pools are to small sizes, such as VGG's 7x7."""


def pool_kernel(flows: Flows, site: Site) -> NewSizes:
    x, kernel = flows.of(site.input_name()), site.attribute("kernel_shape")
    if not any(map(is_free, x.axes[2:])) or len(site.node.outputs) > 1 or flows.is_kept(site):
        return {}
    pads = site.attribute("pads") or [0] * 2 * len(kernel)
    whole = [
        axis + 2
        for axis, size in enumerate(kernel)
        if size == shape(site)[axis + 2] and not any(pads[axis :: len(kernel)])
    ]
    others = [axis for axis in range(2, len(x.axes)) if axis not in whole]
    is_strip = all(kernel[axis - 2] == 1 and output_shape(site)[axis] == shape(site)[axis] for axis in others)
    covered = [kernel[axis - 2] for axis in whole if is_free(x.axes[axis])]
    if is_strip and covered and max(kernel) > 1:
        _whole_axes(flows, site, x, whole)
    elif _may_be_adaptive(site, kernel):
        _adaptive(flows, site, x)
    elif max(covered, default=0) > FEW:
        flows.refuse_unless_kept(site, f"its kernel {kernel} is as long as a dynamic axis")
    return {}


def _whole_axes(flows: Flows, site: Site, x: AxisFlow, whole: Sequence[int]) -> None:
    kernel = site.attribute("kernel_shape")
    # A small kernel is more likely to have met a small input.
    is_certain = max(kernel) > FEW or may_be_adaptive_pool(site.node.proto)
    readings = [*[as_constant(False)] * (not is_certain), Reading("whole", "the whole axis", True)]
    if flows.choose(site, f"the kernel {kernel}", readings):
        axes = [fixed(1) if axis in whole else own for axis, own in enumerate(x.axes)]
        flows.replacements[site] = AxisFlow(_pooled(x.array, site.op_type, whole, len(axes)), tuple(axes))


def _pooled(x: Array, operator: str, axes: Sequence[int], rank: int) -> Array:
    if len(axes) == rank - 2:
        return x.builder.op(f"Global{operator}", x)
    return x.along("ReduceMax" if operator == "MaxPool" else "ReduceMean", axes)


def _may_be_adaptive(site: Site, kernel: list[int]) -> bool:
    """By the exporter's notes, or by windows that tile the input in a way that few would write."""
    if is_plain_pool(site.node.proto, kernel) or any(site.attribute("pads", ())):
        return False
    if may_be_adaptive_pool(site.node.proto):
        return True
    if site.attribute("strides", [1] * len(kernel)) != kernel:
        return False
    if site.op_type == "AveragePool":
        siblings = [user for user in site.body.users(site.input_name()) if user.op_type == "AveragePool"]
        if len(siblings) > 1 or (min(kernel) > 2 and leads_to(site, "Resize")):
            return True  # a pyramid, whose small maps are enlarged again
    bins, *more = output_shape(site)[2:]
    if not isinstance(bins, int) or bins > _MOST_BINS or {*more} - {bins}:
        return False
    is_long = max(kernel) >= FEW if site.op_type == "AveragePool" else not all(map(_is_stride, kernel))
    is_odd = max(kernel) == 1 or (len({*kernel}) > 1 and min(kernel) > 1) or is_long
    return is_odd and [bins * size for size in kernel] == [*shape(site)[2:]]


def _is_stride(size: int) -> bool:
    return size <= FEW or is_power_of_two(size)


def _adaptive(flows: Flows, site: Site, x: AxisFlow) -> None:
    kernel, builder = site.attribute("kernel_shape"), x.array.builder
    bins = [size for size in output_shape(site)[2:] if isinstance(size, int)]
    # Beside a longer one, a window of 1 is how an axis is left alone.
    is_partial = len(bins) < len(kernel) or min(kernel) == 1 < max(kernel)
    if site.op_type != "AveragePool" or is_partial or x.array.dtype.kind != "f":
        flows.refuse_unless_kept(site, f"its kernel {kernel} may come from an adaptive pool at the exported size")
        return
    is_certain = is_adaptive_module(site.node.proto)
    adaptive = Reading("adaptive", f"an adaptive pool to {'x'.join(map(str, bins))}", True)
    if flows.choose(site, f"the kernel {kernel}", [adaptive, *[as_constant(False)] * (not is_certain)]):
        assert isinstance(builder, SamplingBuilder)
        call = Interpolate(Operand(x.array.name, x.array.dtype, x.shape), size=(*bins,), mode=InterpolateMode.AREA)
        flows.replacements[site] = AxisFlow(lower_area(builder, call, native=False), (*x.axes[:2], *map(fixed, bins)))
