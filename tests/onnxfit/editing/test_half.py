"""`convert --dtype float16`. Each result is run with float16's rounding, at sizes that the conversion did not try."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import onnxfit
from onnxfit.editing.half.repair import at_fault
from onnxfit.files import ModelFile
from onnxfit.running.sessions import Session
from shapeinf import infer
from tests.support.command import onnxfit_command, saved
from tests.support.generated import HOME, generated
from tests.support.graphs import model, operators, run

SCALARS = "int64 zero = {0}, int64 one = {1}"
POSITIONS = "s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) p = Cast<to=1>(r)"


def weighted(proto, **shapes):
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        array = shape if isinstance(shape, np.ndarray) else random.normal(size=shape) / np.sqrt(shape[0])
        proto.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return proto


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def error(result, source, **feeds):
    got, wanted = next(iter(Session(ModelFile(result)).run(feeds).values())), run(source, **feeds)[0]
    return np.sqrt(np.mean(np.square(got - wanted))) / wanted.std()


def in_half(proto):
    """The operators that write float16, at any depth."""
    sites = infer(proto).sites()
    return [site.op_type for site in sites if site.op_type != "Cast" and site.output().dtype == TensorProto.FLOAT16]


def kept(conversion):
    groups = conversion.to_dict()["float16"]["kept"]
    return {group["cause"]: [name.rpartition("/")[2].partition("#")[0] for name in group["nodes"]] for group in groups}


def layer(body="y = MatMul(x, w)", **keywords):
    return weighted(model("float[N,16] x => float[N,16] y", body, **keywords), w=(16, 16))


def test_weights_are_halved_and_the_ends_keep_their_types():
    result = onnxfit.convert(source := layer("h = MatMul(x, w) y = Relu(h)"), dtype="float16", inputs=noise(2304, 16))
    assert operators(result.model) == ["Cast", "MatMul", "Relu", "Cast"]
    assert result.model.graph.initializer[0].data_type == TensorProto.FLOAT16
    assert (result.model.graph.input, result.model.graph.output) == (source.graph.input, source.graph.output)
    report = result.to_dict()["float16"]
    assert report["share_of_macs"] == 1
    assert report["error"] == pytest.approx(error(result.model, source, x=noise(2304, 16)), rel=0.1)


def test_the_ends_become_float16_on_request():
    result = onnxfit.convert(layer(), dtype=np.float16, float16_io=True).model
    assert operators(result) == ["MatMul"]
    assert run(result, x=noise(3, 16).astype(np.float16))[0].dtype == np.float16


def test_a_fed_grid_stays_float32_even_then():
    source = model("float[1,1,H,W] x, float[1,8,8,2] grid => float[1,1,8,8] y", "y = GridSample(x, grid)")
    result = onnxfit.convert(source, dtype="float16", float16_io=True).model
    assert [each.type.tensor_type.elem_type for each in result.graph.input] == [TensorProto.FLOAT16, TensorProto.FLOAT]


def rotary():
    body = f"""{POSITIONS} column = Unsqueeze(p, axes) angle = Mul(column, frequencies) wave = Sin(angle)
        h = MatMul(x, w) y = Mul(h, wave)"""
    proto = layer(body, constants=f"{SCALARS}, int64[1] axes = {{1}}")
    return weighted(proto, frequencies=0.7 ** np.arange(16))


def test_angles_are_right_far_past_the_sizes_that_were_run():
    result = onnxfit.convert(source := rotary(), dtype="float16")
    assert in_half(result.model) == ["MatMul", "Mul"]
    assert error(result.model, source, x=noise(70_000, 16)) < 0.002


def test_a_small_range_keeps_whole_positions_in_float16_and_is_stored():
    body = f"{POSITIONS} wave = Sin(p) column = Unsqueeze(wave, axes) h = MatMul(x, w) y = Add(h, column)"
    source = layer(body, constants=f"{SCALARS}, int64[1] axes = {{1}}")
    free, bounded = (onnxfit.convert(source, dtype="float16", dims=dims).model for dims in ({}, {"N": range(1, 2049)}))
    assert "Sin" in set(in_half(bounded)) - set(in_half(free))
    assert error(bounded, source, x=noise(2048, 16)) < 0.002
    assert onnxfit.check(free, dims={"N": 3000}).verdict == "ok" != onnxfit.check(bounded, dims={"N": 3000}).verdict


def test_a_written_out_norm_stays_whole():
    body = """h = MatMul(x, w) mean = ReduceMean<axes=[1]>(h) centred = Sub(h, mean) square = Mul(centred, centred)
        variance = ReduceMean<axes=[1]>(square) safe = Add(variance, eps) root = Sqrt(safe) n = Div(centred, root)
        scaled = Mul(n, gain) y = MatMul(scaled, w)"""
    source = weighted(layer(body, opset=17, constants="float eps = {1e-5}"), gain=np.ones(16))
    result = onnxfit.convert(source, dtype="float16").model
    assert in_half(result) == ["MatMul", "MatMul"]
    assert error(result, source, x=900 * noise(9, 16)) < 0.002


@pytest.mark.parametrize(
    ("body", "constant", "cause"),
    [
        ("a = Mul(h, k) b = Div(a, k)", "1e6", "huge"),
        ("a = Mul(h, k) b = Div(a, k)", "1e-9", "tiny"),
        ("s = Shape(h) m = ConstantOfShape<value=float[1] {-3e38}>(s) a = Max(h, m) b = Softmax(a)", "0", "huge"),
    ],
)
def test_a_constant_that_float16_cannot_hold_is_not_clamped(body, constant, cause):
    source = layer(f"h = MatMul(x, w) {body} y = MatMul(b, w)", constants=f"float k = {{{constant}}}")
    result = onnxfit.convert(source, dtype="float16")
    assert cause in kept(result)
    assert in_half(result.model).count("MatMul") == 2
    assert error(result.model, source, x=noise(9, 16)) < 0.003


@pytest.mark.parametrize(
    "total",
    ["t = ReduceSum(a, axes) y = Div(h, t)", "k = Transpose(a) t = MatMul(k, a) u = MatMul(a, t) y = Div(u, u2)"],
)
def test_a_sum_over_a_dynamic_axis_does_not_overflow(total):
    body = f"h = MatMul(x, w) a = Abs(h) {total}"
    source = layer(body, constants="int64[1] axes = {0}, float u2 = {100}")
    assert error(onnxfit.convert(source, dtype="float16").model, source, x=noise(200_000, 16)) < 0.005


def test_an_overflow_on_the_users_inputs_is_kept_out(tmp_path):
    source = weighted(layer("a = MatMul(x, w) b = MatMul(a, big) c = Tanh(b) y = MatMul(c, w)"), big=40 * noise(16, 16))
    np.savez(tmp_path / "x.npz", x=255 * noise(5, 16))
    arguments = [
        "convert",
        saved(source, tmp_path),
        "-o",
        tmp_path / "half.onnx",
        "--dtype",
        "fp16",
        "--format",
        "json",
    ]
    causes = [
        {group["cause"] for group in json.loads(onnxfit_command(*arguments, *more).stdout)["float16"]["kept"]}
        for more in ([], ["--inputs", tmp_path / "x.npz"])
    ]
    assert "overflow" in causes[1] - causes[0]


def test_a_cancellation_is_found_by_the_run():
    body = "a = MatMul(x, w) b = Add(a, k) c = Sub(b, k) d = MatMul(c, w) y = MatMul(d, w)"
    result = onnxfit.convert(source := layer(body, constants="float k = {3000}"), dtype="float16")
    assert kept(result) == {"error": ["Add", "Sub"]}
    assert error(result.model, source, x=noise(50, 16)) < 0.002


def test_a_near_tie_in_a_ranking_is_no_reason_for_float32():
    body = "h = MatMul(x, w) top, order = TopK<axis=0>(h, k) picked = GatherElements(x, order) y = MatMul(picked, w)"
    source = weighted(model("float[4000,16] x => float[500,16] y", body, constants="int64[1] k = {500}"), w=(16, 16))
    assert in_half(onnxfit.convert(source, dtype="float16").model).count("MatMul") == 2


def test_functions_and_subgraphs_are_converted_with_no_casts_between_calls():
    functions = '<domain: "local", opset_import: ["": 19]> Layer (a, k) => (b) { h = MatMul(a, k) b = Tanh(h) }'
    loop = """Loop<body = step (int64 i, bool go, float[N,16] state) => (bool on, float[N,16] next)
        { on = Identity(go) next = MatMul(state, w) }>(trips, "", b)"""
    body = f"a = local.Layer(x, w) b = local.Layer(a, w) y = {loop}"
    source = layer(body, constants="int64 trips = {2}", functions=functions, local=1)
    result = onnxfit.convert(source, dtype="float16").model
    assert in_half(result).count("MatMul") == 3
    assert [site.node.op_type for site in infer(result).sites("Cast", "MatMul")][:4] == [
        "Cast",
        "MatMul",
        "MatMul",
        "Cast",
    ]
    assert error(result, source, x=noise(9, 16)) < 0.003


def test_without_a_run_it_stops_unless_told_to_go_on(tmp_path):
    source = layer("h = MatMul(x, w) y = com.example.Mystery(h)", com_example=1)
    arguments = ["convert", saved(source, tmp_path), "-o", output := tmp_path / "half.onnx", "--dtype", "float16"]
    assert "--unchecked" in onnxfit_command(*arguments, status=1).stderr
    assert not output.exists()
    assert "nothing was run" in onnxfit_command(*arguments, "--unchecked").stdout
    assert operators(onnx.load(output)) == ["Cast", "MatMul", "Cast", "Mystery"]


def test_what_cannot_be_made_right_is_not_written():
    source = layer("h = Sub(x, k) y = MatMul(h, w)", constants="float k = {3000}")
    with pytest.raises(onnxfit.ConversionError, match="leave out --float16-io"):
        onnxfit.convert(source, dtype="float16", float16_io=True, inputs=3000 + noise(9, 16))


@pytest.mark.parametrize("options", [{"dtype": "bfloat16"}, {"float16_io": True}, {"inputs": {"x": noise(1, 16)}}])
def test_a_mistaken_option_is_refused(options):
    with pytest.raises(onnxfit.InvalidCallError, match="float16"):
        onnxfit.convert(layer(), **options)


@pytest.mark.parametrize("seed", range(20))
def test_generated_graphs_stay_right_and_have_no_cast_that_undoes_another(seed):
    result = onnxfit.convert(source := generated(seed), dtype="float16").model
    x = np.random.default_rng(seed).random([1, 2, HOME["H"], HOME["W"]], np.float32)
    got, wanted = next(iter(Session(ModelFile(result)).run({"x": x}).values())), run(source, x=x)[0]
    np.testing.assert_allclose(got, wanted, atol=0.01 * np.abs(wanted).max())
    floats = {TensorProto.FLOAT, TensorProto.FLOAT16}
    casts = [site for site in infer(result).sites("Cast") if {site.input().dtype, site.output().dtype} <= floats]
    assert not [site for site in casts if site.producer() in casts]


@pytest.mark.parametrize("faulty", [{"7"}, {"0", "199"}, {"41", "42", "43"}])
def test_the_search_keeps_only_the_nodes_at_fault(faulty):
    assert at_fault(dict.fromkeys(map(str, range(200)), 1), faulty.issubset) == faulty
