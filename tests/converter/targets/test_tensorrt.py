"""Models for TensorRT, read by NVIDIA's own parser and builder."""

from unittest.mock import ANY

import numpy as np
import onnx
import pytest

import converter.tensorrt
import onnxfit
import shapeinf
from converter.target import Effect
from converter.targets import target_named
from converter.tensorrt.annotations import layers_of
from tests.support import tensorrt
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, operators, run, session
from tests.support.pytorch import assert_same, matches_pytorch, noise
from tests.support.tensorrt import FIXED, MISREADS

RELEASES = pytest.mark.parametrize("release", [MISREADS, FIXED])
IMAGE, GRID = "float[1,2,6,8] x", "float[1,2,6,8] x, float[1,3,3,2] grid"
DOUBLED = "float[4] s = {1, 1, 2, 2}"


def resized(settings, constants=DOUBLED, inputs="x, , s", signature=IMAGE):
    return model(signature, f"y = Resize{f'<{settings}>' if settings else ''}({inputs})", constants=constants)


REFUSED = {
    "rank 5": model("float[1,2,3,4,5] x, float[1,2,2,2,3] grid", "y = GridSample(x, grid)", 20),
    "affine grid": model("float[1,2,3] x", "y = AffineGrid(x, s)", 20, constants="int64[4] s = {1, 1, 3, 4}"),
    "antialias": resized('mode="linear", antialias=1', "int64[4] s = {1, 2, 3, 3}", "x, , , s"),
    "aspect ratio": resized('axes=[2,3], keep_aspect_ratio_policy="not_larger"', "int64[2] s = {3, 5}", "x, , , s"),
    "symmetric": resized('mode="linear", coordinate_transformation_mode="half_pixel_symmetric"'),
    "crop": resized(
        'mode="linear", coordinate_transformation_mode="tf_crop_and_resize"',
        "float[8] roi = {0, 0, 0.2, 0.1, 1, 1, 1.3, 0.8}, int64[4] s = {1, 2, 5, 5}",
        "x, roi, , s",
    ),
    "tf nearest": resized(
        'coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor"',
        "int64[4] s = {1, 2, 7, 9}",
        "x, , , s",
    ),
    "axes beside a dynamic batch": resized("axes=[2,3]", "int64[2] s = {12, 16}", "x, , , s", "float[N,2,6,8] x"),
    "empty sizes": resized("", f"{DOUBLED}, int64[0] none = {{}}", "x, , s, none"),
    "cubic with channels last": resized('mode="cubic"', "float[4] s = {1, 2, 2, 1}"),
    "int32": resized("", signature="int32[1,2,6,8] x"),
    "uint8 resize": resized("", signature="uint8[1,2,6,8] x"),
    "uint8 pad": model("uint8[2,6] x", "y = Pad(x, p)", constants="int64[4] p = {0, 1, 0, 2}"),
}


def typed(proto):
    """The parser wants to be told each output's type."""
    for output in proto.graph.output:
        output.type.tensor_type.elem_type = proto.graph.input[0].type.tensor_type.elem_type
    return proto


def feeds_for(proto):
    tensors = {each.name: each.type.tensor_type for each in proto.graph.input}
    return {
        name: noise(
            [dim.dim_value or 2 for dim in each.shape.dim], "float32" if each.elem_type == 1 else "uint8"
        ).astype(onnx.helper.tensor_dtype_to_np_dtype(each.elem_type))
        for name, each in tensors.items()
    }


def profile_for(proto):
    is_dynamic = any(dim.dim_param for each in proto.graph.input for dim in each.type.tensor_type.shape.dim)
    return {name: (array.shape,) * 2 for name, array in feeds_for(proto).items() if is_dynamic}


def harms(proto, target="tensorrt"):
    sites = shapeinf.infer(proto).graph.sites
    return {violation.effect for site in sites for violation in target_named(target).review(site)}


def assert_read_as_annotated(release, proto, profile=None):
    parsed = tensorrt.parse(release, proto, profile)
    assert parsed.builds
    for each in layers_of(proto):
        annotated = {name: setting["name"] for name, setting in each.to_dict()["settings"].items()}
        assert annotated.items() <= parsed.layers[each.node].items()
    return parsed


@pytest.mark.parametrize("name", REFUSED)
def test_what_the_table_calls_refused_is_refused(name):
    assert Effect.REFUSED in harms(REFUSED[name])
    assert not tensorrt.parse(MISREADS, typed(REFUSED[name]), profile_for(REFUSED[name])).builds


