"""Moving models between opsets. onnxruntime must compute the same before and after."""

import itertools
import subprocess
import sys
from random import Random

import numpy as np
import onnx
import pytest
from onnx import helper

import onnxfit
from benchmarks.opsets import cases, judge
from tests.support.graphs import model, operators, run, session

OPSETS = (11, 12, 13, 15, 17, 18, 21, 25)
LENGTHS = {"N": 2, "H": 7, "W": 5, "L": 40}
X = "float[N,4,H,W] x"
CONSTANTS = """int64[1] first = {0}, int64[2] both = {1, -1}, int64[0] none = {}, int64 two = {2}, int64 eight = {8},
    int64[2] parts = {1, 3}, float[4] w = {1, -2, 3, 0.5}, float[4] v = {1, 2, 3, 4}, float[2] pair = {2, -3},
    float half = {0.5}, float[4] scales = {1, 1, 0.6, 1.7}, int64[4] sizes = {2, 4, 3, 9}, float[0] empty = {},
    int8[4] zeros = {1, -3, 0, 9}, float[4] steps = {0.01, 0.02, 0.5, 0.001}, bool no = {0}"""


def built(opset, inputs, body, **options):
    proto = model(inputs, body, opset, constants=CONSTANTS, **options)
    for output in proto.graph.output:  # The checker wants a type and a rank.
        array = session(proto).run([output.name], feeds_for(proto))[0]
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        output.CopyFrom(helper.make_tensor_value_info(output.name, dtype, [None] * array.ndim))
    return proto


def feeds_for(proto):
    random, feeds = np.random.default_rng(0), {}
    for each in proto.graph.input:
        shape = [dim.dim_value or LENGTHS[dim.dim_param] for dim in each.type.tensor_type.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        numbers = random.normal(size=shape) if dtype.kind == "f" else random.integers(-120, 120, shape) | 1
        feeds[each.name] = np.asarray(numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)
    return feeds


def assert_moves(source, opset, **feeds):
    feeds = feeds or feeds_for(source)
    result = onnxfit.convert(source, opset=opset).model
    assert result.opset_import[0].version == opset
    onnx.checker.check_model(result, full_check=True)
    assert onnxfit.convert(result, opset=opset).model == result
    outputs = [*session(result).run(None, feeds), *session(result, optimise=True).run(None, feeds)]
    for got, wanted in zip(outputs, session(source).run(None, feeds) * 2, strict=True):
        slack = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}.get(wanted.dtype.name)
        if slack:
            np.testing.assert_allclose(got, wanted, slack, slack, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)
    return result


def has_every_dim(proto):
    shapes = [each["shape"] for each in onnxfit.check(proto).to_dict()["tensors"].values()]
    return all(shape is not None and None not in shape for shape in shapes)


