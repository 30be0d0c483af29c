"""The features of an opset that a standard sampling node uses, and the forms that it has."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from converter.sampling.lowering.lengths import scale_forms
from converter.sampling.nodes import ResizedAxis, ResizeNode, StandardNode
from converter.sampling.spec import Feature, grid_mode_name
from converter.sampling.ties import has_tie
from converter.target import Form
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Size
from shapeinf.dims.handle import size_of
from shapeinf.sites import Site
from shapeinf.values import Tensor

_FLOATS = ("float32", "float16", "bfloat16", "float64")
_RESIZABLE_AXES = {"linear": 3, "cubic": 2}


def features_used(node: StandardNode) -> list[Feature]:
    if isinstance(node, ResizeNode):
        uses = {
            Feature.ANTIALIAS: node.attribute("antialias"),
            Feature.AXES: node.attributes.get("axes"),
            Feature.ASPECT_RATIO: node.keeps_aspect_ratio,
            Feature.SYMMETRIC: node.coordinates == "half_pixel_symmetric",
            Feature.TF_HALF_PIXEL: node.coordinates == "tf_half_pixel_for_nn",
        }
    elif node.op_type == "GridSample":
        uses = {
            Feature.GRID_SAMPLE: True,
            Feature.GRID_SAMPLE_3D: len(node.shape(0) or node.shape(1) or ()) == 5,
            Feature.GRID_SAMPLE_FLOAT64: node.dtype() == "float64",
        }
    elif node.op_type == "Pad":
        uses = {Feature.WRAP: node.attribute("mode") == "wrap", Feature.AXES: node.input(3)}
    elif node.op_type == "AffineGrid":
        uses = {Feature.AFFINE_GRID: True}
    else:
        raise NotImplementedError(f"the features of {node.op_type} are not listed")
    return [feature for feature, is_used in uses.items() if is_used]


def has_form(form: Form, site: Site) -> bool:
    return form in _forms_as_written(site)


@lru_cache(maxsize=1)  # a target asks for one form after another
def _forms_as_written(site: Site) -> list[Form]:
    return forms_of(node, node.opset) if (node := StandardNode.of(site)) else []


def forms_of(node: StandardNode, opset: int) -> list[Form]:
    """Those that the node has when it is written at this opset."""
    if isinstance(node, ResizeNode):
        met = _resize(node) | _placing(node)
    elif node.op_type == "GridSample":
        met = _grid_sample(node, opset)
    elif node.op_type == "Pad":
        met = _pad(node)
    elif node.op_type == "AffineGrid":
        met = {Form.AFFINE_GRID: True}
    else:
        raise NotImplementedError(f"the forms of {node.op_type} are not listed")
    met[Form.FLOAT64] = node.dtype() == "float64"
    return [form for form, is_met in met.items() if is_met]


def _grid_sample(node: StandardNode, opset: int) -> dict[Form, bool]:
    mode, types = node.attributes.get("mode", ""), {node.dtype(0), node.dtype(1)} - {None}
    if opset != node.opset:
        mode = grid_mode_name(node.attribute("mode"), opset)
    return {
        Form.LINEAR_NAME: mode == "linear",
        Form.CUBIC_NAME: mode == "cubic",
        Form.GRID_SAMPLE_3D: len(node.shape(0) or node.shape(1) or ()) == 5,
        Form.GRID_SAMPLE_TYPES: len(types) > 1 or not types <= {*_FLOATS},
        Form.EDGE_REFLECTION: node.attribute("padding_mode") == "reflection" and not node.attribute("align_corners"),
    }


def _resize(node: ResizeNode) -> dict[Form, bool]:
    mode, shape, listed = node.attribute("mode"), node.shape() or (), [axis.index for axis in node.axes or ()]
    is_partial = bool(node.attributes.get("axes")) and listed != list(range(len(shape)))
    if node.is_by_sizes:
        others_vary = any(not isinstance(size, int) for axis, size in enumerate(shape) if axis not in listed)
        axes_fail = others_vary and node.numbers(node.SIZES) is not None
    else:
        axes_fail = node.numbers(node.SCALES) is None
    # tf_half_pixel_for_nn is read as half_pixel that rounds up, which serves for this one form.
    rounds_up = mode == "nearest" and node.attribute("nearest_mode") == "round_prefer_floor" and not node.is_by_sizes
    is_placed_by_lengths = node.scales_give_whole_lengths or (node.coordinates == "align_corners" and node.scales)
    return {
        Form.ANTIALIAS: bool(node.attribute("antialias")),
        Form.CUBIC_ANTIALIAS: mode == "cubic" and bool(node.attribute("antialias")),
        Form.ASPECT_RATIO: node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch",
        Form.COORDINATES: node.coordinates in ("half_pixel_symmetric", "tf_crop_and_resize")
        or (node.coordinates == "tf_half_pixel_for_nn" and not rounds_up),
        Form.RESIZE_AXES: is_partial,
        Form.PARTIAL_AXES: is_partial and axes_fail,
        Form.EMPTY_SIZES: node.is_empty(node.SIZES),
        Form.OUTER_AXES: any(a.index < len(shape) - _RESIZABLE_AXES.get(mode, len(shape)) for a in node.changed_axes),
        Form.RESIZE_TYPES: node.dtype() not in (*_FLOATS, "int8", None),
        Form.INTEGER_FILTER: mode != "nearest" and "int" in (node.dtype() or ""),
        Form.FRACTIONAL_LENGTH: not node.is_by_sizes and not is_placed_by_lengths,
    } | dict.fromkeys(_of_scales(node), True)


def _of_scales(node: ResizeNode) -> Iterator[Form]:
    for axis in () if node.is_by_sizes else node.changed_axes:
        length = axis.input_size if isinstance(axis.input_size, int) else None
        forms = scale_forms(axis.scale, length, len(node.shape() or ()))
        yield from forms - {Form.KEPT_LENGTH} if node.coordinates == "align_corners" else forms


def _placing(node: ResizeNode) -> dict[Form, bool]:
    axes, rounding = node.changed_axes, str(node.settings["nearest_mode"])
    picked = axes if node.attribute("mode") == "nearest" else []
    ties = {has_tie(axis.input_size, axis.output_size, axis.scale, node.coordinates, rounding) for axis in picked}
    can_idle = bool(axes) and node.coordinates != "align_corners" and all(map(_can_keep_length, axes))
    is_idle = can_idle and all(axis.input_size == axis.output_size for axis in axes)
    return {
        Form.NEAREST_TIE: True in ties,
        Form.POSSIBLE_TIE: None in ties and True not in ties,
        Form.IDLE_SCALE: is_idle,
        Form.POSSIBLE_IDLE_SCALE: can_idle and not is_idle and any((axis.scale or 2) < 1.5 for axis in axes),
    }


def _can_keep_length(axis: ResizedAxis) -> bool:
    """By a scale other than 1. From 1.5 on that takes length 1, where it does no harm."""
    is_dynamic = not isinstance(axis.input_size, int)
    return 1 < (axis.scale or 0) < 2 and (is_dynamic or axis.input_size == axis.output_size)


def _pad(node: StandardNode) -> dict[Form, bool]:
    wraps, has_axes = node.attribute("mode") == "wrap", node.input(3) is not None
    return {
        Form.WRAP: wraps,
        Form.CROPPED_WRAP: wraps and _crops_and_grows(node.input(1)),
        Form.PAD_AXES: has_axes,
        Form.COMPUTED_PAD_AXES: has_axes and node.numbers(3) is None,
        Form.PAD_TYPES: node.dtype() == "uint8",
    }


def _crops_and_grows(pads: Tensor | None) -> bool:
    """Whether some axis is known to lose at one end, and can gain at the other."""
    values = () if pads is None or pads.values is None else pads.values.ravel().tolist()
    amounts: list[Size] = [size_of(value) for value in values]
    half = len(amounts) // 2
    return any(
        bounds(amount).high < 0 < bounds(amounts[place - half]).high for place, amount in enumerate(amounts[: 2 * half])
    )