@pytest.mark.parametrize("name", sorted(REFUSED.keys() - {"empty sizes"}))  # onnxruntime refuses that one too
def test_converting_keeps_the_values_and_leaves_no_limitation(name):
    source = typed(REFUSED[name])
    converted = onnxfit.convert(source, target="tensorrt").model
    assert_same(run(converted, **feeds_for(source))[0], run(source, **feeds_for(source))[0], 1e-5)
    assert not harms(converted)
    again = onnxfit.convert(converted, target="tensorrt")
    assert (again.changes, again.model) == ([], converted)


@RELEASES
@pytest.mark.parametrize("name", REFUSED)
def test_what_was_refused_builds_once_converted(release, name):
    converted = onnxfit.convert(typed(REFUSED[name]), target="tensorrt").model
    assert_read_as_annotated(release, converted, profile_for(converted))


def test_the_default_export_is_read_as_nearest_until_it_is_converted():
    source = typed(model(GRID, '[warp] y = GridSample<mode="linear">(x, grid)', 20))
    assert harms(source) == {Effect.MISREAD}
    assert tensorrt.parse(MISREADS, source).layers["warp"]["interpolation_mode"] == "kNEAREST"
    assert tensorrt.parse(FIXED, source).layers["warp"]["interpolation_mode"] == "kLINEAR"
    converted = onnxfit.convert(source, target="tensorrt").model
    assert operators(converted) == ["GridSample"]
    assert assert_read_as_annotated(MISREADS, converted).layers["warp"]["interpolation_mode"] == "kLINEAR"


@pytest.mark.parametrize(("old", "mode", "new"), [(16, "bilinear", 20), (16, "bicubic", 22), (20, "cubic", 19)])
def test_a_move_between_opsets_gives_no_name_that_is_misread(old, mode, new):
    source = typed(model(GRID, f'y = GridSample<mode="{mode}">(x, grid)', old))
    converted = onnxfit.convert(source, opset=new, target="tensorrt").model
    assert not harms(converted)
    assert ("GridSample" in operators(converted)) == (mode != "bicubic")
    assert_same(run(converted, **feeds_for(source))[0], run(source, **feeds_for(source))[0])


CALLS = [
    ("interpolate", {"scale_factor": 2}),
    ("interpolate", {"scale_factor": 0.7, "mode": "bilinear"}),
    ("interpolate", {"size": (9, 5), "mode": "bicubic", "align_corners": True}),
    ("interpolate", {"size": (4, 5), "mode": "bicubic", "antialias": True}),
    ("interpolate", {"size": (4, 5), "mode": "area"}),
    ("grid_sample", {"padding_mode": "reflection", "align_corners": False}),
    ("grid_sample", {"mode": "bicubic", "padding_mode": "border", "align_corners": True}),
    ("pad", {"pad": (1, 2, 2, 1), "mode": "reflect"}),
    ("pad", {"pad": (2, -1, 1, 1), "mode": "circular"}),
]


@RELEASES
@pytest.mark.parametrize(("op", "arguments"), CALLS, ids=str)
def test_dynamic_calls_match_pytorch_and_build(release, op, arguments):
    feeds = {"input": noise((2, 3, 10, 9))} | ({"grid": noise((2, 4, 4, 2), spread=2)} if op == "grid_sample" else {})
    made = matches_pytorch(op, feeds, dynamic=True, target="tensorrt", **arguments)
    assert not harms(made)
    largest = {name: (2, 3, 40, 40) if name == "input" else array.shape for name, array in feeds.items()}
    assert_read_as_annotated(release, made, {name: (array.shape, largest[name]) for name, array in feeds.items()})


@pytest.mark.parametrize("scale", [0.7, 2.3, 1.1, 0.35, 1 / 3, 2**-0.5])
def test_lengths_are_pytorchs_without_float64(scale):
    made = onnxfit.make("interpolate", {"input": [1, 1, "L"]}, target="tensorrt", scale_factor=scale)
    assert onnx.TensorProto.DOUBLE not in [node.attribute[0].i for node in made.graph.node if node.op_type == "Cast"]
    runner = session(made)
    for length in range(10, 6000, 10):
        assert runner.run(None, {"input": np.zeros((1, 1, length), np.float32)})[0].size == int(length * scale)
    assert onnxfit.check(made).to_dict()["verdict"] != "unknown"


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("interpolate", {"scale_factor": 0.5, "mode": "bilinear", "native": True}),
        ("grid_sample", {"padding_mode": "reflection", "native": True}),
        ("pad", {"pad": (1, 1), "dtype": "float64"}),
    ],
)
def test_a_form_that_only_a_gpu_could_confirm_says_so(op, arguments):
    inputs = {"input": [1, 1, 5, 5]} | ({"grid": [1, 2, 2, 2]} if op == "grid_sample" else {})
    with pytest.warns(onnxfit.InexactWarning, match="not verified on TensorRT"):
        onnxfit.make(op, inputs, target="tensorrt", **arguments)


