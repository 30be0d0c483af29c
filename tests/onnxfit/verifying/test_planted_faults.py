"""`verify` must find a fault that is planted in a generated network, and pass a twin that only rounds differently."""

import random

import numpy as np
import pytest
from onnx import numpy_helper

import onnxfit
from tests.support.graphs import model, run

WIDTH = 12
# Each layer as it is meant, as another exporter may spell it, and with its faults. X is its input and Y its output.
LAYERS = [
    ("Y = Relu(X)", "Y = Max(X, zero)", ["Y = Identity(X)", "Y = LeakyRelu(X)", "Y = Clip(X, zero, six)"]),
    ("Y = MatMul(X, w)", 'Y = Einsum<equation="bnc,cd->bnd">(X, w)', ["Yt = Transpose(w) Y = MatMul(X, Yt)"]),
    ("Y = Tanh(X)", "Ya = Add(X, X) Yb = Sigmoid(Ya) Yc = Add(Yb, Yb) Y = Sub(Yc, one)", ["Y = Softsign(X)"]),
    (
        "Yn = ReduceL2<axes=[2]>(X) Ye = Add(Yn, tiny) Y = Div(X, Ye)",
        "Yn = ReduceL2<axes=[2]>(X) Ye = Add(Yn, tiny) Yr = Reciprocal(Ye) Y = Mul(X, Yr)",
        ["Yn = ReduceL2<axes=[2]>(X) Y = Div(X, Yn)", "Yn = ReduceL2<axes=[1]>(X) Ye = Add(Yn, tiny) Y = Div(X, Ye)"],
    ),
    ("Y = Mul(X, keep)", "Y = Mul(keep, X)", ["Y = Identity(X)"]),
    ("Y = Add(X, state)", "Yn = Neg(state) Y = Sub(X, Yn)", ["Y = Identity(X)", "Y = Sub(X, state)"]),
    ("Ye = Gather(table, ids) Y = Add(X, Ye)", None, ["Ye = Gather(cut_table, ids) Y = Add(X, Ye)"]),
]
SCORES = "s = Sigmoid(X) boxes = Mul(s, side) scores = Mul(s, {}) y = Concat<axis=2>(boxes, scores)"
LABELS = "best = ArgMax<axis=2>(X) label = Add(best, {}) y = Cast<to={}>(label)"
HEADS = [
    ("y = Identity(X)", ["y = Mul(X, nearly_one)"]),
    (SCORES.format("one"), [SCORES.format("zero"), SCORES.format("nearly_one")]),
    ("y = Where(banned, fill, X)", ["n = Neg(X) y = Where(banned, fill, n)"]),
    *((LABELS.format("first", to), [LABELS.format("second", to)]) for to in (1, 7)),
    ("m = Greater(X, zero) y = Cast<to=2>(m)", ["m = LessOrEqual(X, zero) y = Cast<to=2>(m)"]),
]
INPUTS = f"float[B,N,{WIDTH}] x, int64[B,N] ids, float[B,N] mask, float[{WIDTH}] state"
CONSTANTS = """float zero = {0}, float one = {1}, float six = {6}, float tiny = {1e-6}, float side = {640},
    float nearly_one = {0.97}, float fill = {-1e9}, int64 first = {5000}, int64 second = {5001}, int64[1] last = {2}"""


def network(parts):
    lines = [part.replace("X", f"t{place}").replace("Y", f"t{place + 1}") for place, part in enumerate(parts)]
    proto = model(INPUTS, f"t0 = Identity(x) keep = Unsqueeze(mask, last) {' '.join(lines)}", 17, constants=CONSTANTS)
    rng = np.random.default_rng(0)
    table = rng.standard_normal((300, WIDTH), np.float32)
    arrays = {
        "w": rng.standard_normal((WIDTH, WIDTH), np.float32),
        "table": table,
        "cut_table": table * (np.arange(300) < 290)[:, None],
        "banned": np.arange(WIDTH) % 3 == 1,
    }
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return proto


def visibly_differ(wrong, right):
    """On inputs of the test's own, a hundredth of the values is off by a hundredth."""
    rng = np.random.default_rng(1)
    for scale in (0, 1, 5):
        feeds = {
            "x": rng.standard_normal((4, 50, WIDTH), np.float32) * scale,
            "ids": rng.integers(300, size=(4, 50)),
            "mask": rng.integers(2, size=(4, 50)).astype(np.float32),
            "state": rng.standard_normal(WIDTH, np.float32) * scale,
        }
        (got,), (wanted,) = run(wrong, **feeds), run(right, **feeds)
        is_label = (wanted == wanted.round()).all()
        if (~np.isclose(got, wanted, 0 if is_label else 0.01, 1e-3)).mean() > 0.01:
            return True
    return False


@pytest.mark.parametrize("seed", range(30))
def test_each_planted_fault_is_found_and_the_twin_matches(seed):
    rng = random.Random(seed)
    layers, (head, wrong_heads) = rng.sample(LAYERS, 3), HEADS[seed % len(HEADS)]
    parts = [*(layer[0] for layer in layers), head]
    right, dims = network(parts), {"B": 2, "N": 16} if seed % 2 else {}
    twin = network([*(layer[1] or layer[0] for layer in layers), head])
    assert onnxfit.verify(twin, right, dims=dims).verdict == "match"

    faults = [*(layer[2] for layer in layers), wrong_heads]
    planted = [[*parts[:place], rng.choice(kinds), *parts[place + 1 :]] for place, kinds in enumerate(faults)]
    visible = [wrong for wrong in planted if visibly_differ(network(wrong), right)]
    assert visible
    assert [wrong for wrong in visible if onnxfit.verify(network(wrong), right, dims=dims).verdict != "mismatch"] == []
