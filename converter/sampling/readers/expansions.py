"""The calls behind the expansions that onnxfit writes for onnxruntime, where another target wants other nodes.

This file tells them by the forms that they had before they carried a record (`sampling/records.py`). It serves those
older files, and does not follow changes to the lowerings.
"""

from __future__ import annotations

import numpy as np

from converter.errors import InvalidCallError, UnreadableError
from converter.sampling.calls import Interpolate
from converter.sampling.lowering.axes import resize_attributes
from converter.sampling.lowering.lengths import resize_gives_length
from converter.sampling.lowering.smooth import MARGIN
from converter.sampling.modes import NEAREST_MODES, InterpolateMode
from converter.sampling.nodes import ResizeNode, StandardNode
from converter.sampling.operands import Computed, Integer
from shapeinf.dims.expr import Size
from shapeinf.sites import Body, Site


def expanded_call(site: Site) -> Interpolate | None:
    try:
        if site.operator == "If" and len(site.node.outputs) == 1:
            return _checked_nearest(site) or _guarded_bicubic(site)
        return _by_scales(node) if (node := _as_resize(site)) and node.scales is None else None
    except (InvalidCallError, UnreadableError):
        return None


def source_of(site: Site | None, *operators: str) -> Site | None:
    """The node that is reached by going up the first inputs, if those on the way are these operators."""
    for operator in operators:
        site = site and site.producer()
        if site is None or site.operator != operator:
            return None
    return site


def float64_scale(cast: Site) -> float | None:
    """s, if the node gives floor(n * s), computed in float64."""
    product = source_of(cast, "Floor", "Mul") if cast.operator == "Cast" else None
    if product is None or product.dtype() != "float64" or cast.attribute("to") != 7 or product.shape(1) != ():
        return None
    scale = _number(product, 1)
    return scale if scale and 2**-20 < scale < 2**20 else None


def _number(site: Site | None, position: int) -> float | None:
    numbers = site and site.numbers(position)
    return numbers[0] if numbers and len(numbers) == 1 else None


def _as_resize(site: Site | None) -> ResizeNode | None:
    node = site and StandardNode.of(site)
    return node if isinstance(node, ResizeNode) else None


def _resize_ending(branch: Body | None) -> ResizeNode | None:
    """The Resize that a branch returns, if it reads a tensor from outside."""
    node = _as_resize(branch.producer(branch.output_names[0])) if branch and branch.output_names else None
    return node if node and node.body is branch and not node.body.defines(node.input_name()) else None


def _call(node: ResizeNode, **amounts: tuple[Integer, ...] | tuple[float, ...]) -> Interpolate | None:
    """The call for which a lowering writes just these attributes."""
    if (meaning := node.meaning) is None or "mode" not in meaning.arguments:
        return None
    mode, antialias = InterpolateMode(str(meaning.arguments["mode"])), bool(node.attribute("antialias"))
    call = Interpolate(node.operand(), mode=mode, antialias=antialias, **amounts)  # type: ignore[arg-type]
    return call if resize_attributes(call).items() <= node.settings.items() else None


def checked_resize(site: Site) -> ResizeNode | None:
    """The Resize of an If that takes it where resized ramps show that it picks PyTorch's pixels, and else gathers."""
    node = _resize_ending(site.bodies.get("then_branch"))
    errors = source_of(site, "Less", "ReduceSum")
    ramp = source_of(source_of(errors, "Concat") or errors, "Abs", "Sub", "Resize")
    if node is None or ramp is None or len(ramp.shape() or ()) not in (1, 2) or _number(site.producer(), 1) != 0.5:
        return None
    gathers = len(site.node.outputs) == 1 and _only_gathers(site.bodies.get("else_branch"), node.input_name())
    return node if gathers and node.attributes == ramp.attributes else None


def _checked_nearest(site: Site) -> Interpolate | None:
    if (node := checked_resize(site)) is None or (shape := node.output_shape()) is None:
        return None
    sizes = [_size(site, node, axis, length) for axis, length in enumerate(shape[2:], 2)]
    call = None if None in sizes else _call(node, size=tuple(size for size in sizes if size is not None))
    return call if call and call.mode in NEAREST_MODES else None


