"""Which axes of a node's operands go together, as in an einsum: axes with one label are the same axis."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from shapeinf.dims.expr import Size
from shapeinf.sites import Site, SiteError

Label: TypeAlias = Hashable
REGROUPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
"""These keep the order of the elements, and have no labels."""


@dataclass(frozen=True)
class Axes:
    inputs: Mapping[int, Sequence[Label]]
    """For each input that is data. The others are weights or settings."""
    outputs: Sequence[Sequence[Label]]
    mixed: Collection[Label] = ()
    """The axes along which elements meet or move, as under a Softmax or a kernel."""
    broadcasts: bool = False


_TABLE: dict[str, Callable[[Site], Axes]] = {}
_LOCAL: set[str] = set()
"""The operators that mix an axis only by moving its elements, or among neighbours."""


def axes_of(site: Site) -> Axes:
    if site.operator not in _TABLE:
        raise SiteError(site, f"onnxfit does not know how {site.operator} treats each axis")
    return _TABLE[site.operator](site)


def spanned_sizes(site: Site) -> list[Size]:
    """The lengths of the first input's axes along which one output element can depend on all, as under a Softmax."""
    if site.operator not in _TABLE or site.operator in _LOCAL:
        return []
    try:
        axes = axes_of(site)
    except SiteError:
        return []
    pairs = zip(axes.inputs.get(0, ()), site.shape() or (), strict=False)
    return [size for label, size in pairs if label in axes.mixed or label not in axes.outputs[0]]


def is_elementwise(site: Site) -> bool:
    return _TABLE.get(site.operator) is _elementwise


def shape(site: Site, position: int = 0) -> tuple[Size, ...]:
    return _known(site, site.shape(position), site.input_name(position))


def output_shape(site: Site, position: int = 0) -> tuple[Size, ...]:
    return _known(site, site.output_shape(position), site.output_name(position))


def listed_axes(site: Site, position: int, rank: int) -> list[int] | None:
    """The axes that a node is given, as an attribute or as an input. None if it is given none."""
    axes = site.numbers(position) if site.input_name(position) else site.attribute("axes")
    if axes is None and site.input_name(position):
        raise SiteError(site, "its axes are not a constant")
    return [int(axis) % rank for axis in axes] if axes else None


def _known(site: Site, sizes: tuple[Size, ...] | None, name: str) -> tuple[Size, ...]:
    if sizes is None:
        raise SiteError(site, f"the shape of '{name}' is not known")
    return sizes


def _for(
    names: str, contrib: str = "", is_local: bool = False
) -> Callable[[Callable[[Site], Axes]], Callable[[Site], Axes]]:
    def register(read: Callable[[Site], Axes]) -> Callable[[Site], Axes]:
        operators = [*names.split(), *(f"com.microsoft::{name}" for name in contrib.split())]
        _TABLE.update(dict.fromkeys(operators, read))
        _LOCAL.update(operators if is_local else ())
        return read

    return register


def _given(site: Site) -> list[int]:
    return [position for position, name in enumerate(site.node.inputs) if name]


def _like_input(site: Site, labels: Sequence[Label]) -> list[Sequence[Label]]:
    """The labels for each output that has the input's rank."""
    names = site.node.outputs
    return [
        labels if name and len(output_shape(site, place)) == len(labels) else () for place, name in enumerate(names)
    ]


def _from_the_end(rank: int) -> range:
    return range(-rank, 0)


