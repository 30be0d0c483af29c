"""Sizes that pass through float16, against runs with float16's rounding."""

import numpy as np
import pytest

import onnxfit
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.running.sessions import Session
from tests.support.expressions import evaluate
from tests.support.graphs import model
from tests.support.verdicts import accepts

STEPS = {
    "whole": "v = Identity(h)",
    "halved": "a = Div(h, two) b = Floor(a) v = Mul(b, two)",
    "scaled": "a = Mul(h, part) v = Ceil(a)",
    "thirds": "a = Div(h, three) b = Round(a) v = Mul(b, three)",
    "squared": "a = Mul(h, h) v = Sqrt(a)",
    "capped": "v = Min(h, cap)",
    "summed": "v = Sum(h, part, part)",
    "multiplied": "a = Concat<axis=0>(h, part) v = ReduceProd(a)",
    "chosen": "a = Greater(h, cap) b = Cast<to=10>(a) v = Add(h, b)",
}
USES = {
    "Reshape": "y = Reshape(x, m)",
    "Slice": "y = Slice(x, start, m)",
    "Resize": 'y = Resize(x, "", "", m)',
    "Range": "e = Squeeze(m) r = Range(zero, e, one) y = Gather(x, r)",
}
EDGES = [1024, 2048, 4096, 8192, 32768, 65504, 65520]


def through_half(step, use):
    numbers = {"two": 2, "three": 3, "part": 0.7, "cap": 512}
    constants = [
        f"float16[1] {name} = {{{np.float16(number).view(np.uint16)}}}" for name, number in numbers.items()
    ] + ["int64[1] start = {0}, int64 zero = {0}, int64 one = {1}"]
    body = f"s = Shape(x) h = Cast<to=10>(s) {STEPS[step]} m = Cast<to=7>(v) {USES[use]}"
    return model("float[n] x", body, constants=", ".join(constants))


@pytest.mark.parametrize(
    ("step", "use"),
    [
        *((step, "Slice") for step in STEPS),
        *((step, use) for step in list(STEPS)[:3] for use in USES if use != "Slice"),
    ],
)
def test_conditions_and_shapes_are_those_of_a_run(step, use):
    proto = through_half(step, use)
    report, runner = onnxfit.check(proto).to_dict(), Session(ModelFile(proto))
    assert report["verdict"] in ("ok", "conditional")
    spread = np.exp(np.random.default_rng(0).uniform(0, np.log(65520), 100)).astype(int).tolist()
    for n in [*spread, *(edge + offset for edge in EDGES for offset in range(-4, 5))]:
        is_accepted = accepts(report, n=n)
        assert is_accepted or not all(evaluate(rule, {"n": n}) for rule in report["summary"])
        try:
            (got,) = runner.run({"x": np.ones(n, np.float32)})["y"].shape
        except RefusedError:
            assert not is_accepted, n
        else:
            # Slice and Range take the integer that the CPU makes of infinity, and give nothing.
            assert got == (evaluate(*report["outputs"]["y"], {"n": n}, report["definitions"]) if is_accepted else 0), n


@pytest.mark.parametrize(
    ("step", "use", "summary"),
    [
        ("whole", "Reshape", ["n <= 2048"]),
        ("halved", "Reshape", ["n % 2 == 0 and n <= 4096"]),
        ("whole", "Slice", ["n <= 65519"]),
        ("squared", "Slice", ["n <= 255"]),
        ("capped", "Slice", []),
    ],
)
def test_the_summary_ends_where_float16_does(step, use, summary):
    assert onnxfit.check(through_half(step, use)).to_dict()["summary"] == summary


def test_a_range_of_exact_sizes_is_ok():
    proto = through_half("whole", "Reshape")
    assert onnxfit.check(proto, dims={"n": range(1, 2049)}).verdict == "ok"
    assert onnxfit.check(proto, dims={"n": range(1, 2050)}).to_dict()["counterexample"] == {"x": [2049]}


@pytest.mark.parametrize(
    "step", ["Neg(h)", "Abs(h)", "Relu(h)", "Max(h, h)", "Identity(h)", "Transpose(h)", "Floor(h)"]
)
def test_a_lone_float16_node_rounds(step):
    proto = model("float[1] x", f"h = Cast<to=10>(x) r = {step} y = Cast<to=1>(r)")
    assert abs(Session(ModelFile(proto)).run({"x": np.float32([2049])})["y"]) == 2048