def _only_gathers(branch: Body | None, source: str) -> bool:
    name = branch.output_names[0] if branch else source
    while branch and name != source and (step := branch.producer(name)):
        if step.operator not in ("Gather", "GatherElements", "Identity"):
            return False
        name = step.input_name()
    return branch is not None and name == source


def _size(site: Site, node: ResizeNode, axis: int, length: Size) -> Integer | None:
    """An output length, from the tensors outside the branch."""
    if isinstance(length, int):
        return length
    if not node.body.defines(node.input_name(node.SIZES)):
        return Computed(node.operand(node.SIZES), axis, length)
    joined = node.producer(node.SIZES)
    if joined is None or joined.operator != "Concat" or len(joined.node.inputs) != node.operand().rank:
        return None
    entry = joined.producer(axis)
    if entry is None or entry.operator != "Unsqueeze":
        return None
    reader, index, is_length = entry, 0, False
    # The branch repeats the steps by which a lowering reads an integer, if they take a constant.
    while node.body.defines(reader.input_name()):
        if (step := reader.producer()) is None or step.operator not in ("Cast", "Gather", "Reshape", "Shape"):
            return None
        if step.operator == "Gather":
            if not isinstance(place := _number(step, 1), int) or len(step.shape() or ()) != 1:
                return None
            index = place
        reader, is_length = step, step.operator == "Shape"
    return Computed(StandardNode(reader.node, reader.body).operand(), index, length, is_length)


def _guarded_bicubic(site: Site) -> Interpolate | None:
    """Taps where no length changes, since Resize would copy, and a Resize elsewhere."""
    node, taps = _resize_ending(site.bodies.get("else_branch")), site.bodies.get("then_branch")
    test = source_of(source_of(site, "And") or site, "Equal")
    if node is None or taps is None or test is None or node.attribute("mode") != "cubic":
        return None
    is_filtered = {"Gather", "MatMul"} <= {step.operator for step in taps.sites} and taps.users(node.input_name())
    return _by_scales(node) if is_filtered and test.dtype() == "int64" else None


def _by_scales(node: ResizeNode) -> Interpolate | None:
    """A Resize whose scales are constants, or are fitted at run time so that they give PyTorch's lengths."""
    if node.is_by_sizes or (shape := node.shape()) is None:
        return None
    joined, scales = node.producer(node.SCALES), node.scales
    if scales is None and (joined is None or joined.operator != "Concat" or len(joined.node.inputs) != len(shape)):
        return None
    factors = []
    for axis, length in enumerate(shape):
        stored = scales[axis] if scales else _number(joined, axis)
        fitted = joined.producer(axis) if joined and not scales else None
        if not (factor := _as_written(stored, length) if stored else _fitted_scale(fitted)):
            return None
        factors.append(factor)
    return _call(node, scale_factor=tuple(factors[2:])) if factors[:2] == [1, 1] else None


def _as_written(stored: float, length: Size) -> float:
    """The short decimal that a float32 scale stands for, if it gives the same lengths."""
    short = float(f"{stored:.6g}")
    is_close = abs(short - stored) <= 4 * np.spacing(np.float32(stored))
    return (
        short
        if is_close and resize_gives_length(short, stored, length if isinstance(length, int) else None)
        else stored
    )


def _fitted_scale(entry: Site | None) -> float | None:
    """The call's scale, read from the output length that the Resize's scale is fitted to."""
    bounded = source_of(entry, "Cast", "Min") if entry and entry.operator == "Unsqueeze" else None
    product = source_of(source_of(bounded, "Min") or bounded, "Div", "Mul")
    successor = source_of(product, "Cast", "Add")
    if _number(product, 1) != MARGIN or successor is None or (length := successor.producer()) is None:
        return None
    if length.operator == "Div" and (denominator := _number(length, 1)):
        return (_number(source_of(length, "Mul"), 1) or 1) / denominator
    return _number(length, 1) if length.operator == "Mul" else float64_scale(length)
