"""Indices that the sizes decide, at any length, against onnxruntime."""

import random

import numpy as np
import pytest
from onnx import numpy_helper

import onnxfit
from tests.support.graphs import model, ones, session
from tests.support.verdicts import accepts, runs

CONSTANTS = (
    "int64 zero = {0}, int64 one = {1}, int64 minus = {-1}, int64 two = {2}, int64 ten = {10}, "
    "int64[1] first = {0}, int64[1] second = {1}, int64[1] flat = {-1}"
)
RAMP = "s = Shape(x) n = Squeeze(s) r = Range(zero, n, one)"
LONG = 300  # past the size up to which values are followed one by one


def lookup(body, rows=8, signature="float[N] x", constants=""):
    table = f"size = Constant<value_ints = [{rows}]>() table = ConstantOfShape(size)"
    return model(
        signature, f"{body} {table} y = Gather(table, i)", constants=", ".join(filter(None, [CONSTANTS, constants]))
    )


def conditions(proto, **options):
    report = onnxfit.check(proto, **options).to_dict()
    return report["verdict"], [condition["expression"] for condition in report["conditions"]]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("l = Sub(n, one) d = Range(l, minus, minus) i = Abs(d)", ["N <= 8"]),
        ("i = Neg(r)", ["N <= 9"]),
        ("i = Sub(n, r)", ["N <= 7"]),
        ("i = Mod(r, ten)", ["N <= 8"]),
        ("i = Mod(r, two)", []),
        ("i = Min(r, two)", []),
        ("i = Min(r, ten)", ["N <= 8"]),
        ("i = Clip(r, one, two)", []),
        ("i = Div(r, two)", ["N <= 16"]),
        ("c = Less(r, two) i = Where(c, r, zero)", []),
        ("c = Equal(r, ten) i = Where(c, ten, zero)", ["N <= 10"]),
        ("c = Equal(r, zero) d = Not(c) m = Cast<to = 7>(d) i = Mul(m, ten)", ["N == 1"]),
        ("a = Unsqueeze(r, second) b = Sub(a, r) i = Abs(b)", ["N <= 8"]),
        ("a = Unsqueeze(r, second) b = Add(a, r) c = Reshape(b, flat) i = Add(c, one)", ["N <= 4"]),
        ("k = Constant<value_ints = [0, 5, 1]>() a = Unsqueeze(r, second) i = Add(a, k)", ["N <= 3"]),
        ("k = Constant<value_ints = [0, 5, 1]>() i = Concat<axis = 0>(k, r)", ["N <= 8"]),
        ("f = Cast<to = 1>(r) h = Constant<value_float = 0.3>() g = Mul(f, h) i = Cast<to = 7>(g)", ["N <= 27"]),
    ],
)
def test_the_condition_is_exact(body, expected):
    proto = lookup(f"{RAMP} {body}")
    assert conditions(proto) == ("conditional" if expected else "ok", expected)
    report, runner = onnxfit.check(proto).to_dict(), session(proto)
    for length in [*range(1, 30), LONG]:
        assert accepts(report, N=length) == runs(runner, ones(proto, {"x": [length]}))
        assert (onnxfit.check(proto, dims={"N": length}).verdict == "ok") == accepts(report, N=length)


def test_relative_position_buckets_are_proved():
    body = """
        a = Unsqueeze(r, second) d = Sub(a, r) far = Abs(d) near = Less(far, two)
        f = Cast<to = 1>(far) k = Constant<value_float = 2.0>() q = Div(f, k) l = Log(q) w = Cast<to = 7>(l)
        b = Add(w, two) top = Constant<value_int = 7>() c = Min(b, top) i = Where(near, far, c)
    """
    assert conditions(lookup(f"{RAMP} {body}")) == ("ok", [])


def test_indices_that_cannot_be_followed_make_the_verdict_unknown():
    proto = lookup(f"{RAMP} f = Cast<to = 1>(r) e = Sinh(f) i = Cast<to = 7>(e)")
    report = onnxfit.check(proto).to_dict()
    assert report["verdict"] == "unknown"
    assert "could not be inferred" in report["findings"][0]["message"]


