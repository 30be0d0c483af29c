"""Normalisations. onnx defines LayerNormalization by E[x²] - E[x]², which loses digits, so it is written out here."""

from __future__ import annotations

from onnx import TensorProto

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError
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
    """Before opset 14, further outputs are what asks for training mode."""
    return batch_statistics(w, op) if any(op.outputs[1:]) or op["training_mode"] else op


def batch_statistics(w: Writer, op: Operation) -> Rewritten:
    """A BatchNormalization in training mode, which normalises by the mean and variance of its input."""
    if not op.get("spatial", 1):
        raise OpsetError("it has statistics for each position, not for each channel")
    dtype, rank = op.input(0).required_dtype(), op.input(0).required_rank()
    wide = dtype if dtype == TensorProto.DOUBLE else TensorProto.FLOAT
    x, scale, bias = (w.cast(op.input(position), wide) for position in range(3))
    axes = [0, *range(2, rank)]

    def spread(statistic: GraphValue) -> GraphValue:
        return w.unsqueeze(statistic, *range(1, rank - 1))

    def running(old: GraphValue, new: GraphValue) -> GraphValue:
        kept, added = w.op("Mul", w.cast(old, wide), op["momentum"]), w.op("Mul", new, 1 - op["momentum"])
        return w.cast(w.op("Add", kept, added), old.dtype or dtype)

    mean = w.op("ReduceMean", x, axes=axes, keepdims=0)
    centred = w.op("Sub", x, spread(mean))
    variance = w.op("ReduceMean", w.op("Mul", centred, centred), axes=axes, keepdims=0)
    deviation = w.op("Sqrt", w.op("Add", variance, op["epsilon"]))
    y = w.op("Add", w.op("Mul", centred, spread(w.op("Div", scale, deviation))), spread(bias))
    saved = [w.cast(mean, dtype), w.cast(w.op("Reciprocal", deviation), dtype)]  # as onnxruntime gives them
    return [w.cast(y, dtype), running(op.input(3), mean), running(op.input(4), variance), *saved]


@up(13, "MeanVarianceNormalization")
def stated_axes(w: Writer, op: Operation) -> Rewritten:
    """From opset 13, onnx's checker stumbles over the default."""
    return op.with_attributes(axes=op["axes"])


@down(29, "MeanVarianceNormalization")
def no_epsilon(w: Writer, op: Operation) -> Rewritten:
    raise w.refusal(op, "has no epsilon")
