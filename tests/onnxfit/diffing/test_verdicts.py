import itertools
import random
from contextlib import suppress

import numpy as np
import pytest
from onnx import numpy_helper

import onnxfit
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.assumptions import Assumption, input_dims, store_assumptions
from onnxfit.files import ModelFile
from shapeinf.dims.logic import at_most
from tests.support.graphs import model, ones, session
from tests.support.networks import pyramid


def relu(inputs="float[N,L] x", output="y", dtype="float"):
    return model(f"{inputs} => {dtype}[?,?] {output}", f"{output} = Relu(x)")


def rows_of(width, inputs="float[N,L] x"):
    constants = f"int64[3] rows = {{0, -1, {width}}}, int64[2] flat = {{0, -1}}"
    return model(f"{inputs} => float[?,?] y", "r = Reshape(x, rows) y = Reshape(r, flat)", constants=constants)


def pair_of(second, body="y = Relu(x) z = Relu(w)", outputs="float[?] y, float[?] z"):
    return model(f"float[A] x, float[{second}] w => {outputs}", body)


def joined(second):
    return pair_of(second, "y = Concat <axis=0> (x, w)", "float[?] y")


def biased(declared="float[1] b", default=True):
    constants = "float[1] b = {1}" if default else ""
    return model(
        ", ".join(filter(None, ["float[N] x", declared])) + " => float[?] y", "y = Add(x, b)", constants=constants
    )


def custom(body="m = com.example.Magic(x) y = Relu(m)", inputs="float[N,L] x"):
    return model(f"{inputs} => float[?,?] y", body, com_example=1)


def steered(wide, narrow):
    branch = "{0} () => (float[?] {0}_y) {{ {0}_r = Reshape(x, {0}) {0}_y = Reshape({0}_r, flat) }}".format
    return model(
        "float[L] x, int64 rate => float[?] y",
        f"test = Equal(rate, high) y = If <then_branch = {branch('wide')}, else_branch = {branch('narrow')}> (test)",
        constants=f"""int64 high = {{16000}}, int64[1] flat = {{-1}},
        int64[2] wide = {{-1, {wide}}}, int64[2] narrow = {{-1, {narrow}}}""",
    )


def found(before="Relu", operands="x"):
    return model("float[N] x => int64[?,?] y", f"r = {before}({operands}) y = NonZero(r)")


def top(k):
    return model("float[N] x, int64[1] k => float[?] y", f"n = {k} y, i = TopK(x, n)")


def counted(number):
    body = f"n = {number} c = Cast <to=7> (n) count = Squeeze(c) y = Range(zero, count, one)"
    return model("float[1,1] x => int64[?] y", body, constants="int64 zero = {0}, int64 one = {1}")


def suppressed(most, scoring="Abs"):
    body = f"s = {scoring}(scores) y = NonMaxSuppression(boxes, s, most)"
    return model(
        "float[1,N,4] boxes, float[1,1,N] scores => int64[?,3] y", body, constants=f"int64[1] most = {{{most}}}"
    )


def flagged(otherwise, test="flag"):
    then, other = "a () => (float[?] p) { p = Relu(x) }", f"b () => (float[?] q) {{ q = {otherwise} }}"
    body = "sum = ReduceSum <keepdims=0> (x) test = Cast <to=9> (sum)"
    body += f" y = If <then_branch = {then}, else_branch = {other}> ({test})"
    return model("float[N] x, bool flag => float[?] y", body, constants="int64[1] two = {2}")


def listed(body):
    return model("seq(float[4]) s => float[?] y", body, constants="int64 first = {0}, int64 third = {2}")


def pieces(axis):
    return model("float[N,L] x => seq(float[?,?]) y", f"y = SplitToSequence <axis={axis}> (x)")


def unranked(body="y = Relu(x)"):
    return model("float[] x => float[] y", body)


def assuming(most):
    proto = relu()
    dims = input_dims(Analysis(ModelFile(proto), SizeRequest()).inference)
    store_assumptions(proto, [Assumption(at_most(dims["x", 1], most))], dims)
    return proto


def resized(body):
    constants = "int64[4] sizes = {1, 3, 8, 8}, int64[2] sides = {8, 8}"
    return model("float[batch,3,4,4] x => float[batch,3,8,8] y", body, constants=constants)


def decoder(body):
    constants = "int64[1] last = {-1}"
    return model("float[past] cache, float[1] x => float[?] y", body, constants=constants)


