"""What TensorRT's builder refuses beyond sampling nodes: `lint` says so, and `convert` removes the cause."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest

import onnxfit
from tests.support import tensorrt
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, operators, run, session
from tests.support.lint import findings, report
from tests.support.tensorrt import FIXED

TARGET = f"tensorrt-rtx-{FIXED}"
BRANCHES = """<then_branch = a () => (float[N,8] same) { same = Identity(x) },
               else_branch = b () => (float[N] summed) { summed = ReduceSum<keepdims=0>(x, one) }>"""

REMOVED = {
    "uint8 preprocessing": model(
        "uint8[N,H,W,3] x => float[N,3,4,4] y",
        """t = Transpose<perm=[0,3,1,2]>(x)
           [resize] r = Resize<mode="linear", antialias=1, axes=[2,3]>(t, , , size)
           c = Slice(r, start, end, axes)  y = Cast<to=1>(c)""",
        constants="int64[2] size = {6, 6}, int64[2] start = {1, 1}, int64[2] end = {5, 5}, int64[2] axes = {2, 3}",
    ),
    "uint8 arithmetic wraps": model(
        "uint8[N,4] x => uint8[N,4] y, int64[N,1] i",
        "a = Mul(x, x)  b = Sub(x, a)  c = Add(b, b)  y = Div(c, k)  i = ArgMax<axis=1>(y)",
        constants="uint8 k = {7}",
    ),
    "uint8 between casts": model(
        "int64[N,4] x => float[N,4] y, int64[2] s", "u = Cast<to=2>(x)  y = Cast<to=1>(u)  s = Shape(u)"
    ),
    "uint8 split": model(
        "uint8[N,4] x => uint8[N,2] a, bool[N,2] y", "a, b = Split<axis=1, num_outputs=2>(x)  y = Less(a, b)"
    ),
    "computed window": model(
        "float[1,40,1] x => float[1,?,9,2] y",
        "h = HannWindow(n)  b = BlackmanWindow<periodic=0>(n)  w = Mul(h, b)  y = STFT(x, step, w, n)",
        constants="int64 step = {4}, int64 n = {16}",
    ),
    "computed axes": model(
        "float[N,3] x => float[N,1] y", "a = Neg(one)  y = ReduceSum(x, a)", constants="int64[1] one = {1}"
    ),
    "int32 bias": model(
        "float[N,2] x => float[N,2] y",
        "b = DequantizeLinear<axis=0>(q, s)  y = Add(x, b)",
        constants="int32[2] q = {70000, -3}, float[2] s = {0.001, 0.5}",
    ),
    "uint8 weights": model(
        "float[N,2] x => float[N,3] y",
        "w = DequantizeLinear<axis=0>(q, s, z)  y = MatMul(x, w)",
        constants="uint8[2,3] q = {0, 9, 255, 4, 5, 6}, float[2] s = {0.1, 0.5}, uint8[2] z = {128, 3}",
    ),
    "capitals": model("float[2,3] x, float[4,3] w => float[4,2] y", 'y = Einsum<equation="aC,BC->Ba">(x, w)'),
    "integer Einsum": model("int64[N,3,4] x => int64[N,3,3] y", 'y = Einsum<equation="bik,bjk->bij">(x, x)'),
    "integer MatMul": model("int32[N,3,4] x, int32[4] w => int32[N,3] y", "y = MatMul(x, w)"),
    "int8 Clip": model("int8[N,4] x, int8 low => int8[N,4] y", "y = Clip(x, low)"),
    "fold": model(
        "float[N,12,12] x => float[N,2,8,7] y",
        "y = Col2Im<strides=[2,2], dilations=[1,2], pads=[1,0,0,1]>(x, image, block)",
        constants="int64[2] image = {8, 7}, int64[2] block = {3, 2}",
    ),
    "dilated pool": model(
        "float[N,2,H,W] x => float[N,2,?,?] y",
        "y = MaxPool<kernel_shape=[2,3], dilations=[3,2], strides=[1,2], pads=[1,0,1,2]>(x)",
    ),
    "unread indices": model("float[N,1,4,4] x => float[N,1,3,3] y", "y, i = MaxPool<kernel_shape=[2,2]>(x)"),
    "eye": model("float[N,H] x => float[N,H] y", "y = EyeLike<k=1>(x)"),
    "one-hot of a dynamic depth": model(
        "int64[N,L] x => float[N,?,L] y",
        "n = Shape<start=1>(x)  d = Mul(n, many)  y = OneHot<axis=1>(x, d, v)",
        constants="int64[1] many = {60}, float[2] v = {-1, 3}",
    ),
    "one-hot along the last axis": model(
        "int64[N,L] x => int64[N,L,?] y", "d = Size(x)  y = OneHot(x, d, v)", constants="int64[2] v = {0, 1}"
    ),
    "hardmax": model("float[N,L,3] x => float[N,L,3] y", "y = Hardmax<axis=1>(x)"),
    "Elu between recurrent nodes": model(
        "float[L,1,2] x => float[L,1,1,2] y",
        """a = RNN<hidden_size=2>(x, w, w)  s = Squeeze(a, one_axis)  e = Elu<alpha=0.5>(s)
           y = RNN<hidden_size=2>(e, w, w)""",
        constants="float[1,2,2] w = {0.5, -1, 0.25, 1}, int64[1] one_axis = {1}",
    ),
    "batch statistics": model(
        "float[N,2,H] x => float[N,2,H] y",
        "y, mean, variance = BatchNormalization<training_mode=1>(x, s, b, m, v)",
        constants="float[2] s = {0.5, 2}, float[2] b = {1, -1}, float[2] m = {0, 3}, float[2] v = {1, 4}",
    ),
    "deformable convolution": model(
        "float[N,1,4,4] x, float[N,4,4,3] offsets => float[N,1,4,3] y",
        "y = DeformConv(x, w, offsets)",
        19,
        constants="float[1,1,1,2] w = {1, -2}",
    ),
    "attention": model("float[1,2,4,8] x => float[1,2,4,8] y", "y = Attention<is_causal=1, softcap=2.0>(x, x, x)", 23),
}
LEFT = {
    "k above 3840": model("float[1,5000] x => float[1,?] y", "y, i = TopK(x, k)", constants="int64[1] k = {3841}"),
    "MaxPool's indices": model("float[1,1,4,4] x => int64[1,1,3,3] i", "y, i = MaxPool<kernel_shape=[2,2]>(x)"),
    "ScatterND with a reduction": model(
        "float[4] x, int64[2,1] i, float[2] u => float[4] y", 'y = ScatterND<reduction="add">(x, i, u)'
    ),
    "Conv whose filter has a dynamic shape": model(
        "float[1,C,4] x, float[2,C,3] w => float[1,2,2] y", "y = Conv(x, w)"
    ),
    "ConvTranspose whose filter has a dynamic shape": model(
        "float[1,2,4] x, float[2,M,3] w => float[1,M,6] y", "y = ConvTranspose(x, w)"
    ),
    "int16 tensors": model("int16[4] x => int16[4] y", "y = Add(x, x)"),
    "'axes' is not a stored constant": model("float[2,3] x, int64[1] a => float[?,?] y", "y = ReduceSum(x, a)"),
    "zero point other than 0": model(
        "float[4] x => float[4] y",
        "q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)",
        constants="float s = {2}, int8 z = {3}",
    ),
    "branches give different ranks": model(
        "float[N,8] x, bool c => float[] y", f"y = If(c) {BRANCHES}", constants="int64[1] one = {1}"
    ),
}


def feeds_for(proto, length=9):
    random, feeds = np.random.default_rng(0), {}
    for value in proto.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value or length for dim in tensor.shape.dim]
        numbers = random.normal(size=shape) if tensor.elem_type == 1 else random.integers(-999, 999, shape)
        feeds[value.name] = np.array(numbers).astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return feeds


def builds(proto):
    small, large = feeds_for(proto, 8), feeds_for(proto, 40)
    profile = {name: (small[name].shape, large[name].shape) for name in small if small[name].shape != large[name].shape}
    return tensorrt.parse(FIXED, proto, profile).builds


def refused(proto, target=TARGET):
    with TemporaryDirectory() as folder:
        return findings(proto, Path(folder), "--target", target, "--select", "tensorrt-refused")


def assert_same_values(result, source, length=9, tolerance=1e-5):
    feeds = feeds_for(source, length)
    for found, wanted in zip(session(result).run(None, feeds), session(source).run(None, feeds), strict=True):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", REMOVED)
def test_converting_removes_the_cause_and_keeps_the_values(name):
    source = REMOVED[name]
    assert {finding["fix"] for finding in refused(source)} == {"safe"}
    converted = onnxfit.convert(source, target="tensorrt")
    onnx.checker.check_model(converted.model, full_check=True)
    assert converted.to_dict()["unresolved"] == []
    # onnxruntime resizes bytes in fixed point, so one in a few hundred is 1 off.
    assert_same_values(converted.model, source, tolerance=1 if "preprocessing" in name else 1e-5)
    assert onnxfit.convert(converted.model, target="tensorrt").changes == []


@pytest.mark.parametrize("name", REMOVED)
def test_the_builder_refuses_the_source_and_takes_the_result(name):
    assert not builds(REMOVED[name])
    assert builds(onnxfit.convert(REMOVED[name], target=TARGET).model)


@pytest.mark.parametrize("width", range(2, 12))
def test_a_dilated_pool_keeps_a_window_that_overhangs_the_axis(width):
    source = model("float[1,2,W] x => float[1,2,?] y", "y = MaxPool<kernel_shape=[4], dilations=[2], strides=[3]>(x)")
    assert_same_values(onnxfit.convert(source, target="tensorrt").model, source, width)


@pytest.mark.parametrize("reason", LEFT)
def test_what_is_left_is_named_with_what_to_do(reason):
    [left, *_] = onnxfit.convert(LEFT[reason], target=TARGET).to_dict()["unresolved"]
    assert reason in left["reason"] and left["help"] == refused(LEFT[reason])[0]["help"]
    assert not builds(LEFT[reason])


@pytest.mark.parametrize("name", REMOVED)
def test_a_fix_touches_only_what_was_reported(name, tmp_path):
    source = onnx.ModelProto.FromString(REMOVED[name].SerializeToString())
    decided = model("float[N,8] other => float[N,8] kept", f"kept = If(yes) {BRANCHES.replace('(x', '(other')}")
    source.graph.MergeFrom(decided.graph)
    source.graph.initializer.add(name="yes", data_type=onnx.TensorProto.BOOL, int32_data=[1])
    if name != "computed axes":
        source.graph.initializer.add(name="one", data_type=onnx.TensorProto.INT64, dims=[1], int64_data=[1])
    path = saved(source, tmp_path)
    onnxfit_command("lint", path, "--target", TARGET, "--select", "tensorrt-refused", "--fix")
    fixed = onnx.load(path)
    assert not refused(fixed) and source.graph.node[-1] in fixed.graph.node


def test_an_if_that_shapes_decide_is_no_error_where_it_builds_and_is_inlined():
    body = f"width = Shape<start=1>(x)  c = Greater(width, one)  y = If(c) {BRANCHES}"
    source = model("float[N,8] x => float[N,8] y", body, constants="int64[1] one = {1}")
    assert not refused(source) and builds(source)
    assert [finding["severity"] for finding in refused(source, "tensorrt-8.6")] == ["error"]
    assert [finding["severity"] for finding in refused(source, "tensorrt")] == ["warning"]
    converted = onnxfit.convert(source, target="tensorrt").model
    assert "If" not in operators(converted)
    assert_same_values(converted, source)


def test_a_stored_baseline_still_accepts_an_if_that_shapes_decide(tmp_path):
    body = f"width = Shape<start=1>(x)  c = Greater(width, one)  y = If(c) {BRANCHES}"
    path = saved(model("float[N,8] x => float[N,8] y", body, constants="int64[1] one = {1}"), tmp_path)
    topic = "TensorRT refuses an If whose branches give different ranks"
    entry = {"rule": "tensorrt-refused", "operator": "If", "topic": topic, "node": "If#2"}
    (baseline := tmp_path / "baseline.json").write_text(json.dumps({"format": 1, "models": {path.name: [entry]}}))
    options = ("--target", "tensorrt", "--select", "tensorrt-refused")
    assert report(path, *options)["findings"] and not report(path, *options, "--baseline", baseline)["findings"]


def test_the_axes_of_a_norm_are_not_taken_for_its_type():
    source = model("float[N,3] x => float[N,1] y", "y = ReduceL2(x, one)", constants="int64[1] one = {1}")
    assert not refused(source) and builds(source)


def scattered(operator, reduction):
    indices = "int64[2,1] i" if operator == "ScatterND" else "int64[2] i"
    return model(
        f"float[4] x, {indices}, float[2] u => float[4] y", f'y = {operator}<reduction="{reduction}">(x, i, u)'
    )


def test_an_idle_reduction_is_dropped_for_the_releases_that_refuse_it():
    source = scattered("ScatterND", "none")
    assert [bool(refused(source, f"tensorrt-{release}")) for release in ("8.6", "10.7", "10.9")] == [False, True, False]
    [node] = onnxfit.convert(source, target="tensorrt").model.graph.node
    assert (node.op_type, node.input, list(node.attribute)) == ("ScatterND", ["x", "i", "u"], [])


@pytest.mark.parametrize("operator", ["ScatterElements", "ScatterND"])
def test_an_old_release_ignores_a_reduction(operator, tmp_path):
    [finding] = findings(
        scattered(operator, "add"), tmp_path, "--target", "tensorrt-8.6", "--select", "tensorrt-misread"
    )
    assert finding["severity"] == "error" and f"before 10.0 ignores the reduction of {operator}" in finding["message"]


def test_an_old_release_refuses_a_squeeze_without_axes_even_if_no_dynamic_axis_can_be_one():
    source = model("float[N,1] x => float[?] y", "c = Concat<axis=0>(x, x)  y = Squeeze(c)")
    assert not refused(source) and builds(source)
    assert [(finding["severity"], finding["fix"]) for finding in refused(source, "tensorrt")] == [("error", "safe")]
    converted = onnxfit.convert(source, target="tensorrt").model
    assert not refused(converted, "tensorrt")
    assert_same_values(converted, source, length=1)


def squeezed_scores():
    return model("float[N,1] x => float y", "s = Squeeze(x)  y = Sigmoid(s)")


def test_a_squeeze_that_drops_a_batch_of_one_needs_the_users_word():
    with pytest.raises(onnxfit.ConversionError, match=r"only when N is 1.*--dim N=2\.\.64.*--unsafe-fixes"):
        onnxfit.convert(squeezed_scores(), target="tensorrt")
    with pytest.raises(onnxfit.ConversionError):
        onnxfit.convert(squeezed_scores(), target="tensorrt", dims={"N": range(1, 9)})


@pytest.mark.parametrize("sizes", [range(2, 9), range(1, 2)])
def test_a_range_gives_a_squeeze_its_axes_and_is_stored(sizes):
    source = model("float[N,1,4] x => float[?,?] y", "s = Squeeze(x)  y = Softmax <axis=0> (s)")
    converted = onnxfit.convert(source, target="tensorrt", dims={"N": sizes}).model
    onnx.checker.check_model(converted, full_check=True)
    assert not refused(converted) and "onnxfit.assumptions" in {entry.key for entry in converted.metadata_props}
    for batch in sizes:
        x = np.random.default_rng(0).random((batch, 1, 4), np.float32)
        np.testing.assert_array_equal(run(converted, x=x)[0], run(source, x=x)[0], strict=True)


def test_the_unsafe_fix_of_a_squeeze_keeps_a_batch_of_one(tmp_path):
    source = squeezed_scores()
    assert [(finding["severity"], finding["fix"]) for finding in refused(source)] == [("warning", "unsafe")]
    report(path := saved(source, tmp_path), "--target", "tensorrt", "--fix")
    assert onnx.load(path) == source
    report(path, "--target", "tensorrt", "--fix", "--unsafe-fixes")
    onnx.checker.check_model(fixed := onnx.load(path), full_check=True)
    assert_same_values(fixed, source)
    one = {"x": ((1, 1), (1, 1))}
    assert not tensorrt.parse(FIXED, source, one).builds and tensorrt.parse(FIXED, fixed, one).builds


@pytest.mark.parametrize("body", ["r = Relu(s)  y = Reshape(r, rows)", "y = Mul(x, s)"])
def test_a_squeeze_whose_rank_no_reader_sees_gets_its_axes(body):
    source = model("float[N,1,4] x", f"s = Squeeze(x)  {body}", constants="int64[2] rows = {-1, 2}")
    converted = onnxfit.convert(source, target="tensorrt").model
    assert not refused(converted)
    for batch in (1, 3):
        x = np.random.default_rng(0).random((batch, 1, 4), np.float32)
        np.testing.assert_array_equal(run(converted, x=x)[0], run(source, x=x)[0], strict=True)


def test_a_squeeze_stays_where_later_nodes_count_its_axes():
    source = model(
        "float[N,1,4] x => float[?,?] y", "s = Squeeze(x)  y = Unsqueeze(s, a)", constants="int64[1] a = {0}"
    )
    converted = onnxfit.convert(source, target="tensorrt")
    assert converted.changes == [] and "squeeze(dim)" in converted.to_dict()["unresolved"][0]["help"]


def test_rtx_lacks_what_tensorrt_has_as_plugins():
    source = model("bool[4] x => int64[1,?] y", "y = NonZero(x)")
    assert refused(source) and not refused(source, "tensorrt") and not builds(source)


def test_corners_stay_aligned_on_an_input_that_leaves_nothing():
    body = 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , s)'
    source = model("float[1,1,H,W] x => float[1,1,?,?] y", body, constants="float[4] s = {1, 1, 0.4, 0.7}")
    converted = onnxfit.convert(source, target="tensorrt").model
    assert operators(converted) == ["Resize"] and builds(converted)
    assert_same_values(converted, source, length=2)


def test_corners_stay_aligned_where_a_fed_scale_leaves_nothing():
    body = 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , s)'
    source = model("float[N,1,H,W] x, float[4] s => float[?,?,?,?] y", body)
    converted = onnxfit.convert(source, target="tensorrt").model
    for shape in [(1, 1, 2, 5), (2, 1, 9, 5), (0, 1, 9, 5)]:
        feeds = {"x": np.random.default_rng(0).random(shape, np.float32), "s": np.float32([1, 1, 0.4, 0.7])}
        np.testing.assert_allclose(run(converted, **feeds)[0], run(source, **feeds)[0], 1e-5, strict=True)


def test_an_operator_from_before_its_opset_is_not_written_out():
    source = model("float[1,2,4,8] x => float[1,2,4,8] y", "y = Attention(x, x, x)", 17)
    with pytest.raises(onnxfit.ConversionError, match="opset 17 has no Attention"):
        onnxfit.convert(source, target="tensorrt")


def test_range_gets_scalars_once_its_branch_is_inlined():
    body = """n = If(yes) <then_branch = a () => (int64[1] s) { s = Shape(x) },
                           else_branch = b () => (int64 t) { t = Size(x) }>
              y = Range(zero, n, one)"""
    source = model("float[N] x => int64[?] y", body, constants="bool yes = {1}, int64 zero = {0}, int64 one = {1}")
    assert_same_values(onnxfit.convert(source, target="tensorrt").model, source)


def test_bytes_stay_for_a_node_that_needs_them():
    source = model("float[4] x => uint8[4] y", "u = Cast<to=2>(x)  y = BitwiseNot(u)")
    assert onnxfit.convert(source, target="tensorrt").changes == []
    assert [finding["fix"] for finding in refused(source)] == [None] * 3
