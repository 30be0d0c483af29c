"""`verify` on two ONNX models: the sizes and values that it chooses, and its command."""

import numpy as np
import pytest

import onnxfit
from onnxfit.assumptions import Assumption, Cause, input_dims, store_assumptions
from onnxfit.verifying.values import like_example
from shapeinf import infer
from shapeinf.dims.logic import at_most, differ
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model
from tests.support.networks import pyramid

IMAGE = "float[N,2,H,W] x"
RELU = model(IMAGE, "y = Relu(x)")


def negated_at(height):
    body = """
        height = Shape <start=2, end=3> (x)  is_rare = Equal(height, rare)  [first] r = Relu(x)
        y = If <then_branch = a () => (float[] n) { n = Neg(r) }, else_branch = b () => (float[] s) { s = Abs(r) }> (is_rare)
    """
    return model(IMAGE, body, constants=f"int64[1] rare = {{{height}}}")


def heights(verification):
    return {run.inputs["x"][2] for run in verification.runs}


def test_each_kind_of_size_is_run():
    pool = model(IMAGE, "y = MaxPool <kernel_shape=[8,8], strides=[8,8]> (x)")
    batch, _, height, width = np.array([run.inputs["x"] for run in onnxfit.verify(pool, pool).runs]).T
    assert set(batch) == {1, 3, 9}
    assert set(np.sign(height - width)) == {-1, 0, 1}
    assert {0, 1, 7} <= set(height % 8) & set(width % 8)
    assert height.min() <= 224 / 2 and height.max() >= 224 * 2


def test_both_sides_of_an_if_are_run():
    assert onnxfit.verify(negated_at(77), RELU).wrong_when == "H == 77"


def test_both_sides_of_an_assumption_are_run_and_a_declared_range_is_kept():
    assuming = model(IMAGE, "y = Relu(x)")
    dims = input_dims(infer(assuming))
    height = dims["x", 2]
    store_assumptions(assuming, [Assumption(differ(height, 77)), Assumption(at_most(height, 300), Cause.RANGE)], dims)
    verification = onnxfit.verify(assuming, negated_at(77))
    assert verification.wrong_when == "H == 77"
    assert max(heights(verification)) == 300


def test_what_exceeds_the_memory_budget_is_not_run_and_not_claimed():
    verification = onnxfit.verify(RELU, RELU, memory=2**20)
    assert verification.verdict == "partial"
    assert max(np.prod(run.inputs["x"]) for run in verification.runs) * 4 * 2 <= 2**20
    assert "the memory limit is" in verification.omissions[0].why


def test_an_output_that_is_empty_at_a_small_size_is_verified_by_the_others():
    constants = "int64[1] start = {100}, int64[1] end = {200}, int64[1] axis = {2}"
    cropped = model(IMAGE, "r = Relu(x)  y = Slice(x, start, end, axis)", constants=constants)
    cropped.graph.output.add(name="r")
    verification = onnxfit.verify(cropped, cropped)
    assert verification.verdict == "match"
    assert "output y at a small size" in [omission.what for omission in verification.skipped]


def test_models_pair_by_position_and_the_first_difference_is_named():
    ours = model(IMAGE, "a = Relu(x)  [wrong] b = Sin(a)  y = Neg(b)")
    theirs = model("float[N,2,H,W] image => float[] out", "a = Relu(image)  b = Cos(a)  out = Neg(b)")
    assert onnxfit.verify(ours, theirs).parting.node == "wrong (Sin)"


def test_the_first_difference_is_named_when_only_zeros_agree():
    ours, theirs = (model(IMAGE, f"a = Relu(x)  [step] b = {op}(a)  y = Neg(b)") for op in ("Sin", "Tanh"))
    assert onnxfit.verify(ours, theirs).parting.node == "step (Sin)"


def test_the_command(tmp_path):
    ours, theirs = saved(negated_at(77), tmp_path), saved(RELU, tmp_path, "reference.onnx")
    assert "wrong when H == 77\n" in onnxfit_command("verify", ours, theirs, status=1).stdout
    np.savez(tmp_path / "own.npz", x=np.random.default_rng(0).random((1, 2, 9, 8)))
    options = ("--inputs", tmp_path / "own.npz", "--also", "H=5,W=6", "--dim", "H=1..50")
    text = onnxfit_command("verify", ours, theirs, *options).stdout
    assert "[1, 2, 9, 8]" in text and "[1, 2, 5, 6]" in text and text.splitlines()[-1].startswith("match")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--dim", "depth=3"), "no input dim 'depth'"),
        (("--also", "depth=3"), "no input dim 'depth'"),
        (("--also", "H=3..9"), "not a range"),
        (("--also", "H=3", "--dim", "H=4"), "is pinned"),
        (("--shape", "1,5,8,8"), "5"),
    ],
)
def test_a_wrong_request_is_an_error(options, message, tmp_path):
    path = saved(RELU, tmp_path)
    assert message in onnxfit_command("verify", path, path, *options, status=2).stderr


def test_a_reference_of_another_kind_is_refused():
    with pytest.raises(onnxfit.SizeError, match="the model takes image, but the reference takes a, b"):
        onnxfit.verify(pyramid(), model("float[2] a, float[2] b", "y = Add(a, b)"))
    with pytest.raises(ValueError, match="the reference cannot be used as a reference: onnxruntime cannot load"):
        onnxfit.verify(RELU, model(IMAGE, "y = nowhere.Unheard(x)"))
    with pytest.raises(TypeError, match="not int"):
        onnxfit.verify(RELU, 3)


@pytest.mark.parametrize("seed", range(20))
def test_grown_inputs_keep_their_type_and_range_and_their_samples_differ(seed):
    rng = np.random.default_rng(seed)
    dtype, length = rng.choice(["float32", "float16", "int64"]), rng.integers(12, 50)
    example = np.repeat(rng.uniform(1, 100, (1, length, 3)), rng.integers(1, 3), 0).astype(dtype)
    noise = np.zeros((rng.integers(3, 6), rng.choice([length, length + 7]), 3), dtype)
    grown = like_example("x", example, noise, 0, seed)
    assert (grown.shape, grown.dtype) == (noise.shape, noise.dtype)
    assert grown.min() > 0 and grown.max() <= example.max()
    assert len(np.unique(grown, axis=0)) == len(grown)
