import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, ones, operators, run, session
from tests.support.verdicts import runs

INTS = "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] four = {4}, int64[1] free = {-1}"
HEADS = """s = Shape(x) b = Gather(s, zero) s2 = Shape(x) n = Gather(s2, one)
           t = Concat<axis = 0>(b, n, two, four) y = Reshape(x, t)"""


def stored(proto):
    return {tensor.name: numpy_helper.to_array(tensor).tolist() for tensor in proto.graph.initializer}


def test_a_reshape_gets_a_constant_target(tmp_path):
    path = saved(model("float[B,S,8] x => float[B,S,2,4] y", HEADS, constants=INTS), tmp_path)
    text = onnxfit_command("simplify", path, "-o", tmp_path / "out.onnx", "--verify").output
    result = onnx.load(tmp_path / "out.onnx")
    assert operators(result) == ["Reshape"] and list(stored(result).values()) == [[0, 0, 2, 4]]
    assert "6 nodes -> 1 node" in text and "match" in text
    assert "nothing can be simplified" in onnxfit_command("simplify", tmp_path / "out.onnx", "-o", path).output


def test_a_wildcard_does_not_let_refused_sizes_through():
    body = "s = Shape(x) n = Gather(s, zero) m = Mul(n, n) t = Concat<axis = 0>(one, m) y = Reshape(x, t)"
    result = onnxfit.simplify(model("float[A,B] x", body, constants=INTS)).model
    assert runs(session(result), ones(result, {"x": [3, 3]})) and not runs(session(result), ones(result, {"x": [3, 4]}))


def test_a_dead_node_does_not_decide_an_if_and_its_condition_is_reported():
    body = """unused = Reshape(x, four) n = Shape(x) same = Equal(n, four)
              y = If(same) <then_branch = a () => (float[?] p) {p = Neg(x)},
                            else_branch = b () => (float[?] q) {q = Concat<axis = 0>(x, x)}>"""
    result = onnxfit.simplify(model("float[N] x", body, constants=INTS))
    assert run(result.model, x=np.ones(3, "f"))[0].shape == (6,)
    assert [change.before for change in result.changes if change.after == "gone"] == ["the condition N == 4"]


def test_a_cache_may_be_empty():
    body = """all = Concat<axis = 0>(past, x) n = Shape(past) m = Max(n, one) k = Add(m, zero) e = Shape(all)
              y = Slice(all, k, e) z = Slice(y, one, e)"""
    proto = model("float[P] past, float[S] x", body, constants=INTS)
    feeds = {"past": np.ones(0, "f"), "x": np.arange(5, dtype="f")}
    assert run(onnxfit.simplify(proto).model, **feeds)[0].tolist() == run(proto, **feeds)[0].tolist() == [2, 3, 4]


def test_a_huge_constant_is_not_stored():
    body = "big = Constant<value_ints = [200, 200]>() z = ConstantOfShape(big) c = Cos(z) y = Add(x, c)"
    result = onnxfit.simplify(model("float[N,200,200] x", body)).model
    assert operators(result) == ["ConstantOfShape", "Cos", "Add"] and result.ByteSize() < 1000


def test_random_nodes_are_not_merged():
    proto = model("float[N] x", "a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b)")
    assert onnxfit.simplify(proto).changes == []


def test_it_works_without_the_weights(tmp_path):
    proto = model("float[B,S,8] x", f"{HEADS} u = Transpose(w) z = MatMul(y, u)", constants=INTS)
    proto.graph.initializer.append(numpy_helper.from_array(np.ones((300, 4), "f"), "w"))
    onnx.save(proto, tmp_path / "in.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    report = onnxfit_command("simplify", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--format", "json").stdout
    assert json.loads(report)["changes"][-1]["after"] == "3 nodes"


def test_a_model_that_does_not_load_is_refused(tmp_path):
    proto = model("float[N,2] x", "y = Add(x, w)", constants="float[2] w = {1, 2}")
    proto.graph.initializer[0].float_data.pop()
    path, output = saved(proto, tmp_path), tmp_path / "out.onnx"
    assert "load the result: the tensor 'w'" in onnxfit_command("simplify", path, "-o", output, status=1).stderr
    assert not output.exists()


def test_a_result_that_onnx_rejects_is_refused_at_the_first_bad_node():
    body = HEADS.replace("y = Reshape(x, t)", "r = Reshape(x, t) [bad] p = MatMul(r, r) [later] y = Relu(p)")
    with pytest.raises(onnxfit.ConversionError, match=r"cannot write bad \(MatMul\): the result would not load"):
        onnxfit.simplify(model("float[N,L,8] x", body, constants=INTS))


def test_each_call_of_a_function_is_simplified_for_its_own_shapes():
    function = """<domain: "local", opset_import: ["": 19]> pick (v) => (r) {
        n = Size(v) one = Constant<value_int = 1>() lone = Equal(n, one)
        r = If(lone) <then_branch = a () => (float[?] p) {p = Neg(v)}, else_branch = b () => (float[?] q) {q = Exp(v)}> }"""
    proto = model(
        "float[1] a, float[3] b", "c = local.pick(a) d = local.pick(b) y = Add(c, d)", functions=function, local=1
    )
    result = onnxfit.simplify(proto).model
    assert [[node.op_type for node in function.node] for function in result.functions] == [["Neg"], ["Exp"]]
    feeds = ones(proto, {"a": [1], "b": [3]})
    np.testing.assert_allclose(run(result, **feeds)[0], run(proto, **feeds)[0])


