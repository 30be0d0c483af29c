"""Shield a model from the nodes whose fixed shapes onnx's inference gets wrong.

onnxruntime trusts that inference: it refuses to load over it, and its optimiser folds Shape with it.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from onnx import TensorProto, TypeProto, defs, helper, numpy_helper, shape_inference

from converter.change import change_at
from converter.graph.builder import Array
from converter.graph.editor import Editor
from converter.graph.formulas import OutOfReach
from converter.graph.strict import ONNX_ERRORS
from shapeinf.sites import Site
from shapeinf.values import Tensor

_ALWAYS_RIGHT = frozenset({"Constant", "Reshape", "Shape", "Unsqueeze", "Squeeze", "Gather", "ConstantOfShape"})


def guard_shapes(editor: Editor) -> None:
    for site in editor.sites():
        if _is_worth_asking(site):
            _guard(editor, site)


def is_guard(site: Site) -> bool:
    """Whether it is a Reshape that changes nothing but what onnx believes."""
    producer = site.producer()
    if site.operator != "Reshape" or site.numbers(1) is None or producer is None or not _is_worth_asking(producer):
        return False
    return bool(_misjudged(producer))


def _is_worth_asking(site: Site) -> bool:
    """Whether the node makes a fixed dim of its own, or meets an empty tensor."""
    output = site.output()
    if site.domain or site.bodies or site.op_type in _ALWAYS_RIGHT or site.body.guard is False or not site.schema:
        return False
    if output is None or output.known_shape is None:
        return False
    is_new = any(dim.constant is not None and dim.origin and dim.origin.node is site.node for dim in output.shape)
    return is_new or any(0 in (site.shape(position) or ()) for position in range(len(site.node.inputs)))


def _guard(editor: Editor, site: Site) -> None:
    builder, outputs = editor.builder(site.body), [site.output(place) for place in range(len(site.node.outputs))]
    if (wrong := _misjudged(site)) == []:
        return
    shapes = [output.shape.static if output and output.known_shape is not None else None for output in outputs]
    if all(shape and 0 in shape for shape in shapes):
        types = (helper.tensor_dtype_to_np_dtype(output.dtype) for output in outputs if output)
        empty = [builder.array(np.zeros(shape or ()), dtype) for shape, dtype in zip(shapes, types, strict=True)]
        reason = "its result is empty, and onnx's inference has another shape for it"
        editor.replace(site, empty, change_at(site, site.op_type, "an empty constant", reason))
    elif site.attribute("ceil_mode") and _rounding_down_is_the_same(site):
        # Better than a Reshape, before which onnxruntime could still reuse a buffer of the wrong length.
        reason = "the kernel drops the last window at this size, and onnx's inference would count it"
        change = change_at(site, site.op_type, f"{site.op_type} without ceil_mode", reason)
        editor.set_attribute(site, "ceil_mode", None, change)
    elif site.op_type == "Concat":
        _drop_empty_inputs(editor, site)
    elif site.op_type == "Slice" and (ends := _ends_as_meant(site)):
        reason = "onnxruntime reads the largest int as the start of the axis when it steps back, and onnx does not"
        editor.set_input(
            site,
            2,
            builder.array(ends, site.dtype(2) or np.int64),
            change_at(site, "Slice", "Slice with a plain end", reason),
        )
    else:
        for position in wrong or ():
            if site.output_name(position) not in site.body.output_names and all(map(is_guard, site.users(position))):
                continue
            reason = "onnx infers another length than the kernel gives, and onnxruntime would compute with it"
            change = change_at(site, site.op_type, f"{site.op_type} and a Reshape to its true shape", reason)
            editor.follow(site, position, partial(_reshaped, site, position), change)


def _drop_empty_inputs(editor: Editor, site: Site) -> None:
    builder, axis, places = editor.builder(site.body), site.attribute("axis"), range(len(site.node.inputs))
    empty = {place: shape for place in places if 0 in (shape := site.shape(place) or ())}
    parts = [editor.input(site, place) for place in places if place not in empty]
    if not parts or not empty:
        return
    # An empty input still counts along the axis. onnxruntime leaves that much of the result unwritten.
    if (unwritten := sum(shape[axis] for shape in empty.values())) != 0:
        sizes = list(site.output_shape() or [unwritten])
        sizes[axis] = unwritten
        try:
            lengths = editor.formulas(site).vector(sizes)
        except OutOfReach:
            return
        parts.append(builder.op("Expand", builder.array(0, parts[0].dtype), lengths))
    reason = "onnxruntime skips empty inputs, but onnx's inference does not"
    change = change_at(site, "Concat", "Concat without its empty inputs", reason)
    editor.replace(site, [builder.op("Concat", *parts, axis=axis)], change)


def _rounding_down_is_the_same(site: Site) -> bool:
    steps = zip(site.attribute("strides", ()), site.attribute("kernel_shape", ()), strict=False)
    if site.attribute("auto_pad", "").startswith("SAME") and any(stride > kernel for stride, kernel in steps):
        return False  # its pads can be negative, which only the kernel for ceil_mode takes
    if site.attribute("count_include_pad") and site.opset < 19:
        kernel, pads = site.attribute("kernel_shape"), site.attribute("pads", ())
        for axis, size in enumerate((site.shape() or ())[2:]):
            if isinstance(size, int) and size + sum(pads[axis :: len(kernel)]) < kernel[axis]:
                return False  # without ceil_mode, the part of the window past the padding would count
    is_fixed = all(isinstance(size, int) for size in (site.shape() or ())[2:])
    return is_fixed and _misjudged(site, ceil_mode=0) == []


def _ends_as_meant(site: Site) -> list[int] | None:
    ends, steps = site.numbers(2) or [], site.numbers(4) or []
    meant = [
        -end if step < 0 and end in (2**31 - 1, 2**63 - 1) else end for end, step in zip(ends, steps, strict=False)
    ]
    return meant if meant != ends else None


def _reshaped(site: Site, position: int, output: Array) -> Array:
    shape = site.output_shape(position) or ()
    target = [size if isinstance(size, int) else 0 for size in shape]
    return output.builder.op("Reshape", output, output.builder.array(target, np.int64))


def _misjudged(site: Site, **changed: int) -> list[int] | None:
    """The outputs for which onnx, told the true inputs, has a wrong dim. None if it refuses the node."""
    proto = site.node.proto
    inputs = {name: tensor for name in proto.input if (tensor := site.body.tensor(name)) is not None}
    if len(inputs) < len({*proto.input} - {""}) or not all(tensor.dtype for tensor in inputs.values()):
        return []
    node = helper.make_node(site.op_type, proto.input, proto.output, **{**site.attributes, **changed})
    try:
        theirs = shape_inference.infer_node_outputs(
            defs.get_schema(site.op_type, site.opset),
            node,
            {name: _type_of(tensor) for name, tensor in inputs.items()},
            {name: value for name, tensor in inputs.items() if (value := _value_of(tensor)) is not None},
            opset_imports=[helper.make_opsetid("", site.opset)],
        )
    except ONNX_ERRORS:
        return None
    return [
        position
        for position, name in enumerate(proto.output)
        if name in theirs
        and any(
            dim.HasField("dim_value") and isinstance(size, int) and size != dim.dim_value
            for dim, size in zip(theirs[name].tensor_type.shape.dim, site.output_shape(position) or (), strict=False)
        )
    ]


def _type_of(tensor: Tensor) -> TypeProto:
    shape = None if tensor.known_shape is None else [dim.constant for dim in tensor.shape]
    return helper.make_tensor_type_proto(tensor.dtype, shape)


def _value_of(tensor: Tensor) -> TensorProto | None:
    is_small = tensor.known_shape is not None and tensor.rank <= 1 and tensor.shape.holds_at_most(64)
    return numpy_helper.from_array(tensor.numbers) if is_small and tensor.numbers is not None else None
