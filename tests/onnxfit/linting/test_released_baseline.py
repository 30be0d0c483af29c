"""A baseline that release 18de688 wrote for these models still accepts their findings, however they are worded now."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

from tests.support.command import onnxfit_command
from tests.support.graphs import model
from tests.support.lint import IMAGE, NEAREST, aten_nearest, named, resize, warp, wrongly_exported
from tests.support.networks import patch_table, pyramid, windows

BASELINE = Path(__file__).with_name("released_baseline.json")
TENSORRT, WEBGPU = 'target = "tensorrt"', 'device = "webgpu"'
VOLUME = "float[1,1,2,2,2] x, float[1,2,2,2,3] grid => float[?,?,?,?,?] y"
SQUARE = "float[1,1,12,12] x, float[1,1,1,1] w => float[?,?,?,?] y"
MATRIX = "float[N,6] x => float[?,?] y"
SQUEEZE = (
    "then_branch = t () => (float[?] a) { a = Squeeze(x, s) }, else_branch = e () => (float[?,?] b) { b = Neg(x) }"
)
CROP = 'y = Resize <coordinate_transformation_mode="tf_crop_and_resize"> (x, roi, s)'


def with_s(signature, body, *values, **options):
    constant = (
        f"{'int64' if isinstance(values[0], int) else 'float'}[{len(values)}] s = {{{str(values)[1:-1].strip(',')}}}"
    )
    return model(signature, body, constants=constant, **options)


def labelled(*labels):
    x, y = onnx.helper.make_tensor_value_info("x", 1, labels), onnx.helper.make_tensor_value_info("y", 1, [None, None])
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "test", [x], [y])
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 19)], ir_version=9)


MODELS = {
    "scale": (resize(NEAREST, 0.7), ""),
    "roi": (model(IMAGE, CROP, constants="float[8] roi = {0,0,0,0,1,1,0.5,0.5}, float[4] s = {1,1,2,2}"), ""),
    "ceil": (model(SQUARE, "y = MaxPool <kernel_shape=[1,1], strides=[2,2], ceil_mode=1> (x)"), ""),
    "same": (model(SQUARE, 'y = MaxPool <kernel_shape=[3,3], dilations=[2,2], auto_pad="SAME_UPPER"> (x)'), ""),
    "short": (model(SQUARE, 'y = ConvTranspose <strides=[2,2], auto_pad="SAME_UPPER"> (x, w)'), ""),
    "padded": (
        model(SQUARE, 'y = ConvTranspose <strides=[2,2], auto_pad="SAME_UPPER", output_padding=[1,1]> (x, w)'),
        "",
    ),
    "backward": (
        model(MATRIX, "y = Slice(x, a, b, a, a)", constants=f"int64[1] a = {{-1}}, int64[1] b = {{{2**63 - 1}}}"),
        "",
    ),
    "negative": (labelled(-1, "1"), ""),
    "placeholder": (labelled("?", "?"), ""),
    "webgpu_grid": (warp(opset=20), WEBGPU),
    "webgpu_last": (with_s(IMAGE, 'y = Resize <mode="linear"> (x, , s)', 1.0, 2, 2, 1), WEBGPU),
    "cuda": (resize(NEAREST), 'device = "cuda"'),
    "affine": (
        model("float[1,2,3] t, int64[4] s => float[?,?,?,?] y", "y = AffineGrid(t, s)", 20),
        'device = "tensorrt"',
    ),
    "asymmetric": (resize('mode="linear"', opset=10), ""),
    "antialias": (resize('mode="cubic", antialias=1'), TENSORRT),
    "rounding": (resize(scale=1.5), TENSORRT),
    "recorded": (wrongly_exported(), ""),
    "output": (model("float[N,4] x => float[1,4] y", "y = Relu(x)"), ""),
    "value_info": (model(MATRIX, "a = Relu(x) y = Neg(a)", constants="float[1,6] a"), ""),
    "one_size": (with_s(MATRIX, "y = Reshape(x, s)", 4, 3), ""),
    "reshaped": (with_s(MATRIX, "y = Reshape(x, s)", 1, -1), ""),
    "resampled": (with_s("float[N,1,H,W] x => float[N,1,H,W] y", f"y = Resize <{NEAREST}> (x, , , s)", 1, 1, 8, 8), ""),
    "spelling": (warp('mode="linear"', 16), ""),
    "rank": (warp(opset=16, signature=VOLUME), ""),
    "early": (resize('mode="cubic"', opset=10), ""),
    "no_mode": (resize('mode="bilinear"'), ""),
    "attribute": (named(model(IMAGE, "y = Relu <slope=1> (x)")), ""),
    "cycle": (model(IMAGE, "a = Relu(y) y = Relu(a)"), ""),
    "untyped": (model("float[2] x", "y = Relu(x)"), ""),
    "no_import": (model(IMAGE, "y = com.microsoft.Gelu(x)"), ""),
    "no_operator": (model(MATRIX, "y = Gelu(x)", 17), ""),
    "broadcast": (model("float[N,3] x, float[N,4] z => float[?,?] y", "y = Add(x, z)"), ""),
    "no_size": (with_s(MATRIX, "a = Reshape(x, s) b = Transpose(x) y = MatMul(b, a)", 4, 3), ""),
    "index": (with_s(MATRIX, "y = Gather <axis=1> (x, s)", 6), ""),
    "pinned": (pyramid(), "dims.height = 36"),
    "range": (pyramid(), 'dims.height = "32..64:4"'),
    "fixed": (pyramid(), "shapes.image = [1, 3, 32, 32]"),
    "wrong_rank": (pyramid(), "shapes.image = [1, 32, 32]"),
    "free": (pyramid(), 'shapes.image = ["batch", "channels", "height", "width"]'),
    "sides": (pyramid(), ""),
    "patches": (patch_table(), ""),
    "windows": (windows(), ""),
    "least": (model("float[1,1,H,W] x => float[?,?,?,?] y", "y = AveragePool <kernel_shape=[3,3]> (x)"), ""),
    "misread": (warp('mode="linear", padding_mode="reflection"', 20), TENSORRT),
    "volume": (warp(opset=20, signature=VOLUME), TENSORRT),
    "ranks": (with_s("float[N,4] x, bool c => float[?] y", f"y = If(c) <{SQUEEZE}>", 0), TENSORRT),
    "custom": (model(IMAGE, "y = my.Op(x)", my=1), ""),
    "fed": (model("float[N,6] x, int64[2] s => float[?,?] y", "y = Reshape(x, s)"), "dims.N = 2"),
    "newer": (model(IMAGE, "y = Relu(x)", 99), ""),
    "aten": (aten_nearest(), ""),
    "upsample": (with_s(IMAGE, "y = Upsample(x, s)", 1.0, 1, 2, 2, opset=9), ""),
    "plugin": (model(IMAGE, "a = mmcv.MMCVRoiAlign(x) y = trt.EfficientNMS_TRT(a)", mmcv=1, trt=1), ""),
}
ONE_RULE_ON_SEVERAL_AXES = ["free", "sides", "patches", "windows", "least"]


def lint_arguments(name, folder):
    proto, settings = MODELS[name]
    onnx.save(proto, folder / f"{name}.onnx")
    (folder / "onnxfit.toml").write_text(f'[[models]]\nfiles = "*.onnx"\n{settings}')
    return "lint", folder / f"{name}.onnx", "--baseline", folder / BASELINE.name


@pytest.mark.parametrize("name", MODELS)
def test_each_entry_still_accepts_a_finding(name, tmp_path):
    entries = json.loads(Path(shutil.copy(BASELINE, tmp_path)).read_text())["models"][f"{name}.onnx"]
    report = onnxfit_command(*lint_arguments(name, tmp_path)).stdout
    # The three dims that one Resize freezes are one finding, which takes all their entries.
    accepted = 1 if name in ONE_RULE_ON_SEVERAL_AXES else 2 if name == "resampled" else len(entries)
    assert f"; {accepted} accepted by the baseline" in report, (entries, report)


@pytest.mark.parametrize("name", ONE_RULE_ON_SEVERAL_AXES)
def test_a_rule_on_several_axes_needs_all_its_entries_and_writes_the_same(name, tmp_path):
    stored, arguments = json.loads(BASELINE.read_text()), lint_arguments(name, tmp_path)
    entries = stored["models"][f"{name}.onnx"]
    assert len(entries) > 1
    arguments[-1].write_text(json.dumps({**stored, "models": {f"{name}.onnx": entries[1:]}}))
    assert "[size-condition]" in onnxfit_command(*arguments).stdout
    onnxfit_command(*arguments, "--update-baseline")
    written = json.loads(arguments[-1].read_text())["models"][f"{name}.onnx"]
    assert sorted(entry["key"] for entry in written) == sorted(entry["topic"].split(" where ")[1] for entry in entries)


@pytest.mark.parametrize(
    ("name", "old", "new", "is_accepted"),
    [
        ("pinned", "the inputs must agree", "in other words", True),
        ("pinned", "36", "44", False),
        ("broadcast", "must broadcast", "in other words", True),
        ("reshaped", "to the constant", "in other words", True),
        ("reshaped", "N is declared", "M is declared", False),
        ("one_size", "must be 2", "must be 3", False),
        ("fixed", "is fixed at 1", "is fixed at 2", False),
    ],
)
def test_an_entry_is_known_by_its_facts_and_not_by_its_explanation(name, old, new, is_accepted, tmp_path):
    stored, arguments = json.loads(BASELINE.read_text()), lint_arguments(name, tmp_path)
    entries = stored["models"][f"{name}.onnx"]
    assert any(old in entry["topic"] for entry in entries)
    for entry in entries:
        entry["topic"] = entry["topic"].replace(old, new)
    arguments[-1].write_text(json.dumps(stored))
    onnxfit_command(*arguments, "--fail-on", "warning", status=0 if is_accepted else 1)
