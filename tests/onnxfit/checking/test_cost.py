"""`check --cost`, against PyTorch's count of FLOPs and against counts by hand."""

import io
import json

import onnx
import pytest

import onnxfit
from shapeinf.cost.macs import RULES
from shapeinf.cost.zero_macs import PRODUCTLESS
from shapeinf.engine.registry import _RULES as SHAPE_RULES
from tests.support.command import onnxfit_command, saved
from tests.support.expressions import evaluate
from tests.support.graphs import model
from tests.support.networks import pyramid


def figure(proto, key, **sizes):
    """From the formula, which must agree with the number in a report at that size."""
    report = onnxfit.check(proto, cost=True).to_dict()
    value = evaluate(report["cost"][key], sizes, report["definitions"])
    assert onnxfit.check(proto, dims=sizes, cost=True).to_dict()["cost"]["at"][key] == value
    return value


def torch_cases(nn, torch):
    class Of(nn.Module):
        def __init__(self, function, *layers):
            super().__init__()
            self.function, self.layers = function, nn.ModuleList(layers)

        def forward(self, x):
            return self.function(x, *self.layers)

    return {
        "convolutions": nn.Sequential(nn.Conv1d(4, 6, 3, 2, groups=2), nn.ConvTranspose1d(6, 9, 4, 3, groups=3)),
        "linear": Of(lambda x, layer: layer(x.transpose(1, 2)).sum() + layer(x[:, :, 0]), nn.Linear(4, 5)),
        "attention": Of(lambda x: (x.transpose(1, 2) @ x).softmax(-1) @ x.transpose(1, 2)),
        "einsum": Of(lambda x: torch.einsum("...ci,...cj,...dj->...id", x, x, x)),
        "gru": Of(lambda x, layer: layer(x.permute(2, 0, 1))[0], nn.GRU(4, 5, 2, bidirectional=True)),
        "rnn": Of(lambda x, layer: layer(x.permute(2, 0, 1))[0], nn.RNN(4, 3)),
        "lstm": Of(lambda x, layer: layer(x.permute(2, 0, 1))[0], nn.LSTM(4, 3)),
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["convolutions", "linear", "attention", "einsum", "gru", "rnn", "lstm"])
def test_multiply_adds_are_half_of_pytorchs_flops(name, monkeypatch):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    monkeypatch.setattr(torch.backends.opt_einsum, "enabled", False)
    module, stream = torch_cases(torch.nn, torch)[name].eval(), io.BytesIO()
    axes = {"x": {0: "N", 2: "L"}}
    torch.onnx.export(module, torch.ones(1, 4, 9), stream, input_names=["x"], dynamic_axes=axes, dynamo=False)
    for batch, length in [(1, 7), (3, 20)]:
        with torch.backends.mkldnn.flags(enabled=False), FlopCounterMode(display=False) as counter:
            module(torch.ones(batch, 4, length))
        macs = figure(onnx.load_from_string(stream.getvalue()), "total_macs", N=batch, L=length)
        assert 2 * macs == counter.get_total_flops() > 0


SCALES = "float s, uint8 z"
HEADS = "float[2,L,32] q, float[2,L,16] k, float[2,2,5,8] past"
ATTENDED = 2 * 4 * 7 * (5 + 7) * (8 + 8)  # batch, heads, queries, keys, and a head for the scores and for the values


