"""Constants that tracing left behind. PyTorch or numpy shows that each flagged model is wrong, and its twin right."""

import json
import random

import numpy as np
import pytest

import onnxfit
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import held_constants, silent_constants
from onnxfit.analysis.request import SizeRequest
from onnxfit.files import read_model
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, run
from tests.support.lint import findings

DECLARED_IMAGES = "float[N,4,H,W] x => float[N,4,out_h,out_w] y"


def analysed(proto):
    return Analysis(read_model(proto), SizeRequest())


def frozen(proto):
    return [(constant.dim.name, constant.value) for constant in silent_constants(analysed(proto))]


def integers(**vectors):
    return ", ".join(f"int64[{len(values)}] {name} = {{{str(values)[1:-1]}}}" for name, values in vectors.items())


def reshaped(signature, target, rest="y = Softmax <axis=0> (r)", **vectors):
    """A Reshape to `target`, in which "N" stands for the first dim as a symbolic trace reads it."""
    body = "n = Shape <end=1> (x) t = Concat <axis=0> (n, s)" if target[0] == "N" else "t = Identity(s)"
    written = [size for size in target if size != "N"]
    return model(signature, f"{body} r = Reshape(x, t) {rest}", constants=integers(s=written, **vectors))


def window_merge(batch):
    body = """
        windows = Reshape(x, split)  merged = Reshape(windows, merge)  moved = Transpose <perm=[0,2,1,3]> (merged)
        shape = Shape(x)  y = Reshape(moved, shape)"""
    constants = integers(split=[-1, 4, 3], merge=[batch, 4, 4, -1])
    return model("float[N,16,3] x => float[N,16,3] y", body, constants=constants)


def pyramid(*windows):
    pools = [f"p{n} = AveragePool <kernel_shape={size}, strides={size}> (x)" for n, size in enumerate(windows)]
    return model("float[N,4,H,W] x", " ".join(pools))


def strided(step):
    body = f"""
        n = Shape <end=1> (x)  t = Shape <start=1> (x)  count = Squeeze(n)  rows = Range(zero, count, one)
        starts = Mul(rows, {step})  flat = Reshape(x, all)  y = Gather(flat, starts)"""
    constants = f"int64 zero = {{0}}, int64 one = {{1}}, {integers(all=[-1], traced=[5])}"
    return model("float[N,T] x => float[N] y", body, constants=constants)


def deformable(*sides):
    body = """
        half = MaxPool <kernel_shape=[2,2], strides=[2,2]> (x)  grids = Div(offsets, sides)
        a, b = Split <axis=2, num_outputs=2> (grids)  p = GridSample(x, a)  q = GridSample(half, b)  y = Add(p, q)"""
    constants = f"float[2,2] sides = {{{str(sides)[1:-1]}}}"
    return model("float[1,1,H,W] x, float[1,5,2,2] offsets", body, constants=constants)


def resized(signature):
    body = "small = Resize <axes=[2,3]> (x, , , s) y = Resize (small, , twice)"
    return model(signature, body, constants=f"{integers(s=[8, 12])}, float[4] twice = {{1, 1, 2, 2}}")


CASES = {
    "window merge": (window_merge(1), [("N", 1)]),
    "window merge traced with two samples": (window_merge(2), [("N", 2)]),
    "batch behind the tokens": (reshaped("float[batch,5,6] x", [1, 5, -1]), [("batch", 1)]),
    "samples that attend to each other": (
        reshaped("float[N,5,6] x", [1, -1, 6], "a = Softmax <axis=1> (r) o = Shape(x) y = Reshape(a, o)"),
        [("N", 1)],
    ),
    "packed tokens": (reshaped("float[N,5,6] x", [1, -1, 6], "a = Softmax(r) o = Shape(x) y = Reshape(a, o)"), []),
    "a round trip": (reshaped("float[N,6] x", [2, -1], "a = Relu(r) o = Shape(x) y = Reshape(a, o)"), []),
    "a traced side": (reshaped("float[N,4,H,W] x", ["N", 4, 16, -1]), [("H", 16)]),
    "traced tokens": (reshaped("float[N,T,6] x", ["N", 10, -1]), [("T", 10)]),
    "two halves": (reshaped("float[N,T,6] x", ["N", 2, -1, 6]), []),
    "group norm": (reshaped("float[N,4,H,W] x", ["N", 2, -1]), []),
    "a view in place of a transpose": (reshaped("float[N,T,6] x", ["N", 2, -1, 3]), []),
    "a flattened image": (reshaped("float[N,4,H,W] x", [-1, 100]), [("H", 100), ("W", 100)]),
    "a length that passes for the batch": (reshaped("float[N,T,6] x => float[N,9,6] y", [-1, 9, 6]), [("T", 9)]),
    "a pixel shuffle": (reshaped("float[1,4,H,W] x", [-1, 1, 2, 2, 6, 5]), [("H", 6), ("W", 5)]),
    "a pixel unshuffle": (reshaped("float[1,4,H,W] x", [-1, 4, 3, 2, 5, 2]), [("H", 3), ("W", 3)]),
    "windows": (reshaped("float[N,T,6] x", [-1, 9, 6]), []),
    "pixels": (reshaped("float[N,H,W,4] x => float[N,4] y", [-1, 4]), []),
    "sides with names of their own": (resized(DECLARED_IMAGES), [("H", 8), ("W", 12)]),
    "sides with the exporter's names": (resized("float[N,4,H,W] x => float[N,4,Resizey_dim_2,unk__3] y"), []),
    "a constant batch": (
        model("float[N,2] x => float[N,2] y", "m = ReduceMean(x) y = Add(m, z)", constants="float[2,2] z = {0,0,0,0}"),
        [("N", 2)],
    ),
    "a global pool": (model("float[N,4,H,W] x => float[N,4,H,W] y", "y = GlobalAveragePool(x)"), []),
    "bins of 2, 3 and 6": (
        pyramid([30, 30], [20, 20], [10, 10]),
        [(side, size) for size in (30, 20, 10) for side in "HW"],
    ),
    "oblong windows": (pyramid([8, 12], [4, 6]), [("H", 8), ("W", 12), ("H", 4), ("W", 6)]),
    "fixed scales": (pyramid([32, 32], [16, 16], [8, 8]), []),
    "small fixed scales": (pyramid([2, 2], [4, 4], [6, 6]), []),
    "a traced stride": (strided("traced"), [("T", 5)]),
    "a computed stride": (strided("t"), []),
    "the sides of two maps": (deformable(6, 4, 3, 2), [("W", 6), ("H", 4), ("W", 3), ("H", 2)]),
    "other divisors": (deformable(6, 4, 6, 4), []),
}


