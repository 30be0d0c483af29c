import json
import math
import random

import numpy as np
import onnx
import pytest

import onnxfit
from converter.passes.pad_to_fit import pad_nodes
from shapeinf.conditions.size_sets import Pattern, SizeSet
from shapeinf.dims.evaluation import Sweep
from shapeinf.dims.expr import Symbol
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, operators, run, session
from tests.support.lint import findings
from tests.support.tensorrt import FIXED, parse
from tests.support.verdicts import runs

NUMPY_MODES = {"replicate": "edge", "reflect": "reflect", "circular": "wrap", "constant": "constant"}
IMAGE = "float[N,1,H,W] x"


def pooled(name, stride, dims=2, source="x", ceil=0):
    return f"{name} = AveragePool<kernel_shape = {[stride] * dims}, strides = {[stride] * dims}, ceil_mode = {ceil}>({source})"


def enlarged(name, source, scale, dims=2):
    return f"""{name}_by = Constant<value = float[{dims + 2}] {{1, 1{f", {scale}" * dims}}}>()
               {name} = Resize({source}, , {name}_by)"""


def skip(stride=8, dims=2, signature=IMAGE, before="", source="x", after="", opset=19):
    """Runs where the stride divides each side. Its output depends on what the padding holds."""
    body = f"""{before} {pooled("low", stride, dims, source)} {enlarged("up", "low", stride, dims)}
               y = Concat<axis = 1>({source}, up) {after}"""
    return model(signature, body, opset)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def padded(array, shape, mode="edge", **options):
    return np.pad(array, [(0, new - old) for old, new in zip(array.shape, shape, strict=True)], mode, **options)


def proved(source, **options):
    result = onnxfit.fit(source, **options)
    report = onnxfit.check(result.model).to_dict()
    assert report["verdict"] == "ok" and report["findings"] == []
    return result.model, report["outputs"]


def notes(conversion):
    return "\n".join(note for change in conversion.changes for note in change.notes)


