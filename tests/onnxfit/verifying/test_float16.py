"""`verify` and `run` round float16 as a GPU does."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxfit
from onnxfit.files import ModelFile, read_model
from onnxfit.running.sessions import Session
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model

HALF, SINGLE = 10, 1
RNG = np.random.default_rng(0)
BRANCH = "g () => (float16[4] {0}) {{ {0}1 = Add(h, h) {0}2 = Add({0}1, one) {0} = Sub({0}2, {0}1) }}"
STEP = '<domain: "own", opset_import: ["": 19]> Step (p, q) => (r) { s = Add(p, q) r = Sub(s, p) }'


def with_weights(proto, **shapes):
    for name, shape in shapes.items():
        weights = RNG.standard_normal(shape) / np.sqrt(shape[0])
        proto.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
    return proto


def lost_one(body, **options):
    """The body adds 1 to 4096 and takes 4096 away, which leaves 0 in float16."""
    constants = "float unit = {1}, int64[1] axes = {0}, int64[2] pads = {0, 0}, int64[1] once = {1}, int64 zero = {0}"
    text = f"h = Cast<to=10>(x) one = Cast<to=10>(unit) yes = Cast<to=9>(unit) {body} y = Cast<to=1>(d)"
    proto = model("float[4] x => float[4] y", text, constants=constants, **options)
    return Session(ModelFile(proto)).run({"x": np.full(4, 4096, np.float32)})["y"].tolist()


@pytest.mark.parametrize(
    "between",
    [
        *(f"b = {operator}(a)" for operator in ("Identity", "Relu", "Abs", "Max", "Transpose", "Dropout", "Squeeze")),
        *("b = Pad(a, pads)", "b = Where(yes, a, a)", "b = Tile(a, once)", "b = Expand(a, once)"),
        *("b = Concat<axis=0>(a)", "b = Split<num_outputs=1>(a)", "b = CastLike(a, h)", "n = Neg(a) b = Neg(n)"),
        "u = Unsqueeze(a, axes) b = Gather(u, zero)",
        "s = Shape(a) f = Flatten(a) b = Reshape(f, s)",
        "s = Shape(a) b = Slice(a, axes, s)",
        "s = SequenceConstruct(a) b = SequenceAt(s, zero)",
        "w = Cast<to=1>(a) b = Cast<to=10>(w)",
        "b = com.microsoft.FastGelu(a)",
    ],
)
def test_a_result_is_rounded_whatever_reads_it(between):
    assert lost_one(f"a = Add(h, one) {between} d = Sub(b, h)", com_microsoft=1) == [0] * 4


def test_subgraphs_and_functions_round():
    assert lost_one(f"d = If<then_branch={BRANCH.format('t')}, else_branch={BRANCH.format('e')}>(yes)") == [0] * 4
    assert lost_one("d = own.Step(h, one)", functions=STEP, own=1) == [0] * 4


def test_weights_in_a_file_and_float16_inputs_round(tmp_path):
    proto = model("float16[600] x => float16[600] y", "a = Add(x, w) y = Sub(a, x)")
    proto.graph.initializer.append(numpy_helper.from_array(np.ones(600, np.float16), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    x = np.arange(1800, 2400).astype(np.float16)
    got = Session(read_model(tmp_path / "m.onnx")).run({"x": x})["y"]
    np.testing.assert_array_equal(got, (x + np.float16(1)) - x, strict=True)


def norm(dtype):
    body = f"""h = Cast<to={dtype}>(x) k = CastLike(gain, h) big = Mul(h, k) [square] s = Mul(big, big)
        m = ReduceMean(s) r = Sqrt(m) n = Div(big, r) y = Cast<to=1>(n)"""
    return model("float[2,16] x => float[2,16] y", body, constants="float gain = {700}")


def test_an_overflow_is_a_mismatch_at_the_node_that_overflows(tmp_path):
    report = onnxfit.verify(norm(HALF), norm(SINGLE)).to_dict()
    assert (report["verdict"], report["rounds_float16"]) == ("mismatch", True)
    assert report["first_difference"]["node"] == "square (Mul)"
    assert onnxfit.verify(norm(SINGLE), norm(HALF)).verdict == "mismatch"
    assert not onnxfit.verify(norm(SINGLE), norm(SINGLE)).to_dict()["rounds_float16"]


def test_a_fault_is_traced_back_through_renamed_values_and_casts():
    source = model("float[16] x => float[16] y", "[first] a = Exp(x) [gain] y = Mul(a, k)", constants="float k = {6e4}")
    body = "h = Cast<to=10>(x) g = Cast<to=10>(k) [first] a16 = Exp(h) [gain] y16 = Mul(a16, g) y = Cast<to=1>(y16)"
    halved = model("float[16] x => float[16] y", body, constants="float k = {6e4}")
    assert onnxfit.verify(halved, source).parting.node == "gain (Mul)"


def test_positions_are_tried_past_2048():
    def waves(dtype):
        body = f"""s = Shape(x) n = Gather(s, one) r = Range(zero, n, one) [positions] p = Cast<to={dtype}>(r)
            w = Cos(p) f = Cast<to=1>(w) y = Mul(x, f)"""
        return model("float[2,length] x => float[2,length] y", body, constants="int64 zero = {0}, int64 one = {1}")

    example = {"x": RNG.random((2, 8), np.float32)}
    verification = onnxfit.verify(waves(HALF), waves(SINGLE), inputs=example)
    assert (verification.verdict, verification.parting.node) == ("mismatch", "positions (Cast)")
    assert onnxfit.verify(waves(HALF), waves(SINGLE), dims={"length": range(1, 2049)}).verdict == "match"


LAYERS = "a = MatMul(x, w) b = Tanh(a) c = MatMul(b, v)"


@pytest.mark.parametrize("float16_io", [False, True])
@pytest.mark.parametrize(
    "tail",
    [
        "y = Softmax(c)",
        "y = ArgMax<axis=1>(c)",
        "s = ReduceSum<keepdims=0>(c, last) t, i = TopK(s, k) y = Gather(c, i)",
    ],
)
def test_what_convert_wrote_is_a_match(tail, float16_io):
    constants = "int64[1] k = {200}, int64[1] last = {1}"
    source = with_weights(model("float[900,32] x", f"{LAYERS} {tail}", constants=constants), w=(32, 32), v=(32, 32))
    source = onnx.shape_inference.infer_shapes(source)
    conversion = onnxfit.convert(source, dtype="float16", float16_io=float16_io)
    for verification in (conversion.verify(), onnxfit.verify(conversion.model, source)):
        assert (verification.verdict, verification.rounds_float16) == ("match", True)


@pytest.mark.parametrize("wrong", ["y = ArgMin<axis=1>(c)", "n = Neg(c) y = ArgMax<axis=1>(n)"])
def test_another_choice_is_no_rounding(wrong):
    ours, theirs = (model("float16[64,8] x", f"c = Tanh(x) {tail}") for tail in (wrong, "y = ArgMax<axis=1>(c)"))
    assert onnxfit.verify(ours, theirs).verdict == "mismatch"


def test_a_small_wrong_part_of_a_close_output_is_a_mismatch():
    def scaled(last):
        proto = model("float16[64,64] x", "y = Mul(x, k)")
        proto.graph.initializer.append(numpy_helper.from_array(np.array([100] * 63 + [last], np.float16), "k"))
        return proto

    assert onnxfit.verify(scaled(2), scaled(1)).verdict == "mismatch"


def test_an_export_with_a_replaced_call_is_a_match():
    import torch

    class Net(torch.nn.Conv2d):
        def forward(self, x):
            return torch.nn.functional.interpolate(super().forward(x), scale_factor=0.7, mode="nearest")

    torch.manual_seed(0)
    net, x = Net(3, 4, 3).eval(), torch.rand(1, 3, 12, 20)
    conversion = onnxfit.export(net, (x,), dtype="float16", float16_io=True)
    assert conversion.verify().verdict == "match"
    assert onnxfit.verify(conversion.model, net, x).verdict == "match"


def test_run_gives_the_rounded_result_and_says_so(tmp_path):
    text = onnxfit_command("run", saved(norm(HALF), tmp_path)).stdout
    assert "float16 was rounded" in text
    report = onnxfit.run(norm(HALF))
    assert report.to_dict()["rounds_float16"] and not report.outputs["y"].any()


def test_run_fails_on_an_infinity_that_float32_would_not_give(tmp_path):
    def scaled(tail):
        body = f"k = Constant<value = float16 {{31743}}>() a = Add(x, x) b = Exp(a) {tail}"
        return model("float16[4] x => float16[4] y", body)

    text = onnxfit_command("run", saved(scaled("y = Mul(b, k)"), tmp_path), status=1).stdout
    assert "float16 gives inf or NaN in 4 elements of 'y'" in text
    assert onnxfit.run(scaled("z = Sub(b, b) y = Log(z)")).verdict == "ok"