@_for(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Ceil Celu
    Clip Cos Cosh Div Dropout Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf
    IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round Selu
    Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor
    RandomNormalLike RandomUniformLike Bernoulli""",
    "BiasGelu FastGelu Gelu QuickGelu QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu",
)
def _elementwise(site: Site) -> Axes:
    inputs = {position: _from_the_end(len(shape(site, position))) for position in _given(site)}
    return Axes(inputs, _like_input(site, _from_the_end(len(output_shape(site)))), broadcasts=True)


@_for("Expand CastLike DynamicQuantizeLinear")
def _of_first_input(site: Site) -> Axes:
    outputs = _like_input(site, _from_the_end(len(output_shape(site))))
    return Axes({0: _from_the_end(len(shape(site)))}, outputs[:1], broadcasts=True)


def _along(site: Site, mixed: Iterable[int], operands: Iterable[int] = (0,)) -> Axes:
    labels = range(len(shape(site)))
    return Axes(dict.fromkeys(operands, labels), _like_input(site, labels), {labels[axis] for axis in mixed})


@_for("Split", is_local=True)
@_for("LpNormalization TopK", "QLinearSoftmax")
def _along_axis(site: Site) -> Axes:
    return _along(site, [site.attribute("axis", -1)])


@_for("QuantizeLinear DequantizeLinear", "QuantizeLinear DequantizeLinear", is_local=True)
def _quantised(site: Site) -> Axes:
    return _along(site, [] if shape(site, 1) in ((), (1,)) else [site.attribute("axis", 1)])


@_for("Softmax LogSoftmax Hardmax")
def _softmax(site: Site) -> Axes:
    return _along_axis(site) if site.opset >= 13 else _from_axis_on(site)


@_for("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def _from_axis_on(site: Site) -> Axes:
    rank = len(shape(site))
    return _along(site, range(site.attribute("axis", -1) % rank, rank))


@_for("", "SkipLayerNormalization SkipSimplifiedLayerNormalization")
def _with_skip(site: Site) -> Axes:
    return _along(site, [-1], [0, 1] if shape(site, 1) == shape(site) else [0])


@_for("", "MatMulNBits DynamicQuantizeMatMul MatMulIntegerToFloat")
def _on_features(site: Site) -> Axes:
    return _along(site, [-1])


@_for("OneHot")
def _one_hot(site: Site) -> Axes:
    indices = range(len(shape(site)))
    axis = site.attribute("axis") % (len(indices) + 1)
    return Axes({0: indices}, [[*indices[:axis], "classes", *indices[axis:]]], {"classes"})


@_for("Multinomial")
def _drawn(site: Site) -> Axes:
    return Axes({0: ["rows", "classes"]}, [["rows", "draws"]], {"draws"})


@_for("EyeLike Trilu", is_local=True)
def _on_matrices(site: Site) -> Axes:
    return _along(site, [-2, -1])


@_for("CumSum")
def _running(site: Site) -> Axes:
    return _along(site, [int(axis) for axis in site.numbers(1) or range(len(shape(site)))])


@_for("Slice", is_local=True)
def _sliced(site: Site) -> Axes:
    return _along(site, sliced_axes(site))


def sliced_axes(site: Site) -> list[int]:
    count = len(site.attribute("starts", ())) or shape(site, 1)[0]
    return listed_axes(site, 3, len(shape(site))) or list(range(count if isinstance(count, int) else len(shape(site))))


@_for("Pad", is_local=True)
def _padded(site: Site) -> Axes:
    rank, tensor = len(shape(site)), site.input(1)
    axes = listed_axes(site, 3, rank) or range(rank)
    pads = (
        site.attribute("pads") or site.numbers(1) or [pad.constant for pad in getattr(tensor, "symbolic_elements", ())]
    )
    return _along(site, [axis for place, axis in enumerate(axes) if not pads or pads[place :: len(axes)] != [0, 0]])


@_for("Tile", is_local=True)
def _tiled(site: Site) -> Axes:
    pairs = enumerate(zip(shape(site), output_shape(site), strict=True))
    return _along(site, [axis for axis, (before, after) in pairs if before != after])


@_for("Transpose")
def _transposed(site: Site) -> Axes:
    labels = range(len(shape(site)))
    return Axes({0: labels}, [site.attribute("perm") or labels[::-1]])


@_for(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare ArgMax ArgMin"""
)
def _reduced(site: Site) -> Axes:
    labels, axes = range(len(shape(site))), reduced_axes(site)
    return Axes({0: labels}, [[axis for axis in labels if site.attribute("keepdims") or axis not in axes]], axes)


def reduced_axes(site: Site) -> Sequence[int]:
    rank = len(shape(site))
    if site.op_type.startswith("Arg"):
        return [site.attribute("axis") % rank]
    return listed_axes(site, 1, rank) or ([] if site.attribute("noop_with_empty_axes") else range(rank))


@_for("Concat", is_local=True)
def _joined(site: Site) -> Axes:
    rank = len(output_shape(site))
    axis = site.attribute("axis") % rank

    def labels(own: Label) -> list[Label]:
        return [own if place == axis else place for place in range(rank)]

    return Axes({position: labels(("part", position)) for position in _given(site)}, [labels("all")], {"all"})


@_for("Gather", is_local=True)
def _gathered(site: Site) -> Axes:
    data = range(len(shape(site)))
    axis, indices = data[site.attribute("axis")], [("index", place) for place in range(len(shape(site, 1)))]
    return Axes({0: data, 1: indices}, [[*data[:axis], *indices, *data[axis + 1 :]]], {axis})


@_for("GatherElements ScatterElements", is_local=True)
def _by_element(site: Site) -> Axes:
    data = range(len(shape(site)))
    axis = data[site.attribute("axis")]
    shared = [place != axis and shape(site)[place] == shape(site, 1)[place] for place in data]
    indices: list[Label] = [place if shared[place] else ("index", place) for place in data]
    inputs: dict[int, Sequence[Label]] = {0: data} | dict.fromkeys(_given(site)[1:], indices)
    apart = {label for place in data if not shared[place] for label in (place, ("index", place))}
    return Axes(inputs, [indices if site.op_type == "GatherElements" else data], apart)


@_for("GatherND ScatterND", is_local=True)
def _by_coordinates(site: Site) -> Axes:
    data, depth, batch = range(len(shape(site))), shape(site, 1)[-1], site.attribute("batch_dims", 0)
    if not isinstance(depth, int):
        raise SiteError(site, "the last axis of its indices is not fixed")
    rows: list[Label] = [*data[:batch], *(("index", place) for place in range(batch, len(shape(site, 1)) - 1))]
    picked, indexed = [*rows, *data[batch + depth :]], data[batch : batch + depth]
    if site.op_type == "GatherND":
        return Axes({0: data, 1: [*rows, "depth"]}, [picked], indexed)
    return Axes({0: data, 1: [*rows, "depth"], 2: picked}, [data], indexed)


