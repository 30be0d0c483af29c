"""Graphs that are malformed, unusual but valid, or built to cost more than their size."""

import tracemalloc
from contextlib import nullcontext

import onnx
import pytest

import onnxfit
import shapeinf
from shapeinf.limits import MAX_NESTING
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, session


def function(name, body):
    return f'<domain: "local", opset_import: ["": 19, "local": 1]> {name} (a) => (b) {{ {body} }} '


def calling(*functions):
    return model("float[N] x", "y = local.f0(x)", functions="".join(functions), local=1)


def call_chain(levels, body):
    calls = [function(f"f{i}", body.replace("next", f"local.f{i + 1}")) for i in range(levels - 1)]
    return calling(*calls, function(f"f{levels - 1}", "b = Relu(a)"))


def nested_loops(levels):
    body = f"out{levels} = Concat<axis=0>(in{levels}, x)"
    for i in range(levels, 0, -1):
        signature = f"(int64 i{i}, bool on{i}, float[?] in{i}) => (bool more{i}, float[?] out{i})"
        body = f'out{i - 1} = Loop(three, "", in{i - 1}) <body = b {signature} {{ more{i} = Identity(on{i}) {body} }}>'
    return model("float[N] x, float[N] in0", body, constants="int64 three = {3}")


def repeated(count, step):
    return " ".join(step.format(i=i, j=i + 1) for i in range(count))


MALFORMED = {
    "has a cycle through Add#0": model("float[N] x", "a = Add(x, b)  b = Relu(a)  y = Relu(b)"),
    "reads 'gone', which nothing produces": model("float[N] x", "y = Add(x, gone)"),
    "nothing produces the output 'z'": model("float[N] x => float[N] z", "y = Relu(x)"),
    "'y' is an output of both": model("float[N] x", "y = Relu(x)  y = Neg(x)"),
    "but also an input": model("float[N] x", "x = Constant<value_float=1.0>()"),
    "2 inputs are named 'x'": model("float[N] x, float[M] x", "y = Relu(x)"),
    "'f0' calls itself": calling(function("f0", "b = local.f0(a)")),
    "'f0' calls itself, through 'f1'": calling(function("f0", "b = local.f1(a)"), function("f1", "b = local.f0(a)")),
    "nested more than 32 deep": call_chain(1200, "b = next(a)"),
    "more than 250,000 nodes": call_chain(30, "c = next(a)  b = next(c)"),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_graph_gets_one_line(cause, tmp_path):
    (line,) = onnxfit_command("check", saved(MALFORMED[cause], tmp_path), status=1).output.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = Softmax<axis=1.0>(x)", "attribute 'axis' must be of type INT, not FLOAT"),
        ('y = com.microsoft.FusedMatMul<transA="no">(x, x)', "attribute 'transA' must be of type INT, not STRING"),
    ],
)
def test_an_attribute_of_the_wrong_type_is_one_error(node, message):
    report = onnxfit.check(model("float[N,N] x", node, com_microsoft=1)).to_dict()
    (finding,) = report["findings"]
    assert report["verdict"] == "error" and message in finding["message"]


def test_a_newer_opset_gives_a_warning_and_shapes():
    newer = model("float[N,3] x", "y = Transpose(x)", onnx.defs.onnx_opset_version() + 5)
    report = onnxfit.check(newer).to_dict()
    assert {(each["rule"], each["severity"]) for each in report["findings"]} == {("unknown-opset", "warning")}
    assert report["verdict"] == "unknown" and report["tensors"]["y"]["shape"] == [3, "N"]


def test_nameless_nodes_may_be_stored_backward_at_any_depth():
    proto = model(
        "float[N,3] v0, float[3] bias", repeated(2000, "v{j} = Add(v{i}, bias)"), constants="float[3] bias = {1,2,3}"
    )
    proto.graph.node.reverse()
    report = onnxfit.check(proto).to_dict()
    assert (report["verdict"], report["inputs"]) == ("ok", {"v0": ["N", 3]})
    assert report["tensors"]["v2000"]["shape"] == ["N", 3]


def test_nesting_within_the_limits_is_followed():
    assert str(shapeinf.infer(call_chain(MAX_NESTING - 1, "b = next(a)")).shapes["y"]) == "[N]"
    assert str(shapeinf.infer(nested_loops(3)).shapes["out0"]) == "[28 * N]"