MOVES = [
    # Arguments that changed their form
    (7, X, "y = ReduceSum <axes=[1,3], keepdims=0> (x)"),
    (7, X, "a = Unsqueeze <axes=[0,2]> (x) b = Squeeze <axes=[0]> (a) y = ReduceL2(b)"),
    (18, X, "a = ReduceMean(x, both) b = Unsqueeze(a, first) y = Squeeze(b, first)"),
    (18, X, "a = ReduceMax <noop_with_empty_axes=1> (x, none) y = ReduceSum <noop_with_empty_axes=1> (a)"),
    (18, X, "a = ReduceL1 <noop_with_empty_axes=1> (x, none) y = ReduceSumSquare <noop_with_empty_axes=1> (a)"),
    (18, X, "y = ReduceMin(x, none)"),
    (9, X, "y = Slice <starts=[1,-3], ends=[3,100], axes=[1,2]> (x)"),
    (9, X, "y, i = TopK <k=2, axis=1> (x)"),
    (10, X, "y = Clip <min=-0.5> (x)"),
    (10, "float16[N] x", "y = Clip <max=0.5> (x)"),
    (10, X, "y = Pad <pads=[0,0,1,2,0,0,-1,1], value=3.0> (x)"),
    (18, X, "y = Pad(x, sizes, half, both)"),
    (7, X, "y, m = Dropout <ratio=0.3> (x)"),
    (10, X, "y, m = Dropout(x)"),
    (10, X, "y = Dropout <ratio=0.3> (x)"),
    (13, X, "y, m = Dropout(x, half, no)"),
    (13, X, "a = Constant <value_float=2.0> () s = Constant <value_ints=[0,-1]> () b = Mul(x, a) y = Reshape(b, s)"),
    (13, X, 'y = Constant <value_strings=["a", "b"]> ()'),
    (11, X, "a, b = Split <axis=1> (x)"),
    (11, X, "a, b = Split <axis=1, split=[1,3]> (x)"),
    (18, X, "a, b = Split <axis=1> (x, parts)"),
    (18, X, "a, b, c = Split <axis=2, num_outputs=3> (x)"),
    (18, "float[7] x", "a, b, c = Split <num_outputs=3> (x)"),
    (18, "float[H] x, float[W] z", "h = Shape(x) k = Shape(z) s = Concat <axis=0> (h, k) c = Concat <axis=0> (z, x) a, b = Split(c, s)"),
    # The experimental operators
    (8, X, "y = ImageScaler <scale=0.5, bias=[1.0,2.0,3.0,4.0]> (x)"),
    (9, X, "a = Affine <alpha=2.0, beta=-1.0> (x) b = Affine(a) y = Scale <scale=3.0> (b)"),
    (9, X, "a = ScaledTanh <alpha=2.0, beta=0.3> (x) y = ParametricSoftplus <alpha=0.7, beta=-3.0> (a)"),
    (9, X, "a = Crop <border=[1,2,0,1]> (x) y = Crop <border=[1,0,0,0], scale=[3,2]> (a)"),
    (9, X, "a = DynamicSlice(x, both, parts) y = DynamicSlice(x, both, parts, parts)"),
    (8, X, "y = MeanVarianceNormalization <across_channels=1> (x)"),
    (8, X, "y = MeanVarianceNormalization <normalize_variance=0> (x)"),
    # Meanings and defaults that changed
    (20, "float16[N,4,H,W] x", "y = MeanVarianceNormalization <axes=[0,2,3]> (x)"),
    (16, X, "r = Round(x) a = GreaterOrEqual(r, x) l = Log(r) b = LessOrEqual(l, l) y = Xor(a, b)"),
    (16, X, "s = Shape(x) c = GreaterOrEqual(s, sizes) t = Where(c, s, sizes) y = Resize(x, , , t)"),
    (19, "float[1,1,3,2] x", "y = AveragePool <kernel_shape=[2,4], strides=[1,2], pads=[0,1,0,0], count_include_pad=1> (x)"),
    (13, "float[1,1,3,2] x", "y = AveragePool <kernel_shape=[2,4], strides=[1,2], pads=[0,1,0,0], count_include_pad=1> (x)"),
    *((opset, X, f"y = {op} {axis} (x)") for opset in (11, 13) for op in ("Softmax", "Hardmax") for axis in ("", "<axis=2>")),
    (13, X, "y = LogSoftmax <axis=-3> (x)"),
    (15, X, "y = Shape <start=-3, end=9> (x)"),
    (18, X, "n = Shape <end=1> (x) m = Constant <value_ints=[-1]> () s = Concat <axis=0> (m, n) y = Reshape <allowzero=1> (x, s)"),
    (7, X, "y = BatchNormalization <spatial=1> (x, w, w, w, v)"),
    (19, X, "y = AveragePool <kernel_shape=[2,2], dilations=[1,1]> (x)"),
    (12, X, "r = Round(x) y = ArgMax <axis=2, select_last_index=1, keepdims=0> (r)"),
    (9, X, "i = ArgMax <axis=1> (x) u = ReduceMin <axes=[1]> (x) y = Scatter <axis=1> (x, i, u)"),
    (18, X, "y = GroupNormalization <num_groups=2> (x, pair, pair)"),
    (21, X, "y = GroupNormalization <num_groups=2> (x, w, v)"),
    (9, X, "y = MeanVarianceNormalization(x)"),
    (24, X, 'y = Cast <to=6, saturate=1, round_mode="up"> (x)'),
    (13, X, "q = QuantizeLinear(x, steps, zeros) y = DequantizeLinear(q, steps, zeros)"),
    (21, X, "y = QuantizeLinear <output_dtype=3> (x, half)"),
    (10, X, 'y = Resize <mode="nearest"> (x, scales)'),
    (10, X, 'y = Resize <mode="linear"> (x, scales)'),
    (9, X, "y = Upsample(x, v)"),
    (11, X, 'y = Resize <mode="cubic"> (x, empty, empty, sizes)'),
    (19, X, 'y = Resize <mode="linear", antialias=0> (x, , , sizes)'),
    # Operators that older opsets lack
    (17, X + ", float[H,W] s", "y, mean, inverse = LayerNormalization <axis=2> (x, s, s)"),
    (17, "float16[N,8] x, float16[8] s", "y = LayerNormalization(x, s)"),
    (17, "double[N,8] x, double[8] s", "y = LayerNormalization(x, s, s)"),
    (23, X + ", float[W] s", "y = RMSNormalization(x, s)"),
    (20, X, 'a = Gelu(x) y = Gelu <approximate="tanh"> (a)'),
    (22, X, "a = HardSwish(x) b = Mish(a) y = Celu <alpha=2.0> (b)"),
    (24, X, "y = Swish <alpha=0.5> (x)"),
    (16, X, "h = CastLike(two, x) r = Round(x) a = GreaterOrEqual(r, h) b = LessOrEqual(r, half) y = Or(a, b)"),
    (14, X, "y = Trilu <upper=0> (x, two)"),
    (14, "bool[H,W] x", "y = Trilu(x)"),
    (23, "float[N,4,H,8] q, float[N,2,W,8] k", "y = Attention <is_causal=1> (q, k, k)"),
    (23, "float[N,H,8] q, bool[H,H] m", "y = Attention <q_num_heads=2, kv_num_heads=2> (q, q, q, m)"),
    (23, "float[N,2,H,8] x, float[N,H,4] c", "y = RotaryEmbedding(x, c, c)"),
    (17, "float[N,L,1] x", "h = HannWindow(eight) y = STFT(x, two, h)"),
    (17, "float[N,L,1] x", "y = STFT <onesided=0> (x, two, , eight)"),
    (12, X, 'y = Einsum <equation="bchw,bdhw->bdc"> (x, x)'),
    (12, X + ", float[W,H] a", 'y = Einsum <equation="...hw, wk, c -> ...kc"> (x, a, v)'),
    (12, "float[H,1] a, float[W,N] b", 'y = Einsum <equation="ij,jk"> (a, b)'),
    (12, "float[H] a, float[W] b", 'y = Einsum <equation="j,i"> (a, b)'),
    (28, X, "y = Mod(x, half)"),
    # Element types that older opsets lack
    *((14, f"{t}[H,W] a, {t}[W] b, {t} c", "l = Min(a, b, c) m = Max(l, b) y = Clip(m, , c)") for t in ("int64", "int32", "uint8", "double")),
    (14, "int32[H] x", "y = Relu(x)"),
    (14, "int8[H,W] a, int8[W] b", "c = Mul(a, b) d = Add(c, a) y = Div(d, b)"),
    (15, X, "y = Pow(x, two)"),
    (15, "int64[H] x", "y = Pow(x, two)"),
    (15, "int32[H] x", "a = Abs(x) y = Pow(a, half)"),
    (15, "float16[N,4,H] x", "y = BatchNormalization(x, w, w, w, v)"),
    (15, X, "y, m, s = BatchNormalization <training_mode=1, momentum=0.7> (x, w, v, steps, v)"),
    (13, "bool[H,W] x", "y = Pad(x, sizes)"),
    (20, "bool[N,H,N] x", "y = ReduceMin(x, first)"),
    (12, "int8[N,4,H,W] x", "y, i = MaxPool <kernel_shape=[2,2]> (x)"),
]  # fmt: skip