WHOLE_BATCH, ONE_SAMPLE = "y = Resize <axes=[2,3]> (x, , , sides)", "y = Resize(x, , , sizes)"
CHANGES = {
    "dims are renamed": (rows_of(8), rows_of(8, "float[L,N] x"), "compatible", []),
    "more sizes run": (rows_of(8), rows_of(4), "compatible", ["size-gained"]),
    "fewer sizes run": (rows_of(4), rows_of(8), "breaking", ["size-lost"]),
    "other sizes run": (rows_of(4), rows_of(6), "breaking", ["size-lost", "size-gained"]),
    "a dim is fixed": (relu(), relu("float[1,L] x"), "breaking", ["size-lost"]),
    "a dim is freed": (relu("float[1,16] x"), rows_of(8), "compatible", ["size-gained"]),
    "a dim is freed, but not for the old size": (relu("float[1,12] x"), rows_of(8), "breaking", ["size-lost", "size-gained"]),
    "a rank changes": (relu(), model("float[N] x => float[?] y", "y = Relu(x)"), "breaking", ["size-lost", "size-gained"]),
    "a rank is declared": (unranked(), relu(), "breaking", ["size-lost"]),
    "a rank is no longer declared": (relu(), unranked(), "compatible", ["size-gained"]),
    "no rank, the same graph": (unranked(), unranked(), "compatible", []),
    "no rank, another graph": (unranked(), unranked("y = Transpose(x)"), "unknown", ["unchecked", "unproved"]),
    "an input is renamed": (pair_of("B"), model("float[A] x, float[B] v => float[?] y, float[?] z", "y = Relu(x) z = Relu(v)"), "breaking", ["input-renamed"]),
    "an input is gone": (relu("float[N,L] x, float[1] w"), relu(), "breaking", ["input-gone"]),
    "an input is added": (relu(), relu("float[N,L] x, float[1] w"), "breaking", ["input-required"]),
    "an optional input is added": (relu(), relu("float[N,L] x, optional(float[1]) w"), "compatible", ["input-added"]),
    "an optional input is gone": (relu("float[N,L] x, optional(float[1]) w"), relu(), "breaking", ["input-gone"]),
    "types change": (relu(), relu("double[N,L] x", dtype="double"), "breaking", ["input-retyped", "output-retyped"]),
    "a default is added": (biased(default=False), biased(), "compatible", ["input-optional"]),
    "a default is gone": (biased(), biased(default=False), "breaking", ["input-required"]),
    "a default can no longer be fed": (biased(), biased(""), "breaking", ["input-gone"]),
    "a default takes fewer shapes": (biased("float[B] b"), biased(), "breaking", ["input-narrowed"]),
    "an output is renamed": (relu(), relu(output="z"), "breaking", ["output-renamed"]),
    "outputs are reordered": (pair_of("B"), pair_of("B", outputs="float[?] z, float[?] y"), "compatible", ["outputs-moved"]),
    "an output is added": (pair_of("B", outputs="float[?] y"), pair_of("B"), "compatible", ["output-added"]),
    "an output is transposed": (relu(), model("float[N,L] x => float[?,?] y", "y = Transpose(x)"), "breaking", ["output-shape"]),
    "a transposed square": (relu("float[N,N] x"), model("float[N,N] x => float[?,?] y", "y = Transpose(x)"), "compatible", []),
    "a shared name that nothing relies on": (joined("B"), joined("A"), "compatible", []),
    "a shared name that lends a buffer": (
        pair_of("B"),
        pair_of("A", "a = Neg(x) y = Abs(a) b = Neg(w) c = Abs(b) d = Neg(c) z = Abs(d)"),
        "unknown",
        ["unchecked"],
    ),
    "a shared name that a node relies on": (pair_of("B"), pair_of("A", "y = Relu(x) z = Add(x, w)"), "breaking", ["size-lost", "output-shape"]),
    "a name is no longer shared": (joined("A"), joined("B"), "compatible", []),
    "the same cases": (steered(8, 4), steered(8, 4), "compatible", []),
    "one case takes more": (steered(8, 4), steered(8, 2), "compatible", ["size-gained"]),
    "one case takes less": (steered(8, 4), steered(8, 8), "breaking", ["size-lost"]),
    "data decides both lengths": (found(), found("Abs"), "compatible", []),
    "data decides one length": (found(), model("float[N] x => int64[?,?] y", "c = Cast <to=7> (x) y = Flatten <axis=0> (c)"), "unknown", ["unproved"]),
    "a value decides both lengths": (top("Identity(k)"), top("Identity(k)"), "compatible", []),
    "a value decides another length": (top("Identity(k)"), top("Add(k, k)"), "breaking", ["output-shape", "unchecked"]),
    "a flag decides another length": (flagged("Neg(x)"), flagged("Concat <axis=0> (x, x)"), "breaking", ["output-shape"]),
    "a flag decides other lengths": (flagged("Concat <axis=0> (x, x, x)"), flagged("Tile(x, two)"), "breaking", ["output-shape"]),
    "data picks a branch that changed": (flagged("Concat <axis=0> (x, x, x)", "test"), flagged("Tile(x, two)", "test"), "unknown", ["unproved"]),
    "data picks a branch that did not": (flagged("Tile(x, two)", "test"), flagged("Tile(x, two)", "test"), "compatible", []),
    "data decides among more elements": (found(), found("Concat <axis=0>", "x, x"), "unknown", ["unproved"]),
    "a fed number gives another length": (counted("Abs(x)"), counted("Add(x, x)"), "unknown", ["unproved"]),
    "a layer predicts both lengths": (counted("MatMul(x, x)"), counted("Gemm(x, x)"), "compatible", []),
    "fewer boxes are kept": (suppressed(100), suppressed(10), "unknown", ["unproved"]),
    "as many boxes are kept": (suppressed(100), suppressed(100, "Neg"), "compatible", []),
    "a flag decides the same length": (flagged("Concat <axis=0> (x, x)"), flagged("Tile(x, two)"), "compatible", []),
    "an optional input is fixed": (relu("float[N,L] x, optional(float[M]) w"), relu("float[N,L] x, optional(float[1]) w"), "breaking", ["input-narrowed"]),
    "a sequence is taken alike": (listed("y = SequenceAt(s, first)"), listed("y = SequenceAt(s, first)"), "compatible", []),
    "a sequence must be longer": (listed("y = SequenceAt(s, first)"), listed("y = SequenceAt(s, third)"), "unknown", ["unchecked"]),
    "the same sequence": (pieces(0), pieces(-2), "compatible", []),
    "another sequence": (pieces(0), pieces(1), "breaking", ["output-shape"]),
    "the same unchecked part": (custom(), custom("q = com.example.Magic(x) y = Relu(q)"), "compatible", []),
    "an unchecked part is new": (relu(), custom(), "unknown", ["unchecked", "unproved"]),
    "an unchecked part is gone": (custom(), relu(), "unknown", ["unproved"]),
    "an unchecked part is fed otherwise": (custom(), custom("t = Transpose(x) m = com.example.Magic(t) y = Relu(m)"), "unknown", ["unchecked", "unproved"]),
    "a node is added past an unchecked part": (custom(), custom("m = com.example.Magic(x) y = Relu(m) z = Add(m, x)"), "unknown", ["unchecked"]),
    "an unchecked model is fixed": (custom(), custom(inputs="float[1,L] x"), "breaking", ["size-refused"]),
    "it no longer loads": (relu(), model("float[N,L] x => float[?,?] y", "y = Relu <alpha=1> (x)"), "breaking", ["not-loaded", "size-lost"]),
    "its graph is broken": (relu(), model("float[N,L] x => float[?,?] y", "y = Relu(nothing)"), "breaking", ["not-loaded"]),
    "it ran at no size": (rows_of(8, "float[N,12] x"), relu("float[N,12] x"), "compatible", ["no-size", "size-gained"]),
    "an assumption is new": (relu(), assuming(64), "breaking", ["size-frozen"]),
    "an assumption is tighter": (assuming(64), assuming(63), "breaking", ["size-frozen"]),
    "an assumption is looser": (assuming(64), assuming(65), "compatible", []),
    "the batch is frozen": (resized(WHOLE_BATCH), resized(ONE_SAMPLE), "breaking", ["size-frozen", "output-shape"]),
    "the batch stays frozen": (resized(ONE_SAMPLE), resized(ONE_SAMPLE), "compatible", []),
    "an empty cache fails": (
        decoder("y = Concat <axis=0> (cache, x)"),
        decoder("g = Gather(cache, last) s = Add(g, x) y = Concat <axis=0> (cache, s)"),
        "breaking",
        ["size-lost"],
    ),
}  # fmt: skip