def test_loops_nested_too_deep_are_refused():
    with pytest.raises(shapeinf.MalformedModelError, match="loops are nested too deep"):
        shapeinf.infer(nested_loops(20))


@pytest.mark.parametrize(
    "node", ["ConstantOfShape(sizes)", "Range(zero, size, step)", "Tile(one, sizes)", "Expand(one, sizes)"]
)
def test_a_huge_tensor_is_never_made(node):
    constants = f"int64[1] sizes = {{{10**12}}}, int64 size = {{{10**12}}}, int64 zero = {{0}}, int64 step = {{1}}"
    proto = model("float[N] x", f"a = {node}  y = Add(a, a)", constants=f"{constants}, int64[1] one = {{1}}")
    tracemalloc.start()
    shape = shapeinf.infer(proto).shapes["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert shape.static == (10**12,) and peak < 10**6


GROWING = {
    "depth": f"s = Shape(x) v0 = Cast<to=1>(s) {repeated(600, 'v{j} = Sqrt(v{i})')} "
    "t = Cast<to=7>(v600) y = Expand(x, t)",
    "weight": f"v0 = Shape(x) {repeated(50, 'a{i} = Add(v{i}, one) v{j} = Mul(a{i}, a{i})')} y = ConstantOfShape(v50)",
    "coefficient": f"v0 = Relu(x) {repeated(1100, 'v{j} = Concat<axis=0>(v{i}, v{i})')} y = Add(v1100, x)",
    "rank": f"v0 = Cast<to=7>(x) {repeated(60, 'v{j} = Gather(v{i}, v{i})')}",
}


@pytest.mark.parametrize("growing", GROWING)
def test_what_grows_past_a_limit_is_unknown(growing):
    assert onnxfit.check(model("float[N,M] x", GROWING[growing], constants="int64 one = {1}")).verdict == "unknown"


def test_a_product_of_many_sums_is_not_multiplied_out():
    signature = f"float[{', '.join(f'd{axis}' for axis in range(40))}] x"
    proto = model(signature, "p = Pad(x, pads)  y = Flatten<axis=0>(p)", constants=f"int64[80] pads = {{{'1,' * 79}1}}")
    assert [each.reason for each in shapeinf.infer(proto).trail.gaps] == [
        "a dim or its expression is too large to follow"
    ]


def test_a_cache_with_many_unnamed_dims_gets_an_example():
    caches = ", ".join(f"float[?,?,4] past{i}" for i in range(20))
    proto = model(f"float[N,S,4] key, {caches}", repeated(20, "present{i} = Concat<axis=1>(past{i}, key)"))
    report = onnxfit.check(proto).to_dict()
    assert (report["verdict"], len(report["conditions"])) == ("conditional", 20)
    assert len({shape[0] for shape in report["example"].values()}) == 1
    assert len({shape[0] for shape in report["counterexample"].values()}) == 2


def test_a_tensor_stripped_of_its_data_still_has_its_shape():
    proto = model("float[2] x", "a = Neg(bias)  y = Add(x, a)", constants="float[2] bias = {1,2}")
    proto.graph.initializer[0].ClearField("float_data")
    report = onnxfit.check(proto).to_dict()
    assert (report["verdict"], report["tensors"]["y"]["shape"]) == ("error", [2])


@pytest.mark.parametrize(("first", "runs"), [("Relu(x)", False), ("Constant<value_float=1.0>()", True)])
def test_two_nodes_with_one_name(first, runs):
    proto = model("float[N] x", f"[twin] a = {first}  [twin] y = Add(x, a)")
    with nullcontext() if runs else pytest.raises(Exception, match="same node name"):
        session(proto)
    messages = [each["message"] for each in onnxfit.check(proto).to_dict()["findings"]]
    assert messages == ([] if runs else ["an earlier node has the same name, which onnxruntime refuses"])


def test_a_rank_that_another_input_asks_for_is_limited():
    proto = model(f"float[N] x, float[{10**12}] scales", 'a = other.Op(x)  y = Resize(a, "", scales)', other=1)
    assert shapeinf.infer(proto).trail.gaps[-1].reason == "the input would have more than 64 axes"


def test_an_opset_below_any_has_no_operators():
    proto = model("float[N] x", "y = Relu(x)")
    proto.opset_import[0].version = -(2**63)
    assert [each.reason for each in shapeinf.infer(proto).trail.gaps] == ["there is no shape rule for Relu"]