@pytest.mark.parametrize("opset, inputs, body", MOVES)
def test_a_move_computes_the_same_and_keeps_its_dims(opset, inputs, body):
    source = built(opset, inputs, body)
    results = [assert_moves(source, target) for target in OPSETS if target != opset]
    assert has_every_dim(results[0])


@pytest.mark.parametrize(
    "op, options", [("MaxPool", ""), ("AveragePool", ""), ("AveragePool", ", count_include_pad=1")]
)
@pytest.mark.parametrize("inputs", [X, "float[1,1,7,6] x"])
def test_pooling_that_rounds_up(op, options, inputs):
    for (kernel, stride), pad in itertools.product([(2, 2), (3, 2), (3, 3)], (0, 1)):
        window = f"kernel_shape=[{kernel},{kernel}], strides=[{stride},{stride}], pads=[{pad},{pad},{pad},{pad}]"
        source = built(22, inputs, f"y = {op} <{window}, ceil_mode=1 {options}> (x)")
        assert_moves(source, 11)


@pytest.mark.parametrize("side", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("kernel, stride", [(1, 2), (1, 5), (2, 6), (3, 4)])
def test_same_padding_with_a_stride_above_the_kernel(side, kernel, stride):
    body = f'y = AveragePool <auto_pad="{side}", kernel_shape=[{kernel}], strides=[{stride}]> (x)'
    for length, opset in zip(range(1, 13), itertools.cycle((11, 18, 18))):
        source = built(19, f"float[1,2,{'L' if length % 5 else length}] x", body)
        assert_moves(source, opset, x=np.arange(2 * length, dtype=np.float32).reshape(1, 2, -1) ** 2)


@pytest.mark.parametrize("old, new", [(13, 19), (19, 18), (22, 11)])
@pytest.mark.parametrize("pads", ["0,0,0,0", "1,0,0,1"])
def test_an_average_keeps_its_divisor_on_an_axis_shorter_than_the_kernel(old, new, pads):
    body = f"y = AveragePool <kernel_shape=[4,3], strides=[3,2], pads=[{pads}], count_include_pad=1> (x)"
    for height, width in [(2, 2), (3, 5), (2, 6), (8, 2), (9, 9)]:
        x = np.random.default_rng(0).random((1, 2, height, width), np.float32)
        for dims in ("H,W", f"{height},W", f"{height},{width}"):
            assert_moves(model(f"float[1,2,{dims}] x => float[1,2,?,?] y", body, old), new, x=x)


@pytest.mark.parametrize("old, new", [(13, 19), (19, 13)])
def test_an_average_over_blocks_of_channels_keeps_the_divisor_of_a_default_session(old, new):
    body = "y = AveragePool <kernel_shape=[4,3], strides=[3,2], count_include_pad=1> (x)"
    source, x = model("float[1,16,H,W] x", body, old), np.ones((1, 16, 2, 2), np.float32)
    np.testing.assert_allclose(run(onnxfit.convert(source, opset=new).model, x=x)[0], run(source, x=x)[0], 1e-6)


INT8 = (
    "float s = {0.05}, int8 z = {3}, int64[2] rows = {2, -1}, int64[1] one = {1}, int64[1] end = {3}, float unit = {1}"
)


@pytest.mark.parametrize(
    "body",
    [
        "y = Reshape(d, rows)",
        "t = Transpose(d) u = Unsqueeze(t, one) v = Squeeze(u, one) y = Sin(v)",
        "t = Slice(d, one, end, one) y = MaxPool <kernel_shape=[2]> (t)",
        "i = Identity(d) c = Cast <to=1> (i) m = Mul(c, unit) y = Transpose(m)",
        "m, i = MaxPool <kernel_shape=[2]> (d) t = Transpose(i) y = Cast <to=1> (t)",
        "m = Mul(unit, d) y = Transpose(m)",
        "t = Transpose <perm=[0,2,1]> (d) y = Add(t, d)",
        "w = Constant <value=float[4,1] {1,2,3,4}> () b = Constant <value=float[1] {2}> () m = MatMul(d, w) y = Add(m, b)",
    ],
)
@pytest.mark.parametrize("opset", [21, 25])
def test_int8_that_is_only_moved_still_loads(body, opset):
    pair = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) "
    source = model("float[2,4,4] x", pair + body, 19, constants=INT8)
    rank = session(source).run(None, feeds_for(source))[0].ndim
    source.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * rank))
    assert_moves(source, opset)


