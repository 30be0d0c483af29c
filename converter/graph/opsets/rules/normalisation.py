"""Normalisations. onnx defines LayerNormalization by E[x²] - E[x]², which loses digits, so it is written out here."""

from __future__ import annotations

from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation
from converter.graph.opsets.writer import Rewritten, Writer, down, expansion, up


@expansion("LayerNormalization")
def layer_normalization(w: Writer, op: Operation) -> Rewritten:
    x = _stashed(w, op)
    mean = _mean(w, op, x)
    y, deviation = _scaled(w, op, w.op("Sub", x, mean))
    statistics = [w.cast(statistic, op["stash_type"]) for statistic in (mean, w.op("Reciprocal", deviation))]
    return [w.op("Add", y, bias) if (bias := op.optional(2)) else y, *statistics]


@expansion("RMSNormalization")
def rms_normalization(w: Writer, op: Operation) -> Rewritten:
    return _scaled(w, op, _stashed(w, op))[0]


def _stashed(w: Writer, op: Operation) -> GraphValue:
    """onnxruntime keeps float64 whatever the stash type is."""
    x = op.input(0)
    return x if x.required_dtype() == TensorProto.DOUBLE else w.cast(x, op["stash_type"])


def _mean(w: Writer, op: Operation, x: GraphValue) -> GraphValue:
    axis = op["axis"]
    return w.op("ReduceMean", x, axes=list(range(axis if axis < 0 else axis - op.input(0).required_rank(), 0)))


def _scaled(w: Writer, op: Operation, x: GraphValue) -> tuple[GraphValue, GraphValue]:
    """x over its root mean square, times the scale; and that root."""
    root, scale = w.op("Sqrt", w.op("Add", _mean(w, op, w.op("Pow", x, 2)), op["epsilon"])), op.input(1)
    return w.op("Mul", w.cast(w.op("Div", x, root), scale.dtype or op.input(0).dtype), scale), root


@up(21, "GroupNormalization")
def parameters_for_each_channel(w: Writer, op: Operation) -> Rewritten:
    """The first version has a scale and a bias for each group."""
    x = op.input(0)
    channels = w.op("Div", w.slice(w.op("Shape", x), 1, 2), op["num_groups"])
    spread = [w.op("Expand", w.unsqueeze(op.input(position), 1), channels) for position in (1, 2)]
    return op.with_inputs(x, *(w.op("Reshape", parameter, w.constant([-1])) for parameter in spread))


@up(14, "BatchNormalization")
@down(14, "BatchNormalization")
def inference_only(w: Writer, op: Operation) -> Rewritten:
    if any(op.outputs[1:]) or op["training_mode"]:
        raise w.refusal(op, "has other outputs in training mode")
    return op


@up(13, "MeanVarianceNormalization")
def stated_axes(w: Writer, op: Operation) -> Rewritten:
    """From opset 13, onnx's checker stumbles over the default."""
    return op.with_attributes(axes=op["axes"])


@down(29, "MeanVarianceNormalization")
def no_epsilon(w: Writer, op: Operation) -> Rewritten:
    raise w.refusal(op, "has no epsilon")
