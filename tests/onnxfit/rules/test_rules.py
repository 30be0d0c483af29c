"""Models that trigger each rule, and near misses that do not."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, shape_inference

from converter.sampling.spec import MODE_NAMES
from onnxfit import make
from onnxfit.files import reading
from onnxfit.rules.catalogue import LINT_RULES, RULES
from shapeinf.graph.storage import Extent
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, ones, run, session
from tests.support.half_faults import HALF, SINGLE, at_the_limit, counting, rms_norm
from tests.support.lint import (
    IMAGE,
    NEAREST,
    aten_nearest,
    findings,
    named,
    report,
    resize,
    rules_of,
    warp,
    wrongly_exported,
)
from tests.support.networks import pyramid

TENSORRT, WEBGPU, ON_TENSORRT = ("--target", "tensorrt"), ("--device", "webgpu"), ("--device", "tensorrt")
CUDA, OPENVINO = ("--device", "cuda"), ("--target", "openvino")
VOLUME = "float[1,1,2,2,2] x, float[1,2,2,2,3] grid => float[?,?,?,?,?] y"
RELU = model(IMAGE, "y = Relu(x)")
FED_SHAPE = model("float[N,6] x, int64[2] s => float[?,?] y", "y = Reshape(x, s)")
FOREIGN = model(IMAGE, "y = my.Op(x)", my=1)


class Case(NamedTuple):
    proto: onnx.ModelProto
    says: str | None
    """A part of the finding, with its severity in front; None if the rule must be quiet."""
    options: tuple = ()
    sizes: str = ""


def integers(name, values):
    return f"int64[{values.count(',') + 1}] {name} = {{{values}}}"


def sized(sizes, signature="float[N,1,H,W] x => float[?,?,?,?] y"):
    return model(signature, f"y = Resize <{NEAREST}> (x, , , s)", constants=integers("s", sizes))


def shrunk(coordinates, width):
    body = f'y = Resize <mode="linear", coordinate_transformation_mode="{coordinates}"> (x, , , s)'
    return model(f"float[1,1,1,{width}] x => float[1,1,1,1] y", body, constants=integers("s", "1, 1, 1, 1"))


def reshape(target, signature="float[N,6] x => float[?,?] y"):
    return model(signature, "y = Reshape(x, s)", constants=integers("s", target))


def assuming(tree, cause="tracing"):
    proto = reshape("-1, 12")
    record = {"holds": tree, "cause": cause, "source": "net.py:3", "code": None}
    helper.set_model_props(proto, {"onnxfit.assumptions": json.dumps({"format": 1, "assumptions": [record]})})
    return proto


def gathered_from(start):
    body = "n = Size(x)  r = Range(start, n, one)  y = Gather(x, r)"
    return model("float[N] x => float[?] y", body, constants=f"int64 start = {{{start}}}, int64 one = {{1}}")


def pool(attributes, opset=19):
    return model("float[1,1,12,12] x => float[?,?,?,?] y", f"y = MaxPool <{attributes}> (x)", opset)


def transposed(attributes, kernel=3):
    signature = f"float[1,1,5,5] x, float[1,1,{kernel},{kernel}] w => float[?,?,?,?] y"
    return model(signature, f'y = ConvTranspose <strides=[2,2], auto_pad="SAME_UPPER"{attributes}> (x, w)')


def reversal(end):
    constants = f"int64[1] a = {{-1}}, int64[1] b = {{{end}}}, int64[1] axis = {{0}}"
    return model("float[5] x => float[?] y", "y = Slice(x, a, b, axis, a)", constants=constants)


def crop(roi):
    body = 'y = Resize <coordinate_transformation_mode="tf_crop_and_resize"> (x, roi, s)'
    return model(IMAGE, body, constants=f"float[8] roi = {{{roi}}}, float[4] s = {{1, 1, 2, 2}}")


def labelled(*labels, output=None):
    """A Relu whose dims have names that onnx's text syntax cannot write."""
    x, y = (
        helper.make_tensor_value_info(*each) for each in (("x", 1, labels), ("y", 1, output or [None] * len(labels)))
    )
    return helper.make_model(helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "test", [x], [y]))