def output_shapes(proto, shapes, values):
    """On onnxruntime, or None if it fails."""
    feeds = ones(proto, shapes)
    feeds |= {name: np.full_like(feeds[name], value) for name, value in values.items()}
    try:
        return [np.shape(output) for output in session(proto).run(None, feeds)]
    except Exception:
        return None


def assert_sizes_are_true(report, old, new):
    for difference in report["differences"]:
        if difference["size"]:
            before, after = (output_shapes(proto, difference["size"], difference["values"]) for proto in (old, new))
            expected = {"size-lost": (True, False), "size-gained": (False, True)}.get(difference["kind"], (True, True))
            assert (before is not None, after is not None) == expected, difference
            assert difference["kind"] != "output-shape" or before != after


@pytest.mark.parametrize("name", CHANGES)
def test_a_change(name):
    old, new, verdict, kinds = CHANGES[name]
    report = onnxfit.diff(old, new).to_dict()
    assert (report["verdict"], [difference["kind"] for difference in report["differences"]]) == (verdict, kinds)
    assert (report["lost_size"] is not None) == ("size-lost" in kinds)
    assert_sizes_are_true(report, old, new)


def test_new_weights_leave_an_unchecked_part_the_same_but_new_integers_do_not():
    def with_table(table):
        proto = custom("y = com.example.Magic(x, table)")
        proto.graph.initializer.append(numpy_helper.from_array(table, "table"))
        return proto

    for dtype, verdict in (("float32", "compatible"), ("int64", "unknown")):
        assert onnxfit.diff(with_table(np.zeros(64, dtype)), with_table(np.ones(64, dtype))).verdict == verdict


