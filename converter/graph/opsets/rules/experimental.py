"""The experimental operators of the first opsets. onnx has dropped their schemas, so the defaults are stated here."""

from __future__ import annotations

from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError
from converter.graph.opsets.writer import END, Rewritten, Writer, experimental


@experimental("Scale")
def scale(w: Writer, op: Operation) -> Rewritten:
    return w.op("Mul", op.input(0), op.get("scale", 1))


@experimental("Affine")
def affine(w: Writer, op: Operation) -> Rewritten:
    return w.op("Add", w.op("Mul", op.input(0), op.get("alpha", 1)), op.get("beta", 0))


@experimental("ImageScaler")
def scale_image(w: Writer, op: Operation) -> Rewritten:
    scaled = w.op("Mul", op.input(0), op.get("scale", 1))
    if not op["bias"]:
        return scaled
    return w.op("Add", scaled, w.constant([[[bias]] for bias in op["bias"]], scaled.dtype))


@experimental("ScaledTanh", "ParametricSoftplus")
def scaled_activation(w: Writer, op: Operation) -> Rewritten:
    activation = "Tanh" if op.op_type == "ScaledTanh" else "Softplus"
    return w.op("Mul", w.op(activation, w.op("Mul", op.input(0), op.required("beta"))), op.required("alpha"))


@experimental("Crop")
def crop(w: Writer, op: Operation) -> Rewritten:
    """`scale` is the height and the width that are kept."""
    left, top, right, bottom = op.required("border")
    ends = [top + op["scale"][0], left + op["scale"][1]] if op["scale"] else [-bottom or END, -right or END]
    return w.op("Slice", op.input(0), w.constant([top, left]), w.constant(ends), w.constant([2, 3]))


@experimental("DynamicSlice")
def dynamic_slice(w: Writer, op: Operation) -> Rewritten:
    return w.op("Slice", op.input(0), op.input(1), op.input(2), op.optional(3))


@experimental("MeanVarianceNormalization")
def normalization_by_flags(w: Writer, op: Operation) -> Rewritten:
    x, axes = op.input(0), [0, 1, 2, 3] if op["across_channels"] else [0, 2, 3]
    if op.get("normalize_variance", 1):
        return w.op("MeanVarianceNormalization", x, axes=axes)
    return w.op("Sub", x, w.op("ReduceMean", x, axes=axes))


@experimental("ConstantFill")
def constant_fill(w: Writer, op: Operation) -> Rewritten:
    return w.op("Expand", w.constant(op.get("value", 0), op.get("dtype", TensorProto.FLOAT)), _filled_shape(w, op))


@experimental("GivenTensorFill")
def given_tensor_fill(w: Writer, op: Operation) -> Rewritten:
    return w.op("Reshape", w.constant(op.required("values"), TensorProto.FLOAT), _filled_shape(w, op))


def _filled_shape(w: Writer, op: Operation) -> GraphValue:
    if (given := op.optional(0)) is None:
        return w.constant(op.get("shape", []))
    shape = w.cast(given, TensorProto.INT64) if op["input_as_shape"] else w.op("Shape", given)
    return w.op("Concat", shape, w.constant(op["extra_shape"]), axis=0) if op["extra_shape"] else shape


@experimental("GRUUnit")
def gru_unit(w: Writer, op: Operation) -> Rewritten:
    raise OpsetError("GRUUnit left the standard at opset 10; export the layer as a GRU")