@pytest.mark.parametrize("seed", range(40))
def test_rounding_up_gives_the_next_size_of_a_set(seed):
    rng, symbol = random.Random(seed), Symbol("n", 0)
    period = rng.randint(1, 12)
    residues = tuple(sorted(rng.sample(range(period), rng.randint(1, period))))
    others = [(), (Pattern(2, 4),), (Pattern(40, 70, 5, (0,)),)][seed % 3]
    sizes = SizeSet((Pattern(rng.randint(1, 90), None, period, residues), *others))
    wanted = [size if size in sizes else next(sizes.regular.from_size(size, 1)) for size in range(1, 150)]
    assert Sweep({symbol: np.arange(1, 150)})(sizes.round_up(symbol)).tolist() == wanted


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt-8.6"])
@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize("stride", [2, 8])
def test_each_mode_pads_as_numpy_does_also_past_the_axis(stride, mode, target):
    source, options = skip(stride), {"constant_values": 0.5} if mode == "constant" else {}
    result, outputs = proved(source, mode=mode, fill=options.get("constant_values", 0), target=target)
    assert outputs == {"y": ["N", 2, "H", "W"]}
    for height, width in [(8, 16), (1, 2), (3, 21), (13, 1)]:
        x = noise(2, 1, height, width)
        whole = padded(x, [2, 1, height + -height % stride, width + -width % stride], NUMPY_MODES[mode], **options)
        np.testing.assert_allclose(run(result, x=x)[0], run(source, x=whole)[0][..., :height, :width], atol=1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_a_generated_model_is_padded_to_the_next_size_that_runs(seed):
    rng = random.Random(seed)
    dims, stride, first, scale = rng.randint(1, 3), rng.randint(2, 4), rng.randint(1, 2), rng.randint(1, 3)
    mode = rng.choice(list(NUMPY_MODES))
    source = skip(
        stride,
        dims,
        f"float[1,1,{','.join('DHW'[:dims])}] x",
        before=f"half = AveragePool<kernel_shape = {[1] * dims}, strides = {[first] * dims}>(x)",
        source="half",
        after=enlarged("z", "y", scale, dims),
        opset=rng.choice([13, 19]),
    )
    result, plain = proved(source, mode=mode)[0], session(source)
    accepted = [size for size in range(1, 25) if runs(plain, {"x": noise(1, 1, *[size] * dims)})]
    for _ in range(4):
        sides = [rng.randint(1, 16) for _ in range(dims)]
        x = noise(1, 1, *sides)
        whole = padded(
            x, [1, 1, *(min(size for size in accepted if size >= side) for side in sides)], NUMPY_MODES[mode]
        )
        crop = [slice(math.ceil(side * scale / first)) for side in sides]
        np.testing.assert_allclose(run(result, x=x)[0], plain.run(None, {"x": whole})[0][(..., *crop)], atol=1e-6)


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt"])
def test_channels_last_bytes_and_a_second_input_with_the_same_dims(target):
    before = "f = Cast<to = 1>(image) t = Transpose<perm = [0, 3, 1, 2]>(f) x = Mul(t, mask)"
    source = skip(4, 2, "uint8[N,H,W,3] image, float[H,W] mask", before)
    image, mask = (noise(1, 5, 7, 3) * 255).astype(np.uint8), noise(5, 7)
    wanted = run(source, image=padded(image, [1, 8, 8, 3]), mask=padded(mask, [8, 8], "constant"))[0][..., :5, :7]
    np.testing.assert_allclose(run(proved(source, target=target)[0], image=image, mask=mask)[0], wanted, rtol=1e-6)


def test_audio_gets_its_least_length_and_the_frames_are_left():
    body = "x = Unsqueeze(wave, axes) y = AveragePool<kernel_shape = [1]>(x) z = Conv<strides = [4]>(y, w)"
    source = model("float[T] wave", body, constants="int64[2] axes = {0, 1}, float[1,1,9] w = {1,2,3,4,5,6,7,8,9}")
    result = onnxfit.fit(source)
    np.testing.assert_allclose(run(result.model, wave=noise(3))[0], run(source, wave=padded(noise(3), [9]))[0])
    assert run(result.model, wave=noise(30))[0].shape == (1, 1, 6) and "includes the padding" in notes(result)


@pytest.mark.parametrize("join", ["Concat<axis = 1>", "Add"])
def test_an_input_that_is_a_fraction_of_another_follows_it(join):
    after = f"{pooled('half', 2, source='y')} z = {join}(half, guide)"
    source = skip(8, signature=f"{IMAGE}, float[N,1,h,w] guide", after=after)
    result = onnxfit.fit(source)
    for rows in (6, 7):
        x, guide = noise(1, 1, 13, 16), noise(1, 1, rows, 8)
        wanted = run(source, x=padded(x, [1, 1, 16, 16]), guide=padded(guide, [1, 1, 8, 8]))[0]
        (got,) = run(result.model, x=x, guide=guide)
        assert got.shape[2] in (rows, 7)
        np.testing.assert_allclose(got, wanted[:, :, : got.shape[2]], atol=1e-6)
    assert not runs(session(result.model), {"x": x, "guide": noise(1, 1, 4, 8)})
    assert "it still needs" in notes(result) and result.verify().verdict == "match"


def test_windows_that_must_cover_the_area_give_a_stride_for_each_side():
    body = """s = Shape(x) counts = Div(s, window) t = Concat<axis = 0>(counts, cells) r = Reshape(x, t)
              sums = CumSum(r, last) y = Reshape(sums, s)"""
    source = model(IMAGE, body, constants="int64[4] window = {1, 1, 4, 4}, int64[1] cells = {16}, int64 last = {4}")
    x = noise(1, 1, 5, 10)
    wanted = run(source, x=padded(x, [1, 1, 8, 12]))[0][..., :5, :10]
    np.testing.assert_allclose(run(proved(source)[0], x=x)[0], wanted, rtol=1e-6)


def test_a_least_area_is_met():
    body = "flat = Flatten<axis = 2>(x) top, places = TopK(flat, k)"
    source = model(IMAGE, body, constants="int64[1] k = {12}")
    result, x = proved(source, mode="constant", fill=-1, keep="places")[0], noise(1, 1, 3, 4)
    np.testing.assert_array_equal(run(result, x=x)[1], run(source, x=x)[1])
    assert (run(result, x=noise(1, 1, 2, 5))[0] == -1).sum() == 2


def test_a_model_that_runs_but_rounds_up_is_only_cropped(tmp_path):
    source = model(IMAGE, f"{pooled('low', 16, ceil=1)} {enlarged('y', 'low', 16)}")
    result, x = proved(source)[0], noise(1, 1, 77, 109)
    assert run(source, x=x)[0].shape == (1, 1, 80, 112) and "Pad" not in operators(result)
    np.testing.assert_array_equal(run(result, x=x)[0], run(source, x=x)[0][..., :77, :109])
    assert "`onnxfit fit` writes a model that crops y" in onnxfit_command("check", saved(source, tmp_path)).output


def test_a_tiny_size_that_broadcasts_is_not_padded_but_cropped():
    body = f"{pooled('low', 8, ceil=1)} {enlarged('up', 'low', 8)} y = Add(x, up)"
    source, x = model(IMAGE, body), noise(1, 1, 1, 3)
    wanted = run(source, x=padded(x, [1, 1, 1, 8], "constant"))[0][..., :1, :3]
    np.testing.assert_allclose(run(proved(source, mode="constant")[0], x=x)[0], wanted, atol=1e-6)


def test_a_node_that_reads_an_output_sees_it_uncropped():
    source = skip(signature=f"{IMAGE} => float[N,2,H,W] y, float[N,2,1,1] mean", after="mean = GlobalAveragePool(y)")
    result, x = onnxfit.fit(source), noise(1, 1, 5, 9)
    np.testing.assert_allclose(run(result.model, x=x)[1], run(source, x=padded(x, [1, 1, 8, 16]))[1], atol=1e-6)
    assert "(GlobalAveragePool) mixes all positions" in notes(result)


@pytest.mark.parametrize(
    ("dims", "after", "note"),
    [
        (2, "z = Flatten<axis = 2>(y)", "flattens positions"),
        (2, "z = NonZero(y)", "can include results from the padding"),
        (2, "top = GlobalMaxPool(y) boxes = Flatten(top)", "fractions of the padded one"),
    ],
)
def test_an_output_that_no_crop_can_cure_is_left_and_explained(dims, after, note):
    result = onnxfit.fit(skip(4, dims, f"float[1,1,{','.join('HW'[:dims])}] x", after=after))
    assert "Slice" not in operators(result.model) and note in notes(result)


@pytest.mark.parametrize("after", ["z = Flatten(y)", "z = Concat<axis = 2>(y, y)"])
def test_parts_that_lie_end_to_end_are_refused_unless_the_output_is_kept(after, tmp_path):
    source, output = skip(4, 1, "float[1,1,T] x", after=after), tmp_path / "out.onnx"
    command, x = ("fit", saved(source, tmp_path), "-o", output), noise(1, 1, 6)
    refusal = onnxfit_command(*command, status=1).output
    assert "lies among real values" in refusal and "--keep z" in refusal
    assert "includes the padding" in onnxfit_command(*command, "--keep", "z", "--verify").output
    np.testing.assert_array_equal(run(onnx.load(output), x=x)[0], run(source, x=padded(x, [1, 1, 8]))[0])


def test_a_reshape_that_infers_the_batch_gives_a_stride_for_each_side():
    """The dynamo exporter writes pixel_unshuffle so."""
    body = """hw = Shape<start = 2>(x) n = Div(hw, two) h, w = Split<num_outputs = 2>(n)
              cells = Concat<axis = 0>(rest, h, two, w, two) r = Reshape(x, cells)
              t = Transpose<perm = [0, 2, 4, 1, 3]>(r) deep = Concat<axis = 0>(rest, four, n)
              u = Reshape(t, deep) y = DepthToSpace<blocksize = 2>(u)"""
    source = model(IMAGE, body, constants="int64[1] two = {2}, int64[1] four = {4}, int64[1] rest = {-1}")
    result = onnxfit.fit(source)
    assert "flattens" not in notes(result)
    for x in noise(2, 1, 5, 7), noise(1, 1, 1, 4), noise(4, 1, 3, 2):
        np.testing.assert_array_equal(run(result.model, x=x)[0], x)


@pytest.mark.parametrize(
    ("after", "mixer"),
    [
        ("z = LpNormalization(y)", "LpNormalization"),
        ("z = LpNormalization<axis = 1>(y)", None),
        ("k = Constant<value = int64 {2}>() z = CumSum(y, k)", None),
        ("k = Constant<value = int64 {2}>() z = CumSum<reverse = 1>(y, k)", "CumSum"),
    ],
)
def test_the_report_names_a_node_that_spreads_the_padding(after, mixer):
    text = notes(onnxfit.fit(skip(4, 1, "float[1,1,T] x", after=after)))
    assert f"({mixer}) mixes all positions" in text if mixer else "mixes" not in text


def test_an_output_that_a_branch_halves_only_at_large_sizes_is_not_cropped():
    body = f"""n = Size(x) long = Greater(n, four)
               y = If(long) <then_branch = a () => (float[1,1,?] p) {{ {pooled("p", 2, 1)} }},
                             else_branch = b () => (float[1,1,?] q) {{ q = Neg(x) }}>"""
    assert onnxfit.fit(model("float[1,1,T] x", body, constants="int64 four = {4}")).changes == []


def test_stored_shapes_stay_true_and_a_second_run_changes_nothing(tmp_path):
    path = saved(skip(), tmp_path)
    onnxfit_command("check", path, "-o", path)
    result = proved(path)[0]
    onnx.checker.check_model(result, full_check=True)
    assert [dim.dim_param or dim.dim_value for dim in result.graph.output[0].type.tensor_type.shape.dim] == [
        "N",
        2,
        "H",
        "W",
    ]
    assert onnxfit.fit(result).changes == []


def test_an_old_opset_is_raised():
    body = f"{pooled('low', 2)} up = Resize(low, by) y = Concat<axis = 1>(x, up)"
    source, x = model(IMAGE, body, 10, constants="float[4] by = {1, 1, 2, 2}"), noise(1, 1, 3, 5)
    np.testing.assert_allclose(run(proved(source)[0], x=x)[0], run(source, x=padded(x, [1, 1, 4, 6]))[0][..., :3, :5])


@pytest.mark.parametrize(("mode", "sample_mode"), [("replicate", "kCLAMP"), ("constant", "kFILL")])
def test_the_pad_is_annotated_for_tensorrt(mode, sample_mode):
    result = onnxfit.fit(skip(), mode=mode, target="tensorrt")
    (pad,) = (node for node in result.model.graph.node if node.op_type == "Pad")
    assert {entry.key: entry.value for entry in pad.metadata_props}["tensorrt.sample_mode"] == sample_mode
    assert result.to_dict()["unresolved"] == []


@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_tensorrt_builds_the_result(mode):
    result = onnxfit.fit(skip(), mode=mode, target="tensorrt").model
    assert parse(FIXED, result, {"x": ([1, 1, 3, 5], [1, 1, 61, 67])}).builds


LIMITED = skip(
    signature=f"{IMAGE}, float[T] gains",
    after="n = Shape(gains) k = Constant<value = float[4] {1, 2, 3, 4}>() top, at = TopK(k, n) z = Neg(y)",
)
TOKENS = model(
    "int64[1,T] ids, float[1,T] mask",
    "e = Gather(table, ids) y = Reshape(e, pairs)",
    constants="float[2] table = {1, 2}, int64[2] pairs = {-1, 2}",
)


def test_an_upper_limit_is_refused_and_the_other_dims_can_be_fitted(tmp_path):
    path, output = saved(LIMITED, tmp_path), tmp_path / "out.onnx"
    refusal = onnxfit_command("fit", path, "-o", output, status=1).output
    assert "T <= 4, and padding cannot shorten" in refusal and "--dim H --dim W" in refusal and not output.exists()
    assert "`onnxfit fit --dim H --dim W`" in onnxfit_command("check", path).output
    assert "it still needs T <= 4" in onnxfit_command("fit", path, "-o", output, "--dim", "H", "--dim", "W").output


def test_tokens_are_refused_and_nothing_points_to_fit(tmp_path):
    with pytest.raises(onnxfit.ConversionError, match="'ids' holds tokens"):
        onnxfit.fit(TOKENS)
    assert "onnxfit fit" not in onnxfit_command("check", saved(TOKENS, tmp_path)).output + str(
        findings(TOKENS, tmp_path)
    )


def test_check_and_lint_point_to_fit(tmp_path):
    path = saved(skip(), tmp_path)
    assert "`onnxfit fit`" in onnxfit_command("check", path).output
    assert "`onnxfit fit`" in onnxfit_command("check", path, "--shape", "1,1,9,8", status=1).output
    assert "`onnxfit fit`" not in onnxfit_command("check", path, "--shape", "1,1,8,8").output
    assert "`onnxfit fit`" in str(findings(skip(), tmp_path))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dim", "Q"], "no input dim 'Q'"),
        (["--fill", "1"], "needs the mode 'constant'"),
        (["--mode", "up"], "'up'"),
        (["--mode", "mask=constant"], "no input 'mask'"),
        (["--fill", "x=dark"], "'dark' is not a valid float"),
        (["--coordinates", "y=polar"], "'polar' is no format"),
        (["--coordinates", "y=xyxy"], "4 or more on its last axis"),
        (["--coordinates", "boxes=xyxy"], "no input or output"),
        (["--keep", "boxes"], "no input or output"),
    ],
)
def test_wrong_usage_is_named(options, message, tmp_path):
    assert (
        message in onnxfit_command("fit", saved(skip(), tmp_path), "-o", tmp_path / "o.onnx", *options, status=2).output
    )


def test_verify_runs_a_size_that_needs_padding_and_finds_a_wrong_pad(tmp_path, monkeypatch):
    command = "fit", saved(skip(), tmp_path), "-o", tmp_path / "out.onnx", "--verify", "--format", "json"
    verification = json.loads(onnxfit_command(*command).stdout)["verification"]
    assert verification["verdict"] == "match" and all(side % 8 for side in verification["runs"][0]["inputs"]["x"][2:])
    build = pad_nodes.build
    monkeypatch.setattr(pad_nodes, "build", lambda *arguments, **options: build(*arguments, **options) * 2)
    assert "does not match" in onnxfit_command(*command, status=1).output
