"""What `unpin` takes for a batch, and that its samples share nothing."""

import sys

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional as F

import onnxfit
from tests.onnxfit.editing.test_unpin import Forward, assert_batched
from tests.support.graphs import model, operators, run, session

RNG = np.random.default_rng(0)
INTS = "int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[1] last = {-1}"


@pytest.fixture
def no_runtime(monkeypatch):
    """Calls `unpin` where onnxruntime is not installed."""

    def unpin(*args, **options):
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "onnxruntime", None)
            return onnxfit.unpin(*args, **options).model

    return unpin


@pytest.mark.parametrize(
    ("old", "new", "body"),
    [
        ("1,2,8", ["T", 2, 8], "y = CumSum(x, zero)"),
        ("1,2,8", [6, 2, 8], "y = Softmax<axis = 0>(x)"),
        ("2,1,8", [2, "n", 8], "y = ReduceMean(x, second)"),
        ("2,1,8", [2, "n", 8], "y = Squeeze(x, second)"),
        ("2,1,8", [2, "n", 8], "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)"),
        ("1,8", ["T", 8], "u = Unsqueeze(x, first) y = Softmax<axis = 1>(u)"),
        ("1,8", ["T", 8], "y = Concat<axis = 0>(x, x)"),
        ("1,8", ["T", 8], "y, s, z = DynamicQuantizeLinear(x)"),
    ],
)
def test_an_axis_of_length_one_that_a_node_acts_along_is_not_taken_for_a_batch(old, new, body):
    with pytest.raises(onnxfit.ConversionError, match=r"acts along .*--batch"):
        onnxfit.unpin(model(f"float[{old}] x", body, constants=INTS), shapes={"x": new})


@pytest.mark.parametrize(
    "options", [{"batch": True}, {"shapes": {"x": ["N", 8]}}, {"batch": True, "shapes": {"x": [3, 8]}}]
)
def test_the_user_can_say_that_it_is_the_batch(options):
    x = RNG.random([3, 8], "f")
    result = onnxfit.unpin(model("float[1,8] x", "y = CumSum(x, zero)", constants=INTS), **options).model
    np.testing.assert_array_equal(run(result, x=x)[0], x)


def test_any_axis_of_length_one_is_freed_where_no_node_acts_along_it():
    body = "s = CumSum(x, last) u = Unsqueeze(s, second) y = Transpose<perm = [2, 1, 0, 3]>(u)"
    result = onnxfit.unpin(model("float[1,1,8] x", body, constants=INTS), shapes={"x": ["batch", "time", 8]}).model
    x = RNG.random([3, 5, 8], "f")
    got = run(result, x=x)[0]
    np.testing.assert_allclose(got, x.cumsum(2)[:, None].transpose(2, 1, 0, 3), 1e-6)


NOISE = [
    "n = RandomNormal<shape = [B, 6]>()",
    "n = RandomUniform<shape = [B, 6], low = 1.0, high = 2.0>()",
    "c = Constant<value_ints = [B, 6]>() z = ConstantOfShape(c) n = RandomNormalLike(z)",
    "s = Shape(x) z = ConstantOfShape(s) n = RandomUniformLike(z)",
]


@pytest.mark.parametrize("batch", ["1", "2"])
@pytest.mark.parametrize("noise", NOISE)
def test_each_sample_and_each_position_gets_its_own_noise(noise, batch, no_runtime):
    fixed = model("float[B,6] x".replace("B", batch), f"{noise.replace('B', batch)} y = Add(x, n)")
    got = run(no_runtime(fixed, shapes={"x": ["batch", "length"]}), x=np.zeros([3, 9], "f"))[0]
    assert len(np.unique(got)) == 27


@pytest.mark.parametrize(
    "noise",
    [
        "n = RandomNormal<shape = [64]>()",
        "p = ConstantOfShape<value = float[1] {0.5}>(wide) n = Bernoulli(p)",
        "p = ConstantOfShape(wide) d = Multinomial<sample_size = 64>(p) n = Cast<to = 1>(d)",
        "p = ConstantOfShape<value = float[1] {1}>(wide) n = Dropout(p, half, yes)",
    ],
)
def test_noise_that_no_input_reaches_is_drawn_for_each_sample(noise, no_runtime):
    constants = "int64[2] wide = {1, 64}, float half = {0.5}, bool yes = {1}"
    fixed = model("float[1,64] x", f"{noise} y = Add(x, n)", constants=constants)
    unoptimised = session(no_runtime(fixed, batch=True))  # the optimiser removes even a training Dropout
    assert not np.array_equal(*unoptimised.run(None, {"x": np.zeros([2, 64], "f")})[0])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Softmax<axis = 0>(x)", "across the samples"),
        ("m = ReduceMean(x) y = Sub(x, m)", "across the samples"),
        ("f = Reshape(x, last) y = CumSum(f, zero)", "across the samples"),
        ("g = Gather(x, zero) y = Add(x, g)", "across the samples"),
        ("t = Transpose(x) y = MatMul(t, x)", "across the samples"),
        ("t = Transpose(x) y = MatMul(x, t)", "with every other"),
        ("n = RandomNormal<shape = [3]>() y = Add(x, n)", "the same noise"),
        ("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", "one quantisation scale"),
    ],
)
def test_the_graph_shows_that_a_larger_batch_is_mixed(body, words, no_runtime):
    with pytest.raises(onnxfit.ConversionError, match=words):
        no_runtime(model("float[2,3] x", body, constants=INTS), batch=True)