@pytest.mark.parametrize(
    "inputs, node, macs",
    [
        ("float[3,L] a, float[3,4] b", "Gemm <transA=1> (a, b)", 7 * 3 * 4),
        ("float[L] a, float[2,L,4] b", "MatMul(a, b)", 2 * 7 * 4),
        ("float[L,3] a, float[L,4] b", 'Einsum <equation="ij,ik"> (a, b)', 7 * 3 * 4),
        ("float[L,3] a", 'Einsum <equation="ij->ji"> (a)', 0),
        ("uint8[L,3] a, uint8[3,4] b", "MatMulInteger(a, b)", 7 * 3 * 4),
        (f"uint8[L,3] a, uint8[3,4] b, {SCALES}", "QLinearMatMul(a, s, z, b, s, z, s, z)", 7 * 3 * 4),
        ("uint8[1,2,L] x, uint8[4,2,3] w", "ConvInteger(x, w)", 5 * 4 * 2 * 3),
        (f"uint8[1,2,L] x, uint8[4,2,3] w, {SCALES}", "QLinearConv(x, s, z, w, s, z, s, z)", 5 * 4 * 2 * 3),
        ("float[3,2,L] a, float[2,3,4] b", "com.microsoft.FusedMatMul <transA=1, transBatchA=1> (a, b)", 2 * 7 * 3 * 4),
        (
            "float[L,32] a, uint8[4,1,16] b, float[4] s",
            "com.microsoft.MatMulNBits <K=32, N=4, block_size=32> (a, b, s)",
            7 * 32 * 4,
        ),
        (HEADS, "Attention <q_num_heads=4, kv_num_heads=2> (q, k, k, , past, past)", ATTENDED),
        (
            "float[2,L,32] q, float[2,4,5,8] past",
            "com.microsoft.MultiHeadAttention <num_heads=4> (q, q, q, , , , past, past)",
            ATTENDED,
        ),
        (
            "float[2,L,6] x, float[6,96] w, float[96] b, float[2,2,4,5,8] past",
            "com.microsoft.Attention <num_heads=4> (x, w, b, , past)",
            2 * 7 * 6 * 96 + ATTENDED,
        ),
        (
            HEADS.replace("[2,", "[1,") + ", int32[1] used",
            "com.microsoft.GroupQueryAttention <num_heads=4, kv_num_heads=2> (q, k, k, past, past, used, total)",
            ATTENDED // 2,
        ),
    ],
)
def test_one_node(inputs, node, macs):
    outputs = "y, present, values" if "past, past" in node else "y, present" if "past" in node else "y"
    proto = model(inputs, f"{outputs} = {node}", 23, constants="int32 total = {12}", com_microsoft=1)
    assert figure(proto, "total_macs", L=7) == macs


def test_only_these_operators_with_shapes_go_uncounted():
    shaped = {f"{domain}::{name}" for domain, name in SHAPE_RULES if domain.startswith(("ai.", "com.mi"))}
    shaped |= {name for domain, name in SHAPE_RULES if not domain}
    assert RULES.keys() <= shaped and PRODUCTLESS.isdisjoint(RULES)
    assert {name.rpartition("::")[2] for name in shaped - PRODUCTLESS - RULES.keys()} == {
        *("DFT", "STFT", "Det", "Inverse", "LinearAttention", "SVMClassifier", "SVMRegressor"),
        *("Adagrad", "Adam", "Gradient", "Momentum"),
    }


def test_what_has_no_rule_is_listed_and_leaves_the_total_open(tmp_path):
    proto = model("float[N,N] x", "a = MatMul(x, x) b = mine.Odd(a) y = Gemm(b, b)", mine=1)
    cost = onnxfit.check(proto, cost=True).to_dict()["cost"]
    assert (cost["macs"], cost["total_macs"]) == ({"MatMul": "N * N * N", "mine::Odd": None, "Gemm": None}, None)
    text = " ".join(onnxfit_command("check", saved(proto, tmp_path), "--cost", "--dim", "N=10").stdout.split())
    assert "multiply-adds at least 1 k" in text and "mine::Odd not counted onnxfit has no cost formula for it" in text
    assert "formulas MatMul N * N * N" in text


BRANCH = """y = If(test) <then_branch = yes () => (float[] a) { a = MatMul(x, x) },
    else_branch = no () => (float[] c) { b = MatMul(x, x) c = MatMul(b, x) }>"""


def test_a_branch_counts_where_it_is_taken():
    proto = model("float[N,N] x", f"n = Size(x) test = Less(n, nine) {BRANCH}", constants="int64 nine = {9}")
    assert [figure(proto, "total_macs", N=n) for n in (2, 3)] == [8, 2 * 27]
    assert figure(proto, "peak_live_bytes", N=10) == 3 * 400 + 1


