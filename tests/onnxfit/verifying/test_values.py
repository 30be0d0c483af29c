"""What `verify` counts as a difference, and the values that it feeds."""

import json

import numpy as np
import pytest
from onnx import numpy_helper

import onnxfit
from onnxfit.running.comparing.differences import difference
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model

PHOTO = "uint8[1,3,40,40] x"
RNG = np.random.default_rng(0)


def verdict(signature, ours, theirs, constants="", **options):
    return onnxfit.verify(*(model(signature, body, constants=constants) for body in (ours, theirs)), **options).verdict


@pytest.mark.parametrize(
    ("got", "wanted", "dtype", "largest", "fault"),
    [
        ([1000.5, 0], [1000, 0], "float32", 0.5, None),
        ([0.001, 0.002], [0.001, 0.0021], "float64", 1e-4, "1 of 2 values are off; at [1] it is 0.002, not 0.0021"),
        ([1.01], [1], "float16", 0.01, None),
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], "float32", 0, None),
        ([np.nan, -np.inf, 1], [0, np.inf, 1], "float32", 0, "2 of 3 values differ in being NaN or infinite"),
        ([[0, 255]], [[1, 254]], "uint8", 1, None),
        ([[0, 253]], [[0, 255]], "uint8", 2, "1 of 2 values"),
        ([[0, 20]], [[0, 21]], "uint8", 1, "1 of 2 values"),
        ([0.5, 4000], [0.5, 4001], "float32", 1, "1 of 2 values"),
        ([310.5, 420.5, 590.5, 600.5, 0.5], [310.5, 420.5, 590.5, 600.5, 0.8], "float32", 0.3, "at [4]"),
        ([2**62, -1], [2**62 + 1, 0], "int64", 1, "2 of 2 values"),
        ([True, False], [True, True], "bool", 1, "1 of 2 values"),
        (["a"], ["b"], "object", None, "the values differ"),
        ([1], [1, 1], "float32", None, "the shape is [1], not [2]"),
        (1, [1], "float32", None, "the shape is [], not [1]"),
        (2.5, 3.5, "float32", 1, "1 of 1 values"),
        ([], [], "float32", None, None),
    ],
)
def test_differences(got, wanted, dtype, largest, fault):
    got, wanted = np.array(got, dtype), np.array(wanted, dtype)
    for found in (difference(got, wanted), difference([wanted, got], [wanted, wanted])):
        assert found.largest == (largest and pytest.approx(largest, rel=0.05))
        assert fault in found.fault if fault else found.fault is None


@pytest.mark.parametrize("fill", [-100, -1e4, -1e9, np.finfo(np.float32).min])
def test_a_fill_in_every_row_and_column_hides_nothing(fill):
    logits = RNG.uniform(-1, 1, (20, 20)).astype(np.float32)
    masked = np.where(np.roll(np.eye(20, dtype=bool), 1, 0), np.float32(fill), logits)
    assert difference(masked + np.float32(0.01) * (masked > fill), masked).fault
    assert not difference(masked * np.float32(1 - 1e-6), masked).fault


@pytest.mark.parametrize("channels", ["1,5,400", "1,400,5"])
def test_tiny_scores_beside_boxes_are_not_lost(channels):
    gains = np.array([640, 640, 640, 640, 1e-3], np.float32).reshape((5, 1) if channels.endswith("400") else 5)
    ours, theirs = (model(f"float[{channels}] x", "s = Sigmoid(x)  y = Mul(s, gains)") for _ in range(2))
    theirs.graph.initializer.append(numpy_helper.from_array(gains, "gains"))
    ours.graph.initializer.append(numpy_helper.from_array(gains * (gains > 1), "gains"))
    assert onnxfit.verify(ours, theirs).verdict == "mismatch"


def test_a_level_of_slack_is_for_images_and_not_for_label_maps():
    scaled, constants = "f = Cast<to=1>(x)  s = Mul(f, k)", "float k = {0.7}, int64 n = {99}, int64 m = {100}"
    assert (
        verdict(PHOTO, f"{scaled} y = Cast<to=2>(s)", f"{scaled} r = Round(s) y = Cast<to=2>(r)", constants) == "match"
    )
    labels = scaled + " a = ArgMax<axis=1>(s)  b = Add(a, {})  y = Cast<to=2>(b)"
    assert verdict(PHOTO, labels.format("n"), labels.format("m"), constants) == "mismatch"


@pytest.mark.parametrize("signature", ["float[1,3,200,200] x", "uint8[1,3,200,200] x"])
def test_flips_at_a_rounding_are_counted_and_no_mismatch(signature, tmp_path):
    body = "f = Cast<to=1>(x) n = Softsign(f) c = CumSum(n, axis) t = Sin(c) s = Mul(t, {}) y = Cast<to=6>(s)"
    constants = "float k = {20}, float almost = {20.0002}, int64 axis = {1}"
    paths = [
        saved(model(signature, body.format(k), constants=constants), tmp_path, f"{k}.onnx") for k in ("k", "almost")
    ]
    assert " at a rounding or a tie" in onnxfit_command("verify", *paths).stdout
    report = json.loads(onnxfit_command("verify", *paths, "--format", "json").stdout)
    assert report["verdict"] == "match"
    assert 0 < max(run["comparisons"][0]["flips"] for run in report["runs"]) < 1200


