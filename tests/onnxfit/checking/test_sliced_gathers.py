"""A Gather by a Range, against a default session of onnxruntime, which turns the two into a Slice."""

import random

import numpy as np
import onnx
import pytest

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, operators, run, session

CONSTANTS = "int64 zero = {0}, int64 one = {1}, int64 back = {-1}, int64[1] unit = {1}, bool yes = {1}"
BOUNDS = "s = Shape(x)  n = Gather(s, zero)  last = Sub(n, one)"
REVERSED = "r = Range(last, back, back)"
BRANCHES = "<then_branch = a () => (float[?] p) {p = Gather(x, r)}, else_branch = b () => (float[?] q) {q = Neg(x)}>"
PICK = '<domain: "mine", opset_import: ["": 19]> Pick (data, at) => (picked) { picked = Gather(data, at) }'


def gathering(body, signature="float[N] x => float[?] y", constants="", **keywords):
    return model(signature, f"{BOUNDS}  {body}", constants=CONSTANTS + constants, **keywords)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def goes_wrong(proto, x):
    return not np.array_equal(run(proto, x=x)[0], session(proto).run(None, {"x": x})[0])


def severities(proto, **sizes):
    findings = onnxfit.check(proto, **sizes).to_dict()["findings"]
    return [finding["severity"] for finding in findings if finding["rule"] == "sliced-gather"]


FLIPPED = gathering(f"{REVERSED}  y = Gather(x, r)")
WRONG = {
    "reversed": FLIPPED,
    "the last elements": gathering("m = Neg(n)  r = Range(m, zero, one)  y = Gather(x, r)"),
    "wrapping around": gathering("r = Range(back, n, one)  y = Gather(x, r)"),
    "past nodes that do nothing": gathering(
        f"{REVERSED}  a = Identity(r)  b = Cast<to=7>(a)  c = Add(zero, b)  d = Expand(c, unit)  y = Gather(x, d)"
    ),
    "equal gathers": gathering(f"{REVERSED}  a = Gather(x, r)  b = Gather(x, r)  y = Add(a, b)"),
    "in a function": gathering(f"{REVERSED}  y = mine.Pick(x, r)", functions=PICK, mine=1),
    "in a constant branch": gathering(f"{REVERSED}  y = If(yes) {BRANCHES}"),
    "a fixed axis beside a dynamic one": gathering(f"{REVERSED}  y = Gather(x, r)", "float[4,N] x => float[?,N] y"),
}
RIGHT = {
    "rising": gathering("r = Range(zero, n, one)  y = Gather(x, r)"),
    "falling to 0": gathering("r = Range(last, zero, back)  y = Gather(x, r)"),
    "negative throughout": gathering("m = Sub(back, n)  r = Range(back, m, back)  y = Gather(x, r)"),
    "constant": gathering(f"{REVERSED}  y = Gather(x, r)", "float[4] x => float[?] y"),
    "read twice": gathering(f"{REVERSED}  a = Gather(x, r)  y = Gather(a, r)"),
    "narrowed": gathering(f"{REVERSED}  c = Cast<to=6>(r)  y = Gather(x, c)"),
    "in another graph": gathering(f"{REVERSED}  long = Greater(n, one)  y = If(long) {BRANCHES}"),
}


def example(proto):
    return counting(*[4] * len(proto.graph.input[0].type.tensor_type.shape.dim))


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_slice_is_an_error_that_a_written_model_does_not_have(name):
    source, x = WRONG[name], example(WRONG[name])
    assert goes_wrong(source, x) and severities(source) == ["error"]
    report, at_size = onnxfit.check(source), onnxfit.check(source, shapes={"x": x.shape})
    assert (report.verdict, report.fails, at_size.verdict, at_size.fails) == ("unknown", False, "unknown", True)
    for edit in (onnxfit.convert, onnxfit.simplify):
        result = edit(source).model
        np.testing.assert_array_equal(run(result, x=x)[0], session(source).run(None, {"x": x})[0], strict=True)
        assert onnxfit.check(result).verdict == "ok"


@pytest.mark.parametrize("name", RIGHT)
def test_other_gathers_are_left_alone(name):
    source = RIGHT[name]
    assert not goes_wrong(source, example(source)) and severities(source) == []
    assert onnxfit.convert(source).changes == []


@pytest.mark.parametrize("seed", range(4))
def test_any_bounds_are_judged_as_onnxruntime_runs_them(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(15):
        numbers = [rng.choice(choices) for choices in [(-1, 0, 1), range(-4, 4)] * 2 + [(-3, -2, -1, 1, 2, 3)]]
        constants = "".join(f", int64 k{place} = {{{number}}}" for place, number in enumerate(numbers))
        body = "p = Mul(n, k0)  a = Add(p, k1)  q = Mul(n, k2)  b = Add(q, k3)  r = Range(a, b, k4)  y = Gather(x, r)"
        source = gathering(body, constants=constants)
        for length in (1, 2, 5):
            indices = range(numbers[0] * length + numbers[1], numbers[2] * length + numbers[3], numbers[4])
            if all(-length <= index < length for index in indices):
                outcomes.add(is_wrong := goes_wrong(source, counting(length)))
                assert severities(source, dims={"N": length}) == ["error"] * is_wrong, (numbers, length)
                assert not is_wrong or severities(source), numbers
    assert outcomes == {True, False}


def test_a_size_that_was_left_open_makes_the_verdict_unknown():
    source = gathering("m = Sub(n, three)  r = Range(zero, m, one)  y = Gather(x, r)", constants=", int64 three = {3}")
    assert goes_wrong(source, counting(2)) and onnxfit.check(source).verdict == "unknown"
    assert onnxfit.check(source, dims={"N": range(3, 100)}).verdict == "ok"


@pytest.mark.parametrize(("bounds", "found"), [("top, back, back", ["warning"]), ("zero, top, one", [])])
def test_a_bound_from_data_is_taken_for_a_position(bounds, found):
    source = gathering(f"top = ArgMax<keepdims=0>(x)  r = Range({bounds})  y = Gather(x, r)")
    assert severities(source) == found and goes_wrong(source, counting(4)) == bool(found)


def test_run_refuses_and_lint_fixes(tmp_path):
    path = saved(FLIPPED, tmp_path)
    assert "turn a Gather into a wrong Slice" in onnxfit_command("check", path, "--dim", "N=3", status=1).stdout
    assert "sliced-gather" in onnxfit_command("run", path, status=1).output
    onnxfit_command("lint", path, "--select", "sliced-gather", "--fix")
    assert run(onnx.load(path), x=counting(3))[0].tolist() == [2, 1, 0]


def test_verify_compares_the_result_with_what_the_source_means(tmp_path):
    onnxfit_command("convert", saved(FLIPPED, tmp_path), "-o", tmp_path / "out.onnx", "--verify")
    assert operators(onnx.load(tmp_path / "out.onnx"))[-3:] == ["Range", "Sub", "Gather"]