def test_int8_that_is_quantised_after_its_move_stays_as_it_is():
    body = "d = DequantizeLinear(x, s, z) t = Transpose(d) y = QuantizeLinear(t, s, z)"
    source = model("int8[2,4] x => int8[4,2] y", body, 19, constants=INT8)
    assert assert_moves(source, 21).graph == source.graph


@pytest.mark.parametrize("seed", range(40))
def test_einsum_broadcasts_any_axis_of_length_one(seed):
    random, lengths = Random(seed), {"i": 2, "j": 3, "k": 4}
    terms = [random.sample("ijk", random.randint(1, 3)) for _ in range(random.randint(2, 3))]
    labels = sorted({label for term in terms for label in term})
    equation = f"{','.join(map(''.join, terms))}->{''.join(random.sample(labels, random.randrange(len(labels))))}"
    shapes = {f"x{n}": [random.choice([1, lengths[label]]) for label in term] for n, term in enumerate(terms)}
    inputs = ", ".join(
        f"float[{','.join(random.choice([str(length), '?', '?']) for length in shape)}] {name}"
        for name, shape in shapes.items()
    )
    rank = len(equation.partition("->")[2])
    output = f"float[{','.join('?' * rank)}] y" if rank else "float y"
    source = model(f"{inputs} => {output}", f'y = Einsum <equation="{equation}"> ({", ".join(shapes)})', 13)
    noise = np.random.default_rng(seed)
    assert_moves(source, 11, **{name: noise.random(shape, np.float32) for name, shape in shapes.items()})