def test_a_node_that_needs_converting_breaks_only_where_it_is_new():
    constants = "int64[2] sides = {8, 8}"
    body = 'y = org.pytorch.aten.ATen <operator="_upsample_nearest_exact2d"> (x, sides)'
    aten = model("float[batch,3,4,4] x => float[batch,3,8,8] y", body, constants=constants, org_pytorch_aten=1)
    pairs = (resized(WHOLE_BATCH), aten), (aten, resized(WHOLE_BATCH)), (aten, aten)
    assert [onnxfit.diff(*pair).verdict for pair in pairs] == ["breaking", "compatible", "compatible"]


def test_the_edits_of_a_pyramid():
    old = pyramid()
    assert onnxfit.diff(old, onnxfit.simplify(old).model).verdict == "compatible"
    for new in (onnxfit.pin(old, dims={"height": 64}).model, onnxfit.pin(old, dims={"batch": 1}).model):
        report = onnxfit.diff(old, new).to_dict()
        assert report["lost_size"]
        assert_sizes_are_true(report, old, new)
        assert onnxfit.diff(new, old).verdict == "compatible"


def random_layer(rng):
    axis, step = rng.choice([2, 3]), rng.choice([2, 3])
    window = [step, 1] if axis == 2 else [1, step]
    return rng.choice(
        [
            "{1} = Relu({0})",
            "{1} = Transpose <perm=[0,1,3,2]> ({0})",
            f"{{1}} = Concat <axis={axis}> ({{0}}, {{0}})",
            f"{{1}}_w = ConstantOfShape(by{axis}{step}) {{1}} = Conv <strides={window}> ({{0}}, {{1}}_w)",
            f"{{1}}_d = SpaceToDepth <blocksize={step}> ({{0}}) {{1}} = DepthToSpace <blocksize={step}> ({{1}}_d)",
            "{1}_t = Transpose <perm=[0,1,3,2]> ({0}) {1} = Add({0}, {1}_t)",
        ]
    )


def stack(dims, layers):
    body = " ".join(layer.format(f"t{place}", f"t{place + 1}") for place, layer in enumerate(layers))
    kernels = (
        "int64[4] by22 = {1,1,2,1}, int64[4] by23 = {1,1,3,1}, int64[4] by32 = {1,1,1,2}, int64[4] by33 = {1,1,1,3}"
    )
    return model(f"float[1,1,{dims[0]},{dims[1]}] t0 => float[?,?,?,?] t{len(layers)}", body, constants=kernels)


def shapes_at_small_sizes(proto):
    loaded, shapes = session(proto), {}
    for sides in itertools.product(range(1, 13), repeat=2):
        with suppress(Exception):
            shapes[sides] = loaded.run(None, {"t0": np.ones((1, 1, *sides), np.float32)})[0].shape
    return shapes


def test_verdicts_hold_on_onnxruntime():
    rng, verdicts = random.Random(0), []
    for _ in range(60):
        layers = [random_layer(rng) for _ in range(3)]
        edited = [random_layer(rng) if place == 1 else layer for place, layer in enumerate(layers)]
        edited = rng.choice([edited, edited[::-1], layers[::-1]])
        old, new = (stack(rng.choice(["HW"] * 5 + ["WH", (36, "W")]), each) for each in (layers, edited))
        report = onnxfit.diff(old, new).to_dict()
        verdicts.append(report["verdict"])
        assert_sizes_are_true(report, old, new)
        if report["verdict"] == "compatible":
            assert shapes_at_small_sizes(old).items() <= shapes_at_small_sizes(new).items()
        elif report["verdict"] == "breaking":
            assert report["differences"][0]["size"]
    assert min(verdicts.count("compatible"), verdicts.count("breaking")) >= 10
    assert verdicts.count("unknown") <= 2
