"""Attribute values and stored operands that fit a node's signature, and that onnxruntime refuses all the same."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from onnx import TensorProto

from shapeinf.graph.storage import element_bits
from shapeinf.loading.declarations import is_stored
from shapeinf.loading.demands import chosen_from, demand, microsoft
from shapeinf.loading.problem import DROP_THE_INPUT, Problem
from shapeinf.sites import Site
from shapeinf.values import dtype_name

_FLAG = (0, 1)
_RECURRENT = ("RNN", "GRU", "LSTM")
_WINDOWS = ("BlackmanWindow", "HammingWindow", "HannWindow")
_ACTIVATIONS = (
    *("Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh", "HardSigmoid", "Elu"),
    *("Softsign", "Softplus"),
)
_COORDINATES = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
    *("tf_crop_and_resize", "tf_half_pixel_for_nn"),
)
_GRID_PADDING = ("zeros", "border", "reflection")
_FUSED_ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "HardSwish": 0, "LeakyRelu": 1, "Clip": 2, "HardSigmoid": 2}
"""With the number of parameters that each takes."""
_CHOICES: dict[str, dict[str, Collection[Any]]] = {
    "Cast": {"round_mode": ("up", "down", "nearest")},
    "CausalConvWithState": {"activation": ("none", "silu", "swish")},
    **{name: {"exclusive": _FLAG, "reverse": _FLAG} for name in ("CumSum", "CumProd")},
    **{name: {"mode": ("DCR", "CRD")} for name in ("DepthToSpace", "SpaceToDepth")},
    "GridSample": {"padding_mode": _GRID_PADDING},
    "LinearAttention": {"update_rule": ("linear", "gated", "delta", "gated_delta")},
    "LpNormalization": {"p": (1, 2)},
    "MaxPool": {"storage_order": _FLAG},
    "Mod": {"fmod": _FLAG},
    "Multinomial": {"dtype": (TensorProto.INT32, TensorProto.INT64)},
    "NonMaxSuppression": {"center_point_box": _FLAG},
    "Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
    **{name: {"layout": (0,), "direction": ("forward", "reverse", "bidirectional")} for name in _RECURRENT},
    "Resize": {
        "mode": ("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": _COORDINATES,
        "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    },
    "StringNormalizer": {"case_change_action": ("LOWER", "UPPER", "NONE")},
    "TensorScatter": {"mode": ("linear", "circular")},
    "TfIdfVectorizer": {"mode": ("TF", "IDF", "TFIDF")},
    "com.microsoft::CDist": {"metric": ("euclidean", "sqeuclidean")},
    "com.microsoft::FusedConv": {"activation": _FUSED_ACTIVATIONS},
    "com.microsoft::FusedGemm": {
        "activation": sorted({*_ACTIVATIONS, "Celu", "ParametricSoftplus", "Selu"} - {"Affine"})
    },
    "com.microsoft::GridSample": {"mode": ("nearest", "bilinear", "bicubic"), "padding_mode": _GRID_PADDING},
    "com.microsoft::GroupQueryAttention": {"causal": _FLAG},
    "com.microsoft::MatMulBnb4": {"quant_type": _FLAG},
    "com.microsoft::Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
}
_CHOICES_IN_ANY_CASE: dict[str, dict[str, Sequence[str]]] = {
    "RoiAlign": {"mode": ("avg", "max")},
    "com.microsoft::CropAndResize": {"mode": ("bilinear", "nearest")},
    "com.microsoft::GroupQueryAttention": dict.fromkeys(
        ("k_quant_type", "v_quant_type"), ("none", "per_tensor", "per_channel")
    ),
}
_POSITIVE = {
    "Attention": ("scale",),
    "LRN": ("alpha", "beta", "size"),
    "GRU": ("clip", "hidden_size"),
    "LSTM": ("clip", "hidden_size"),
    "TfIdfVectorizer": ("min_gram_length", "max_gram_length"),
    "MaxRoiPool": ("spatial_scale",),
    "TopK": ("k",),
    "ai.onnx.ml::LinearRegressor": ("targets",),
    "com.microsoft::MatMulBnb4": ("N",),
    "com.microsoft::UnfoldTensor": ("size", "step"),
}
_NOT_NEGATIVE = {
    "RoiAlign": "sampling_ratio",
    "RotaryEmbedding": "num_heads",
    "TfIdfVectorizer": "max_skip_count",
    **dict.fromkeys(microsoft("EmbedLayerNormalization", "QEmbedLayerNormalization"), "epsilon"),
    **dict.fromkeys(microsoft("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), "epsilon"),
}
_ORDERED = {"Clip": ("min", "max"), "TfIdfVectorizer": ("min_gram_length", "max_gram_length")}
_NEEDED_ATTRIBUTES = {
    "ImageScaler": ("bias",),
    **dict.fromkeys(("ParametricSoftplus", "ScaledTanh"), ("alpha", "beta")),
    "RegexFullMatch": ("pattern",),
    **dict.fromkeys(_RECURRENT, ("hidden_size",)),
    **dict.fromkeys(("ai.onnx.ml::SVMClassifier", "ai.onnx.ml::SVMRegressor"), ("kernel_params",)),
    "com.microsoft::FusedGemm": ("activation",),
}
"""The schema calls these optional."""
_FILLED_LISTS = {
    "CenterCropPad": ("axes",),
    "Col2Im": ("dilations", "pads", "strides"),
    "Split": ("split",),
}
_NAMED_INPUTS: dict[str, Collection[int]] = {
    **dict.fromkeys(microsoft("QLinearAdd", "QLinearMul"), (2, 5, 7)),
    "com.microsoft::QLinearAveragePool": (2, 4),
    "com.microsoft::QLinearConcat": range(2**31),
}
"""The positions of optional inputs that may not be given as an empty name."""
_TYPE_ATTRIBUTES = {
    **dict.fromkeys(("Cast", "BitCast"), "to"),
    **dict.fromkeys(("Bernoulli", "EyeLike", "RandomNormal", "RandomUniform"), "dtype"),
    **dict.fromkeys(("RandomNormalLike", "RandomUniformLike"), "dtype"),
    **dict.fromkeys((*_WINDOWS, "MelWeightMatrix"), "output_datatype"),
}
_STORED_RANKS: dict[str, dict[int, int]] = {
    "DFT": {1: 0, 2: 0},
    "MaxUnpool": {2: 1},
    "Pad": {1: 1},
    **{name: {0: 0} for name in _WINDOWS},
}
"""By position, the rank that an input must have if it is stored. Computed, it may have another."""


@demand(*_CHOICES)
def _choices(site: Site) -> Iterator[str]:
    return chosen_from(site, _CHOICES[site.operator])


@demand(*_CHOICES_IN_ANY_CASE)
def _choices_in_any_case(site: Site) -> Iterator[str]:
    for name, choices in _CHOICES_IN_ANY_CASE[site.operator].items():
        if site.attribute(name, choices[0]).lower() not in choices:
            yield from chosen_from(site, {name: choices})


@demand(*_POSITIVE)
def _positive(site: Site) -> Iterator[str]:
    for name, value in site.attributes.items():
        if name in _POSITIVE[site.operator] and value <= 0:
            yield f"{name} must be above 0, not {value:g}"


@demand(*_NOT_NEGATIVE)
def _not_negative(site: Site) -> Iterator[str]:
    name = _NOT_NEGATIVE[site.operator]
    if (value := site.attribute(name, 0)) < 0:
        yield f"{name} must be at least 0, not {value:g}"


@demand(*_ORDERED)
def _ordered(site: Site) -> Iterator[str]:
    least, most = _ORDERED[site.operator]
    low, high = site.attribute(least, -math.inf), site.attribute(most, math.inf)
    if low > high:
        yield f"{least} is {low:g}, which is above the {most} of {high:g}"


@demand(*_NEEDED_ATTRIBUTES)
def _needed_attributes(site: Site) -> Iterator[str]:
    for name in _NEEDED_ATTRIBUTES[site.operator]:
        if name not in site.attribute_protos:
            yield f"onnxruntime needs the attribute '{name}'"


@demand(*_FILLED_LISTS)
def _filled_lists(site: Site) -> Iterator[str]:
    for name in _FILLED_LISTS[site.operator]:
        if site.attribute(name) == [] and site.shape() is not None:
            yield f"{name} must be left out, or have entries"


@demand(*_NAMED_INPUTS)
def _named_inputs(site: Site) -> Iterator[str]:
    for position, name in enumerate(site.node.inputs):
        if not name and position in _NAMED_INPUTS[site.operator]:
            yield f"onnxruntime needs its input {position}, which is left out"


@demand(*microsoft("QLinearLeakyRelu", "QLinearSigmoid"))
def _output_zero_point(site: Site) -> Iterator[str]:
    if len(site.node.inputs) < 5:
        yield "onnxruntime crashes without the input 'Y_zero_point'"


@demand(*_TYPE_ATTRIBUTES)
def _element_type(site: Site) -> Iterator[str]:
    name = _TYPE_ATTRIBUTES[site.operator]
    if isinstance(number := site.attribute(name), int) and not dtype_name(number):
        yield f"the attribute '{name}' is {number}, which is no element type"


@demand(*_STORED_RANKS)
def _stored_ranks(site: Site) -> Iterator[str]:
    if site.operator == "Pad" and site.input_name(3) and not is_stored(site.body, site.input_name(3)):
        return  # without the axes, onnx's inference does not look at the pads
    for position, rank in _STORED_RANKS[site.operator].items():
        name, shape = site.input_name(position), site.shape(position)
        if shape is not None and len(shape) != rank and is_stored(site.body, name):
            yield f"the constant '{name}' must have rank {rank}, not {len(shape)}"


@demand("Range")
def _constant_range(site: Site) -> Iterator[str]:
    if any(map(site.shape, range(3))) and all(is_stored(site.body, name) for name in site.node.inputs):
        yield "where start, limit and delta are all constants, they must be scalars"


@demand("GridSample")
def _grid_mode(site: Site) -> Iterator[str]:
    return chosen_from(
        site, {"mode": ("nearest", "linear", "cubic") if site.opset >= 20 else ("nearest", "bilinear", "bicubic")}
    )


@demand("Resize")
def _resize_filter(site: Site) -> Iterator[str]:
    mode, antialias = site.attribute("mode"), site.attribute("antialias")
    if mode == "nearest":
        if site.attribute("nearest_mode"):
            yield from chosen_from(site, {"nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")})
        if antialias:
            yield "antialias needs the mode 'linear' or 'cubic'"
    if site.attribute("exclude_outside") and mode != "cubic" and not (antialias and mode == "linear"):
        yield "exclude_outside needs the mode 'cubic', or 'linear' with antialias"


@demand("Resize")
def _scales_or_sizes(site: Site) -> Iterator[str]:
    scales, sizes = site.input_name(2), site.input_name(3)
    has_both = not site.body.is_omitted(scales) and not site.body.is_omitted(sizes)
    is_known = site.body.owner is None or site.producer(2) is not None
    if site.opset >= 13 and has_both and is_known and not is_stored(site.body, scales):
        yield f"it has both sizes and the scales '{scales}', which count as left out only if they are an empty constant"


@demand("Upsample")
def _enlargement(site: Site) -> Iterator[str]:
    if (least := min(site.attribute("scales") or site.numbers(1) or [1])) < 1:
        yield f"Upsample only enlarges, so each scale must be at least 1, not {least:g}"


@demand("Cast", "CastLike")
def _saturation(site: Site) -> Iterator[str]:
    target = dtype_name(site.attribute("to")) if site.operator == "Cast" else site.dtype(1)
    is_dropped = site.operator == "Cast" and target == site.dtype()
    if site.attribute("saturate") == 0 and target and "float8" not in target and not is_dropped:
        yield "saturate can be 0 only in a cast to a float8 type"


@demand("BitCast")
def _same_width(site: Site) -> Iterator[str]:
    source, target = site.input(), site.attribute("to")
    if source and source.dtype and element_bits(source.dtype) != element_bits(target):
        yield f"{site.dtype()} and {dtype_name(target)} must have the same number of bits"


@demand("LayerNormalization", "SimplifiedLayerNormalization")
def _statistics_type(site: Site) -> Iterator[str]:
    if (number := site.attribute("stash_type")) is not None and any(site.node.outputs[1:]) and not dtype_name(number):
        yield f"the attribute 'stash_type' is {number}, which is no element type"


@demand("LayerNormalization")
def _unnamed_bias(site: Site) -> Iterator[Problem]:
    if site.node.inputs[2:] == [""]:
        yield Problem(
            site.node, "onnxruntime's optimiser crashes on a bias that is given as an empty name", DROP_THE_INPUT
        )


@demand("DFT")
def _one_sided(site: Site) -> Iterator[str]:
    if site.attribute("onesided") and not site.attribute("inverse") and (site.shape() or ())[-1:] == (2,):
        yield "a one-sided transform needs a real input, whose last dim is 1"


@demand("LinearAttention")
def _update_inputs(site: Site) -> Iterator[str]:
    rule = site.attribute("update_rule")
    for part, position, name in (("gated", 4, "decay"), ("delta", 5, "beta")):
        if part in rule and not site.input_name(position):
            yield f"the update_rule '{rule}' needs the input '{name}'"


@demand("com.microsoft::FusedConv")
def _activation_parameters(site: Site) -> Iterator[str]:
    activation, given = site.attribute("activation"), len(site.attribute("activation_params", ()))
    if (needed := _FUSED_ACTIVATIONS.get(activation)) and given != needed:
        yield f"{activation} needs {needed} activation_params, not {given}"


@demand("com.microsoft::GroupQueryAttention")
def _grouped_attention(site: Site) -> Iterator[str]:
    if site.attribute("sliding_window_cache") == 1 and site.attribute("local_window_size", -1) <= 0:
        yield "sliding_window_cache needs a local_window_size above 0"
    if site.output_name(3) and not site.attribute("qk_output"):
        yield "the output 'output_qk' needs the attribute 'qk_output'"


@demand("LRN")
def _odd_size(site: Site) -> Iterator[str]:
    if site.attribute("size") % 2 == 0:
        yield f"onnxruntime needs an odd size, not {site.attribute('size')}"


@demand(*_RECURRENT)
def _recurrence(site: Site) -> Iterator[str]:
    activations = site.attributes.get("activations", [])
    directions = 2 if site.attribute("direction") == "bidirectional" else 1
    needed = directions * (_RECURRENT.index(site.operator) + 1)
    # A plain RNN minds the case of the names, and puts up with the schema's default of two for one direction.
    is_plain = site.operator == "RNN"
    if activations and len(activations) not in (needed, 2 if is_plain else needed):
        yield f"it needs {needed} activations, not {len(activations)}"
    known = _ACTIVATIONS if is_plain else [name.lower() for name in _ACTIVATIONS]
    for name in dict.fromkeys(activations[:needed]):
        if (name if is_plain else name.lower()) not in known:
            yield f"onnxruntime has no activation '{name}', only {', '.join(_ACTIVATIONS)}"


@demand("BatchNormalization")
def _training_outputs(site: Site) -> Iterator[str]:
    training, count = site.attribute("training_mode"), len(site.node.outputs)
    if training is not None and count != (3 if training else 1):
        yield f"with training_mode {training} it has {'3 outputs' if training else '1 output'}, not {count}"
    elif training is None and count not in (1, 5):
        yield f"it has 1 output or 5, not {count}"


@demand("Constant")
def _one_value(site: Site) -> Iterator[str]:
    if not site.node.proto.attribute:
        yield "it has no value"


@demand("ConstantOfShape")
def _fill_value(site: Site) -> Iterator[str]:
    if (value := site.attribute("value")) is not None and len(value.dims) != 1:
        yield f"the attribute 'value' must have rank 1, not {len(value.dims)}"


@demand("Split")
def _parts(site: Site) -> Iterator[str]:
    shape, axis, is_counted = site.shape() or (), site.attribute("axis"), "num_outputs" in site.attributes
    # With neither, onnxruntime makes equal parts, but only if it cannot tell their length at load.
    visible = shape if site.producer() else shape[axis:][:1]
    is_known = bool(visible) and all(isinstance(size, int) for size in visible)
    if site.opset >= 18 and bool(site.input_name(1)) == is_counted and (is_counted or is_known):
        yield "from opset 18 it needs either the input 'split' or the attribute 'num_outputs'"


@demand("QuantizeLinear")
def _quantised_type(site: Site) -> Iterator[str]:
    wanted, zero_point = site.attribute("output_dtype"), site.input(2)
    if wanted and zero_point and zero_point.dtype not in (wanted, TensorProto.UNDEFINED):
        yield f"output_dtype is {dtype_name(wanted) or wanted}, but the zero point is {site.dtype(2)}"


@demand("Scan")
def _scan_lists(site: Site) -> Iterator[str]:
    node, scanned = site.node.proto, site.attribute("num_scan_inputs")
    counts = {"scan_input": scanned, "scan_output": len(node.output) - (len(node.input) - scanned)}
    for name, values in site.attributes.items():
        side, _, what = name.rpartition("_")
        if side in counts and len(values) != counts[side]:
            yield f"{name} must have {counts[side]} entries, not {len(values)}"
        elif what == "directions" and not set(values) <= set(_FLAG):
            yield f"each of {name} must be 0 or 1, not {values}"