def test_einsum_of_equal_axes_stays_one_product():
    source = built(13, "float[H,W] a, float[W,N] b", 'y = Einsum <equation="ij,jk"> (a, b)')
    assert operators(assert_moves(source, 11)) == ["MatMul"]


@pytest.mark.parametrize(
    "body, wanted",
    [
        ("y = ConstantFill <shape=[2,1], value=3.0, dtype=7> ()", np.int64([[3], [3]])),
        ("y = ConstantFill <extra_shape=[1]> (parts)", np.float32([[0], [0]])),
        ("y = ConstantFill <input_as_shape=1, value=2.0> (parts)", np.float32([[2, 2, 2]])),
        ("y = GivenTensorFill <shape=[2,1], values=[1.0,2.0]> ()", np.float32([[1], [2]])),
    ],
)
def test_the_fills_that_onnxruntime_never_ran(body, wanted):
    result = onnxfit.convert(model("", body, 8, constants=CONSTANTS), opset=13).model
    np.testing.assert_array_equal(session(result).run(None, {})[0], wanted, strict=True)


@pytest.mark.parametrize("amounts", ["scales", "whole", "empty, sizes"])
@pytest.mark.parametrize("mode", ['nearest_mode="floor"', 'nearest_mode="round_prefer_floor"', 'mode="linear"'])
def test_tensorflows_half_pixel_leaves_the_model(mode, amounts):
    resize = f'y = Resize <coordinate_transformation_mode="tf_half_pixel_for_nn", {mode}> (x, empty, {amounts})'
    source = built(11, "float[2,4,H,W] x", "whole = Constant <value=float[4] {1, 1, 2, 3}> () " + resize)
    assert assert_moves(source, 12).graph == source.graph
    result = assert_moves(source, 17)
    assert b"tf_half_pixel_for_nn" not in result.SerializeToString()
    assert (operators(result) == ["Resize"]) == ((mode, amounts) == ('nearest_mode="floor"', "whole"))


def test_scales_on_some_axes_can_still_leave_nothing():
    body = 'y = Resize <axes=[2,3], mode="linear", coordinate_transformation_mode="align_corners"> (x, , s)'
    source = built(18, X, "s = Constant <value=float[2] {2, 0.3}> () " + body)
    assert_moves(source, 13, x=np.ones((1, 4, 3, 1), np.float32))


@pytest.mark.parametrize("source_opset", [13, 17, 21])
@pytest.mark.parametrize(
    "inputs, constants, ir_version",
    [("", "", 8), (", float8e4m3fn[2] z", "", 9), (", seq(int4[2]) z", "", 10), ("", "uint4[2] z = {1}", 10)],
)
def test_the_ir_version_is_the_lowest_that_holds_the_model(source_opset, inputs, constants, ir_version):
    source = model(f"float[2] x {inputs}", "y = Relu(x)", source_opset, constants=constants)
    result = onnxfit.convert(source, opset=17)
    assert result.model.ir_version == ir_version
    assert bool(result.changes) == (source_opset != 17 or ir_version != source.ir_version)
    assert onnxfit.convert(source).model.ir_version == source.ir_version


@pytest.mark.parametrize("old, new", [("bilinear", "linear"), ("bicubic", "cubic"), ("nearest", "nearest")])
def test_grid_sample_modes_are_renamed(old, new):
    source = built(16, X + ", float[N,3,3,2] g", f'y = GridSample <mode="{old}"> (x, g)')
    up = assert_moves(source, 20)
    assert [each.graph.node[0].attribute[0].s.decode() for each in (up, assert_moves(up, 19))] == [new, old]