def test_indices_from_the_data_are_left_to_it():
    report = onnxfit.check(lookup("i = Cast<to = 7>(x)")).to_dict()
    assert report["verdict"] == "ok"
    assert [finding["rule"] for finding in report["findings"]] == ["data-dependent"]


def test_positions_that_topk_picks_lie_on_its_axis():
    proto = model("float[N] x", "v, i = TopK(x, second) y = Gather(x, i)", constants=CONSTANTS)
    assert onnxfit.check(proto).to_dict()["findings"] == []


def test_a_large_stored_index_is_read():
    for greatest, verdict in [(7, "ok"), (8, "error")]:
        proto = lookup("i = Identity(stored)")
        stored = np.random.default_rng(0).integers(0, greatest + 1, 70_000)
        proto.graph.initializer.append(numpy_helper.from_array(stored, "stored"))
        assert onnxfit.check(proto).verdict == verdict


def test_a_large_divisor_must_not_hold_a_zero():
    proto = model("float[N] x", f"{RAMP} d = Sub(r, ten) y = Div(r, d)", constants=CONSTANTS)
    assert conditions(proto) == ("conditional", ["N <= 10"])


@pytest.mark.parametrize(
    ("signature", "body", "limit"),
    [
        ("int64[B,S] mask", "i = CumSum(mask, one)", 7),
        ("int64[B,S] mask", "c = CumSum(mask, one) p = Mul(c, mask) i = Sub(p, one)", 8),
        ("bool[B,S] padding", "k = Not(padding) m = Cast<to = 7>(k) i = CumSum<exclusive = 1>(m, one)", 8),
        ("int64[B,S] ids", "e = Equal(ids, one) k = Not(e) m = Cast<to = 7>(k) c = CumSum(m, one) i = Add(c, one)", 6),
        (
            "int64[B,S] ids",
            "w = Constant<value_ints = [0, 0, 0, 20]>() p = Pad(ids, w, one) e = Equal(p, one) k = Not(e) "
            "m = Cast<to = 7>(k) c = CumSum(m, one) i = Mul(c, m)",
            7,
        ),
    ],
)
def test_positions_counted_from_an_input_are_judged_without_padding(signature, body, limit):
    proto = lookup(body, signature=signature)
    report, name = onnxfit.check(proto).to_dict(), signature.split()[1]
    assert [condition["expression"] for condition in report["conditions"]] == [f"S <= {limit}"]
    (note,) = report["findings"]
    assert note["rule"] == "assumes-no-padding" and f"'{name}'" in note["message"]
    for length in (limit, limit + 1, LONG):
        unpadded = {"mask": np.ones, "padding": np.zeros, "ids": lambda shape: np.full(shape, 5)}[name]([1, length])
        feeds = {name: unpadded.astype(bool if name == "padding" else np.int64)}
        verdict = onnxfit.check(proto, dims={"B": 1, "S": length}).verdict
        assert (verdict == "ok") == runs(session(proto), feeds) == (length <= limit)


@pytest.mark.parametrize(("pad", "counterexample"), [(0, {"ids": [1, 8]}), (1, None)])
def test_a_counterexample_fails_for_an_input_of_ones(pad, counterexample):
    counted = f"p = Constant<value_int = {pad}>() e = Equal(ids, p) k = Not(e) m = Cast<to = 7>(k) i = CumSum(m, one)"
    assert onnxfit.check(lookup(counted, signature="int64[B,S] ids")).to_dict()["counterexample"] == counterexample


def test_a_list_of_lengths_is_no_mask():
    assert conditions(lookup("i = CumSum(lengths, zero)", signature="int64[B] lengths")) == ("ok", [])


