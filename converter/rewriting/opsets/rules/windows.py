"""Pooling, regions and window functions."""

from __future__ import annotations

from converter.rewriting.opsets.operations import Operation, OpsetError
from converter.rewriting.opsets.writer import Rewritten, Writer, down, up


@down(19, "AveragePool")
@down(18, "LpPool")
def undilated(w: Writer, op: Operation) -> Rewritten:
    return op.with_attributes(dilations=None) if set(op["dilations"] or ()) <= {1} else op


@down(22, "AveragePool", "LpPool", "MaxPool")
def no_window_in_the_padding(w: Writer, op: Operation) -> Rewritten:
    """With ceil_mode, older opsets count a last window that starts beyond the input. onnxruntime never does.

    Where static dims show such a window, the node is given the end padding with which rounding down does the same.
    """
    lengths, kernel = op.input(0).lengths, op["kernel_shape"]
    if not op["ceil_mode"] or op["auto_pad"] != "NOTSET" or lengths is None:
        return op
    ones, pads = [1] * len(kernel), op["pads"] or [0] * 2 * len(kernel)
    begins, ends = pads[: len(kernel)], pads[len(kernel) :]
    floor_ends: list[int | None] = []
    has_such_window = False
    axes = zip(lengths[2:], kernel, op["strides"] or ones, op["dilations"] or ones, begins, ends, strict=False)
    for length, size, stride, dilation, begin, end in axes:
        if length is None:
            floor_ends.append(end if stride == 1 else None)
            continue
        room = length + begin + end - dilation * (size - 1) - 1
        overhang = -room % stride
        starts_beyond = room + overhang >= length + begin
        has_such_window |= starts_beyond
        floor_ends.append(end if starts_beyond else end + overhang)
    if not has_such_window:
        return op
    more = [(new, size) for new, old, size in zip(floor_ends, ends, kernel, strict=True) if new != old]
    if any(new is None or new >= size or op["count_include_pad"] for new, size in more):
        raise OpsetError(f"{op.op_type} at opset {w.target} counts a last window that starts in the padding")
    return op.with_attributes(ceil_mode=None, pads=begins + floor_ends)


@up(16, "RoiAlign")
def unshifted_regions(w: Writer, op: Operation) -> Rewritten:
    return op.with_attributes(coordinate_transformation_mode="output_half_pixel")


@down(16, "RoiAlign")
def only_unshifted_regions(w: Writer, op: Operation) -> Rewritten:
    if op["coordinate_transformation_mode"] != "output_half_pixel":
        raise OpsetError(f"RoiAlign at opset {w.target} has no coordinate_transformation_mode=half_pixel")
    return op.with_attributes(coordinate_transformation_mode=None)


@up(29, "HammingWindow")
def first_coefficients(w: Writer, op: Operation) -> Rewritten:
    return op.with_attributes(alpha=25 / 46, beta=21 / 46)


@down(29, "HammingWindow")
def other_coefficients(w: Writer, op: Operation) -> Rewritten:
    raise OpsetError(f"HammingWindow at opset {w.target} has other coefficients")