def test_roi_align_keeps_its_coordinates():
    body = "r = Reshape(v, row) y = RoiAlign <output_height=2, output_width=2> (x, r, first)"
    source = built(10, X, "row = Constant <value=int64[2] {1, 4}> () " + body)
    assert_moves(assert_moves(source, 16), 11)


def test_a_sequence_is_passed_on():
    assert_moves(built(14, X, "s = SequenceConstruct(x, x) t = Identity(s) y = ConcatFromSequence <axis=0> (t)"), 11)


def test_the_fourier_axis_keeps_its_default():
    assert_moves(built(17, "float[N,H,W,1] x", "y = DFT(x)"), 20)
    assert_moves(built(20, "float[N,H,W,1] x", "y = DFT(x)"), 17)


@pytest.mark.parametrize("x", [[0, 0, 0], [0, 2, 5]])
def test_a_reshape_of_what_may_be_empty(x):
    body = "i = NonZero(x) n = Shape <start=1> (i) s = Concat <axis=0> (n, one) y = Reshape <allowzero=1> (i, s)"
    source = model("float[3] x => int64[?,1] y", body, 18, constants="int64[1] one = {1}")
    assert_moves(source, 13, x=np.float32(x))


def test_a_reshape_of_what_a_small_input_leaves_empty():
    body = "c = Slice(x, two, end) n = Shape <end=1> (c) s = Concat <axis=0> (two, n) y = Reshape <allowzero=1> (c, s)"
    source = model("float[N,2] x => float[2,?] y", body, 18, constants="int64[1] two = {2}, int64[1] end = {99}")
    for length in (1, 2, 5):
        assert_moves(source, 13, x=np.ones((length, 2), np.float32))


def test_a_reshape_of_an_empty_input_gives_no_other_shape():
    body = (
        "h = Shape <end=1> (x) w = Shape <start=2> (x) s = Concat <axis=0> (h, w, c) y = Reshape <allowzero=1> (x, s)"
    )
    source = model("float[H,3,W] x => float[?,?,3] y", body, 18, constants="int64[1] c = {3}")
    for shape in [(2, 3, 4), (0, 3, 4), (2, 3, 0)]:
        result = assert_moves(source, 13, x=np.ones(shape, np.float32))
    with pytest.raises(Exception, match="Reshape"):
        session(result).run(None, {"x": np.ones((0, 3, 0), np.float32)})


def test_sampling_at_a_grid_that_a_small_input_leaves_empty():
    body = "g = Slice(p, start, end, axes) y = GridSample(x, g)"
    constants = "int64[2] start = {2, 2}, int64[2] end = {99, 99}, int64[2] axes = {1, 2}"
    source = model("float[1,2,4,4] x, float[1,H,W,2] p => float[1,2,?,?] y", body, 16, constants=constants)
    noise = np.random.default_rng(0)
    for lengths in [(2, 5), (5, 2), (1, 1), (4, 5)]:
        assert_moves(source, 11, x=noise.random((1, 2, 4, 4), np.float32), p=noise.random((1, *lengths, 2), np.float32))


def test_layer_normalization_keeps_its_digits_far_from_zero():
    source = built(17, "float[N,4] x", "y = LayerNormalization(x, w)")
    x = np.float32([[0, 1, 2, 5]])
    result = onnxfit.convert(source, opset=13).model
    np.testing.assert_allclose(session(result).run(None, {"x": x + 4096}), session(source).run(None, {"x": x}), 1e-5)


def test_nodes_that_need_no_change_stay_as_they_are():
    source = built(22, X, "a = Relu(x) b = Softmax <axis=3> (a) c = Cast <to=11> (b) y = Transpose(c)")
    result = onnxfit.convert(source, opset=11)
    assert (result.model.graph, len(result.changes)) == (source.graph, 1)


@pytest.mark.parametrize("opset", [11, 13, 22])
def test_inside_subgraphs_and_functions(opset):
    function = """<domain: "local", opset_import: ["": 20]> f <along, zero> (a, axes) => (b) {
        c = Softmax <axis: int = @along> (a) s = Shape(c) d = Reshape <allowzero: int = @zero> (c, s)
        b = ReduceMax(d, axes) }"""
    branch = "{0} () => (float[?,?,?,?] {0}) {{ {0}_in = Gelu(x) {0} = {1} }}"
    then, otherwise = branch.format("p", "local.f <along=1> (p_in, both)"), branch.format("q", "ReduceMean(q_in, both)")
    body = f"r = If(c) <then_branch = {then}, else_branch = {otherwise}> t = local.f <along=2> (x) y = Add(r, t)"
    source = built(20, X + ", bool c", body, functions=function, local=1)
    for c in (True, False):
        assert_moves(source, opset, **feeds_for(source) | {"c": np.array(c)})