def squeezing(otherwise):
    branches = f"then_branch = t () => (float[?] a) {{ a = Squeeze(x, zero) }}, else_branch = e () => ({otherwise}"
    signature = "float[N,4] x, bool c => float[?] y"
    return model(signature, f"y = If(c) <{branches}>", constants="int64[1] zero = {0}")


def declaring_one_row(test):
    branches = "then_branch = t () => (float[1,4] a) { a = Relu(x) }, else_branch = e () => (b) { b = Neg(x) }"
    body = f"n = Shape <end=1> (x) is_one = Equal(n, one) both = And(is_one, fed) y = If({test}) <{branches}>"
    return model("float[N,4] x, bool fed => float[N,4] y", body, constants="int64[1] one = {1}")


def with_computed_batch(node, signature):
    body = f"n = Shape <end=1> (x) s = Concat <axis=0> (n, rest) y = {node}"
    return model(signature, body, constants="int64[2] rest = {2, 6}")


def channels_last(mode):
    return model(IMAGE, f'y = Resize <mode="{mode}"> (x, , s)', constants="float[4] s = {1, 2, 2, 1}")


def upsample(opset):
    return model(IMAGE, "y = Upsample(x, s)", opset, constants="float[4] s = {1, 1, 2, 2}")


LAST_WINDOW = "kernel_shape=[1,1], strides=[2,2], ceil_mode=1"
AMBIGUOUS = [
    Case(resize(NEAREST, 0.7, signature="float[1,1,10,720] x => float[?,?,?,?] y"), "503 in PyTorch, 504 in onnxr"),
    Case(pool(LAST_WINDOW), "12 gives 6 in onnxruntime and 7 by"),
    Case(pool('kernel_shape=[3,3], dilations=[2,2], auto_pad="SAME_UPPER"'), "auto_pad SAME_UPPER"),
    Case(transposed(", output_padding=[1,1]"), "output_padding"),
    Case(reversal(2**63 - 1), "backward Slice"),
]
CASES = {
    "ambiguous-output-size": [
        *AMBIGUOUS,
        Case(resize(NEAREST, 0.7), "warning the output size depends on how the scale is rounded"),
        Case(crop("0, 0, 0.25, 0.25, 1, 1, 0.75, 0.75"), "extent of roi"),
        Case(transposed("", kernel=1), "5 gives 9 in onnxruntime and 10 by"),
        Case(resize(NEAREST, 0.7, signature="float[1,1,11,11] x => float[?,?,?,?] y"), None),
        Case(resize(NEAREST, 1.5), None),
        Case(crop("0, 0, 0, 0, 1, 1, 1, 1"), None),
        Case(pool(LAST_WINDOW, 22), None),
        Case(model(IMAGE, "y = MaxPool <kernel_shape=[3,3], strides=[2,2], ceil_mode=1> (x)"), None),
        Case(pool('kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER"'), None),
        Case(transposed(""), None),
        Case(reversal(-(2**63) + 1), None),
    ],
    "bad-dim-name": [
        Case(labelled(-1, 4), "warning a dim has the size -1"),
        Case(labelled("1", 4), "the name '1'"),
        Case(labelled("?", "?"), "share the placeholder '?'"),
        Case(labelled("None", "H", output=[None, "None"]), "axis 0 of 'x', axis 1 of 'y'"),
        Case(labelled("?", 4, output=["?", 4]), None),
        Case(labelled("N", "N", None, None), None),
    ],
    "cpu-fallback": [
        Case(warp(opset=20), "warning WebGPU has no GridSample at opset 20, so the node runs on the CPU", WEBGPU),
        Case(resize(NEAREST), "note CUDA has no Resize at opset 19 before onnxruntime 1.25", ("--device", "CUDA")),
        Case(
            model("bfloat16[4] x, int64[2] p", "y = Pad(x, p)", 18),
            "1.32, and neither has the CPU, so the model does not load",
            CUDA,
        ),
        Case(model("float[1,2,3] t, int64[4] s", "y = AffineGrid(t, s)", 20), "has no AffineGrid", ON_TENSORRT),
        Case(resize(NEAREST), None, ON_TENSORRT),
        Case(resize('mode="linear", antialias=1'), "error WebGPU has no Resize with", ("--target", "webgpu")),
        Case(warp(opset=19), None, WEBGPU),
        Case(warp(opset=20), None),
    ],
    "cuda-misread": [
        Case(channels_last("linear"), "error CUDA gives wrong values", CUDA),
        Case(resize('mode="cubic", antialias=1'), "error CUDA gives wrong values", ("--target", "cuda")),
        Case(resize(NEAREST, 1.5), "note nearest Resize with an output on the boundary", CUDA),
        Case(channels_last("cubic"), "CUDA gives wrong values", ON_TENSORRT),
        Case(channels_last("linear"), None, ON_TENSORRT),
        Case(channels_last("nearest"), None, CUDA),
        Case(resize('mode="linear"'), None, CUDA),
        Case(channels_last("linear"), None),
    ],
    "differs-from-pytorch": [
        Case(resize('mode="linear"', opset=10), "warning no mode of PyTorch matches: its coordinates are asymmetric"),
        Case(resize('mode="cubic", antialias=1'), "cubic_coeff_a is -0.75"),
        Case(resize(scale=1.5), "round_prefer_floor"),
        Case(wrongly_exported(), "size=(256, 256), mode='nearest') that it was exported from"),
        Case(shrunk("pytorch_half_pixel", 10), "axis 3 shrinks to length 1"),
        Case(shrunk("pytorch_half_pixel", 1), None),
        Case(shrunk("half_pixel", 10), None),
        Case(resize(scale=2), None),
        Case(resize('mode="linear"', 1.5), None),
    ],
    "false-declared-shape": [
        Case(model("float[N,4] x => float[1,4] y", "y = Relu(x)"), "warning 'y' is declared as [1, 4], but the"),
        Case(model("float[N,4] x => float[N,4] y", "y = Concat <axis=0> (x, x)"), "[2 * N, 4]"),
        Case(model("float[N,4] x => float[M,4] y", "y = Concat <axis=0> (x, x)"), None),
        Case(model('float[P] k, float[S] x => float["P + 1"] y', "y = Concat <axis=0> (k, x)"), "computes [P + S]"),
        Case(model('float[P] k, float[1] x => float["P + 1"] y', "y = Concat <axis=0> (k, x)"), None),
        Case(declaring_one_row("fed"), "If#3 > then_branch > Relu#0 'a' is declared as [1, 4]"),
        Case(declaring_one_row("is_one"), None),
        Case(declaring_one_row("both"), None),
    ],
    "assumed-sizes": [
        Case(assuming(["<=", ["dim", "x", 0], 4]), "warning the model gives PyTorch's values only where N <= 4"),
        Case(assuming(["<=", ["dim", "x", 0], 4], "range"), "note the model gives"),
        Case(assuming(["<=", ["dim", "x", 0], 4], "range"), "warning the model gives", sizes='dims = {N = "1..8"}'),
        Case(assuming(["<=", ["dim", "x", 1], 4]), "fixed sizes break an assumption"),
        Case(assuming(["==", ["%", ["dim", "x", 0], 2], 0]), None),
    ],
    "guessed-sizes": [
        Case(assuming(["==", ["dim", "x", 0], 2], "guess"), "unpin guessed"),
        Case(assuming(True, "guess"), None),
    ],
    "damaged-assumptions": [Case(assuming(["exec"]), "assumption 1 holds an unknown"), Case(assuming(True), None)],
    "float16-clamped": [
        Case(at_the_limit("y = Div(x, top)"), "warning Div#0 the float16 constant 'top' holds 65,504"),
        Case(at_the_limit("s = Add(x, bottom) y = Softmax(s)"), None),
        Case(at_the_limit("y = Clip(x, bottom, top)"), None),
    ],
    "float16-norm": [Case(rms_norm(HALF), "warning Mul#1 a norm squares its input"), Case(rms_norm(SINGLE), None)],
    "float16-position": [
        Case(counting(HALF), "stops being exact from n = 2,050"),
        Case(counting(HALF), "stops being exact from n = 2,050", sizes="dims = { n = 4096 }"),
        Case(counting(HALF, length=3000), "is inexact at every input size"),
        Case(counting(HALF), None, sizes='dims = { n = "1..2049" }'),
        Case(counting(HALF, length=2049), None),
        Case(counting(SINGLE), None),
    ],
    "frozen-dynamic-dim": [
        Case(reshape("4, 3"), "warning N is declared dynamic, but must be 2"),
        Case(reshape("1, -1"), "N is declared dynamic, but this node reshapes axis 0 to the constant 1"),
        Case(sized("1, 1, 8, 8"), "N is declared dynamic, but this node resamples axis 0"),
        Case(sized("1, 1, 8, 8", "float[1,1,H,8] x => float[1,1,H,8] y"), "H is declared dynamic"),
        Case(sized("1, 1, 8, 8", "float[1,1,H,W] x => float[1,1,8,8] y"), None),
        Case(reshape("4, -1"), "N is declared dynamic, but this node reshapes axis 0 to the constant 4"),
        Case(with_computed_batch("Reshape(x, s)", "float[N,H,W] x => float[?,?,?] y"), "H and W are declared dynamic"),
        Case(with_computed_batch("Resize(x, , , s)", "float[N,2,T] x => float[N,2,T] y"), "T is declared dynamic"),
        Case(reshape("1, -1, 6", "float[K,6] x => float[K,1,6] y"), "K is declared dynamic"),
        Case(sized("8, 8, 3", "float[H,W,3] x => float[8,8,3] y"), None),
        Case(reshape("1, -1, 6", "float[K,6] x => float[1,K,6] y"), None),
        Case(reshape("-1, 160", "float[N,T] x => float[?,?] y"), None),
        Case(reshape("-1, 3"), None),
        Case(reshape("2, -1"), None),
    ],
    "invalid-for-opset": [
        Case(warp('mode="linear"', 16), "error at opset 16 GridSample has no mode 'linear' this opset spells it 'bil"),
        Case(warp('mode="bicubic"', 20), "spells it 'cubic'"),
        Case(warp(opset=16, signature=VOLUME), "warning at opset 16 GridSample takes rank 4, not 5"),
        Case(warp('mode="bicubic"', 16, VOLUME), "error at opset 16 GridSample takes rank 4, not 5"),
        Case(resize('mode="cubic"', opset=10), "warning at opset 10 Resize has no mode 'cubic'"),
        Case(resize('mode="bilinear"'), "choose from nearest, linear, cubic"),
        Case(warp('mode="linear"', 20, VOLUME), None),
    ],
    "invalid-model": [
        Case(named(model(IMAGE, "y = Relu <slope=1> (x)")), "error node_0 Relu at opset 19 has no attribute 'slope'"),
        Case(model(IMAGE, "a = Relu(y) y = Relu(a)"), "cycle"),
        Case(resize('mode="linear", axes=[1]', opset=10), "that needs opset 18 or later"),
        Case(model(IMAGE, "y = Relu(z)"), "'z', which nothing produces"),
        Case(model("float[2] x", "y = Relu(x)"), None),
        Case(model(IMAGE, "y = Relu(a) a = Relu(x)"), None),
        Case(squeezing("float[?] b) { b = Neg(m) m = ReduceMax <keepdims=0> (x, zero) }"), None),
    ],
    "nonstandard-model": [
        Case(model("float[2] x", "y = Relu(x)"), "warning the output 'y' declares no type"),
        Case(model("float[] x => float[] y", "y = Relu(x)"), "the input 'x' declares no shape"),
        Case(model(IMAGE, "y = Relu(a) a = Relu(x)"), "Relu#0 the nodes are not sorted"),
        Case(model(IMAGE, "y = com.microsoft.Gelu(x)"), "Gelu#0 the domain 'com.microsoft' is not imported"),
        Case(model(IMAGE, "y = LayerNormalization(x, x)", 14), "export at opset 17 or later"),
        Case(model(IMAGE, "y = Relu(x)", constants="float a = {1}, float a = {1}"), "onnx's checker says: a init"),
        Case(model(IMAGE, "y = LayerNormalization(x, x)", 17), None),
        Case(model(IMAGE, "y = Relu <slope=1> (x)"), None),
    ],
    "no-cpu-kernel": [
        Case(model("bfloat16[2] x", "y = Add(x, x)"), "no CPU kernel for Add on bfloat16"),
        Case(model("bfloat16[2] x", "y = Add(x, x)"), None, ("--device", "cuda")),
        Case(model("float16[2] x", "y = Erf(x)"), None),
    ],
    "shape-mismatch": [
        Case(model("float[N,3] x, float[N,4] z => float[?,?] y", "y = Add(x, z)"), "3 and 4 differ"),
        Case(pyramid(), "error join2 image = [batch, 1, 36, width] does not run", sizes="dims.height = 36"),
        Case(pyramid(), "is within the range and does not run", sizes='dims.height = "32..64:4"'),
        Case(pyramid(), "is fixed at 1, not 3", sizes="shapes.image = [1, 3, 32, 32]"),
        Case(pyramid(), None, sizes='dims.height = "32..64:8"'),
        Case(pyramid(), None),
        Case(warp('mode="linear"', 16), None),
    ],
    "size-condition": [
        Case(
            pyramid(),
            "warning join0 height and width are declared dynamic, but the model runs only where height % 8 == 0",
        ),
        Case(pyramid(), "width % 8 == 0", sizes='dims.height = "32..64:8"'),
        Case(pyramid(), None, sizes='dims = {height = "32..64:8", width = 64}'),
        Case(pyramid(), None, sizes='dims.height = 64\n[[models]]\nfiles = "*"\ndims.width = 64'),
        Case(reshape("4, 3"), None),
        Case(RELU, None),
    ],
    "target-misread": [
        Case(resize('mode="linear", antialias=1', 0.5), "error OpenVINO", OPENVINO),
        Case(resize('mode="linear"'), None, OPENVINO),
        Case(channels_last("linear"), None, ("--target", "webgpu")),
    ],
    "target-refused": [
        Case(warp(opset=20, signature=VOLUME), "error OpenVINO", OPENVINO),
        Case(warp(opset=20), None, OPENVINO),
    ],
    "tensorrt-misread": [
        Case(warp('mode="linear"', 20), "error TensorRT misreads GridSample's mode 'linear'", TENSORRT),
        Case(warp('mode="linear"', 20), "misreads GridSample's mode 'linear'", ON_TENSORRT),
        Case(warp('padding_mode="reflection"'), "note ", TENSORRT),
        Case(warp('mode="bilinear"'), None, TENSORRT),
        Case(warp('mode="linear"', 20), None),
    ],
    "tensorrt-refused": [
        Case(warp(opset=20, signature=VOLUME), "error TensorRT before 11.2 refuses GridSample on rank 5", TENSORRT),
        Case(squeezing("float[?,?] b) { b = Identity(x) }"), "different ranks", TENSORRT),
        Case(warp(opset=20, signature=VOLUME), "warning TensorRT before 11.2", ON_TENSORRT),
        Case(warp(opset=20, signature=VOLUME), None, ("--target", "tensorrt-11.2")),
        Case(warp(opset=20, signature=VOLUME), None),
    ],
    "unchecked-operator": [Case(FOREIGN, "note Op#0 there is no shape rule for my::Op"), Case(aten_nearest(), None)],
    "undecided": [
        Case(FED_SHAPE, "note cannot check 1 data-dependent", sizes="dims.N = 2"),
        Case(FED_SHAPE, None, sizes="dims.N = 2\nvalues.s = [3, 4]"),
        Case(FED_SHAPE, None),
    ],
    "unknown-opset": [Case(model(IMAGE, "y = Relu(x)", 99), "warning opset 99 is newer"), Case(RELU, None)],
    "sliced-gather": [
        Case(gathered_from("-2"), "error Range#1 with its default options, onnxruntime gives wrong values"),
        Case(gathered_from("0"), None),
    ],
    "unportable-node": [
        Case(aten_nearest(), "error ATen#0 aten::upsample_nearest2d is not standard ONNX"),
        Case(upsample(9), "warning Upsample#0 Upsample is deprecated"),
        Case(upsample(11), "error Upsample#0"),
        Case(model(IMAGE, "y = mmcv.MMCVRoiAlign(x)", mmcv=1), "error MMCVRoiAlign#0"),
        Case(model(IMAGE, "y = trt.EfficientNMS_TRT(x)", trt=1), "error EfficientNMS_TRT#0"),
        Case(model(IMAGE, "y = trt.EfficientNMS_TRT(x)", trt=1), "warning EfficientNMS_TRT#0", TENSORRT),
        Case(FOREIGN, None),
        Case(
            model(
                IMAGE,
                "y = aten.f(x)",
                aten=1,
                functions='<domain: "aten", opset_import: ["": 19]> f (a) => (b) { b = Relu(a) }',
            ),
            None,
        ),
    ],
    "webgpu-misread": [
        Case(channels_last("linear"), "error WebGPU gives wrong values", WEBGPU),
        Case(channels_last("cubic"), "error WebGPU gives wrong values", ("--target", "webgpu")),
        Case(model("float[1,1,H,W] x, int64[4] s", "y = Resize(x, , , s)"), "warning WebGPU can pick", WEBGPU),
        Case(channels_last("nearest"), None, WEBGPU),
        Case(channels_last("linear"), None),
    ],
}