@_for("MatMul MatMulInteger QLinearMatMul", "FusedMatMul")
def _product(site: Site) -> Axes:
    if site.attribute("transBatchA") or site.attribute("transBatchB"):
        raise SiteError(site, "it transposes its batch axes")
    second = 3 if site.op_type == "QLinearMatMul" else 1

    def labels(position: int, matrix: list[Label], transposed: str) -> list[Label]:
        rank = len(shape(site, position))
        return ["inner"] if rank == 1 else [*range(2 - rank, 0), *matrix[:: -1 if site.attribute(transposed) else 1]]

    a, b = labels(0, ["rows", "inner"], "transA"), labels(second, ["inner", "columns"], "transB")
    kept = [label for label in ("rows", "columns") if label in (*a, *b)]
    return Axes({0: a, second: b}, [[*range(2 - max(len(a), len(b)), 0), *kept]], broadcasts=True)


@_for("Gemm", "FusedGemm")
def _general_product(site: Site) -> Axes:
    inputs: dict[int, Sequence[Label]] = {
        0: ["rows", "inner"][:: -1 if site.attribute("transA") else 1],
        1: ["inner", "columns"][:: -1 if site.attribute("transB") else 1],
    }
    if site.input_name(2):
        inputs[2] = ["rows", "columns"][2 - len(shape(site, 2)) :]
    return Axes(inputs, [["rows", "columns"]], broadcasts=True)


@_for("Einsum")
def _einsum(site: Site) -> Axes:
    left, arrow, right = site.attribute("equation").replace(" ", "").partition("->")

    def labels(term: str, rank: int) -> list[Label]:
        before, dots, after = term.partition("...")
        return [*before, *_from_the_end(rank - len(before) - len(after) if dots else 0), *after]

    if not arrow:
        right = "..." * ("..." in left) + "".join(
            sorted(char for char in left if char.isalpha() and left.count(char) == 1)
        )
    inputs = {position: labels(term, len(shape(site, position))) for position, term in enumerate(left.split(","))}
    diagonal = {label for term in inputs.values() for label in term if term.count(label) > 1}
    return Axes(inputs, [labels(right, len(output_shape(site)))], diagonal)


@_for("LSTM GRU RNN", "DynamicQuantizeLSTM")
def _recurrent(site: Site) -> Axes:
    x, y, state = ["steps", "batch", "in"], ["steps", "ways", "batch", "out"], ["ways", "batch", "out"]
    if site.attribute("layout"):
        x, y, state = ["batch", "steps", "in"], ["batch", "steps", "ways", "out"], ["batch", "ways", "out"]
    inputs = {
        position: labels
        for position, labels in {0: x, 4: ["batch"], 5: state, 6: state}.items()
        if site.input_name(position)
    }
    return Axes(inputs, [y, state, state][: len(site.node.outputs)], {"steps", "ways", "out"})


@_for(
    """AffineGrid AveragePool BatchNormalization Col2Im Conv ConvInteger ConvTranspose DeformConv DepthToSpace
    GridSample LRN LpPool MaxPool QLinearConv Resize RotaryEmbedding STFT SpaceToDepth Upsample""",
    "FusedConv GridSample QLinearAveragePool RotaryEmbedding",
    is_local=True,
)
@_for(
    "Attention DFT GlobalAveragePool GlobalLpPool GlobalMaxPool GroupNormalization InstanceNormalization",
    """Attention EmbedLayerNormalization GroupNorm GroupQueryAttention MultiHeadAttention QAttention
    QLinearGlobalAveragePool""",
)
def _sample_by_sample(site: Site) -> Axes:
    """The first axis counts samples, in the inputs that have one."""

    def labels(owner: Label, rank: int) -> list[Label]:
        return ["sample", *((owner, axis) for axis in range(1, rank))]

    def has_samples(position: int) -> bool:
        tensor, first = site.input(position), shape(site, position)[:1]
        is_data = position == 0 or bool(tensor and tensor.from_data) or site.op_type == "GridSample"
        return is_data and first == output_shape(site)[:1] and (position == 0 or not _has_weights(site))

    inputs = {
        position: labels(position, len(shape(site, position))) for position in _given(site) if has_samples(position)
    }
    names = site.node.outputs
    outputs = [labels(0, len(output_shape(site, place))) if name else () for place, name in enumerate(names)]
    mixed = {label for axes in outputs for label in axes} - {"sample"}
    if site.op_type == "MaxPool" and any(names[1:]):
        mixed.add("sample")  # its indices count through the whole batch
    return Axes(inputs, outputs, mixed)


def _has_weights(site: Site) -> bool:
    return (site.op_type != "DeformConv" and "Conv" in site.op_type) or (
        site.op_type.endswith("Normalization") and not site.domain
    )