@pytest.mark.parametrize(
    "reader",
    [
        "y = DequantizeLinear(q, s, z)",
        "p = MatMulInteger(q, matrix, z, middle) f = Cast<to = 1>(p) y = Mul(f, s)",
        "p = ConvInteger<pads = [1, 1, 1, 1]>(q, kernel, z, middle) f = Cast<to = 1>(p) y = Mul(f, s)",
    ],
)
def test_each_sample_is_quantised_with_its_own_scale(reader, no_runtime):
    constants = "uint8[3,2] matrix = {1,9,4,2,7,3}, uint8[1,2,2,1] kernel = {8,1,3,6}, uint8 middle = {5}"
    fixed = model("float[1,2,4,3] x", f"q, s, z = DynamicQuantizeLinear(x) {reader}", constants=constants)
    x = RNG.standard_normal([5, 2, 4, 3], "f") * np.float32([100, 0.1, 0, 1, 1]).reshape(5, 1, 1, 1)
    x[3], x[4] = abs(x[3]), -abs(x[4])
    wanted = np.concatenate([run(fixed, x=sample[None])[0] for sample in x])
    np.testing.assert_array_equal(run(no_runtime(fixed, batch=True), x=x)[0], wanted)


def test_an_if_on_sizes_gets_the_batch_in_each_branch():
    branches = """then_branch = a () => (float[1,?] p) { p = Softmax<axis = 0>(x) },
        else_branch = b () => (float[1,?] q) { s = Shape(x) q = ConstantOfShape(s) }"""
    fixed = model("float[1,n] x", f"c = Size(x) t = Greater(c, one) y = If<{branches}>(t)", constants=INTS)
    assert_batched(fixed, [1, 1])
    assert_batched(fixed, [1, 4])


def test_sides_are_followed_through_both_branches():
    def freed(other):
        branches = f"""then_branch = a () => (float[2,6] p) {{ p = Reshape(x, flat) }},
            else_branch = b () => (float[2,6] q) {{ {other} }}"""
        fixed = model("float[2,2,3] x, bool t", f"y = If<{branches}>(t)", constants="int64[2] flat = {2, 6}")
        return onnxfit.unpin(fixed, shapes={"x": ["batch", 2, "length"]}).model

    result, x = freed("n = Neg(x) q = Reshape(n, flat)"), RNG.random([3, 2, 5], "f")
    for test, wanted in ((True, x), (False, -x)):
        np.testing.assert_array_equal(run(result, x=x, t=np.array(test))[0], wanted.reshape(3, 10))
    with pytest.raises(onnxfit.ConversionError):
        freed("q = Constant<value = float[2,6] {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}>()")


def test_an_if_on_the_samples_is_refused():
    branches = (
        "then_branch = a () => (float[1,2] p) { p = Neg(x) }, else_branch = b () => (float[1,2] q) { q = Abs(x) }"
    )
    fixed = model("float[1,2] x", f"m = ReduceMax<keepdims = 0>(x) t = Cast<to = 9>(m) y = If<{branches}>(t)")
    with pytest.raises(onnxfit.ConversionError, match="for each sample on its own"):
        onnxfit.unpin(fixed, batch=True)


@pytest.mark.parametrize("batch", [1, 2])
def test_an_export_with_a_dynamic_nearest_gets_a_batch(batch):
    module = Forward(lambda _, x: F.interpolate(x[..., ::3, ::2], x.shape[2:]) * x).eval()
    sides = dict.fromkeys([2, 3], torch.export.Dim.DYNAMIC)
    fixed = onnxfit.export(module, torch.rand(batch, 2, 20, 24), dynamic_shapes=(sides,), verify=False).model
    result, x = onnxfit.unpin(fixed, batch=True).model, torch.rand(3, 2, 41, 46)
    assert "If" in operators(result)
    np.testing.assert_array_equal(run(result, x=x.numpy())[0], module(x))


def test_an_optional_input_stays_unless_the_result_relies_on_its_value():
    fixed = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        g (float[1,4] x, float gain, int64[2] target) => (float[2,2] y) <float gain = {2}, int64[2] target = {2, 2}>
        { minus = Neg(gain) scaled = Mul(x, minus) y = Reshape(scaled, target) }""")
    result, x = onnxfit.unpin(fixed, batch=True).model, np.ones([3, 4], "f")
    assert [value.name for value in result.graph.input] == ["x", "gain"]
    assert (run(result, x=x)[0] == -2).all() and (run(result, x=x, gain=np.array(5, "f"))[0] == -5).all()
