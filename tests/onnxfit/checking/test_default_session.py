"""`check` and `run` against a session with onnxruntime's default options, on files that declare false shapes."""

import random

import numpy as np
import onnx
import pytest

import onnxfit
from onnxfit.errors import RefusedError
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, run, session
from tests.support.verdicts import runs

# `doubled` is declared as long as `first`, whose buffer is free by then.
GROWING = model(
    "float[n] x => float[m] y",
    "first = Sin(x) second = Cos(first) doubled = Concat <axis=0> (second, x) y = Sin(doubled)",
    constants="float[n] doubled",
)
# The input was made dynamic by hand, so onnxruntime folds the Shape to [1, 4].
STALE = model(
    "float[n,4] x => float y",
    """a = Reshape(x, rows) s = Shape(a) count = ReduceProd <keepdims=0> (s) c = Cast <to=1> (count)
    total = ReduceSum <keepdims=0> (x) y = Div(total, c)""",
    constants="int64[2] rows = {-1, 4}, float[1,4] a",
)


def test_a_buffer_that_is_too_short_is_an_error():
    feeds = {"x": np.ones(3, "f")}
    assert runs(session(GROWING), feeds) and not runs(session(GROWING, optimise=True), feeds)
    assert {onnxfit.check(GROWING, dims=dims).verdict for dims in ({"n": 3}, {"n": range(1, 9)}, {})} == {"error"}
    with pytest.raises(RefusedError, match=r"re-use buffer.*declares false shapes"):
        onnxfit.run(GROWING, feeds)


def test_dims_that_share_a_placeholder_fail_where_the_later_tensor_is_longer():
    body = "c = Sin(a) d = ReduceSum(c) e = Sub(b, d) y = Sin(e)"
    proto = model("float[None] a, float[None] b", body)
    for a, b, verdict in ((2, 5, "error"), (5, 2, "ok"), (3, 3, "ok")):
        assert runs(session(proto, optimise=True), {"a": np.ones(a, "f"), "b": np.ones(b, "f")}) == (verdict == "ok")
        assert onnxfit.check(proto, shapes={"a": [a], "b": [b]}).verdict == verdict
    assert onnxfit.check(proto).verdict == "unknown"


def test_both_remedies_give_a_file_that_runs(tmp_path):
    path, written = saved(GROWING, tmp_path), tmp_path / "written.onnx"
    onnxfit_command("check", path, "--dim", "n=1..8", "-o", written, status=1)
    onnxfit_command("lint", path, "--fix")
    for cured in (path, written):
        assert onnxfit.check(cured).verdict == "ok"
        assert run(onnx.load(cured), x=np.ones(3, "f"))[0].shape == (6,)


def test_a_folded_shape_is_not_ok_and_gives_no_values():
    assert run(STALE, x=np.ones((3, 4), "f"))[0] == 3  # the mean of ones
    assert [onnxfit.check(STALE, dims={"n": n}).verdict for n in (1, 3)] == ["ok", "unknown"]
    with pytest.raises(RefusedError, match=r"folds the shape of 'a' to \[1, 4\]"):
        onnxfit.run(STALE, dims={"n": 3})


def test_two_inputs_with_one_name_may_differ():
    proto = model("float[n] a, float[n] b", "c = Sin(a) d = ReduceSum(c) e = Add(b, d) y = Sin(e)")
    shapes = {"a": [2], "b": [5]}
    assert onnxfit.check(proto, shapes=shapes).verdict == onnxfit.run(proto, shapes=shapes).verdict == "ok"


def falsely_declared(seed):
    """Vectors of several lengths, some of which are declared as long as the input."""
    rng, lengths, lines = random.Random(seed), {"x": 1}, []
    for name in (f"t{step}" for step in range(rng.randint(4, 10))):
        first, second = rng.choice(list(lengths)[-3:]), rng.choice(list(lengths))
        if rng.random() < 0.3:
            lines.append(f"{name} = Concat <axis=0> ({first}, {second})")
            lengths[name] = lengths[first] + lengths[second]
            continue
        binary = [f"Sub({first}, {second})"] * 2 if lengths[first] == lengths[second] else []
        lines.append(f"{name} = {rng.choice([f'Sin({first})', f'Tanh({first})', f'Softmax({first})', *binary])}")
        lengths[name] = lengths[first]
    ends = [name for name in lengths if not any(name in line.partition("=")[2] for line in lines)]
    declared = ", ".join(f"float[n] {name}" for name in list(lengths)[1:] if rng.random() < 0.6)
    return model("float[n] x", f"{' '.join(lines)} y = Concat <axis=0> ({', '.join(ends)})", constants=declared)


def test_ok_and_error_are_true_of_generated_graphs():
    outcomes = {"ok": set(), "error": set(), "unknown": set()}
    for proto in map(falsely_declared, range(150)):
        verdict = onnxfit.check(proto, dims={"n": 3}).verdict
        outcomes[verdict].add(runs(session(proto, optimise=True), {"x": np.ones(3, "f")}))
    assert (outcomes["ok"], outcomes["error"]) == ({True}, {False})