def test_each_rule_has_a_model_that_triggers_it_and_one_that_does_not():
    assert {name: {case.says is None for case in cases} for name, cases in CASES.items()} == {
        name: {True, False}
        for name in LINT_RULES.keys() - {"unmatched-models-table"}  # it judges no model
    }


@pytest.mark.parametrize(
    ("rule", "case"),
    [pytest.param(rule, case, id=f"{rule}-{n}") for rule, cases in CASES.items() for n, case in enumerate(cases)],
)
def test_rule(rule, case, tmp_path):
    config = f'[[models]]\nfiles = "*.onnx"\n{case.sizes}'
    found = [each for each in findings(case.proto, tmp_path, *case.options, config=config) if each["rule"] == rule]
    if case.says is None:
        assert found == []
        return
    texts = [
        " ".join([each["severity"], *node, each["message"], each["help"], *each["details"]])
        for each in found
        for node in ([], [str(each["node"])])
    ]
    assert any(case.says in text for text in texts), texts


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_onnx_and_onnxruntime_do_disagree_on_an_ambiguous_size(case):
    shapes = {each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in case.proto.graph.input}
    inferred = shape_inference.infer_shapes(case.proto).graph.output[0].type.tensor_type.shape.dim
    (actual,) = session(case.proto).run(None, ones(case.proto, shapes))
    assert list(actual.shape) != [dim.dim_value for dim in inferred]


