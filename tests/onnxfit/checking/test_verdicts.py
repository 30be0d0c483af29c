"""The verdict and the exit status of `check` and `run` where a model is wrong at some sizes, or cannot be judged."""

import pytest

import onnxfit
from onnxfit.assumptions import Assumption, Cause, input_dims, store_assumptions
from onnxfit.errors import RefusedError
from shapeinf import infer
from shapeinf.dims.logic import at_most
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model

FIRST_TWO = model(
    "float[batch,n] x",
    "a = Gather(x, zero) b = Gather(x, one) y = Concat <axis=0> (a, b)",
    constants="int64[1] zero = {0}, int64[1] one = {1}",
)


def assuming(cause):
    proto = model("float[n] x", "y = Relu(x)")
    dims = input_dims(infer(proto))
    store_assumptions(proto, [Assumption(at_most(100, dims["x", 0]), cause)], dims)
    return proto


PLUGIN = model("float[n] x", "y = my.Op(x)", my=1)
NO_KERNEL = model("bfloat16[n] x", "y = Add(x, x)")


@pytest.mark.parametrize(
    ("proto", "options", "verdict", "status"),
    [
        (FIRST_TWO, "", "frozen", 0),
        (FIRST_TWO, "--dim n=5", "frozen", 0),
        (FIRST_TWO, "--dim batch=1", "error", 1),
        (FIRST_TWO, "--dim batch=2", "ok", 0),
        (FIRST_TWO, "--dim batch=2..2", "ok", 0),
        (FIRST_TWO, "--shape 3,5", "frozen", 1),
        (FIRST_TWO, "--dim batch=2..8", "frozen", 1),
        (FIRST_TWO, "--minShapes x:2x1 --maxShapes x:2x9", "frozen", 0),
        (FIRST_TWO, "--minShapes x:2x1 --maxShapes x:4x9", "frozen", 1),
        (assuming(Cause.TRACING), "", "frozen", 0),
        (assuming(Cause.TRACING), "--dim n=99", "frozen", 1),
        (assuming(Cause.TRACING), "--dim n=99..200", "frozen", 1),
        (assuming(Cause.TRACING), "--dim n=100..200", "ok", 0),
        (assuming(Cause.RANGE), "", "ok", 0),
        (assuming(Cause.RANGE), "--dim n=99", "frozen", 1),
        (PLUGIN, "--dim n=4", "unknown", 0),
        (PLUGIN, "--dim n=1..4", "unknown", 1),
        (NO_KERNEL, "", "unknown", 0),
        (NO_KERNEL, "--dim n=1..4", "unknown", 1),
    ],
)
def test_verdict_and_status(proto, options, verdict, status, tmp_path):
    assert f"\n{verdict}: " in onnxfit_command("check", saved(proto, tmp_path), *options.split(), status=status).stdout


def test_a_range_fails_if_it_fails_in_one_case():
    body = """y = If(wide) <then_branch = a () => (float[?] p) { p, i = TopK(x, eight) },
                            else_branch = b () => (float[?] q) { q, j = TopK(x, four) }>"""
    proto = model("float[n] x, bool wide", body, constants="int64[1] eight = {8}, int64[1] four = {4}")
    assert [onnxfit.check(proto, dims={"n": range(least, 20)}).fails for least in (4, 8)] == [True, False]


def test_run_refuses_a_size_with_wrong_values_and_writes_nothing(tmp_path):
    path, output = saved(FIRST_TWO, tmp_path), tmp_path / "y.npz"
    assert "first 2 samples" in onnxfit_command("run", path, "--dim", "batch=3", "-o", output, status=1).stdout
    assert not output.exists()
    with pytest.raises(RefusedError, match="only where n >= 100"):
        onnxfit.run(assuming(Cause.TRACING), dims={"n": 99})


@pytest.mark.parametrize("cause", [Cause.TRACING, Cause.RANGE])
def test_run_gives_an_open_dim_a_size_with_right_values(cause):
    assert onnxfit.run(assuming(cause)).inputs["x"].size >= 100


def test_a_suggested_profile_keeps_to_the_traced_size(tmp_path):
    path = saved(FIRST_TWO, tmp_path)
    assert onnxfit_command("check", path, "--print-profile").stdout.count("x:2x") == 3
    assert "froze batch" in onnxfit_command("check", path, "--print-profile", "--dim", "batch=2..4", status=1).stderr