def test_a_branch_in_a_function_sees_which_inputs_the_call_leaves_out():
    branch = "{0} () => (float[] {0}) {{ {0} = ReduceMax(a, axes) }}"
    choice = f"b = If(k) <then_branch = {branch.format('p')}, else_branch = {branch.format('q')}>"
    function = f'<domain: "local", opset_import: ["": 18]> f (a, k, axes) => (b) {{ {choice} }}'
    source = model(f"{X}, bool c => float[1,1,1,1] y", "y = local.f(x, c)", 18, functions=function, local=1)
    feeds = feeds_for(source)
    assert session(onnxfit.convert(source, opset=13).model).run(None, feeds)[0].item() == feeds["x"].max()


@pytest.mark.parametrize(
    "source, inputs, body, target, reason",
    [
        (18, "int32[N] x", "y = BitwiseNot(x)", 11, "opset 11 has no BitwiseNot; the lowest opset that works is 18"),
        (18, X + ", int64[1] a", "y = ReduceSum(x, a)", 11, "needs a constant for 'axes'; the lowest opset that works is 13"),
        (18, X + ", int64[1,1] i", 'y = ScatterND <reduction="add"> (x, i, x)', 13, "has no reduction=add; the lowest opset that works is 16"),
        (18, X + ", int64[1,1] i", 'y = ScatterND <reduction="max"> (x, i, x)', 13, "has no reduction=max; the lowest opset that works is 18"),
        (19, X, "y = AveragePool <kernel_shape=[2,2], dilations=[2,1]> (x)", 18, "has no dilations=[2, 1]; the lowest"),
        (16, X + ", float[1,4] r", "y = RoiAlign(x, r, first)", 13, "has no coordinate_transformation_mode=half_pixel"),
        (19, X, "y = Cast <to=17> (x)", 13, "does not take float8_e4m3fn; the lowest opset that works is 19"),
        (13, "uint64[N] x", "y = Min(x, x)", 11, "does not take uint64; the lowest opset that works is 12"),
        (13, X + ", bool t", "y = Dropout(x, half, t)", 11, "needs a constant for 'training_mode'"),
        (20, X, "a = mine.Custom(x) y = Gelu(a)", 13, "the element type of its input is not known; the lowest opset that works is 20"),
        (17, X, "y = RandomNormalLike(x)", 22, "onnxruntime cannot run RandomNormalLike at opset 22; the highest opset that works is 21"),
        (6, X, "y = Add <broadcast=1> (x, half)", 11, "Add cannot be moved from an opset below 7"),
        (13, X, "y = Softmax <axis=-9> (x)", 11, "its inputs and attributes are not what this operator takes"),
        (9, X, "y = GRUUnit(x, x, x, x)", 11, "GRUUnit left the standard at opset 10"),
        (9, X, "y = ScaledTanh <alpha=2.0> (x)", 11, "it lacks the attribute 'beta'"),
        (9, X, "y = TopK(x)", 11, "it lacks the attribute 'k'"),
    ],
)  # fmt: skip
def test_what_cannot_move_is_named_with_an_opset_that_would_do(source, inputs, body, target, reason):
    with pytest.raises(onnxfit.ConversionError) as error:
        onnxfit.convert(model(inputs, body, source, constants=CONSTANTS, mine=1), opset=target)
    ((node, why),) = error.value.problems
    assert operators(model(inputs, body, source))[-1] in node
    assert reason in why


def test_onnxs_node_cases_compute_the_same_or_are_refused():
    verdicts = {case.name: judge(case, opset) for case, opset in zip(cases(), itertools.cycle((11, 13, 16, 18, 22)))}
    assert {name: each for name, each in verdicts.items() if each not in ("same", "refused", "not run")} == {}
    assert list(verdicts.values()).count("same") > 0.7 * len(verdicts)


def test_moving_needs_no_graphsurgeon():
    code = "import sys, converter.graph.opsets; sys.exit('onnx_graphsurgeon' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