def random_indices(seed):
    """A chain of operators on ramps and constants. Each vector has the length N, or one that the chain knows."""
    choices, lines = random.Random(seed), [RAMP]

    def node(operator, *inputs):
        lines.append(f"t{len(lines)} = {operator}({', '.join(inputs)})")
        return f"t{len(lines) - 1}"

    def number(low=-6, high=12):
        return node(f"Constant<value_int = {choices.randint(low, high)}>")

    def numbers(*values):
        return node(f"Constant<value_ints = {list(values)}>")

    def scalar():
        return choices.choice([number, number, lambda: "n"])()

    def table():
        return numbers(*(choices.randint(-3, 9) for _ in range(choices.choice([2, 3, 20]))))

    steps = [
        lambda v: node(choices.choice(["Add", "Sub", "Min", "Max"]), *choices.sample([v, scalar()], 2)),
        lambda v: node("Mul", v, number(-2, 3)),
        lambda v: node(choices.choice(["Div", "Mod", "Mod<fmod = 1>"]), v, number(1, 30)),
        lambda v: node(choices.choice(["Neg", "Abs", "Sign"]), v),
        lambda v: node("Clip", v, number(-20, 0), number(1, 30)),
        lambda v: node("Where", node(choices.choice(["Less", "Equal", "Greater"]), v, scalar()), scalar(), v),
        lambda v: node("Cast<to = 7>", node("Not", node("Equal", v, scalar()))),
        lambda v: node("CumSum", v, "zero"),
        lambda v: node("Concat<axis = 0>", *choices.sample([v, choices.choice([table, lambda: "r"])()], 2)),
        lambda v: node("Slice", v, numbers(choices.randint(-4, 3)), numbers(choices.choice([-1, 5, 999]))),
        lambda v: node("Slice", v, "flat", numbers(-9999), "first", numbers(choices.choice([-1, -2]))),
        lambda v: node("Pad", v, numbers(choices.randint(0, 2), choices.randint(0, 2)), number()),
        lambda v: node("Tile", v, numbers(2)),
        lambda v: node(
            "Reshape", node(choices.choice(["Add", "Sub"]), node("Unsqueeze", v, "second"), table()), "flat"
        ),
        lambda v: node(
            "Reshape", node("Transpose", node("Mul", node("Unsqueeze", v, "second"), numbers(1, 2))), "flat"
        ),
    ]
    vector = "r"
    for _ in range(choices.randint(1, 4)):
        vector = choices.choice(steps)(vector)
    return lookup(" ".join([*lines, f"i = Identity({vector})"]), rows=choices.choice([8, 20, 160]))


@pytest.mark.parametrize("seed", range(50, 110))
def test_no_verdict_on_random_indices_is_wrong(seed):
    proto = random_indices(seed)
    report, runner = onnxfit.check(proto).to_dict(), session(proto)
    for length in [*range(1, 34), 159, 160, 161, LONG]:
        does_run = runs(runner, ones(proto, {"x": [length]}))
        assert accepts(report, N=length) == does_run or (report["verdict"] == "unknown" and not does_run), length
        if length in (9, 161):
            assert onnxfit.check(proto, dims={"N": length}).verdict in ("ok" if does_run else "error", "unknown")


@pytest.mark.parametrize(("rows", "is_doubted"), [(256, False), (255, True)])
def test_a_byte_indexes_a_table_of_256(rows, is_doubted):
    report = onnxfit.check(lookup("i = Cast<to = 7>(x)", rows, "uint8[N] x"))
    assert ("must be in range" in str(report.to_dict())) == is_doubted


@pytest.mark.parametrize(("last", "is_safe"), [("l", True), ("n", False)])
def test_a_clip_is_seen_after_any_arithmetic(last, is_safe):
    steps = " ".join(f"p{k} = Mul(r{k}, n) r{k + 1} = Div(p{k}, ten)" for k in range(12))
    body = f"{RAMP} r0 = Identity(r) {steps} l = Sub(n, one) i = Clip(r12, zero, {last}) y = Gather(x, i)"
    assert (conditions(model("float[N] x", body, constants=CONSTANTS)) == ("ok", [])) == is_safe