def test_a_branch_on_data_gives_a_range(tmp_path):
    proto = model("float[2,2] x", f"s = ReduceSum <keepdims=0> (x) test = Cast <to=9> (s) {BRANCH}")
    assert onnxfit.check(proto, cost=True).to_dict()["cost"]["at"]["total_macs"] is None
    assert "8 to 16" in onnxfit_command("check", saved(proto, tmp_path), "--cost").stdout


def test_the_nodes_that_are_known_bound_an_operator_that_data_decides(tmp_path):
    body = "a = MatMul(x, x) picked = Compress <axis=0> (a, keep) y = MatMul(picked, x)"
    path = saved(model("float[3,3] x, bool[3] keep", body), tmp_path)
    assert "MatMul 27 to 54 depends on the input data" in " ".join(
        onnxfit_command("check", path, "--cost").stdout.split()
    )


def test_a_loop_is_summed_over_its_trips_as_its_state_grows():
    body = """n = Size(steps)
        y = Loop(n, , x) <body = step (int64 i, bool go, float[] rows) => (bool on, float[] more) {
            on = Identity(go) t = Transpose(rows) scores = MatMul(rows, t) more = Concat <axis=0> (rows, x) }>"""
    proto = model("float[1,4] x, float[T] steps", body)
    for trips in (1, 2, 9):
        assert figure(proto, "total_macs", T=trips) == sum(4 * rows**2 for rows in range(1, trips + 1))


def test_a_scan_counts_each_step_and_a_function_each_call_but_its_weights_once():
    functions = """<domain: "mine", opset_import: ["": 19]> Layer (v) => (u) {
        w = Constant <value = float[2,2] {1, 2, 3, 4}> () u = MatMul(v, w) }"""
    body = """y = Scan(x) <num_scan_inputs=1, body = step (float[2] row) => (float[2] b) {
        a = mine.Layer(row) b = mine.Layer(a) }>"""
    proto = model("float[T,2] x", body, functions=functions, mine=1)
    assert figure(proto, "total_macs", T=5) == 5 * 2 * 4
    assert onnxfit.check(proto, cost=True).to_dict()["cost"]["weight_bytes"] == 16


def test_weights_count_at_their_stored_width():
    proto = model("float[N] x", "y = Relu(x)", 21, constants="int64[2] a = {1, 2}, bool[3] b = {1, 0, 1}")
    proto.graph.initializer.append(onnx.helper.make_tensor("c", onnx.TensorProto.INT4, [5], [1] * 5))
    assert onnxfit.check(proto, cost=True).to_dict()["cost"]["weight_bytes"] == 16 + 3 + 3


def test_the_peak_moves_with_the_size_and_a_view_takes_no_memory():
    body = """wide = Tile(x, times) flat = Flatten <axis=0> (wide) s = ReduceSum(flat)
        column = Transpose(x) square = Mul(column, x) y = Add(square, s)"""
    proto = model("float[1,N] x", body, constants="int64[2] times = {20, 1}")
    assert figure(proto, "peak_live_bytes", N=3) == 4 * (3 + 60 + 1)
    assert figure(proto, "peak_live_bytes", N=100) == 4 * (2 * 100**2 + 1)


def test_a_dequantised_weight_is_alive_only_when_it_is_read():
    body = "u = DequantizeLinear(w, s) v = DequantizeLinear(w, s) a = MatMul(x, u) y = MatMul(a, v)"
    proto = model("float[N,2] x", body, constants="uint8[2,2] w = {1, 2, 3, 4}, float s = {1}")
    assert figure(proto, "peak_live_bytes", N=1) == 8 + 16 + 8


def test_counts_pass_int64():
    assert figure(model("float[N,N] x", "y = MatMul(x, x)"), "total_macs", N=2**30 + 1) == (2**30 + 1) ** 3


def test_there_is_no_cost_unless_it_is_asked_for_at_a_size_that_runs(tmp_path):
    path = saved(pyramid(), tmp_path)
    assert "cost" not in onnxfit.check(path).to_dict()
    refused = "check", path, "--cost", "--shape", "1x1x100x64"
    assert json.loads(onnxfit_command(*refused, "--format", "json", status=1).stdout)["cost"] is None
    assert "give a size at which" in onnxfit_command(*refused, status=1).stdout