@pytest.mark.parametrize("opset", [16, 20])
def test_an_undefined_name_is_an_error_exactly_where_onnxruntime_refuses_it(opset, tmp_path):
    signature = "float[1,1,4,4] x, float[1,4,4,2] grid => float[?,?,?,?] y"
    inputs = {"GridSample": "x, grid", "Pad": "x, pads", "Resize": "x, roi, s"}
    constants = "int64[8] pads = {0,0,1,1,0,0,1,1}, float[4] s = {1,1,2,2}, float[8] roi = {0,0,0,0,1,1,1,1}"
    for operator, attributes in MODE_NAMES.items():
        for attribute, name in ((key, name) for key, names in attributes.items() for name in (*names, "other")):
            if attribute != "keep_aspect_ratio_policy":
                body = f'y = {operator} <{attribute}="{name}"> ({inputs[operator]})'
                proto = model(signature, body, opset, constants=constants)
                try:
                    runs = bool(run(proto, **ones(proto, {"x": (1, 1, 4, 4), "grid": (1, 4, 4, 2)})))
                except Exception:
                    runs = False
                found = findings(proto, tmp_path, "--select", "invalid-for-opset")
                assert runs == all(each["severity"] != "error" for each in found), body


def test_a_finding_names_the_path_to_its_node_and_the_source_line(tmp_path):
    (found,) = findings(wrongly_exported(), tmp_path)
    assert found["source"] == "net.py:12"
    nested = squeezing("float[?] b) { b = my.Op(x) }")
    nested.opset_import.append(helper.make_opsetid("my", 1))
    assert [each["node"] for each in findings(nested, tmp_path)] == ["If#0 > else_branch > Op#0"]


