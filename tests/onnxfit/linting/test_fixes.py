"""After --fix the findings are gone, and the model computes what it did."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper

from onnxfit.files import reading
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, operators, session
from tests.support.lint import (
    IMAGE,
    NEAREST,
    WARP,
    aten_nearest,
    findings,
    named,
    report,
    resize,
    rules_of,
    warp,
    wrongly_exported,
)

TENSORRT = ("--target", "tensorrt")


def outputs(proto, **feeds):
    return session(proto).run(None, feeds)[0]


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def fix(proto, folder, *options, config=None):
    """The model after --fix, and the rules that still speak, which a second run must confirm."""
    left = findings(proto, folder, "--fix", *options, config=config)
    written = (folder / "model.onnx").read_bytes()
    assert report(folder, "--fix", *options)["findings"] == left
    assert (folder / "model.onnx").read_bytes() == written
    return onnx.load(folder / "model.onnx"), rules_of(left)


def declared(values):
    return {each.name: [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in values}


@pytest.mark.parametrize(
    ("proto", "options", "left"),
    [
        (warp('mode="linear"', 20), TENSORRT, []),
        (warp('mode="cubic", padding_mode="border"', 20), TENSORRT, []),
        (resize('mode="linear", antialias=1, exclude_outside=1', 0.5), TENSORRT, []),
        (model(IMAGE, "y = Upsample(x, s)", 9, constants="float[4] s = {1, 1, 2, 3}"), (), []),
        (model(WARP, "y = com.microsoft.GridSample(x, grid)", 13, com_microsoft=1), (), []),
        (model("float[N,1,H,W] x => float[N,1,H,W] y", "y = Concat <axis=2> (x, x)"), (), []),
    ],
)
def test_a_safe_fix_keeps_the_values(proto, options, left, tmp_path):
    assert any(each["fix"] == "safe" for each in findings(proto, tmp_path, *options))
    after, rules = fix(proto, tmp_path, *options)
    assert rules == left
    onnx.checker.check_model(after, full_check=True)
    feeds = {"x": noise(2, 1, 6, 8), "grid": noise(2, 4, 4, 2)}
    feeds = {each.name: feeds[each.name] for each in proto.graph.input}
    np.testing.assert_allclose(outputs(after, **feeds), outputs(proto, **feeds), atol=1e-5)


def test_an_aten_node_becomes_its_call_and_what_it_hid_is_mended_too(tmp_path):
    proto = aten_nearest()
    proto.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    after, rules = fix(proto, tmp_path)
    assert (rules, declared(after.graph.output)) == ([], {"y": ["N", 1, 8, 8]})
    x = noise(2, 1, 4, 4)
    np.testing.assert_array_equal(outputs(after, x=x), F.interpolate(torch.from_numpy(x), 8))


def test_a_fix_that_changes_values_needs_unsafe_fixes(tmp_path):
    proto, x = wrongly_exported(), noise(1, 1, 224, 224)
    wanted = F.interpolate(torch.from_numpy(x), 256).numpy()
    assert not np.array_equal(outputs(proto, x=x), wanted)
    assert fix(proto, tmp_path) == (proto, ["differs-from-pytorch"])
    after, rules = fix(proto, tmp_path, "--unsafe-fixes")
    assert rules == []
    np.testing.assert_array_equal(outputs(after, x=x), wanted)


def test_a_safe_fix_beside_an_unsafe_one_leaves_that_node_alone(tmp_path):
    proto = wrongly_exported()
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    proto.graph.input.append(helper.make_tensor_value_info("grid", 1, [1, 2, 2, 2]))
    proto.graph.output.append(helper.make_tensor_value_info("z", 1, [1, 1, 2, 2]))
    proto.graph.node.append(helper.make_node("GridSample", ["x", "grid"], ["z"], domain="com.microsoft"))
    after, rules = fix(proto, tmp_path)
    assert rules == ["differs-from-pytorch"]
    assert after.graph.node[0] == proto.graph.node[0]


def test_a_fix_says_what_it_assumed(tmp_path):
    proto = model("float[1,1,2,2,2] x, float[1,2,2,2,3] g => float[1,1,2,2,2] y", "y = GridSample3D(x, g)", 20)
    assert "the plugin's defaults are used" in onnxfit_command("lint", saved(proto, tmp_path), "--fix").stdout


@pytest.mark.parametrize(
    "body",
    [
        "y = mmdeploy.TRTBicubicInterpolate <scale_factor=[1.5, 1.5]> (x)",
        'y = com.microsoft.GridSample <mode="nearest", padding_mode="reflection"> (x, grid)',
    ],
)
def test_a_kernel_that_differs_from_pytorch_is_not_replaced_safely(body, tmp_path):
    proto = model(WARP, body, mmdeploy=1, com_microsoft=1)
    assert fix(proto, tmp_path) == (proto, ["unportable-node"])
    assert "unportable-node" not in fix(proto, tmp_path, "--unsafe-fixes")[1]


def test_ignored_and_unconvertible_nodes_stay(tmp_path):
    call = 'org.pytorch.aten.ATen <operator="upsample_nearest2d">'
    body = f'a = {call} (x, size) b = {call} (x, size) y = org.pytorch.aten.ATen <operator="fft"> (a, b)'
    proto = named(
        model("float[1,1,4,4] x => float[?,?,?,?] y", body, constants="int64[2] size = {8, 8}", org_pytorch_aten=1)
    )
    after, rules = fix(proto, tmp_path, config='[[models]]\nfiles = "*"\nignore-nodes = ["node_0"]')
    assert [node.name for node in after.graph.node if node.op_type == "ATen"] == ["node_0", "node_2"]
    assert rules == ["unportable-node"]


def test_a_node_that_the_converter_refuses_does_not_hold_up_the_others(tmp_path):
    body = 'a = GridSample <mode="linear"> (x, grid) b = my.Op(a) y = Resize <mode="linear", antialias=1> (b, , s)'
    proto = model(WARP, body, 20, constants="float[4] s = {1, 1, 2, 2}", my=1)
    options = (*TENSORRT, "--select", "tensorrt-misread,tensorrt-refused")
    assert [each["fix"] for each in findings(proto, tmp_path, *options)] == ["safe", None]
    (left,) = report(tmp_path, "--fix", *options)["findings"]
    assert (left["rule"], left["fix"]) == ("tensorrt-refused", None)
    assert rules_of(report(tmp_path, *options)["findings"]) == ["tensorrt-refused"]


def test_a_false_shape_in_a_subgraph_is_rewritten(tmp_path):
    branches = (f"{name}_branch = g () => (float[1,4] {name}) {{ {name} = Neg(x) }}" for name in ("then", "else"))
    after, rules = fix(model("float[N,4] x, bool c => float[N,4] y", f"y = If(c) <{', '.join(branches)}>"), tmp_path)
    assert (rules, declared(after.graph.node[0].attribute[0].g.output)) == ([], {"then": ["N", 4]})


def test_a_mode_is_respelled_once_in_a_function_that_is_called_twice(tmp_path):
    function = '<domain: "my", opset_import: ["": 16]> f (a, g) => (b) { b = GridSample <mode="cubic"> (a, g) }'
    after, rules = fix(model(WARP, "a = my.f(x, grid) y = my.f(a, grid)", 16, functions=function, my=1), tmp_path)
    assert (rules, after.functions[0].node[0].attribute[0].s) == ([], b"bicubic")
    assert outputs(after, x=noise(1, 1, 5, 5), grid=noise(1, 4, 4, 2)).shape == (1, 1, 4, 4)


def test_only_bad_names_and_false_shapes_are_rewritten(tmp_path):
    signature = "float[-1,None,None,C] x => float[-1,None,None,C] y, float[?,?,?,twice] z, float[1,?,?,?] w"
    after, rules = fix(model(signature, "y = Relu(x) z = Concat <axis=3> (y, y) n = Neg(y) w = Neg(n)"), tmp_path)
    names = ["x_0", "x_1", "x_2", "C"]
    assert (rules, declared(after.graph.input), list(after.graph.value_info)) == ([], {"x": names}, [])
    assert declared(after.graph.output) == {"y": names, "z": [0, 0, 0, "twice"], "w": names}


def test_a_declaration_that_shows_a_frozen_dim_is_kept(tmp_path):
    body, constants = f"y = Resize <{NEAREST}> (x, , , s)", "int64[4] s = {1, 1, 8, 8}"
    proto = model("float[1,1,H,8] x => float[1,1,H,8] y", body, constants=constants)
    assert fix(proto, tmp_path) == (proto, ["false-declared-shape", "frozen-dynamic-dim"])


@pytest.mark.parametrize("external", [False, True])
def test_weights_survive_a_fix_in_place(external, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LEAST_SCANNED", 0)
    proto, weights = model("float[N,1024] x => float[1,1024] y", "y = MatMul(x, w)"), noise(1024, 1024)
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=external, location="m.data")
    assert "no findings in 1 file; 1 fixed" in onnxfit_command("lint", tmp_path, "--fix").stdout
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load(tmp_path / "m.onnx").graph.initializer[0]), weights)
    assert len(list(tmp_path.iterdir())) == 1 + external


def test_diff_shows_the_change_and_writes_nothing(tmp_path):
    path = saved(aten_nearest(), tmp_path)
    result = onnxfit_command("lint", path, "--diff", status=1)
    assert "-y = org.pytorch.aten::ATen(x, size, operator='upsample_nearest2d')" in result.stdout
    assert "+y = Resize(x, " in result.stdout
    assert result.stderr == "would fix 1 finding in 1 file\n"
    assert operators(onnx.load(path)) == ["ATen"]
    onnxfit_command("lint", path, "--fix")
    assert onnxfit_command("lint", path, "--diff").stdout == ""


@pytest.mark.parametrize(
    ("opset", "body", "constants"),
    [
        (10, 'y = Resize <mode="linear"> (x, s)', "float[4] s = {1, 2, 3, 1}"),
        (11, 'y = Resize <mode="linear"> (x, e, e, s)', "float[0] e = {}, int64[4] s = {1, 9, 4, 3}"),
        (18, 'y = Resize <mode="linear", antialias=1> (x, , s)', "float[4] s = {1, 0.5, 2, 1}"),
        (18, 'y = Resize <mode="linear", axes=[-2, 1]> (x, , , s)', "int64[2] s = {9, 4}"),
        (18, 'n = Shape(x) s = Mul(n, k) y = Resize <mode="linear"> (x, , , s)', "int64[4] k = {1, 2, 3, 1}"),
        (
            18,
            'y = Resize <mode="linear", coordinate_transformation_mode="tf_crop_and_resize"> (x, r, , s)',
            "float[8] r = {0, 0.1, 0.3, 0, 1, 0.8, 0.6, 1}, int64[4] s = {1, 9, 4, 3}",
        ),
    ],
)
def test_a_channels_last_resize_is_transposed(opset, body, constants, tmp_path):
    proto, x = model("float[1,H,W,3] x => float[1,?,?,3] y", body, opset, constants=constants), noise(1, 6, 7, 3)
    fixed, left = fix(proto, tmp_path, "--device", "cuda", "--select", "cuda-misread")
    assert not left and operators(fixed).count("Transpose") == 2
    np.testing.assert_allclose(outputs(fixed, x=x), outputs(proto, x=x), atol=1e-5)