def test_a_few_wrong_values_that_are_at_no_tie_are_a_mismatch():
    body = "p = Pad<mode='{}'>(x, pads)  y = Greater(p, half)".replace("'", '"')
    constants = "int64[4] pads = {0, 0, 0, 1}, float half = {0.5}"
    assert verdict("float[20,2000] x", body.format("edge"), body.format("reflect"), constants) == "mismatch"


def test_an_order_that_hangs_on_ties_is_neither_claimed_nor_blamed():
    ours = "z = Mul(x, zero)  v, y = TopK(z, k)  i = Identity(y)"
    theirs = "z = Mul(x, zero)  v, y = TopK(z, k)  i = Sub(last, y)"
    assert verdict("float[9,50] x", ours, theirs, "float zero = {0}, int64[1] k = {5}, int64 last = {49}") == "unknown"


def test_values_too_small_to_judge_are_no_match():
    assert (
        verdict("float[9] x", "t = Tanh(x) y = Mul(t, k)", "t = Cos(x) y = Mul(t, k)", "float k = {1e-8}") == "unknown"
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "when"),
    [
        ("y = Clip(x, , six)", "y = Identity(x)", "large values"),
        ("a = Abs(x) y = Div(x, a)", "y = Sign(x)", "all zeros"),
        ("m = ReduceMax(x) y = Relu(m)", "y = ReduceMax(x)", "negative values"),
    ],
)
def test_a_static_model_gets_each_kind_of_values(ours, theirs, when):
    models = (model("float[40] x", body, constants="float six = {6}") for body in (ours, theirs))
    assert onnxfit.verify(*models).wrong_when == f"it is fed {when}"


def test_a_setting_that_must_be_positive_does_not_keep_negative_values_from_the_data():
    signature, tail = "float[40] x, float[1] scale", " s = Sqrt(scale) y = Mul(m, s)"
    assert verdict(signature, "a = ReduceMax(x) m = Relu(a)" + tail, "m = ReduceMax(x)" + tail) == "mismatch"


def test_both_values_of_a_flag_are_run():
    assert verdict("float[9] x, bool flag", "n = Neg(x) y = Where(flag, x, n)", "y = Identity(x)") == "mismatch"
    assert verdict("float[9] x, bool flag", "n = Neg(x) y = Where(flag, n, x)", "y = Identity(x)") == "mismatch"


def test_a_missing_output_is_named():
    both = model("float[3] x => float[3] a, float[3] b", "a = Relu(x)  b = Neg(x)")
    (kept, lost) = onnxfit.verify(model("float[3] x", "b = Neg(x)"), both).to_dict()["runs"][0]["comparisons"]
    assert (kept["name"], kept["outcome"], lost["name"], lost["outcome"]) == ("b", "match", "a", "mismatch")


def test_a_model_that_runs_only_without_buffer_reuse_is_no_match():
    body = "a = Neg(x)  b = Concat<axis=0>(a, a)  c = Neg(b)  d = Concat<axis=0>(c, c)  y = Neg(d)"
    honest = model("float[n] x => float[?] y", body)
    lying = model("float[n] x => float[?] y", body, constants="float[n] a, float[n] b, float[n] c, float[n] d")
    verification = onnxfit.verify(lying, honest)
    assert verification.verdict == "mismatch"
    assert "buffer reuse" in verification.runs[0].comparisons[0].difference.fault


def test_a_model_that_is_meant_to_differ_takes_a_tolerance_and_gets_figures(tmp_path):
    weights = RNG.standard_normal((64, 10), np.float32)
    paths = []
    for name, array in (("rounded", np.round(weights * 30) / 30), ("exact", weights)):
        proto = model("float[50,64] x", "logits = MatMul(x, w)")
        proto.graph.initializer.append(numpy_helper.from_array(array, "w"))
        paths.append(saved(proto, tmp_path, f"{name}.onnx"))
    onnxfit_command("verify", *paths, status=1)
    text = onnxfit_command("verify", *paths, "--tolerance", 0.05).stdout
    assert all(figure in text for figure in ("largest error", "RMS error", "cosine 0.9999", "top-1 agreement"))

    x = RNG.standard_normal((50, 64), np.float32)
    got, wanted = x @ (np.round(weights * 30) / 30), x @ weights
    (found,) = onnxfit.verify(*paths, inputs=x, tolerance=0.05).to_dict()["runs"][0]["comparisons"]
    assert found["rms_error"] == pytest.approx(np.sqrt(np.mean((got - wanted) ** 2)), rel=1e-3)
    assert found["top1_agreement"] == np.mean(got.argmax(1) == wanted.argmax(1))
    assert "at most 1" in onnxfit_command("verify", *paths, "--tolerance", 5, status=2).stderr


@pytest.mark.parametrize("options", [("--shape", "1,3,900000,900000"), ("--also", "H=900000,W=900000")])
def test_a_huge_size_is_refused_before_the_reference_is_loaded(options, tmp_path):
    path = saved(model("float[1,3,H,W] x", "y = Relu(x)"), tmp_path)
    unloadable = saved(model("float[1,3,H,W] x", "y = nowhere.Unheard(x)"), tmp_path, "other.onnx")
    assert "too large to verify" in onnxfit_command("verify", path, unloadable, *options, status=2).stderr
