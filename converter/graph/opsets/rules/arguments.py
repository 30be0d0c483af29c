"""Attributes that became inputs, and other arguments that changed their form."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError
from converter.graph.opsets.writer import Rewritten, Writer, down, up

_PLAIN_REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceLogSumExp")
_OTHER_REDUCTIONS = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare")
_CONSTANT_FORMS = {"int": np.int64, "float": np.float32, "string": object}


def as_inputs(w: Writer, op: Operation, *names: str, dtype: int = TensorProto.INT64) -> Operation:
    """The node with these attributes as the inputs that follow its first."""
    inputs = [None if op[name] in (None, []) else w.constant(op[name], dtype) for name in names]
    return op.with_inputs(op.input(0), *inputs).with_attributes(**dict.fromkeys(names))


def constant_input(w: Writer, op: Operation, position: int) -> list[int]:
    """The integers of an input that the target has as an attribute. Empty if it is left out."""
    wire = op.optional(position)
    if wire is None or wire.lengths == [0]:
        return []
    if wire.numbers is None:
        name = op.schema.onnx.inputs[position].name
        raise w.refusal(op, f"needs a constant for '{name}'")
    return [int(number) for number in wire.numbers.flat]


@up(13, "ReduceSum", "Squeeze", "Unsqueeze")
@up(18, *_PLAIN_REDUCTIONS, *_OTHER_REDUCTIONS)
def axes_as_input(w: Writer, op: Operation) -> Rewritten:
    return as_inputs(w, op, "axes")


@down(13, "ReduceSum", "Squeeze", "Unsqueeze")
@down(18, *_PLAIN_REDUCTIONS, *_OTHER_REDUCTIONS)
def axes_as_attribute(w: Writer, op: Operation) -> Rewritten:
    x, axes = op.input(0), constant_input(w, op, 1)
    if axes or not (op["noop_with_empty_axes"] or op.op_type == "Unsqueeze"):
        return op.with_inputs(x).with_attributes(axes=axes or None, noop_with_empty_axes=None)
    if op.op_type in _OTHER_REDUCTIONS:  # These still square, or take a magnitude or a logarithm.
        return w.op(op.op_type, w.unsqueeze(x, 0), axes=[0], keepdims=0)
    return x


@up(10, "Slice")
def bounds_as_inputs(w: Writer, op: Operation) -> Rewritten:
    return as_inputs(w, op, "starts", "ends", "axes")


@up(10, "TopK")
def count_as_input(w: Writer, op: Operation) -> Rewritten:
    return as_inputs(w, op.with_attributes(k=[op["k"]]), "k")


@up(11, "Clip")
def limits_as_inputs(w: Writer, op: Operation) -> Rewritten:
    """The default limits are float32's greatest numbers, which are not always those of the input."""
    dtype = op.input(0).required_dtype()
    with np.errstate(over="ignore"):
        return as_inputs(w, op, "min", "max", dtype=dtype)


@up(11, "Pad")
def pads_as_inputs(w: Writer, op: Operation) -> Rewritten:
    x = op.input(0)
    value = w.constant(op["value"], x.required_dtype()) if op["value"] else None
    return op.with_inputs(x, w.constant(op["pads"]), value).with_attributes(pads=None, value=None)


@up(20, "DFT")
def axis_as_input(w: Writer, op: Operation) -> Rewritten:
    return op.with_inputs(op.input(0), op.optional(1), w.constant(op["axis"])).with_attributes(axis=None)


@down(20, "DFT")
def axis_as_attribute(w: Writer, op: Operation) -> Rewritten:
    (axis,) = constant_input(w, op, 2) or [-2]
    return op.with_inputs(*op.inputs[:2]).with_attributes(axis=axis)


@up(10, "Dropout")
def mask_of_the_inputs_type(w: Writer, op: Operation) -> Rewritten:
    return _inference_dropout(w, op, False, op.input(0).dtype) if any(op.outputs[1:]) else op


@up(12, "Dropout")
def ratio_as_input(w: Writer, op: Operation) -> Rewritten:
    if any(op.outputs[1:]):
        return _inference_dropout(w, op, False, TensorProto.BOOL)
    return as_inputs(w, op, "ratio", dtype=TensorProto.FLOAT) if "ratio" in op.attributes else op


@down(12, "Dropout")
def never_training(w: Writer, op: Operation) -> Rewritten:
    if any(constant_input(w, op, 2)):
        raise w.refusal(op, "has no training mode")
    return _inference_dropout(w, op, True, TensorProto.BOOL)


def _inference_dropout(w: Writer, op: Operation, mask: bool, dtype: int) -> list[GraphValue]:
    """onnxruntime fills the mask with false below opset 12, and with true from there."""
    x = op.input(0)
    filled = w.op("Expand", w.constant(mask, TensorProto.BOOL), w.op("Shape", x))
    return [x, w.cast(filled, dtype or x.required_dtype())]


@down(12, "Constant")
def value_as_tensor(w: Writer, op: Operation) -> Rewritten:
    for name, attribute in op.attributes.items():
        if dtype := _CONSTANT_FORMS.get(name.removeprefix("value_").removesuffix("s")):
            value = numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), dtype))
            return op.with_attributes(value=value, **{name: None})
    return op


@up(9, "Scan")
def batched_scan(w: Writer, op: Operation) -> Rewritten:
    raise OpsetError("Scan has a batch axis at opset 8 only")