def test_weights_that_an_old_file_must_list_as_inputs_become_constants():
    proto = model("float[N] x, float[1] k", "m = Neg(k) y = Mul(x, m)", constants="float[1] k = {2}")
    proto.ir_version = 3
    with pytest.raises(Exception, match="Invalid input name"):
        run(proto, x=np.ones(1, "f"), k=np.ones(1, "f"))
    result = onnxfit.simplify(proto)
    assert [value.name for value in result.model.graph.input] == ["x"] and stored(result.model) == {"m": [-2]}
    assert "1 input" in [change.before for change in result.changes]


def test_pin_says_that_it_inlined_a_branch():
    body = """n = Shape(x) same = Equal(n, four)
              y = If(same) <then_branch = a () => (float[?] p) {p = Expand(x, four)},
                            else_branch = b () => (float[?] q) {q = Neg(x)}>"""
    pinned = onnxfit.pin(model("float[N] x", body, constants=INTS), dims={"N": 5})
    assert [(change.before, change.after) for change in pinned.changes] == [("If", "its else_branch")]
    assert run(pinned.model, x=np.ones(5, "f"))[0].tolist() == [-1] * 5


def test_pin_in_python_refuses_a_size_that_cannot_run():
    proto = model("float[N] x", "y = Reshape(x, four)", constants=INTS)
    with pytest.raises(onnxfit.ConversionError, match=r"cannot pin .*element count"):
        onnxfit.pin(proto, dims={"N": 5})
    with pytest.raises(onnxfit.SizeError, match="a range cannot be pinned"):
        onnxfit.pin(proto, dims={"N": range(1, 5)})


@pytest.mark.parametrize(("width", "keeps_ceil_mode"), [(6, False), (7, True)])
def test_a_pool_that_drops_its_last_window_keeps_its_values(width, keeps_ceil_mode):
    pool = "p = AveragePool<kernel_shape = [1, 2], strides = [2, 2], ceil_mode = 1>(x)"
    source, x = (
        model("float[1,1,H,W] x => float[1,1,?,?] y", f"{pool}\ny = Neg(p)"),
        np.random.default_rng(0).random((1, 1, 4, width), np.float32),
    )
    result = onnxfit.pin(source, dims={"H": 4, "W": width}).model
    assert ("ceil_mode" in str(result.graph.node[0])) == keeps_ceil_mode
    np.testing.assert_allclose(run(result, x=x)[0], run(source, x=x)[0], 1e-6)


def test_a_pool_with_negative_same_pads_keeps_its_ceil_mode():
    window = 'auto_pad = "SAME_UPPER", kernel_shape = [5, 1], strides = [2, 3], ceil_mode = 1, count_include_pad = 1'
    source, x = model("float[1,1,H,W] x", f"p = AveragePool<{window}>(x) y = Neg(p)", 18), np.ones((1, 1, 30, 9), "f")
    result = onnxfit.pin(source, dims={"H": 30, "W": 9}).model
    np.testing.assert_allclose(run(result, x=x)[0], run(source, x=x)[0], 1e-6)


def test_a_pool_whose_window_is_longer_than_the_axis_keeps_its_divisor():
    window = "kernel_shape = [3, 3], strides = [3, 3], pads = [0, 1, 0, 1], ceil_mode = 1, count_include_pad = 1"
    source, x = model("float[1,1,H,W] x", f"p = AveragePool<{window}>(x) y = Neg(p)", 17), np.ones((1, 1, 1, 5), "f")
    result = onnxfit.pin(source, dims={"H": 1, "W": 5}).model
    np.testing.assert_allclose(run(result, x=x)[0], run(source, x=x)[0], 1e-6)


def test_an_empty_input_of_a_concat_still_counts_along_its_axis():
    source = model("float[2,3] x, float[2,W] e", "c = Concat<axis = 0>(x, e) y = Shape(c)")
    feeds = ones(source, {"x": [2, 3], "e": [2, 0]})
    result = onnxfit.pin(source, dims={"W": 0}).model
    assert run(result, **feeds)[0].tolist() == session(source).run(None, feeds)[0].tolist() == [4, 3]


def test_pin_stores_no_rank_over_which_onnx_would_refuse_a_node():
    body = """a = Loop(trips, "", x) <body = g (int64 i, bool go, float[] v) => (bool on, float[] w) {
                  on = Identity(go) w = Neg(v) }>
              y = Einsum<equation = "...i,...j->...ij">(a, b)"""
    source = model("float[N,2] x, float[3] b => float[?,?,?] y", body, constants="int64 trips = {1}")
    feeds = ones(source, {"x": [4, 2], "b": [3]})
    np.testing.assert_array_equal(run(onnxfit.pin(source, dims={"N": 4}).model, **feeds)[0], run(source, **feeds)[0])


def test_false_declared_shapes_are_corrected_for_a_default_session():
    body = "a = Neg(x) b = Sin(a) c = Concat<axis = 0>(b, b) y = Cos(c)"
    source, x = model("float[N] x => float[?] y", body, constants="float[N] a, float[N] c"), np.ones(3, "f")
    with pytest.raises(Exception, match="re-use buffer"):
        run(source, x=x)
    result = onnxfit.simplify(source).model
    np.testing.assert_array_equal(run(result, x=x)[0], session(source).run(None, {"x": x})[0])
    assert onnxfit.simplify(result).changes == []