def test_each_release_gets_what_it_has():
    volume = {"input": [1, 1, 2, 2, 2], "grid": [1, 2, 2, 2, 3]}
    assert "GridSample" not in operators(onnxfit.make("grid_sample", volume, target="tensorrt-11.1"))
    assert operators(onnxfit.make("grid_sample", volume, target="TensorRT-11.2.0.113")) == ["GridSample"]
    circular = {"inputs": {"input": [1, 1, 4]}, "pad": (1, 1), "mode": "circular"}
    assert operators(onnxfit.make("pad", target="tensorrt", **circular)) == ["Pad"]
    sliced = layers_of(onnxfit.make("pad", target="tensorrt-8.6", **circular))
    assert [each.to_dict()["settings"] for each in sliced] == [
        {"sample_mode": {"name": "kSTRICT_BOUNDS", "value": 0}}
    ] * 2
    assert harms(REFUSED["antialias"], "tensorrt-9") == {Effect.MISREAD}


@pytest.mark.parametrize("text", ["trt", "tensorrt-8.4", "tensorrt-8", "tensorrt-ten", ""])
def test_a_target_that_does_not_exist_is_refused(text):
    with pytest.raises(onnxfit.InvalidCallError, match="target"):
        target_named(text)


def test_an_old_resize_is_raised_and_expanded_in_one_conversion():
    source = model(IMAGE, 'y = Resize<mode="linear">(x, s)', 10, constants="float[4] s = {1, 1, 1.3, 1.3}")
    converted = onnxfit.convert(typed(source), target="tensorrt").model
    assert not harms(converted)
    assert_same(run(converted, **feeds_for(source))[0], run(source, **feeds_for(source))[0])


def test_what_cannot_be_mended_is_named_and_the_model_is_still_written(tmp_path):
    body = """
        [branch] y = If(flag) <
            then_branch = a () => (float[6,8] flat) { flat = Identity(x) },
            else_branch = b () => (float[8] summed) { summed = ReduceSum<keepdims=0>(x, first) }>
        [distinct] z = Unique(x)"""
    source = model("float[6,8] x, bool flag", body, constants="int64[1] first = {0}")
    assert onnxfit.convert(source, target="tensorrt").to_dict()["unresolved"] == [
        {"reason": "TensorRT refuses an If whose branches give different ranks", "nodes": ["branch"], "help": ANY},
        {"reason": "TensorRT has no Unique", "nodes": ["distinct"], "help": ANY},
    ]
    printed = onnxfit_command("convert", saved(source, tmp_path), "-o", tmp_path / "out.onnx", "--target", "tensorrt")
    assert "warning: TensorRT has no Unique\n  at: distinct\n  help: write the call" in printed.stdout
    assert (tmp_path / "out.onnx").exists()


def test_annotations_follow_each_call_of_a_function():
    function = """<domain: "local", opset_import: ["": 19]>
        Padded <mode> (x, p) => (y) { y = Pad<mode: string = @mode>(x, p) }"""
    body = 'a = local.Padded<mode="edge">(x, p)  y = local.Padded<mode="reflect">(a, p)'
    source = model("float[4] x", body, constants="int64[2] p = {1, 1}", functions=function, local=1)
    converted = onnxfit.convert(source, target="tensorrt").model
    assert [each.to_dict()["settings"]["sample_mode"]["name"] for each in layers_of(converted)] == [
        "kCLAMP",
        "kREFLECT",
    ]
    x = np.arange(4, dtype=np.float32)
    assert_same(run(converted, x=x)[0], run(source, x=x)[0])


@pytest.mark.parametrize(("op", "arguments"), [CALLS[2], CALLS[6], CALLS[7]], ids=str)
def test_settings_are_applied_to_a_layer_of_the_api(op, arguments):
    inputs = {"input": [1, 1, 5, 5]} | ({"grid": [1, 2, 2, 2]} if op == "grid_sample" else {})
    [layer] = onnxfit.convert(onnxfit.make(op, inputs, **arguments), target="tensorrt").layers
    wanted = {name: setting["name"] for name, setting in layer.to_dict()["settings"].items()}
    assert wanted.items() <= tensorrt.in_release(FIXED, tensorrt.settings_after, layer).items()


@pytest.mark.parametrize("name", converter.tensorrt.__all__)
def test_the_enums_have_nvidias_values(name):
    ours = {member.name: member.value for member in getattr(converter.tensorrt, name)}
    assert ours == tensorrt.in_release(FIXED, tensorrt.enum_values, name)