@pytest.mark.parametrize("name", CASES)
def test_detectors(name):
    proto, expected = CASES[name]
    assert frozen(proto) == expected


def test_a_result_says_where_the_constant_stands():
    (merge,) = silent_constants(analysed(window_merge(1)))
    assert (merge.site.output_name(), merge.operand, merge.index, merge.origin.tensor) == ("merged", 1, 0, "merge")
    assert merge.stands_for == merge.dim.expr
    (held,) = held_constants(analysed(reshaped("float[N,T] x", ["N", 2, 3])))
    assert (held.site.op_type, held.operand, held.index, held.value, held.dim.name) == ("Reshape", 1, 2, 3, "T")


def test_a_dim_that_a_later_node_refuses_is_blamed_on_the_reshape_that_swallowed_it():
    proto = model("float[N,2,3] x, float[6,4] w", "r = Reshape(x, s) y = MatMul(r, w)", constants=integers(s=[1, -1]))
    (held,) = held_constants(analysed(proto))
    assert (held.site.op_type, held.value, held.origin.tensor) == ("MatMul", 1, "s")


@pytest.mark.parametrize("seed", range(40))
def test_a_traced_batch_is_flagged_exactly_where_it_mixes_the_samples(seed):
    choose = random.Random(seed)
    traced, (rows, columns, channels) = choose.choice([1, 2, "N"]), (choose.choice([2, 3, 4, 6]) for _ in range(3))
    rest = "m = Transpose <perm=[0,2,1,3]> (r) o = Shape(x) y = Reshape(m, o)"
    proto = reshaped(f"float[N,{rows * columns},{channels}] x", [traced, rows, columns, -1], rest)
    x = np.random.default_rng(seed).random((4, rows * columns, channels), np.float32)
    right = x.reshape(4, rows, columns, channels).transpose(0, 2, 1, 3).reshape(x.shape)
    assert frozen(proto) == ([] if np.array_equal(run(proto, x=x)[0], right) else [("N", traced)])


def test_a_branch_for_one_size_may_spell_that_size():
    body = """
        n = Shape <end=1> (x)  single = Equal(n, one)
        y = If(single) <then_branch = a () => (float[?,?] p) { p = Reshape(x, s) },
                        else_branch = b () => (float[?,?] q) { q = Flatten(x) }>"""
    assert frozen(model("float[batch,2,3] x", body, constants=integers(one=[1], s=[1, -1]))) == []


def test_check_warns_above_the_verdict_and_in_it(tmp_path):
    path = saved(window_merge(1), tmp_path)
    text = onnxfit_command("check", path).stdout
    verdict = "frozen: it runs at every size, but tracing froze N, so its results can be wrong unless N == 1"
    assert text.index("the 1 comes from the constant 'merge'") < text.index(verdict)
    page = onnxfit_command("check", path, "--format", "html").stdout
    assert page.index("N is declared dynamic") < page.index('<span class="badge frozen">frozen</span>')
    report = json.loads(onnxfit_command("check", path, "--format", "json").stdout)
    assert (report["verdict"], report["frozen"]) == ("frozen", ["N"])
    assert [finding["message"] for finding in findings(window_merge(1), tmp_path)] == [report["findings"][0]["message"]]


@pytest.mark.parametrize(("batch", "names"), [(1, []), (2, ["N"]), (range(1, 9), ["N"])])
def test_only_the_traced_size_is_a_clean_pass(batch, names):
    assert onnxfit.check(window_merge(1), dims={"N": batch}).to_dict()["frozen"] == names


def test_a_value_may_be_pinned_with_its_shape():
    proto = model("int64[N,T] x", "y = Neg(x)")
    assert onnxfit.check(proto, shapes={"x": [1, 3]}, values={"x": [1, 2, 3]}).verdict == "ok"


def test_rewriting_the_declarations_is_neither_advised_nor_offered(tmp_path):
    proto, _ = CASES["a length that passes for the batch"]
    text = onnxfit_command("check", saved(proto, tmp_path)).stdout
    assert "false-declared-shape" in text
    assert "check -o" not in text
    declared = [f for f in findings(proto, tmp_path) if f["rule"] == "false-declared-shape"]
    assert declared
    assert not any(finding["fix"] for finding in declared)