@pytest.mark.parametrize("storage", ["absent", "external", "inline"])
def test_weights_are_not_needed(storage, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LEAST_SCANNED", 0)
    monkeypatch.delattr(Extent, "blocks")
    proto = model("float[N,1024] x => float[N,1024] y", "y = MatMul(x, w)")
    proto.graph.initializer.append(numpy_helper.from_array(np.ones((1024, 1024), np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=storage != "inline", location="m.data")
    if storage == "absent":
        (tmp_path / "m.data").unlink()
    assert report(tmp_path)["findings"] == []


@pytest.mark.parametrize(
    ("data", "rules"),
    [
        ({"raw_data": bytes(2**20 - 1)}, ["invalid-model"]),
        ({"raw_data": bytes(2**20), "float_data": [1.0]}, ["invalid-model"]),
        ({"int64_data": [2**40] * 2**18}, ["invalid-model"]),
        ({"float_data": [1.0] * 2**18}, []),
    ],
)
def test_inline_weights_that_were_not_read_are_judged_too(data, rules, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LEAST_SCANNED", 0)
    proto = model("float[N,1] x => float[N,?] y", "y = Add(x, w)")
    proto.graph.initializer.add(name="w", dims=[2**18], data_type=1, **data)
    assert rules_of(findings(proto, tmp_path)) == rules


def test_weights_outside_the_folder_are_invalid(tmp_path):
    proto = model("float[2] x => float[2] y", "y = Add(x, w)")
    entries = [{"key": "location", "value": "../w.data"}]
    proto.graph.initializer.add(name="w", dims=[2], data_type=1, data_location=1, external_data=entries)
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    assert rules_of(report(tmp_path)["findings"]) == ["invalid-model"]


@pytest.mark.parametrize("target", ["onnxruntime", "tensorrt"])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic", "area"])
@pytest.mark.parametrize(("lengths", "amount"), [("HW", {"scale_factor": 0.7}), ((20, 30), {"size": (7, 9)})], ids=str)
def test_what_make_writes_is_clean(mode, lengths, amount, target, tmp_path):
    proto = make("interpolate", {"input": ["N", 3, *lengths]}, mode=mode, target=target, **amount)
    found = findings(proto, tmp_path, "--target", target, "--ignore", "size-condition")
    assert [each for each in found if each["severity"] != "note"] == []


def test_the_rules_page_is_current():
    page = Path(__file__).parents[3] / "docs" / "rules.md"
    written = onnxfit_command("rules", "--format", "markdown").stdout
    assert page.read_text() == written, "run: onnxfit rules --format markdown > docs/rules.md"


def test_rules_lists_and_explains():
    assert [line.split()[0] for line in onnxfit_command("rules").stdout.splitlines()] == list(RULES)
    assert "position embedding" in onnxfit_command("rules", "Size_Condition").stdout
    assert "did you mean 'size-condition'" in onnxfit_command("rules", "size-conditions", status=2).stderr


@pytest.mark.parametrize("name", ["assumes-no-padding", "crashed-rule", "data-dependent", "dim-name-conflict"])
def test_a_rule_of_check_has_a_page_and_no_place_in_lint(name, tmp_path):
    assert "`lint` does not run this rule" in onnxfit_command("rules", name).stdout
    assert name in onnxfit_command("lint", saved(RELU, tmp_path), "--select", name, status=2).stderr
    assert name not in onnxfit_command("lint", saved(RELU, tmp_path), "--format", "sarif").stdout


def test_only_the_registry_makes_findings():
    sources = (Path(__file__).parents[3] / "onnxfit").rglob("*.py")
    assert [path.name for path in sources if " Finding(" in path.read_text()] == ["registry.py"]


def test_a_selected_rule_that_cannot_run_says_so(tmp_path):
    arguments = ("lint", saved(RELU, tmp_path), "--select", "tensorrt-misread")
    assert "tensorrt-misread does not run" in onnxfit_command(*arguments).stderr
    assert onnxfit_command(*arguments, *TENSORRT).stderr == ""
